package gguf

import (
	"fmt"
	"math"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/llamacpp"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// A record is a tensor as a file stores it.
type record struct {
	name   string
	shape  []int64
	typeID uint32
	data   blob.Blob
}

func recordsOf(c *tensor.Container) ([]record, error) {
	c, err := c.Ungroup(isOwnGroup)
	if err != nil {
		return nil, err
	}
	records := make([]record, len(c.Tensors))
	firstOfType := map[uint32]*tensor.Tensor{}
	for i, t := range c.Tensors {
		records[i], err = recordOf(t, c)
		if err != nil {
			return nil, err
		}
		id := records[i].typeID
		if first := firstOfType[id]; first == nil {
			firstOfType[id] = t
		} else if (first.DType == "") != (t.DType == "") {
			return nil, fmt.Errorf("tensors %q and %q cannot be in one file: "+
				"ggml and a fork of it give type id %d different meanings", first.Name, t.Name, id)
		}
	}
	return records, nil
}

// isOwnGroup reports whether [Group] made t, so that its members can be written as they were.
// The groups of other formats are written from their values.
func isOwnGroup(t *tensor.Tensor) bool {
	return t.IsGrouped() && t.Parts != nil && t.Parts.Format == Name
}

func recordOf(t *tensor.Tensor, c *tensor.Container) (r record, err error) {
	r.name = t.Name
	r.shape, err = storedShape(t, c.Metadata)
	if err != nil {
		return r, err
	}
	t, err = llamacpp.Runnable(c.Metadata, t)
	if err != nil {
		return r, err
	}
	if id, ok := t.Attrs.Get(attrTypeID).Int(); ok && t.DType == "" && 0 <= id && id <= math.MaxUint32 {
		if !t.RawIsComplete() {
			return r, fmt.Errorf("tensor %q is big-endian and of the unknown type id %d, "+
				"so it cannot be made little-endian", t.Name, id)
		}
		r.typeID, r.data = uint32(id), t.Raw
		return r, nil
	}
	data, err := t.Data()
	if err != nil {
		return r, err
	}
	// Few builds of ggml open F8_E4M3, so only a file that had it keeps it.
	isNewFP8 := data.Type == codec.F8E4M3 && (c.Format != Name || t.Replaces != "")
	if isNewFP8 || !slices.Contains(typeNames, data.Type.Name) || !fillsBlocks(r.shape, data.Type) {
		data, err = widened(t)
		if err != nil {
			return r, err
		}
	}
	r.typeID, r.data = uint32(slices.Index(typeNames, data.Type.Name)), data.Blob
	return r, nil
}

// storedShape returns the shape to put in the table so that a reader shows t's own.
func storedShape(t *tensor.Tensor, metadata meta.Map) ([]int64, error) {
	asStored, err := shapeFrom(t.Attrs.Get(attrStoredShape), t.Elements())
	if err != nil {
		return nil, err
	}
	candidates := [][]int64{t.Shape}
	if asStored != nil {
		candidates = [][]int64{asStored, t.Shape}
	}
	for _, shape := range candidates {
		readBack := tensor.Tensor{Name: t.Name, Shape: shape}
		if err := restoreComfyShape(&readBack, metadata); err != nil || slices.Equal(readBack.Shape, t.Shape) {
			return shape, err
		}
	}
	return nil, fmt.Errorf("tensor %q has shape %v, but the key comfy.gguf.orig_shape.%[1]s gives it another; "+
		"change or remove that key", t.Name, t.Shape)
}

// widened returns the values of a tensor that GGUF cannot store as it is, in a type that holds them all.
func widened(t *tensor.Tensor) (tensor.Data, error) {
	values, err := t.Values()
	if err != nil {
		return values, err
	}
	switch values.Type {
	case codec.F32:
		return values, nil
	case codec.Boolean:
		return tensor.Data{Type: codec.I8, Blob: values.Blob}, nil
	case codec.U8:
		return zeroExtended(values, codec.I16), nil
	case codec.U16:
		return zeroExtended(values, codec.I32), nil
	case codec.U32:
		return zeroExtended(values, codec.I64), nil
	}
	return values, fmt.Errorf("tensor %q is %s, and no GGUF type holds all such values; leave it out with --drop",
		t.Name, values.Type.Name)
}

// zeroExtended returns unsigned values in the signed type of twice their width.
func zeroExtended(values tensor.Data, to *codec.Type) tensor.Data {
	width := values.Type.BlockBytes
	fill := func(dst []byte, first int64, in *blob.Loans) error {
		src, err := in.Get(values.Blob, first*int64(width), len(dst)/2)
		if err != nil {
			return err
		}
		clear(dst)
		for i, b := range src {
			dst[i+i&^(width-1)] = b
		}
		return nil
	}
	return tensor.Data{Type: to, Blob: blob.Computed(2*values.Size(), to.BlockBytes, fill)}
}
