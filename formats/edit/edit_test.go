package edit_test

import (
	"bytes"
	"strings"
	"testing"

	"modelfs/formats/codec"
	"modelfs/formats/edit"
	"modelfs/formats/gguf"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

func open(t *testing.T, file mt.GGUF) *tensor.Container {
	t.Helper()
	c, err := mt.Read("m.gguf", file.Bytes(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// wantEdited also requires the original to stay as it was.
func wantEdited(t *testing.T, from mt.GGUF, edits edit.Edits, want mt.GGUF) {
	t.Helper()
	c := open(t, from)
	edited, err := edits.Apply(c)
	if err != nil {
		t.Fatal(err)
	}
	for container, want := range map[*tensor.Container]mt.GGUF{c: from, edited: want} {
		file, err := gguf.Write(container)
		if err != nil {
			t.Fatal(err)
		}
		if got := mt.Contents(t, file); !bytes.Equal(got, want.Bytes()) {
			t.Errorf("got  %q\nwant %q", got, want.Bytes())
		}
	}
}

func keys(pairs ...any) (file mt.GGUF) {
	for i := 0; i < len(pairs); i += 2 {
		file.Keys = append(file.Keys, mt.Key{Name: pairs[i].(string), Value: pairs[i+1]})
	}
	return file
}

func tensors(all ...mt.GGUFTensor) mt.GGUF { return mt.GGUF{Tensors: all} }

func TestSetAndUnset(t *testing.T) {
	from := keys("moved", uint8(1), "n", uint16(1), "s", "old", "gone", true, "a:b", int8(0), "retyped", "x", "list", []float32{1})
	wantEdited(t, from, edit.Edits{
		Unset: []string{"gone", "moved"},
		Set: []edit.Setting{
			{Key: "n", Value: "7"}, {Key: "s", Value: "7"}, {Key: "a:b", Value: "-1"}, {Key: "retyped:i64", Value: "7"},
			{Key: "list", Value: "\ufeff[2, 3]\r\n", FromFile: true},
			{Key: "moved", Value: "2"}, {Key: "eps", Value: "1e-5"}, {Key: "words", Value: `["a,b"]`},
			{Key: "text", Value: `{"a": 1}`}, {Key: "empty"}, {Key: "file", Value: "7\r\n", FromFile: true}, {Key: "c:d:u8", Value: "1"},
		},
	}, keys("n", uint16(7), "s", "7", "a:b", int8(-1), "retyped", int64(7), "list", []float32{2, 3},
		"moved", uint32(2), "eps", float32(1e-5), "words", []string{"a,b"}, "text", `{"a": 1}`, "empty", "", "file", "7\r\n", "c:d", uint8(1)))
}

func TestAByteOrderMarkIsNoPartOfAString(t *testing.T) {
	for _, saved := range []string{"é\n", "\ufeffé\n", "\xff\xfe\xe9\x00\n\x00"} {
		wantEdited(t, keys("s", "old"), edit.Edits{Set: []edit.Setting{{Key: "s", Value: saved, FromFile: true}}}, keys("s", "é\n"))
	}
}

func TestANewKeyForSafetensorsIsText(t *testing.T) {
	c, err := edit.Edits{For: "safetensors", Set: []edit.Setting{{Key: "version", Value: "1.10"}}}.Apply(open(t, mt.GGUF{}))
	if err != nil || c.Metadata.Get("version") != meta.Of("1.10") {
		t.Errorf("got %v, %v", c, err)
	}
}

func nvfp4(fill byte) mt.GGUFTensor {
	return mt.GGUFTensor{Name: "x.weight", Shape: []uint64{64}, TypeID: 40, Data: bytes.Repeat([]byte{fill}, 36)}
}

func TestTakeAndDrop(t *testing.T) {
	a1, a2, b1, b2 := mt.F32Tensor("a", 1), mt.F32Tensor("a", 2), mt.F32Tensor("b", 1), mt.F32Tensor("b", 2)
	scale1, scale2 := mt.F32Tensor("x.scale", 1), mt.F32Tensor("x.scale", 2)
	floats := mt.F32Tensor("x.weight", make([]float32, 64)...)
	grouped, otherGrouped, plain := tensors(nvfp4(1), a1, scale1, b1), tensors(b2, a2, nvfp4(2), scale2), tensors(floats, a2)
	take := func(pattern string, from mt.GGUF) []edit.Take {
		return []edit.Take{{Pattern: pattern, From: open(t, from)}}
	}
	for name, c := range map[string]struct {
		from  mt.GGUF
		edits edit.Edits
		want  mt.GGUF
	}{
		"in place":           {grouped, edit.Edits{Take: take("?", otherGrouped)}, tensors(nvfp4(1), a2, scale1, b2)},
		"the last take wins": {grouped, edit.Edits{Take: append(take("?", otherGrouped), take("*", tensors(a1))...)}, tensors(nvfp4(1), a1, scale1, b2)},
		"take, then drop":    {grouped, edit.Edits{Take: take("?", otherGrouped), Drop: []string{"a", "x.*"}}, tensors(b2)},
		"group for group":    {grouped, edit.Edits{Take: take("x.weight", otherGrouped)}, tensors(nvfp4(2), a1, scale2, b1)},
		"plain for group":    {grouped, edit.Edits{Take: take("x.weight", plain), Stored: true}, tensors(floats, a1, b1)},
		"group for plain":    {plain, edit.Edits{Take: take("x.*", otherGrouped), Stored: true}, tensors(nvfp4(2), scale2, a2)},
		"a member":           {grouped, edit.Edits{Take: take("*.scale", otherGrouped), Stored: true}, tensors(nvfp4(1), a1, scale2, b1)},
		"members by name":    {grouped, edit.Edits{Take: take("*", tensors(floats, scale2)), Stored: true}, tensors(floats, a1, scale2, b1)},
		"drop a group":       {grouped, edit.Edits{Drop: []string{"x.weight"}, Stored: true}, tensors(a1, b1)},
		"drop a member":      {grouped, edit.Edits{Drop: []string{"x.scale"}, Stored: true}, tensors(nvfp4(1), a1, b1)},
	} {
		t.Run(name, func(t *testing.T) { wantEdited(t, c.from, c.edits, c.want) })
	}
}

func TestTypeLeavesStoredMembersAlone(t *testing.T) {
	scale := mt.F32Tensor("x.scale", 1e-9)
	half := mt.GGUFTensor{Name: "a", Shape: []uint64{1}, TypeID: 1, Data: []byte{0x00, 0x3c}}
	wantEdited(t, tensors(nvfp4(1), mt.F32Tensor("a", 1), scale), edit.Edits{Stored: true, Type: codec.F16}, tensors(nvfp4(1), half, scale))
}

func TestTypeLeavesAModelThatRuns(t *testing.T) {
	c := mt.Open(t, "../gguf/testdata/tiny-llama.gguf")
	for format, wantNorms := range map[string]string{"gguf": "F32", "safetensors": "BF16"} {
		edited, err := edit.Edits{Type: codec.BF16, For: format}.Apply(c)
		if err != nil {
			t.Fatal(err)
		}
		const mostlyBF16 = uint32(32)
		if got := edited.Metadata.Get("general.file_type"); got != meta.Of(mostlyBF16) {
			t.Errorf("%s: the file type is %v", format, got)
		}
		for _, each := range edited.Tensors {
			if want := map[bool]string{true: wantNorms, false: "BF16"}[len(each.Shape) == 1]; each.DType != want {
				t.Errorf("%s: %s is %s", format, each.Name, each.DType)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	file := keys("n", uint8(1))
	file.Tensors = []mt.GGUFTensor{mt.F32Tensor("a", 1), nvfp4(1), mt.F32Tensor("x.scale", 1)}
	other := open(t, tensors(mt.F32Tensor("a", 1, 2), mt.F32Tensor("new", 1)))
	for want, edits := range map[string]edit.Edits{
		`no key "m"`:                     {Unset: []string{"m"}},
		`no tensor matches "b*"`:         {Drop: []string{"a", "b*"}},
		`no tensor matches "x.scale"`:    {Drop: []string{"x.scale"}},
		`other: no tensor matches "x.*"`: {Take: []edit.Take{{Pattern: "x.*", From: other, Name: "other"}}},
		`"a" has shape [2] there`:        {Take: []edit.Take{{Pattern: "a", From: other}}},
		`no tensor "new" here`:           {Take: []edit.Take{{Pattern: "new", From: other}}},
		"0 to 255; the key keeps":        {Set: []edit.Setting{{Key: "n", Value: "256"}}},
		`no type "uint32"`:               {Set: []edit.Setting{{Key: "n:uint32", Value: "1"}}},
		"cannot be empty":                {Set: []edit.Setting{{Value: "1"}}},
	} {
		if _, err := edits.Apply(open(t, file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
