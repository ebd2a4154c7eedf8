package grouped_test

import (
	"fmt"
	"testing"

	"modelfs/formats/blob"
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
