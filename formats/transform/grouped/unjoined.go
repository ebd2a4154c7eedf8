package grouped

import (
	"errors"
	"fmt"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

// An unjoinedError says why codes have no values. The adjusters are the tensors that those would depend
// on, which stay in the container as ordinary ones. All have the names from before any edit.
type unjoinedError struct {
	error
	codes     *tensor.Tensor
	adjusters []*tensor.Tensor
}

func (e *unjoinedError) Unwrap() error { return e.error }

// checkAdjusters requires that codes which cannot be decoded keep the very scales that they came with.
// These are not its members, so no edit treats them as a part of it.
func checkAdjusters(weight, again *tensor.Tensor) error {
	why := unjoined(weight)
	if why == nil {
		return nil
	}
	others := again.Members
	if whyAgain := unjoined(again); whyAgain != nil {
		others = whyAgain.adjusters
	}
	kept := map[string]*tensor.Tensor{}
	for _, t := range others {
		kept[suffixOf(t, again.Members[0])] = t
	}
	for _, adjuster := range why.adjusters {
		isKept, err := isCopy(kept[suffixOf(adjuster, why.codes)], adjuster)
		if err != nil {
			return err
		}
		if !isKept {
			return fmt.Errorf("tensor %.100q cannot be decoded, and the edits have parted it from its scales or "+
				"changed them; drop or take it together with %.100q, and convert neither", weight.Name, adjuster.Name)
		}
	}
	return nil
}

// unjoined returns why [Group] could not decode t, or nil.
func unjoined(t *tensor.Tensor) *unjoinedError {
	_, err := t.Data()
	why, _ := errors.AsType[*unjoinedError](err)
	return why
}

// suffixOf returns what ties a tensor's name to that of its codes, and so survives the renaming of both.
func suffixOf(t, codes *tensor.Tensor) string {
	if suffix, ok := strings.CutPrefix(t.Name, codes.Name); ok {
		return suffix
	}
	return roleOf(t, codes)
}

// isCopy reports whether other, which may be nil, is stored as t is.
func isCopy(other, t *tensor.Tensor) (bool, error) {
	switch {
	case other == nil || !isAlike(other, t):
		return false, nil
	case other == t || blob.KnownEqual(other.Raw, t.Raw):
		return true, nil
	}
	return blob.Equal(other.Raw, t.Raw)
}
