package grouped

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
	"modelfs/formats/onnx"
	"modelfs/formats/tensor"
	"modelfs/internal/once"
	"modelfs/internal/whole"
)

// quantizedSuffix is what ONNX Runtime's quantizers add to the name of a float tensor.
var quantizedSuffix = once.Regexp(`(_quantized|(_DQ)?_Q[248])$`)

// GroupONNX joins the codes that a graph dequantizes with their scales and zero points. A weight
// has the name and the shape that it has in the float model.
func GroupONNX(c *tensor.Container) (*tensor.Container, error) {
	var layers []onnxLayer
	users := map[string]int{}
	for _, t := range c.Tensors {
		if q, ok := onnx.QuantizationOf(t); ok && mayHoldCodes(t) && t.Elements() > 0 {
			layers = append(layers, onnxLayer{c, t, q})
			users[t.Name]++
			users[q.Scale]++
			users[q.ZeroPoint]++
		}
	}
	var weights []*tensor.Tensor
	named := map[string]bool{}
	for _, l := range layers {
		weight, err := attempt(onnxLayer.join, l)
		if err != nil {
			weights = append(weights, undecoded(l.codes, err))
			continue
		}
		// A scale or zero point that several weights share stays a tensor of its own.
		weight.Members = slices.DeleteFunc(weight.Members, func(t *tensor.Tensor) bool {
			return t != l.codes && users[t.Name] > 1
		})
		original := quantizedSuffix().ReplaceAllString(weight.Name, "")
		if _, exists := c.Tensor(original); !exists && !named[original] && original != "" {
			weight.Name, named[original] = original, true
		}
		weights = append(weights, weight)
	}
	return c.Grouped(weights)
}

type onnxLayer struct {
	*tensor.Container
	codes *tensor.Tensor
	onnx.Quantization
}

func (l onnxLayer) join() *tensor.Tensor {
	if l.Unsupported != "" {
		refuse("%.100s is not supported", l.Unsupported)
	}
	w := &weight{name: l.codes.Name}
	scale := l.member(w, l.Scale)
	expectType(scale, scaleTypes)
	var zeros *tensor.Tensor
	if l.ZeroPoint != "" {
		zeros = l.member(w, l.ZeroPoint)
	}
	if l.Bits != 0 {
		l.readNBits(w, scale, zeros)
	} else {
		l.readLinear(w, scale, zeros)
	}
	joined := w.tensor(l.codes)
	parts := tensor.Container{Format: l.Format, Version: l.Version}
	for i, member := range joined.Members {
		parts.Tensors = append(parts.Tensors, member.Renamed([]string{"codes", "scale", "zero_point"}[i]))
	}
	joined.Parts, _ = tensor.NewContainer(parts) // the members have passed the same checks
	return joined
}

func (l onnxLayer) member(w *weight, name string) *tensor.Tensor {
	t, ok := l.Tensor(name)
	if !ok {
		refuse("it needs %q, which is %w", name, errAbsent)
	}
	if t == l.codes || slices.Contains(w.others, t) {
		refuse("%q is two of its parts at once", name)
	}
	w.others = append(w.others, t)
	return t
}

var onnxCodeTypes = slices.Concat([]string{"I8", "U8", "I16", "U16", "I32", "I4", "U4", "I2", "U2"}, smallFloats)

// readLinear reads what DequantizeLinear does, and the operators that include it.
func (l onnxLayer) readLinear(w *weight, scale, zeros *tensor.Tensor) {
	expectType(l.codes, onnxCodeTypes)
	by := scaling{scales: numbers(scale)}
	if zeros != nil {
		expectType(zeros, onnxCodeTypes)
		if zeros.Elements() != scale.Elements() {
			refuse("%q has shape %v, but its scale has %v", zeros.Name, zeros.Shape, scale.Shape)
		}
		by.zeros = numbers(zeros)
	}
	g, axis := l.linearGrid(scale)
	w.dtype, w.shape = dtypeScaled+l.codes.DType, l.codes.Shape
	w.layout, w.values = fmt.Sprintf(layoutONNX, axis, l.BlockSize), scaled(numbers(l.codes), g, by)
}

// linearGrid also returns the axis, counted from the first. That of one scale for all values is 0.
func (l onnxLayer) linearGrid(scale *tensor.Tensor) (grid, int64) {
	shape, count := l.codes.Shape, l.codes.Elements()
	if scale.Elements() == 1 {
		return runsOf(count, count), 0
	}
	rank := int64(len(shape))
	if l.Axis < -rank || l.Axis >= rank || l.BlockSize < 0 {
		refuse("its shape %v has no axis %d with blocks of %d", shape, l.Axis, l.BlockSize)
	}
	axis := (l.Axis + rank) % rank
	inner, _ := tensor.CheckShape(shape[axis+1:])
	length := shape[axis]
	outer := count / inner / length
	if l.BlockSize == 0 {
		expect(scale, scaleTypes, length)
		return grid{1, outer, length * inner, outer, inner}, axis
	}
	block, blocks := min(l.BlockSize, length), slices.Clone(shape)
	blocks[axis] = whole.DivideUp(length, block)
	expect(scale, scaleTypes, blocks...)
	if inner == 1 {
		return grid{1, outer, length, 1, block}, axis
	}
	return grid{outer, length, inner, block, 1}, axis
}

// readNBits reads MatMulNBits. It stores a row for each output, where MatMul has a column.
func (l onnxLayer) readNBits(w *weight, scale, zeros *tensor.Tensor) {
	expectType(l.codes, octets)
	inputs, outputs, bits := l.Inputs, l.Outputs, l.Bits
	_, err := tensor.CheckShape([]int64{inputs, outputs, l.BlockSize})
	isSupported := slices.Contains([]int64{2, 4, 8}, bits) && l.BlockSize%16 == 0
	if err != nil || inputs*outputs*l.BlockSize == 0 || !isSupported {
		refuse("MatMulNBits is not supported for %d by %d values of %d bits in blocks of %d",
			inputs, outputs, bits, l.BlockSize)
	}
	blocks := whole.DivideUp(inputs, l.BlockSize)
	rowWords := wordsFor(blocks * l.BlockSize * bits)
	expectCount(l.codes, outputs*rowWords*wordBytes)
	expectCount(scale, outputs*blocks)
	byColumn := func(values blob.Blob) blob.Blob { return transposedMatrix(values, f32Bytes, outputs, blocks) }

	fields, by := vector.Fields{Bits: int(bits)}, scaling{scales: byColumn(numbers(scale))}
	switch {
	case zeros == nil:
		fields.Offset = 1 << (bits - 1)
	case zeros.DType == codec.U8.Name:
		expectCount(zeros, outputs*whole.DivideUp(blocks*bits, 8))
		by.zeros = byColumn(alongRows(stored(zeros), outputs, blocks, fields, nil))
	default:
		expectType(zeros, wideFloats)
		expectCount(zeros, outputs*blocks)
		by.zeros = byColumn(numbers(zeros))
	}
	levels := downColumns(transposedMatrix(stored(l.codes), wordBytes, outputs, rowWords), inputs, outputs, fields, nil)
	w.dtype, w.shape = fmt.Sprint(dtypeNBits, bits), []int64{inputs, outputs}
	w.layout = fmt.Sprintf(layoutNBits, bits, l.BlockSize)
	w.values = scaled(levels, blocksOf(w.shape, l.BlockSize, 1), by)
}

// expectCount is for members that some releases store flat.
func expectCount(t *tensor.Tensor, count int64) {
	if t.Elements() != count {
		refuse("%q has shape %v, which is not %d values", t.Name, t.Shape, count)
	}
}
