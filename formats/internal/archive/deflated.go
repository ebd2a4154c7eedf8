package archive

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"sync"
	"sync/atomic"

	"modelfs/formats/blob"
	"modelfs/formats/internal/cache"
	"modelfs/formats/source"
)

const (
	pageBytes = cache.PageBytes
	// trailBytes is how much of what is inflated on the way to a read is kept for the reads that it
	// overtook. A member of up to this size is checked against its CRC before any of it is served.
	trailBytes = 8 << 20
	// regions is how many parts of a member can be inflated again side by side.
	regions = 8
)

// A deflated member is read a page at a time. Once it is known to be damaged, every read fails.
type deflated struct {
	name    string
	stored  blob.Blob
	size    int64
	wantCRC uint32
	owner   cache.Owner
	damage  atomic.Pointer[error]

	// A lock is held while inflating, so that neighbouring reads share the work rather than repeat it.
	// The front has the bytes that were never inflated, and the trail behind them.
	regions [regions]sync.Mutex
	front   sync.Mutex
	// crc covers the first summed bytes, which are all that were ever inflated. Only the front moves them.
	crc    uint32
	summed atomic.Int64

	restartsMu sync.Mutex
	restarts   []restartPoint
}

func newDeflated(name string, stored blob.Blob, size int64, crc uint32) *deflated {
	return &deflated{name: name, stored: stored, size: size, wantCRC: crc, owner: cache.NewOwner()}
}

func (d *deflated) Size() int64 { return d.size }

func (d *deflated) key(index int64) cache.Key { return cache.Key{Owner: d.owner, Index: index} }

func (d *deflated) ReadAt(p []byte, off int64) (int, error) {
	p, end := blob.Clip(p, off, d.size)
	for rest := p; len(rest) > 0; {
		n := min(len(rest), pageBytes-int(off%pageBytes))
		if err := d.readInPage(rest[:n], off); err != nil {
			return 0, err
		}
		rest, off = rest[n:], off+int64(n)
	}
	return len(p), end
}

func (d *deflated) readInPage(dst []byte, off int64) error {
	cached := func() bool { return cache.Pages.Get(d.key(off/pageBytes), dst, int(off%pageBytes)) }
	if d.damage.Load() == nil && cached() {
		return nil
	}
	lock := d.lockFor(off)
	lock.Lock()
	defer lock.Unlock()
	if damage := d.damage.Load(); damage != nil {
		return *damage
	}
	if cached() { // by the read that held the lock
		return nil
	}
	err := blob.Borrow(func(in *blob.Loans) error { return d.inflate(dst, off, in.Scratch(pageBytes)) })
	if err == nil || source.IsTransient(err) {
		return err
	}
	damage := fmt.Errorf("zip member %.100q is damaged: %w; download or copy the file again", d.name, err)
	d.damage.Store(&damage)
	return damage
}

// lockFor returns the lock for inflating the page at off.
func (d *deflated) lockFor(off int64) *sync.Mutex {
	if off >= d.summed.Load()-trailBytes {
		return &d.front
	}
	return &d.regions[off/max(d.size/regions+1, trailBytes)]
}

// inflate fills dst from off, and goes on to the end of its page.
func (d *deflated) inflate(dst []byte, off int64, buffer []byte) error {
	start := off - off%pageBytes
	f := d.inflaterFor(min(start, d.summed.Load()), buffer) // a restart point may lie past what the CRC covers
	for f.off <= off {
		at := f.off
		page := buffer[:min(pageBytes-at%pageBytes, d.size-at)]
		if err := d.advance(f, page); err != nil {
			return err
		}
		if at == start {
			copy(dst, page[off-start:])
		}
		if at%pageBytes == 0 && at >= start-trailBytes {
			cache.Pages.Put(d.key(at/pageBytes), page)
		}
	}
	if f.off < d.size {
		idle.put(f)
	}
	return nil
}

// advance inflates the next bytes into page. The last ones are given only if the CRC agrees.
func (d *deflated) advance(f *inflater, page []byte) error {
	_, err := io.ReadFull(f.stream, page)
	if EndedEarly(err) {
		return fmt.Errorf("its data is %w before the %d bytes that it declares", blob.ErrTruncated, d.size)
	}
	f.off += int64(len(page))
	if err != nil || f.off <= d.summed.Load() {
		return err
	}
	crc := crc32.Update(d.crc, crc32.IEEETable, page)
	if f.off == d.size {
		// A writer that computes no CRC leaves zero.
		if d.wantCRC != 0 && crc != d.wantCRC {
			return fmt.Errorf("its CRC is %08x, but should be %08x", crc, d.wantCRC)
		}
		_, err := io.ReadFull(f.stream, make([]byte, 1))
		if err != io.EOF {
			return cmp.Or(err, fmt.Errorf("it holds more than the %d bytes that it declares", d.size))
		}
	}
	d.crc = crc
	d.summed.Store(f.off)
	return nil
}

// EndedEarly tells a stream that ran out from a storage that failed, which may wrap the same errors.
func EndedEarly(err error) bool {
	return err == io.EOF || err == io.ErrUnexpectedEOF //nolint:errorlint // see above
}
