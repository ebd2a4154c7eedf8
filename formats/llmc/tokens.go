package llmc

import (
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// A tokenKind is one of the two kinds of shard.
type tokenKind struct {
	model          string
	magic, version int
	typ            *codec.Type
}

var (
	gpt2Tokens   = tokenKind{modelGPT2, magicGPT2Tokens, 1, codec.U16}
	llama3Tokens = tokenKind{modelLlama3, magicLlama3Tokens, 7, codec.U32}
)

func parseTokens(file blob.Blob, h header, kind tokenKind) (*tensor.Container, error) {
	if err := h.checkVersion(kind.model+" token shards", kind.version); err != nil {
		return nil, err
	}
	count := h.word(2)
	if count < 0 {
		return nil, fmt.Errorf("the number of tokens is negative: %d", count)
	}
	size := kind.typ.Size(count)
	if err := checkEnd(file, headerBytes+size); err != nil {
		return nil, err
	}
	c := tensor.Container{Format: TokensName, Version: h.version()}
	c.Metadata.Set(modelKey, meta.Of(kind.model))
	c.Metadata.Set("num_tokens", meta.Of(int32(count)))
	c.Tensors = []*tensor.Tensor{tensor.New("tokens", kind.typ, []int64{count}, blob.Slice(file, headerBytes, size))}
	return tensor.NewContainer(c)
}
