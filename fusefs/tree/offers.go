package tree

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/edit"
	"modelfs/formats/gguf"
	"modelfs/formats/layout"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/quantize"
	"modelfs/internal/near"
)

// This file tells people of the views, which no listing shows.

// AnyTensor stands for a tensor's name in an [Offer].
const AnyTensor = "TENSOR"

// sampleMixes stand for all the mixes among the offers.
var sampleMixes = []string{"Q8_0", "Q4_K_M"}

// An Offer says whether a model has a view.
type Offer struct {
	// Name ends in a slash for a folder.
	Name string
	// Absent is nil, or the reason why the model lacks the view.
	Absent error
}

// Offers asks a model for each row of the tables of views, and reads no tensor. It does not see that
// a header would be too large. It also returns what there is to say of a checkpoint's conversion to model.gguf.
func Offers(c *tensor.Container) (offers []Offer, conversion []string) {
	for _, view := range tensorViews {
		offers = append(offers, Offer{AnyTensor + "." + view.Suffix, someTensorHas(c, view)})
	}
	if slices.ContainsFunc(c.Tensors, func(t *tensor.Tensor) bool { return t.Components() != nil }) {
		offers = append(offers, Offer{Name: AnyTensor + "." + layout.PartsSuffix + "/"})
	}
	offers = append(offers, folderOffers(c)...)
	ofGGUF, conversion := ggufOffers(c)
	offers = append(offers, ofGGUF...)
	for _, name := range slices.Sorted(maps.Keys(fileViews())) {
		if _, isGGUF := mixOf(name); !isGGUF {
			offers = append(offers, Offer{name, checkFile(c, name)})
		}
	}
	return offers, conversion
}

// someTensorHas returns nil, or why the first tensor lacks the view.
func someTensorHas(c *tensor.Container, view tensorView) (first error) {
	for _, t := range c.Tensors {
		_, err := view.Of(t)
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return cmp.Or(first, errors.New("there are no tensors"))
}

// folderOffers asks once for a folder and its variants.
func folderOffers(c *tensor.Container) (offers []Offer) {
	answers := map[string]error{}
	for _, name := range slices.Sorted(maps.Keys(folderViews)) {
		asked := cmp.Or(folderViews[name].VariantOf, name)
		if _, known := answers[asked]; !known {
			answers[asked] = checkFolder(c, folderViews[asked])
		}
		offers = append(offers, Offer{name + "/", answers[asked]})
	}
	return offers
}

func checkFolder(c *tensor.Container, view folderView) error {
	if view.Check != nil {
		return view.Check(c)
	}
	_, err := view.Files(c)
	return err
}

func checkFile(c *tensor.Container, name string) error {
	for _, format := range formats.All() {
		if format.File == name && format.CheckWrite != nil {
			return format.CheckWrite(c)
		}
	}
	sample, err := sampleOf(c)
	if err == nil {
		_, err = fileViews()[name](sample)
	}
	return err
}

// sampleOf leaves out what costs a writer most and seldom makes it refuse: long values such as a
// vocabulary, and the keys and tensors past the first few thousand, except for a tensor of a new type.
func sampleOf(c *tensor.Container) (*tensor.Container, error) {
	const enough = 4096
	var metadata meta.Map
	for i := range min(c.Metadata.Len(), enough) {
		if key, value := c.Metadata.At(i); value.IsShort() {
			metadata.Set(key, value)
		}
	}
	var tensors []*tensor.Tensor
	seen := map[string]bool{}
	for i, t := range c.Tensors {
		if i < enough || !seen[t.DType] || t.MemberOf != nil { // a weight must not lose members
			tensors = append(tensors, t)
			seen[t.DType] = true
		}
	}
	return c.With(metadata, tensors)
}

// ggufOffers converts a checkpoint only once, since that parses its tokenizer.
func ggufOffers(c *tensor.Container) (offers []Offer, conversion []string) {
	format := formats.Named(gguf.Name)
	convert := edit.Edits{}.WithMix("")
	convert.Report = func(line string) { conversion = append(conversion, line) }
	converted, absent := convert.Apply(c)
	if absent == nil && converted.Format != c.Format {
		conversion = slices.Insert(conversion, 0, "converted for llama.cpp")
	}
	if absent == nil {
		absent = checkFile(converted, format.File)
	}
	offers = []Offer{{format.File, absent}}
	for _, mix := range sampleMixes {
		err := absent
		if err == nil {
			_, err = edit.Edits{}.WithMix(mix).Apply(converted)
		}
		offers = append(offers, Offer{mixName(mix), err})
	}
	return offers, conversion
}

// IsMix reports whether an offer's name is that of a quantized GGUF. The few that are offered stand for all.
func IsMix(name string) bool {
	mix, isGGUF := mixOf(name)
	return isGGUF && mix != ""
}

func mixName(mix string) string {
	return strings.Replace(formats.Named(gguf.Name).File, ".", "."+mix+".", 1)
}

// ModelViews returns the names of all the views of a whole model. A folder's ends in a slash.
func ModelViews() []string {
	names := slices.Sorted(maps.Keys(fileViews()))
	for _, folder := range slices.Sorted(maps.Keys(folderViews)) {
		names = append(names, folder+"/")
	}
	for _, mix := range quantize.Mixes() {
		names = append(names, mixName(mix))
	}
	return names
}

// An unknownName is no tensor's and no view's. It looks for what was meant only when it is printed,
// which a mount never does, so that an absent name costs no pass over the tensors.
type unknownName struct {
	dir  *containerDirectory
	name string
}

func (unknownName) Is(target error) bool { return target == fs.ErrNotExist }

func (u unknownName) Error() string {
	if meant := u.meant(); meant != "" {
		return fmt.Sprintf("no such tensor or view; did you mean %.200q?", meant)
	}
	return "no such tensor or view; modelfs ls lists the tensors, and modelfs info the views"
}

func (u unknownName) meant() string {
	whole := []string{layout.IndexName}
	if u.dir.mixed != nil {
		for _, view := range ModelViews() {
			whole = append(whole, strings.TrimSuffix(view, "/"))
		}
	}
	if meant := near.Suggestion(u.name, whole); meant != "" {
		return meant
	}
	var stems []string
	for _, t := range u.dir.container.Tensors {
		stems = append(stems, layout.Stem(t.Name))
	}
	stem, suffix := u.name, path.Ext(u.name)
	if slices.Contains(append(Views(), layout.PartsSuffix), strings.TrimPrefix(suffix, ".")) {
		stem = strings.TrimSuffix(stem, suffix)
	} else {
		suffix = ""
	}
	stem, slice, isSlice := strings.Cut(stem, "[")
	meant := near.Suggestion(stem, stems)
	t, err := u.dir.tensor(meant)
	if meant == "" || err != nil {
		return ""
	}
	if isSlice {
		meant += "[" + slice
	}
	return meant + cmp.Or(suffix, "."+usualView(t).Suffix)
}
