package edit_test

import (
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"

	"modelfs/formats/codec"
	"modelfs/formats/edit"
)

func TestEditsSurviveJSON(t *testing.T) {
	for _, edits := range []edit.Edits{{}, {
		Take: []edit.Take{{Pattern: "a*", Name: "/not\xffutf-8.gguf"}},
		Drop: []string{"b"}, Stored: true, Type: codec.BF16, Unset: []string{"c"}, For: "gguf",
		Set: []edit.Setting{{Key: "d", Value: "\xff\xfe\xe9\x00", FromFile: true}},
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
