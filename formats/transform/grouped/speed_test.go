package grouped_test

import (
	"fmt"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
)

func BenchmarkRead(b *testing.B) {
	for _, shape := range [][2]int64{{14336, 4096}, {4096, 14336}} {
		for _, s := range synthetics {
			b.Run(fmt.Sprintf("%s/%dx%d", s.name, shape[0], shape[1]), func(b *testing.B) {
				values, buffer := s.make(shape[0], shape[1]).weight(b), make([]byte, blob.MaxFill)
				b.SetBytes(int64(len(buffer)))
				for off := int64(0); b.Loop(); off = (off + blob.MaxFill) % values.Size() {
					if err := blob.Fill(values, buffer, off); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func BenchmarkGroup(b *testing.B) {
	for name, c := range map[string]checkpoint{
		"plain": bare(manyLayers(100_000, list(member("l.weight", "BF16", 8, 8)))...),
		"FP8":   quantized(blocks, manyLayers(50_000, fp8Blocks)...),
		"GPTQ":  quantized(gptq4, manyLayers(25_000, and(gptqLayer, member("l.g_idx", "I32", 64)))...),
	} {
		b.Run(name+"/100000-tensors", func(b *testing.B) {
			stored, _ := tensor.NewContainer(
				tensor.Container{Tensors: c.tensors, Siblings: source.Memory{"config.json": []byte(c.config)}})
			for b.Loop() {
				if _, err := grouped.Group(stored); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
