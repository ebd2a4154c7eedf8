package ops

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/tensor"
)

// Rename returns t under another name. The members of a grouped weight follow it, so that a file
// which stores them is read as that weight again.
func Rename(t *tensor.Tensor, name string) (*tensor.Tensor, error) {
	renamed := t.Renamed(name)
	renamed.Members = slices.Clone(t.Members)
	oldLayer, wasWeight := strings.CutSuffix(t.Name, "weight")
	newLayer, isWeight := strings.CutSuffix(name, "weight")
	if !wasWeight || !isWeight {
		oldLayer, newLayer = t.Name, name
	}
	for i, member := range t.Members {
		role, ok := strings.CutPrefix(member.Name, oldLayer)
		if !ok {
			return nil, fmt.Errorf("tensor %.100q is stored with %.100q, which has no name to go with %.100q",
				t.Name, member.Name, name)
		}
		renamed.Members[i] = member.Renamed(newLayer + role)
	}
	return renamed, nil
}
