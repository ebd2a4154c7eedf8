package layout_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"modelfs/formats/layout"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

func TestStemEscapes(t *testing.T) {
	for name, want := range map[string]string{
		"blk.0.w-1": "blk.0.w-1", "": "%", "%": "%25", `a/b\c`: "a%2Fb%5Cc", "..": "%2E.", "-f": "%2Df",
		"a\n\x7f": "a%0A%7F", "权 重\ufffd": "权 重\ufffd", "\xe4\xb8": "%E4%B8",
	} {
		if got := layout.Stem(name); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}

func TestLongStemsAreCutWholeAndStayDistinct(t *testing.T) {
	for _, unit := range []string{"x", "权", "/"} {
		for shift := range 3 {
			name := strings.Repeat("a", shift) + strings.Repeat(unit, 231)
			stem := layout.Stem(name)
			kept, _, cut := strings.Cut(stem, "~")
			if !cut || len(stem) > 230 || !utf8.ValidString(stem) ||
				strings.Count(kept, "%") != strings.Count(kept, "%2F") || stem == layout.Stem(name+unit) {
				t.Errorf("bad stem %q", stem)
			}
		}
	}
}

func indexOf(t *testing.T, file mt.GGUF) string {
	t.Helper()
	c, err := mt.Read("m.gguf", file.Bytes(), nil)
	if err != nil {
		t.Fatal(err)
	}
	index, err := layout.Index(c, func(t *tensor.Tensor) string { return layout.Stem(t.Name) + ".f32" })
	if err != nil {
		t.Fatal(err)
	}
	return string(mt.Contents(t, index))
}

func TestIndexHasOneItemALine(t *testing.T) {
	got := indexOf(t, mt.GGUF{
		Keys: []mt.Key{
			{Name: "z", Value: float32(1e-6)}, {Name: "a/long", Value: make([]int32, 1025)},
			{Name: "\xff", Value: true}, {Name: "%FF", Value: false},
		},
		Tensors: []mt.GGUFTensor{mt.F32Tensor("w", 1, 2),
			{Name: "fork", Shape: []uint64{2, 4}, TypeID: 137, Data: make([]byte, 32)}},
	})
	want := `{
  "format": "gguf",
  "version": 3,
  "metadata": {
    "z": 1e-06,
    "a/long": {"count": 1025, "file": "metadata/a%2Flong.json"},
    "%25FF": true,
    "%FF": false
  },
  "metadata_types": {
    "z": "f32",
    "a/long": "[]i32",
    "%25FF": "bool",
    "%FF": "bool"
  },
  "encoded_names": {
    "%25FF": {"base64": "/w=="}
  },
  "tensors": {
    "w": {"file": "w.f32", "dtype": "F32", "shape": [2], "stored_bytes": 8},
    "fork": {"file": "fork.f32", "dtype": null, "shape": [2, 4], "stored_bytes": 32, "ggml_type": 137}
  }
}
`
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestPagesJoinUp(t *testing.T) {
	var file mt.GGUF
	var names []string
	for i := range 2100 {
		names = append(names, fmt.Sprint("t", i))
		file.Tensors = append(file.Tensors, mt.F32Tensor(names[i]))
	}
	var index struct{ Tensors map[string]any }
	if err := json.Unmarshal([]byte(indexOf(t, file)), &index); err != nil || len(index.Tensors) != len(names) {
		t.Errorf("%d tensors: %v", len(index.Tensors), err)
	}
	list, _ := meta.SliceOf(names).List()
	array, err := layout.Array(list)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	text := mt.Contents(t, array)
	if err := json.Unmarshal(text, &got); err != nil || !slices.Equal(got, names) ||
		strings.Count(string(text), "\n") != len(names)+2 {
		t.Errorf("the array is not one entry a line: %v", err)
	}
}

// Copied directories have these names, so the bounds are part of the stored format.
func TestTheLongestStemAndArrayThatStayAsTheyAre(t *testing.T) {
	name := strings.Repeat("x", 230)
	if got := layout.Stem(name); got != name {
		t.Errorf("a name of 230 bytes became %q", got)
	}
	got := indexOf(t, mt.GGUF{Keys: []mt.Key{{Name: "a", Value: make([]int32, 1024)}}})
	if strings.Contains(got, `"count"`) || strings.Contains(got, "encoded_names") {
		t.Errorf("1024 entries under a plain name gave %.200s", got)
	}
}
