package strided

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
