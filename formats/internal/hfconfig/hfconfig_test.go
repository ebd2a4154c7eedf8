package hfconfig_test

import (
	"errors"
	"io/fs"
	"reflect"
	"strings"
	"testing"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
)

func read(text string) (hfconfig.File, error) {
	return hfconfig.Read(source.Memory{hfconfig.Name: []byte(text)}, hfconfig.Name)
}

func TestAFileIsReadAsPythonReadsIt(t *testing.T) {
	const text = `{"NaN": "-Infinity \" NaN", "bits": 8, "limit": [0.0, Infinity], "low": -Infinity,` + "\r\n" +
		`"inner": {"loss": NaN}, "bits": 4}`
	file, err := read("\ufeff" + text)
	if err != nil {
		t.Fatal(err)
	}
	if string(file.Text) != text {
		t.Errorf("the text is %q", file.Text)
	}
	if file.String("NaN") != `-Infinity " NaN` || file.Integer(0, "bits") != 4 {
		t.Errorf("the settings are %v", file.Settings)
	}
	want := []hfconfig.Field{
		{"NaN", []byte(`"-Infinity \" NaN"`)},
		{"bits", []byte("8")},
		{"limit", []byte("[0.0, Infinity]")},
		{"low", []byte("-Infinity")},
		{"inner", []byte(`{"loss": NaN}`)},
		{"bits", []byte("4")},
	}
	if got, _ := hfconfig.Fields(file.Text); !reflect.DeepEqual(got, want) {
		t.Errorf("the fields are %q", got)
	}
	if _, ok := hfconfig.Fields([]byte("[1]")); ok {
		t.Error("a list has fields")
	}
}

func TestTheLastOfARepeatedKeyCounts(t *testing.T) {
	file, err := read(`{"a": 1, "b": {"x": 1}, "c": [{"d": "e", "d": [2]}], "a": "one", "b": {"y": 2}}`)
	want, _ := read(`{"a": "one", "b": {"y": 2}, "c": [{"d": [2]}]}`)
	if err != nil || len(file.Settings) != 3 || !reflect.DeepEqual(file.Settings, want.Settings) {
		t.Errorf("got %v, %v", file.Settings, err)
	}
}

func TestARefusalNamesTheFile(t *testing.T) {
	tooLong := "{}" + strings.Repeat(" ", 16<<20)
	for _, text := range []string{"", "null", "[]", "{} {}", `{"a": 1`, "{NaN: 1}", tooLong} {
		if _, err := read(text); err == nil || !strings.HasPrefix(err.Error(), hfconfig.Name) {
			t.Errorf("%.20q: %v", text, err)
		}
	}
	if _, err := hfconfig.Read(source.Memory{}, hfconfig.Name); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent file: %v", err)
	}
}

func TestEffectOf(t *testing.T) {
	for name, want := range map[string]hfconfig.Effect{
		"scale_net.bias":       hfconfig.LeavesWeight,
		"a.weight_scale":       hfconfig.AdjustsWeight,
		"a.pre_quant_scale":    hfconfig.AdjustsWeight,
		"a.input_scale":        hfconfig.QuantizesActivations,
		"a.k_zero_point":       hfconfig.QuantizesActivations,
		"a.input_smooth_scale": hfconfig.LeavesWeight,
	} {
		if got := hfconfig.EffectOf(name); got != want {
			t.Errorf("%s: got %d, want %d", name, got, want)
		}
	}
}

// FuzzFields requires that the two readings of a file agree on its keys.
func FuzzFields(f *testing.F) {
	f.Add(`{"a": NaN, "b": {"c": "\"NaN"}, "a": -Infinity}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := read(text)
		if err != nil {
			return
		}
		fields, ok := hfconfig.Fields(file.Text)
		for _, field := range fields {
			delete(file.Settings, field.Name)
		}
		if !ok || len(file.Settings) > 0 {
			t.Errorf("the fields leave out %v", file.Settings)
		}
	})
}
