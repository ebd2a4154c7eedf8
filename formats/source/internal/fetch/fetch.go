// Package fetch reads files that are far away: in blocks, each fetched once however many wait for it,
// and on several connections ahead of a reader who goes on.
//
// One lock guards all files and the memory that they share. It is never held during I/O, and no read
// waits for memory, so a source that stalls holds up only its own readers.
package fetch

import (
	"cmp"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"modelfs/formats/blob"
	"modelfs/internal/parallel"
)

const (
	// BlockBytes is the unit of fetching. It holds most safetensors headers.
	BlockBytes = 128 << 10
	// stepBytes is how much of a long read is held at a time.
	stepBytes = 8 * BlockBytes
)

// A Source is one version of a file.
type Source struct {
	Size int64
	// Folder is equal for files that may be shards of one model.
	Folder string
	// Open returns the n bytes at off. It is called concurrently.
	Open func(off, n int64) (io.ReadCloser, error)
	// Confirm, unless nil, fails if the file is no longer this version. It is for one that can be
	// overwritten while it is being sent: nothing that has arrived counts until it has been called.
	Confirm func() error
	// Store, unless nil, keeps the blocks.
	Store Store
}

// A Store keeps blocks as far as it can, and reports whether it could.
type Store interface {
	Get(index int64, block []byte) bool
	// Put with sparing displaces nothing else.
	Put(index int64, block []byte, sparing bool) bool
}

// A File is what all the readers of a source share. It needs no closing.
type File struct {
	source Source

	// These are guarded by the pool's lock.
	blocks map[int64]*block
	history
	requests int
}

// NewFile returns the file of a source.
func NewFile(source Source) *File { return &File{source: source, blocks: map[int64]*block{}} }

// A Reader is an open [File]. It is a [blob.Blob] and a [blob.PartReader].
type Reader struct {
	// Whole says that all of the file will be read, and Once that it will not be read again.
	Whole, Once atomic.Bool

	file    *File
	closed  chan struct{}
	closing sync.Once
}

// Open returns a new reader.
func (f *File) Open() *Reader { return &Reader{file: f, closed: make(chan struct{})} }

// Close ends the reads in progress too.
func (r *Reader) Close() { r.closing.Do(func() { close(r.closed) }) }

// Size implements [blob.Blob].
func (r *Reader) Size() int64 { return r.file.source.Size }

// ReadAt implements [blob.Blob].
func (r *Reader) ReadAt(p []byte, off int64) (int, error) {
	p, end := blob.Clip(p, off, r.Size())
	var part blob.Part
	if len(p) > stepBytes {
		part = blob.Part{Start: off, End: off + int64(len(p))}
	}
	if err := r.FillFromPart(p, off, part); err != nil {
		return 0, err
	}
	return len(p), end
}

// A read is one step of what a reader asks for.
type read struct {
	*Reader
	off, size int64
	// part is zero if it is not known.
	part blob.Part
}

func (r read) first() int64 { return r.off / BlockBytes }
func (r read) end() int64   { return blocksIn(r.off + r.size) }

func blocksIn(bytes int64) int64 { return (bytes + BlockBytes - 1) / BlockBytes }

// FillFromPart implements [blob.PartReader].
func (r *Reader) FillFromPart(p []byte, off int64, part blob.Part) error {
	for len(p) > 0 {
		select {
		case <-r.closed:
			return fs.ErrClosed
		default:
		}
		n := min(len(p), stepBytes)
		if err := r.file.fill(p[:n], read{r, off, int64(n), part}); err != nil {
			return err
		}
		p, off = p[n:], off+int64(n)
	}
	return nil
}

func (f *File) fill(p []byte, r read) error {
	blocks, missing, advanced := f.claim(r)
	served := make([]int, len(blocks))
	defer f.release(blocks, served)
	missing = f.loadStored(missing)
	if len(missing) > 0 || advanced {
		f.start(r, missing)
	}
	within := r.off % BlockBytes
	for i, b := range blocks {
		select {
		case <-b.ready:
		case <-r.closed:
			return fs.ErrClosed
		}
		if b.err != nil {
			return b.err
		}
		served[i] = copy(p, b.data[within:])
		p, within = p[served[i]:], 0
	}
	return nil
}

// claim holds the blocks of a read. The missing ones among them are the caller's to fill.
// advanced says that the read has come to a block for the first time.
func (f *File) claim(r read) (blocks, missing []*block, advanced bool) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.wake()
	advanced = f.note(r)
	for index := r.first(); index < r.end(); index++ {
		b := f.blocks[index]
		if b == nil {
			b = f.newBlock(index)
			missing = append(missing, b)
		}
		pool.hold(b)
		blocks = append(blocks, b)
	}
	return blocks, missing, advanced
}

func (f *File) release(blocks []*block, served []int) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	for i, b := range blocks {
		b.served += served[i]
		f.noteServed(b)
		pool.release(b)
	}
	f.pace.lastRead = time.Now()
}

// newBlock returns an empty block, which is held until it is published.
func (f *File) newBlock(index int64) *block {
	b := &block{file: f, index: index, ready: make(chan struct{}), users: 1}
	pool.allot(b, min(BlockBytes, f.source.Size-index*BlockBytes))
	f.blocks[index] = b
	return b
}

// publish hands a block to those who wait for it. A failure is not kept for anybody else.
func (f *File) publish(b *block, isStored bool, err error) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	b.stored, b.err = isStored, err
	if err != nil {
		delete(f.blocks, b.index)
	} else if isStored {
		*f.mark(b.index) |= stored
	}
	close(b.ready)
	pool.release(b)
}

// loadStored publishes the blocks that the store has, and returns the others.
func (f *File) loadStored(blocks []*block) (missing []*block) {
	for _, b := range blocks {
		if f.source.Store != nil && f.source.Store.Get(b.index, b.data) {
			f.publish(b, true, nil)
		} else {
			missing = append(missing, b)
		}
	}
	return missing
}

// start requests the missing blocks of a read, and what is likely to be read next.
func (f *File) start(r read, missing []*block) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	f.noteMissing(missing)
	for _, run := range runs(missing, stepBytes/BlockBytes/2) {
		f.request(r.Reader, run)
	}
	// As long as the store has all that is read, nothing is fetched.
	if f.hasMissed {
		f.readAhead(r)
	}
}

// runs splits blocks into runs of at most so many consecutive ones.
func runs(blocks []*block, most int) (all [][]*block) {
	for len(blocks) > 0 {
		n := 1
		for n < min(len(blocks), most) && blocks[n].index == blocks[0].index+int64(n) {
			n++
		}
		all, blocks = append(all, blocks[:n]), blocks[n:]
	}
	return all
}

// request fills new blocks in the background.
func (f *File) request(r *Reader, blocks []*block) {
	f.requests++
	go func() {
		for _, run := range runs(f.loadStored(blocks), len(blocks)) {
			f.download(run, r.Once.Load())
		}
		pool.mu.Lock()
		defer pool.mu.Unlock()
		f.requests--
	}()
}

// download publishes each block of a run as soon as it counts. It stores it first, so that whatever
// a command has read is stored when it ends.
func (f *File) download(run []*block, sparing bool) {
	err := parallel.Recovering(func() error {
		off := run[0].index * BlockBytes
		body, err := f.source.Open(off, min(int64(len(run))*BlockBytes, f.source.Size-off))
		if err != nil {
			return err
		}
		defer body.Close()
		for len(run) > 0 {
			n, err := f.receive(body, run)
			if err != nil {
				return err
			}
			for range n {
				b := run[0]
				f.publish(b, f.source.Store != nil && f.source.Store.Put(b.index, b.data, sparing), nil)
				run = run[1:]
			}
		}
		return nil
	})
	if err == io.EOF { //nolint:errorlint // a bare EOF would pass for the end of the blob
		err = nil
	}
	for _, b := range run {
		f.publish(b, false, cmp.Or(err, io.ErrUnexpectedEOF))
	}
}

// receive fills the first blocks of a run, and returns how many.
func (f *File) receive(body io.Reader, run []*block) (int, error) {
	if f.source.Confirm == nil {
		_, err := io.ReadFull(body, run[0].data)
		return 1, err
	}
	for _, b := range run {
		if _, err := io.ReadFull(body, b.data); err != nil {
			return 0, err
		}
	}
	return len(run), f.source.Confirm()
}
