package compare

import (
	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/formats/codec"
)

// PriceUpgrades finds how many bytes each changed matrix of B would gain as the type, unless that is
// nil. It is no upgrade for one that is as large already, or whose rows do not fit the type's blocks.
func PriceUpgrades(pairs []*Pair, to *codec.Type) {
	if to == nil {
		return
	}
	for _, p := range pairs {
		if p.Status != Changed || len(p.B.Shape) < 2 || p.B.Shape[len(p.B.Shape)-1]%int64(to.BlockLen) != 0 {
			continue
		}
		p.added = max(to.Size(p.B.Elements())-pieces.Stored(p.B).Size(), 0)
	}
}

// WithinBudget goes through the pairs in order, and keeps each upgrade that the bytes left can pay for.
func WithinBudget(pairs []*Pair, bytes int64) (kept []*Pair) {
	for _, p := range pairs {
		if 0 < p.added && p.added <= bytes {
			kept, bytes = append(kept, p), bytes-p.added
		}
	}
	return kept
}
