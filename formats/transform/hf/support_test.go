package hf_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
	"modelfs/internal/modeltest"
)

// familyNames are the pairs in testdata/families: a checkpoint, and llama.cpp's conversion of it.
var familyNames = []string{
	"llama", "llama3", "qwen2", "qwen3", "qwen3moe", "gemma2", "gemma3", "gpt2",
	"mixtral", "mistral3", "granite", "smollm3", "phi3", "qwen3vl",
}

func originalFile(family, name string) string {
	return filepath.Join("testdata", "families", family, name)
}

func original(t testing.TB, family string) *tensor.Container {
	return modeltest.Open(t, originalFile(family, "model.safetensors"))
}

// textModel returns an original as its text model alone would have been saved.
func textModel(t testing.TB, family string) *tensor.Container {
	isOfTower := func(t *tensor.Tensor) bool {
		return strings.Contains(t.Name, "vis") || strings.Contains(t.Name, "audio") ||
			strings.Contains(t.Name, "projector")
	}
	return edited(original(t, family),
		func(d *draft) { d.tensors = slices.DeleteFunc(d.tensors, isOfTower) },
		rename(strings.NewReplacer("language_model.", "").Replace))
}

func converted(t testing.TB, family string) *tensor.Container {
	return modeltest.Open(t, filepath.Join("testdata", "families", family+".gguf"))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A draft is a container's contents, to be changed by edits.
type draft struct {
	metadata meta.Map
	tensors  []*tensor.Tensor
}

type edit func(*draft)

func edited(c *tensor.Container, edits ...edit) *tensor.Container {
	d := draft{c.Metadata.Clone(), slices.Clone(c.Tensors)}
	for _, each := range edits {
		each(&d)
	}
	return must(c.With(d.metadata, d.tensors))
}

func set[T meta.Scalar](key string, value T) edit {
	return func(d *draft) { d.metadata.Set(key, meta.Of(value)) }
}

func unset(key string) edit { return func(d *draft) { d.metadata.Delete(key) } }

func drop(name string) edit {
	return func(d *draft) {
		d.tensors = slices.DeleteFunc(d.tensors, func(t *tensor.Tensor) bool { return t.Name == name })
	}
}

func put(t *tensor.Tensor) edit {
	return func(d *draft) {
		drop(t.Name)(d)
		d.tensors = append(d.tensors, t)
	}
}

func rename(to func(string) string) edit {
	return func(d *draft) {
		for i, t := range d.tensors {
			d.tensors[i] = t.Renamed(to(t.Name))
		}
	}
}

func prefixed(prefix string) edit { return rename(func(name string) string { return prefix + name }) }

func get(c *tensor.Container, name string) *tensor.Tensor {
	t, ok := c.Tensor(name)
	if !ok {
		panic("no tensor " + name)
	}
	return t
}

func zeros(name string, typ *codec.Type, shape ...int64) *tensor.Tensor {
	return tensor.New(name, typ, shape, blob.Zeros(typ.Size(must(tensor.CheckShape(shape)))))
}

func fromFloats(name string, values []float32, shape ...int64) *tensor.Tensor {
	return tensor.New(name, codec.F32, shape, blob.Bytes(codec.Bytes(values)))
}

// asGrouped returns a weight with t's values that is stored as codes and a scale.
func asGrouped(t *tensor.Tensor) *tensor.Tensor {
	codes, scale := zeros(t.Name, codec.F8E4M3, t.Shape...), zeros(t.Name+"_scale", codec.F32, 1)
	weight := tensor.New(t.Name, codec.F8E4M3, t.Shape, codes.Raw).DecodeFrom(codec.F32, must(t.As(codec.F32)))
	weight.Layout, weight.Extra, weight.Members = "scaled", []blob.Blob{scale.Raw}, []*tensor.Tensor{codes, scale}
	return weight
}

func floatsOf(t *tensor.Tensor) []float32 {
	return codec.Floats(must(blob.ReadAll(must(t.As(codec.F32)))))
}

func sameValues(a, b *tensor.Tensor) bool {
	return slices.Equal(a.Shape, b.Shape) && bytes.Equal(codec.Bytes(floatsOf(a)), codec.Bytes(floatsOf(b)))
}

// transposedByHand swaps the last two axes one value at a time.
func transposedByHand(t *tensor.Tensor) *tensor.Tensor {
	values, shape := floatsOf(t), slices.Clone(t.Shape)
	slices.Reverse(shape[len(shape)-2:])
	rows, columns := int(shape[len(shape)-1]), int(shape[len(shape)-2])
	out := make([]float32, len(values))
	for i, v := range values {
		within := i % (rows * columns)
		out[i-within+within%columns*rows+within/columns] = v
	}
	return fromFloats(t.Name, out, shape...)
}

type folder map[string]blob.Blob

func folderOf(t testing.TB, c *tensor.Container, floats *codec.Type) folder {
	t.Helper()
	files, err := hf.Folder(c, floats)
	if err != nil || hf.Inspect(c).Check() != nil {
		t.Fatalf("Folder: %v; Check: %v", err, hf.Inspect(c).Check())
	}
	return files
}

func (f folder) weights(t testing.TB) *tensor.Container {
	return must(modeltest.Read("model.safetensors", modeltest.Contents(t, f["model.safetensors"]), nil))
}

type object = map[string]any

func (f folder) object(t testing.TB, name string) object {
	t.Helper()
	return parse(t, modeltest.Contents(t, f[name]))
}

func parse(t testing.TB, text []byte) (fields object) {
	t.Helper()
	if err := json.Unmarshal(text, &fields); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return fields
}

// refused requires Folder and Check to give the same reason, on one line.
func refused(t *testing.T, c *tensor.Container, want string) {
	t.Helper()
	_, err := hf.Folder(c, nil)
	checked := hf.Inspect(c).Check()
	reason := fmt.Sprint(err)
	if reason != fmt.Sprint(checked) || !strings.Contains(reason, want) || strings.Contains(reason, "\n") {
		t.Errorf("Folder: %v; Check: %v; want %q from both", err, checked, want)
	}
}
