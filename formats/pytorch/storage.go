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

func plain(typ *codec.Type) elemType { return elemType{typ.Name, int64(typ.BlockBytes), typ} }

// elemTypes has each type under the name of its dtype, and of its storage class if it has one.
// The storages of quantized tensors are shown as the integers that they hold.
var elemTypes = []struct {
	dtype, storage string
	typ            *codec.Type
}{
	{"float32", "Float", codec.F32},
	{"bfloat16", "BFloat16", codec.BF16},
	{"float16", "Half", codec.F16},
	{"float64", "Double", codec.F64},
	{"int64", "Long", codec.I64},
	{"int32", "Int", codec.I32},
	{"int16", "Short", codec.I16},
	{"int8", "Char", codec.I8},
	{"uint8", "Byte", codec.U8},
	{"bool", "Bool", codec.Boolean},
	{"complex64", "ComplexFloat", codec.C64},
	{"complex128", "ComplexDouble", codec.C128},
	{dtype: "uint16", typ: codec.U16},
	{dtype: "uint32", typ: codec.U32},
	{dtype: "uint64", typ: codec.U64},
	{dtype: "float8_e4m3fn", typ: codec.F8E4M3},
	{dtype: "float8_e5m2", typ: codec.F8E5M2},
	{dtype: "float8_e4m3fnuz", typ: codec.F8E4M3FNUZ},
	{dtype: "float8_e5m2fnuz", typ: codec.F8E5M2FNUZ},
	{dtype: "float8_e8m0fnu", typ: codec.F8E8M0},
	{dtype: "float4_e2m1fn_x2", typ: codec.F4},
	{storage: "Untyped", typ: codec.U8},
	{storage: "QInt8", typ: codec.I8},
	{storage: "QUInt8", typ: codec.U8},
	{storage: "QInt32", typ: codec.I32},
	{storage: "QUInt4x2", typ: codec.U8},
	{storage: "QUInt2x4", typ: codec.U8},
}

// elemTypeOf takes a dtype or a storage class, such as torch.uint16 or torch.cuda.FloatStorage.
func elemTypeOf(class any) elemType {
	global, _ := class.(pickle.Global)
	name := lastName(global)
	stem, isStorage := strings.CutSuffix(name, "Storage")
	for _, row := range elemTypes {
		if stem != "" && (row.dtype == name || isStorage && row.storage == stem) {
			return plain(row.typ)
		}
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

// A locator returns the storage of a key.
type locator func(key string) (*storage, error)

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
