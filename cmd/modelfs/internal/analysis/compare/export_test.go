package compare_test

import (
	"strings"
	"testing"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

func TestAlignExportLeavesOutOnlyTheGraphsConstants(t *testing.T) {
	zeros := func(name string, typ *codec.Type, shape ...int64) *tensor.Tensor {
		elements, _ := tensor.CheckShape(shape)
		return tensor.New(name, typ, shape, blob.Zeros(typ.Size(elements)))
	}
	model := func(tensors ...*tensor.Tensor) *tensor.Container {
		c, err := tensor.NewContainer(tensor.Container{Tensors: tensors})
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	weight := zeros("up.weight", codec.F32, 4, 4)
	export := model(weight,
		zeros("/embeddings/Constant_output_0", codec.I64, 1, 512), zeros("val_1", codec.F32, 1, 1, 4, 4),
		zeros("val_2", codec.F32, 4, 4), zeros("up.bias", codec.F32, 4))
	for want, original := range map[string]*tensor.Container{
		"up.weight val_2 up.bias":       model(weight),
		"up.weight val_1 val_2 up.bias": model(weight, zeros("conv.weight", codec.F32, 1, 1, 4, 4)),
	} {
		_, aligned, err := compare.AlignExport(original, export)
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, kept := range aligned.Tensors {
			names = append(names, kept.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s are left, want %s", got, want)
		}
	}
}
