package strided

import "modelfs/internal/cpulevel"

const (
	// A tile is a vector from each of its rows, and gives a lane to each of its columns.
	vectorBytes, laneBytes, maxTileRows = 32, 16, 8
	// A block is so many columns, and enough rows to make a piece of so many bytes from each.
	blockColumns, pieceBytes = 64, 4 * lineBytes
	// rowsAhead is how far a narrow matrix is prefetched. A wide one is prefetched along its rows.
	rowsAhead = 32
)

// transposeTiles does the work of [Transpose] with kernels, if they suit the matrix.
//
// Rows that lie a power of two apart compete for a few places in the processor's cache. So a block
// is transposed into a small stage, and goes from there to dst in whole cache lines.
func transposeTiles(dst []byte, dstStride int, src []byte, srcStride, rows, columns, elemBytes int) bool {
	hasKernel := cpulevel.Current() >= cpulevel.AVX2 && elemBytes <= 8 && elemBytes&(elemBytes-1) == 0
	if !hasKernel || rows < min(laneBytes/elemBytes, maxTileRows) {
		return false
	}
	size, tileColumns := rows*elemBytes, vectorBytes/elemBytes
	if columns < tileColumns {
		// Far-apart rows are worth a whole tile for its prefetching, if src reaches that far.
		if srcStride < lineBytes || size < vectorBytes || len(src) < (rows-1)*srcStride+vectorBytes {
			return false
		}
	} else if size < vectorBytes || size <= pieceBytes && size == dstStride {
		kernel(elemBytes, &dst[0], dstStride, &src[0], srcStride, rows, columns, rows*srcStride)
		return true
	}
	var stage [blockColumns * pieceBytes]byte
	height, width := min(rows, pieceBytes/elemBytes), min(columns, blockColumns)
	ahead := rowsAhead * srcStride
	if columns*elemBytes > 2*pieceBytes {
		ahead = max(width*elemBytes, pieceBytes)
	}
	for row := 0; row < rows; row += height {
		for column := 0; column < columns; column += width {
			// The last block overlaps the one before it.
			row, column := min(row, rows-height), min(column, columns-width)
			corner := &src[row*srcStride+column*elemBytes]
			kernel(elemBytes, &stage[0], height*elemBytes, corner, srcStride, height, max(width, tileColumns), ahead)
			scatterAVX2(&dst[column*dstStride+row*elemBytes], dstStride, &stage[0], width, height*elemBytes)
		}
	}
	return true
}

// kernel calls each function by name, since one called through a value would move the stage to the heap.
func kernel(elemBytes int, dst *byte, dstStride int, src *byte, srcStride, rows, columns, ahead int) {
	switch elemBytes {
	case 1:
		transpose8AVX2(dst, dstStride, src, srcStride, rows, columns, ahead)
	case 2:
		transpose16AVX2(dst, dstStride, src, srcStride, rows, columns, ahead)
	case 4:
		transpose32AVX2(dst, dstStride, src, srcStride, rows, columns, ahead)
	case 8:
		transpose64AVX2(dst, dstStride, src, srcStride, rows, columns, ahead)
	}
}
