package nct_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/nct"
	"modelfs/formats/tensor"
	"modelfs/internal/cpulevel"
	"modelfs/internal/modeltest"
)

const fixturePath = "testdata/layers.nct"

// An encoding is the parts of a tensor.
type encoding struct {
	layer     string
	dim       int
	codebook  []float32
	indices   []uint16
	residuals []byte // nil for none
	scale     float32
}

func randomEncoding(random *rand.Rand, centroids, dim, elements, residuals int) encoding {
	e := encoding{layer: "FFN", dim: dim, scale: random.Float32()}
	for range centroids * dim {
		e.codebook = append(e.codebook, float32(random.NormFloat64()))
	}
	for range (elements + dim - 1) / dim {
		e.indices = append(e.indices, uint16(random.IntN(centroids)))
	}
	for range residuals {
		e.residuals = append(e.residuals, byte(random.Uint32()))
	}
	return e
}

// values follows the format's definition, one value at a time.
func (e encoding) values(elements int) []byte {
	values := make([]float32, elements)
	for j := range values {
		values[j] = e.codebook[int(e.indices[j/e.dim])*e.dim+j%e.dim]
		if j < len(e.residuals) {
			values[j] += float32(float32(int8(e.residuals[j])) * e.scale)
		}
	}
	return codec.Bytes(values)
}

// parts keeps the codebook in storage that cannot be mapped.
func (e encoding) parts() *tensor.Container {
	indices, _ := binary.Append(nil, binary.LittleEndian, e.indices)
	parts := tensor.Container{Tensors: []*tensor.Tensor{
		tensor.New("indices", codec.U16, []int64{int64(len(e.indices))}, blob.Bytes(indices)),
		tensor.New("residual_scale", codec.F32, nil, blob.Bytes(codec.Bytes([]float32{e.scale}))),
		tensor.New("codebook", codec.F32, []int64{int64(len(e.codebook) / e.dim), int64(e.dim)},
			bytes.NewReader(codec.Bytes(e.codebook))),
	}}
	if e.residuals != nil {
		parts.Tensors = append(parts.Tensors,
			tensor.New("residuals", codec.I8, []int64{int64(len(e.residuals))}, blob.Bytes(e.residuals)))
	}
	parts.Metadata.Set("layer_type", meta.Of(e.layer))
	return must(tensor.NewContainer(parts))
}

func (e encoding) tensor(name string, elements int) *tensor.Tensor {
	return must(nct.FromParts(name, []int64{int64(elements)}, e.parts()))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestFixturesAtEveryLevel(t *testing.T) {
	for level := range cpulevel.Each() {
		t.Run(level.String(), modeltest.CheckFixtures)
	}
}

func FuzzRead(f *testing.F) { modeltest.Fuzz(f, "m.nct", "testdata/*.nct", nil) }

func TestMetadataAndRaw(t *testing.T) {
	c := modeltest.Open(t, fixturePath)
	q, _ := c.Tensor("attn.q")
	for want, got := range map[string]meta.Value{
		`"test"`:                c.Metadata.Get("model_id"),
		"0.5":                   c.Metadata.Get("mean_quality"),
		"1700000000":            c.Metadata.Get("created_at"),
		`"random"`:              c.Metadata.Get("extra.source"),
		`"codebooks of a test"`: c.Metadata.Get("codebooks.model_id"),
		"20":                    c.Metadata.Get("codebook.FFN.centroid_dim"),
		"true":                  c.Metadata.Get("codebook.FFN.product_quantization"),
		`"OutputHead"`:          c.Metadata.Get("codebook.OutputHead.id"),
		"null":                  c.Metadata.Get("codebook.FFN.centroids"),
		`"AttentionQK"`:         q.Parts.Metadata.Get("layer_type"),
		"2304":                  q.Parts.Metadata.Get("original_size"),
	} {
		if text := string(must(got.AppendJSON(nil))); text != want {
			t.Errorf("got %s, want %s", text, want)
		}
	}
	if unused, ok := c.Metadata.Get("codebook.OutputHead.centroids").List(); !ok || unused.Len() != 7*2 {
		t.Error("the codebook that no tensor uses is not in the metadata")
	}
	raw := modeltest.Contents(t, q.Raw)
	if len(raw) != 13+2*9+8+6*96 || !bytes.Contains(modeltest.ReadFile(t, fixturePath), raw) || q.RawIsComplete() {
		t.Errorf("raw has %d bytes, is not a range of the file, or passes for complete", len(raw))
	}
}

func TestAnIndexOutsideTheCodebookFailsOnlyTheReadsThatTouchIt(t *testing.T) {
	const vectors, bad = 100, 60
	for _, dim := range []int{1, 5, 64, 5000} {
		e := randomEncoding(rand.New(rand.NewPCG(1, 2)), 3, dim, vectors*dim, 0)
		e.indices[bad] = 3
		values, width := must(e.tensor("w", vectors*dim).Values()), int64(4*dim)
		if _, err := blob.ReadAll(values); err == nil ||
			!strings.Contains(err.Error(), `"w" is damaged: it has index 3`) {
			t.Errorf("dim %d: got %v", dim, err)
		}
		modeltest.Contents(t, blob.Slice(values, 0, bad*width))
		modeltest.Contents(t, blob.Slice(values, (bad+1)*width, (vectors-bad-1)*width))
	}
}

func TestRefusals(t *testing.T) {
	data := modeltest.ReadFile(t, fixturePath)
	// The first tensor's fields, by their distance from its dtype.
	dtype := bytes.Index(data, []byte("float32"))
	rank, layer, indices, flag := dtype-8-16-8, dtype+7, dtype+11, dtype+19+2*9
	for want, edit := range map[string][2]int{
		"version 2":                    {4, 2},
		"but the header counts 9":      {6, 9},
		"do not rise":                  {10, 40},
		"layer type 6":                 {layer, 6},
		"which are not 8 centroids":    {42 + 8 + 4, 8},
		"rank 65":                      {rank, 65},
		"do not fill shape [7 96]":     {rank + 8, 7},
		"the length of the indices is": {indices + 6, 1},
		"is 2, not 0 or 1":             {flag, 2},
		`duplicate tensor name "attn.`: {rank - 1, 'k'},
		"two codebooks":                {42 + 8, (int(data[42+8]) + 1) % 6},
	} {
		damaged := slices.Clone(data)
		damaged[edit[0]] = byte(edit[1])
		if _, err := modeltest.Read("m.nct", damaged, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
	for _, size := range []int{4, 41, len(data) - 1} {
		if _, err := modeltest.Read("m.nct", data[:size], nil); !errors.Is(err, blob.ErrTruncated) {
			t.Errorf("cut to %d bytes: got %v", size, err)
		}
	}
	if _, err := modeltest.Read("m.nct", append(data, 0), nil); err == nil ||
		!strings.Contains(err.Error(), "trailing") {
		t.Errorf("with one more byte: got %v", err)
	}
}

func TestATensorNeedsTheCodebookOfItsOwnLayerType(t *testing.T) {
	e := randomEncoding(rand.New(rand.NewPCG(1, 2)), 2, 2, 4, 0)
	data := must(blob.ReadAll(must(write(meta.Map{}, e.tensor("w", 4)))))
	data[bytes.Index(data, []byte("float32"))+7] = 4
	if _, err := modeltest.Read("m.nct", data, nil); err == nil ||
		!strings.Contains(err.Error(), `"w" needs a codebook for Embedding`) {
		t.Errorf("got %v", err)
	}
}

func TestFromPartsRefusals(t *testing.T) {
	parts := randomEncoding(rand.New(rand.NewPCG(1, 2)), 2, 2, 4, 0).parts().Tensors
	for want, tensors := range map[string][]*tensor.Tensor{
		`"codebook" is missing`: parts[:2],
		`no part "residual"`:    append(parts[:3:3], parts[0].Renamed("residual")),
		"must be U16 of rank 1": append(parts[1:3:3], tensor.New("indices", codec.I64, []int64{2}, blob.Zeros(16))),
		"of 0 values each":      append(parts[:2:2], tensor.New("codebook", codec.F32, []int64{2, 0}, blob.Zeros(0))),
	} {
		if _, err := nct.FromParts("w", []int64{4}, &tensor.Container{Tensors: tensors}); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}

func TestNegativeZeroSurvivesOnlyWithoutAResidual(t *testing.T) {
	minusZero := float32(math.Copysign(0, -1))
	e := encoding{dim: 2, codebook: []float32{minusZero, minusZero}, indices: []uint16{0}, residuals: []byte{0},
		scale: 1}
	got := modeltest.Contents(t, must(e.tensor("w", 2).Values()))
	if !bytes.Equal(got, codec.Bytes([]float32{0, minusZero})) {
		t.Errorf("got % x", got)
	}
}

func BenchmarkDecode(b *testing.B) {
	const elements = 1 << 22
	for _, size := range [][2]int{{4096, 64}, {2048, 128}, {256, 32}, {256, 12}, {256, 6}, {256, 4}, {256, 1}} {
		for _, residuals := range []int{0, elements} {
			b.Run(fmt.Sprintf("%dx%d/%d", size[0], size[1], residuals), func(b *testing.B) {
				e := randomEncoding(rand.New(rand.NewPCG(1, 2)), size[0], size[1], elements, residuals)
				file := must(blob.ReadAll(must(write(meta.Map{}, e.tensor("w", elements)))))
				values := must(must(modeltest.Read("m.nct", file, nil)).Tensors[0].Values())
				buffer := make([]byte, 1<<20)
				b.SetBytes(values.Size())
				for b.Loop() {
					for off := int64(0); off < values.Size(); off += int64(len(buffer)) {
						_, _ = values.ReadAt(buffer, off)
					}
				}
			})
		}
	}
}
