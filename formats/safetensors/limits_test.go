package safetensors_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"modelfs/formats/meta"
	"modelfs/formats/tensor"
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

func TestTheDimensionsOfAllTensorsAreLimited(t *testing.T) {
	shape := strings.Repeat("1,", tensor.MaxRank-1) + "0"
	var entries []string
	for i := range 1<<23/tensor.MaxRank + 1 {
		entries = append(entries, entry(strconv.Itoa(i), "U8", shape, 0, 0))
	}
	_, err := modeltest.Read("m.safetensors", file(object(entries...), 0), nil)
	if err == nil || !strings.Contains(err.Error(), "more dimensions than the limit") {
		t.Errorf("got %v", err)
	}
}
