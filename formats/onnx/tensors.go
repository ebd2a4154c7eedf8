package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"modelfs/formats/blob"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/internal/scan"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// listedValues returns the tensor that a Constant spells out in its attribute, or nil.
func (a *attribute) listedValues() *tensorProto {
	t := &tensorProto{isList: strings.HasSuffix(a.name, "s")}
	switch a.name {
	case "value_float":
		t.dataType, t.raw = typeFloat, blob.Bytes(protowire.AppendFixed32(nil, uint32(a.float)))
	case "value_int":
		t.dataType, t.raw = typeInt64, blob.Bytes(protowire.AppendFixed64(nil, a.int))
	case "value_floats":
		t.dataType, t.typed[tensorFloatData] = typeFloat, &a.floats
	case "value_ints":
		t.dataType, t.typed[tensorInt64Data] = typeInt64, &a.ints
	case "value_strings":
		t.dataType, t.strings = typeString, a.strings
	default:
		return nil
	}
	return t
}

func (p *tensorProto) tensor(name string, siblings source.Store) (*tensor.Tensor, error) {
	if p.dataType >= uint64(len(elemTypes)) || elemTypes[p.dataType].typ == nil {
		return p.opaque(name, siblings)
	}
	elem := elemTypes[p.dataType]
	shape, err := p.shape(elem)
	if err != nil {
		return nil, err
	}
	elements, err := tensor.CheckShape(shape)
	if err != nil {
		return nil, err
	}
	size := elem.size(elements)
	raw := p.raw
	switch {
	case p.external:
		raw, err = p.externalData(siblings, size)
	case raw != nil:
	case wireOf(elem.field) == protowire.VarintType:
		raw, err = varints(elem.typ.BlockBytes).Decode(p.typedData(elem.field), size)
	default:
		raw = p.typedData(elem.field)
	}
	if err != nil {
		return nil, err
	}
	t := tensor.New(name, elem.typ, shape, raw)
	t.DType = cmp.Or(elem.name, t.DType)
	if raw.Size() != size {
		return nil, fmt.Errorf("it has %d bytes, but shape %v in %s takes %d", raw.Size(), shape, t.DType, size)
	}
	if elem.bits > 0 {
		t.DecodeFrom(elem.typ, elem.widen(raw, elements))
	}
	return t, nil
}

func (p *tensorProto) typedData(field protowire.Number) blob.Blob {
	return existing(&p.typed[field]).all()
}

func (p *tensorProto) shape(elem elemType) ([]int64, error) {
	if !p.isList {
		return p.dims, nil
	}
	data := p.typedData(elem.field)
	if wireOf(elem.field) != protowire.VarintType {
		return []int64{data.Size() / int64(elem.typ.BlockBytes)}, nil
	}
	// Nothing but the varints says how many they are.
	var count int64
	c := scan.NewCursor(data, 0)
	for c.Left() > 0 && c.Err() == nil {
		count += int64(^c.U8() >> 7)
	}
	return []int64{count}, c.Err()
}

// opaque returns a tensor of an unknown type, with whatever it has for data.
func (p *tensorProto) opaque(name string, siblings source.Store) (t *tensor.Tensor, err error) {
	raw, layout := p.raw, fmt.Sprint("data type ", p.dataType)
	if p.external {
		raw, err = p.externalData(siblings, toEnd)
	} else if raw == nil {
		var fields []blob.Blob
		for field, numbers := range p.typed {
			if numbers != nil {
				data := numbers.all()
				fields = append(fields, data)
				layout = fmt.Sprintf("%s, %d bytes of field %d", layout, data.Size(), field)
			}
		}
		raw = blob.Concat(fields...)
	}
	t = tensor.Opaque(name, "", p.dims, raw, fmt.Errorf("modelfs decodes no ONNX data type %d", p.dataType))
	t.Layout = layout
	return t, err
}

// checkDownloaded refuses a Git LFS pointer or a web page, which may well be long enough for a small tensor.
func checkDownloaded(file blob.Blob) error {
	const maxStandInBytes, enoughToTell = 1 << 20, 64
	if file.Size() > maxStandInBytes {
		return nil
	}
	head, err := blob.ReadUpTo(file, 0, enoughToTell)
	return cmp.Or(err, diagnose.StandIn(head))
}

// toEnd stands for a size that is not known.
const toEnd = -1

// externalData returns the tensor's range of another file, which is size bytes unless it says otherwise.
func (p *tensorProto) externalData(siblings source.Store, size int64) (blob.Blob, error) {
	offset, offsetErr := strconv.ParseUint(cmp.Or(p.offset, "0"), 10, 62)
	length, lengthErr := strconv.ParseUint(cmp.Or(p.length, "0"), 10, 62)
	if p.location == "" || offsetErr != nil || lengthErr != nil {
		return nil, fmt.Errorf("its external data has the invalid location %.100q, offset %.30q or length %.30q",
			p.location, p.offset, p.length)
	}
	file, err := siblings.Open(p.location)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("external data: %w; put that file beside the model", err)
	}
	if err != nil {
		return nil, fmt.Errorf("external data: %w", err)
	}
	if err := checkDownloaded(file); err != nil {
		return nil, fmt.Errorf("external data: %s: %w", p.location, err)
	}
	start := int64(offset)
	if length > 0 {
		size = int64(length)
	} else if size == toEnd {
		size = max(file.Size()-start, 0)
	}
	if start > file.Size()-size {
		return nil, fmt.Errorf("external data: %s: %w",
			p.location, blob.Truncated("the tensor", start+size, file.Size()))
	}
	return blob.Slice(file.Blob, start, size), nil
}
