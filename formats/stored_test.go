package formats_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/edit"
	"modelfs/formats/numpy"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

// This file is about edits of weights that are shown as stored, by Stored or by a --stored mount as the source.

func safetensorsModel(t *testing.T, config string, tensors ...*tensor.Tensor) *tensor.Container {
	t.Helper()
	c, err := tensor.NewContainer(tensor.Container{
		Format: "safetensors", Tensors: tensors, Siblings: source.Memory{"config.json": []byte(config)},
	})
	if err == nil {
		c, err = formats.Group(c)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func openGrouped(t *testing.T, fixture string) *tensor.Container {
	t.Helper()
	return mt.Open(t, groupedFixtures+fixture+"/model.safetensors")
}

func asStored(t *testing.T, c *tensor.Container) *tensor.Container {
	t.Helper()
	stored, err := c.Stored()
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

func TestARenameHidesNoLostMember(t *testing.T) {
	refusals := 0
	for _, fixture := range mt.Fixtures(t, groupedFixtures+"*") {
		c := mt.Open(t, fixture.Source)
		first := slices.IndexFunc(c.Tensors, (*tensor.Tensor).IsGrouped)
		if first < 0 {
			continue
		}
		for _, member := range c.Tensors[first].Members[1:] {
			edits := edit.Edits{
				Stored: true, For: "safetensors",
				Rename: []edit.Rename{{From: "*", To: "model.*"}}, Drop: []string{"model." + member.Name},
			}
			want := write(c, edits)
			if got := write(asStored(t, c), edits); (got == nil) != (want == nil) {
				t.Errorf("%s without %s: got %v, but %v from the file", fixture.Source, member.Name, got, want)
			}
			if want != nil {
				refusals++
			}
		}
	}
	if refusals == 0 {
		t.Error("no loss of a member was refused")
	}
}

func TestAStoredWeightIsKnownByItsNewName(t *testing.T) {
	const moved = "model.layers.2.up.weight"
	var tensors []*tensor.Tensor
	for layer := range 2 {
		name := fmt.Sprintf("model.layers.%d.up.weight", layer)
		tensors = append(tensors,
			tensor.New(name, codec.F8E4M3, []int64{2, 2}, blob.Zeros(4)),
			tensor.New(name+"_scale", codec.F32, nil, blob.Zeros(4)))
	}
	config := `{"model_type": "llama", "num_hidden_layers": 2, "quantization_config": {"quant_method": "fp8"}}`
	stored := asStored(t, safetensorsModel(t, config, tensors...))
	plain := safetensorsModel(t, "{}", tensor.New(moved, codec.F32, []int64{2, 2}, blob.Zeros(16)))

	for name, edits := range map[string]edit.Edits{
		"rename": {Rename: []edit.Rename{{From: "*.1.*", To: "*.2.*"}}},
		"two renames": {Rename: []edit.Rename{
			{From: "*.1.up.weight", To: "*.2.up.weight"}, {From: "*.1.up.weight_*", To: "*.2.up.weight_*"},
		}},
		"layers": {Layers: []int{0, 1, 1}},
	} {
		edits.Stored, edits.For = true, "safetensors"
		if err := write(stored, edits); err != nil {
			t.Errorf("%s: %v", name, err)
		}

		edits.Drop = []string{moved + "_scale"}
		if write(stored, edits) == nil {
			t.Errorf("%s: codes were written without their scale", name)
		}

		edits.Take, edits.Type = []edit.Take{{Pattern: "*", From: plain}}, codec.F16
		edited, err := edits.Apply(stored)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := edited.Tensor(moved); got.DType != "F16" {
			t.Errorf("%s: plain values in the weight's place stay %s", name, got.DType)
		}

		edits.Drop = nil
		if _, err := edits.Apply(stored); err == nil || !strings.Contains(err.Error(), "would stay") {
			t.Errorf("%s: plain values beside the old scale: got %v", name, err)
		}
	}
}

func TestATakenWeightIsNeverScaledTwice(t *testing.T) {
	const name, scale = "blk.0.ffn_up.weight", "blk.0.ffn_up.scale"
	one := tensor.New(scale, codec.F32, []int64{1}, blob.Bytes{0, 0, 0x80, 0x3f})
	c := mt.Open(t, "gguf/testdata/scaled.gguf")
	plain, err := edit.Edits{Type: codec.F32}.Apply(c)
	if err != nil {
		t.Fatal(err)
	}
	for _, donor := range []*tensor.Container{plain, c} {
		for _, isStored := range []bool{true, false} {
			edits := edit.Edits{Stored: isStored, For: "gguf", Take: []edit.Take{{Pattern: name, From: donor}}}
			if err := write(asStored(t, c), edits); err == nil || !strings.Contains(err.Error(), "would stay") {
				t.Errorf("with the old scale: got %v", err)
			}
			edits.Take = slices.Insert(edits.Take, 0, edit.Take{Pattern: scale, From: safetensorsModel(t, "{}", one)})
			if err := write(asStored(t, c), edits); err == nil || !strings.Contains(err.Error(), "would stay") {
				t.Errorf("with a scale that was taken before: got %v", err)
			}
			edits.Drop = []string{scale}
			if err := write(asStored(t, c), edits); err != nil {
				t.Errorf("without the old scale: %v", err)
			}
		}
	}
}

func TestTakenCodesKeepTheirScales(t *testing.T) {
	const name = "up.weight"
	int8s, fp8s := openGrouped(t, "ct-int8"), openGrouped(t, "fp8-blocks")
	zeros := safetensorsModel(t, "{}", tensor.New(name, codec.I8, []int64{12, 50}, blob.Zeros(600)))
	for _, c := range []struct{ model, donor *tensor.Container }{
		{int8s, zeros},
		{asStored(t, int8s), zeros},
		{fp8s, asStored(t, fp8s)},
		{asStored(t, fp8s), asStored(t, fp8s)},
	} {
		edited, err := edit.Edits{Stored: true, Take: []edit.Take{{Pattern: name, From: c.donor}}}.Apply(c.model)
		if err != nil {
			t.Fatal(err)
		}
		names := tensor.Names(asStored(t, c.model).Tensors)
		if got := tensor.Names(edited.Tensors); !slices.Equal(got, names) {
			t.Errorf("got %q, want %q", got, names)
		}
		got, _ := edited.Tensor(name)
		if want, _ := c.donor.Tensor(name); !bytes.Equal(mt.Contents(t, got.Raw), mt.Contents(t, want.Raw)) {
			t.Error("the codes are not the donor's")
		}
	}
}

func TestWhatReplacesAStoredWeight(t *testing.T) {
	const name = "up.weight"
	array := func(typ *codec.Type, rows, columns int64) *tensor.Tensor {
		return tensor.New(name, typ, []int64{rows, columns}, blob.Zeros(typ.Size(rows*columns)))
	}
	donor := func(tensors ...*tensor.Tensor) *tensor.Container { return &tensor.Container{Tensors: tensors} }
	codes, floats := donor(array(codec.I8, 12, 50)), donor(array(codec.F32, 12, 50))
	copied, err := tensor.NewContainer(*donor(
		array(codec.F32, 40, 72).InPlaceOf(codec.F8E4M3.Name),
		tensor.New(name+"_scale_inv", codec.F32, nil, blob.Zeros(4))))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		fixture string
		donors  []*tensor.Container
		want    string
	}{
		{"ct-int8", []*tensor.Container{codes, floats}, "F32 alone"},
		{"gptq-4", []*tensor.Container{donor(array(codec.I8, 32, 96))}, "I8 alone"},
		{"ct-int8", []*tensor.Container{donor(array(codec.I64, 12, 50))}, "is I64 there"},
		{"fp8-blocks", []*tensor.Container{copied}, "would pass for the weight"},
	} {
		edits := edit.Edits{Stored: true}
		for _, from := range c.donors {
			edits.Take = append(edits.Take, edit.Take{Pattern: name, From: from})
		}
		edited, err := edits.Apply(openGrouped(t, c.fixture))
		got := fmt.Sprint(err)
		if err == nil {
			if taken, ok := edited.Tensor(name); ok && taken.MemberOf == nil {
				got = taken.DType + " alone"
			}
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.fixture, got, c.want)
		}
	}
}

func TestAWholeWeightUndoesEarlierTakesOfItsMembers(t *testing.T) {
	c := openGrouped(t, "gptq-4")
	codes, _ := asStored(t, c).Tensor("up.qweight")
	zeros := safetensorsModel(t, "{}", tensor.New(numpy.LoneName, codec.I32, codes.Shape, blob.Zeros(codes.Raw.Size())))
	takes := []edit.Take{{Pattern: codes.Name, From: zeros}, {Pattern: "up.weight", From: c}}
	edited, err := edit.Edits{Stored: true, Take: takes}.Apply(c)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := edited.Tensor(codes.Name); !bytes.Equal(mt.Contents(t, got.Raw), mt.Contents(t, codes.Raw)) {
		t.Error("the earlier codes have stayed")
	}
}

// An ONNX weight has no other member if its scale serves other weights too.
func TestCodesWithASharedScaleStayCodes(t *testing.T) {
	codes := tensor.New("a", codec.I8, []int64{2}, blob.Zeros(2))
	weight := tensor.New("a", codec.F32, []int64{2}, blob.Zeros(8))
	weight.Members = []*tensor.Tensor{codes}
	take := []edit.Take{{Pattern: "a", From: safetensorsModel(t, "{}", codes.Renamed("a"))}}
	edited, err := edit.Edits{Stored: true, Take: take}.Apply(safetensorsModel(t, "{}", weight))
	if err != nil {
		t.Fatal(err)
	}
	if edited.Tensors[0].MemberOf == nil {
		t.Error("the codes pass for the weight")
	}
}
