package meta_test

import (
	"math"
	"strings"
	"testing"

	"modelfs/formats/meta"
)

func parseText(typeName, text string) (meta.Value, error) {
	typ, err := meta.ParseType(typeName)
	if err != nil {
		return meta.Value{}, err
	}
	return typ.ParseText(text)
}

func TestParseText(t *testing.T) {
	mixed := meta.NewArray(meta.Array, []meta.Value{meta.SliceOf([]string{"a"}), meta.NewArray(meta.Array, nil)})
	for _, c := range []struct {
		text string
		want meta.Value
	}{
		{"255", meta.Of(uint8(255))},
		{"-0", meta.Of(uint8(0))},
		{" -128\r\n", meta.Of(int8(-128))},
		{"1e+06", meta.Of(uint32(1_000_000))},
		{"32.0", meta.Of(int16(32))},
		{"18446744073709551615", meta.Of(uint64(math.MaxUint64))},
		{"-9223372036854775808", meta.Of(int64(math.MinInt64))},
		{".1", meta.Of(float32(0.1))},
		{"1e-45", meta.FromBits(meta.F32, 1)},
		{"nan", meta.FromBits(meta.F32, 0x7fc00000)},
		{"-inf", meta.Of(math.Inf(-1))},
		{"True", meta.Of(true)},
		{` "a", b=c `, meta.Of(` "a", b=c `)},
		{`["NaN", -0]`, meta.NewArray(meta.F64,
			[]meta.Value{meta.FromBits(meta.F64, 0x7ff8<<48), meta.FromBits(meta.F64, 1<<63)})},
		{`["a,b", {"base64": "/w=="}, {"base64": ""}]`, meta.SliceOf([]string{"a,b", "\xff", ""})},
		{`[]`, meta.SliceOf([]uint16{})},
		{`[["a"], []]`, mixed},
		{`[1, "a"]`, meta.NewArray(meta.JSON, []meta.Value{meta.Of(1), meta.Of("a")})},
		{`null`, meta.Value{}},
	} {
		got, err := parseText(c.want.Type(), c.text)
		if same, _ := meta.Equal(got, c.want); err != nil || !same {
			t.Errorf("%q as %s: got %+v, %v", c.text, c.want.Type(), got, err)
		}
	}
}

func TestParseTextRefuses(t *testing.T) {
	for _, c := range [][3]string{
		{"u8", "256", "0 to 255"},
		{"u64", "-1", "range of u64"},
		{"u64", "18446744073709552000", "range of u64"},
		{"i8", "-129", "-128 to 127"},
		{"i64", "9007199254740993.0", "not of type i64"},
		{"u32", "1.5", "not of type u32"},
		{"u32", "", "not of type u32"},
		{"f32", "1e39", "range of f32"},
		{"f32", "1e-50", "range of f32"},
		{"bool", "yes", "true or false"},
		{"[]u8", "[1, 300]", "entry 1: 300"},
		{"[]u8", "[1,\n2,]", "line 2"},
		{"[]u8", "[1", "not valid JSON"},
		{"[]u8", "", "empty"},
		{"[]u8", "1", "not of type array"},
		{"[]u8", "[1] [2]", "more text"},
		{"[]string", "[1]", "not of type string"},
		{"[]string", "[{}]", "not of type string"},
		{"[[]u8,[]i8]", "[[], [], []]", "more entries"},
		{"uint32", "1", "choose from"},
		{"array", "[]", "no type"},
		{"[u8,i8]", "[1, 2]", "no type"},
		{strings.Repeat("[]", 100) + "u8", "[]", "no type"},
	} {
		if _, err := parseText(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q as %s: want %q, got %v", c[1], c[0], c[2], err)
		}
	}
}

func TestGuessType(t *testing.T) {
	for json, want := range map[string]string{
		`7`: "u32", `-7`: "i32", `4294967296`: "i64", `9223372036854775808`: "u64",
		`1e-5`: "f32", `1.0`: "f32", `0.123456789012`: "f64", `1e300`: "f64",
		`true`: "bool", `"7"`: "string", `{"base64": "/w=="}`: "string", `{"a": 1}`: "json", `null`: "json",
		`[1, 2]`: "[]i32", `[1, 2.5]`: "[]f32", `[16777217, 2.5]`: "[]f64", `[9007199254740993, 2.5]`: "[]json",
		`[]`: "[]string", `["a", 1]`: "[]json", `[[1], [2]]`: "[][]i32", `[[1], ["a"]]`: "[[]i32,[]string]",
	} {
		typ, err := meta.GuessType([]byte(json))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := typ.ParseJSON([]byte(json)); err != nil || got.Type() != want {
			t.Errorf("%s: got %s, %v; want %s", json, got.Type(), err, want)
		}
	}
}

// FuzzParseJSON requires whatever parses to survive being printed and parsed again.
func FuzzParseJSON(f *testing.F) {
	f.Add("[[]f32,[][]string]", `[[1e-3, "NaN"], [["a", {"base64": "/w=="}]]]`)
	f.Add("[]u8", "["+strings.Repeat("1 ,", meta.PageLen)+"2]")
	f.Add("i64", "-1e3")
	f.Fuzz(func(t *testing.T, typeName, json string) {
		typ, err := meta.ParseType(typeName)
		if err != nil {
			return
		}
		first, err := typ.ParseJSON([]byte(json))
		if err != nil {
			return
		}
		printed, err := first.AppendJSON(nil)
		if err != nil {
			t.Fatal(err)
		}
		second, err := typ.ParseJSON(printed)
		// JSON has one kind of number, so a value without a type of its own may change kind.
		if same, _ := meta.Equal(first, second); err != nil || !same && !strings.Contains(typeName, "json") {
			t.Fatalf("%s does not read back: %v", printed, err)
		}
	})
}
