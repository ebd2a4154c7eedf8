package tokenfile

import (
	"fmt"

	"modelfs/formats/meta"
)

const (
	// MaxTokens bounds the tokens and the merges. The largest real tokenizers have 500,000 of either.
	MaxTokens = 1 << 21
	// MaxTokenBytes bounds the text of one of either. Real ones have a few hundred bytes at most.
	MaxTokenBytes = 4096
	// maxTextBytes bounds the text of all of either. Gemma's merges have 6 MB.
	maxTextBytes = 64 << 20
)

// CheckLimits takes the number of tokens or merges so far, the length of the last, and that of all.
func CheckLimits(count, length, total int) error {
	switch {
	case count > MaxTokens:
		return fmt.Errorf("there are more tokens or merges than the limit of %d", MaxTokens)
	case length > MaxTokenBytes:
		return fmt.Errorf("a token or merge is longer than the limit of %d bytes", MaxTokenBytes)
	case total > maxTextBytes:
		return fmt.Errorf("the tokens or merges have more text than the limit of %d MiB", maxTextBytes>>20)
	}
	return nil
}

// Texts hold tokens or merges end to end, in a tenth of the memory that values would take.
type Texts struct {
	text []byte
	ends []uint32
}

// Grow makes room for more items, with so many bytes in all.
func (l *Texts) Grow(items, bytes int) {
	// slices.Grow would clear the new room, and so touch pages that may never be needed.
	l.text = append(make([]byte, 0, len(l.text)+bytes+MaxTokenBytes), l.text...)
	l.ends = append(make([]uint32, 0, l.Len()+items), l.ends...)
}

// Len returns the number of items.
func (l *Texts) Len() int { return len(l.ends) }

func (l *Texts) start(i int) uint32 {
	if i == 0 {
		return 0
	}
	return l.ends[i-1]
}

// At returns an item, which must not be changed.
func (l *Texts) At(i int) []byte { return l.text[l.start(i):l.ends[i]] }

// Add makes one more item of the parts.
func (l *Texts) Add(parts ...string) error {
	for _, part := range parts {
		l.text = append(l.text, part...)
	}
	return l.endItem()
}

// endItem makes an item of what has been appended to the text since the last one.
func (l *Texts) endItem() error {
	length := len(l.text) - int(l.start(l.Len()))
	l.ends = append(l.ends, uint32(len(l.text)))
	if cap(l.text)-len(l.text) < MaxTokenBytes { // by doubling, since append would copy a long list five times over
		l.Grow(l.Len(), len(l.text))
	}
	return CheckLimits(l.Len(), length, len(l.text))
}

// Value returns the items as an array that shares their memory.
func (l *Texts) Value() meta.Value {
	own := *l // so that the value does not keep alive whatever holds l
	return meta.LazyArray(meta.String, l.Len(), &own)
}

// Page implements [meta.Pager].
func (l *Texts) Page(first, count int) ([]meta.Value, error) {
	base := l.start(first)
	text := string(l.text[base:l.start(first+count)])
	page := make([]meta.Value, count)
	for i := range page {
		page[i] = meta.Of(text[l.start(first+i)-base : l.ends[first+i]-base])
	}
	return page, nil
}

// TextBytes implements [meta.TextPager].
func (l *Texts) TextBytes(first int) int {
	return int(l.start(min(first+meta.PageLen, l.Len())) - l.start(first))
}

// Resident implements [meta.HeldPager].
func (l *Texts) Resident() int64 { return int64(cap(l.text) + 4*cap(l.ends)) }
