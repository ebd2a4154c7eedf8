package safetensors_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/safetensors"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

func TestObjectsInTheMetadataAreBoundedTogether(t *testing.T) {
	half := `{"k":"` + strings.Repeat("a", meta.MaxObjectBytes/2) + `"}`
	for members, want := range map[string]error{
		`"a":` + half:                  nil,
		`"a":` + half + `,"b":` + half: meta.ErrLongObjects,
	} {
		_, err := modeltest.Read("m.safetensors", file(`{"__metadata__":{`+members+`}}`, 0), nil)
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestTheDimensionsOfAllTensorsAreLimited(t *testing.T) {
	shape := strings.Repeat("1,", tensor.MaxRank-1) + "0"
	var entries []string
	for i := range 1<<23/tensor.MaxRank + 1 {
		entries = append(entries, entry(strconv.Itoa(i), "U8", shape, 0, 0))
	}
	_, err := modeltest.Read("m.safetensors", file(object(entries...), 0), nil)
	if err == nil || !strings.Contains(err.Error(), "more dimensions than the limit") {
		t.Errorf("got %v", err)
	}
}

func TestAWrittenHeaderIsLimitedAsInTheLibrary(t *testing.T) {
	const limit, count = 100_000_000, 2000
	nameLength := limit/count - len(entry("", "U8", "0", 0, 0)+",")
	var c tensor.Container
	for i := range count {
		name := fmt.Sprintf("%0*d", nameLength, i)
		c.Tensors = append(c.Tensors, tensor.New(name, codec.U8, []int64{0}, blob.Zeros(0)))
	}
	first := c.Tensors[0]
	first.Name = first.Name[1:] // two braces take one byte more than the missing last comma
	written, err := safetensors.Write(&c)
	if err != nil || written.Size() != 8+limit {
		t.Fatalf("the longest header: %v", err)
	}

	requireRefusal := func(what string) {
		_, err := safetensors.Write(&c)
		if err == nil || !strings.Contains(err.Error(), "the header would take more") {
			t.Errorf("%s: got %.200v", what, err)
		}
	}
	first.Name += "x"
	requireRefusal("one byte more")

	unwritable := tensor.Opaque(strings.Repeat("x", nameLength), "X", nil, blob.Zeros(0), errors.New("unknown"))
	c.Tensors = append(c.Tensors, unwritable)
	requireRefusal("names that cannot fit, before any tensor is looked at")
}
