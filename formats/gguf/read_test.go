package gguf_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/gguf"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

// Type ids, from ggml's enum.
const (
	idQ4K   = 12
	idQ5K   = 13
	idI32   = 26
	idNVFP4 = 40
	idQ2_0  = 42
	idFP8   = 43
)

func TestReferenceFiles(t *testing.T) { mt.CheckFixtures(t) }

func FuzzRead(f *testing.F) {
	f.Add(mt.GGUF{Keys: everyKind, Tensors: scaledNVFP4(2, 3)}.Bytes())
	f.Add(mt.GGUF{Version: 1, BigEndian: true, Keys: everyKind}.Bytes())
	siblings := source.Memory{}
	for _, name := range []string{"split-00002-of-00003.gguf", "split-00003-of-00003.gguf"} {
		siblings[name] = mt.ReadFile(f, "testdata/"+name)
	}
	mt.Fuzz(f, "split-00001-of-00003.gguf", "testdata/[befs]*.gguf", siblings)
}

func mustRead(t *testing.T, file mt.GGUF) *tensor.Container {
	t.Helper()
	c, err := mt.Read("m.gguf", file.Bytes(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

var everyKind = []mt.Key{
	{Name: "u8", Value: uint8(255)},
	{Name: "i8", Value: int8(-128)},
	{Name: "u16", Value: uint16(513)},
	{Name: "i16", Value: int16(-2)},
	{Name: "u32", Value: uint32(1 << 31)},
	{Name: "i32", Value: int32(-3)},
	{Name: "u64", Value: uint64(math.MaxUint64)},
	{Name: "i64", Value: int64(math.MinInt64)},
	{
		Name:  "f32",
		Value: float32(1e-6),
	},
	{Name: "f64", Value: 0.1},
	{Name: "bool", Value: true},
	{Name: "string", Value: "a\x00é"},
	{Name: "[]string", Value: []string{"", "\xff"}},
	{Name: "[]u16", Value: []uint16{}},
	{Name: "[[]i32,[][]bool]", Value: []any{[]int32{1, -1}, []any{[]bool{true}}}},
}

func TestEveryValueKindInEveryLayout(t *testing.T) {
	want := `255 -128 513 -2 2147483648 -3 18446744073709551615 -9223372036854775808 1e-06 0.1 true "a\u0000é" ` +
		`["", {"base64": "/w=="}] [] [[1, -1], [[true]]] `
	for version := 1; version <= 3; version++ {
		for _, bigEndian := range []bool{false, true} {
			c := mustRead(t, mt.GGUF{Version: version, BigEndian: bigEndian, Keys: everyKind})
			var got []byte
			for key, value := range c.Metadata.All() {
				if value.Type() != key {
					t.Errorf("%s has type %s", key, value.Type())
				}
				got, _ = value.AppendJSON(got)
				got = append(got, ' ')
			}
			if string(got) != want || c.Version != version {
				t.Errorf("version %d, big-endian %v: read as version %d:\n%s", version, bigEndian, c.Version, got)
			}
		}
	}
}

func TestVocabularyAcrossPagesAndWindows(t *testing.T) {
	tokens := make([]string, 5000)
	for i := range tokens {
		tokens[i] = fmt.Sprint(strings.Repeat("x", i*i%301), i)
	}
	tokens[2048] = strings.Repeat("long", 100_000)
	c := mustRead(t, mt.GGUF{Keys: []mt.Key{{Name: "tokens", Value: tokens}, {Name: "after", Value: "in step"}}})
	list, _ := c.Metadata.Get("tokens").List()
	var got []string
	for value, err := range list.All() {
		if err != nil {
			t.Fatal(err)
		}
		token, _ := value.Text()
		got = append(got, token)
	}
	if !slices.Equal(got, tokens) || c.Metadata.Text("after") != "in step" {
		t.Error("the vocabulary or the key after it was misread")
	}
}

// Arrays are compared by their bytes where possible, without being decoded.
func TestArraysAreEqualOnlyIfTheirValuesAre(t *testing.T) {
	array := func(bigEndian bool, value any) meta.Value {
		return mustRead(t, mt.GGUF{BigEndian: bigEndian, Keys: []mt.Key{{Name: "k", Value: value}}}).Metadata.Get("k")
	}
	for name, test := range map[string]struct {
		a, b  meta.Value
		equal bool
	}{
		"the same tokens":  {array(false, []string{"a", "b"}), array(false, []string{"a", "b"}), true},
		"another token":    {array(false, []string{"a", "b"}), array(false, []string{"a", "c"}), false},
		"the same numbers": {array(false, []uint16{1}), array(true, []uint16{1}), true},
		"the same bytes":   {array(false, []uint16{1}), array(true, []uint16{256}), false},
		"another sign":     {array(false, []uint8{255}), array(false, []int8{-1}), false},
	} {
		if equal, err := meta.Equal(test.a, test.b); equal != test.equal || err != nil {
			t.Errorf("%s: got %v (error: %v)", name, equal, err)
		}
	}
}

func TestAnyAlignment(t *testing.T) {
	for _, alignment := range []int{1, 8, 24, 4096, 1 << 16} {
		second := mt.F32Tensor("b", 2, 3)
		c := mustRead(t, mt.GGUF{
			Alignment: alignment, Keys: []mt.Key{{Name: "general.alignment", Value: uint32(alignment)}},
			Tensors: []mt.GGUFTensor{mt.F32Tensor("a", 1), second},
		})
		if !bytes.Equal(mt.Contents(t, c.Tensors[1].Raw), second.Data) || len(c.Oddities) > 0 {
			t.Errorf("alignment %d was not honoured: %q", alignment, c.Oddities)
		}
	}
}

func TestEveryCutIsRefusedAsTruncated(t *testing.T) {
	file := mt.GGUF{Keys: everyKind, Tensors: []mt.GGUFTensor{mt.F32Tensor("a", make([]float32, 16)...)}}.Bytes()
	for size := 4; size < len(file); size++ {
		if _, err := mt.Read("m.gguf", file[:size], nil); !errors.Is(err, blob.ErrTruncated) {
			t.Fatalf("cut at %d of %d: %v", size, len(file), err)
		}
	}
}

func TestRefusals(t *testing.T) {
	patched := func(file mt.GGUF, at int, value uint64) []byte {
		data := file.Bytes()
		binary.LittleEndian.PutUint64(data[at:], value)
		return data
	}
	keys := func(keys ...mt.Key) mt.GGUF { return mt.GGUF{Keys: keys} }
	tensors := func(tensors ...mt.GGUFTensor) []byte { return mt.GGUF{Tensors: tensors}.Bytes() }
	repeated := mt.Key{Name: "k", Value: "a"}
	halfBlocks := mt.GGUFTensor{Name: "a", Shape: []uint64{2, 128}, TypeID: idQ4K, Data: make([]byte, 144)}
	var deep any = []int8{}
	for range 100 {
		deep = []any{deep}
	}
	for cause, file := range map[string][]byte{
		"version 4 is not supported":          mt.GGUF{Version: 4}.Bytes(),
		"tensor count is 1152921504606846976": patched(keys(), 8, 1<<60),
		"key count is 18446744073709551615":   patched(keys(), 16, math.MaxUint64),
		`"k".*array length is 1099511627776`:  patched(keys(mt.Key{Name: "k", Value: []int32{1}}), 41, 1<<40),
		"value type 13":                       patched(keys(mt.Key{Name: "k", Value: uint32(0)}), 33, 13),
		"nested deeper":                       keys(mt.Key{Name: "k", Value: deep}).Bytes(),
		`"k" appears twice`:                   keys(repeated, mt.Key{Name: "k", Value: "b"}).Bytes(),
		"alignment is 0":                      keys(mt.Key{Name: "general.alignment", Value: uint32(0)}).Bytes(),
		`duplicate tensor name "a"`:           tensors(mt.F32Tensor("a", 1), mt.F32Tensor("a", 2)),
		"multiple of its block of 256":        tensors(halfBlocks),
		"negative dimension":                  tensors(mt.GGUFTensor{Name: "a", Shape: []uint64{1 << 63}}),
		"too large":                           tensors(mt.GGUFTensor{Name: "a", Shape: []uint64{1 << 32, 1 << 32}}),
		"rank is 65":                          tensors(mt.GGUFTensor{Name: "a", Shape: make([]uint64, 65)}),
		"legacy ggjt":                         []byte("tjgg\x03\x00\x00\x00"),
		"Git LFS pointer":                     []byte("version https://git-lfs.github.com/spec/v1\r\noid sha256:0\r\n"),
		"HTML page":                           []byte("\ufeff\n<!doctype HTML><title>404</title>"),
		"empty":                               {},
		"zeros":                               make([]byte, 10_000),
	} {
		if _, err := mt.Read("m.gguf", file, nil); err == nil || !regexp.MustCompile(cause).MatchString(err.Error()) {
			t.Errorf("want a refusal that says %s, got: %v", cause, err)
		}
	}
}

func TestTypesOfForksAreRaw(t *testing.T) {
	c := mustRead(t, mt.GGUF{Tensors: []mt.GGUFTensor{
		{Name: "retired", Shape: []uint64{128}, TypeID: 36, Data: make([]byte, 40)},
		// 34 bytes for 128 values, where ggml's Q2_0 has 18 for 64.
		{Name: "clashing", Shape: []uint64{16, 128}, TypeID: idQ2_0, Data: make([]byte, 16*34)},
		mt.F32Tensor("plain", 1),
		{Name: "last", Shape: []uint64{16, 128}, TypeID: idQ2_0, Data: make([]byte, 16*34)},
	}})
	for i, slot := range map[int]int64{0: 64, 1: 16 * 34, 3: 16 * 34} {
		got := c.Tensors[i]
		if _, err := got.Values(); err == nil || got.DType != "" || got.Raw.Size() != slot {
			t.Errorf("%s: dtype %q, %d bytes, error %v; want it opaque with %d bytes", got.Name, got.DType,
				got.Raw.Size(), err, slot)
		}
	}
	if _, err := c.Tensors[2].Values(); err != nil {
		t.Error(err)
	}
}

// Unsloth's MXFP8 has FP8's id, and 33 bytes for 32 values.
func TestFP8MustFillItsRoom(t *testing.T) {
	fp8 := mt.GGUFTensor{Name: "fp8", Shape: []uint64{32, 64}, TypeID: idFP8, Data: make([]byte, 32*64)}
	larger := mt.GGUFTensor{Name: "larger", Shape: fp8.Shape, TypeID: idFP8, Data: make([]byte, 33*64)}
	for name, test := range map[string]struct {
		tensors []mt.GGUFTensor
		dtype   string
	}{
		"ggml's, alone":          {[]mt.GGUFTensor{fp8}, "F8_E4M3"},
		"the fork's, alone":      {[]mt.GGUFTensor{larger}, ""},
		"the fork's, first":      {[]mt.GGUFTensor{larger, fp8}, ""},
		"ggml's, trailing bytes": {[]mt.GGUFTensor{fp8, larger}, "F8_E4M3"},
	} {
		for _, got := range mustRead(t, mt.GGUF{Tensors: test.tensors}).Tensors {
			if got.DType != test.dtype {
				t.Errorf("%s: %s is of type %q", name, got.Name, got.DType)
			}
		}
	}
}

func TestBigEndianRawIsIncomplete(t *testing.T) {
	c := mustRead(t, mt.GGUF{BigEndian: true, Tensors: []mt.GGUFTensor{
		mt.F32Tensor("plain", 1), {Name: "unsettled", Shape: []uint64{256}, TypeID: idQ5K, Data: make([]byte, 176)},
	}})
	if _, err := c.Tensors[1].Values(); err == nil || c.Tensors[0].RawIsComplete() || c.Tensors[1].RawIsComplete() {
		t.Error("big-endian bytes were passed off as little-endian ones")
	}
}

func TestComfyShapeOnlyWhenItFits(t *testing.T) {
	c := mustRead(t, mt.GGUF{
		Keys: []mt.Key{
			{Name: "comfy.gguf.orig_shape.a", Value: []int32{3, 2}},
			{Name: "comfy.gguf.orig_shape.b", Value: []int32{4, 2}},
		},
		Tensors: []mt.GGUFTensor{mt.F32Tensor("a", make([]float32, 6)...), mt.F32Tensor("b", make([]float32, 6)...)},
	})
	if got := fmt.Sprint(c.Tensors[0].Shape, c.Tensors[1].Shape); got != "[3 2] [6]" {
		t.Errorf("shapes are %s", got)
	}
}

func TestOdditiesAreReportedAndRead(t *testing.T) {
	wide := mt.F32Tensor("wide", 1)
	wide.Shape = []uint64{9} // reaches 4 bytes into the next tensor
	c, err := mt.Read("m.gguf",
		append(mt.GGUF{Tensors: []mt.GGUFTensor{wide, mt.F32Tensor("next", 1)}}.Bytes(), "extra"...), nil)
	if want := []string{
		`tensor "next" overlaps tensor "wide"`,
		"5 trailing bytes follow the last tensor",
	}; err != nil ||
		!slices.Equal(c.Oddities, want) {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestMostOfAFileIsNeverIgnored(t *testing.T) {
	one := mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("a", 1)}}.Bytes()
	unpadded := one[:len(one)-28]
	spacious := mt.F32Tensor("a", make([]float32, 2000)...)
	spacious.Shape = []uint64{1}
	withGap := mt.GGUF{Tensors: []mt.GGUFTensor{spacious, mt.F32Tensor("b", 1)}}
	for name, test := range map[string]struct {
		file  []byte
		cause string
	}{
		"two files":           {slices.Concat(one, one), fmt.Sprint("second starts at byte ", len(one))},
		"without padding":     {slices.Concat(unpadded, one), fmt.Sprint("second starts at byte ", len(unpadded))},
		"after a vocabulary":  {slices.Concat(mt.GGUF{Keys: everyKind}.Bytes(), one), "end to end"},
		"mostly trailing":     {slices.Concat(one, make([]byte, 5000)), "5000 bytes, most of the file"},
		"mostly between them": {withGap.Bytes(), "7968 bytes, most of the file"},
	} {
		if _, err := mt.Read("m.gguf", test.file, nil); err == nil || !strings.Contains(err.Error(), test.cause) {
			t.Errorf("%s: got %v, want %q", name, err, test.cause)
		}
	}
	large := mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("a", make([]float32, 2000)...)}}.Bytes()
	if c, err := mt.Read("m.gguf", append(large, make([]byte, 5000)...), nil); err != nil || len(c.Oddities) != 1 {
		t.Errorf("fewer trailing bytes than data: %v", err)
	}
}

func TestBrokenSplitsNameTheShard(t *testing.T) {
	name := gguf.Shard{Prefix: "split", Count: 3}.Name
	shard := func(number int) []byte { return mt.ReadFile(t, "testdata/"+name(number)) }
	for cause, second := range map[string][]byte{
		name(2) + " is missing":                 nil,
		name(2) + ": truncated":                 shard(2)[:len(shard(2))-40],
		name(2) + " says that it is shard 3 of": shard(3),
	} {
		siblings := source.Memory{name(3): shard(3)}
		if second != nil {
			siblings[name(2)] = second
		}
		if _, err := mt.Read(name(1), shard(1), siblings); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got: %v", cause, err)
		}
	}
	if _, err := mt.Read("renamed.gguf", shard(1), nil); err == nil ||
		!strings.Contains(err.Error(), "one shard of 3") {
		t.Errorf("a renamed shard: %v", err)
	}
}

func TestAShardAlone(t *testing.T) {
	const name = "split-00002-of-00003.gguf"
	c, err := gguf.ParseAlone(source.Input{Blob: blob.Bytes(mt.ReadFile(t, "testdata/"+name)), Name: name})
	if err != nil {
		t.Fatal(err)
	}
	if _, isShard := c.Metadata.Lookup("split.count"); isShard || len(c.Tensors) != 2 || c.Tensors[0].Name != "t2" {
		t.Errorf("got %d tensors, and the keys of a shard: %v", len(c.Tensors), isShard)
	}
}

func TestParseShard(t *testing.T) {
	if got, ok := gguf.ParseShard("a-1-00002-of-00010.gguf"); !ok ||
		got != (gguf.Shard{Prefix: "a-1", Number: 2, Count: 10}) {
		t.Errorf("got %+v", got)
	}
	for _, name := range []string{
		"a.gguf", "a-00000-of-00002.gguf", "a-00003-of-00002.gguf", "a-+0001-of-00002.gguf", "a-00001-of-00002.ggml",
	} {
		if _, ok := gguf.ParseShard(name); ok {
			t.Errorf("%s was taken for a shard", name)
		}
	}
}

func TestShardsOfDifferentSplitsAreNotJoined(t *testing.T) {
	name := gguf.Shard{Prefix: "m", Count: 2}.Name
	shard := func(index, count uint16, tensors int32) []byte {
		keys := []mt.Key{
			{Name: "split.no", Value: index},
			{Name: "split.count", Value: count},
			{Name: "split.tensors.count", Value: tensors},
		}
		return mt.GGUF{Keys: keys, Tensors: []mt.GGUFTensor{mt.F32Tensor(fmt.Sprint(index), 1)}}.Bytes()
	}
	for cause, files := range map[string][2][]byte{
		"one shard of 3":       {shard(0, 3, 2), shard(1, 3, 2)},
		"it is shard 2 of 3":   {shard(0, 2, 2), shard(1, 3, 2)},
		name(1) + " expects 3": {shard(0, 2, 3), shard(1, 2, 2)},
		name(2) + " expects 1": {shard(0, 2, 2), shard(1, 2, 1)},
	} {
		_, err := mt.Read(name(1), files[0], source.Memory{name(2): files[1]})
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got: %v", cause, err)
		}
	}
}
