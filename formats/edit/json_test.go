package edit_test

import (
	"os"
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"

	"modelfs/formats/codec"
	"modelfs/formats/edit"
	"modelfs/formats/source"
)

func TestEditsSurviveJSON(t *testing.T) {
	file, err := os.Open("json_test.go")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for _, edits := range []edit.Edits{{}, {
		Take: []edit.Take{{Pattern: "a*", Name: "/not\xffutf-8.gguf"}},
		Drop: []string{"b"}, Stored: true, Type: codec.BF16, Unset: []string{"c"}, For: "gguf", Approximate: true,
		Mix: "Q4_0", Overrides: []edit.Override{{Pattern: "e", Type: codec.F16}}, Requantize: true,
		Imatrix: edit.Imatrix{Path: "/f", Name: "f"},
		Set:     []edit.Setting{{Key: "d", Value: "\xff\xfe\xe9\x00", FromFile: true, Origin: source.OriginOf(file)}},
	}} {
		text, err := json.Marshal(edits)
		if err != nil {
			t.Fatal(err)
		}
		var got edit.Edits
		if err := json.Unmarshal(text, &got); err != nil || !reflect.DeepEqual(got, edits) || got.Type != edits.Type {
			t.Errorf("%s gives %+v, %v", text, got, err)
		}
	}
	if err := json.Unmarshal([]byte(`{"FromALaterRelease": 1}`), new(edit.Edits)); err == nil {
		t.Error("an unknown step is ignored")
	}
}
