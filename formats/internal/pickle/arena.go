package pickle

import (
	"slices"

	"modelfs/formats/internal/scan"
)

// An Arena lends its memory to one pickle after another, so that thousands of them leave little
// garbage. It is not safe for concurrent use. A nil Arena allocates as usual.
type Arena struct {
	objects     slab[Object]
	lists       slab[List]
	dicts       slab[Dict]
	values      slab[any]
	stack, memo []any
}

// Load is [Load]. The containers in the result are valid until [Arena.Reset].
func (a *Arena) Load(c *scan.Cursor, storedBytes int64) (*Pickle, error) {
	if a == nil {
		return Load(c, storedBytes)
	}
	m := machine{Cursor: c, arena: a, stack: a.stack[:0], memo: memo{values: a.memo[:0]}}
	p, err := m.run(opcodeLimit(storedBytes, maxOpcodes), storedBytes)
	a.stack, a.memo = m.stack, m.memo.values
	return p, err
}

// Reset takes back all that was lent.
func (a *Arena) Reset() {
	a.objects.reset()
	a.lists.reset()
	a.dicts.reset()
	a.values.reset()
}

func (a *Arena) newObject() *Object {
	if a == nil {
		return new(Object)
	}
	return &a.objects.take(1)[0]
}

func (a *Arena) newDict() *Dict {
	if a == nil {
		return new(Dict)
	}
	return &a.dicts.take(1)[0]
}

// newList copies the items.
func (a *Arena) newList(items []any) *List {
	if a == nil {
		return &List{slices.Clone(items)}
	}
	list := &a.lists.take(1)[0]
	list.Items = a.extended(nil, items)
	return list
}

// extended is append. Most containers are filled at once, so only their first items are lent room.
func (a *Arena) extended(values, more []any) []any {
	if a != nil && values == nil && 0 < len(more) && len(more) <= chunkLen {
		values = a.values.take(len(more))[:0]
	}
	return append(values, more...)
}

const chunkLen = 1 << 10

type slab[T any] struct {
	chunks [][]T
	// used counts the chunks that were taken from, and free is what the last of those has left.
	used int
	free []T
}

// take returns n zero values, where n is at most chunkLen.
func (s *slab[T]) take(n int) []T {
	if len(s.free) < n {
		if s.used == len(s.chunks) {
			s.chunks = append(s.chunks, make([]T, chunkLen))
		}
		s.free = s.chunks[s.used]
		s.used++
	}
	taken := s.free[:n:n]
	s.free = s.free[n:]
	return taken
}

func (s *slab[T]) reset() {
	for _, chunk := range s.chunks[:s.used] {
		clear(chunk)
	}
	s.used, s.free = 0, nil
}
