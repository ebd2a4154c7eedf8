package edit

import (
	"errors"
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

// selectConverted is [glob.Select] among GGUF's names or, if the pattern matches none, among their origins.
func (e Edits) selectConverted(names []string, pattern string) ([]bool, error) {
	matched, err := glob.Select(names, pattern)
	if _, isUnmatched := errors.AsType[*glob.NoMatchError](err); !isUnmatched {
		return matched, err
	}
	var origins []string
	for _, name := range names {
		origins = append(origins, e.origins[name]...)
	}
	matchedOrigins, unmatched := glob.Select(origins, pattern)
	if unmatched != nil {
		return nil, fmt.Errorf("%w; the names may be GGUF's, such as blk.0.attn_q.weight, or the checkpoint's", err)
	}
	matched = make([]bool, len(names))
	for i, name := range names {
		own := matchedOrigins[:len(e.origins[name])]
		matchedOrigins = matchedOrigins[len(own):]
		matched[i] = slices.Contains(own, true)
		if other := slices.Index(own, false); matched[i] && other >= 0 {
			return nil, fmt.Errorf("it leaves out %.100q, but all that becomes %.100q has one type",
				e.origins[name][other], name)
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
