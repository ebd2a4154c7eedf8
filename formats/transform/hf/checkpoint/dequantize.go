package checkpoint

import (
	_ "embed" // the lists of names
	"errors"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
	"modelfs/formats/transform/ops"
)

var (
	// parameterNames are the last words in the names of the tensors that any float model has.
	//go:embed parameters.txt
	parameterNames string
	// numberedExpertTypes are the types of model that transformers loads from a module for each expert.
	//go:embed numbered_experts.txt
	numberedExpertTypes string
)

func (c *Checkpoint) hasGroupedWeights() bool {
	return slices.ContainsFunc(c.stored.Tensors, (*tensor.Tensor).IsGrouped)
}

// A dequantizer makes the tensors that the float model of a quantized checkpoint expects.
type dequantizer struct {
	*Checkpoint
	parameters, quantizedLayers map[string]bool
	// loadsNumberedExperts is set if the float model loads from a module for each expert.
	loadsNumberedExperts bool
	// hasLinearConv1D is described at [HasLinearConv1D].
	hasLinearConv1D bool
	// hasBlocks is set for a gpt-oss whose experts are as OpenAI stores them: transposed.
	hasBlocks bool
}

func (c *Checkpoint) newDequantizer() (dequantizer, error) {
	numbered := wordSet(numberedExpertTypes)
	d := dequantizer{
		Checkpoint:      c,
		parameters:      wordSet(parameterNames),
		quantizedLayers: map[string]bool{},
		loadsNumberedExperts: c.HasOwnCode() || c.isOfDiffusers() ||
			numbered[c.ModelType()] || numbered[c.config.Object("text_config").String("model_type")],
		hasLinearConv1D: c.ModelType() == "gpt2" && HasLinearConv1D(c.stored),
		hasBlocks:       c.ModelType() == "gpt_oss" && slices.ContainsFunc(c.stored.Tensors, isInBlocks),
	}
	for _, t := range c.stored.Tensors {
		if _, err := t.Data(); err != nil {
			return d, err
		}
		if layer, ok := strings.CutSuffix(t.Name, ".weight"); ok && t.IsGrouped() {
			d.quantizedLayers[layer] = true
		}
	}
	return d, c.addOwnParameters(d.parameters)
}

func (c *Checkpoint) dequantized(settings []hfconfig.Settings) ([]*tensor.Tensor, error) {
	for _, each := range settings {
		if err := c.checkSettings(each); err != nil {
			return nil, err
		}
	}
	d, err := c.newDequantizer()
	if err != nil {
		return nil, err
	}
	unmarked, err := grouped.Unmarked(c.stored)
	if err != nil {
		return nil, err
	}
	var weights []*tensor.Tensor
	for _, t := range unmarked.Tensors {
		_, role := cutLast(t.Name)
		switch {
		case isOfNumberedExpert(t.Name) && !d.loadsNumberedExperts:
			err = fmt.Errorf("tensor %.100q is one expert's, but a float model of type %.60q may need them stacked",
				t.Name, c.ModelType())
		case t.IsGrouped():
		case hfconfig.EffectOf(t.Name) == hfconfig.QuantizesActivations && !d.parameters[role]:
			continue
		default:
			err = d.checkUnquantized(t)
		}
		if err == nil {
			t, err = d.oriented(t)
		}
		if err != nil {
			return nil, err
		}
		weights = append(weights, t)
	}
	if !c.hasGroupedWeights() && !slices.ContainsFunc(weights, replacesCodes) {
		return nil, errors.New("the model's settings say that it is quantized, but no weight is decoded")
	}
	return weights, nil
}

// replacesCodes reports whether an edit, such as a merge, has put t in the place of a quantized weight.
func replacesCodes(t *tensor.Tensor) bool {
	return !slices.Contains([]string{"", codec.F16.Name, codec.BF16.Name, codec.F32.Name}, t.Replaces)
}

// checkUnquantized refuses what is left of a scheme that was not understood: codes, or a tensor
// that the quantizer added, such as a rotation or a scale of some activations.
func (d dequantizer) checkUnquantized(t *tensor.Tensor) error {
	data, _ := t.Data()
	isFloat := data.Type.Class == codec.Float && data.Type.BlockBytes > 1
	isIndex := data.Type == codec.I64 || data.Type == codec.Boolean
	layer, role := cutLast(t.Name)
	outerLayer, _ := cutLast(layer)
	switch {
	case IsBuffer(t.Name):
	case !isFloat && !isIndex || t.MemberOf != nil:
		return fmt.Errorf("tensor %.100q is %s and part of no decoded weight, so the quantization is not undone",
			t.Name, t.DType)
	case d.quantizedLayers[layer] && role != "bias" || d.quantizedLayers[outerLayer]:
		return fmt.Errorf("tensor %.100q belongs to a quantized layer, and a float model has no place for it", t.Name)
	case !d.parameters[role] && !isNumber(role):
		return fmt.Errorf("tensor %.100q may be the quantizer's: no known float model has one of its name", t.Name)
	}
	return nil
}

// oriented returns a tensor with its axes in the order that the float model has them.
func (d dequantizer) oriented(t *tensor.Tensor) (*tensor.Tensor, error) {
	isStack := len(t.Shape) > 2 && !strings.HasSuffix(t.Name, ".weight")
	isKnown := true
	switch {
	case d.hasBlocks && isInBlocks(t):
		return transposeBlocks(t)
	case d.hasBlocks && hasSuffix(t.Name, ".experts.gate_up_proj", ".experts.down_proj"):
		isKnown = false // an edit may have put it in the place of blocks, and so in their order
	case d.hasLinearConv1D && t.IsGrouped() && hasSuffix(t.Name, ".c_attn.weight", ".c_proj.weight", ".c_fc.weight"):
		return ops.Transpose(t)
	case d.ModelType() == "gpt2" && strings.HasSuffix(t.Name, ".attn.c_proj.weight"):
		// It is square, so only the rest of its layer can show its order.
		isAlike := t.IsGrouped() == d.quantizedLayers[strings.TrimSuffix(t.Name, "c_proj.weight")+"c_attn"]
		isKnown = isAlike || !t.IsGrouped() && !d.hasLinearConv1D
	case isStack && t.IsGrouped():
		// Packed codes are in the order of some kernel, but for ModelOpt's.
		isKnown = slices.Equal(t.Members[0].Shape, t.Shape) || t.Members[1].Name == t.Name+"_weight_scale"
	}
	if !isKnown {
		return nil, fmt.Errorf("it is not known in which order a float model has the axes of tensor %.100q", t.Name)
	}
	return t, nil
}

// isInBlocks reports whether a weight is in the MXFP4 of gpt-oss's own experts.
func isInBlocks(t *tensor.Tensor) bool { return t.IsGrouped() && t.Members[0].Name == t.Name+"_blocks" }

// HasLinearConv1D reports whether a quantizer has put linear layers in place of GPT-2's Conv1D,
// whose weights are their transpose. The matrices that are not square tell.
func HasLinearConv1D(c *tensor.Container) bool {
	return slices.ContainsFunc(c.Tensors, func(t *tensor.Tensor) bool {
		return t.IsGrouped() && len(t.Shape) == 2 &&
			(t.Shape[0] > t.Shape[1] && hasSuffix(t.Name, ".attn.c_attn.weight", ".mlp.c_fc.weight") ||
				t.Shape[0] < t.Shape[1] && hasSuffix(t.Name, ".mlp.c_proj.weight"))
	})
}

// transposeBlocks swaps the last two axes of a weight that [isInBlocks].
func transposeBlocks(t *tensor.Tensor) (*tensor.Tensor, error) {
	const blockLen = 32
	return ops.TransposeBlocks(t, blockLen, func(reorder func(blob.Blob) blob.Blob) (tensor.Data, error) {
		codes, _ := t.Members[0].Data() // the weight was decoded from them
		scales, _ := t.Members[1].Data()
		return tensor.Data{Type: codec.F32, Blob: grouped.DecodeMXFP4(reorder(codes.Blob), reorder(scales.Blob))}, nil
	})
}

// isOfNumberedExpert knows names such as experts.3.up_proj.weight and experts.down_projs.3.weight.
func isOfNumberedExpert(name string) bool {
	_, rest, _ := strings.Cut(name, "experts.")
	return rest != "" && slices.ContainsFunc(strings.Split(rest, "."), isNumber)
}

func isNumber(word string) bool { return word != "" && strings.Trim(word, "0123456789") == "" }

// cutLast splits a name at its last dot.
func cutLast(name string) (layer, role string) {
	dot := strings.LastIndexByte(name, '.')
	return name[:max(dot, 0)], name[dot+1:]
}
