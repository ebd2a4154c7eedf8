package edit

import (
	"fmt"
	"slices"

	"modelfs/formats/tensor"
	"modelfs/internal/glob"
)

// This file lets an override find the tensors of a converted checkpoint by either of their names.
// A mount lists the checkpoint's names, and the same override must hold for its model.gguf.

// matchingOverride is [Edits.matching] in a model that may have been converted.
func (e Edits) matchingOverride(c *tensor.Container, pattern string) (found []*tensor.Tensor, _ error) {
	if e.origins == nil {
		return e.matching(c, pattern)
	}
	matched, err := e.selectConverted(tensor.Names(c.Tensors), pattern)
	for i, isMatched := range matched {
		if isMatched {
			found = append(found, c.Tensors[i])
		}
	}
	return found, err
}

// selectConverted is [glob.Select] among GGUF's names or, if that fails, among their origins too.
// A pattern that fits GGUF's names, but would take in more by the checkpoint's, is ambiguous.
func (e Edits) selectConverted(names []string, pattern string) ([]bool, error) {
	all := slices.Clone(names)
	for _, name := range names {
		all = append(all, e.origins[name]...)
	}
	matched, err := glob.Select(all, pattern)
	if err != nil {
		return nil, fmt.Errorf("%w; the names may be GGUF's, such as blk.0.attn_q.weight, "+
			"or those of the tensors that the GGUF is made of", err)
	}
	_, misfit := glob.Select(names, pattern)
	matched, ofOrigins := matched[:len(names)], matched[len(names):]
	firstOfGGUF := slices.Index(matched, true)
	for i, name := range names {
		own := ofOrigins[:len(e.origins[name])]
		ofOrigins = ofOrigins[len(own):]
		if matched[i] || !slices.Contains(own, true) {
			continue
		}
		switch other := slices.Index(own, false); {
		case misfit == nil && other < 0:
			return nil, fmt.Errorf("it matches the GGUF's %.100q, but also the checkpoint's %.100q; "+
				"start it with blk. or with the first word of the other name", names[firstOfGGUF], e.origins[name][0])
		case misfit == nil: // as *.0.* does, which means a layer and not an expert
		case other >= 0:
			return nil, fmt.Errorf("it leaves out %.100q, which is a part of %.100q too; match all of its parts",
				e.origins[name][other], name)
		default:
			matched[i] = true
		}
	}
	return matched, nil
}

// givesFloatTypes reports of each name whether an override converts that tensor, which must then not
// be rounded before. [Edits.plan] reports a pattern's faults.
func (e Edits) givesFloatTypes(names []string) []bool {
	gives := make([]bool, len(names))
	for _, override := range e.Overrides {
		matched, _ := e.selectConverted(names, override.Pattern)
		for i := range matched {
			if matched[i] {
				gives[i] = !override.Type.CanEncode()
			}
		}
	}
	return gives
}
