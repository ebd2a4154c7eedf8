package meta_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"modelfs/formats/meta"
)

func TestJSONLosesNothing(t *testing.T) {
	for want, value := range map[string]meta.Value{
		"0.1":                     meta.Of(float32(0.1)),
		"0.10000000149011612":     meta.Of(float64(float32(0.1))),
		"-0.0":                    meta.Of(math.Copysign(0, -1)),
		`"NaN"`:                   meta.Of(float32(math.NaN())),
		`"-Infinity"`:             meta.Of(math.Inf(-1)),
		"9007199254740993":        meta.Of(1<<53 + 1),
		"-1":                      meta.Of(int8(-1)),
		`"<é>\u001b\u009b\u202e"`: meta.Of("<é>\x1b\u009b\u202e"),
		`{"base64": "Y2Fm6Q=="}`:  meta.Of("caf\xe9"),
		"null":                    {},
	} {
		if got, err := value.AppendJSON(nil); string(got) != want || err != nil {
			t.Errorf("got %s, want %s (%v)", got, want, err)
		}
	}
}

func TestFromJSONKeepsTypes(t *testing.T) {
	for text, want := range map[string]string{
		"-1": "i64", "18446744073709551615": "u64", "18446744073709551616": "json", "0.5": "f64", "1e999": "json",
		`"7"`: "string", "true": "bool", "null": "json", `{"a":[1]}`: "json",
		"[1, 2]": "[]i64", `[1, "a"]`: "[]json", "[[1], [2]]": "[][]i64",
	} {
		value, err := meta.FromJSON([]byte(text))
		if back, _ := value.AppendJSON(nil); err != nil || value.Type() != want || string(back) != text {
			t.Errorf("%s became %s of type %s, want %s (%v)", text, back, value.Type(), want, err)
		}
	}
	for _, text := range []string{"", "1 2", "[", strings.Repeat("[", 100) + strings.Repeat("]", 100)} {
		if _, err := meta.FromJSON([]byte(text)); err == nil {
			t.Errorf("%.10q was accepted", text)
		}
	}
}

func TestPreviewSaysWhatItCut(t *testing.T) {
	for want, value := range map[string]meta.Value{
		`"short"`:                  meta.Of("short"),
		`"aaaaaaaaaa… (100 bytes)`: meta.Of(strings.Repeat("a", 100)),
		"[0, 0, 0… (5000 entries)": meta.SliceOf(make([]int32, 5000)),
	} {
		if got, err := value.Preview(24); got != want || err != nil {
			t.Errorf("got %s, want %s (%v)", got, want, err)
		}
	}
}

func FuzzFromJSON(f *testing.F) {
	f.Add([]byte(`[1, -2.5e3, "a\u00e9", {"b": null}, [true]]`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if value, err := meta.FromJSON(text); err == nil {
			if back, err := value.AppendJSON(nil); err != nil || !json.Valid(back) {
				t.Errorf("%q became %q (%v)", text, back, err)
			}
		}
	})
}
