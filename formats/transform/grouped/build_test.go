package grouped_test

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
)

// member returns a tensor of random bytes or, for a float type, of random small numbers.
func member(name, dtype string, shape ...int64) *tensor.Tensor {
	typ, _ := codec.ByName(dtype)
	count, _ := tensor.CheckShape(shape)
	data, random := make([]byte, typ.Size(count)), rand.NewChaCha8([32]byte{byte(len(name))})
	_, _ = random.Read(data)
	if typ == codec.F32 || typ == codec.F16 || typ == codec.BF16 {
		values, numbers := make([]float32, count), rand.New(random)
		for i := range values {
			values[i] = numbers.Float32() + .01
		}
		codec.Convert(typ, codec.F32, data, codec.Bytes(values))
	} else if strings.HasPrefix(dtype, "F8") {
		for i := range data {
			data[i] &^= 0x04 // no NaN, whose bits are the codec's business
		}
	}
	return tensor.New(name, typ, shape, blob.Bytes(data))
}

// holding returns a one-dimensional tensor of these values.
func holding[T uint8 | int32 | int64](name string, typ *codec.Type, values ...T) *tensor.Tensor {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return tensor.New(name, typ, []int64{int64(len(values))}, blob.Bytes(data))
}

// A checkpoint is tensors and their settings.
type checkpoint struct {
	tensors []*tensor.Tensor
	// config is the text of config.json, and embedded that of the metadata's settings. Either may be empty.
	config, embedded string
	// keys are the other keys of the metadata, each followed by its value.
	keys []string
}

func withConfig(config string, tensors ...*tensor.Tensor) checkpoint {
	return checkpoint{config: config, tensors: tensors}
}

func quantized(settings string, tensors ...*tensor.Tensor) checkpoint {
	return withConfig(`{"quantization_config": {`+settings+`}}`, tensors...)
}

func bare(tensors ...*tensor.Tensor) checkpoint { return checkpoint{tensors: tensors} }

func (c checkpoint) described(keys ...string) checkpoint {
	c.keys = keys
	return c
}

func (c checkpoint) group(t testing.TB) *tensor.Container {
	t.Helper()
	folder := source.Memory{}
	if c.config != "" {
		folder["config.json"] = []byte(c.config)
	}
	var metadata meta.Map
	for pair := range slices.Chunk(c.keys, 2) {
		metadata.Set(pair[0], meta.Of(pair[1]))
	}
	if c.embedded != "" {
		metadata.Set("quantization_config", meta.Of(c.embedded))
	}
	return groupStored(t, tensor.Container{Metadata: metadata, Tensors: c.tensors, Siblings: folder})
}

func group(t testing.TB, folder source.Store, tensors []*tensor.Tensor) *tensor.Container {
	t.Helper()
	return groupStored(t, tensor.Container{Tensors: tensors, Siblings: folder})
}

func groupStored(t testing.TB, stored tensor.Container) *tensor.Container {
	t.Helper()
	c, err := tensor.NewContainer(stored)
	if err == nil {
		c, err = grouped.Group(c)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// weight returns the values of the checkpoint's first tensor.
func (c checkpoint) weight(t testing.TB) blob.Blob {
	t.Helper()
	values, err := c.group(t).Tensors[0].Values()
	if err != nil {
		t.Fatal(err)
	}
	return values.Blob
}
