package hf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
	"modelfs/formats/transform/ops"
)

func isGrouped(t *tensor.Tensor) bool { return len(t.Members) > 0 }

// isActivationScale reports whether a tensor serves only to quantize activations or the key-value
// cache, which a float model does not do.
func isActivationScale(name string) bool {
	return hasSuffix(name,
		".input_scale", ".input_scale_ub", ".input_zero_point", ".input_global_scale", ".activation_scale",
		".output_scale", ".output_zero_point", ".kv_scale", ".prob_scale",
		".q_scale", ".k_scale", ".v_scale", ".q_zero_point", ".k_zero_point", ".v_zero_point")
}

// hasLinearConv1D reports whether a quantizer has put linear layers in place of GPT-2's Conv1D,
// whose weights are their transpose. The matrix that is three times as long as wide tells.
func hasLinearConv1D(c *tensor.Container) bool {
	return slices.ContainsFunc(c.Tensors, func(t *tensor.Tensor) bool {
		return isGrouped(t) && strings.HasSuffix(t.Name, ".attn.c_attn.weight") && len(t.Shape) == 2 && t.Shape[0] > t.Shape[1]
	})
}

// dequantized returns the tensors that the float model of a quantized checkpoint expects.
func dequantized(c *tensor.Container, modelType string) ([]*tensor.Tensor, error) {
	quantizedLayers := map[string]bool{}
	for _, t := range c.Tensors {
		if _, err := t.Data(); err != nil {
			return nil, err
		}
		if layer, ok := strings.CutSuffix(t.Name, ".weight"); ok && isGrouped(t) {
			quantizedLayers[layer] = true
		}
	}
	conv1D := modelType == "gpt2" && hasLinearConv1D(c)
	var weights []*tensor.Tensor
	for _, t := range c.Tensors {
		var err error
		switch {
		case !isGrouped(t) && isActivationScale(t.Name):
			continue
		case !isGrouped(t):
			err = checkUnquantized(t, quantizedLayers)
		case conv1D && hasSuffix(t.Name, ".c_attn.weight", ".c_proj.weight", ".c_fc.weight"),
			modelType == "gpt_oss" && hasSuffix(t.Name, ".experts.gate_up_proj", ".experts.down_proj"):
			t, err = transpose(t)
		}
		if err != nil {
			return nil, err
		}
		weights = append(weights, t)
	}
	if !slices.ContainsFunc(c.Tensors, isGrouped) {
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
	if !isFloat && !isIndex && !isBuffer(t.Name) {
		return fmt.Errorf("tensor %.100q is %s and part of no decoded weight, so the model's quantization is not undone", t.Name, t.DType)
	}
	layer := parent(t.Name)
	if quantizedLayers[layer] && t.Name != layer+".bias" || quantizedLayers[parent(layer)] {
		return fmt.Errorf("tensor %.100q belongs to a quantized layer, and a float model has no place for it", t.Name)
	}
	return nil
}

func parent(name string) string { return name[:max(strings.LastIndexByte(name, '.'), 0)] }
