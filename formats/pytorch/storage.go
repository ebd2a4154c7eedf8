package pytorch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/pickle"
)

// An elemType is a torch dtype. Its size is 0 if that is unknown, and typ is nil if it cannot be decoded.
type elemType struct {
	name  string
	bytes int64
	typ   *codec.Type
}

// typeNamed returns the type of a dtype or a storage class, or nil.
// The storages of quantized tensors are shown as the integers that they hold.
func typeNamed(name string) *codec.Type {
	switch name {
	case "float32", "FloatStorage":
		return codec.F32
	case "bfloat16", "BFloat16Storage":
		return codec.BF16
	case "float16", "HalfStorage":
		return codec.F16
	case "float64", "DoubleStorage":
		return codec.F64
	case "int64", "LongStorage":
		return codec.I64
	case "int32", "IntStorage", "QInt32Storage":
		return codec.I32
	case "int16", "ShortStorage":
		return codec.I16
	case "int8", "CharStorage", "QInt8Storage":
		return codec.I8
	case "uint8", "ByteStorage", "UntypedStorage", "QUInt8Storage", "QUInt4x2Storage", "QUInt2x4Storage":
		return codec.U8
	case "bool", "BoolStorage":
		return codec.Boolean
	case "complex64", "ComplexFloatStorage":
		return codec.C64
	case "complex128", "ComplexDoubleStorage":
		return codec.C128
	case "uint16":
		return codec.U16
	case "uint32":
		return codec.U32
	case "uint64":
		return codec.U64
	case "float8_e4m3fn":
		return codec.F8E4M3
	case "float8_e5m2":
		return codec.F8E5M2
	case "float8_e4m3fnuz":
		return codec.F8E4M3FNUZ
	case "float8_e5m2fnuz":
		return codec.F8E5M2FNUZ
	case "float8_e8m0fnu":
		return codec.F8E8M0
	case "float4_e2m1fn_x2":
		return codec.F4
	}
	return nil
}

// elemTypeOf takes a dtype or a storage class, such as torch.uint16 or torch.cuda.FloatStorage.
func elemTypeOf(class any) elemType {
	global, _ := class.(pickle.Global)
	name := lastName(global)
	if typ := typeNamed(name); typ != nil {
		return elemType{typ.Name, int64(typ.BlockBytes), typ}
	}
	switch name {
	case "complex32":
		return elemType{name: "C32", bytes: 4}
	case "bits16":
		return elemType{name: "BITS16", bytes: 2}
	case "bits8", "bits4x2", "bits2x4", "bits1x8":
		return elemType{name: strings.ToUpper(name), bytes: 1}
	}
	return elemType{name: strings.ToUpper(name)}
}

// A storageID is the persistent id ("storage", class, key, device, count[, view]).
type storageID struct {
	elem elemType
	key  string
	// The storage is count elements from first, which is 0 but in views from before PyTorch 0.4.
	first, count int64
}

func parseStorageID(reference *pickle.Reference) (id storageID, ok bool) {
	fields := tupleOf(reference.ID)
	if fields.at(0) != "storage" {
		return id, false
	}
	id.elem = elemTypeOf(fields.at(1))
	id.key, ok = fields.at(2).(string)
	id.count = fields.natural(4)
	if view := tupleOf(fields.at(5)); view != nil {
		id.first, id.count = view.natural(1), view.natural(2)
	}
	return id, ok && id.first >= 0 && id.count >= 0
}

// A storage is all the bytes that are kept under one key.
type storage struct {
	blob.Blob
	compressed, bigEndian bool
	// used holds the stretches that tensors read without a gap.
	used []stretch
}

type stretch struct{ start, end int64 }

// part returns the bytes that an id stands for.
func (s *storage) part(id storageID) (blob.Blob, error) {
	if id.elem.bytes == 0 {
		return s.Blob, nil
	}
	if held := s.Size() / id.elem.bytes; id.first > held || id.count > held-id.first {
		return nil, fmt.Errorf("%w: the storage %.40q should have %d elements, but has %d",
			blob.ErrTruncated, id.key, id.count, held)
	}
	return blob.Slice(s.Blob, id.first*id.elem.bytes, id.count*id.elem.bytes), nil
}

// usedBytes returns how much of the storage is sure to be read when all its tensors are.
func (s *storage) usedBytes() (total int64) {
	slices.SortFunc(s.used, func(a, b stretch) int { return cmp.Compare(a.start, b.start) })
	var reached int64
	for _, used := range s.used {
		total += max(used.end-max(used.start, reached), 0)
		reached = max(reached, used.end)
	}
	return total
}
