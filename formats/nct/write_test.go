package nct_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/nct"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

func write(metadata meta.Map, tensors ...*tensor.Tensor) (blob.Blob, error) {
	return nct.Write(must(tensor.NewContainer(tensor.Container{Metadata: metadata, Tensors: tensors})))
}

func rewrite(t *testing.T, metadata meta.Map, tensors ...*tensor.Tensor) *tensor.Container {
	t.Helper()
	return must(modeltest.Read("m.nct", modeltest.Contents(t, must(write(metadata, tensors...))), nil))
}

func requireSameMetadata(t *testing.T, got, want meta.Map) {
	t.Helper()
	if got.Len() != want.Len() {
		t.Errorf("got %d keys, want %d", got.Len(), want.Len())
	}
	for key, value := range want.All() {
		if !must(meta.Equal(got.Get(key), value)) {
			t.Errorf("key %q is %s, want %s", key, must(got.Get(key).Preview(40)), must(value.Preview(40)))
		}
	}
}

func TestTheCratesFileKeepsEverything(t *testing.T) {
	source := modeltest.Open(t, fixturePath)
	back := rewrite(t, source.Metadata, source.Tensors...)
	modeltest.Fixtures(t, "testdata/layers")[0].Check(t, back)
	requireSameMetadata(t, back.Metadata, source.Metadata)
	for i, want := range source.Tensors {
		requireSameMetadata(t, back.Tensors[i].Parts.Metadata, want.Parts.Metadata)
	}
	// Only the order of the codebooks may differ.
	got, want := must(blob.ReadAll(must(nct.Write(source)))), modeltest.ReadFile(t, fixturePath)
	tensors := bytes.Index(want, []byte("codebooks of a test"))
	if !bytes.Equal(got[:42], want[:42]) || !bytes.Equal(got[tensors:], want[tensors:]) {
		t.Error("the header, the tensors or the metadata are not the crate's bytes")
	}
}

func TestWriteThenReadKeepsValues(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, dim := range []int{1, 2, 3, 4, 5, 8, 9, 17, 64, 128, 4097, 300_000} {
		elements := random.IntN(20_000) + dim
		for _, residuals := range []int{0, random.IntN(elements), elements + 5} {
			e := randomEncoding(random, 1+random.IntN(1+100_000/dim%65_536), dim, elements, residuals)
			source := e.tensor("w", elements)
			for _, each := range []*tensor.Tensor{source, rewrite(t, meta.Map{}, source).Tensors[0]} {
				if !bytes.Equal(modeltest.Contents(t, must(each.Values())), e.values(elements)) {
					t.Fatalf("dim %d, %d values, %d residuals: the values differ", dim, elements, residuals)
				}
			}
		}
	}
}

func TestEditedMetadata(t *testing.T) {
	source := modeltest.Open(t, fixturePath)
	edited, want := source.Metadata.Clone(), source.Metadata.Clone()
	for _, change := range []struct {
		key, keptAs string
		given, kept meta.Value
	}{
		{"model_id", "model_id", meta.Of("new"), meta.Of("new")},
		{"created_at", "created_at", meta.Of(5), meta.Of(uint64(5))},
		{"mean_quality", "mean_quality", meta.Of(0.1), meta.Of(float32(0.1))},
		{"codebook.FFN.id", "codebook.FFN.id", meta.Of("x"), meta.Of("x")},
		{"extra.source", "extra.source", meta.Of("y"), meta.Of("y")},
		{"licence", "extra.licence", meta.Of("MIT"), meta.Of("MIT")},
		{"sizes", "extra.sizes", meta.SliceOf([]int{1, 2}), meta.Of("[1, 2]")},
		{"codebook.OutputHead.centroids", "codebook.OutputHead.centroids",
			meta.SliceOf(slices.Repeat([]float64{1.5}, 14)), meta.SliceOf(slices.Repeat([]float32{1.5}, 14))},
	} {
		edited.Set(change.key, change.given)
		want.Set(change.keptAs, change.kept)
	}
	requireSameMetadata(t, rewrite(t, edited, source.Tensors...).Metadata, want)
}

func TestTensorsOfOneLayerTypeShareEqualCodebooks(t *testing.T) {
	first, second := modeltest.Open(t, fixturePath), modeltest.Open(t, fixturePath)
	mixed := slices.Concat(first.Tensors[:1], second.Tensors[1:])
	modeltest.Fixtures(t, "testdata/layers")[0].Check(t, rewrite(t, first.Metadata, mixed...))
}

func TestWriteRefusals(t *testing.T) {
	e := randomEncoding(rand.New(rand.NewPCG(5, 6)), 4, 2, 8, 0)
	e.indices = make([]uint16, 4)
	other, reshaped, untyped := e, e, e
	other.codebook = slices.Concat(e.codebook[:7], []float32{9})
	reshaped.dim, untyped.layer = 4, "ffn"
	plain, annotated := e.tensor("a", 8), e.tensor("a", 8)
	annotated.Parts.Metadata.Set("note", meta.Of(1))
	for _, test := range []struct {
		want    string
		key     string
		value   meta.Value
		tensors []*tensor.Tensor
	}{
		{want: `tensor "b": its codebook differs from that of tensor "a"`,
			tensors: []*tensor.Tensor{plain, other.tensor("b", 8)}},
		{want: "its codebook differs", tensors: []*tensor.Tensor{plain, reshaped.tensor("b", 8)}},
		{want: "must be one of AttentionQK", tensors: []*tensor.Tensor{untyped.tensor("a", 8)}},
		{want: `no field for key "note"`, tensors: []*tensor.Tensor{annotated}},
		{want: "not UTF-8", tensors: []*tensor.Tensor{plain.Renamed("\xff")}},
		{want: "does not encode", tensors: []*tensor.Tensor{tensor.New("a", codec.F32, nil, blob.Zeros(4))}},
		{want: "no tensors", tensors: []*tensor.Tensor{}},
		{want: "disagrees with the codebook", key: "codebook.FFN.num_centroids", value: meta.Of(5)},
		{want: "its codebook differs", key: "codebook.FFN.centroids", value: meta.SliceOf(other.codebook)},
		{want: "not a multiple", key: "codebook.Embedding.centroids", value: meta.SliceOf(e.codebook)},
		{want: "cannot hold 256", key: "codebook.FFN.index_bits", value: meta.Of(256)},
		{want: "cannot hold -1", key: "created_at", value: meta.Of(-1)},
		{want: "cannot hold 1e+300", key: "mean_quality", value: meta.Of(1e300)},
		{want: "cannot hold 7", key: "model_id", value: meta.Of(7)},
		{want: "would both be", key: "twin", value: meta.Of("")},
	} {
		var metadata meta.Map
		metadata.Set("extra.twin", meta.Of(""))
		metadata.Set("codebook.FFN.centroid_dim", meta.Of(2))
		if test.tensors == nil {
			metadata.Set(test.key, test.value)
			test.tensors = []*tensor.Tensor{plain}
		}
		if _, err := write(metadata, test.tensors...); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want an error that says %q", err, test.want)
		}
	}
}
