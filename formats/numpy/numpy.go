// Package numpy reads NumPy's .npy and .npz files, and writes .npy.
//
// An array of anything but numbers is opaque. Pickled objects are never read.
package numpy

import (
	"bytes"
	"fmt"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/strided"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

const (
	magic = "\x93NUMPY"
	// LoneName is the name of an array that has none in its file.
	LoneName = "array"
	// opaqueDType is the [tensor.Tensor.DType] of text, dates, records and objects.
	opaqueDType = "OPAQUE"
)

// NPYName is the [tensor.Container.Format] of a file of one array.
const NPYName = "npy"

// SniffNPY reports whether a file is a file of one array.
func SniffNPY(_ source.Input, head []byte) (bool, error) {
	return bytes.HasPrefix(head, []byte(magic)), nil
}

// ParseNPY reads a file that holds one array.
func ParseNPY(in source.Input) (*tensor.Container, error) {
	h, err := readHeader(blob.Reader(in.Blob))
	if err != nil {
		return nil, err
	}
	c := tensor.Container{Format: NPYName, Version: h.version}
	if err := h.addTo(&c, LoneName, in.Blob, false); err != nil {
		return nil, err
	}
	return tensor.NewContainer(c)
}

// addTo adds the array of a file that starts with h to c.
func (h *header) addTo(c *tensor.Container, name string, file blob.Blob, compressed bool) error {
	elements, err := tensor.CheckShape(h.shape)
	if err != nil {
		return err
	}
	size, left := int64(0), file.Size()-h.size
	switch {
	case left < 0:
		return blob.Truncated("the header", h.size, file.Size())
	case h.itemBytes == pickled:
		size = left
	case h.itemBytes > 0 && elements > left/h.itemBytes:
		return fmt.Errorf("%w: shape %v of %.100s needs more than the %d bytes after the header; download or copy it again",
			blob.ErrTruncated, h.shape, h.descr, left)
	default:
		size = elements * h.itemBytes
	}
	if size < left {
		c.Oddities = append(c.Oddities, fmt.Sprintf("%d bytes follow the data of %q", left-size, name))
	}
	array := Describe(h.descr, h.shape, h.fortran)
	array.Raw, array.Compressed = blob.Slice(file, h.size, size), compressed
	if array.Type != nil {
		c.Tensors = append(c.Tensors, array.Tensor(name))
		return nil
	}
	t := tensor.Opaque(name, opaqueDType, h.shape, array.Raw, fmt.Errorf("modelfs decodes no NumPy type %.100s", h.descr))
	t.Layout = strings.TrimSuffix("descr "+h.descr+", "+array.Layout(), ", ")
	c.Tensors = append(c.Tensors, t)
	c.Metadata.Set(name+".descr", meta.Of(h.descr))
	return nil
}

// Describe returns an array without its bytes, given a type such as "<f4" and a valid shape.
func Describe(descr string, shape []int64, fortran bool) strided.Array {
	array := strided.Array{Shape: shape, Strides: strided.RowMajor(shape)}
	array.Type, array.BigEndian = NumberType(descr)
	if fortran {
		array.Strides = strided.ColumnMajor(shape)
	}
	return array
}
