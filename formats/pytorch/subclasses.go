package pytorch

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/tensor"
)

// A tensor's Python attributes are usually beside the point. But quantization libraries store codes
// in a subclass of Parameter, which is pickled without its class, and keep the scales in attributes.

// tensorAttributes returns the names and values of the attributes that a call gives its tensor.
func tensorAttributes(o *pickle.Object) []any {
	function, args := callOf(o)
	fromType := function == rebuildFromType || function == rebuildFromTypeV2
	if function != rebuildParameterWithState && (!fromType || args.at(0) == pickle.Global(rebuildWrapper)) {
		return nil
	}
	if state := tupleOf(args.at(3)); isSlotted(state) {
		return slices.Concat(pairsOf(state[0]), pairsOf(state[1]))
	}
	return pairsOf(args.at(3))
}

// codes is a leaf for a tensor whose numbers are not its values, as one of its attributes shows.
type codes struct {
	stored    any
	attribute string
}

func (c *codes) opaque(t *tensor.Tensor) *tensor.Tensor {
	why := fmt.Errorf("its attribute %.40q shows that it holds codes, in a form that modelfs does not know",
		c.attribute)
	opaque := t.WithoutValues(why)
	opaque.Layout = strings.TrimSpace("codes of a tensor subclass " + t.Layout)
	return opaque
}

// walkTensor walks what a call stands for, which has these attributes.
func (w *walker) walkTensor(inner any, attributes []any) {
	if !w.spend(len(attributes)/2, 0) {
		return
	}
	sign := signOfCodes(inner, attributes)
	switch {
	case sign == "":
		w.walk(inner)
	case w.walkBitsandbytes4(inner, attributes), w.walkBitsandbytes8(inner, attributes):
		return
	default:
		w.walk(&codes{inner, sign})
	}
	for i := 0; i < len(attributes) && (sign != "" || w.withAttributes); i += 2 {
		// These two are bitsandbytes' way back to the layer, and the tensor over again.
		if attributes[i] != "module" && attributes[i] != "data" {
			w.step(w.keyName(attributes[i], i/2), attributes[i+1])
		}
	}
}

// codeWords occur in the attributes with which libraries decode a tensor. ComfyUI has ggml's type in tensor_type.
var codeWords = []string{"quant", "qtype", "scale", "zero_point", "absmax", "codebook", "tensor_type"}

// signOfCodes returns the name of an attribute that marks a tensor as codes, or "".
func signOfCodes(value any, attributes []any) string {
	if len(attributes) == 0 {
		return ""
	}
	v, ok := viewOf(value)
	if !ok || v.elem.typ == nil {
		return ""
	}
	if lookup(attributes, "quant_state") != nil { // these codes may be stored under a float type
		return "quant_state"
	}
	if class := v.elem.typ.Class; class == codec.Complex || class == codec.Float && v.elem.bytes > 1 {
		return ""
	}
	for i := 0; i < len(attributes); i += 2 {
		name, _ := attributes[i].(string)
		isSet := attributes[i+1] != nil && attributes[i+1] != false
		hasWord := slices.ContainsFunc(codeWords, func(word string) bool { return strings.Contains(name, word) })
		if isSet && hasWord || name == "SCB" { // a layer that has run has taken SCB from its weight
			return name
		}
	}
	return ""
}

// attributesOf returns the names and values of an object's attributes, if it is of that class.
func (w *walker) attributesOf(value any, class string) []any {
	if function, _ := callOf(value); lastName(function) != class {
		return nil
	}
	attributes := pairsOf(value.(*pickle.Object).State)
	w.spend(len(attributes)/2, 0)
	return attributes
}

// walkBitsandbytes4 lists a Params4bit as state_dict does, which is the form that is grouped.
// It reports false, having listed nothing, for anything else.
func (w *walker) walkBitsandbytes4(stored any, attributes []any) bool {
	object := lookup(attributes, "quant_state")
	state := w.attributesOf(object, "QuantState")
	kind, _ := lookup(state, "quant_type").(string)
	// A forward pass on some CPUs rearranges the codes in place.
	if kind != "nf4" && kind != "fp4" || lookup(state, "packing_format_for_cpu") == true {
		return false
	}
	members := []any{"absmax", lookup(state, "absmax"), "quant_map", lookup(state, "code")}
	shape, ok := dimensions(lookup(state, "shape"))
	settings := fmt.Sprintf(`{"quant_type": "%s", %s, "shape": %s`,
		kind, blockSettings("", state), strings.ReplaceAll(fmt.Sprint(shape), " ", ", "))
	if nested := w.attributesOf(lookup(state, "state2"), "QuantState"); nested != nil {
		offset, hasOffset := w.number(lookup(state, "offset"))
		ok = ok && hasOffset
		settings += fmt.Sprintf(`, %s, "nested_offset": %v`, blockSettings("nested_", nested), offset)
		members = append(members, "nested_absmax", lookup(nested, "absmax"), "nested_quant_map", lookup(nested, "code"))
	}
	if !ok {
		return false
	}
	text := blob.Bytes(settings + "}")
	w.walk(stored)
	w.walkPairs(members)
	w.step("quant_state.bitsandbytes__"+kind, tensor.New("", codec.U8, []int64{text.Size()}, text))
	w.skipped[object] = true // the layer refers to it too
	return true
}

// blockSettings spells two fields of a QuantState as JSON.
func blockSettings(prefix string, state []any) string {
	size, _ := lookup(state, "blocksize").(int64)
	dtype, _ := lookup(state, "dtype").(pickle.Global)
	return fmt.Sprintf(`"%sblocksize": %d, "%sdtype": %q`, prefix, size, prefix, lastName(dtype))
}

// number reads a float tensor of one value.
func (w *walker) number(value any) (number float64, ok bool) {
	if w.err != nil || !isTensor(value) {
		return 0, false
	}
	t, err := w.tensorOf(value)
	if err != nil {
		w.err = err
		return 0, false
	}
	values, err := t.As(codec.F32)
	if err != nil || t.Elements() != 1 {
		return 0, false
	}
	var one [1]float32
	w.err = blob.Fill(values, codec.Bytes(one[:]), 0)
	return float64(one[0]), w.err == nil
}

// walkBitsandbytes8 is [walker.walkBitsandbytes4] for an Int8Params.
func (w *walker) walkBitsandbytes8(stored any, attributes []any) bool {
	w.spend(len(w.module)/2, 0)
	object := lookup(w.module, "state")
	state := w.attributesOf(object, "MatmulLtState")
	scales := lookup(attributes, "SCB")
	if scales == nil {
		scales = lookup(state, "SCB")
	}
	layer, isWeight := bytes.CutSuffix(w.path, []byte(".weight"))
	// CxB is the tiled form, with which old releases replaced the codes.
	if !isWeight || !isTensor(scales) || lookup(state, "CxB") != nil {
		return false
	}
	w.walk(stored)
	weight := w.path
	w.path = slices.Clone(layer)
	w.step("SCB", scales)
	w.step("weight_format", tensor.New("", codec.U8, nil, blob.Zeros(1)))
	w.path = weight
	if state != nil { // it holds the codes and scales over again
		w.skipped[object] = true
	}
	return true
}
