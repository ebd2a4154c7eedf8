package safetensors_test

import (
	"errors"
	"strings"
	"testing"

	"modelfs/formats/meta"
	"modelfs/internal/modeltest"
)

func TestObjectsInTheMetadataAreBoundedTogether(t *testing.T) {
	half := `{"k":"` + strings.Repeat("a", meta.MaxObjectBytes/2) + `"}`
	for members, want := range map[string]error{
		`"a":` + half:                  nil,
		`"a":` + half + `,"b":` + half: meta.ErrLongObjects,
	} {
		_, err := modeltest.Read("m.safetensors", file(`{"__metadata__":{`+members+`}}`, 0), nil)
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
