package pytorch_test

import (
	"archive/zip"
	"errors"
	"fmt"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

// These tests are about accounting for all of a file.

func wantRefusal(t *testing.T, name string, file []byte, want string) {
	t.Helper()
	_, err := modeltest.Read(name, file, nil)
	if !says(err, want) || errors.Is(err, blob.ErrTruncated) {
		t.Errorf("%s: got %v, want %q", name, err, want)
	}
}

func TestWhatCannotBeShownWholeIsRefused(t *testing.T) {
	for name, want := range map[string]string{
		"twice.pt":     "several zip archives",
		"uneven.pt":    "several zip archives",
		"twice.pth":    "several checkpoints",
		"__0_0.distcp": "torch.distributed.checkpoint",
		"package.pt":   "torch.package",
	} {
		wantRefusal(t, name, modeltest.ReadFile(t, "testdata/refused/"+name), want)
	}
	wantRefusal(t, "package.zip", modeltest.ReadFile(t, "testdata/refused/package.pt"), "torch.package")
	wantRefusal(t, "m.pt2", modeltest.Zip(zip.Store, "m/data/weights/w", "", "m/archive_format", "pt2"), "torch.export")

	stray := strings.Repeat("x", 5000)
	for name, file := range map[string][]byte{
		"unreferenced.pt": modeltest.Zip(zip.Store, "m/data.pkl", "N.", "m/data/0", stray),
		"beside.pt":       modeltest.Zip(zip.Store, "m/data.pkl", "N.", "model.bin", stray),
		"appended.pt":     append(zipped(sixBytes), stray...),
		"appended.pth":    []byte(legacy(sixBytes, 6) + "abcdef" + stray),
	} {
		wantRefusal(t, name, file, "most of the file")
	}
	wantRefusal(t, "two.pt", modeltest.Zip(zip.Store, "a/data.pkl", "N.", "b/data.pkl", "N."), "several checkpoints")
}

func TestAFewStrayBytesAreAnOddity(t *testing.T) {
	for _, file := range []string{string(zipped(sixBytes)), legacy(sixBytes, 6) + "abcdef"} {
		if sound := read(t, []byte(file)); len(sound.Oddities) > 0 {
			t.Errorf("a sound file has the oddities %q", sound.Oddities)
		}
		if odd := read(t, []byte(file+"end")); !strings.HasPrefix(strings.Join(odd.Oddities, ""), "3 bytes follow") {
			t.Errorf("got the oddities %q", odd.Oddities)
		}
	}
}

func TestTheFindersAttributesAreNotStrayData(t *testing.T) {
	attributes := strings.Repeat("x", 5000)
	file := modeltest.Zip(zip.Store, "m/data.pkl", sixBytes+".", "m/data/0", "abcdef", "__MACOSX/m/._data", attributes)
	modeltest.CheckEnd(t, read(t, file), "array", 6, "abcdef")
}

func parameter(tensor string, attributes ...string) string {
	return call("torch._utils", "_rebuild_parameter_with_state", tensor, "\x89N", dict(attributes...))
}

func TestAttributesAreShownWhereTheyHoldMostOfTheFile(t *testing.T) {
	for size, want := range map[int64]int{100: 1, 5000: 2} {
		large := storage("ByteStorage", "1", size)
		for _, pickle := range []string{
			parameter(sixBytes, text("master"), large),
			call("m", "Checkpoint") + text("w") + sixBytes + "s" + dict(text("master"), large) + "b",
		} {
			c := read(t, modeltest.Zip(zip.Store,
				"m/data.pkl", pickle+".", "m/data/0", "abcdef", "m/data/1", strings.Repeat("x", int(size))))
			if _, shown := c.Tensor("master"); len(c.Tensors) != want || shown != (want == 2) {
				t.Errorf("with an attribute of %d bytes, got %d tensors", size, len(c.Tensors))
			}
		}
	}
}

func TestCodesInASubclassDoNotPassForValues(t *testing.T) {
	floats := storage("HalfStorage", "0", 3)
	subclass := func(attributes ...string) string {
		arguments := tuple(sixBytes, integer(0), integers(6), integers(1), "\x89N")
		return call("torch._tensor", "_rebuild_from_type_v2",
			"ctorch._utils\n_rebuild_tensor_v2\n", "cops\nGGMLTensor\n", arguments, dict(attributes...))
	}
	for _, c := range []struct {
		pickle  string
		isCodes bool
	}{
		{subclass(text("tensor_type"), integer(12)), true},
		{parameter(sixBytes, text("quant_type"), integer(12)), true},
		{parameter(sixBytes, text("SCB"), "N"), true},
		{parameter(floats, text("quant_state"), tuple(floats)), true},
		{subclass(text("canvas_size"), integers(2, 2)), false},
		{parameter(sixBytes, text("is_quantized"), "\x89", text("scale"), "N"), false},
		{parameter(floats, text("lr_scale"), integer(2), text("SCB"), "N"), false},
	} {
		weight, _ := read(t, zipped(dict(text("weight"), c.pickle))).Tensor("weight")
		if _, err := weight.Data(); (err != nil) != c.isCodes || weight.RawIsComplete() == c.isCodes {
			t.Errorf("%q: got %v", c.pickle, err)
		}
	}

	for tiled, isCodes := range map[string]bool{"N": false, sixBytes: true} {
		state := call("bitsandbytes", "MatmulLtState") + dict(text("SCB"), floats, text("CxB"), tiled) + "b"
		matrix := view(storage("CharStorage", "0", 6), 0, integers(3, 2), integers(2, 1))
		parameters := dict(text("weight"), parameter(matrix, text("SCB"), "N"))
		layer := dict(
			text("_parameters"), parameters, text("_buffers"), "}", text("_modules"), "}",
			text("state"), state)
		weight, _ := read(t, zipped(call("bitsandbytes", "Linear8bitLt")+layer+"b")).Tensor("weight")
		if _, err := weight.Data(); (err != nil) != isCodes {
			t.Errorf("with the tiled form %q: got %v", tiled, err)
		}
	}

	repacked := modeltest.Open(t, "testdata/repacked.pt")
	_, err := repacked.Tensors[0].Data()
	if _, hasScales := repacked.Tensor("weight.quant_state.absmax"); err == nil || !hasScales {
		t.Errorf("codes that were rearranged for the CPU gave %v, or lost their scales", err)
	}
}

func TestBitsandbytesModuleIsStoredAsItsStateDict(t *testing.T) {
	module, moduleErr := modeltest.Open(t, "testdata/bitsandbytes.pt").Stored()
	state, stateErr := modeltest.Open(t, "testdata/bitsandbytes-state.pt").Stored()
	if err := errors.Join(moduleErr, stateErr); err != nil {
		t.Fatal(err)
	}
	describe := func(c *tensor.Container) (lines string) {
		for _, each := range c.Tensors {
			lines += fmt.Sprintln(each.Name, each.DType, each.Shape, modeltest.Digest(modeltest.Contents(t, each.Raw)))
		}
		return lines
	}
	if got, want := describe(module), describe(state); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestBulkyMetadataIsLeftOut(t *testing.T) {
	var labels []string
	for i := range int64(5000) {
		labels = append(labels, integer(i), "N")
	}
	config := dict(text("width"), integer(8), text("labels"), dict(labels...))
	for name, c := range map[string]struct{ bulk, kept, leftOut string }{
		"a shared config":    {tuple(config, strings.Repeat("2", 200)), "bulk.200.width", "bulk.200.labels"},
		"a long history":     {"]" + strings.Repeat("("+strings.Repeat("K\x01", 1000)+"e", 4300), "step", "bulk"},
		"many small records": {tuple(dict(labels[:200]...), strings.Repeat("2", 9000)), "step", "bulk"},
		"a small shared config": {
			tuple(tuple(sixBytes, dict(labels[:200]...)), strings.Repeat("2", 9000)), "step", "bulk.9000.1",
		},
		"empty dicts": {doubling("}"), "step", ""},
		"one text":    {doubling(text(strings.Repeat("x", 2<<20))), "step", ""},
	} {
		got := read(t, zipped(dict(text("w"), sixBytes, text("bulk"), c.bulk, text("step"), integer(7))))
		modeltest.CheckEnd(t, got, "w", 6, "abcdef")
		if _, isNumber := got.Metadata.Get(c.kept).Int(); !isNumber {
			t.Errorf("%s: %s was lost", name, c.kept)
		}
		if note := got.Metadata.Text(c.leftOut); c.leftOut != "" && !strings.Contains(note, "left out") {
			t.Errorf("%s: %s is %q", name, c.leftOut, note)
		}
	}
}

func TestNotesTellValuesApart(t *testing.T) {
	note := func(last string) string {
		bulk := tuple("C\x01a", strings.Repeat("2", 400_000), last)
		return read(t, zipped(dict(text("bulk"), bulk))).Metadata.Text("bulk")
	}
	seen := map[string]bool{}
	for _, last := range []string{integer(1), integer(2), dict(text("a"), "N"), dict(text("b"), "N"), integer(1)} {
		seen[note(last)] = true
	}
	if len(seen) != 4 {
		t.Errorf("four different values got the notes %v", seen)
	}
}

func TestNotesTellLongTextsApart(t *testing.T) {
	note := func(end string) string {
		long := text(strings.Repeat("x", 2<<20) + end)
		return read(t, zipped(dict(text("bulk"), doubling("}"), text("long"), long))).Metadata.Text("long")
	}
	if a, again, b := note("a"), note("a"), note("b"); a != again || a == b || !strings.Contains(a, "left out") {
		t.Errorf("the same text got %.100q and %.100q, and another %.100q", a, again, b)
	}
}
