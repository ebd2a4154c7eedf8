package hf

import (
	"slices"
	"sync"
	"time"

	"modelfs/formats/blob"
)

// The cache of decoded pieces is one for the process.
const (
	// maxPieceBytes is twice the largest matrix of an expert of gpt-oss.
	maxPieceBytes = 128 << 20
	cacheBytes    = 2 * maxPieceBytes
	// cachePieces serves as many readers as transformers starts, each between two pieces.
	cachePieces = 8
	// cacheLifetime is how long the cache keeps its memory after the last miss.
	cacheLifetime = 30 * time.Second
)

// A piecewise blob is src with each piece of pieceBytes rearranged, where any part of the result
// needs all of its piece. src is a whole number of pieces.
type piecewise struct {
	src        blob.Blob
	pieceBytes int64
	arrange    func(blob.Bytes) blob.Blob
}

func (b *piecewise) Size() int64 { return b.src.Size() }

func (b *piecewise) ReadAt(p []byte, off int64) (int, error) {
	p, end := blob.Clip(p, off, b.Size())
	for rest := p; len(rest) > 0; {
		within := off % b.pieceBytes
		n := min(int64(len(rest)), b.pieceBytes-within)
		if err := b.readPiece(rest[:n], off-within, within); err != nil {
			return 0, err
		}
		rest, off = rest[n:], off+n
	}
	return len(p), end
}

func (b *piecewise) readPiece(p []byte, start, within int64) error {
	held := cache.acquire(b, start)
	defer cache.release(held)
	arranged, err := held.load()
	if err != nil {
		return err
	}
	return blob.Fill(arranged, p, within)
}

type piece struct {
	of    *piecewise
	start int64
	size  int64 // of its buffer
	users int   // under the cache's lock

	loading  sync.Mutex
	buffer   []byte
	arranged blob.Blob
}

// load decodes the piece once, however many readers come. After a failure the next one tries again.
func (p *piece) load() (blob.Blob, error) {
	p.loading.Lock()
	defer p.loading.Unlock()
	if p.arranged == nil {
		if p.buffer == nil {
			p.buffer = make([]byte, p.size)
		}
		contents := p.buffer[:p.of.pieceBytes]
		if err := blob.Fill(p.of.src, contents, p.start); err != nil {
			return nil, err
		}
		p.arranged = p.of.arrange(contents)
	}
	return p.arranged, nil
}

type pieceCache struct {
	mu       sync.Mutex
	released sync.Cond
	pieces   []*piece // the least recently used first
	expiry   *time.Timer
}

var cache pieceCache

// acquire returns a piece that stays until it is released. It waits while others use the whole budget.
func (c *pieceCache) acquire(of *piecewise, start int64) *piece {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expiry == nil {
		c.released.L, c.expiry = &c.mu, time.AfterFunc(cacheLifetime, c.dropIdle)
	}
	var spare []byte
	for {
		if p := c.take(func(p *piece) bool { return p.of == of && p.start == start }); p != nil {
			return c.use(p)
		}
		if size := max(of.pieceBytes, int64(len(spare))); c.hasRoom(size) {
			c.expiry.Reset(cacheLifetime)
			return c.use(&piece{of: of, start: start, size: size, buffer: spare})
		}
		if idle := c.take(isIdle); idle == nil {
			spare = nil
			c.released.Wait()
		} else if int64(len(idle.buffer)) >= of.pieceBytes {
			spare = idle.buffer
		}
	}
}

func isIdle(p *piece) bool { return p.users == 0 }

// take removes the first piece that matches, if there is one.
func (c *pieceCache) take(matches func(*piece) bool) *piece {
	i := slices.IndexFunc(c.pieces, matches)
	if i < 0 {
		return nil
	}
	p := c.pieces[i]
	c.pieces = slices.Delete(c.pieces, i, i+1)
	return p
}

func (c *pieceCache) use(p *piece) *piece {
	p.users++
	c.pieces = append(c.pieces, p)
	return p
}

func (c *pieceCache) hasRoom(size int64) bool {
	for _, p := range c.pieces {
		size += p.size
	}
	return size <= cacheBytes && len(c.pieces) < cachePieces
}

func (c *pieceCache) release(p *piece) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.users--
	c.released.Broadcast()
}

func (c *pieceCache) dropIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pieces = slices.DeleteFunc(c.pieces, isIdle); len(c.pieces) > 0 {
		c.expiry.Reset(cacheLifetime)
	}
}
