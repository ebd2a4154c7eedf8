package ops_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/x448/float16"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// noise returns a tensor whose bytes are below 0x38, so that any float in them is a small number.
func noise(random *rand.Rand, typeName string, shape ...int64) *tensor.Tensor {
	typ, _ := codec.ByName(typeName)
	stored := make(blob.Bytes, typ.Size(must(tensor.CheckShape(shape))))
	for i := range stored {
		stored[i] = byte(random.IntN(0x38))
	}
	return tensor.New("w", typ, shape, stored)
}

// scaled returns a weight that is stored as t's bytes and a scale.
func scaled(t *tensor.Tensor, scale float32) *tensor.Tensor {
	values := floatsOf(t)
	for i := range values {
		values[i] *= scale
	}
	weight := t.Renamed(t.Name).DecodeFrom(codec.F32, blob.Bytes(codec.Bytes(values)))
	weight.Layout = "scaled"
	weight.Extra = []blob.Blob{blob.Bytes(codec.Bytes([]float32{scale}))}
	return weight
}

func floatsOf(t *tensor.Tensor) []float32 {
	return codec.Floats(slices.Clone(must(blob.ReadAll(must(t.As(codec.F32))))))
}

// An array is a tensor's values, to be looked up by index.
type array struct {
	shape  []int64
	values []float32
}

func arrayOf(t *tensor.Tensor) array { return array{t.Shape, floatsOf(t)} }

func (a array) at(index []int64) float32 {
	var position int64
	for axis, length := range a.shape {
		position = position*length + index[axis]
	}
	return a.values[position]
}

// check requires a valid tensor of that shape, with the value that want gives for each index.
func check(t *testing.T, what string, got *tensor.Tensor, shape []int64, want func(index []int64) float32) {
	t.Helper()
	_, err := tensor.NewContainer(tensor.Container{Tensors: []*tensor.Tensor{got}})
	if err != nil || !slices.Equal(got.Shape, shape) {
		t.Fatalf("%s: the shape is %v, want %v (error: %v)", what, got.Shape, shape, err)
	}
	values := floatsOf(got)
	half := int64(len(values) / 2)
	tail := blob.Slice(must(got.As(codec.F32)), 4*half, 4*(int64(len(values))-half))
	if !must(blob.Equal(tail, blob.Bytes(codec.Bytes(values[half:])))) {
		t.Fatalf("%s: a read from the middle gives other values", what)
	}
	index := make([]int64, len(shape))
	for position, value := range values {
		rest := int64(position)
		for axis, length := range slices.Backward(shape) {
			index[axis] = rest % length
			rest /= length
		}
		if expected := want(index); math.Float32bits(value) != math.Float32bits(expected) {
			t.Fatalf("%s: value %d is %g, want %g", what, position, value, expected)
		}
	}
}

// eachRandom tries plain, quantized and scaled tensors, with rows of whole and of broken blocks.
func eachRandom(try func(what string, random *rand.Rand, input *tensor.Tensor)) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		shape := make([]int64, 2+random.IntN(3))
		for axis := range shape {
			shape[axis] = 1 + random.Int64N(6)
		}
		shape[len(shape)-1] *= []int64{1, 16, 32}[random.IntN(3)]
		input := noise(random, []string{"F32", "BF16", "F16", "Q8_0", "Q5_1"}[random.IntN(5)], shape...)
		if random.IntN(3) == 0 {
			input = scaled(input, 3)
		}
		try(fmt.Sprintf("seed %d, %s %v", seed, input.DType, shape), random, input)
	}
}

func TestSlice(t *testing.T) {
	eachRandom(func(what string, random *rand.Rand, input *tensor.Tensor) {
		axis := random.IntN(len(input.Shape))
		stop := random.Int64N(input.Shape[axis] + 1)
		start := random.Int64N(stop + 1)
		source, shape := arrayOf(input), slices.Clone(input.Shape)
		shape[axis] = stop - start
		check(t, what, must(ops.Slice(input, axis, start, stop)), shape, func(index []int64) float32 {
			index[axis] += start
			return source.at(index)
		})
	})
}

func TestUnstack(t *testing.T) {
	eachRandom(func(what string, _ *rand.Rand, input *tensor.Tensor) {
		source, parts := arrayOf(input), must(ops.Unstack(input))
		for i := range input.Shape[0] {
			check(t, what, parts[i], input.Shape[1:], func(index []int64) float32 {
				return source.at(append([]int64{i}, index...))
			})
		}
	})
}

func TestStack(t *testing.T) {
	eachRandom(func(what string, random *rand.Rand, input *tensor.Tensor) {
		parts, sources := []*tensor.Tensor{input}, []array{arrayOf(input)}
		for range random.IntN(4) {
			part := noise(random, []string{input.DType, input.DType, "F16"}[random.IntN(3)], input.Shape...)
			parts = append(parts, part)
			sources = append(sources, arrayOf(part))
		}
		shape := append([]int64{int64(len(parts))}, input.Shape...)
		check(t, what, must(ops.Stack(parts...)), shape, func(index []int64) float32 {
			return sources[index[0]].at(index[1:])
		})
	})
}

func TestPermuteRows(t *testing.T) {
	eachRandom(func(what string, random *rand.Rand, like *tensor.Tensor) {
		outer, inner := 1+random.Int64N(3), 1+random.Int64N(4)
		shape := []int64{like.Shape[0] * outer * inner, like.Shape[len(like.Shape)-1]}
		input := noise(random, like.DType, shape...)
		source := arrayOf(input)
		check(t, what, must(ops.PermuteRows(input, outer, inner)), shape, func(index []int64) float32 {
			within := index[0] % (outer * inner)
			index[0] += within%outer*inner + within/outer - within
			return source.at(index)
		})
	})
}

func TestTranspose(t *testing.T) {
	try := func(what string, _ *rand.Rand, input *tensor.Tensor) {
		source, shape := arrayOf(input), slices.Clone(input.Shape)
		slices.Reverse(shape[len(shape)-2:])
		check(t, what, must(ops.Transpose(input)), shape, func(index []int64) float32 {
			slices.Reverse(index[len(index)-2:])
			return source.at(index)
		})
	}
	eachRandom(try)
	try("several strips", nil, noise(rand.New(rand.NewPCG(1, 2)), "Q4_K", 2, 1100, 512))
	try("no strip divides a row", nil, noise(rand.New(rand.NewPCG(1, 2)), "Q8_0", 4200, 160))
}

func TestAdd(t *testing.T) {
	eachRandom(func(what string, random *rand.Rand, input *tensor.Tensor) {
		source, term := arrayOf(input), random.Float32()
		check(t, what, must(ops.Add(input, term, codec.F32)), input.Shape, func(index []int64) float32 {
			return source.at(index) + term
		})
		check(t, what, must(ops.Add(input, term, codec.F16)), input.Shape, func(index []int64) float32 {
			return float16.Fromfloat32(source.at(index) + term).Float32()
		})
	})
}

// identity returns all that diff and hash look at.
func identity(t *tensor.Tensor) string {
	stored := [][]byte{must(blob.ReadAll(t.Raw))}
	for _, extra := range t.Extra {
		stored = append(stored, must(blob.ReadAll(extra)))
	}
	return fmt.Sprintf("%q %v %q %x", t.DType, t.Shape, t.Layout, stored)
}

// results applies every operation, with several parameters, to a tensor of 8 by 4 by 32 values or so.
func results(t, other *tensor.Tensor) []*tensor.Tensor {
	return append(must(ops.Unstack(t)), t,
		must(ops.Slice(t, 0, 0, 2)), must(ops.Slice(t, 0, 1, 3)), must(ops.Slice(t, 1, 0, 2)),
		must(ops.PermuteRows(t, 2, 2)), must(ops.PermuteRows(t, 2, t.Shape[0]/2)),
		must(ops.Transpose(t)), must(ops.Transpose(must(ops.Add(t, 1, codec.F32)))),
		must(ops.Add(t, 1, codec.F32)), must(ops.Add(t, -1, codec.F32)), must(ops.Add(t, 1, codec.BF16)),
		must(ops.Stack(t, other)), must(ops.Stack(other, t)), must(ops.Stack(t, t)),
	)
}

func TestDifferentValuesHaveDifferentIdentities(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	byIdentity := map[string]*tensor.Tensor{}
	for _, typeName := range []string{"F16", "Q8_0"} {
		plain, other := noise(random, typeName, 8, 4, 32), noise(random, typeName, 8, 4, 32)
		reshaped := plain.Renamed(plain.Name)
		reshaped.Shape = []int64{4, 8, 32}
		relaid := scaled(plain, 5)
		relaid.Layout, relaid.Extra = "divided", scaled(plain, 2).Extra
		all := slices.Concat(
			results(plain, other), results(other, plain), results(reshaped, reshaped), results(relaid, other),
			results(scaled(plain, 2), scaled(other, 2)), results(scaled(plain, 3), scaled(other, 2)),
			results(scaled(plain, 2), scaled(other, 3)), results(scaled(plain, 2), other),
			results(scaled(reshaped, 2), reshaped), results(plain, scaled(other, 2)),
		)
		for _, result := range all {
			twin, seen := byIdentity[identity(result)]
			if seen && !slices.Equal(floatsOf(twin), floatsOf(result)) {
				t.Errorf("two different tensors are both %s %v %q", result.DType, result.Shape, result.Layout)
			}
			byIdentity[identity(result)] = result
		}
	}
}

// diff compares equal bytes without decoding them, and shows the stored type.
func TestStoredTypeIsKept(t *testing.T) {
	plain := noise(rand.New(rand.NewPCG(5, 6)), "Q8_0", 4, 32)
	rows := must(ops.Slice(plain, 0, 1, 3))
	if identity(rows) != identity(tensor.New("w", must(plain.Data()).Type, rows.Shape, blob.Slice(plain.Raw, 34, 68))) {
		t.Errorf("rows of whole blocks are %s %q, not the stored bytes", rows.DType, rows.Layout)
	}
	if columns := must(ops.Transpose(plain)); columns.DType != "Q8_0" || columns.RawIsComplete() {
		t.Errorf("the transpose is %s %q", columns.DType, columns.Layout)
	}
}

func TestUndecodableTensors(t *testing.T) {
	opaque := tensor.Opaque("w", "F6_E2M3", []int64{4, 4}, blob.Zeros(12), errors.New("no decoder"))
	unknown := ops.Unknown(opaque, "transposed", opaque.Shape)
	if _, err := unknown.Data(); err == nil || identity(unknown) == identity(opaque) {
		t.Errorf("got the layout %q and the error %v", unknown.Layout, err)
	}
}

func TestUnfitInputs(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	matrix, vector := noise(random, "F32", 6, 4), noise(random, "F32", 4)
	opaque := tensor.Opaque("w", "", []int64{6, 4}, blob.Zeros(12), errors.New("no decoder"))
	failure := func(_ any, err error) error { return err }
	for i, c := range []struct {
		err  error
		want string
	}{
		{failure(ops.Slice(matrix, 2, 0, 1)), "along axis 2"},
		{failure(ops.Slice(matrix, 1, 2, 5)), "2:5"},
		{failure(ops.Slice(matrix, 1, 3, 2)), "3:2"},
		{failure(ops.Slice(matrix, 1, -1, 2)), "-1:2"},
		{failure(ops.Unstack(noise(random, "F32"))), "along axis 0"},
		{failure(ops.Unstack(noise(random, "F32", 0, 4))), "along axis 0"},
		{failure(ops.Stack(matrix, vector)), "differ in shape"},
		{failure(ops.PermuteRows(matrix, 2, 2)), "do not divide"},
		{failure(ops.PermuteRows(matrix, 2, 0)), "do not divide"},
		{failure(ops.PermuteRows(matrix, 1<<32, 1<<32)), "do not divide"},
		{failure(ops.Transpose(vector)), "no matrix"},
		{failure(ops.Slice(opaque, 0, 0, 1)), "no decoder"},
		{failure(ops.Stack(matrix, opaque)), "no decoder"},
		{failure(ops.Transpose(opaque)), "no decoder"},
		{failure(ops.Add(opaque, 1, codec.F32)), "no decoder"},
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.want) {
			t.Errorf("case %d: got %v, want %q", i, c.err, c.want)
		}
	}
}
