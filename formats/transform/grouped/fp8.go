package grouped

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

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

func readScaledFloats(l layer) (*weight, error) {
	cfg, scale := l.config(), l.scale()
	if cfg.method == methodCompressedTensors {
		return l.readCompressedPlain("float", l.main.DType)
	}
	err := cmp.Or(cfg.allow(methodFP8, methodFbgemm, methodModelOpt, methodMXFP8), expectType(l.main, smallFloats))
	if err != nil {
		return nil, err
	}
	if cfg.Has("weight_scale_semantics") {
		return nil, errors.New("GPT-QModel's FP8, which divides by its scales, is not supported")
	}
	g, err := l.gridOfFloats(scale)
	if err != nil {
		return nil, err
	}
	return &weight{
		name: l.main.Name, dtype: l.main.DType, shape: l.main.Shape,
		layout: g.layout(), others: []*tensor.Tensor{scale},
		values: scaled(numbers(l.main), g, scaling{scales: factors(scale)}),
	}, nil
}

// gridOfFloats finds which values share a scale. Blocks at an edge are partial, so their size does
// not follow from the shapes, unless the format fixes it.
func (l layer) gridOfFloats(scale *tensor.Tensor) (grid, error) {
	cfg, shape := l.config(), l.main.Shape
	block := cfg.Pair("weight_block_size")
	if _, stated := cfg.settings["weight_block_size"]; !stated && cfg.method == methodFP8 {
		block = [2]int64{128, 128} // transformers' default
	}
	if block[0] > 0 && len(shape) >= 2 {
		if g := blocksOf(shape, block[0], block[1]); slices.Equal(scale.Shape, g.scaleShape(shape)) {
			return g, expectType(scale, blockScaleTypes)
		}
	}
	if g, err := leadingGrid(shape, scale); err == nil && !l.mayBeTransposed(scale) {
		return g, expectType(scale, scaleTypes)
	}
	if l.fromComfyUI() {
		return grid{}, errComfyUI
	}
	if len(shape) >= 2 && last(shape)%mxBlock == 0 {
		if g := blocksOf(shape, 1, mxBlock); expect(scale, powersOfTwo, g.scaleShape(shape)...) == nil {
			return g, l.expectScalesInOrder(scale)
		}
	}
	if cfg.err != nil {
		return grid{}, fmt.Errorf("only the settings can tell which values share each of %q, of shape %v, but %w",
			scale.Name, scale.Shape, cfg.err)
	}
	return grid{}, fmt.Errorf("%q has shape %v, which fits neither the tensor, its rows nor weight_block_size",
		scale.Name, scale.Shape)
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
func readScaledInts(l layer) (*weight, error) {
	cfg := l.config()
	if err := cfg.require(methodCompressedTensors, methodFP8); err != nil {
		return nil, err
	}
	if cfg.method == methodFP8 { // DeepSeek's experts
		return l.readMXFP4(l.main.Name, l.scale())
	}
	return l.readCompressedPlain("int", dtypeInt8)
}
