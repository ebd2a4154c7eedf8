package grouped

import (
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

// Here are the schemes whose codes are of a plain type, and need only be multiplied by a scale.

// mxBlock is how many values share a scale in the microscaling formats, MXFP4 and MXFP8.
const mxBlock = 32

// scale returns the tensor that multiplies the layer's main member, under any of its names.
// That goes for weight_scale_inv too, which is the inverse of what quantized the weight.
func (l layer) scale() *tensor.Tensor {
	if l.role == "weight" {
		return l.find("weight_scale_inv", "weight_scale", "scale_weight", "qscale_weight", "scale")
	}
	return l.find(l.role+"_scale_inv", l.role+"_scale", l.role+"_weight_scale")
}

func isScaledFloats(l layer) bool { return l.is(smallFloats...) && l.scale() != nil }

func readScaledFloats(l layer) *weight {
	cfg, scale := l.config(), l.scale()
	if cfg.method == methodCompressedTensors {
		return l.readCompressedPlain("float", l.main.DType)
	}
	cfg.allow(methodFP8, methodFbgemm, methodModelOpt, methodMXFP8)
	expectType(l.main, smallFloats)
	if cfg.Has("weight_scale_semantics") {
		refuse("GPT-QModel's FP8, which divides by its scales, is not supported")
	}
	codes, g := l.main, l.gridOfFloats(scale)
	// The largest models have this scheme, and most of their weights are never read.
	values := blob.Deferred(f32Bytes*codes.Elements(), func() (blob.Blob, error) {
		return scaled(numbers(codes), g, scaling{scales: factors(scale)}), nil
	})
	return &weight{
		name: l.main.Name, dtype: l.main.DType, shape: l.main.Shape,
		layout: g.layout(), others: []*tensor.Tensor{scale}, values: values,
	}
}

// gridOfFloats finds which values share a scale. Blocks at an edge are partial, so their size does
// not follow from the shapes, unless the format fixes it.
func (l layer) gridOfFloats(scale *tensor.Tensor) grid {
	cfg, shape := l.config(), l.main.Shape
	if block := l.blockOfFloats(); block[0] > 0 && len(shape) >= 2 {
		g := blocksOf(shape, block[0], block[1])
		isSpacedOut := len(shape) == 2 && slices.Equal(scale.Shape, []int64{g.down(), 1, g.across(), 1}) // by ModelOpt
		if isSpacedOut || slices.Equal(scale.Shape, g.scaleShape(shape)) {
			expectType(scale, blockScaleTypes)
			return g
		}
	}
	if leads(scale, shape) && !l.mayBeTransposed(scale) {
		return leadingGrid(shape, scale, scaleTypes)
	}
	if isForRowBlocks(scale, shape) {
		expectType(scale, wideFloats)
		return blocksOf(shape, 1, shape[1]/scale.Shape[1])
	}
	l.expectNotFromComfyUI()
	if len(shape) >= 2 && last(shape)%mxBlock == 0 && slices.Contains(powersOfTwo, scale.DType) {
		if g := blocksOf(shape, 1, mxBlock); slices.Equal(scale.Shape, g.scaleShape(shape)) {
			expectType(scale, powersOfTwo)
			l.expectScalesInOrder(scale)
			return g
		}
	}
	if cfg.err != nil {
		refuse("only the settings can tell which values share each of %q, of shape %v, but %w",
			scale.Name, scale.Shape, cfg.err)
	}
	refuse("%q has shape %v, which fits neither the tensor, its rows nor weight_block_size", scale.Name, scale.Shape)
	return grid{}
}

// blockOfFloats returns the size of a block that the settings give, or zeros.
func (l layer) blockOfFloats() [2]int64 {
	const usualSide = 128
	cfg := l.config()
	if _, stated := cfg.settings["weight_block_size"]; !stated && cfg.method == methodFP8 {
		return [2]int64{usualSide, usualSide}
	}
	own := cfg.Object("quantized_layers").Object(strings.TrimSuffix(l.prefix, "."))
	if own == nil {
		own = cfg.settings
	}
	if algorithm := own.Word("quant_algo"); algorithm == "fp8_pb_wo" || algorithm == "fp8_block_scales" { // ModelOpt's
		side := own.Integer(usualSide, "group_size")
		return [2]int64{side, side}
	}
	return cfg.Pair("weight_block_size")
}

// isForRowBlocks knows the scales that ComfyUI broadcasts over equal parts of each row: [rows, parts, 1].
func isForRowBlocks(scale *tensor.Tensor, shape []int64) bool {
	if len(shape) != 2 || len(scale.Shape) != 3 {
		return false
	}
	parts := scale.Shape[1]
	return parts > 0 && shape[1]%parts == 0 && slices.Equal(scale.Shape, []int64{shape[0], parts, 1})
}

// mayBeTransposed reports whether a scale that fits the rows of stacked experts may be for their
// columns. fbgemm and ModelOpt store the experts transposed, but not their scales.
func (l layer) mayBeTransposed(scale *tensor.Tensor) bool {
	shape, method := l.main.Shape, l.config().method
	if len(shape) <= 2 {
		return false
	}
	fitsBoth := len(shape) == 3 && shape[1] == shape[2] && scale.Elements() > shape[0]
	return method == methodFbgemm || fitsBoth && (method == "" || method == methodModelOpt)
}

func isScaledInts(l layer) bool { return l.is("I8") && l.scale() != nil }

// readScaledInts needs the settings: under other methods, such bytes are transposed, shuffled or hold two codes.
func readScaledInts(l layer) *weight {
	l.config().require(methodCompressedTensors, methodFP8)
	if l.config().method == methodFP8 { // DeepSeek's experts
		return l.readMXFP4(l.main.Name, l.scale())
	}
	return l.readCompressedPlain("int", dtypeInt8)
}
