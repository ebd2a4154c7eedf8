package tokenizer

import (
	"unsafe"

	"modelfs/formats/meta"
)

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
