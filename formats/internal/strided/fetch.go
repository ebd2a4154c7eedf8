package strided

import "modelfs/formats/blob"

const (
	// scratchBytes is how much of the source is fetched before it is rearranged: it fits a core's cache.
	scratchBytes = 256 << 10
	// maxGap is the most that is read and dropped to save a read.
	maxGap = 8 << 10
)

// fetch copies a box from a source that cannot lend its bytes. It reads the stretches that the box
// touches into scratch, side by side, halving the box until they fit.
func (v *view) fetch(dst []byte, b box, scratch []byte) error {
	var packedRoom, apartRoom [maxAxes]axis
	packed := append(packedRoom[:0], b.axes...) // the box as it will lie in scratch
	apart := apartRoom[:0]                      // the axes along which each step is a read of its own
	stretch, size, outermost := b.cell, b.cell, -1
	for _, i := range v.bySource {
		a := b.axes[i]
		if a.length == 1 {
			continue
		}
		outermost = i
		if len(apart) == 0 && a.from <= stretch+maxGap {
			stretch += (a.length - 1) * a.from
			size = stretch
		} else {
			apart = append(apart, axis{a.length, a.from, size})
			packed[i].from = size
			size = min(size, scratchBytes+1) * a.length
		}
	}
	switch {
	case outermost < 0:
		return blob.Fill(v.src, dst[:b.cell], b.from)
	case size > scratchBytes:
		return v.fetchHalves(dst, b, &b.axes[outermost], scratch)
	}
	if err := v.readStretches(scratch, b.from, stretch, apart); err != nil {
		return err
	}
	copyBox(dst, scratch[:size], b.cell, packed)
	return nil
}

// fetchHalves splits a box along one of its axes, between two tiles where it can.
func (v *view) fetchHalves(dst []byte, b box, along *axis, scratch []byte) error {
	length := along.length
	half := length / 2
	if half > lineBytes {
		half -= half % lineBytes
	}
	along.length = half
	err := v.fetch(dst, b, scratch)
	if err == nil {
		along.length = length - half
		b.from += half * along.from
		err = v.fetch(dst[half*along.to:], b, scratch)
	}
	along.length = length
	return err
}

func (v *view) readStretches(dst []byte, from, stretch int64, axes []axis) error {
	if len(axes) == 0 {
		return blob.Fill(v.src, dst[:stretch], from)
	}
	outer, inner := axes[len(axes)-1], axes[:len(axes)-1]
	for i := range outer.length {
		if err := v.readStretches(dst[i*outer.to:], from+i*outer.from, stretch, inner); err != nil {
			return err
		}
	}
	return nil
}
