package pickle

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"modelfs/formats/blob"
)

// maxMemoGap is how far past the end of the memo an entry may be put. Python 2 starts at 1.
const maxMemoGap = 1

// unset marks a gap in the memo.
type unset struct{}

// A memo holds the values that a pickle may refer to again. Python puts nearly every value there.
type memo struct {
	values []any
	length uint64
	// wanted, if set, are the only indexes that have a slot in values.
	wanted *indexSet
}

func (m *memo) slot(index uint64) (slot uint64, ok bool) {
	if m.wanted == nil {
		return index, true
	}
	return m.wanted.rank(index)
}

func (m *machine) remember(index uint64) {
	if index > m.memo.length+maxMemoGap {
		m.damaged("skips ahead in the memo")
		return
	}
	m.memo.length = max(m.memo.length, index+1)
	value := m.top()
	if slot, ok := m.memo.slot(index); ok {
		for uint64(len(m.memo.values)) <= slot {
			m.memo.values = grown(m.memo.values, unset{})
		}
		m.memo.values[slot] = value
	}
}

func (m *machine) recall(index uint64) any {
	if slot, ok := m.memo.slot(index); ok && slot < uint64(len(m.memo.values)) {
		value := m.memo.values[slot]
		if _, isGap := value.(unset); !isGap {
			return value
		}
	}
	m.damaged("refers to nothing in the memo")
	return nil
}

const wordBits = 64

// An indexSet has a bit for each index, and for each word of them the count in those before it.
type indexSet struct{ words, before []uint64 }

// rank returns how many lower indexes the set has, and whether it has this one.
func (s *indexSet) rank(index uint64) (uint64, bool) {
	word, bit := index/wordBits, uint64(1)<<(index%wordBits)
	if word >= uint64(len(s.words)) || s.words[word]&bit == 0 {
		return 0, false
	}
	return s.before[word] + uint64(bits.OnesCount64(s.words[word]&(bit-1))), true
}

// recalledIn returns every index below a limit that a pickle recalls, and a few more: it takes any
// byte that could be that opcode for one.
func recalledIn(pickle blob.Blob, limit int) (*indexSet, error) {
	const shortIndexes, argumentBytes = 1 << 8, 4
	s := &indexSet{words: make([]uint64, (limit+shortIndexes)/wordBits+1)}
	for word := range shortIndexes / wordBits {
		s.words[word] = ^uint64(0)
	}
	buffer := make([]byte, min(pickle.Size(), blob.MaxFill+argumentBytes))
	for off := int64(0); off < pickle.Size(); off += blob.MaxFill {
		rest := buffer[:min(int64(len(buffer)), pickle.Size()-off)]
		if err := blob.Fill(pickle, rest, off); err != nil {
			return nil, err
		}
		for {
			_, rest, _ = bytes.Cut(rest, []byte{opLongBinGet})
			if len(rest) < argumentBytes {
				break
			}
			if index := binary.LittleEndian.Uint32(rest); int64(index) < int64(limit) {
				s.words[index/wordBits] |= 1 << (index % wordBits)
			}
		}
	}
	s.before = make([]uint64, len(s.words))
	for word := 1; word < len(s.words); word++ {
		s.before[word] = s.before[word-1] + uint64(bits.OnesCount64(s.words[word-1]))
	}
	return s, nil
}
