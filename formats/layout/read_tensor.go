package layout

import (
	"fmt"
	"slices"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/numpy"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// builtFromParts returns the format that puts tensors of a type together from their parts, if any does.
func builtFromParts(dtype string) (formats.Format, bool) {
	for _, format := range formats.All() {
		if format.FromParts != nil && format.PartsDType == dtype {
			return format, true
		}
	}
	return formats.Format{}, false
}

// tensor also returns the oddities of the entry's file.
func (r reader) tensor(e entry) (t *tensor.Tensor, oddities []string, err error) {
	_, suffix := splitSuffix(e.file)
	if e.shape == nil && suffix != NPYSuffix {
		return nil, nil, fmt.Errorf(`%s has no shape; give tensor %q a "shape" in %s`, e.file, e.name, IndexName)
	}
	if suffix == PartsSuffix {
		t, err = r.fromParts(e)
	} else {
		var in source.Input
		in, err = source.OpenAmong(r.folder, e.file, r.files)
		if err != nil {
			return nil, nil, err
		}
		if typ, ok := typeOfSuffix(suffix); ok {
			t, err = plain(e, typ, in.Blob)
		} else if suffix == RawSuffix {
			t, err = fromRaw(e, in.Blob)
		} else {
			t, oddities, err = fromNPY(e, in)
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", e.file, err)
	}
	if t.Attrs.Len() == 0 {
		t.Attrs = e.attrs
	}
	return t.InPlaceOf(e.dtype), oddities, nil
}

func fromNPY(e entry, in source.Input) (*tensor.Tensor, []string, error) {
	c, err := numpy.ParseNPY(in)
	if err != nil {
		return nil, nil, err
	}
	if len(c.Tensors) != 1 {
		return nil, nil, fmt.Errorf("it holds %d arrays, not one", len(c.Tensors))
	}
	t := c.Tensors[0]
	if e.shape != nil && !slices.Equal(e.shape, t.Shape) {
		return nil, nil, fmt.Errorf("it has shape %v, but %s gives %v; if the array is right, change the shape there",
			t.Shape, IndexName, e.shape)
	}
	return t.Renamed(e.name), c.Oddities, nil
}

func plain(e entry, typ *codec.Type, data blob.Blob) (*tensor.Tensor, error) {
	t := tensor.New(e.name, typ, e.shape, data)
	if typ.Class == codec.Quantized && t.Elements()%int64(typ.BlockLen) != 0 {
		return nil, fmt.Errorf("shape %v does not fill whole blocks of %s, which hold %d values; "+
			"correct its line in %s", e.shape, typ.Name, typ.BlockLen, IndexName)
	}
	if want := typ.Size(t.Elements()); data.Size() != want {
		return nil, fmt.Errorf("its size is %d bytes, but shape %v in %s takes %d; "+
			"copy it again, or correct its suffix or its line in %s",
			data.Size(), e.shape, typ.Name, want, IndexName)
	}
	return t, nil
}

func fromRaw(e entry, raw blob.Blob) (*tensor.Tensor, error) {
	_, hasParts := builtFromParts(e.dtype)
	if e.incomplete || hasParts {
		instead := "its values, such as NAME.npy"
		if hasParts {
			instead += ", or NAME.parts"
		}
		return nil, fmt.Errorf("these stored bytes are not complete (raw_is_complete is false): "+
			"they do not determine the values; in their place, copy %s, or remove the tensor", instead)
	}
	if typ, ok := codec.ByName(e.dtype); ok {
		return plain(e, typ, raw)
	}
	for _, format := range formats.All() {
		if format.FromRaw == nil {
			continue
		}
		if t, ok, err := format.FromRaw(e.name, e.dtype, e.shape, raw); ok {
			return t, err
		}
	}
	if e.storedBytes != nil && *e.storedBytes != raw.Size() {
		return nil, fmt.Errorf("its size is %d bytes, but its stored_bytes in %s is %d; copy it again",
			raw.Size(), IndexName, *e.storedBytes)
	}
	return tensor.Opaque(e.name, e.dtype, e.shape, raw,
		fmt.Errorf(`its "dtype" in %s, %q, is no type that modelfs decodes`, IndexName, e.dtype)), nil
}

func (r reader) fromParts(e entry) (*tensor.Tensor, error) {
	format, hasParts := builtFromParts(e.dtype)
	if !hasParts || r.isParts {
		return nil, fmt.Errorf("a tensor of dtype %.40q cannot be put together from its parts; "+
			"in their place, copy its values or its .raw", e.dtype)
	}
	in, err := r.folder.Open(e.file + "/" + IndexName)
	if err != nil {
		return nil, err
	}
	r.folder, r.isParts = in.Siblings, true
	index, err := r.index()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, part := range index.tensors {
		names = append(names, part.file)
	}
	parts, err := r.container(index, newListing(names))
	if err != nil {
		return nil, err
	}
	return format.FromParts(e.name, e.shape, parts)
}
