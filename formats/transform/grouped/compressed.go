package grouped

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// ctWeights are the settings for the weights of one of compressed-tensors' config_groups.
type ctWeights struct {
	kind string // "int" or "float"
	bits int64
	// block is zero if a scale is for the tensor or for a row.
	block                 [2]int64
	asymmetric, reordered bool
	// unsupported names a setting that gives the members a meaning which is not known here.
	unsupported string
}

// ctFormats are the values of "format" under which the members mean what their names say.
// The sparse ones leave some layers dense, and give the others members of their own.
var ctFormats = []string{
	"", "dense", "mixed-precision", "sparse-bitmask", "sparse-24-bitmask",
	"naive-quantized", "int-quantized", "float-quantized", "pack-quantized",
	"nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized",
}

func ctWeightsOf(s settings) []ctWeights {
	return variants(nil, s.Object("config_groups"), func(group settings) (ctWeights, bool) {
		weights := group.Object("weights")
		order := weights.Word("actorder")
		w := ctWeights{
			kind: cmp.Or(weights.Word("type"), "int"), bits: weights.Integer(8, "num_bits"),
			asymmetric: weights["symmetric"] == false,
			reordered:  weights["actorder"] == true || order == "group" || order == "dynamic",
		}
		if size := weights.Integer(0, "group_size"); weights.Word("strategy") == "block" {
			w.block = weights.Pair("block_structure")
		} else if size > 0 {
			w.block = [2]int64{1, size}
		}
		if format := cmp.Or(group.Word("format"), s.Word("format")); !slices.Contains(ctFormats, format) {
			w.unsupported = fmt.Sprintf("the format %.40q", format)
		} else if weights.Has("sub_block_structure") || weights.Has("scale_block_structure") {
			w.unsupported = "sub_block_structure"
		}
		return w, weights != nil
	})
}

// ctOnlyFit is [onlyFit] among the config_groups.
func (l layer) ctOnlyFit(read func(ctWeights) *weight) *weight {
	return onlyFit(l.config().ctWeights, func(s ctWeights) *weight {
		w := read(s)
		if s.unsupported != "" {
			refuse("%s of compressed-tensors is %w", s.unsupported, errUnsupported)
		}
		return w
	})
}

// grid checks the scale of a weight of that shape.
func (s ctWeights) grid(shape []int64, scale *tensor.Tensor) grid {
	if s.block[0] > 0 && len(shape) >= 2 {
		g := blocksOf(shape, s.block[0], s.block[1])
		expect(scale, blockScaleTypes, g.scaleShape(shape)...)
		return g
	}
	return leadingGrid(shape, scale, scaleTypes)
}

// readCompressedPlain reads the formats float-quantized, int-quantized and mxfp8-quantized.
// kind is the type of the codes in the settings, and dtype that of the weight.
func (l layer) readCompressedPlain(kind, dtype string) *weight {
	_, err := l.main.Data()
	check(err)
	return l.ctOnlyFit(func(s ctWeights) *weight {
		if s.kind != kind {
			check(errNoSettings)
		}
		return l.ctWeight(&weight{name: l.main.Name, dtype: dtype, shape: l.main.Shape}, s, numbers(l.main), l.scale())
	})
}

func isPackedInts(l layer) bool { return l.role == "weight_packed" && l.is(words...) }

// readPackedInts reads the format pack-quantized.
func readPackedInts(l layer) *weight {
	l.config().require(methodCompressedTensors)
	scale, declared := l.need("weight_scale"), l.need("weight_shape")
	expectMatrices(l.main, words)
	shape := l.declaredShape(declared)
	rows, columns := l.main.Elements()/last(l.main.Shape), last(shape)

	return l.ctOnlyFit(func(s ctWeights) *weight {
		if s.kind != "int" || s.bits < 1 || s.bits > 8 {
			check(errNoSettings)
		}
		rowWords := wordsFor(columns * s.bits)
		expect(l.main, words, withLast(shape, rowWords)...)
		perWord := wordBits / s.bits
		if wordBits%s.bits != 0 && columns > perWord && whole.DivideUp(columns, perWord) == rowWords {
			refuse(
				"its shape does not tell whether its %d-bit codes cross words, which differs between releases", s.bits)
		}
		w := &weight{
			name: l.prefix + "weight", dtype: fmt.Sprint(dtypePackedInts, s.bits), shape: shape,
			layout: fmt.Sprintf(layoutPackedInts, s.bits), others: []*tensor.Tensor{declared},
		}
		return l.ctWeight(w, s, alongRows(stored(l.main), rows, columns, s.fields(), nil), scale)
	})
}

// fields are offset, not two's complement.
func (s ctWeights) fields() vector.Fields {
	return vector.Fields{Bits: int(s.bits), Offset: 1 << (s.bits - 1)}
}

// declaredShape reads weight_shape.
func (l layer) declaredShape(t *tensor.Tensor) []int64 {
	shape := make([]int64, len(l.main.Shape))
	expect(t, []string{"I64", "I32"}, int64(len(shape)))
	data := contents(t)
	for i := range shape {
		if t.DType == "I64" {
			shape[i] = int64(binary.LittleEndian.Uint64(data[8*i:]))
		} else {
			shape[i] = int64(int32(binary.LittleEndian.Uint32(data[4*i:])))
		}
	}
	if _, err := tensor.CheckShape(shape); err != nil {
		refuse("%q: %w", t.Name, err)
	}
	return shape
}

// ctWeight completes w with what all of compressed-tensors' affine formats share: a scale, perhaps
// zero points, and perhaps an index of groups.
func (l layer) ctWeight(w *weight, s ctWeights, levels blob.Blob, scale *tensor.Tensor) *weight {
	g := s.grid(w.shape, scale)
	by := scaling{scales: factors(scale)}
	w.layout, w.others = w.layout+g.layout(), slices.Insert(w.others, 0, scale)

	base := w.name[len(l.prefix):]
	if role := base + "_zero_point"; s.asymmetric || l.has(role) {
		zeros := l.need(role)
		by.zeros = l.zeroPoints(zeros, s, scale)
		w.layout, w.others = w.layout+layoutWithZeros, append(w.others, zeros)
	}

	role := base + "_g_idx"
	if !s.reordered && !l.has(role) {
		w.values = scaled(levels, g, by)
		return w
	}
	if l.has(role) && (s.block[0] != 1 || len(w.shape) < 2) {
		refuse("it has %q, but its scales are not for groups of inputs", l.prefix+role)
	}
	w.layout += layoutWithIndex
	return w.scaledByIndex(l.need(role), levels, g, by)
}

// zeroPoints are packed down the rows beside packed codes, and otherwise plain.
func (l layer) zeroPoints(zeros *tensor.Tensor, s ctWeights, scale *tensor.Tensor) blob.Blob {
	if !isPackedInts(l) || zeros.DType != "I32" {
		expect(zeros, slices.Concat([]string{"I8", "I32"}, wideFloats, smallFloats), scale.Shape...)
		return numbers(zeros)
	}
	expectMatrix(scale, scaleTypes)
	rows, groups := scale.Shape[0], scale.Shape[1]
	expect(zeros, words, wordsFor(rows*s.bits), groups)
	return downColumns(stored(zeros), rows, groups, s.fields(), nil)
}
