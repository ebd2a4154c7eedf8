package strided

import "unsafe"

// lineBytes is the size of a cache line.
const lineBytes = 64

// copyBox copies a box that is in memory. Its first axis is contiguous in dst.
func copyBox(dst, src []byte, cell int64, axes []axis) {
	var room [maxAxes]axis
	outer, across := room[:0], axis{length: 1}
	for _, a := range axes[1:] {
		switch {
		case a.length == 1:
		case a.from == cell && across.length == 1:
			across = a
		default:
			outer = append(outer, a)
		}
	}
	copyPlanes(dst, src, cell, axes[0], across, outer)
}

// copyPlanes transposes the plane of the axis that is contiguous in dst and the one that is
// contiguous in src, at each index of the outer axes.
func copyPlanes(dst, src []byte, cell int64, along, across axis, outer []axis) {
	if len(outer) == 0 {
		Transpose(dst, int(across.to), src, int(along.from), int(along.length), int(across.length), int(cell))
		return
	}
	a, inner := outer[len(outer)-1], outer[:len(outer)-1]
	for i := range a.length {
		copyPlanes(dst[i*a.to:], src[i*a.from:], cell, along, across, inner)
	}
}

// Transpose copies a matrix of rows by columns elements from src to dst, so that each column
// becomes a row. The strides are the bytes from one row of src or dst to the next. The two must not
// overlap. It panics if either is too short.
func Transpose(dst []byte, dstStride int, src []byte, srcStride, rows, columns, elemBytes int) {
	if rows <= 0 || columns <= 0 {
		return
	}
	_, _ = dst[(columns-1)*dstStride+rows*elemBytes-1], src[(rows-1)*srcStride+columns*elemBytes-1]
	switch elemBytes {
	case 1:
		transposeAs[[1]byte](dst, dstStride, src, srcStride, rows, columns)
	case 2:
		transposeAs[[2]byte](dst, dstStride, src, srcStride, rows, columns)
	case 4:
		transposeAs[[4]byte](dst, dstStride, src, srcStride, rows, columns)
	case 8:
		transposeAs[[8]byte](dst, dstStride, src, srcStride, rows, columns)
	case 16:
		transposeAs[[16]byte](dst, dstStride, src, srcStride, rows, columns)
	default:
		for row := range rows {
			for column := range columns {
				copy(dst[column*dstStride+row*elemBytes:][:elemBytes], src[row*srcStride+column*elemBytes:])
			}
		}
	}
}

// transposeAs takes a few rows at a time, so that their cache lines serve all the columns in them.
// The caller has checked the bounds.
func transposeAs[T any](dst []byte, dstStride int, src []byte, srcStride, rows, columns int) {
	const rowsAtOnce = 32
	size := int(unsafe.Sizeof(*new(T)))
	to, from := unsafe.Pointer(&dst[0]), unsafe.Pointer(&src[0])
	for first := 0; first < rows; first += rowsAtOnce {
		count := min(rowsAtOnce, rows-first)
		for column := range columns {
			d, s := unsafe.Add(to, column*dstStride+first*size), unsafe.Add(from, first*srcStride+column*size)
			for row := range count {
				*(*T)(unsafe.Add(d, row*size)) = *(*T)(unsafe.Add(s, row*srcStride))
			}
		}
	}
}
