package grouped

import (
	"cmp"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
)

// Here are the schemes that put two FP4 codes in a byte, the first in its low half.

// nvBlock is how many values share a scale in NVFP4.
const nvBlock = 16

var eitherBytes = []string{"U8", "I8"}

// fp4Levels decodes FP4 codes that are stored under another type.
func fp4Levels(t *tensor.Tensor) blob.Blob { return widened(codec.F4, stored(t)) }

// fp4Grid checks codes and their scales, and returns the weight's shape and grid.
func (l layer) fp4Grid(block int64, scale *tensor.Tensor, dtypes []string) ([]int64, grid) {
	expectMatrices(l.main, eitherBytes)
	shape := withLast(l.main.Shape, 2*last(l.main.Shape))
	g := blocksOf(shape, 1, block)
	expect(scale, dtypes, g.scaleShape(shape)...)
	return shape, g
}

func (l layer) readMXFP4(name string, scale *tensor.Tensor) *weight {
	shape, g := l.fp4Grid(mxBlock, scale, powersOfTwo)
	return &weight{
		name: name, dtype: dtypeMXFP4, shape: shape, layout: layoutMXFP4, others: []*tensor.Tensor{scale},
		values: scaled(fp4Levels(l.main), g, scaling{scales: factors(scale)}),
	}
}

// isBlocks claims gpt-oss's X_blocks, which is X.blocks in the original release.
func isBlocks(l layer) bool {
	shape := l.main.Shape
	return l.is("U8") && len(shape) >= 3 && last(shape) == mxBlock/2 &&
		(strings.HasSuffix(l.main.Name, "_blocks") || strings.HasSuffix(l.main.Name, ".blocks"))
}

func scalesOfBlocks(role string) string { return strings.TrimSuffix(role, "blocks") + "scales" }

func readBlocks(l layer) *weight {
	l.config().allow(methodMXFP4)
	scale, blocks := l.need(scalesOfBlocks(l.role)), l.main.Shape[:len(l.main.Shape)-1]
	expectType(l.main, octets)
	expect(scale, powersOfTwo, blocks...)
	return &weight{
		name: l.main.Name[:len(l.main.Name)-len("_blocks")], dtype: dtypeMXFP4,
		shape: withLast(blocks, mxBlock*last(blocks)), layout: layoutMXFP4, others: []*tensor.Tensor{scale},
		values: DecodeMXFP4(stored(l.main), stored(scale)),
	}
}

// DecodeMXFP4 returns the F32 values of any number of blocks. A block is 32 values, and has 16 bytes
// of codes and one of scales. These are the two members of a weight of type [dtypeMXFP4].
func DecodeMXFP4(codes, scales blob.Blob) blob.Blob {
	by := scaling{scales: widened(codec.F8E8M0, scales)}
	return scaled(widened(codec.F4, codes), runsOf(2*codes.Size(), mxBlock), by)
}

// modelOptLevels, unlike those of the other libraries, have no negative zero.
var modelOptLevels = [16]float32{0, .5, 1, 1.5, 2, 3, 4, 6, 0, -.5, -1, -1.5, -2, -3, -4, -6}

func isModelOptFP4(l layer) bool { return l.is("U8") && l.has(l.role+"_scale_2") }

// readModelOptFP4 reads NVFP4 whose scales are multiplied by a second one.
func readModelOptFP4(l layer) *weight {
	l.config().allow(methodModelOpt)
	return l.modelOptAlongRows(l.need(l.role+"_scale"), l.need(l.role+"_scale_2"))
}

func (l layer) modelOptAlongRows(scale, second *tensor.Tensor) *weight {
	l.expectScalesInOrder(scale)
	shape, g := l.fp4Grid(nvBlock, scale, nvScaleTypes)
	levels := constant(modelOptLevels[:]...)
	codes := alongRows(stored(l.main), g.matrices*g.rows, g.columns, vector.Fields{Bits: 4}, levels)
	return &weight{
		name: l.main.Name, dtype: dtypeNVFP4, shape: shape,
		layout: layoutModelOptFP4, others: []*tensor.Tensor{scale, second},
		values: scaled(codes, g, scaling{scales: timesSecond(numbers(scale), scale.Shape, second)}),
	}
}

// timesSecond multiplies values of that shape by a scale for all of them, for each expert or for each row.
func timesSecond(values blob.Blob, shape []int64, second *tensor.Tensor) blob.Blob {
	return scaled(values, leadingGrid(shape, second, wideFloats), scaling{scales: numbers(second)})
}

func isStackedFP4(l layer) bool { return l.is("U8") && l.has(l.role+"_weight_scale_2") }

// readStackedFP4 reads ModelOpt's stacked experts, whose axes are in the order of the float model.
// In Llama 4 and gpt-oss that is [experts, inputs, outputs], so pairs of codes and blocks run down the columns.
func readStackedFP4(l layer) *weight {
	l.config().allow(methodModelOpt)
	scale, second := l.need(l.role+"_weight_scale"), l.need(l.role+"_weight_scale_2")
	expectMatrices(l.main, octets)
	if len(scale.Shape) == 0 || last(scale.Shape) != last(l.main.Shape) {
		return l.modelOptAlongRows(scale, second)
	}
	shape := slices.Clone(l.main.Shape)
	shape[len(shape)-2] *= 2
	g := blocksOf(shape, nvBlock, 1)
	expect(scale, nvScaleTypes, g.scaleShape(shape)...)
	if second.Elements() > shape[0] || len(shape) < 3 && second.Elements() > 1 {
		refuse("%q has shape %v, which is not a scale for the tensor or each expert", second.Name, second.Shape)
	}
	codes := nibblesDownColumns(stored(l.main), g.matrices*g.rows, g.columns, &modelOptLevels)
	return &weight{
		name: l.main.Name, dtype: dtypeNVFP4, shape: shape,
		layout: layoutStackedFP4, others: []*tensor.Tensor{scale, second},
		values: scaled(codes, g, scaling{scales: timesSecond(numbers(scale), scale.Shape, second)}),
	}
}

func isPackedFP4(l layer) bool { return l.role == "weight_packed" && !l.is(wideFloats...) }

// readPackedFP4 reads compressed-tensors' MXFP4 and NVFP4.
func readPackedFP4(l layer) *weight {
	l.config().allow(methodCompressedTensors)
	scale := l.need("weight_scale")
	read, block := l.readPackedNVFP4, int64(nvBlock)
	if slices.Contains(powersOfTwo, scale.DType) {
		read, block = l.readMXFP4, mxBlock
	}
	w := read(l.prefix+"weight", scale)
	if len(l.config().ctWeights) == 0 {
		return w
	}
	return l.ctOnlyFit(func(s ctWeights) *weight {
		if s.kind != "float" || s.bits != 4 || s.block != [2]int64{1, block} {
			check(errNoSettings)
		}
		return w
	})
}

// readPackedNVFP4 reads NVFP4 whose scales are divided by a global one.
func (l layer) readPackedNVFP4(name string, scale *tensor.Tensor) *weight {
	global := l.need("weight_global_scale")
	shape, g := l.fp4Grid(nvBlock, scale, nvScaleTypes)
	expectType(global, wideFloats)
	if global.Elements() != 1 {
		refuse("%q has shape %v, but should be one number", global.Name, global.Shape)
	}

	dividends, divisor := numbers(scale), numbers(global)
	scales := matrix(1, scale.Elements(), func(w window, in *blob.Loans) error {
		by, err := floatsAt(in, divisor, 0, 0)
		err = cmp.Or(err, w.read(dividends))
		if err == nil {
			vector.Divide(w.values, by[0])
		}
		return err
	})
	return &weight{
		name: name, dtype: dtypeNVFP4, shape: shape, layout: layoutPackedFP4, others: []*tensor.Tensor{scale, global},
		values: scaled(fp4Levels(l.main), g, scaling{scales: scales}),
	}
}
