// Package numpy reads NumPy's .npy and .npz files, and writes .npy.
//
// An array of anything but numbers is opaque. Pickled objects are never read.
package numpy

import (
	"bytes"
	"fmt"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/internal/naming"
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

// ParseNPY reads a file of one array, or of several if np.save was called on it more than once.
func ParseNPY(in source.Input) (*tensor.Container, error) {
	c := tensor.Container{Format: NPYName}
	names := naming.Space{}
	rest := in.Blob
	for more := true; more && len(c.Tensors) <= tensor.MaxTensors; {
		h, err := readHeader(blob.Reader(rest))
		if err != nil {
			return nil, err
		}
		c.Version = max(c.Version, h.version)
		end, err := h.addTo(&c, names.Claim(LoneName), rest, false)
		if err != nil {
			return nil, err
		}
		rest = blob.Slice(rest, end, rest.Size()-end)
		next, err := blob.ReadUpTo(rest, 0, int64(len(magic)))
		if err != nil {
			return nil, err
		}
		more = string(next) == magic
	}
	last := c.Tensors[len(c.Tensors)-1].Name
	oddities, err := diagnose.Unread(rest.Size(), in.Size(), fmt.Sprintf("follow the data of %q", last))
	if err != nil {
		return nil, err
	}
	c.Oddities = oddities
	return tensor.NewContainer(c)
}

// dataBytes returns the size of the data in a file that starts with h.
func (h *header) dataBytes(fileBytes int64) (int64, error) {
	elements, err := tensor.CheckShape(h.shape)
	left := fileBytes - h.size
	switch {
	case err != nil:
		return 0, err
	case left < 0:
		return 0, blob.Truncated("the header", h.size, fileBytes)
	case h.itemBytes == pickled:
		return left, nil
	case h.itemBytes > 0 && elements > left/h.itemBytes:
		return 0, fmt.Errorf("%w: shape %v of %.100s needs more than the %d bytes after the header; "+
			"download or copy it again", blob.ErrTruncated, h.shape, h.descr, left)
	}
	return elements * h.itemBytes, nil
}

// addTo adds the array of a file that starts with h to c, and returns where it ends.
func (h *header) addTo(c *tensor.Container, name string, file blob.Blob, compressed bool) (end int64, err error) {
	size, err := h.dataBytes(file.Size())
	if err != nil {
		return 0, err
	}
	blob.CheckAfter(file, size)
	array := Describe(h.descr, h.shape, h.fortran)
	array.Raw, array.Compressed = blob.Slice(file, h.size, size), compressed
	if array.Type != nil {
		c.Tensors = append(c.Tensors, array.Tensor(name))
		return h.size + size, nil
	}
	why := fmt.Errorf("modelfs decodes no NumPy type %.100s", h.descr)
	t := tensor.Opaque(name, opaqueDType, h.shape, array.Raw, why)
	t.Layout = strings.TrimSuffix("descr "+h.descr+", "+array.Layout(), ", ")
	c.Tensors = append(c.Tensors, t)
	c.Metadata.Set(name+".descr", meta.Of(h.descr))
	return h.size + size, nil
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
