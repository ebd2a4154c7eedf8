package meta

const (
	// maxShort is the most text that is rendered in one piece. Its JSON may be six times as long.
	maxShort = 256 << 10
	// bulkPerValue stands for a number's digits and a separator.
	bulkPerValue = 8
)

// A TextPager knows how long a page of strings is without decoding it.
type TextPager interface {
	// TextBytes returns at least the length of the strings in the page that starts at first.
	TextBytes(first int) int
}

// IsShort reports whether the value may be rendered in one piece, as by [Value.AppendJSON].
func (v Value) IsShort() bool { return v.bulk(maxShort) <= maxShort }

// PageIsShort is [Value.IsShort] for the elements of one page.
func (l *List) PageIsShort(i int) bool { return l.pageBulk(i, maxShort) <= maxShort }

// bulk is about the size of a value's text. It stops counting once that is above limit.
func (v Value) bulk(limit int) int {
	total := bulkPerValue + len(v.text)
	for i := 0; v.list != nil && i < v.list.Pages() && total <= limit; i++ {
		total += v.list.pageBulk(i, limit-total)
	}
	return total
}

func (l *List) pageBulk(i, limit int) (total int) {
	if l.elem.Size() > 0 {
		return bulkPerValue * min(PageLen, l.length-i*PageLen)
	}
	if pager, ok := l.pager.(TextPager); ok {
		return pager.TextBytes(i * PageLen)
	}
	page, _ := l.Page(i) // rendering meets any error again
	for j := 0; j < len(page) && total <= limit; j++ {
		total += page[j].bulk(limit - total)
	}
	return total
}
