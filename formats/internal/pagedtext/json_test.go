package pagedtext_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/internal/pagedtext"
	"modelfs/formats/meta"
	"modelfs/internal/modeltest"
)

func TestALongValueReadsAsIfItWereRenderedWhole(t *testing.T) {
	text := meta.Of(strings.Repeat("a\x01é\u2028😀\x7f\"", 30_000)) // every character comes to lie on a page's edge
	invalid := meta.Of(strings.Repeat("ab\xffd", 100_001))
	numbers := meta.SliceOf(make([]float32, 50_000))
	object, err := meta.FromJSON([]byte(`{"a": "` + strings.Repeat("\x7f", 100_000) + `"}`))
	if err != nil {
		t.Fatal(err)
	}
	mixed := slices.Repeat([]meta.Value{meta.Of("short")}, 3*meta.PageLen)
	mixed[0], mixed[1], mixed[2*meta.PageLen+5] = text, numbers, invalid
	for i, value := range []meta.Value{text, invalid, numbers, object, meta.ArrayOf(mixed)} {
		want, _ := value.AppendJSON(nil)
		got, err := pagedtext.JSON(value)
		if err != nil || value.IsShort() || !bytes.Equal(modeltest.Contents(t, got), want) {
			t.Errorf("value %d is short, or reads otherwise: %v", i, err)
		}
	}
}
