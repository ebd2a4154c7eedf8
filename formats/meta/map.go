package meta

import (
	"iter"
	"maps"
	"slices"
	"unsafe"
)

// A Map is values under unique keys, in the order they were added. The zero Map is empty.
// Copies share their contents: change a [Map.Clone], not the map of an open container.
type Map struct{ of *entries } // a pointer, since every tensor has a map and nearly all are empty

type entries struct {
	keys   []string
	values map[string]Value
}

func (m Map) entries() entries {
	if m.of == nil {
		return entries{}
	}
	return *m.of
}

// Len returns the number of keys.
func (m Map) Len() int { return len(m.entries().keys) }

// Lookup returns the value of key, if there is one.
func (m Map) Lookup(key string) (Value, bool) {
	v, ok := m.entries().values[key]
	return v, ok
}

// Get returns the value of key, or null, whose accessors all report false.
func (m Map) Get(key string) Value { return m.entries().values[key] }

// At returns the key in position i, and its value.
func (m Map) At(i int) (string, Value) {
	key := m.of.keys[i]
	return key, m.of.values[key]
}

// Text returns the string under key, or "".
func (m Map) Text(key string) string {
	s, _ := m.Get(key).Text()
	return s
}

// All yields the keys and values in order.
func (m Map) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for _, key := range m.entries().keys {
			if !yield(key, m.Get(key)) {
				return
			}
		}
	}
}

// Clone returns a map that can be changed without changing m.
func (m Map) Clone() Map {
	if m.of == nil {
		return Map{}
	}
	return Map{&entries{slices.Clone(m.of.keys), maps.Clone(m.of.values)}}
}

// Set adds a key at the end, or replaces its value in place.
func (m *Map) Set(key string, v Value) {
	if m.of == nil {
		m.of = &entries{values: map[string]Value{}}
	}
	if _, ok := m.of.values[key]; !ok {
		m.of.keys = append(m.of.keys, key)
	}
	m.of.values[key] = v
}

// Delete removes a key, if it is there.
func (m *Map) Delete(key string) {
	if m.of != nil {
		delete(m.of.values, key)
		m.of.keys = slices.DeleteFunc(m.of.keys, func(k string) bool { return k == key })
	}
}

// Resident estimates the bytes that m holds on the heap, for caches that keep a budget.
func (m Map) Resident() (total int64) {
	for key, v := range m.entries().values {
		total += int64(len(key)) + int64(unsafe.Sizeof(v)) + v.Resident()
	}
	return total
}

// Resident is [Map.Resident] for one value.
func (v Value) Resident() int64 {
	total := int64(unsafe.Sizeof(v)) + int64(len(v.text))
	if v.list != nil {
		const bytesPerList = 160 // with its pager
		total += bytesPerList
		if pager, ok := v.list.pager.(HeldPager); ok {
			total += pager.Resident()
		}
		for _, element := range v.list.held {
			total += element.Resident()
		}
	}
	return total
}
