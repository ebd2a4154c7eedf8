package edit

import (
	"fmt"
	"slices"

	"modelfs/formats/tensor"
)

// This file keeps the members of a weight that are taken as stored from meaning other values in their
// new place. A writer checks the same of a weight that arrives whole.

// checkKeepsMeaning looks at a tensor and its new place. theirs and ours are their weights, or nil.
func checkKeepsMeaning(t, place, theirs, ours *tensor.Tensor) error {
	_, unknown := t.Data()
	if _, err := place.Data(); err == nil && unknown != nil && t.IsGrouped() {
		return fmt.Errorf("%w, and here it would pass for this model's kind of weight", unknown)
	}
	if ours != nil && t.Name == ours.Name && isIntegers(t) && t.DType != place.DType {
		return fmt.Errorf("tensor %.100q is %s there, but the codes that it would replace are %s",
			t.Name, t.DType, place.DType)
	}
	if theirs == nil || ours == nil {
		return nil
	}
	return checkSameRules(theirs, ours)
}

// isWholeWeight reports whether a taken tensor, whose own weight is theirs or nil, stands for all of the
// named weight: it is grouped, or it has plain floats under that name.
func isWholeWeight(t, theirs *tensor.Tensor, name string) bool {
	return t.IsGrouped() || theirs == nil && t.Name == name && !isIntegers(t)
}

// storedPlace chooses between a weight and its codes, if both have the name of a taken tensor.
// Codes must keep their scales.
func storedPlace(t, theirs, weight *tensor.Tensor) *tensor.Tensor {
	if !weight.IsGrouped() || weight.Members[0].Name != t.Name || isWholeWeight(t, theirs, weight.Name) {
		return weight
	}
	if _, err := weight.Data(); err != nil && len(weight.Members) == 1 {
		return weight // its scales are tensors of their own, which a writer compares with the donor's
	}
	return weight.Members[0]
}

func isIntegers(t *tensor.Tensor) bool {
	data, err := t.Data()
	return err == nil && !data.IsFloat() && !t.IsGrouped()
}

// wholeWeights names the weights that are shown as stored, and whose codes give way to a whole weight.
func (changed changes) wholeWeights() map[string]bool {
	names := map[string]bool{}
	for place, taken := range changed {
		if place.MemberOf != nil && taken != nil && taken.MemberOf == nil {
			names[place.MemberOf.Name] = true
		}
	}
	return names
}

// checkLeavesNoMember refuses a scale that stays beside a whole weight, to which it would be applied again.
// Nor can it just go, since floats may be meant as codes.
func (changed changes) checkLeavesNoMember(tensors []*tensor.Tensor) error {
	replaced := changed.wholeWeights()
	for _, t := range tensors {
		if t.MemberOf != nil && replaced[t.MemberOf.Name] && !changed.has(t) {
			return fmt.Errorf("tensor %.100q would be replaced by a whole weight, but its %.100q would stay; "+
				"unless you meant codes, drop that too, or name the model's file and not a --stored mount",
				t.MemberOf.Name, t.Name)
		}
	}
	return nil
}

// checkTakenWhole looks at the weights that are taken, and that then lose or change a member.
func (changed changes) checkTakenWhole(tensors []*tensor.Tensor) error {
	for _, t := range tensors {
		taken := changed[t]
		if taken == nil || !taken.IsGrouped() || !slices.ContainsFunc(t.Members, changed.has) {
			continue
		}
		if err := checkSameRules(taken, t); err != nil {
			return err
		}
	}
	return nil
}

func checkSameRules(theirs, ours *tensor.Tensor) error {
	if theirs.DType != ours.DType || theirs.Layout != ours.Layout {
		return fmt.Errorf("the two models store %.100q by different rules, so a part of it could be decoded to "+
			"other values; take it whole, and leave out --stored", ours.Name)
	}
	return nil
}

// weightsByMember covers the weights that c shows whole and those that it shows as stored.
func weightsByMember(c *tensor.Container) map[*tensor.Tensor]*tensor.Tensor {
	weights := map[*tensor.Tensor]*tensor.Tensor{}
	for _, t := range c.Tensors {
		if t.MemberOf != nil {
			weights[t] = t.MemberOf
		}
		for _, member := range t.Members {
			weights[member] = t
		}
	}
	return weights
}
