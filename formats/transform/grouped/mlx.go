package grouped

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
)

// An mlxMode is one of MLX's modes whose codes are floats. Its scales are bytes of another type.
type mlxMode struct {
	name, dtype   string
	bits, group   int64
	codes, scales *codec.Type
}

var mlxFloatModes = []mlxMode{
	{"mxfp4", dtypeMXFP4, 4, mxBlock, codec.F4, codec.F8E8M0},
	{"nvfp4", dtypeNVFP4, 4, nvBlock, codec.F4, codec.F8E4M3},
	{"mxfp8", dtypeMXFP8, 8, mxBlock, codec.F8E4M3, codec.F8E8M0},
}

func isMLX(l layer) bool { return l.role == "weight" && l.is("U32") && l.has("scales", "biases") }

// mlxSettings returns the layer's own settings, which replace the model's. Wrappers add to the
// start of a layer's name, so an end of it counts too.
func (l layer) mlxSettings() settings {
	const maxWrappers = 2
	all := l.config().settings
	name := strings.TrimSuffix(l.prefix, ".")
	for range maxWrappers + 1 {
		if own := all.Object(name); own != nil {
			return own
		}
		_, name, _ = strings.Cut(name, ".")
	}
	return all
}

func readMLX(l layer) *weight {
	l.config().require(methodMLX)
	expectMatrices(l.main, words)
	return l.readMLXMode(l.mlxSettings(), "scales", "biases")
}

func (l layer) readMLXMode(s settings, scalesRole, biasesRole string) *weight {
	name := cmp.Or(s.Word("mode"), "affine")
	if name == "affine" {
		return l.readMLXAffine(s.Integer(4, "bits"), s.Integer(64, "group_size"), scalesRole, biasesRole)
	}

	at := slices.IndexFunc(mlxFloatModes, func(m mlxMode) bool {
		return m.name == name && m.bits == s.Integer(m.bits, "bits") && m.group == s.Integer(m.group, "group_size")
	})
	if at < 0 {
		refuse("MLX's mode %.40q is not supported with these settings", name)
	}
	mode, scales := mlxFloatModes[at], l.need(scalesRole)
	w, g := l.mlxWeight(name, mode.bits, mode.group, octets, scales)
	w.dtype = mode.dtype
	w.values = scaled(widened(mode.codes, stored(l.main)), g, scaling{scales: widened(mode.scales, stored(scales))})
	return w
}

func (l layer) readMLXAffine(bits, group int64, scalesRole, biasesRole string) *weight {
	if !slices.Contains([]int64{2, 3, 4, 5, 6, 8}, bits) || group <= 0 {
		refuse("MLX is not supported with %d bits in groups of %d", bits, group)
	}
	scales, biases := l.need(scalesRole), l.need(biasesRole)
	w, g := l.mlxWeight("affine", bits, group, wideFloats, scales, biases)
	levels := alongRows(stored(l.main), g.matrices*g.rows, g.columns, vector.Fields{Bits: int(bits)}, nil)
	w.dtype = fmt.Sprint(dtypeMLX, bits)
	w.values = scaled(levels, g, scaling{scales: numbers(scales), biases: numbers(biases)})
	return w
}

// mlxWeight checks the members that have an entry for each group. It leaves the type and the values open.
func (l layer) mlxWeight(mode string, bits, group int64, dtypes []string, members ...*tensor.Tensor) (*weight, grid) {
	rowBits := last(l.main.Shape) * wordBits
	if rowBits%(bits*group) != 0 {
		refuse("its rows of %d bits are not whole groups of %d codes of %d bits", rowBits, group, bits)
	}
	shape := withLast(l.main.Shape, rowBits/bits)
	g := blocksOf(shape, 1, group)
	for _, member := range members {
		expect(member, dtypes, g.scaleShape(shape)...)
	}
	layout := fmt.Sprintf(layoutMLX, mode, bits, g.layout())
	return &weight{name: l.main.Name, shape: shape, layout: layout, others: members}, g
}
