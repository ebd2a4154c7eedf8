package edit_test

import (
	"bytes"
	"slices"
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

func wantRefused(t *testing.T, c *tensor.Container, edits edit.Edits, want string) {
	t.Helper()
	if _, err := edits.Apply(c); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%v: want %q, got %v", edits.Set, want, err)
	}
}

func nvfp4(fill byte) mt.GGUFTensor {
	return mt.GGUFTensor{Name: "x.weight", Shape: []uint64{64}, TypeID: 40, Data: bytes.Repeat([]byte{fill}, 36)}
}

func TestTakeAndDrop(t *testing.T) {
	a1, a2, b1, b2 := mt.F32Tensor("a", 1), mt.F32Tensor("a", 2), mt.F32Tensor("b", 1), mt.F32Tensor("b", 2)
	scale1, scale2 := mt.F32Tensor("x.scale", 1), mt.F32Tensor("x.scale", 2)
	floats := mt.F32Tensor("x.weight", make([]float32, 64)...)
	grouped, other := tensors(nvfp4(1), a1, scale1, b1), tensors(b2, a2, nvfp4(2), scale2)
	plain := tensors(floats, a2)
	take := func(pattern string, from mt.GGUF) edit.Edits {
		return edit.Edits{Take: []edit.Take{{Pattern: pattern, From: open(t, from)}}}
	}
	drop := func(patterns ...string) edit.Edits { return edit.Edits{Drop: patterns} }
	both := func(a, b edit.Edits) edit.Edits { return edit.Edits{Take: append(a.Take, b.Take...), Drop: b.Drop} }
	stored := func(edits edit.Edits) edit.Edits {
		edits.Stored = true
		return edits
	}
	for name, c := range map[string]struct {
		from  mt.GGUF
		edits edit.Edits
		want  mt.GGUF
	}{
		"in place":        {grouped, take("?", other), tensors(nvfp4(1), a2, scale1, b2)},
		"the last wins":   {grouped, both(take("?", other), take("*", tensors(a1))), tensors(nvfp4(1), a1, scale1, b2)},
		"take, then drop": {grouped, both(take("?", other), drop("a", "x.*")), tensors(b2)},
		"group for group": {grouped, take("x.weight", other), tensors(nvfp4(2), a1, scale2, b1)},
		"plain for group": {grouped, stored(take("x.weight", plain)), tensors(floats, a1, b1)},
		"group for plain": {plain, stored(take("x.*", other)), tensors(nvfp4(2), scale2, a2)},
		"a member":        {grouped, stored(take("*.scale", other)), tensors(nvfp4(1), a1, scale2, b1)},
		"drop a group":    {grouped, stored(drop("x.weight")), tensors(a1, b1)},
	} {
		t.Run(name, func(t *testing.T) { wantEdited(t, c.from, c.edits, c.want) })
	}
	for name, c := range map[string]struct {
		edits edit.Edits
		want  []mt.GGUFTensor
	}{
		"members by name": {take("*", tensors(floats, scale2)), []mt.GGUFTensor{floats, a1, scale2, b1}},
		"drop a member":   {drop("x.scale"), []mt.GGUFTensor{nvfp4(1), a1, b1}},
	} {
		parted, err := stored(c.edits).Apply(open(t, grouped))
		if err != nil || !slices.EqualFunc(parted.Tensors, c.want, func(got *tensor.Tensor, want mt.GGUFTensor) bool {
			return got.Name == want.Name && bytes.Equal(mt.Contents(t, got.Raw), want.Data)
		}) {
			t.Fatalf("%s: got %v, %v", name, parted, err)
		}
		if _, err := gguf.Write(parted); err == nil {
			t.Errorf("%s: codes that are parted from their scale were written", name)
		}
	}
}

func TestEditsSayWhatTheyDid(t *testing.T) {
	file := keys("n", uint8(1), "gone", "x")
	for name := range strings.FieldsSeq("blk.0.q blk.1.q blk.10.q blk.11.q blk.12.q blk.2.q out.a out.b out.c out.d") {
		file.Tensors = append(file.Tensors, mt.F32Tensor(name, 1))
	}
	var lines []string
	edits := setting("n=2", "new=true")
	edits.Take = []edit.Take{{Pattern: "blk.{0,2}.q", From: open(t, file), Name: "other"}}
	edits.Drop, edits.Unset = []string{"blk.1*", "out.*", "blk.0.q"}, []string{"gone"}
	edits.Report = func(line string) { lines = append(lines, line) }
	c, err := edits.Apply(open(t, file))
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		`--take "blk.{0,2}.q" from other: replaces 2 tensors: blk.0.q, blk.2.q`,
		`--drop "blk.1*": removes 4 tensors (layers 1, 10-12): blk.1.q, blk.10.q, blk.11.q, …`,
		`--drop "out.*": removes 4 tensors: out.a, out.b, out.c, …`,
		`--drop "blk.0.q": removes 1 tensor: blk.0.q`,
		`--unset "gone": was "x"`,
		`--set "n": was 1, now 2`,
		`--set "new": a new key of type bool, true`,
	}
	if !slices.Equal(lines, want) || len(c.Dropped) != 9 {
		t.Errorf("dropped %q, and said\n%s", c.Dropped, strings.Join(lines, "\n"))
	}
}

func TestALoneArrayOfAnyFormatTakesTheNameOfItsPlace(t *testing.T) {
	lone := open(t, tensors(mt.F32Tensor("array", 2)))
	edits := edit.Edits{Take: []edit.Take{{Pattern: "w", From: lone}}}
	wantEdited(t, tensors(mt.F32Tensor("w", 1)), edits, tensors(mt.F32Tensor("w", 2)))
}

func TestTypeLeavesStoredMembersAlone(t *testing.T) {
	scale, taken := mt.F32Tensor("x.scale", 1e-9), mt.F32Tensor("x.scale", 2e-9)
	half := mt.GGUFTensor{Name: "a", Shape: []uint64{1}, TypeID: 1, Data: []byte{0x00, 0x3c}}
	from := tensors(nvfp4(1), mt.F32Tensor("a", 1), scale)
	edits := edit.Edits{Stored: true, Type: codec.F16}
	wantEdited(t, from, edits, tensors(nvfp4(1), half, scale))
	edits.Take = []edit.Take{{Pattern: "*", From: open(t, tensors(taken))}}
	wantEdited(t, from, edits, tensors(nvfp4(1), half, taken))

	ungrouped, err := open(t, from).Stored()
	if err == nil {
		ungrouped, err = edits.Apply(ungrouped)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := ungrouped.Tensor("x.scale"); got.MemberOf == nil || got.DType != "F32" {
		t.Errorf("taken into a stored model, the scale is %s and a member of %v", got.DType, got.MemberOf)
	}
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

func TestRefusedTakesAndDrops(t *testing.T) {
	c := open(t, tensors(mt.F32Tensor("a", 1), nvfp4(1), mt.F32Tensor("x.scale", 1)))
	other := open(t, tensors(mt.F32Tensor("a", 1, 2), mt.F32Tensor("new", 1)))
	codes, err := c.Stored()
	if err != nil {
		t.Fatal(err)
	}
	for want, edits := range map[string]edit.Edits{
		`only a part of a weight`:        {Take: []edit.Take{{Pattern: "x.weight", From: codes}}},
		`no tensor matches "b*"`:         {Drop: []string{"a", "b*"}},
		`no tensor matches "x.scale"`:    {Drop: []string{"x.scale"}},
		`other: no tensor matches "x.*"`: {Take: []edit.Take{{Pattern: "x.*", From: other, Name: "other"}}},
		`"a" has shape [2] there`:        {Take: []edit.Take{{Pattern: "a", From: other}}},
		`no tensor "new" here`:           {Take: []edit.Take{{Pattern: "new", From: other}}},
	} {
		wantRefused(t, c, edits, want)
	}
}

func TestAWeightIsNotTakenAsStoredWithoutWhatItShares(t *testing.T) {
	c := mt.Open(t, "../onnx/testdata/dequantize-linear.onnx")
	edits := edit.Edits{Take: []edit.Take{{Pattern: "a", From: c}}}
	if _, err := edits.Apply(c); err != nil {
		t.Fatal(err)
	}
	edits.Stored = true
	wantRefused(t, c, edits, "shares a scale or zero point")
}
