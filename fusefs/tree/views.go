package tree

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/gguf"
	"modelfs/formats/layout"
	"modelfs/formats/numpy"
	"modelfs/formats/safetensors"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
	"modelfs/formats/transform/quantize"
	"modelfs/internal/near"
)

// This file holds the tables of what a model's directory offers. A new view is a new row.
// Making a view reads no tensor data, and its error says why the view does not exist.

// A tensorView is the file NAME.Suffix.
type tensorView struct {
	Suffix string
	Of     func(*tensor.Tensor) (blob.Blob, error)
	// FloatsOnly keeps the view from being listed for an integer tensor. It still opens by name.
	FloatsOnly bool
}

// tensorViews are the views that every tensor is asked for, besides its [usualView].
var tensorViews = []tensorView{
	floats(codec.F32),
	floats(codec.F16),
	floats(codec.BF16),
	{Suffix: layout.NPYSuffix, Of: numpy.Encode},
	{Suffix: "txt", Of: numpy.Text},
	raw,
}

var raw = tensorView{
	Suffix: layout.RawSuffix,
	Of:     func(t *tensor.Tensor) (blob.Blob, error) { return t.Raw, nil },
}

func floats(typ *codec.Type) tensorView {
	return tensorView{
		Suffix:     layout.Suffix(typ),
		Of:         func(t *tensor.Tensor) (blob.Blob, error) { return t.As(typ) },
		FloatsOnly: true,
	}
}

// fileViews returns the views of a whole container as one file, by name: the rows here, and one
// for each writer in the table of formats.
var fileViews = sync.OnceValue(func() map[string]tensor.Writer {
	views := map[string]tensor.Writer{
		"model.f32.safetensors":  cast(safetensors.Name, codec.F32),
		"model.f16.safetensors":  cast(safetensors.Name, codec.F16),
		"model.bf16.safetensors": cast(safetensors.Name, codec.BF16),
	}
	for _, format := range formats.All() {
		if format.Write != nil {
			views[format.File] = format.Write
		}
	}
	return views
})

// cast writes what pack --type does.
func cast(formatName string, to *codec.Type) tensor.Writer {
	format := formats.Named(formatName)
	return func(c *tensor.Container) (blob.Blob, error) {
		c, err := format.Cast(c, to)
		if err != nil {
			return nil, err
		}
		return format.Write(c)
	}
}

// A mixer edits a model anew for a GGUF file, as --type MIX would unless that is "".
type mixer func(mix string) (*tensor.Container, error)

// mixOf returns the MIX of the name model.MIX.gguf, or "" for model.gguf. It reports false for another name.
func mixOf(name string) (mix string, ok bool) {
	stem, extension, _ := strings.Cut(formats.Named(gguf.Name).File, ".")
	words := strings.Split(name, ".")
	if len(words) == 3 {
		mix = words[1]
	}
	return mix, (len(words) == 2 || mix != "") && words[0] == stem && words[len(words)-1] == extension
}

// ggufView returns model.MIX.gguf, with the mix in any letter case, and a checkpoint's model.gguf.
// Those edit the model anew. It reports false for any other name.
func (d *containerDirectory) ggufView(name string) (_ item, ok bool, err error) {
	mix, ok := mixOf(name)
	if !ok || d.mixed == nil || mix == "" && !formats.Of(d.container).SettingsApart {
		return nil, false, nil
	}
	if mix != "" {
		mix, err = quantize.MixNamed(mix)
	}
	if err != nil {
		return nil, true, absent(err)
	}
	file, err := d.once("gguf "+mix, func() (item, error) {
		c, err := d.mixed(mix)
		if err != nil {
			return nil, absent(err)
		}
		file, err := formats.Named(gguf.Name).Write(c)
		if err != nil {
			return nil, absent(err)
		}
		return blob.Holding(file, c.Resident()), nil
	})
	return file, true, err
}

// isOfWholeCheckpoint reports whether the view of that name may also read the files beside the weights,
// such as a tokenizer.
func isOfWholeCheckpoint(name string) bool {
	_, isGGUF := mixOf(name)
	return isGGUF || folderViews[name].Files != nil
}

// A folderView is a directory that is made of a whole container.
type folderView struct {
	// Files returns them by name.
	Files func(*tensor.Container) (map[string]blob.Blob, error)
	// Check, if set, reports at less cost what Files would refuse.
	Check func(*tensor.Container) error
	// VariantOf, if set, names the view that a model has exactly when it has this one.
	VariantOf string
}

// folderViews are the views of a whole container as a directory, by name.
var folderViews = map[string]folderView{
	"hf":      {Files: huggingFace(nil), Check: func(c *tensor.Container) error { return hf.Inspect(c).Check() }},
	"hf-f16":  {Files: huggingFace(codec.F16), VariantOf: "hf"},
	"hf-bf16": {Files: huggingFace(codec.BF16), VariantOf: "hf"},
}

func huggingFace(floats *codec.Type) func(*tensor.Container) (map[string]blob.Blob, error) {
	return func(c *tensor.Container) (map[string]blob.Blob, error) { return hf.Folder(c, floats) }
}

// usualView returns the view that loses none of a tensor's values or, if they are unknown, of its bytes.
func usualView(t *tensor.Tensor) tensorView {
	values, err := t.Values()
	if err != nil {
		return raw
	}
	return tensorView{
		Suffix: layout.Suffix(values.Type),
		Of:     func(*tensor.Tensor) (blob.Blob, error) { return values.Blob, nil },
	}
}

// viewBySuffix returns one of [tensorViews].
func viewBySuffix(suffix string) (tensorView, error) {
	for _, view := range tensorViews {
		if view.Suffix == suffix {
			return view, nil
		}
	}
	return tensorView{}, fmt.Errorf("there is no view %q: %s", suffix, near.Choices(suffix, Views()))
}

// Views returns the suffixes of [tensorViews].
func Views() (suffixes []string) {
	for _, v := range tensorViews {
		suffixes = append(suffixes, v.Suffix)
	}
	return suffixes
}

// listedSuffixes returns the suffixes under which a tensor is listed when the given views are chosen.
// In place of a view that the tensor lacks, and when none is chosen, it has its usual one.
func listedSuffixes(t *tensor.Tensor, chosen []tensorView) (suffixes []string) {
	if len(chosen) == 0 {
		return []string{usualView(t).Suffix}
	}
	data, err := t.Data()
	isInteger := err == nil && !data.IsFloat()
	for _, v := range chosen {
		if _, err := v.Of(t); err != nil || v.FloatsOnly && isInteger {
			v = usualView(t)
		}
		if !slices.Contains(suffixes, v.Suffix) {
			suffixes = append(suffixes, v.Suffix)
		}
	}
	return suffixes
}

// ListedFile returns the name under which a mount lists a tensor when no view is chosen.
func ListedFile(t *tensor.Tensor) string { return layout.Stem(t.Name) + "." + usualView(t).Suffix }
