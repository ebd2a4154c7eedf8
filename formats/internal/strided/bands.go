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
// for it. A source that does not lend may be a stream, so that is left to one worker, unless
// it has to be inflated again for each pair of bands.
func (v *view) plan(inMemory bool) {
	const maxWorkers, stepBytes = 4, 2 << 20
	v.band, v.workers, v.steps = v.bandBytes(inMemory), 1, 1
	v.inPairs = !inMemory && v.interleaved() > cache.BandBytes
	sharesLieApart := v.bySource[len(v.bySource)-1] == 0 // in the source
	sweepsAgain := v.inflated && v.inPairs && sharesLieApart
	if inMemory || sweepsAgain {
		v.workers = min(runtime.GOMAXPROCS(0), maxWorkers)
	}
	if sweepsAgain {
		v.steps = int(v.src.Size()/stepBytes)/v.workers + 1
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
		served, err := cache.Bands.Load(v.key(start), part, int(off-start), v.bandAt(start))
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

// A band is a buffer for the part of the result that begins at start.
type band struct {
	start  int64
	buffer []byte
}

// bandAt computes a band and, where they come in pairs and there is room, the next along with it.
func (v *view) bandAt(start int64) cache.FillFunc {
	return func(buffer []byte) (err error) {
		first, next, paired := band{start, buffer}, start+v.band, false
		if v.inPairs && next < v.size {
			cache.Bands.Prepare(v.key(next), func(buffer []byte) error {
				paired = true
				err = v.compute(first, band{next, buffer})
				return err
			})
		}
		if paired {
			return err
		}
		return v.compute(first)
	}
}

// compute fills bands. They sweep the source side by side and wait for each other after each step,
// so what one has inflated or fetched is still cached for the other. It ends its own loans, because
// a band may be kept only once the source is known to be unchanged.
func (v *view) compute(bands ...band) error {
	return parallel.Each(v.workers, v.workers, func(worker int) (err error) {
		for step := 0; step < v.steps && err == nil; step++ {
			part := share{int64(worker*v.steps + step), int64(v.workers * v.steps)}
			err = parallel.Each(len(bands), len(bands), func(i int) error {
				b := bands[i]
				return blob.Borrow(func(in *blob.Loans) error {
					return v.gather(b.buffer[:v.key(b.start).Bytes], b.start, part, in)
				})
			})
		}
		return err
	})
}
