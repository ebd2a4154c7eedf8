package onnx_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

func initializer(name string, dataType int64, raw []byte, dims ...int64) string {
	fields := []string{message(8, name), number(2, dataType), message(9, string(raw))}
	for _, dim := range dims {
		fields = append(fields, number(1, dim))
	}
	return message(5, fields...)
}

// step is a node, given as "OUTPUT OPERATOR INPUT...". An input of - is left out.
func step(spelled string, attributes ...string) string {
	words := strings.Fields(spelled)
	fields := append([]string{message(2, words[0]), message(4, words[1])}, attributes...)
	for _, input := range words[2:] {
		fields = append(fields, message(1, strings.TrimPrefix(input, "-")))
	}
	return message(1, fields...)
}

func integer(name string, value int64) string { return message(5, message(1, name), number(3, value)) }

var (
	codes     = initializer("w_quantized", typeUint8, []byte{1, 2, 3, 4}, 2, 2)
	twice     = initializer("twice", typeFloat, modeltest.LittleEndian([]float32{2}))
	thrice    = initializer("thrice", typeFloat, modeltest.LittleEndian([]float32{3}))
	threeRows = initializer("rows", typeFloat, make([]byte, 12), 3)
	doubled   = step("y DequantizeLinear w_quantized twice")
	// product leaves the choice of the node that makes "scales".
	product = step("p MatMulInteger x w_quantized") + step("c Cast p") + step("y Mul scales c")
)

func quantizedGraph(t *testing.T, nodes string) *tensor.Container {
	return read(t, message(7, nodes, codes, twice, thrice, threeRows))
}

func TestScalesAreFoundByTheGraphAlone(t *testing.T) {
	branch := message(5, message(1, "then_branch"), message(6, step("y DequantizeLinear w_quantized twice")))
	for about, nodes := range map[string]string{
		"after a product":   product + step("scales Mul twice computed"),
		"in a subgraph":     step("z If condition", branch),
		"for an embedding":  step("e Gather w_quantized ids") + step("y DequantizeLinear e twice -"),
		"by two operators":  doubled + step("z DequantizeLinear w_quantized twice"),
		"in a fused kernel": step("y DynamicQuantizeMatMul x w_quantized twice", message(7, "com.microsoft")),
	} {
		weight, ok := quantizedGraph(t, nodes).Tensor("w")
		if !ok {
			t.Errorf("%s: there is no weight", about)
			continue
		}
		values, err := weight.Values()
		if err != nil || !bytes.Equal(modeltest.Contents(t, values), modeltest.LittleEndian([]float32{2, 4, 6, 8})) {
			t.Errorf("%s: the codes are not doubled (error: %v)", about, err)
		}
	}
}

func TestCodesWithoutAKnownScaleStayAsStored(t *testing.T) {
	for about, nodes := range map[string]string{
		"a computed scale":      step("y DequantizeLinear w_quantized computed"),
		"a computed zero point": step("y DequantizeLinear w_quantized twice computed"),
		"either of two scales":  product + step("scales Mul twice thrice"),
		"another's operator":    step("y DequantizeLinear w_quantized twice", message(7, "com.example")),
		"scales of picked rows": step("e Gather w_quantized ids") + step("y DequantizeLinear e rows"),
	} {
		if c := quantizedGraph(t, nodes); slices.ContainsFunc(c.Tensors, (*tensor.Tensor).IsGrouped) {
			t.Errorf("%s: a weight was made up", about)
		}
	}
}

func TestCodesThatCannotBeScaledAreRaw(t *testing.T) {
	sizes := integer("K", 16) + integer("N", 1) + integer("block_size", 16)
	for reason, nodes := range map[string]string{
		"scale differently": doubled + step("z DequantizeLinear w_quantized thrice"),
		"not [2]":           step("y DequantizeLinear w_quantized rows"),
		"no axis 2":         step("y DequantizeLinear w_quantized rows", integer("axis", 2)),
		"g_idx":             step("y MatMulNBits x w_quantized twice - index", sizes),
		"weight_prepacked":  step("y MatMulNBits x w_quantized twice", sizes, integer("weight_prepacked", 1)),
		"of 3 bits":         step("y MatMulNBits x w_quantized twice", sizes, integer("bits", 3)),
		"of -4 bits":        step("y MatMulNBits x w_quantized twice", sizes, integer("bits", -4)),
		"by 1099511627776":  step("y MatMulNBits x w_quantized twice", sizes, integer("K", 1<<40), integer("N", 1<<40)),
		"two of its parts":  step("y DequantizeLinear w_quantized twice twice"),
		"not 8 values":      step("y MatMulNBits x w_quantized twice", sizes),
	} {
		stored, _ := quantizedGraph(t, nodes).Tensor("w_quantized")
		if _, err := stored.Values(); !says(err, reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
}

func TestAWeightNeverTakesAnotherTensorsName(t *testing.T) {
	c := quantizedGraph(t, step("y DequantizeLinear w_quantized twice")+initializer("w", typeUint8, []byte{0}))
	if weight, ok := c.Tensor("w_quantized"); !ok || !weight.IsGrouped() {
		t.Error("the weight is not listed under the name of its codes")
	}
}
