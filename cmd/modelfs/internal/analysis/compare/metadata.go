package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"modelfs/formats/meta"
	"modelfs/internal/text"
)

// previewLen is about how many characters of a value a summary shows.
const previewLen = 48

// A KeyChange is a metadata key that is Changed, OnlyA or OnlyB.
type KeyChange struct {
	Key    string
	Status Status
	A, B   meta.Value
	// Summary is one short line for a person, however long the values are.
	Summary string
	// Counts says that this alone makes the models differ.
	Counts bool
}

// shardingKeys say how a model was cut into files, and linger when those are merged. The first two
// are from a checkpoint's index, and the others from llama-gguf-split.
var shardingKeys = []string{"total_size", "total_parameters", "split.no", "split.count", "split.tensors.count"}

// Metadata returns the keys that differ in value or type, in A's order and then B's. Sharding makes
// no difference.
func Metadata(a, b meta.Map) (changes []KeyChange, err error) {
	for key, x := range a.All() {
		change := KeyChange{Key: key, Status: OnlyA, A: x}
		if y, ok := b.Lookup(key); ok {
			same, err := meta.Equal(x, y)
			if err != nil {
				return nil, fmt.Errorf("key %q: %w", key, err)
			}
			if same {
				continue
			}
			change.Status, change.B = Changed, y
		}
		changes = append(changes, change)
	}
	for key, y := range b.All() {
		if _, ok := a.Lookup(key); !ok {
			changes = append(changes, KeyChange{Key: key, Status: OnlyB, B: y})
		}
	}
	changes = slices.DeleteFunc(changes, func(c KeyChange) bool { return slices.Contains(shardingKeys, c.Key) })
	for i := range changes {
		changes[i].Summary, err = changes[i].summarise()
		if err != nil {
			return nil, fmt.Errorf("key %q: %w", changes[i].Key, err)
		}
	}
	return changes, nil
}

// Sections is [Metadata] for keys whose first word names the file that they are from. A file that
// one side lacks is one change.
func Sections(a, b meta.Map) ([]KeyChange, error) {
	sectionOf := func(key string) string {
		section, _, _ := strings.Cut(key, ".")
		return section
	}
	count := func(m meta.Map) map[string]int {
		keys := map[string]int{}
		for key := range m.All() {
			keys[sectionOf(key)]++
		}
		return keys
	}
	inA, inB := count(a), count(b)
	changes, err := Metadata(a, b)
	var kept []KeyChange
	isReported := map[string]bool{}
	for _, change := range changes {
		section := sectionOf(change.Key)
		if keys := inA[section] + inB[section]; min(inA[section], inB[section]) == 0 && keys > 1 {
			change = KeyChange{Key: section, Status: change.Status, Summary: fmt.Sprint(keys, " keys")}
		}
		if !isReported[change.Key] {
			kept, isReported[change.Key] = append(kept, change), true
		}
	}
	return kept, err
}

func (c *KeyChange) summarise() (string, error) {
	switch c.Status {
	case OnlyA:
		return c.A.Preview(previewLen)
	case OnlyB:
		return c.B.Preview(previewLen)
	}
	return summariseChange(c.A, c.B)
}

func summariseChange(a, b meta.Value) (string, error) {
	x, errA := a.Preview(previewLen)
	y, errB := b.Preview(previewLen)
	if err := cmp.Or(errA, errB); err != nil {
		return "", err
	}
	listA, isListA := a.List()
	listB, isListB := b.List()
	shortened := strings.Contains(x+y, "…")
	switch {
	case shortened && isListA && isListB && listA.Elem() == listB.Elem():
		return summariseLists(listA, listB)
	case shortened && a.Kind() == b.Kind() && (a.Kind() == meta.String || a.Kind() == meta.JSON):
		return summariseTexts(textOf(a), textOf(b)), nil
	case a.Type() != b.Type():
		return fmt.Sprintf("%s (%s) → %s (%s)",
			x, text.Shorten(a.Type(), previewLen), y, text.Shorten(b.Type(), previewLen)), nil
	}
	return x + " → " + y, nil
}

func textOf(v meta.Value) string {
	if s, ok := v.Text(); ok {
		return s
	}
	encoded, _ := v.AppendJSON(nil) // only an array can fail
	return string(encoded)
}

func sizes(a, b int, unit string) string {
	if a == b {
		return fmt.Sprintf("%d %s", a, unit)
	}
	return fmt.Sprintf("%d → %d %s", a, b, unit)
}

// summariseLists counts the entries that differ and shows the first, or else the first that only
// the longer list has.
func summariseLists(a, b *meta.List) (string, error) {
	differing, first := 0, ""
	for page := range min(a.Pages(), b.Pages()) {
		xs, errA := a.Page(page)
		ys, errB := b.Page(page)
		if err := cmp.Or(errA, errB); err != nil {
			return "", err
		}
		for i := range min(len(xs), len(ys)) {
			same, err := meta.Equal(xs[i], ys[i])
			if !same && err == nil {
				differing++
				if differing == 1 {
					first, err = summariseChange(xs[i], ys[i])
					first = fmt.Sprintf("[%d]: %s", page*meta.PageLen+i, first)
				}
			}
			if err != nil {
				return "", err
			}
		}
	}
	lengths := sizes(a.Len(), b.Len(), "entries")
	if differing > 0 {
		return fmt.Sprintf("%s, %d changed, first %s", lengths, differing, first), nil
	}
	longer, common, verb := b, a.Len(), "added"
	if a.Len() > b.Len() {
		longer, common, verb = a, b.Len(), "removed"
	}
	page, err := longer.Page(common / meta.PageLen)
	if err != nil {
		return "", err
	}
	first, err = page[common%meta.PageLen].Preview(previewLen)
	return fmt.Sprintf("%s, %s from [%d]: %s", lengths, verb, common, first), err
}

// summariseTexts shows both texts from a little before the place where they part.
func summariseTexts(a, b string) string {
	const lead = 12
	at := 0
	for at < min(len(a), len(b)) && a[at] == b[at] {
		at++
	}
	from := max(at-lead, 0)
	for from > 0 && !utf8.RuneStart(a[from]) {
		from--
	}
	excerpt := func(s string) string {
		if from > 0 {
			s = "…" + s[from:]
		}
		return strconv.Quote(text.Shorten(s, previewLen*2/3))
	}
	return fmt.Sprintf("%s, from line %d: %s → %s",
		sizes(len(a), len(b), "bytes"), 1+strings.Count(a[:at], "\n"), excerpt(a), excerpt(b))
}
