package safetensors_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/safetensors"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

func write(t *testing.T, c tensor.Container) ([]byte, error) {
	t.Helper()
	checked, err := tensor.NewContainer(c)
	if err != nil {
		t.Fatal(err)
	}
	written, err := safetensors.Write(checked)
	if err != nil {
		return nil, err
	}
	return modeltest.Contents(t, written), nil
}

func rewrite(t *testing.T, c tensor.Container) *tensor.Container {
	t.Helper()
	data, err := write(t, c)
	if err != nil {
		t.Fatal(err)
	}
	return read(t, data)
}

func TestTheLibrarysFilesComeOutAsTheyWere(t *testing.T) {
	sources := [][]byte{file(object(entry("a", "F6_E3M2", "4", 0, 3))+"      ", 3)}
	for _, fixture := range modeltest.Fixtures(t, "testdata/*") {
		sources = append(sources, modeltest.ReadFile(t, fixture.Source))
	}
	for _, source := range sources {
		if got, err := write(t, *read(t, source)); err != nil || !bytes.Equal(got, source) {
			t.Errorf("got %.200q (error: %v), want %.200q", got, err, source)
		}
	}
}

func TestWriteThenReadKeepsValuesAndAlignsThem(t *testing.T) {
	types := slices.DeleteFunc(codec.All(), func(typ *codec.Type) bool { return typ == codec.C128 })
	stream := rand.NewChaCha8([32]byte{})
	random := rand.New(stream)
	for range 50 {
		var c tensor.Container
		for i := range random.IntN(8) {
			typ := types[random.IntN(len(types))]
			shape := []int64{random.Int64N(4), int64(typ.BlockLen) * (1 + random.Int64N(3))}
			raw := make(blob.Bytes, typ.Size(shape[0]*shape[1]))
			_, _ = stream.Read(raw)
			c.Tensors = append(c.Tensors, tensor.New(fmt.Sprint("t\"\n", i), typ, shape, raw))
		}
		data, err := write(t, c)
		if err != nil {
			t.Fatal(err)
		}
		back := read(t, data)
		if len(back.Tensors) != len(c.Tensors) || back.Oddities != nil {
			t.Fatalf("got %d tensors, want %d; oddities: %q", len(back.Tensors), len(c.Tensors), back.Oddities)
		}
		for _, source := range c.Tensors {
			want, _ := source.Data()
			if want.Type.Class == codec.Quantized {
				want, _ = source.Values()
			}
			got, _ := back.Tensor(source.Name)
			if got.DType != want.Type.Name || !slices.Equal(got.Shape, source.Shape) ||
				!bytes.Equal(modeltest.Contents(t, got.Raw), modeltest.Contents(t, want.Blob)) {
				t.Fatalf("%s %v came back as another %s %v", source.DType, source.Shape, got.DType, got.Shape)
			}
		}
		requireAligned(t, data)
	}
}

func requireAligned(t *testing.T, data []byte) {
	t.Helper()
	length := int(data[0]) | int(data[1])<<8
	var header map[string]struct {
		DType   string
		Offsets [2]int `json:"data_offsets"`
	}
	if err := json.Unmarshal(data[8:][:length], &header); err != nil {
		t.Fatal(err)
	}
	for name, e := range header {
		if typ, _ := codec.ByName(e.DType); (8+length+e.Offsets[0])%typ.BlockBytes != 0 {
			t.Errorf("%q, of %s, starts at byte %d", name, e.DType, 8+length+e.Offsets[0])
		}
	}
}

func TestEncodedTensorsGetTheTypeOfTheirValues(t *testing.T) {
	encoded := func(name, dtype string, data *codec.Type) *tensor.Tensor {
		stored := &tensor.Tensor{Name: name, DType: dtype, Shape: []int64{2}, Raw: blob.Zeros(1)}
		return stored.DecodeFrom(data, blob.Zeros(data.Size(2)))
	}
	grouped := encoded("F32 of a group", "BF16", codec.BF16)
	grouped.Members = []*tensor.Tensor{encoded("member", "U8", codec.U8)}
	back := rewrite(t, tensor.Container{Tensors: []*tensor.Tensor{
		grouped,
		encoded("F32 by way of F16", "FIVE_VALUE", codec.F16),
		encoded("I8 widened", "I4", codec.I8),
		encoded("F16 swapped", "F16", codec.F16),
		tensor.New("F32 of odd rows", codec.F4, []int64{2, 3}, blob.Zeros(3)),
	}})
	for _, got := range back.Tensors {
		if !strings.HasPrefix(got.Name, got.DType+" ") {
			t.Errorf("%q is %s", got.Name, got.DType)
		}
	}
}

func TestMetadataBecomesText(t *testing.T) {
	c := tensor.Container{Format: "gguf"}
	c.Metadata.Set("text", meta.Of(`a "b"`))
	c.Metadata.Set("eps", meta.Of(float32(1e-5)))
	c.Metadata.Set("list", meta.SliceOf([]string{"a", "b"}))
	c.Metadata.Set("bytes", meta.Of("\xff"))
	c.Metadata.Set("vocabulary", meta.SliceOf(make([]string, 1025)))
	got := map[string]string{}
	for key, value := range rewrite(t, c).Metadata.All() {
		got[key], _ = value.Text()
	}
	want := map[string]string{
		"format": "pt", "text": `a "b"`, "eps": "1e-05", "list": `["a", "b"]`, "bytes": `{"base64": "/w=="}`,
	}
	want["vocabulary"] = `[""` + strings.Repeat(`, ""`, 1024) + "]"
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWriteRefusals(t *testing.T) {
	with := func(only *tensor.Tensor) tensor.Container { return tensor.Container{Tensors: []*tensor.Tensor{only}} }
	var badKey tensor.Container
	badKey.Metadata.Set("\xff", meta.Of(1))
	for want, c := range map[string]tensor.Container{
		"cannot be decoded: a reason": with(tensor.Opaque("a", "F8_E4M3", nil, blob.Zeros(1), errors.New("a reason"))),
		`"a" is C128`:                 with(tensor.New("a", codec.C128, nil, blob.Zeros(16))),
		`name "\xff" is not UTF-8`:    with(tensor.New("\xff", codec.U8, nil, blob.Zeros(1))),
		"reserved":                    with(tensor.New("__metadata__", codec.U8, nil, blob.Zeros(1))),
		`key "\xff" is not UTF-8`:     badKey,
	} {
		if _, err := write(t, c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}
