package grouped

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"modelfs/formats/blob"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

const (
	stateRole = ".quant_state.bitsandbytes__"
	// maxStateBytes bounds a quant_state, which is a line of JSON.
	maxStateBytes = 4 << 10
)

// A quantState describes a 4-bit weight. If it is nested, the scales are themselves quantized.
type quantState struct {
	Type            string   `json:"quant_type"`
	Shape           []int64  `json:"shape"`
	BlockSize       int32    `json:"blocksize"`
	NestedBlockSize *int32   `json:"nested_blocksize"`
	NestedOffset    *float64 `json:"nested_offset"`
	// These are the types to compute in. Any further key is refused.
	DType       string `json:"dtype"`
	NestedDType string `json:"nested_dtype"`
}

func isBitsandbytes4(l layer) bool {
	if l.has(l.role+stateRole+"nf4", l.role+stateRole+"fp4", l.role+".absmax", l.role+".quant_map") {
		return true
	}
	// These may be bytes under a float type, with all their companions in another shard.
	return l.role == "weight" && l.is(wideFloats...) && l.adjustments().hasAbsmax &&
		strings.Contains(l.config().Word("bnb_4bit_quant_storage"), "float")
}

func readBitsandbytes4(l layer) *weight {
	kind := "nf4"
	if l.has(l.role + stateRole + "fp4") {
		kind = "fp4"
	}
	described, absmax, levels := l.need(l.role+stateRole+kind), l.need(l.role+".absmax"), l.need(l.role+".quant_map")
	state, count := readQuantState(described, kind)
	expectType(l.main, slices.Concat(eitherBytes, wideFloats))
	expect(levels, wideFloats, 16)
	codes := stored(l.main)
	if want := whole.DivideUp(count, 2); codes.Size() != want {
		refuse("it has %d bytes, but the shape %v in its quant_state takes %d", codes.Size(), state.Shape, want)
	}

	w := &weight{
		name: l.main.Name, dtype: dtypeBitsandbytes + strings.ToUpper(kind), shape: state.Shape,
		layout: fmt.Sprintf(layoutBitsandbytes4, kind, state.BlockSize),
		others: []*tensor.Tensor{described, absmax, levels},
	}
	blocks := runsOf(count, int64(state.BlockSize))
	var by scaling
	if state.NestedBlockSize != nil {
		by.scales = l.nestedScales(w, state, absmax, blocks.across())
	} else {
		expect(absmax, wideFloats, blocks.across())
		by.scales = numbers(absmax)
	}
	w.values = scaled(alongRows(codes, 1, count, vector.Fields{Bits: 4, Swapped: true}, numbers(levels)), blocks, by)
	return w
}

// readQuantState also returns the number of values in the weight.
func readQuantState(t *tensor.Tensor, kind string) (state quantState, count int64) {
	expectType(t, octets)
	if t.Elements() > maxStateBytes {
		refuse("%q is larger than the limit of %d bytes", t.Name, maxStateBytes)
	}
	err := json.Unmarshal(contents(t), &state, json.RejectUnknownMembers(true))
	if err == nil {
		count, err = tensor.CheckShape(state.Shape)
	}
	if err != nil {
		refuse("%q cannot be read: %w", t.Name, err)
	}
	badNesting := state.NestedBlockSize != nil && *state.NestedBlockSize <= 0
	if state.Type != kind || state.Shape == nil || state.BlockSize <= 0 || badNesting {
		refuse("%q does not give the type %s, a shape and a block size", t.Name, kind)
	}
	return state, count
}

// nestedScales decodes so many scales from their 8-bit codes, and adds the members that this takes to w.
func (l layer) nestedScales(w *weight, state quantState, codes *tensor.Tensor, count int64) blob.Blob {
	absmax, levels := l.need(l.role+".nested_absmax"), l.need(l.role+".nested_quant_map")
	w.others = append(w.others, absmax, levels)
	if state.NestedOffset == nil {
		refuse("its quant_state has no nested_offset")
	}
	blocks := runsOf(count, int64(*state.NestedBlockSize))
	expect(codes, octets, count)
	expect(absmax, wideFloats, blocks.across())
	expect(levels, wideFloats, 256)

	unscaled := alongRows(stored(codes), 1, count, vector.Fields{Bits: 8}, numbers(levels))
	centred := scaled(unscaled, blocks, scaling{scales: numbers(absmax)})
	offset := scaling{scales: constant(1), biases: constant(float32(*state.NestedOffset))}
	return scaled(centred, runsOf(count, count), offset)
}

func isBitsandbytes8(l layer) bool { return l.role == "weight" && l.is("I8") && l.has("SCB") }

// readBitsandbytes8 reads LLM.int8(), where SCB is the largest magnitude in each row.
func readBitsandbytes8(l layer) *weight {
	expectMatrix(l.main, eitherBytes)
	members, count := []*tensor.Tensor{l.find("SCB")}, l.main.Elements()
	expect(members[0], wideFloats, l.main.Shape[0])
	if format := l.find("weight_format"); format != nil {
		expect(format, octets)
		if tiling := contents(format)[0]; tiling != 0 { // which old releases kept for particular GPUs
			refuse("%q names the tiled layout %d, which is not supported", format.Name, tiling)
		}
		members = append(members, format)
	}

	// The library multiplies twice, and so rounds twice.
	byRow := scaled(numbers(l.main), runsOf(count, l.main.Shape[1]), scaling{scales: numbers(members[0])})
	return &weight{
		name: l.main.Name, dtype: dtypeBitsandbytes + "INT8", shape: l.main.Shape,
		layout: layoutBitsandbytes8, others: members,
		values: scaled(byRow, runsOf(count, count), scaling{scales: constant(1. / 127)}),
	}
}
