package ops

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/strided"
	"modelfs/formats/tensor"
	"modelfs/internal/recast"
	"modelfs/internal/whole"
)

// Index is NumPy's basic indexing. subscripts is what follows an array's name in Python, such as
// "[42, 0:8]", "[..., ::-1]" or "[3][-1]". Reading the result reads only the blocks that hold its
// values, and one that consists of whole blocks is still quantized.
func Index(t *tensor.Tensor, subscripts string) (*tensor.Tensor, error) {
	picked := selectAll(t.Shape)
	for rest := subscripts; ; {
		shape := picked.shape
		subscript, after, err := cutSubscript(rest)
		if err == nil {
			picked, err = picked.narrow(subscript)
		}
		if err != nil {
			return nil, fmt.Errorf("%.100s of tensor %.100q, of shape %v: %w", rest, t.Name, shape, err)
		}
		if after == "" {
			return pick(t, picked)
		}
		rest = after
	}
}

// cutSubscript returns what the first pair of brackets holds, and what follows it.
func cutSubscript(subscripts string) (subscript, after string, err error) {
	opened, isOpened := strings.CutPrefix(subscripts, "[")
	subscript, after, isClosed := strings.Cut(opened, "]")
	switch {
	case !isOpened || !isClosed:
		err = errors.New("an index stands in square brackets")
	case strings.Contains(subscript, "["):
		err = errors.New("lists of indexes are not supported; take one at a time, or START:STOP:STEP")
	}
	return subscript, after, err
}

func pick(t *tensor.Tensor, s selection) (*tensor.Tensor, error) {
	data, err := t.Data()
	if err != nil {
		return nil, err
	}
	if slices.Contains(s.shape, 0) {
		data.Blob = blob.Bytes(nil)
	} else {
		data, err = pickValues(t, data, s.axes)
	}
	if err != nil {
		return nil, err
	}
	return derive(fmt.Sprint("picked ", s.axes), s.shape, data, t), nil
}

// pickValues cuts out the blocks that hold the chosen values. Only if that is more than was chosen
// does it decode them, and cut again.
func pickValues(t *tensor.Tensor, data tensor.Data, axes []progression) (_ tensor.Data, err error) {
	shape, last := t.Shape, len(axes)-1
	blockLen := int64(data.Type.BlockLen)
	if blockLen > 1 && last >= 0 && shape[last]%blockLen == 0 {
		columns := axes[last]
		rising := columns.ascending()
		first := rising.start / blockLen
		end := whole.DivideUp(rising.start+(rising.count-1)*rising.step+1, blockLen)
		inBlocks := append(slices.Clone(shape[:last]), shape[last]/blockLen)
		blocks := append(slices.Clone(axes[:last]), progression{first, 1, end - first})
		data.Blob = gather(data.Blob, data.Type.BlockBytes, inBlocks, blocks)
		shape, axes = make([]int64, len(blocks)), make([]progression, len(blocks))
		for i, axis := range blocks {
			shape[i], axes[i] = axis.count, wholeAxis(axis.count)
		}
		shape[last] *= blockLen
		axes[last] = progression{columns.start - first*blockLen, columns.step, columns.count}
		if axes[last] == wholeAxis(shape[last]) {
			return data, nil
		}
	}
	if blockLen > 1 {
		data, err = tensor.New(t.Name, data.Type, shape, data.Blob).Values()
	}
	if err != nil {
		return data, err
	}
	data.Blob = gather(data.Blob, data.Type.BlockBytes, shape, axes)
	return data, nil
}

// gather picks at least one element from a row-major array.
func gather(array blob.Blob, elemBytes int, shape []int64, axes []progression) blob.Blob {
	lengths, strides := make([]int64, len(axes)), strided.RowMajor(shape)
	var offset int64
	for i, axis := range axes {
		rising := axis.ascending()
		offset += rising.start * strides[i] * int64(elemBytes)
		lengths[i] = rising.count
		strides[i] *= rising.step
	}
	picked := strided.Gather(blob.Slice(array, offset, array.Size()-offset), elemBytes, lengths, strides)
	entryBytes := int64(elemBytes)
	for _, axis := range slices.Backward(axes) {
		if axis.step < 0 {
			picked = reversal{picked, entryBytes, entryBytes * axis.count}.blob()
		}
		entryBytes *= axis.count
	}
	return picked
}

// A reversal turns round the order of the entries within each group of an array.
type reversal struct {
	array                  blob.Blob
	entryBytes, groupBytes int64
}

func (r reversal) blob() blob.Blob { return blob.Computed(r.array.Size(), 1, r.fill) }

// fill reads as much at a time as is contiguous in the array: groups, entries or a piece of one.
func (r reversal) fill(dst []byte, off int64, in *blob.Loans) error {
	for len(dst) > 0 {
		left, inGroup, inEntry := int64(len(dst)), off%r.groupBytes, off%r.entryBytes
		mirrored := off - inGroup + r.groupBytes - (inGroup - inEntry) // the end of this entry in the array
		var n int64
		var err error
		switch {
		case inEntry > 0 || left < r.entryBytes:
			n = min(left, r.entryBytes-inEntry)
			err = blob.Fill(r.array, dst[:n], mirrored-r.entryBytes+inEntry)
		case inGroup > 0 || left < r.groupBytes:
			n = min(left-left%r.entryBytes, r.groupBytes-inGroup)
			err = r.copyGroups(dst[:n], mirrored-n, int(n), in)
		default:
			n = left - left%r.groupBytes
			err = r.copyGroups(dst[:n], off, int(r.groupBytes), in)
		}
		if err != nil {
			return err
		}
		dst, off = dst[n:], off+n
	}
	return nil
}

func (r reversal) copyGroups(dst []byte, from int64, groupBytes int, in *blob.Loans) error {
	src, err := in.Get(r.array, from, len(dst))
	if err != nil {
		return err
	}
	for ; len(dst) > 0; dst, src = dst[groupBytes:], src[groupBytes:] {
		copyReversed(dst[:groupBytes], src[:groupBytes], int(r.entryBytes))
	}
	return nil
}

func copyReversed(dst, src []byte, size int) {
	switch size {
	case 2:
		copyReversedAs[[2]byte](dst, src)
	case 4:
		copyReversedAs[[4]byte](dst, src)
	default:
		for at := 0; at < len(dst); at += size {
			copy(dst[at:at+size], src[len(src)-size-at:])
		}
	}
}

func copyReversedAs[T any](dst, src []byte) {
	to := recast.Slice[T](dst)
	for i, entry := range recast.Slice[T](src) {
		to[len(to)-1-i] = entry
	}
}
