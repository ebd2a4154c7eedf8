package grouped_test

import (
	"slices"
	"testing"

	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
)

func TestMarksStayWithCodesAlone(t *testing.T) {
	const (
		key, fp8 = "_quantization_metadata", `{"format":"float8_e4m3fn"}`
		both     = `{"layers":{"a":` + fp8 + `,"b":` + fp8 + `},"v":"1"}`
	)
	var stored []*tensor.Tensor
	for _, layer := range []string{"unet.a.", "unet.b."} {
		stored = append(stored, member(layer+"weight", "F8_E4M3", 2, 4), member(layer+"weight_scale", "F32"),
			holding(layer+"comfy_quant", codec.U8, []byte(fp8)...))
	}
	model := bare(stored...).described(key, both).group(t)
	for _, c := range []struct {
		asCodes []string
		marks   []string
		listed  string
	}{
		{nil, nil, ""},
		{[]string{"unet.b.weight"}, []string{"unet.b.comfy_quant"}, `{"layers":{"b":` + fp8 + `},"v":"1"}`},
		{[]string{"unet.a.weight", "unet.b.weight"}, []string{"unet.a.comfy_quant", "unet.b.comfy_quant"}, both},
	} {
		got, err := model.Ungroup(func(t *tensor.Tensor) bool { return slices.Contains(c.asCodes, t.Name) })
		if err == nil {
			got, err = grouped.Unmarked(got)
		}
		if err != nil {
			t.Fatal(err)
		}
		var marks []string
		for _, left := range got.Tensors {
			if left.DType == "U8" {
				marks = append(marks, left.Name)
			}
		}
		if listed := got.Metadata.Text(key); !slices.Equal(marks, c.marks) || listed != c.listed {
			t.Errorf("with %v as codes, the marks are %v and %s", c.asCodes, marks, listed)
		}
	}
}
