package grouped

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
)

// GPTQ and AWQ have the same members, and store each with a column for every output.

// A packing is the settings of a GPTQ or AWQ layer.
type packing struct {
	bits int64
	// groupSize is -1 if a group is all the inputs.
	groupSize int64
	reordered bool
}

// packingsOf returns the model's settings, followed by those of the layers that override them.
func packingsOf(s settings) []packing {
	over := func(base packing, s settings) packing {
		base.bits = s.Integer(base.bits, "bits", "w_bit")
		base.groupSize = s.Integer(base.groupSize, "group_size", "q_group_size")
		if s.Has("desc_act") {
			base.reordered = s["desc_act"] == true
		}
		return base
	}
	usual := over(packing{groupSize: -1}, s)
	return variants([]packing{usual}, s.Object("dynamic"), func(s settings) (packing, bool) {
		return over(usual, s), true
	})
}

// grid checks the zeros and scales of a weight of that shape.
func (p packing) grid(shape []int64, zeros, scales *tensor.Tensor) grid {
	if p.groupSize == -1 {
		p.groupSize = shape[1]
	} else if p.groupSize <= 0 {
		refuse("its group_size is neither a positive number nor -1")
	}
	g := blocksOf(shape, 1, p.groupSize)
	expect(zeros, words, g.across(), wordsFor(g.rows*p.bits))
	expect(scales, wideFloats, g.across(), g.rows)
	return g
}

func transposedScales(scales *tensor.Tensor) blob.Blob {
	data, _ := scales.Data()
	return widened(data.Type, transposed(scales))
}

func isQweight(l layer) bool { return l.role == "qweight" && !l.is(wideFloats...) }

func readQweight(l layer) *weight {
	cfg := l.config()
	cfg.require(methodGPTQ, methodAWQ, methodAutoRound)
	var format string
	switch cfg.method {
	case methodGPTQ:
		format = formatOf(cfg, formatGPTQ, formatGPTQv2)
	case methodAWQ:
		format = formatOf(cfg, formatGEMM)
	default:
		format = autoRoundFormat(cfg.settings)
	}
	read := l.readGPTQ
	if format == formatGEMM {
		read = l.readAWQ
	}
	qzeros, scales := l.need("qzeros"), l.need("scales")
	expectMatrix(l.main, words)
	return onlyFit(cfg.packings, func(p packing) *weight { return read(p, format, qzeros, scales) })
}

// formatOf returns the layout that the settings name, under any of its keys. The first is the default.
func formatOf(cfg *config, supported ...string) string {
	named := []string{cfg.Word("checkpoint_format"), cfg.Word("format")}
	if cfg.method == methodAWQ {
		named = append(named, cfg.Word("version"))
	}
	if cfg.settings["is_marlin_format"] == true {
		named = append(named, "marlin")
	}
	if backend := cfg.Word("backend"); backend == "llm-awq" {
		named = append(named, backend)
	}
	format := cmp.Or(cmp.Or(named...), supported[0])
	for _, other := range named {
		if other != "" && !slices.Contains(supported, other) {
			refuse("the %.40q layout of %s is not supported", other, cfg.method)
		} else if other != "" && other != format {
			refuse("the settings name two layouts, %s and %s", format, other)
		}
	}
	return format
}

func (l layer) readGPTQ(p packing, format string, qzeros, scales *tensor.Tensor) *weight {
	isOwnWidth := l.config().method == methodAutoRound && 5 <= p.bits && p.bits <= 7
	if !slices.Contains([]int64{2, 3, 4, 8}, p.bits) && !isOwnWidth {
		refuse("GPTQ is supported with 2, 3, 4 or 8 bits, not %d", p.bits)
	}
	outputs, inputs := l.main.Shape[1], l.main.Shape[0]*wordBits/p.bits
	index := l.find("g_idx")
	if index != nil && index.Elements() > 0 {
		inputs = index.Elements() // the last word may be padded
	}
	shape := []int64{outputs, inputs}
	expect(l.main, words, wordsFor(inputs*p.bits), outputs)
	g := p.grid(shape, qzeros, scales)
	w := &weight{
		name: l.prefix + "weight", dtype: fmt.Sprint(dtypeGPTQ, p.bits), shape: shape,
		layout: fmt.Sprintf(layoutGPTQ, format, p.bits, g.layout()), others: []*tensor.Tensor{qzeros, scales},
	}
	fields := vector.Fields{Bits: int(p.bits)}
	levels := alongRows(transposed(l.main), outputs, inputs, fields, nil)
	by := scaling{scales: transposedScales(scales), zeros: gptqZeros(qzeros, outputs, fields, format)}
	if index == nil && (!p.reordered || g.blockColumns == inputs) {
		w.values = scaled(levels, g, by)
		return w
	}
	return w.scaledByIndex(l.need("g_idx"), levels, g, by)
}

// gptqZeros undoes the first format's habit of storing each zero less one. GPT-QModel subtracts
// from whole words, so a zero of 0 borrows from its neighbour; only with 3 bits does it wrap alone.
// AutoRound adds the one to each zero by itself.
func gptqZeros(qzeros *tensor.Tensor, outputs int64, fields vector.Fields, format string) blob.Blob {
	unpack := func(packed blob.Blob) blob.Blob { return downColumns(packed, outputs, qzeros.Shape[0], fields, nil) }
	switch {
	case format == formatGPTQv2:
		return unpack(transposed(qzeros))
	case format == formatAutoRound:
		fields.Offset = -1
		return unpack(transposed(qzeros))
	case fields.Bits == 3:
		return blob.Changed(unpack(transposed(qzeros)), f32Bytes, func(data []byte) {
			zeros := codec.Floats(data)
			for i, zero := range zeros {
				zeros[i] = float32((int(zero) + 1) & 7)
			}
		})
	}
	oneInEach := ^uint32(0) / (1<<fields.Bits - 1)
	return unpack(blob.Changed(transposed(qzeros), wordBytes, func(data []byte) {
		for word := range slices.Chunk(data, wordBytes) {
			binary.LittleEndian.PutUint32(word, binary.LittleEndian.Uint32(word)+oneInEach)
		}
	}))
}

// awqOrder is the place in a word of each of its eight outputs.
var awqOrder = []int64{0, 4, 1, 5, 2, 6, 3, 7}

func (l layer) readAWQ(p packing, format string, qzeros, scales *tensor.Tensor) *weight {
	if p.bits != 4 {
		refuse("AWQ is supported with 4 bits, not %d", p.bits)
	}
	outputs, inputs := l.main.Shape[1]*int64(len(awqOrder)), l.main.Shape[0]
	shape := []int64{outputs, inputs}
	g := p.grid(shape, qzeros, scales)
	unpack := func(t *tensor.Tensor) blob.Blob {
		return downColumns(transposed(t), outputs, t.Shape[0], vector.Fields{Bits: 4}, awqOrder)
	}
	return &weight{
		name: l.prefix + "weight", dtype: dtypeAWQ, shape: shape,
		layout: fmt.Sprintf(layoutAWQ, format, g.layout()), others: []*tensor.Tensor{qzeros, scales},
		values: scaled(unpack(l.main), g, scaling{scales: transposedScales(scales), zeros: unpack(qzeros)}),
	}
}
