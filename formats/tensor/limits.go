package tensor

import (
	"fmt"
	"slices"
)

// Limits on any container. A parser checks a declared count against them before it allocates.
const (
	// MaxTensors is about ten times the count in the largest mixture-of-experts checkpoints.
	MaxTensors = 1 << 21
	// MaxKeys bounds the metadata keys.
	MaxKeys = 1 << 20
	// MaxRank is NumPy's own limit.
	MaxRank = 64
	// MaxNameBytes bounds a tensor's name or a metadata key. It is GGUF's limit for keys.
	MaxNameBytes = 1<<16 - 1
	// MaxElements bounds a tensor and a whole container, so that no size in bytes overflows.
	MaxElements = 1 << 56
)

// CheckShape returns the number of values in a shape that a file declares, or why it is refused.
func CheckShape(shape []int64) (elements int64, err error) {
	if len(shape) > MaxRank {
		return 0, fmt.Errorf("rank %d is above the limit of %d", len(shape), MaxRank)
	}
	elements = 1
	for _, dim := range shape {
		if dim < 0 {
			return 0, fmt.Errorf("shape %v has a negative dimension", shape)
		}
		if dim > MaxElements/elements {
			return 0, fmt.Errorf("shape %v is too large: the limit is 2^56 values", shape)
		}
		elements *= max(dim, 1)
	}
	if slices.Contains(shape, 0) {
		return 0, nil
	}
	return elements, nil
}
