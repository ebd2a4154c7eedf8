package edit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
	"modelfs/internal/near"
)

// maxRenameBytes bounds each side of a [Rename].
const maxRenameBytes = 4 << 10

// A Rename gives the tensors whose whole name matches From another. Each * in From stands for any
// text, the shortest first, which takes the place of the * of the same rank in To.
type Rename struct {
	From, To string
}

// compile returns a function that reports false for a name that does not match.
func (r Rename) compile() (func(name string) (string, bool), error) {
	from, to := strings.Split(r.From, "*"), strings.Split(r.To, "*")
	switch {
	case len(r.From) > maxRenameBytes || len(r.To) > maxRenameBytes:
		return nil, fmt.Errorf("a side is longer than the limit of %d bytes", maxRenameBytes)
	case len(from) != len(to):
		return nil, errors.New("both sides need the same number of *, as in 'module.*=*'")
	}
	for i, literal := range from {
		from[i] = regexp.QuoteMeta(literal)
	}
	pattern, err := regexp.Compile(`(?s)^` + strings.Join(from, "(.*?)") + `$`)
	return func(name string) (string, bool) {
		captured := pattern.FindStringSubmatch(name)
		if captured == nil {
			return name, false
		}
		pieces := []string{to[0]}
		for i := 1; i < len(to); i++ {
			pieces = append(pieces, captured[i], to[i])
		}
		return strings.Join(pieces, ""), true
	}, err
}

func (e Edits) rename(c *tensor.Container, r Rename) (*tensor.Container, error) {
	newName, err := r.compile()
	if err != nil {
		return nil, err
	}
	rule := func(name string) string {
		name, _ = newName(name)
		return name
	}
	var matched []*tensor.Tensor
	tensors := slices.Clone(c.Tensors)
	for i, t := range c.Tensors {
		name, matches := newName(t.Name)
		switch {
		case matches && name == "":
			return nil, fmt.Errorf("tensor %.100q would have no name", t.Name)
		case matches:
			tensors[i], err = ops.Rename(t, rule)
			matched = append(matched, t)
		case e.Stored && t.IsGrouped():
			tensors[i] = t.Renamed(t.Name)
			tensors[i].Members = slices.Clone(t.Members)
			for j, member := range t.Members {
				if name, matches := newName(member.Name); matches {
					tensors[i].Members[j] = member.Renamed(name)
					matched = append(matched, member)
				}
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if len(matched) == 0 {
		hint := near.Hint(r.From, tensor.Names(c.Tensors), "; modelfs ls lists the names")
		return nil, errors.New("no tensor matches" + hint)
	}
	first, _ := newName(matched[0].Name)
	e.report("--rename %.100q: renames %s; the first is now %.100q", r.From, describe(matched), first)
	return c.With(c.Metadata, keepTogether(c.Tensors, tensors))
}

// keepTogether tells the stored members that a rename has passed over what their weight is now called.
func keepTogether(before, after []*tensor.Tensor) []*tensor.Tensor {
	renamed := map[string]*tensor.Tensor{}
	for i, t := range before {
		if t.MemberOf != after[i].MemberOf {
			renamed[t.MemberOf.Name] = after[i].MemberOf
		}
	}
	for i, t := range before {
		if t.MemberOf != nil && renamed[t.MemberOf.Name] != nil {
			after[i] = after[i].AsMemberOf(renamed[t.MemberOf.Name])
		}
	}
	return after
}
