package strided

import (
	"modelfs/formats/blob"
	"modelfs/formats/internal/cache"
)

// interleaved returns the size of the largest part of the result whose rows are interleaved in the
// source, as those of a transposed matrix are. Reading any of that part sweeps over all of it.
func (v *view) interleaved() (size int64) {
	var widest int64
	for _, a := range v.axes {
		if 0 < a.from && a.from < widest {
			size = a.length * a.to
		}
		widest = max(widest, a.from)
	}
	return size
}

// bandBytes returns how much of the result is worth computing at once and keeping for the reads
// that follow, or 0 if each read is best served by itself.
//
// One read of a wide transposed matrix needs a few bytes from each of very many places. A band is
// enough rows to need a few cache lines from each place in memory, or as many rows as may be kept
// when each place costs a system call.
func (v *view) bandBytes(inMemory bool) int64 {
	const piece = 2 * lineBytes
	size := min(v.interleaved(), cache.BandBytes)
	// A row is one step along the axis that is innermost in the source.
	row := v.axes[v.bySource[0]].to
	if inMemory {
		if v.cell >= piece || row > size/2 {
			return 0
		}
		size = min(size, piece/v.cell*row)
	}
	if size <= blob.MaxFill {
		return 0
	}
	// Whole tiles of whole rows are the fastest to copy.
	for _, rows := range []int64{max(lineBytes/v.cell, 1), max(lineBytes/2/v.cell, 1), 1} {
		if rows <= size/row {
			return size - size%(rows*row)
		}
	}
	return size
}

// fill is the view's [blob.FillFunc], with granules of one byte.
func (v *view) fill(dst []byte, off int64, in *blob.Loans) error {
	lent := in.InPlace(v.src, 0, int(v.src.Size()))
	v.planOnce.Do(func() { v.band = v.bandBytes(lent != nil) })
	band := v.band
	if band == 0 {
		return v.gather(dst, off, lent, in)
	}
	for len(dst) > 0 {
		start := off - off%band
		part := dst[:min(int64(len(dst)), start+band-off)]
		key := cache.Key{Owner: v.owner, Index: start}
		served, err := cache.Bands.Load(key, part, int(off-start), func(buffer []byte) error {
			// A loan of its own, because a band may be kept only once the source is known to be unchanged.
			return blob.Borrow(func(in *blob.Loans) error {
				return v.gather(buffer[:min(band, v.size-start)], start, in.InPlace(v.src, 0, len(lent)), in)
			})
		})
		if !served && err == nil {
			err = v.gather(part, off, lent, in)
		}
		if err != nil {
			return err
		}
		dst, off = dst[len(part):], off+int64(len(part))
	}
	return nil
}
