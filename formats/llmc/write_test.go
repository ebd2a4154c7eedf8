package llmc_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/llmc"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

func encode(typ *codec.Type, tokens []int64) (data blob.Bytes) {
	for _, token := range tokens {
		data = binary.LittleEndian.AppendUint64(data, uint64(token))[:len(data)+typ.BlockBytes]
	}
	return data
}

func vector(typ *codec.Type, tokens ...int64) *tensor.Tensor {
	return tensor.New("ids", typ, []int64{int64(len(tokens))}, encode(typ, tokens))
}

func write(model string, tensors ...*tensor.Tensor) (blob.Blob, error) {
	c := &tensor.Container{Tensors: tensors}
	if model != "" {
		c.Metadata.Set("model", meta.Of(model))
	}
	return llmc.WriteTokens(c)
}

func TestShardsComeOutAsTheyWere(t *testing.T) {
	for _, each := range modeltest.Fixtures(t, "testdata/tokens-*") {
		written, err := llmc.WriteTokens(modeltest.Open(t, each.Source))
		if err != nil || !bytes.Equal(modeltest.Contents(t, written), modeltest.ReadFile(t, each.Source)) {
			t.Errorf("%s differs (error: %v)", each.Name, err)
		}
	}
}

func TestWriteThenReadFromEveryIntegerType(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	integers := []*codec.Type{codec.I8, codec.U8, codec.I16, codec.U16, codec.I32, codec.U32, codec.I64, codec.U64}
	for _, from := range integers {
		byDefault := codec.U16
		if from == codec.U32 {
			byDefault = codec.U32
		}
		for model, to := range map[string]*codec.Type{"gpt-2": codec.U16, "llama-3": codec.U32, "": byDefault} {
			bits := 8 * from.BlockBytes
			if from.Class == codec.Signed {
				bits--
			}
			largest := int64(1)<<min(bits, 8*to.BlockBytes) - 1
			tokens := []int64{largest, 0}
			for range random.IntN(3000) {
				tokens = append(tokens, random.Int64N(largest))
			}
			written, err := write(model, vector(from, tokens...))
			if err != nil {
				t.Fatalf("%s to %q: %v", from.Name, model, err)
			}
			back, err := modeltest.Read("m.bin", modeltest.Contents(t, written), nil)
			if err != nil || !bytes.Equal(modeltest.Contents(t, back.Tensors[0].Raw), encode(to, tokens)) {
				t.Errorf("%s to %q: the tokens differ (error: %v)", from.Name, model, err)
			}
		}
	}
}

func TestWriteRefusals(t *testing.T) {
	late := append(make([]int64, 1<<20), 65536)
	for _, test := range []struct {
		model   string
		tensors []*tensor.Tensor
		want    string
	}{
		{"gpt-2", []*tensor.Tensor{vector(codec.U32, late...)}, "token 65536 at position 1048576"},
		{"", []*tensor.Tensor{vector(codec.I64, 65536)}, "model=llama-3"},
		{"gpt-2", []*tensor.Tensor{vector(codec.I8, 5, -1)}, "token -1 at position 1"},
		{"llama-3", []*tensor.Tensor{vector(codec.I32, -100)}, "token -100"},
		{"llama-3", []*tensor.Tensor{vector(codec.U64, 1<<32)}, "token 4294967296"},
		{"gpt-5", []*tensor.Tensor{vector(codec.U16, 1)}, `"gpt-5"`},
		{"", []*tensor.Tensor{vector(codec.F32, 1)}, "integers"},
		{"", []*tensor.Tensor{tensor.New("m", codec.U16, []int64{1, 1}, blob.Zeros(2))}, "one dimension"},
		{"", []*tensor.Tensor{tensor.New("m", codec.U8, []int64{1 << 31}, blob.Zeros(1<<31))}, "at most"},
		{"", nil, "one tensor"},
	} {
		if _, err := write(test.model, test.tensors...); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want an error that says %q", err, test.want)
		}
	}
}
