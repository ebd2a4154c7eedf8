package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

// runtimeDomain has ONNX Runtime's own operators.
const runtimeDomain = "com.microsoft"

// An operand is codes that an operator reads. The numbers are those of the operator's inputs.
type operand struct {
	codes, scale, zeroPoint int
	// axis is the one that scales go by, unless an attribute says otherwise.
	axis int64
}

// scaledLater stands for the scale in an operator whose result is integers.
const scaledLater = -1

var operators = map[string][]operand{
	"DequantizeLinear":      {{0, 1, 2, 1}},
	"MatMulInteger":         {{0, scaledLater, 2, -2}, {1, scaledLater, 3, -1}},
	"ConvInteger":           {{0, scaledLater, 2, 0}, {1, scaledLater, 3, 0}},
	"QLinearMatMul":         {{0, 1, 2, -2}, {3, 4, 5, -1}},
	"QLinearConv":           {{3, 4, 5, 0}},
	"DynamicQuantizeMatMul": {{1, 2, 3, -1}},
	"MatMulIntegerToFloat":  {{0, 2, 4, -2}, {1, 3, 5, -1}},
	"MatMulNBits":           {{1, 2, 3, 0}},
}

// keepsValues reports whether an operator only picks or moves the values of its first input.
func keepsValues(opType string) bool {
	return opType == "Gather" || opType == "Transpose" || opType == "Reshape" || opType == "Identity"
}

// A scope holds the constants of a graph, by their names in it.
type scope struct {
	outer   *scope
	tensors map[string]*tensor.Tensor
}

// constant returns nil for a value that is computed.
func (s *scope) constant(name string) *tensor.Tensor {
	for ; s != nil && name != ""; s = s.outer {
		if t := s.tensors[name]; t != nil {
			return t
		}
	}
	return nil
}

// wiring finds the links around a value.
type wiring struct {
	*scope
	producer  map[string]*link
	consumers map[string][]*link
}

func newWiring(constants *scope, links []*link) wiring {
	w := wiring{constants, map[string]*link{}, map[string][]*link{}}
	for _, l := range links {
		w.producer[l.output] = l
		for _, input := range l.inputs {
			w.consumers[input] = append(w.consumers[input], l)
		}
	}
	return w
}

// markCodes gives its [Quantization] to each constant that the graph scales by constants.
func markCodes(file blob.Blob, g *graph, constants *scope) error {
	links, err := readLinks(file, g.linkFields)
	if err != nil {
		return err
	}
	w := newWiring(constants, links)
	for _, l := range links {
		for _, op := range operators[l.opType] {
			w.mark(l, op)
		}
	}
	return nil
}

func (w wiring) mark(l *link, op operand) {
	var scale *tensor.Tensor
	if op.scale == scaledLater {
		scale = w.laterScale(l, op)
	} else {
		scale = w.constant(l.input(op.scale))
	}
	zeroPoint := w.constant(l.input(op.zeroPoint))
	if scale == nil || zeroPoint == nil && l.input(op.zeroPoint) != "" {
		return
	}
	q := Quantization{Scale: scale.Name}
	if zeroPoint != nil {
		q.ZeroPoint = zeroPoint.Name
	}
	codes := w.constant(l.input(op.codes))
	switch {
	case l.opType == "MatMulNBits":
		q.describeNBits(l)
	case scale.Elements() > 1:
		q.Axis, q.BlockSize = op.axis, l.integers["block_size"]
		if axis, stated := l.integers["axis"]; stated {
			q.Axis = axis
		}
	default: // one scale holds wherever a value is moved, as the rows of an embedding are
		codes = w.origin(l.input(op.codes))
	}
	if codes != nil && codes.DType != "" { // the attributes of an unknown type are part of its digest
		q.mark(codes)
	}
}

// origin returns the constant that a value is, or is picked from.
func (w wiring) origin(name string) *tensor.Tensor {
	const maxSteps = 4
	for range maxSteps {
		if l := w.producer[name]; l != nil && keepsValues(l.opType) {
			name = l.input(0)
		}
	}
	return w.constant(name)
}

// laterScale finds an operand's scale in Mul(Cast(result), Mul(scale, scale)), which is how
// quantizers go on from a product of integers.
func (w wiring) laterScale(l *link, op operand) *tensor.Tensor {
	cast := w.onlyConsumer(l.output, "Cast")
	product := w.onlyConsumer(cast.output, "Mul")
	factor := product.input(0)
	if factor == cast.output {
		factor = product.input(1)
	}
	scales := w.producer[factor]
	if factor == "" || scales == nil || scales.opType != "Mul" {
		return nil
	}
	// The graph does not say which scale is whose, but names may.
	stem, isNamed := strings.CutSuffix(l.input(op.zeroPoint), "zero_point")
	if isNamed && slices.Contains(scales.inputs, stem+"scale") {
		return w.constant(stem + "scale")
	}
	first, second := w.constant(scales.input(0)), w.constant(scales.input(1))
	otherIsFixed := w.origin(l.input(1-op.codes)) != nil
	if otherIsFixed || first != nil && second != nil {
		return nil
	}
	return cmp.Or(first, second)
}

// onlyConsumer returns an empty link if the value has another consumer, or none.
func (w wiring) onlyConsumer(name, opType string) *link {
	if found := w.consumers[name]; name != "" && len(found) == 1 && found[0].opType == opType {
		return found[0]
	}
	return new(link)
}

func (q *Quantization) describeNBits(l *link) {
	const groupIndexInput, usualBits = 4, 4
	q.Bits, q.BlockSize = cmp.Or(l.integers["bits"], usualBits), l.integers["block_size"]
	q.Inputs, q.Outputs = l.integers["K"], l.integers["N"]
	if l.input(groupIndexInput) != "" {
		q.Unsupported = "MatMulNBits with g_idx"
	}
	known := []string{"K", "N", "bits", "block_size", "accuracy_level"}
	for _, name := range slices.Sorted(maps.Keys(l.integers)) {
		if l.integers[name] != 0 && !slices.Contains(known, name) {
			q.Unsupported = fmt.Sprintf("MatMulNBits with %.40q", name)
		}
	}
}
