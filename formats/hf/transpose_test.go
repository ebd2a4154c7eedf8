package hf_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// A watched blob counts the bytes read from it, and fails on demand.
type watched struct {
	blob.Blob
	read  atomic.Int64
	fails atomic.Bool
}

func (w *watched) ReadAt(p []byte, off int64) (int, error) {
	if w.fails.Load() {
		return 0, blob.ErrChanged
	}
	w.read.Add(int64(len(p)))
	return w.Blob.ReadAt(p, off)
}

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
	return edited(small, set("gpt2.block_count", 1), set("gpt2.embedding_length", width), set("gpt2.feed_forward_length", 4*width), func(d *draft) {
		d.tensors = nil
		for _, t := range small.Tensors {
			shape := slices.Clone(t.Shape)
			for i := range shape {
				if i == len(shape)-1 || t.Name[:4] == "blk." {
					shape[i] *= width / 16
				}
			}
			switch {
			case t.Name[:6] == "blk.1.":
			case len(shape) == 2:
				d.tensors = append(d.tensors, noise(t.Name, typ, shape...))
			default:
				d.tensors = append(d.tensors, zeros(t.Name, codec.F32, shape...))
			}
		}
	})
}

func TestBlocksAreTransposed(t *testing.T) {
	for _, typeName := range []string{"Q4_K", "Q5_0"} {
		c := gpt2Of(t, typeName, 256)
		got := get(folderOf(t, c, nil).weights(t), "transformer.h.0.mlp.c_proj.weight")
		if !sameValues(t, got, transposedByHand(t, get(c, "blk.0.ffn_down.weight"))) {
			t.Errorf("%s: wrong values", typeName)
		}
	}
}

// expertsOf returns the weights file of a gpt-oss with nothing but these experts at its end, and their source.
func expertsOf(tb testing.TB, stored *tensor.Tensor) (blob.Blob, *watched) {
	src := &watched{Blob: stored.Raw}
	experts := asGrouped(tensor.New(stored.Name, codec.F32, stored.Shape, src))
	c := edited(original(tb, "llama"), func(d *draft) { d.tensors = []*tensor.Tensor{zeros("weight", codec.F32), experts} })
	file := folderOf(tb, beside(c, `{"model_type": "gpt_oss"}`), nil)["model.safetensors"]
	return blob.Slice(file, file.Size()-src.Size(), src.Size()), src
}

func TestPiecesAreDecodedOnce(t *testing.T) {
	stored := noise("mlp.experts.down_proj", codec.F32, 20, 96, 64)
	experts, src := expertsOf(t, stored)
	page := make([]byte, 1024)
	src.fails.Store(true)
	if err := blob.Fill(experts, page, 0); !errors.Is(err, blob.ErrChanged) {
		t.Errorf("got %v from a source that changed", err)
	}
	src.fails.Store(false)
	for off := int64(0); off < experts.Size(); off += int64(len(page)) {
		if err := blob.Fill(experts, page, off); err != nil {
			t.Fatal(err)
		}
	}
	if got := src.read.Load(); got != src.Size() {
		t.Errorf("read %d bytes of a source of %d", got, src.Size())
	}
}

func TestMoreReadersThanPieces(t *testing.T) {
	stored := noise("mlp.experts.down_proj", codec.F32, 40, 24, 32)
	want := codec.Bytes(floatsOf(t, transposedByHand(t, stored)))
	experts, _ := expertsOf(t, stored)
	var readers sync.WaitGroup
	for seed := range uint64(32) {
		readers.Go(func() {
			random, got := rand.New(rand.NewPCG(seed, 0)), make([]byte, 5000)
			for range 100 {
				off := random.IntN(len(want) - len(got))
				if err := blob.Fill(experts, got, int64(off)); err != nil || !slices.Equal(got, want[off:][:len(got)]) {
					t.Errorf("wrong bytes at %d (error: %v)", off, err)
				}
			}
		})
	}
	readers.Wait()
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
	for _, typeName := range []string{"F32", "F16", "Q8_0", "Q4_K"} {
		file := folderOf(b, gpt2Of(b, typeName, 1024), nil)["model.safetensors"]
		b.Run(typeName+"/1MiB", func(b *testing.B) { readAll(b, file, 1<<20) })
		b.Run(typeName+"/128KiB", func(b *testing.B) { readAll(b, file, 128<<10) })
	}
}
