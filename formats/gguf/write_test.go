package gguf_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/gguf"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

func written(t *testing.T, c *tensor.Container) []byte {
	t.Helper()
	file, err := gguf.Write(c)
	if err != nil {
		t.Fatal(err)
	}
	return mt.Contents(t, file)
}

func wantWritten(t *testing.T, c *tensor.Container, want mt.GGUF) {
	t.Helper()
	if got := written(t, c); !bytes.Equal(got, want.Bytes()) {
		t.Errorf("got  %.600q\nwant %.600q", got, want.Bytes())
	}
}

func containerOf(t *testing.T, metadata meta.Map, tensors ...*tensor.Tensor) *tensor.Container {
	t.Helper()
	c, err := tensor.NewContainer(tensor.Container{Format: "other", Metadata: metadata, Tensors: tensors})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func vector(name string, typ *codec.Type, length int64, numbers any) *tensor.Tensor {
	return tensor.New(name, typ, []int64{length}, blob.Bytes(mt.LittleEndian(numbers)))
}

func TestWriteRebuildsReferenceFiles(t *testing.T) {
	for _, path := range []string{"testdata/tiny-llama.gguf", "testdata/every-type.gguf"} {
		if !bytes.Equal(written(t, mt.Open(t, path)), mt.ReadFile(t, path)) {
			t.Errorf("%s is not rebuilt exactly", path)
		}
	}
}

func TestWriteKeepsReferenceValues(t *testing.T) {
	for _, fixture := range mt.Fixtures(t, "testdata/*") {
		c, err := mt.Read("m.gguf", written(t, mt.Open(t, fixture.Source)), nil)
		if err != nil {
			t.Fatalf("%s: %v", fixture.Name, err)
		}
		fixture.Check(t, c)
		for key := range c.Metadata.All() {
			if strings.HasPrefix(key, "split.") {
				t.Errorf("%s keeps %s", fixture.Name, key)
			}
		}
	}
}

func TestWriteIsTheInverseOfRead(t *testing.T) {
	for seed := range uint64(150) {
		want := mt.RandomGGUF(rand.New(rand.NewPCG(seed, 0)))
		for _, version := range []int{1, 2, 3} {
			from := want
			from.Version = version
			wantWritten(t, mustRead(t, from), want)
		}
		want.Tensors = nil
		from := want
		from.BigEndian = true
		wantWritten(t, mustRead(t, from), want)
	}
}

func TestWriteLeavesArraysInTheSource(t *testing.T) {
	tokens := slices.Repeat([]string{"token"}, 100_000)
	file, err := gguf.Write(mustRead(t, mt.GGUF{Keys: []mt.Key{{Name: "tokens", Value: tokens}}}))
	if err != nil || blob.Resident(file) > 1<<10 {
		t.Errorf("the view holds %d bytes, error %v", blob.Resident(file), err)
	}
}

func TestWriteRebuildsWhatReadingReinterprets(t *testing.T) {
	for name, file := range map[string]mt.GGUF{
		"a group":              {Tensors: scaledNVFP4(2, 3)},
		"an undecodable group": {Tensors: scaledNVFP4(2, 3, 4)},
		"a merged model's keys": {
			Keys: []mt.Key{{Name: "split.no", Value: uint16(0)}, {Name: "split.count", Value: uint16(0)}},
		},
		"ComfyUI's shape": {
			Keys:    []mt.Key{{Name: "comfy.gguf.orig_shape.w", Value: []int32{16, 16}}},
			Tensors: []mt.GGUFTensor{{Name: "w", Shape: []uint64{1, 256}, TypeID: idQ4K, Data: make([]byte, 144)}},
		},
	} {
		t.Run(name, func(t *testing.T) { wantWritten(t, mustRead(t, file), file) })
	}
}

func TestWriteKeepsAShapeThatLostItsKey(t *testing.T) {
	c := mustRead(t, mt.GGUF{
		Keys:    []mt.Key{{Name: "comfy.gguf.orig_shape.w", Value: []int32{16, 16}}},
		Tensors: []mt.GGUFTensor{{Name: "w", Shape: []uint64{1, 256}, TypeID: idQ4K, Data: make([]byte, 144)}},
	})
	wantWritten(t, containerOf(t, meta.Map{}, c.Tensors...),
		mt.GGUF{Tensors: []mt.GGUFTensor{{Name: "w", Shape: []uint64{16, 16}, Data: make([]byte, 4*256)}}})
}

func TestWriteWidensWhatGGUFLacks(t *testing.T) {
	const idI8, idI16, idI64 = 24, 25, 27
	codes := vector("grouped", codec.U8, 2, []uint8{1, 2})
	weight := codes.Renamed("grouped").DecodeFrom(codec.F32, blob.Bytes(mt.LittleEndian([]float32{0.5, 1})))
	weight.DType, weight.Members = "NVFP4", []*tensor.Tensor{codes, vector("grouped_scale", codec.F32, 1, float32(0.5))}
	own := mustRead(t, mt.GGUF{Tensors: scaledNVFP4(2)})
	c := containerOf(t, meta.Map{},
		vector("bool", codec.Boolean, 2, []bool{true, false}),
		vector("u8", codec.U8, 2, []uint8{1, 255}),
		vector("u16", codec.U16, 2, []uint16{258, 65535}),
		vector("u32", codec.U32, 2, []uint32{0x01020304, 1<<32 - 1}),
		vector("fp8", codec.F8E4M3, 2, []uint8{0x38, 0xfe}),
		weight, own.Tensors[0])
	two := []uint64{2}
	wantWritten(t, c, mt.GGUF{Tensors: []mt.GGUFTensor{
		{Name: "bool", Shape: two, TypeID: idI8, Data: []byte{1, 0}},
		{Name: "u8", Shape: two, TypeID: idI16, Data: mt.LittleEndian([]int16{1, 255})},
		{Name: "u16", Shape: two, TypeID: idI32, Data: mt.LittleEndian([]int32{258, 65535})},
		{Name: "u32", Shape: two, TypeID: idI64, Data: mt.LittleEndian([]int64{0x01020304, 1<<32 - 1})},
		mt.F32Tensor("fp8", 1, -448),
		mt.F32Tensor("grouped", 0.5, 1),
		scaledNVFP4(2)[0], scaledNVFP4(2)[2],
	}})
}

func TestWriteSpellsOutJSON(t *testing.T) {
	var metadata meta.Map
	var want mt.GGUF
	for _, json := range []string{`null`, `{"a":[1]}`, `[1, "a"]`, `[]`, `[[1], [null]]`, `123456789012345678901`} {
		value, err := meta.FromJSON([]byte(json))
		if err != nil {
			t.Fatal(err)
		}
		metadata.Set(json, value)
		want.Keys = append(want.Keys, mt.Key{Name: json, Value: json})
	}
	wantWritten(t, containerOf(t, metadata), want)
}

func TestWriteRefusesToAlter(t *testing.T) {
	fork := mustRead(t, mt.GGUF{Tensors: []mt.GGUFTensor{
		{Name: "fork", Shape: []uint64{1024}, TypeID: idQ2_0, Data: make([]byte, 128)}, mt.F32Tensor("last", 0),
	}})
	upstream := mustRead(t, mt.GGUF{Tensors: []mt.GGUFTensor{
		{Name: "ggml", Shape: []uint64{64}, TypeID: idQ2_0, Data: make([]byte, 18)},
	}})
	swapped := func(id uint32) *tensor.Container {
		return mustRead(t, mt.GGUF{BigEndian: true, Tensors: []mt.GGUFTensor{
			{Name: "w", Shape: []uint64{256}, TypeID: id, Data: make([]byte, 176)},
		}})
	}
	undecodable := tensor.Opaque("w", "I8", nil, blob.Zeros(1), errors.New("no scale"))
	var reshaping, textAlignment meta.Map
	reshaping.Set("comfy.gguf.orig_shape.w", meta.SliceOf([]int32{1, 1}))
	textAlignment.Set("general.alignment", meta.Of("32"))
	for want, c := range map[string]*tensor.Container{
		`"w" is U64`:         containerOf(t, meta.Map{}, vector("w", codec.U64, 1, uint64(0))),
		`"w" is C64`:         containerOf(t, meta.Map{}, vector("w", codec.C64, 1, complex64(0))),
		"no scale":           containerOf(t, meta.Map{}, undecodable),
		"different meanings": containerOf(t, meta.Map{}, fork.Tensors[0], upstream.Tensors[0]),
		"gives it another":   containerOf(t, reshaping, vector("w", codec.F32, 1, float32(0))),
		"general.alignment":  containerOf(t, textAlignment),
		"big-endian layout":  swapped(idQ5K),
		"unknown type id":    swapped(150),
	} {
		if _, err := gguf.Write(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
