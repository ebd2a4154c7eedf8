package tensor

import (
	"hash/maphash"
	"math/bits"
)

// A nameIndex finds tensors by name. It is a hash table with linear probing, at most half full.
// A map would hold each name's header again, and take three times the memory.
type nameIndex []*Tensor

var nameSeed = maphash.MakeSeed()

func newNameIndex(tensors int) nameIndex {
	return make(nameIndex, 2<<bits.Len(uint(max(tensors, 1)-1)))
}

// slot returns the place that has the tensor of a name, or else the empty one for it.
func (x nameIndex) slot(name string) **Tensor {
	mask := uint64(len(x) - 1)
	i := maphash.String(nameSeed, name) & mask
	for x[i] != nil && x[i].Name != name {
		i = (i + 1) & mask
	}
	return &x[i]
}
