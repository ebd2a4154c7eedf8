package grouped

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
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
func (l layer) ctOnlyFit(read func(ctWeights) (*weight, error)) (*weight, error) {
	return onlyFit(l.config().ctWeights, func(s ctWeights) (*weight, error) {
		w, err := read(s)
		if err == nil && s.unsupported != "" {
			return nil, fmt.Errorf("%s of compressed-tensors is %w", s.unsupported, errUnsupported)
		}
		return w, err
	})
}

// grid checks the scale of a weight of that shape.
func (s ctWeights) grid(shape []int64, scale *tensor.Tensor) (grid, error) {
	if s.block[0] > 0 && len(shape) >= 2 {
		g := blocksOf(shape, s.block[0], s.block[1])
		return g, expect(scale, blockScaleTypes, g.scaleShape(shape)...)
	}
	g, err := leadingGrid(shape, scale)
	return g, cmp.Or(err, expectType(scale, scaleTypes))
}

// readCompressedPlain reads the formats float-quantized, int-quantized and mxfp8-quantized.
// kind is the type of the codes in the settings, and dtype that of the weight.
func (l layer) readCompressedPlain(kind, dtype string) (*weight, error) {
	if _, err := l.main.Data(); err != nil {
		return nil, err
	}
	return l.ctOnlyFit(func(s ctWeights) (*weight, error) {
		if s.kind != kind {
			return nil, errNoSettings
		}
		return l.ctWeight(&weight{name: l.main.Name, dtype: dtype, shape: l.main.Shape}, s, numbers(l.main), l.scale())
	})
}

func isPackedInts(l layer) bool { return l.role == "weight_packed" && l.is(words...) }

// readPackedInts reads the format pack-quantized.
func readPackedInts(l layer) (*weight, error) {
	cfg := l.config()
	members, err := l.need("weight_scale", "weight_shape")
	err = cmp.Or(cfg.require(methodCompressedTensors), err, expectMatrices(l.main, words))
	if err != nil {
		return nil, err
	}
	shape, err := l.declaredShape(members[1])
	if err != nil {
		return nil, err
	}
	rows, columns := l.main.Elements()/last(l.main.Shape), last(shape)
	return l.ctOnlyFit(func(s ctWeights) (*weight, error) {
		if s.kind != "int" || s.bits < 1 || s.bits > 8 {
			return nil, errNoSettings
		}
		rowWords := wordsFor(columns * s.bits)
		if err := expect(l.main, words, withLast(shape, rowWords)...); err != nil {
			return nil, err
		}
		perWord := wordBits / s.bits
		if wordBits%s.bits != 0 && columns > perWord && whole.DivideUp(columns, perWord) == rowWords {
			return nil, fmt.Errorf(
				"its shape does not tell whether its %d-bit codes cross words, which differs between releases", s.bits)
		}
		w := &weight{
			name: l.prefix + "weight", dtype: fmt.Sprint(dtypePackedInts, s.bits), shape: shape,
			layout: fmt.Sprintf(layoutPackedInts, s.bits), others: members[1:],
		}
		return l.ctWeight(w, s, alongRows(stored(l.main), rows, columns, s.fields(), nil), members[0])
	})
}

// fields are offset, not two's complement.
func (s ctWeights) fields() codec.Fields {
	return codec.Fields{Bits: int(s.bits), Offset: 1 << (s.bits - 1)}
}

// declaredShape reads weight_shape.
func (l layer) declaredShape(t *tensor.Tensor) ([]int64, error) {
	shape := make([]int64, len(l.main.Shape))
	if err := expect(t, []string{"I64", "I32"}, int64(len(shape))); err != nil {
		return nil, err
	}
	data, err := blob.ReadAll(stored(t))
	if err != nil {
		return nil, err
	}
	for i := range shape {
		if t.DType == "I64" {
			shape[i] = int64(binary.LittleEndian.Uint64(data[8*i:]))
		} else {
			shape[i] = int64(int32(binary.LittleEndian.Uint32(data[4*i:])))
		}
	}
	if _, err := tensor.CheckShape(shape); err != nil {
		return nil, fmt.Errorf("%q: %w", t.Name, err)
	}
	return shape, nil
}

// ctWeight completes w with what all of compressed-tensors' affine formats share: a scale, perhaps
// zero points, and perhaps an index of groups.
func (l layer) ctWeight(w *weight, s ctWeights, levels blob.Blob, scale *tensor.Tensor) (*weight, error) {
	g, err := s.grid(w.shape, scale)
	if err != nil {
		return nil, err
	}
	by := scaling{scales: factors(scale)}
	w.layout, w.others = w.layout+g.layout(), slices.Concat([]*tensor.Tensor{scale}, w.others)
	base := w.name[len(l.prefix):]
	if role := base + "_zero_point"; s.asymmetric || l.has(role) {
		members, err := l.need(role)
		if err != nil {
			return nil, err
		}
		by.zeros, err = l.zeroPoints(members[0], s, scale)
		if err != nil {
			return nil, err
		}
		w.layout, w.others = w.layout+layoutWithZeros, append(w.others, members...)
	}
	role := base + "_g_idx"
	if !s.reordered && !l.has(role) {
		w.values = scaled(levels, g, by)
		return w, nil
	}
	if l.has(role) && (s.block[0] != 1 || len(w.shape) < 2) {
		return nil, fmt.Errorf("it has %q, but its scales are not for groups of inputs", l.prefix+role)
	}
	w.layout += layoutWithIndex
	return w, l.scaleByIndex(w, role, levels, g, by)
}

// zeroPoints are packed down the rows beside packed codes, and otherwise plain.
func (l layer) zeroPoints(zeros *tensor.Tensor, s ctWeights, scale *tensor.Tensor) (blob.Blob, error) {
	if !isPackedInts(l) || zeros.DType != "I32" {
		dtypes := slices.Concat([]string{"I8", "I32"}, wideFloats, smallFloats)
		if err := expect(zeros, dtypes, scale.Shape...); err != nil {
			return nil, err
		}
		return numbers(zeros), nil
	}
	if err := expectMatrix(scale, scaleTypes); err != nil {
		return nil, err
	}
	rows, groups := scale.Shape[0], scale.Shape[1]
	if err := expect(zeros, words, wordsFor(rows*s.bits), groups); err != nil {
		return nil, err
	}
	return downColumns(stored(zeros), rows, groups, s.fields(), nil), nil
}
