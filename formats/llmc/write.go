package llmc

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/internal/recast"
)

// WriteTokens is the [tensor.Writer] of token shards, for a container of one vector of integers.
//
// The metadata key "model" chooses the kind of shard, gpt-2 or llama-3. Without it, U32 tokens are
// llama-3 and all others gpt-2, which is llm.c's own default. If the vector's type can hold a value
// that the shard cannot, WriteTokens reads it through once, and fails if there is one: alone
// among the writers, it reads a tensor, because a token that was cut to fit would be another token.
func WriteTokens(c *tensor.Container) (blob.Blob, error) {
	kind, data, err := planTokens(c)
	if err != nil {
		return nil, err
	}
	t := c.Tensors[0]
	count := t.Elements()
	tokens := kind.convert(data, count)
	if data.Type.Class == codec.Signed || data.Type.BlockBytes > kind.typ.BlockBytes {
		if err := blob.Copy(context.Background(), io.Discard, tokens); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
	}
	h := make(blob.Bytes, headerBytes)
	for i, word := range []int{kind.magic, kind.version, int(count)} {
		binary.LittleEndian.PutUint32(h[4*i:], uint32(word))
	}
	return blob.Concat(h, tokens), nil
}

// CheckTokens reports why [WriteTokens] would refuse a container whatever its values.
func CheckTokens(c *tensor.Container) error {
	_, _, err := planTokens(c)
	return err
}

func planTokens(c *tensor.Container) (kind tokenKind, data tensor.Data, err error) {
	if len(c.Tensors) != 1 {
		return kind, data, fmt.Errorf("a token shard holds one tensor, and there are %d", len(c.Tensors))
	}
	t := c.Tensors[0]
	data, err = t.Data()
	if err != nil {
		return kind, data, err
	}
	if class := data.Type.Class; class != codec.Signed && class != codec.Unsigned || len(t.Shape) != 1 {
		return kind, data, fmt.Errorf("tensor %q is %s of shape %v, but tokens are integers in one dimension",
			t.Name, t.DType, t.Shape)
	}
	if t.Elements() > math.MaxInt32 {
		return kind, data, fmt.Errorf("tensor %q has %d tokens, and a shard holds at most %d",
			t.Name, t.Elements(), math.MaxInt32)
	}
	kind, err = chooseKind(c.Metadata, data.Type)
	return kind, data, err
}

func chooseKind(metadata meta.Map, from *codec.Type) (tokenKind, error) {
	value, chosen := metadata.Lookup(modelKey)
	switch model, _ := value.Text(); {
	case model == modelLlama3, !chosen && from == codec.U32:
		return llama3Tokens, nil
	case model == modelGPT2, !chosen:
		return gpt2Tokens, nil
	}
	shown, _ := value.Preview(40)
	return tokenKind{}, fmt.Errorf("metadata key %q is %s, but a token shard is %q or %q",
		modelKey, shown, modelGPT2, modelLlama3)
}

// convert returns data in the kind's type. A read that meets a token which does not fit fails.
func (k tokenKind) convert(data tensor.Data, count int64) blob.Blob {
	if data.Type == k.typ {
		return data.Blob
	}
	convert, limit := converterTo[uint32](data.Type), "0 to 4294967295"
	if k.typ == codec.U16 {
		convert, limit = converterTo[uint16](data.Type), "0 to 65535; model=llama-3 in the metadata chooses 32 bits"
	}
	from, to := data.Type.BlockBytes, k.typ.BlockBytes
	return blob.Computed(k.typ.Size(count), to, func(dst []byte, first int64, in *blob.Loans) error {
		src, err := in.Get(data.Blob, first*int64(from), len(dst)/to*from)
		if err != nil {
			return err
		}
		at, token := convert(dst, src)
		if token != "" {
			return fmt.Errorf("token %s at position %d does not fit a %s shard, which holds %s",
				token, first+int64(at), k.model, limit)
		}
		return nil
	})
}

type integer interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
}

func converterTo[To uint16 | uint32](from *codec.Type) func(dst, src []byte) (int, string) {
	switch from {
	case codec.I8:
		return convertTokens[To, int8]
	case codec.U8:
		return convertTokens[To, uint8]
	case codec.I16:
		return convertTokens[To, int16]
	case codec.U16:
		return convertTokens[To, uint16]
	case codec.I32:
		return convertTokens[To, int32]
	case codec.U32:
		return convertTokens[To, uint32]
	case codec.I64:
		return convertTokens[To, int64]
	}
	return convertTokens[To, uint64]
}

// convertTokens stops at the first token that does not fit, and returns its place and its value.
func convertTokens[To uint16 | uint32, From integer](dst, src []byte) (at int, misfit string) {
	tokens := recast.Slice[From](src)
	out := recast.Slice[To](dst)[:len(tokens)]
	for i, token := range tokens {
		if uint64(token) > uint64(^To(0)) { // as every negative one is
			return i, fmt.Sprint(token)
		}
		out[i] = To(token)
	}
	return 0, ""
}
