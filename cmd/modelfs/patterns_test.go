package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func listedModel(t *testing.T, value float32) string {
	var tensors []mt.GGUFTensor
	for _, name := range []string{"a*", "ab", "é", "@at", " padded", "two\nlines"} {
		tensors = append(tensors, mt.F32Tensor(name, value))
	}
	return tempGGUF(t, "m", tensors...)
}

func TestListsOfNamesAsTheyAreSaved(t *testing.T) {
	model := listedModel(t, 1)
	want := mounttest.Output(t, "hash", model, `a\*`, "é")
	for _, saved := range []string{
		"a*\né\n", "é\na*\né", "\ufeffa*\r\n\r\n  é \t\r\n", "a*\ré\r", "\ufeffa*\n\ufeffé\n",
		string(mt.LittleEndian(utf16.Encode([]rune("\ufeffa*\r\né\r\n")))), "\xfe\xff\x00a\x00*\x00\n\x00\xe9",
	} {
		if got := mounttest.Output(t, "hash", model, "@"+tempFile(t, "names", []byte(saved))); got != want {
			t.Errorf("%q chooses\n%s", saved, got)
		}
	}
	for saved, cause := range map[string]string{
		"ab\na?\n": `no tensor is named "a?"`, "\ufeff\r\n": "names no tensor", "a\x00b\x00": "UTF-16",
		strings.Repeat("\n", maxListBytes+1): "limit",
	} {
		list := "@" + tempFile(t, "names", []byte(saved))
		for _, command := range [][]string{{"hash"}, {"stats"}, {"verify"}, {"diff", model}} {
			wantRefusal(t, mounttest.Run(t, append(command, model, list)...), cause, list[1:])
		}
	}
	wantRefusal(t, mounttest.Run(t, "hash", model, "@absent.txt"), "absent.txt: no such file")
	wantRefusal(t, mounttest.Run(t, "hash", model, "@"+t.TempDir()), "directory")
}

func TestNamesThatStartWithAt(t *testing.T) {
	model := listedModel(t, 1)
	t.Chdir(t.TempDir())
	for _, mistyped := range []string{"@at", "@*"} {
		wantRefusal(t, mounttest.Run(t, "hash", model, mistyped), "no such file", "@@")
	}
	mt.WriteFile(t, "at", []byte("ab"))
	for arg, chosen := range map[string]string{"@at": " ab ", "@@at": " @at ", "@@*": " @at ", `\@at`: " @at "} {
		wantOutput(t, mounttest.Run(t, "hash", model, arg), exitFine, chosen)
	}
}

func TestDiffWritesAListOfAnyNames(t *testing.T) {
	a, b := listedModel(t, 1), listedModel(t, 2)
	list := tempFile(t, "names", []byte(mounttest.Run(t, "diff", a, b, "--names").Stdout))
	wantOutput(t, mounttest.Run(t, "diff", a, b, "@"+list), exitFound, "6 tensors: 6 changed.")
}

func TestAMountKeepsItsLists(t *testing.T) {
	model := func(value float32) string {
		var tensors []mt.GGUFTensor
		for _, name := range []string{"dropped", "taken", "typed.weight", "kept"} {
			tensors = append(tensors, f16Tensor(name, []uint64{1, 32}, append(make([]float32, 31), value)...))
		}
		return tempGGUF(t, "m", tensors...)
	}
	a, b := model(127), model(2)
	t.Chdir(t.TempDir())
	for _, name := range []string{"dropped", "taken", "typed.weight"} {
		mt.WriteFile(t, name+".txt", []byte(name+"\r\n"))
	}
	edits := []string{"--drop", "@dropped.txt", "--take", "@taken.txt=" + b, "--type", "@typed.weight.txt=Q8_0"}
	packed := filepath.Join(t.TempDir(), "packed.gguf")
	result := mounttest.Run(t, append([]string{"pack", a, packed}, edits...)...)
	if result.Status != exitFine || strings.Contains(result.Stdout+result.Stderr, `\x00`) {
		t.Errorf("got %+v", result)
	}
	m := mounttest.Start(t, append(edits, a)...)
	noErrors(t, os.Remove("dropped.txt"), os.Remove("taken.txt"), os.Remove("typed.weight.txt"))
	for _, edited := range []string{packed, m.Dir, m.Path("model.gguf")} {
		wantJSON(t, mounttest.Run(t, "diff", a, edited, "--json"), exitFound, `{"tensors": {
			"dropped": {"status": "only_a"}, "taken": {"max_abs": 125},
			"typed.weight": {"dtype_b": "Q8_0"}, "kept": {"status": "same", "dtype_b": "F16"}}}`)
	}
}
