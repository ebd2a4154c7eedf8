package checkpoint

import (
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

// IsBuffer reports whether a name is that of a constant that older versions of transformers saved.
func IsBuffer(name string) bool {
	return hasSuffix(name,
		".attn.bias", ".attn.masked_bias", ".attention.bias", ".attention.masked_bias", ".rotary_emb.inv_freq")
}

// HasLinearConv1D reports whether a quantizer has put linear layers in place of GPT-2's Conv1D,
// whose weights are their transpose. The matrix that is three times as long as wide tells.
func HasLinearConv1D(c *tensor.Container) bool {
	return slices.ContainsFunc(c.Tensors, func(t *tensor.Tensor) bool {
		isTall := len(t.Shape) == 2 && t.Shape[0] > t.Shape[1]
		return isTall && t.IsGrouped() && strings.HasSuffix(t.Name, ".attn.c_attn.weight")
	})
}

// dequantized returns the tensors that the float model of a quantized checkpoint expects.
func (c *Checkpoint) dequantized(settings []hfconfig.Settings) ([]*tensor.Tensor, error) {
	if slices.ContainsFunc(settings, func(s hfconfig.Settings) bool { return len(s.Object("transform_config")) > 0 }) {
		return nil, errors.New("its transform_config may rotate activations, which a float model does not do")
	}
	quantizedLayers := map[string]bool{}
	for _, t := range c.stored.Tensors {
		if _, err := t.Data(); err != nil {
			return nil, err
		}
		if layer, ok := strings.CutSuffix(t.Name, ".weight"); ok && t.IsGrouped() {
			quantizedLayers[layer] = true
		}
	}
	conv1D := c.ModelType() == "gpt2" && HasLinearConv1D(c.stored)
	var weights []*tensor.Tensor
	for _, t := range c.stored.Tensors {
		var err error
		switch {
		case !t.IsGrouped() && hfconfig.EffectOf(t.Name) == hfconfig.QuantizesActivations:
			continue
		case !t.IsGrouped():
			err = checkUnquantized(t, quantizedLayers)
		case conv1D && hasSuffix(t.Name, ".c_attn.weight", ".c_proj.weight", ".c_fc.weight"),
			c.ModelType() == "gpt_oss" && hasSuffix(t.Name, ".experts.gate_up_proj", ".experts.down_proj"):
			t, err = transpose(t)
		}
		if err != nil {
			return nil, err
		}
		weights = append(weights, t)
	}
	if !slices.ContainsFunc(c.stored.Tensors, (*tensor.Tensor).IsGrouped) {
		return nil, errors.New("the model's settings say that it is quantized, but no weight is decoded")
	}
	return weights, nil
}

// transpose swaps the last two axes of a grouped weight.
func transpose(t *tensor.Tensor) (*tensor.Tensor, error) {
	if t.Members[0].Name != t.Name+"_blocks" {
		return ops.Transpose(t)
	}
	const blockLen = 32
	return ops.TransposeBlocks(t, blockLen, func(reorder func(blob.Blob) blob.Blob) (tensor.Data, error) {
		codes, _ := t.Members[0].Data() // the weight was decoded from them
		scales, _ := t.Members[1].Data()
		return tensor.Data{Type: codec.F32, Blob: grouped.DecodeMXFP4(reorder(codes.Blob), reorder(scales.Blob))}, nil
	})
}

// checkUnquantized refuses what is left of a scheme that was not understood: codes, or a further
// tensor of a quantized layer, such as a rotation or a scale of its input.
func checkUnquantized(t *tensor.Tensor, quantizedLayers map[string]bool) error {
	data, _ := t.Data()
	isFloat := data.Type.Class == codec.Float && data.Type.BlockBytes > 1
	isIndex := data.Type == codec.I64 || data.Type == codec.Boolean
	if !isFloat && !isIndex && !IsBuffer(t.Name) {
		return fmt.Errorf("tensor %.100q is %s and part of no decoded weight, so the quantization is not undone",
			t.Name, t.DType)
	}
	layer := parent(t.Name)
	if quantizedLayers[layer] && t.Name != layer+".bias" || quantizedLayers[parent(layer)] {
		return fmt.Errorf("tensor %.100q belongs to a quantized layer, and a float model has no place for it", t.Name)
	}
	return nil
}

func parent(name string) string { return name[:max(strings.LastIndexByte(name, '.'), 0)] }

func hasSuffix(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
