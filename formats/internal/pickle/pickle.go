// Package pickle reads Python's binary pickles as data.
//
// Nothing is imported or called: a name stays a [Global], and a call becomes an [Object] that
// records it. A value is nil, a bool, an int64, a float64, a string, or one of this package's types.
// Values may be shared and may contain themselves. Time and memory are linear in the number of
// opcodes, and long strings are skipped rather than read.
package pickle

import (
	"modelfs/formats/blob"
	"modelfs/formats/internal/scan"
)

const (
	// maxOpcodes bounds a pickle. A tensor takes about thirty, and an entry in a history of losses up to ten.
	maxOpcodes = 1 << 24
	// maxCondensedOpcodes is that bound for [LoadCondensed].
	maxCondensedOpcodes = 1 << 27
	// maxDenseOpcodes bounds a pickle of under 1.5 bytes for each, which would take much memory for its size.
	maxDenseOpcodes = 1 << 22
	// maxOpcodesPerByte bounds a compressed pickle by the bytes it is stored in, past its first freeOpcodes.
	maxOpcodesPerByte = 16
	freeOpcodes       = 1 << 18
	// maxStack bounds the values that wait to be put into a container.
	maxStack = 1 << 21
	// maxIntegerBytes bounds an integer.
	maxIntegerBytes = 1 << 10
	// maxHeldBytes bounds the strings, names and large integers together.
	maxHeldBytes = 256 << 20
	// maxShortBytes is the longest string that is read.
	maxShortBytes = 1 << 10
)

// A BigInt is an integer that does not fit an int64, in decimal.
type BigInt string

// A Span is bytes, or text of more than a thousand bytes, left where it is in the pickle.
type Span struct {
	blob.Blob
	IsText bool
}

// A Global is a module's name and a name in it, joined with a dot.
type Global string

// A List is a list or a tuple.
type List struct{ Items []any }

// A Set is a set or a frozenset.
type Set List

// A Dict holds keys and values in turn.
type Dict struct{ Pairs []any }

// An Object is the result of calling Class, with all that was done to it afterwards.
type Object struct {
	Class any
	Args  []any
	// Keywords are the keyword arguments, if any.
	Keywords *Dict
	State    any
	// A subclass of list or dict also has its contents.
	List
	Dict
}

// A Reference is a persistent id: it stands for something that is kept outside the pickle.
type Reference struct{ ID any }

// A Pickle is one value and facts about its encoding.
type Pickle struct {
	Value any
	// References are all that occur, whether or not Value leads to them.
	References []*Reference
	Opcodes    int
	Bytes      int64
}

// Load reads the pickle at the cursor, and leaves the cursor just after it. storedBytes is the
// most room that the pickle takes in its file.
func Load(c *scan.Cursor, storedBytes int64) (*Pickle, error) {
	m := machine{Cursor: c}
	return m.run(opcodeLimit(storedBytes, maxOpcodes), storedBytes)
}

// LoadCondensed reads a file that is one pickle of very many small objects. Once an object has its
// state, what condense makes of it takes its place, and what it was made of is freed. A later
// reference to the same object still gives the [Object].
func LoadCondensed(file blob.Blob, condense func(*Object) any) (*Pickle, error) {
	limit := opcodeLimit(file.Size(), maxCondensedOpcodes)
	wanted, err := recalledIn(file, min(limit, int(file.Size())))
	if err != nil {
		return nil, err
	}
	m := machine{Cursor: scan.NewCursor(file, 0), memo: memo{wanted: wanted}, condense: condense}
	return m.run(limit, file.Size())
}

func opcodeLimit(storedBytes, most int64) int {
	dense := min(freeOpcodes+maxOpcodesPerByte*min(storedBytes, most), maxDenseOpcodes)
	return int(max(dense, min(storedBytes/3*2, most)))
}

func (m *machine) run(limit int, storedBytes int64) (*Pickle, error) {
	c, start := m.Cursor, m.Offset()
	for opcodes := 1; c.Err() == nil; opcodes++ {
		if opcodes > limit {
			c.Failf("it has more than the limit of %d opcodes for its %d stored bytes", limit, storedBytes)
		}
		m.at = c.Offset()
		opcode := c.U8()
		if opcode == opStop {
			value := m.pop()
			return &Pickle{value, m.references, opcodes, c.Offset() - start}, c.Err()
		}
		m.step(opcode)
	}
	return nil, c.Err()
}
