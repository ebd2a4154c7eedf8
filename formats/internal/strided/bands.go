package strided

import (
	"runtime"

	"modelfs/formats/blob"
	"modelfs/formats/internal/cache"
	"modelfs/internal/parallel"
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
	// An inflated source keeps about this much itself.
	const keptBySource = 8 << 20
	size := min(v.interleaved(), cache.BandBytes)
	// A row is one step along the axis that is innermost in the source.
	row := v.axes[v.bySource[0]].to
	switch {
	case v.cell >= piece && (inMemory || size < keptBySource), inMemory && row > size/2:
		return 0
	case inMemory:
		size = min(size, piece/v.cell*row)
	}
	if size <= blob.MaxFill {
		return 0
	}
	// Whole tiles of whole rows are the fastest to copy.
	for _, rows := range []int64{max(lineBytes/2/v.cell, 1), 1} {
		if rows <= size/row {
			return size - size%(rows*row)
		}
	}
	return size
}

// plan decides how the view is read. A band takes long enough to share out, and its reader waits
// for it. A source that does not lend may be a stream, so that is left to one worker.
func (v *view) plan(inMemory bool) {
	const maxWorkers = 4
	v.band, v.workers = v.bandBytes(inMemory), 1
	v.inPairs = !inMemory && v.interleaved() > cache.BandBytes
	if inMemory {
		v.workers = min(runtime.GOMAXPROCS(0), maxWorkers)
	}
}

// fill is the view's [blob.FillFunc], with granules of one byte.
func (v *view) fill(dst []byte, off int64, in *blob.Loans) error {
	v.planOnce.Do(func() { v.plan(v.lend(in) != nil) })
	if v.band == 0 {
		return v.gather(dst, off, wholeRows, in)
	}
	for len(dst) > 0 {
		start := off - off%v.band
		part := dst[:min(int64(len(dst)), start+v.band-off)]
		fill := v.bandAt(start)
		if v.inPairs && start+v.band < v.size {
			fill = v.alongWith(start+v.band, fill)
		}
		served, err := cache.Bands.Load(v.key(start), part, int(off-start), fill)
		if !served && err == nil {
			err = v.gather(part, off, wholeRows, in)
		}
		if err != nil {
			return err
		}
		dst, off = dst[len(part):], off+int64(len(part))
	}
	return nil
}

func (v *view) key(start int64) cache.Key {
	return cache.Key{Owner: v.owner, Index: start, Bytes: min(v.band, v.size-start)}
}

// bandAt computes a band. It ends its own loans, because a band may be kept only once the source is
// known to be unchanged.
func (v *view) bandAt(start int64) cache.FillFunc {
	return func(buffer []byte) error {
		band := buffer[:v.key(start).Bytes]
		return parallel.Each(v.workers, v.workers, func(i int) error {
			part := share{int64(i), int64(v.workers)}
			return blob.Borrow(func(in *blob.Loans) error { return v.gather(band, start, part, in) })
		})
	}
}

// alongWith computes the band at next while fill runs, if there is room for it. The two sweep the
// source side by side, so what one has inflated or fetched is still cached for the other.
func (v *view) alongWith(next int64, fill cache.FillFunc) cache.FillFunc {
	return func(buffer []byte) error {
		return parallel.Each(2, 2, func(i int) error {
			if i == 0 {
				return fill(buffer)
			}
			cache.Bands.Prepare(v.key(next), v.bandAt(next))
			return nil
		})
	}
}
