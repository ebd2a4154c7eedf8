package vector

import (
	"encoding/binary"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
	"modelfs/internal/recast"
)

var gatherKernels cpulevel.Table[func(dst, table, indices []byte, rowBytes, rows int) int]

// Gather copies to dst the rows of table, of rowLen values each, that the little-endian 16-bit
// indices name. It returns how many it copied, stopping at an index that is outside the table.
func Gather(dst, table []float32, indices []byte, rowLen int) (done int) {
	dst = dst[:len(indices)/2*rowLen]
	// Short rows are moved as values of a fixed size, which takes no call.
	switch rowLen {
	case 1:
		return gatherAs[[1]uint32](dst, table, indices)
	case 2:
		return gatherAs[[2]uint32](dst, table, indices)
	case 3:
		return gatherAs[[3]uint32](dst, table, indices)
	case 4:
		return gatherAs[[4]uint32](dst, table, indices)
	case 5:
		return gatherAs[[5]uint32](dst, table, indices)
	case 6:
		return gatherAs[[6]uint32](dst, table, indices)
	case 7:
		return gatherAs[[7]uint32](dst, table, indices)
	case 8:
		return gatherAs[[8]uint32](dst, table, indices)
	}
	rows := len(table) / rowLen
	vectorLen := cpulevel.Table[int]{cpulevel.AVX2: 8, cpulevel.AVX512: 16}
	for level := cpulevel.Current(); level > cpulevel.Portable; level-- {
		if rowLen >= vectorLen[level] {
			return gatherKernels[level](codec.Bytes(dst), codec.Bytes(table), indices, 4*rowLen, rows)
		}
	}
	for ; done < len(indices)/2; done++ {
		index := int(binary.LittleEndian.Uint16(indices[2*done:]))
		if index >= rows {
			break
		}
		copy(dst[done*rowLen:], table[index*rowLen:][:rowLen])
	}
	return done
}

func gatherAs[Row any](dst, table []float32, indices []byte) int {
	chosen, rows := recast.Slice[uint16](indices), recast.Slice[Row](table)
	out := recast.Slice[Row](dst)[:len(chosen)]
	for i, index := range chosen {
		if int(index) >= len(rows) {
			return i
		}
		out[i] = rows[index]
	}
	return len(chosen)
}
