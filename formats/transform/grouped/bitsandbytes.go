package grouped

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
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

func readBitsandbytes4(l layer) (*weight, error) {
	kind := "nf4"
	if l.has(l.role + stateRole + "fp4") {
		kind = "fp4"
	}
	members, err := l.need(l.role+stateRole+kind, l.role+".absmax", l.role+".quant_map")
	if err != nil {
		return nil, err
	}
	state, count, err := readQuantState(members[0], kind)
	if err != nil {
		return nil, err
	}
	absmax, levels, block := members[1], members[2], int64(state.BlockSize)
	err = cmp.Or(expectType(l.main, slices.Concat(eitherBytes, wideFloats)), expect(levels, wideFloats, 16))
	if err != nil {
		return nil, err
	}
	codes := stored(l.main)
	if want := whole.DivideUp(count, 2); codes.Size() != want {
		return nil, fmt.Errorf("it has %d bytes, but the shape %v in its quant_state takes %d",
			codes.Size(), state.Shape, want)
	}
	blocks := runsOf(count, block)
	var scales blob.Blob
	if state.NestedBlockSize != nil {
		var nested []*tensor.Tensor
		scales, nested, err = l.nestedScales(state, absmax, blocks.across())
		members = append(members, nested...)
	} else {
		err = expect(absmax, wideFloats, blocks.across())
		if err == nil {
			scales = numbers(absmax)
		}
	}
	if err != nil {
		return nil, err
	}
	unscaled := alongRows(codes, 1, count, codec.Fields{Bits: 4, Swapped: true}, numbers(levels))
	return &weight{
		name: l.main.Name, dtype: dtypeBitsandbytes + strings.ToUpper(kind), shape: state.Shape,
		layout: fmt.Sprintf(layoutBitsandbytes4, kind, block), others: members,
		values: scaled(unscaled, blocks, scaling{scales: scales}),
	}, nil
}

// readQuantState also returns the number of values in the weight.
func readQuantState(t *tensor.Tensor, kind string) (state quantState, count int64, err error) {
	if err := expectType(t, octets); err != nil {
		return state, 0, err
	}
	if t.Elements() > maxStateBytes {
		return state, 0, fmt.Errorf("%q is larger than the limit of %d bytes", t.Name, maxStateBytes)
	}
	text, err := blob.ReadAll(stored(t))
	if err == nil {
		err = json.Unmarshal(text, &state, json.RejectUnknownMembers(true))
	}
	if err == nil {
		count, err = tensor.CheckShape(state.Shape)
	}
	if err != nil {
		return state, 0, fmt.Errorf("%q cannot be read: %w", t.Name, err)
	}
	badNesting := state.NestedBlockSize != nil && *state.NestedBlockSize <= 0
	if state.Type != kind || state.Shape == nil || state.BlockSize <= 0 || badNesting {
		return state, 0, fmt.Errorf("%q does not give the type %s, a shape and a block size", t.Name, kind)
	}
	return state, count, nil
}

// nestedScales decodes so many scales from their 8-bit codes.
func (l layer) nestedScales(state quantState, codes *tensor.Tensor, count int64) (blob.Blob, []*tensor.Tensor, error) {
	members, err := l.need(l.role+".nested_absmax", l.role+".nested_quant_map")
	if err != nil {
		return nil, nil, err
	}
	if state.NestedOffset == nil {
		return nil, nil, errors.New("its quant_state has no nested_offset")
	}
	absmax, levels, blocks := members[0], members[1], runsOf(count, int64(*state.NestedBlockSize))
	err = cmp.Or(
		expect(codes, octets, count), expect(absmax, wideFloats, blocks.across()), expect(levels, wideFloats, 256))
	if err != nil {
		return nil, nil, err
	}
	unscaled := alongRows(stored(codes), 1, count, codec.Fields{Bits: 8}, numbers(levels))
	centred := scaled(unscaled, blocks, scaling{scales: numbers(absmax)})
	offset := scaling{scales: constant(1), biases: constant(float32(*state.NestedOffset))}
	return scaled(centred, runsOf(count, count), offset), members, nil
}

func isBitsandbytes8(l layer) bool { return l.role == "weight" && l.is("I8") && l.has("SCB") }

// readBitsandbytes8 reads LLM.int8(), where SCB is the largest magnitude in each row.
func readBitsandbytes8(l layer) (*weight, error) {
	if err := expectMatrix(l.main, eitherBytes); err != nil {
		return nil, err
	}
	members, count := []*tensor.Tensor{l.find("SCB")}, l.main.Elements()
	if err := expect(members[0], wideFloats, l.main.Shape[0]); err != nil {
		return nil, err
	}
	if format := l.find("weight_format"); format != nil {
		if err := expectRowFormat(format); err != nil {
			return nil, err
		}
		members = append(members, format)
	}
	// The library multiplies twice, and so rounds twice.
	byRow := scaled(numbers(l.main), runsOf(count, l.main.Shape[1]), scaling{scales: numbers(members[0])})
	return &weight{
		name: l.main.Name, dtype: dtypeBitsandbytes + "INT8", shape: l.main.Shape,
		layout: layoutBitsandbytes8, others: members,
		values: scaled(byRow, runsOf(count, count), scaling{scales: constant(1. / 127)}),
	}, nil
}

// expectRowFormat refuses the tiled layouts that old releases kept for particular GPUs.
func expectRowFormat(t *tensor.Tensor) error {
	if err := expect(t, octets); err != nil {
		return err
	}
	format, err := blob.ReadAll(stored(t))
	if err == nil && format[0] != 0 {
		return fmt.Errorf("%q names the tiled layout %d, which is not supported", t.Name, format[0])
	}
	return err
}
