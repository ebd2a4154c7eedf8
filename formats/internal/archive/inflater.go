package archive

import (
	"bufio"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"

	"modelfs/formats/blob"
	"modelfs/formats/internal/cache"
)

const (
	inputBytes = 64 << 10
	// A member has up to maxRestarts restart points, which are at least minSpacing apart.
	maxRestarts = 64
	minSpacing  = 1 << 20
)

// An inflater is a position in a member's inflated data.
type inflater struct {
	owner  cache.Owner
	off    int64
	stream io.Reader
}

// A restartPoint is the start of a deflate block. Its window is in [cache.Windows], under the
// point's index, for as long as there is room.
type restartPoint = flate.InflateCheckpoint

// inflaterFor returns the inflater that has the least to do to reach off: an idle one, or a new one
// at a restart point or at the start. It overwrites scratch.
func (d *deflated) inflaterFor(off int64, scratch []byte) *inflater {
	var from restartPoint
	window := scratch[:cache.WindowBytes]
	d.restartsMu.Lock()
	restarts := d.restarts // it is only ever appended to
	d.restartsMu.Unlock()
	for i, point := range slices.Backward(restarts) {
		if point.UncompressedOffset <= off && cache.Windows.Get(d.key(int64(i)), window, 0) {
			from, from.Window = point, window
			break
		}
	}
	if f := idle.take(d.owner, from.UncompressedOffset, off); f != nil {
		return f
	}
	rest := blob.Slice(d.stored, from.CompressedOffset, d.stored.Size()-from.CompressedOffset)
	input := bufio.NewReaderSize(blob.Reader(rest), int(min(rest.Size(), inputBytes)))
	stream := flate.NewReaderOpts(input, flate.WithResumeFrom(from), flate.WithEobCallback(d.noteBlockEnd))
	return &inflater{d.owner, from.UncompressedOffset, stream}
}

// noteBlockEnd adds a restart point if the last is far enough behind, or renews one's window.
func (d *deflated) noteBlockEnd(point restartPoint) {
	d.restartsMu.Lock()
	defer d.restartsMu.Unlock()
	window, at := point.Window, point.UncompressedOffset
	i := slices.IndexFunc(d.restarts, func(known restartPoint) bool { return known.UncompressedOffset == at })
	if i < 0 {
		var previous int64
		i = len(d.restarts)
		if i > 0 {
			previous = d.restarts[i-1].UncompressedOffset
		}
		if point.Final || at-previous < max(minSpacing, d.size/maxRestarts) {
			return
		}
		point.Window = nil
		d.restarts = append(d.restarts, point)
	}
	cache.Windows.Put(d.key(int64(i)), window)
}

// idle holds the inflaters of all members between reads.
var idle idleInflaters

type idleInflaters struct {
	mu    sync.Mutex
	byAge []*inflater
}

// take removes and returns the owner's inflater that is furthest on between two offsets, if any.
func (l *idleInflaters) take(owner cache.Owner, from, to int64) *inflater {
	l.mu.Lock()
	defer l.mu.Unlock()
	var best *inflater
	for _, f := range l.byAge {
		if f.owner == owner && from <= f.off && f.off <= to {
			best, from = f, f.off
		}
	}
	l.byAge = slices.DeleteFunc(l.byAge, func(f *inflater) bool { return f == best })
	return best
}

func (l *idleInflaters) put(f *inflater) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.byAge) == cache.Inflaters {
		l.byAge = slices.Delete(l.byAge, 0, 1)
	}
	l.byAge = append(l.byAge, f)
}
