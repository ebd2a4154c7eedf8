package tokenizer

import (
	"fmt"
	"slices"
	"unsafe"

	"modelfs/formats/meta"
)

// A textList holds tokens or merges end to end, in a tenth of the memory that values would take.
type textList struct {
	text []byte
	ends []uint32
}

func (l *textList) len() int { return len(l.ends) }

func (l *textList) start(i int) uint32 {
	if i == 0 {
		return 0
	}
	return l.ends[i-1]
}

func (l *textList) at(i int) []byte { return l.text[l.start(i):l.ends[i]] }

// endItem makes an item of what has been appended to the text since the last one.
func (l *textList) endItem() error {
	l.ends = append(l.ends, uint32(len(l.text)))
	if cap(l.text)-len(l.text) < maxTokenBytes { // by doubling, as in extend
		l.text, l.ends = slices.Grow(l.text, len(l.text)+maxTokenBytes), slices.Grow(l.ends, l.len())
	}
	return checkLimits(l.len(), len(l.at(l.len()-1)), len(l.text))
}

// checkLimits takes the number of tokens or merges so far, the length of the last, and that of all.
func checkLimits(count, length, total int) error {
	switch {
	case count > maxTokens:
		return fmt.Errorf("there are more tokens or merges than the limit of %d", maxTokens)
	case length > maxTokenBytes:
		return fmt.Errorf("a token or merge is longer than the limit of %d bytes", maxTokenBytes)
	case total > maxTextBytes:
		return fmt.Errorf("the tokens or merges have more text than the limit of %d MiB", maxTextBytes>>20)
	}
	return nil
}

func (l *textList) value() meta.Value { return meta.LazyArray(meta.String, l.len(), l) }

// Page implements [meta.Pager].
func (l *textList) Page(first, count int) ([]meta.Value, error) {
	base := l.start(first)
	text := string(l.text[base:l.start(first+count)])
	page := make([]meta.Value, count)
	for i := range page {
		page[i] = meta.Of(text[l.start(first+i)-base : l.ends[first+i]-base])
	}
	return page, nil
}

// TextBytes implements [meta.TextPager].
func (l *textList) TextBytes(first int) int {
	return int(l.start(min(first+meta.PageLen, l.len())) - l.start(first))
}

// Resident implements [meta.HeldPager].
func (l *textList) Resident() int64 { return int64(cap(l.text) + 4*cap(l.ends)) }

// A numberList holds the types or the scores of tokens.
type numberList[T int32 | float32] []T

func (l numberList[T]) value() meta.Value { return meta.LazyArray(meta.Of(T(0)).Kind(), len(l), l) }

// Page implements [meta.Pager].
func (l numberList[T]) Page(first, count int) ([]meta.Value, error) {
	page := make([]meta.Value, count)
	for i := range page {
		page[i] = meta.Of(l[first+i])
	}
	return page, nil
}

// Resident implements [meta.HeldPager].
func (l numberList[T]) Resident() int64 { return int64(cap(l)) * int64(unsafe.Sizeof(l[0])) }
