package hf_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
	"modelfs/internal/modeltest"
)

// noise returns a tensor whose bytes are below 0x38, so that any scale in them is a small number.
func noise(name string, typ *codec.Type, shape ...int64) *tensor.Tensor {
	stored := make([]byte, zeros(name, typ, shape...).Raw.Size())
	random := rand.New(rand.NewPCG(1, 2))
	for i := range stored {
		stored[i] = byte(random.IntN(0x38))
	}
	return tensor.New(name, typ, shape, blob.Bytes(stored))
}

// gpt2Of returns a GPT-2 of one layer whose matrices are of one type.
func gpt2Of(tb testing.TB, typeName string, width int64) *tensor.Container {
	typ, _ := codec.ByName(typeName)
	small := converted(tb, "gpt2")
	var tensors []*tensor.Tensor
	for _, t := range small.Tensors {
		shape := slices.Clone(t.Shape)
		for i := range shape {
			if i == len(shape)-1 || strings.HasPrefix(t.Name, "blk.") {
				shape[i] *= width / 16
			}
		}
		switch {
		case strings.HasPrefix(t.Name, "blk.1."):
		case len(shape) == 2:
			tensors = append(tensors, noise(t.Name, typ, shape...))
		default:
			tensors = append(tensors, zeros(t.Name, codec.F32, shape...))
		}
	}
	return edited(must(small.With(small.Metadata, tensors)),
		set("gpt2.block_count", 1), set("gpt2.embedding_length", width), set("gpt2.feed_forward_length", 4*width))
}

// writtenOnce reads the weights of a model that is too large to be read at many offsets.
func writtenOnce(t *testing.T, c *tensor.Container) *tensor.Container {
	var file bytes.Buffer
	if err := blob.Copy(t.Context(), &file, folderOf(t, c, nil)["model.safetensors"]); err != nil {
		t.Fatal(err)
	}
	return must(modeltest.Read("model.safetensors", file.Bytes(), nil))
}

func TestBlocksAreTransposed(t *testing.T) {
	for typeName, width := range map[string]int64{"Q4_K": 512, "Q5_0": 96} { // several strips, and one
		c := gpt2Of(t, typeName, width)
		got := get(writtenOnce(t, c), "transformer.h.0.mlp.c_proj.weight")
		if !sameValues(got, transposedByHand(get(c, "blk.0.ffn_down.weight"))) {
			t.Errorf("%s: wrong values", typeName)
		}
	}
}

// gptOSSOf returns a gpt-oss with nothing but experts of that shape.
func gptOSSOf(tb testing.TB, experts, rows, columns int64) *tensor.Container {
	blocks := noise(expertsName+"_blocks", codec.U8, experts, rows, columns/32, 16)
	scales := noise(expertsName+"_scales", codec.U8, experts, rows, columns/32)
	for i := range scales.Raw.(blob.Bytes) {
		scales.Raw.(blob.Bytes)[i] += 100
	}
	c := edited(original(tb, "llama"), func(d *draft) {
		d.tensors = []*tensor.Tensor{zeros("weight", codec.F32), blocks, scales}
	})
	return must(grouped.Group(beside(c, `{"model_type": "gpt_oss"}`)))
}

const expertsName = "mlp.experts.down_proj"

func TestExpertsAreTransposed(t *testing.T) {
	for _, rows := range []int64{5, 4200} { // one strip, and several
		c := gptOSSOf(t, 2, rows, 128)
		if !sameValues(get(writtenOnce(t, c), expertsName), transposedByHand(get(c, expertsName))) {
			t.Errorf("%d rows: wrong values", rows)
		}
	}
}

func readAll(b *testing.B, file blob.Blob, size int) {
	buffer := make([]byte, size)
	b.SetBytes(file.Size())
	for b.Loop() {
		for off := int64(0); off < file.Size(); off += int64(size) {
			if err := blob.Fill(file, buffer[:min(int64(size), file.Size()-off)], off); err != nil {
				b.Fatal(err)
			}
		}
	}
}

func BenchmarkTransposed(b *testing.B) {
	for _, typeName := range []string{"F32", "F16", "Q8_0", "Q4_K", "gpt-oss"} {
		var c *tensor.Container
		if typeName == "gpt-oss" {
			c = gptOSSOf(b, 2, 5760, 2880)
		} else {
			c = gpt2Of(b, typeName, 1024)
		}
		file := folderOf(b, c, nil)["model.safetensors"]
		b.Run(typeName+"/1MiB", func(b *testing.B) { readAll(b, file, 1<<20) })
		b.Run(typeName+"/128KiB", func(b *testing.B) { readAll(b, file, 128<<10) })
	}
}
