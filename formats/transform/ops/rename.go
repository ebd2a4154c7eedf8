package ops

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/tensor"
)

// Rename returns t under the name that a rule gives it. The members of a grouped weight follow it, so
// that a file which stores them is read as that weight again. A member takes its weight along, since a
// writer looks that up by name to see whether it is still whole.
func Rename(t *tensor.Tensor, rule func(name string) string) (*tensor.Tensor, error) {
	name := rule(t.Name)
	renamed := t.Renamed(name)
	if weight := t.MemberOf; weight != nil {
		renamed.MemberOf = weight.Renamed(rule(weight.Name))
	}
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
