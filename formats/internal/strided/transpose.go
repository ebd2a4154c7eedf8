package strided

import "unsafe"

//go:generate go run -C ../../../internal/kernelgen ./transpose -pkg strided -out ../../formats/internal/strided/kernels_amd64.s -stubs ../../formats/internal/strided/kernels_amd64.go

// Transpose copies a matrix of rows by columns elements from src to dst, so that each column
// becomes a row. The strides are the bytes from one row of src or dst to the next. The two must not
// overlap. It panics if either is too short or a stride is negative.
func Transpose(dst []byte, dstStride int, src []byte, srcStride, rows, columns, elemBytes int) {
	if rows <= 0 || columns <= 0 {
		return
	}
	dstEnd := (columns-1)*dstStride + rows*elemBytes
	srcEnd := (rows-1)*srcStride + columns*elemBytes
	if dstStride < 0 || srcStride < 0 || len(dst) < dstEnd || len(src) < srcEnd {
		panic("strided: the matrix does not fit its buffers")
	}
	if transposeTiles(dst, dstStride, src, srcStride, rows, columns, elemBytes) {
		return
	}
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
