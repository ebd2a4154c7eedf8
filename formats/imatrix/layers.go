package imatrix

import (
	"fmt"
	"strconv"
	"strings"
)

// WithLayers returns the matrix for a model whose layer i is layer order[i] of one with count layers.
// The last drafting of those need not have been measured. A matrix of another number of layers is
// returned as it is, and so is nil.
func (m *Matrix) WithLayers(order []int, count, drafting int) *Matrix {
	if m == nil {
		return nil
	}
	places := map[int][]int{}
	for place, layer := range order {
		places[layer] = append(places[layer], place)
	}
	moved, measured := *m, 0
	moved.entries = map[string]*Entry{}
	for name, entry := range m.entries {
		rest, inLayer := strings.CutPrefix(name, "blk.")
		digits, role, _ := strings.Cut(rest, ".")
		layer, err := strconv.Atoi(digits)
		if !inLayer || err != nil {
			moved.entries[name] = entry
			continue
		}
		measured = max(measured, layer+1)
		for _, place := range places[layer] {
			moved.entries[fmt.Sprintf("blk.%d.%s", place, role)] = entry
		}
	}
	if measured != count && measured != count-drafting {
		return m
	}
	return &moved
}
