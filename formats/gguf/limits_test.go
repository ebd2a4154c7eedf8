package gguf_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

func readMany(count int, describe func(i int) mt.GGUFTensor) (*tensor.Container, error) {
	var file mt.GGUF
	for i := range count {
		file.Tensors = append(file.Tensors, describe(i))
		file.Tensors[i].Name = strconv.Itoa(i)
	}
	return mt.Read("m.gguf", append(file.Bytes(), make([]byte, 32)...), nil)
}

func TestManyOverlapsAreCounted(t *testing.T) {
	c, err := readMany(1500, func(int) mt.GGUFTensor { return mt.GGUFTensor{Shape: []uint64{8}} })
	if err != nil {
		t.Fatal(err)
	}
	if last := c.Oddities[len(c.Oddities)-1]; len(c.Oddities) != 1001 || last != "further overlaps: 499" {
		t.Errorf("%d oddities end with %q", len(c.Oddities), last)
	}
}

func TestWhatMakesEveryTensorHeavyIsLimited(t *testing.T) {
	longest := slices.Repeat([]uint64{1}, tensor.MaxRank)
	for refusal, test := range map[string]struct {
		most     int
		describe func(i int) mt.GGUFTensor
	}{
		"more dimensions than the limit": {
			1 << 23 / tensor.MaxRank, func(int) mt.GGUFTensor { return mt.GGUFTensor{Shape: longest} },
		},
		"more unknown types than the limit": {
			4096, func(i int) mt.GGUFTensor { return mt.GGUFTensor{TypeID: uint32(1000 + i)} },
		},
	} {
		_, atLimit := readMany(test.most, test.describe)
		_, beyond := readMany(test.most+1, test.describe)
		if atLimit != nil || beyond == nil || !strings.Contains(beyond.Error(), refusal) {
			t.Errorf("%s: got %v at the limit, and %v beyond it", refusal, atLimit, beyond)
		}
	}
}
