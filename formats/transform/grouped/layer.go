package grouped

import (
	"errors"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// The types that a member may have.
var (
	wideFloats  = []string{"F32", "F16", "BF16"}
	smallFloats = []string{"F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F4"}
	scaleTypes  = []string{"F32", "F16", "BF16", "F8_E8M0"}
	// blockScaleTypes and nvScaleTypes are for scales that are many enough to be worth shrinking.
	blockScaleTypes = []string{"F32", "F16", "BF16", "F8_E8M0", "U8"}
	nvScaleTypes    = []string{"F8_E4M3", "F32", "F16", "BF16"}
	// powersOfTwo are scales that hold an exponent alone, which many writers call U8.
	powersOfTwo = []string{"F8_E8M0", "U8"}
	words       = []string{"I32", "U32"}
	octets      = []string{"U8"}
)

var errAbsent = errors.New("not here")

const shardHint = "if this is one shard, open the model's index"

// A layer is a possible main member, seen among the tensors whose names start as its own does.
type layer struct {
	*model
	main *tensor.Tensor
	// prefix ends in a dot or is empty. role is the rest of main's name.
	prefix, role string
}

func splitName(name string) (prefix, role string) {
	dot := strings.LastIndexByte(name, '.')
	return name[:dot+1], name[dot+1:]
}

func (l layer) is(dtypes ...string) bool { return slices.Contains(dtypes, l.main.DType) }

// isLayersWeight tells the one weight of a layer from a parameter among others, such as stacked experts.
func (l layer) isLayersWeight() bool {
	return l.role == "weight" || l.role == "qweight" || l.role == "weight_packed"
}

// find returns the first of these roles that the layer has, or nil.
func (l layer) find(roles ...string) *tensor.Tensor {
	for _, role := range roles {
		if t, ok := l.Tensor(l.prefix + role); ok {
			return t
		}
	}
	return nil
}

func (l layer) has(roles ...string) bool { return l.find(roles...) != nil }

// need returns the member with this role, which must be there.
func (l layer) need(role string) *tensor.Tensor {
	member := l.find(role)
	if member == nil {
		refuse("it needs %q, which is %w; %s", l.prefix+role, errAbsent, shardHint)
	}
	return member
}

// expectType checks that a member can be read, and has one of these types.
func expectType(t *tensor.Tensor, dtypes []string) {
	if !slices.Contains(dtypes, t.DType) {
		refuse("%q is of type %s, not %s", t.Name, t.DType, strings.Join(dtypes, " or "))
	}
	_, err := t.Data()
	check(err)
}

// expect checks a member's shape as well.
func expect(t *tensor.Tensor, dtypes []string, shape ...int64) {
	if !slices.Equal(t.Shape, shape) {
		refuse("%q has shape %v, not %v", t.Name, t.Shape, shape)
	}
	expectType(t, dtypes)
}

// expectMatrices checks a member from whose shape the others' follow: a matrix, or a stack of them.
func expectMatrices(t *tensor.Tensor, dtypes []string) {
	if len(t.Shape) < 2 || t.Elements() == 0 {
		refuse("%q has shape %v, which holds no matrix", t.Name, t.Shape)
	}
	expectType(t, dtypes)
}

func expectMatrix(t *tensor.Tensor, dtypes []string) {
	if len(t.Shape) > 2 {
		refuse("%q has shape %v, but should be one matrix", t.Name, t.Shape)
	}
	expectMatrices(t, dtypes)
}

// stored returns the bytes of a member that has been checked, row-major and little-endian.
func stored(t *tensor.Tensor) blob.Blob {
	data, _ := t.Data()
	return data.Blob
}

// contents is [stored] for a member that is small, and needed at once.
func contents(t *tensor.Tensor) []byte {
	data, err := blob.ReadAll(stored(t))
	check(err)
	return data
}

// numbers returns the values of a member that has been checked, as f32.
func numbers(t *tensor.Tensor) blob.Blob {
	values, _ := t.As(codec.F32)
	return values
}

// factors is [numbers] for scales, where a byte is an exponent.
func factors(t *tensor.Tensor) blob.Blob {
	if t.DType == "U8" {
		return widened(codec.F8E8M0, stored(t))
	}
	return numbers(t)
}

func last(shape []int64) int64 { return shape[len(shape)-1] }

func withLast(shape []int64, dim int64) []int64 {
	return append(slices.Clone(shape[:len(shape)-1]), dim)
}
