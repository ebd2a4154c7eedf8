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
	whole := &text{render: render}
	parts := make([]blob.Blob, pages)
	workers := min(runtime.GOMAXPROCS(0), pages)
	err := parallel.Each(workers, workers, func(worker int) (err error) {
		var buffer []byte
		for number := worker; number < pages && err == nil; number += workers {
			buffer, err = render(buffer[:0], number)
			parts[number] = page{whole, number, len(buffer)}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return blob.Concat(parts...), nil
}

type text struct {
	render Renderer
	// latest spares small reads the rendering of one page again and again.
	latest atomic.Pointer[renderedPage]
}

type renderedPage struct {
	number int
	text   blob.Bytes
}

type page struct {
	whole        *text
	number, size int
}

func (p page) Size() int64 { return int64(p.size) }

func (p page) ReadAt(dst []byte, off int64) (int, error) {
	rendered := p.whole.latest.Load()
	if rendered == nil || rendered.number != p.number {
		text, err := p.whole.render(make([]byte, 0, p.size), p.number)
		if err != nil {
			return 0, err
		}
		rendered = &renderedPage{p.number, text}
		p.whole.latest.Store(rendered)
	}
	return rendered.text.ReadAt(dst, off)
}
