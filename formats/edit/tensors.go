package edit

import (
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"modelfs/formats/blob"
	"modelfs/formats/numpy"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
	"modelfs/internal/glob"
	"modelfs/internal/near"
)

// A Take puts the tensors of From that match a shell-style pattern in the places of their
// namesakes, whose shapes they must have. They keep their stored type and bytes.
//
// The array of a .npy file has no name. It replaces the one tensor that the pattern matches or, of
// several, the one that its file is named after.
type Take struct {
	Pattern string
	From    *tensor.Container `json:"-"`
	// Name is what messages call From. A catalog opens it as a path, and sets From itself.
	Name string
	// MayBeEmpty accepts a folder in which no array has been saved yet.
	MayBeEmpty bool
}

// changes leads from a tensor, or a member of a grouped weight, to its replacement or to nil.
type changes map[*tensor.Tensor]*tensor.Tensor

func (e Edits) editTensors(c *tensor.Container) (*tensor.Container, error) {
	changed := changes{}
	for _, take := range e.Take {
		if err := e.take(changed, c, take); err != nil {
			return nil, fmt.Errorf("cannot take from %s: %w", take.Name, err)
		}
	}
	edited := *c
	edited.Dropped = slices.Clone(c.Dropped)
	for _, pattern := range e.Drop {
		dropped, err := e.matching(c, pattern)
		if err != nil {
			return nil, fmt.Errorf("cannot drop: %w", err)
		}
		e.report("--drop %.100q: removes %s", glob.Label(pattern), describe(dropped))
		for _, t := range dropped {
			changed[t] = nil
			edited.Dropped = append(edited.Dropped, t.Name)
		}
	}
	if len(changed) == 0 {
		return c, nil
	}
	if err := changed.checkTakenWhole(c.Tensors); err != nil {
		return nil, err
	}
	if err := changed.checkLeavesNoMember(c.Tensors); err != nil {
		return nil, err
	}
	tensors := changed.apply(c.Tensors)
	for _, t := range tensors {
		checkAlone(t)
	}
	return edited.With(c.Metadata, tensors)
}

// checkAlone makes reading a tensor check the CRC of a zip member that it shares with others. That
// would otherwise wait until those are read too, which after an edit they may never be.
func checkAlone(t *tensor.Tensor) {
	for _, stored := range t.Stored() {
		bytes := stored.Raw.Size()
		if data, err := stored.Data(); err == nil {
			bytes = min(bytes, data.Size()) // a strided view skips some
		}
		blob.CheckAfter(stored.Raw, bytes)
	}
}

// matching returns the tensors that match and, of the grouped weights that do not, the members that do.
func (e Edits) matching(c *tensor.Container, pattern string) (found []*tensor.Tensor, _ error) {
	candidates := e.addressable(c)
	matched, err := glob.Select(tensor.Names(candidates), pattern)
	if err != nil {
		return nil, err
	}
	covered := map[*tensor.Tensor]bool{}
	for i, t := range candidates {
		if matched[i] && !covered[t] {
			found = append(found, t)
			for _, member := range t.Members {
				covered[member] = true
			}
		}
	}
	return found, nil
}

// addressable returns what a pattern can match: the tensors, then with Stored the members.
func (e Edits) addressable(c *tensor.Container) []*tensor.Tensor {
	all := slices.Clone(c.Tensors)
	if e.Stored {
		for _, t := range c.Tensors {
			all = append(all, t.Members...)
		}
	}
	return all
}

func (e Edits) take(changed changes, c *tensor.Container, take Take) error {
	if take.MayBeEmpty && len(take.From.Tensors) == 0 {
		e.report("--take %.100q from %s: the folder is empty", glob.Label(take.Pattern), take.Name)
		return nil
	}
	taken, err := e.toTake(c, take)
	if err != nil {
		return err
	}
	if err := grouped.CheckDecodedCodes(take.From, taken); err != nil {
		return err
	}
	places := map[string]*tensor.Tensor{}
	for _, t := range slices.Backward(e.addressable(c)) { // a weight hides its member of the same name
		places[t.Name] = t
	}
	theirs, ours := weightsByMember(take.From), weightsByMember(c)
	replaced := changes{}
	for _, t := range taken {
		if t.MemberOf != nil && !e.Stored {
			return fmt.Errorf("it shows its tensors as stored, so %q is only a part of a weight; name the model's file",
				t.Name)
		}
		if e.Stored && t.IsGrouped() && t.Parts != nil && len(t.Parts.Tensors) > len(t.Members) {
			return fmt.Errorf("%q shares a scale or zero point with other weights, so it cannot be taken as stored",
				t.Name)
		}
		place, ok := places[t.Name]
		if !ok {
			return errNoPlace(t.Name, slices.Sorted(maps.Keys(places)))
		}
		if e.Stored {
			place = storedPlace(t, theirs[t], place)
			if err := checkKeepsMeaning(t, place, theirs[t], ours[place]); err != nil {
				return err
			}
		}
		if !slices.Equal(t.Shape, place.Shape) {
			return fmt.Errorf("tensor %q has shape %v there, but %v here", t.Name, t.Shape, place.Shape)
		}
		if weight := ours[place]; weight != nil && !isWholeWeight(t, theirs[t], weight.Name) {
			t = t.AsMemberOf(weight) // or a cast would round it
		}
		replaced[place] = t.InPlaceOf(place.DType)
	}
	changed.add(replaced)
	e.report("--take %.100q from %s: replaces %s", glob.Label(take.Pattern), take.Name, describe(taken))
	return nil
}

// errNoPlace suggests another name, but not the same one in another layer: that donor is just deeper.
func errNoPlace(name string, places []string) error {
	const narrow = "; narrow the pattern"
	words := func(name string) []string { return strings.FieldsFunc(name, unicode.IsDigit) }
	hint := near.Hint(name, places, narrow)
	if slices.ContainsFunc(places, func(place string) bool { return slices.Equal(words(place), words(name)) }) {
		hint = narrow
	}
	return fmt.Errorf("there is no tensor %q here for it to replace%s", name, hint)
}

// toTake returns the tensors of a take, under the names of those that they replace in c.
func (e Edits) toTake(c *tensor.Container, take Take) ([]*tensor.Tensor, error) {
	array, isUnnamed := take.From.Tensor(numpy.LoneName)
	if !isUnnamed || len(take.From.Tensors) > 1 {
		return e.matching(take.From, take.Pattern)
	}
	places, err := e.matching(c, take.Pattern)
	if err != nil {
		return nil, err
	}
	stem, _ := url.PathUnescape(strings.TrimSuffix(take.From.File, path.Ext(take.From.File)))
	for _, name := range []string{stem, numpy.LoneName} {
		if slices.ContainsFunc(places, func(t *tensor.Tensor) bool { return t.Name == name }) {
			return []*tensor.Tensor{array.Renamed(name)}, nil
		}
	}
	if len(places) > 1 {
		return nil, fmt.Errorf("it is one array, and named after none of %s; write NAME=FILE", describe(places))
	}
	return []*tensor.Tensor{array.Renamed(places[0].Name)}, nil
}

// add lets later changes win, those of a whole weight over those of its members too.
func (changed changes) add(later changes) {
	for place := range later {
		for _, member := range place.Members {
			delete(changed, member)
		}
	}
	whole := later.wholeWeights()
	maps.DeleteFunc(changed, func(place, _ *tensor.Tensor) bool {
		return place.MemberOf != nil && whole[place.MemberOf.Name]
	})
	maps.Copy(changed, later)
}

// apply makes the changes. A weight whose members change is shown as its members from then on.
func (changed changes) apply(tensors []*tensor.Tensor) (result []*tensor.Tensor) {
	for _, t := range tensors {
		whole, replaced := changed[t]
		if !replaced {
			whole = t
		}
		if whole == nil {
			continue
		}
		if slices.ContainsFunc(t.Members, changed.has) {
			result = append(result, changed.applyToMembers(t, whole.Stored())...)
		} else {
			result = append(result, whole)
		}
	}
	return result
}

func (changed changes) has(t *tensor.Tensor) bool {
	_, ok := changed[t]
	return ok
}

// applyToMembers makes the changes to a weight's members in the stored tensors that stand in its place.
func (changed changes) applyToMembers(weight *tensor.Tensor, stored []*tensor.Tensor) []*tensor.Tensor {
	for _, member := range weight.Members {
		if changed.has(member) {
			stored = slices.DeleteFunc(stored, func(t *tensor.Tensor) bool { return t.Name == member.Name })
		}
		if replacement := changed[member]; replacement != nil {
			stored = append(stored, replacement)
		}
	}
	return stored
}
