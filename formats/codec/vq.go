package codec

import (
	"encoding/binary"

	"modelfs/internal/cpulevel"
)

//go:generate go run -C ../../internal/kernelgen ./vq -pkg codec -out ../../formats/codec/vq_amd64.s -stubs ../../formats/codec/vq_amd64.go

var (
	gatherKernels    byLevel[func(dst, table, indices []byte, rowBytes, rows int) int]
	addScaledKernels byLevel[func(values []float32, codes []byte, factor float32)]
)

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
	vectorLen := byLevel[int]{cpulevel.AVX2: 8, cpulevel.AVX512: 16}
	for level := cpulevel.Current(); level > cpulevel.Portable; level-- {
		if rowLen >= vectorLen[level] {
			return gatherKernels[level](Bytes(dst), Bytes(table), indices, 4*rowLen, rows)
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
	chosen, rows := recast[uint16](indices), recast[Row](table)
	out := recast[Row](dst)[:len(chosen)]
	for i, index := range chosen {
		if int(index) >= len(rows) {
			return i
		}
		out[i] = rows[index]
	}
	return len(chosen)
}

// AddScaled adds to each value its signed byte of codes times factor. The product is rounded to
// float32 before the sum is.
func AddScaled(values []float32, codes []byte, factor float32) {
	codes = codes[:len(values)]
	if run := addScaledKernels[cpulevel.Current()]; run != nil {
		done := len(values) &^ (kernelStep - 1)
		run(values[:done], codes[:done], factor)
		values, codes = values[done:], codes[done:]
	}
	for i, code := range codes {
		// The conversion keeps the compiler from fusing the two operations.
		sum := values[i] + float32(signedBytes[code]*factor)
		if isNaN(sum) {
			sum = difference(values[i], negated(product(signedBytes[code], factor)))
		}
		values[i] = sum
	}
}
