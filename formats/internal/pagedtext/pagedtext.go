// Package pagedtext serves long text, such as a vocabulary as JSON, without holding it. The text
// is rendered once to learn its exact size, and then again a page at a time as it is read.
package pagedtext

import (
	"runtime"
	"sync/atomic"

	"modelfs/formats/blob"
	"modelfs/internal/parallel"
)

// A Renderer appends one page to dst, the same bytes each time. It is called from several goroutines.
type Renderer func(dst []byte, page int) ([]byte, error)

// New returns the pages end to end. It renders each of them once, on all cores, before it returns.
func New(pages int, render Renderer) (blob.Blob, error) {
	parts, err := measure(pages, render)
	if err != nil {
		return nil, err
	}
	return blob.Concat(parts...), nil
}

func measure(pages int, render Renderer) ([]blob.Blob, error) {
	whole := newPaged(render)
	parts := make([]blob.Blob, pages)
	workers := min(runtime.GOMAXPROCS(0), pages)
	return parts, parallel.Each(workers, workers, func(worker int) (err error) {
		var buffer []byte
		for number := worker; number < pages && err == nil; number += workers {
			buffer, err = render(buffer[:0], number)
			parts[number] = page{whole, number, len(buffer)}
		}
		return err
	})
}

type paged struct {
	render Renderer
	// id stands for the text in latest, where a pointer would keep a closed model in memory.
	id uint64
}

var lastID atomic.Uint64

func newPaged(render Renderer) *paged { return &paged{render, lastID.Add(1)} }

type page struct {
	whole        *paged
	number, size int
}

type pageKey struct {
	text   uint64
	number int
}

type renderedPage struct {
	key  pageKey
	text blob.Bytes
}

// latest spares small reads the rendering of one page again and again. It is shared, since a text
// may be made of thousands of others, each of which would keep a page.
var latest struct {
	pages [8]atomic.Pointer[renderedPage]
	next  atomic.Uint32
}

func (p page) Size() int64 { return int64(p.size) }

func (p page) ReadAt(dst []byte, off int64) (int, error) {
	key := pageKey{p.whole.id, p.number}
	for i := range latest.pages {
		if rendered := latest.pages[i].Load(); rendered != nil && rendered.key == key {
			return rendered.text.ReadAt(dst, off)
		}
	}
	text, err := p.whole.render(make([]byte, 0, p.size), p.number)
	if err != nil {
		return 0, err
	}
	if len(dst) < p.size {
		latest.pages[latest.next.Add(1)%uint32(len(latest.pages))].Store(&renderedPage{key, text})
	}
	return blob.Bytes(text).ReadAt(dst, off)
}
