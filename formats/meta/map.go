package meta

import (
	"iter"
	"maps"
	"slices"
	"unsafe"
)

// A Map is values under unique keys, in the order they were added. The zero Map is empty.
// Copies share their contents: change a [Map.Clone], not the map of an open container.
type Map struct {
	keys   []string
	values map[string]Value
}

// Len returns the number of keys.
func (m Map) Len() int { return len(m.keys) }

// Lookup returns the value of key, if there is one.
func (m Map) Lookup(key string) (Value, bool) {
	v, ok := m.values[key]
	return v, ok
}

// Get returns the value of key, or null, whose accessors all report false.
func (m Map) Get(key string) Value { return m.values[key] }

// Text returns the string under key, or "".
func (m Map) Text(key string) string {
	s, _ := m.values[key].Text()
	return s
}

// All yields the keys and values in order.
func (m Map) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for _, key := range m.keys {
			if !yield(key, m.values[key]) {
				return
			}
		}
	}
}

// Clone returns a map that can be changed without changing m.
func (m Map) Clone() Map { return Map{slices.Clone(m.keys), maps.Clone(m.values)} }

// Set adds a key at the end, or replaces its value in place.
func (m *Map) Set(key string, v Value) {
	if m.values == nil {
		m.values = map[string]Value{}
	}
	if _, ok := m.values[key]; !ok {
		m.keys = append(m.keys, key)
	}
	m.values[key] = v
}

// Delete removes a key, if it is there.
func (m *Map) Delete(key string) {
	delete(m.values, key)
	m.keys = slices.DeleteFunc(m.keys, func(k string) bool { return k == key })
}

// Resident estimates the bytes that m holds on the heap, for caches that keep a budget.
func (m Map) Resident() (total int64) {
	for key, v := range m.values {
		total += int64(len(key)) + 2*v.resident()
	}
	return total
}

func (v Value) resident() int64 {
	total := int64(unsafe.Sizeof(v)) + int64(len(v.text))
	if v.list != nil {
		for _, element := range v.list.held {
			total += element.resident()
		}
	}
	return total
}
