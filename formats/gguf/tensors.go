package gguf

import (
	"cmp"
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/byteorder"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

func typeOf(id uint32) (*codec.Type, bool) {
	if id >= uint32(len(typeNames)) {
		return nil, false
	}
	return codec.ByName(typeNames[id])
}

// fillsBlocks reports whether each row is a whole number of blocks.
func fillsBlocks(shape []int64, typ *codec.Type) bool {
	return typ.BlockLen == 1 || len(shape) > 0 && shape[len(shape)-1]%int64(typ.BlockLen) == 0
}

// foreignTypes returns the ids that a fork of ggml has used for a layout of its own. No field
// says who wrote a file, but such a tensor does not fill the room up to the next one.
func foreignTypes(shards []*header) map[uint32]bool {
	foreign, fillsRoom := map[uint32]bool{}, map[uint32]bool{}
	leavesRoomAtEnd := false
	for _, h := range shards {
		for _, e := range h.table {
			typ, known := typeOf(e.typeID)
			if !known || e.typeID < firstContestedID || e.elements == 0 {
				continue
			}
			end := e.offset + whole.RoundUp(typ.Size(e.elements), h.alignment)
			switch {
			case e.next == 0:
				leavesRoomAtEnd = leavesRoomAtEnd || e.typeID == idFP8 && h.dataStart+end < h.in.Size()
			case fillsBlocks(e.shape, typ) && end == e.next:
				fillsRoom[e.typeID] = true
			default:
				foreign[e.typeID] = true
			}
		}
	}
	// Room after a file's last tensor may be trailing bytes, if another tensor shows the type to be ggml's.
	foreign[idFP8] = foreign[idFP8] || leavesRoomAtEnd && !fillsRoom[idFP8]
	return foreign
}

func (h *header) tensors(foreign map[uint32]bool) ([]*tensor.Tensor, error) {
	tensors := make([]*tensor.Tensor, len(h.table))
	unknown := unknownTypes{}
	for i := range h.table {
		e := &h.table[i]
		var err error
		if typ, known := typeOf(e.typeID); known && !foreign[e.typeID] {
			tensors[i], err = h.knownTensor(e, typ)
		} else {
			tensors[i], err = h.unknownTensor(e, unknown)
		}
		if err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

func (h *header) storedBytes(e *tableEntry) (blob.Blob, error) {
	if e.size == 0 { // an empty tensor may point at the end of the file, or past its missing padding
		return blob.Zeros(0), nil
	}
	start := h.dataStart + e.offset
	if start+e.size > h.in.Size() {
		return nil, blob.Truncated(fmt.Sprintf("tensor %.100q", e.name), start+e.size, h.in.Size())
	}
	return blob.Slice(h.in.Blob, start, e.size), nil
}

// maxUnknownTypes is far more ids than ggml and its forks have.
const maxUnknownTypes = 1 << 12

// unknownTypes holds a pattern for each id. Its tensors share the reason and the attributes, which
// weigh more than the rest of one.
type unknownTypes map[uint32]*tensor.Tensor

func (u unknownTypes) pattern(id uint32) (*tensor.Tensor, error) {
	if u[id] != nil {
		return u[id], nil
	}
	if len(u) == maxUnknownTypes {
		return nil, fmt.Errorf("the tensors have more unknown types than the limit of %d", maxUnknownTypes)
	}
	u[id] = tensor.Opaque("", "", nil, nil, fmt.Errorf("type id %d is retired, or belongs to a fork of ggml", id))
	u[id].Attrs.Set(attrTypeID, meta.Of(id))
	return u[id], nil
}

// unknownTensor takes all the room up to the next tensor or the end of the file.
func (h *header) unknownTensor(e *tableEntry, unknown unknownTypes) (*tensor.Tensor, error) {
	if e.elements > 0 {
		e.size = max(cmp.Or(e.next, h.in.Size()-h.dataStart)-e.offset, 1)
	}
	raw, err := h.storedBytes(e)
	if err != nil {
		return nil, err
	}
	pattern, err := unknown.pattern(e.typeID)
	if err != nil {
		return nil, err
	}
	t := pattern.Renamed(e.name)
	t.Shape, t.Raw = e.shape, raw
	if h.bigEndian {
		t.Layout = tensor.LayoutBigEndian
	}
	return t, nil
}

func (h *header) knownTensor(e *tableEntry, typ *codec.Type) (*tensor.Tensor, error) {
	if !fillsBlocks(e.shape, typ) {
		return nil, fmt.Errorf("tensor %.100q has shape %v, but the rows of %s must be a multiple of its block of %d",
			e.name, e.shape, typ.Name, typ.BlockLen)
	}
	e.size = typ.Size(e.elements)
	raw, err := h.storedBytes(e)
	if err != nil {
		return nil, err
	}
	t := tensor.New(e.name, typ, e.shape, raw)
	if !h.bigEndian {
		return t, nil
	}
	scales, settled := swappedScales[typ.Name]
	switch {
	case typ.BlockBytes == 1, settled && len(scales) == 0:
		return t, nil
	case typ.BlockLen == 1:
		t.DecodeFrom(typ, byteorder.Swap(typ, raw))
	case settled:
		t.DecodeFrom(typ, byteorder.SwapFields(raw, typ.BlockBytes, 2, scales...))
	default:
		t = t.WithoutValues(fmt.Errorf("no big-endian layout is settled for %s", typ.Name))
	}
	t.Layout = tensor.LayoutBigEndian
	return t, nil
}

// checkExtents reports overlaps, and weighs the bytes that belong to no tensor. It needs the entries'
// sizes and reorders them, so it comes after [header.tensors].
func (h *header) checkExtents() (oddities []string, err error) {
	slices.SortStableFunc(h.table, func(a, b tableEntry) int { return cmp.Compare(a.offset, b.offset) })
	leftovers := diagnose.Leftovers{File: h.in.Blob, Starts: hasMagic}
	end, endsLast := h.tableEnd, ""
	var overlaps diagnose.Repeated
	for _, e := range h.table {
		if e.size == 0 {
			continue
		}
		start := h.dataStart + e.offset
		if start < end {
			overlaps.Addf("tensor %.100q overlaps tensor %.100q", e.name, endsLast)
		}
		leftovers.Gap(start - whole.RoundUp(end, h.alignment))
		if start+e.size > end {
			end, endsLast = start+e.size, e.name
		}
	}
	trailing, err := leftovers.Check(end, whole.RoundUp(end, h.alignment))
	return append(overlaps.Oddities("overlaps"), trailing...), err
}
