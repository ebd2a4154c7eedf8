package layout

import (
	"sync/atomic"

	"modelfs/formats/blob"
)

// pagedText is long text that is measured once and then rendered again a page at a time, so that
// its size is exact and only one page is ever held.
type pagedText struct {
	render func(dst []byte, page int) ([]byte, error)
	latest atomic.Pointer[renderedPage]
}

type renderedPage struct {
	number int
	text   blob.Bytes
}

func newPagedText(pages int, render func(dst []byte, page int) ([]byte, error)) (blob.Blob, error) {
	whole := &pagedText{render: render}
	parts := make([]blob.Blob, pages)
	var buffer []byte
	for number := range parts {
		var err error
		if buffer, err = render(buffer[:0], number); err != nil {
			return nil, err
		}
		parts[number] = textPage{whole, number, len(buffer)}
	}
	return blob.Concat(parts...), nil
}

type textPage struct {
	whole        *pagedText
	number, size int
}

func (p textPage) Size() int64 { return int64(p.size) }

func (p textPage) ReadAt(dst []byte, off int64) (int, error) {
	page := p.whole.latest.Load()
	if page == nil || page.number != p.number {
		text, err := p.whole.render(make([]byte, 0, p.size), p.number)
		if err != nil {
			return 0, err
		}
		page = &renderedPage{p.number, text}
		p.whole.latest.Store(page)
	}
	return page.text.ReadAt(dst, off)
}
