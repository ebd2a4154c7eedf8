package meta_test

import (
	"math"
	"strings"
	"testing"

	"modelfs/formats/meta"
)

func TestAGuessedTypeHoldsItsNumber(t *testing.T) {
	for text, want := range map[string]string{
		"0":                   "u32",
		"4294967295":          "u32",
		"4294967296":          "i64",
		"-2147483648":         "i32",
		"-2147483649":         "i64",
		"[2147483647]":        "[]i32",
		"[2147483648]":        "[]i64",
		"9223372036854775808": "u64",
		"[0.5, 16777216]":     "[]f32",
		"[0.5, 100000000]":    "[]f64",
		"1e10":                "f32",
		`[1, "a"]`:            "[]json",
	} {
		typ, err := meta.GuessType([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if value, err := typ.ParseJSON([]byte(text)); err != nil || value.Type() != want {
			t.Errorf("%s: got %s (error: %v), want %s", text, value.Type(), err, want)
		}
	}
}

func TestAnIntegerIsGivenOnlyIfItFits(t *testing.T) {
	if n, ok := meta.Of(uint64(math.MaxInt64)).Int(); !ok || n != math.MaxInt64 {
		t.Errorf("the largest int64 is %d, %v", n, ok)
	}
	if n, ok := meta.Of(uint64(math.MaxInt64) + 1).Int(); ok {
		t.Errorf("2^63 is given as %d", n)
	}
}

func TestArraysPastTheLimitsAreRefused(t *testing.T) {
	nested := func(depth int) []byte { return []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }
	if _, err := meta.FromJSON(nested(meta.MaxDepth)); err != nil {
		t.Error(err)
	}
	tooMany := []byte("[" + strings.Repeat("0,", meta.MaxHeldElements) + "0]")
	anyKinds, _ := meta.ParseType("[]json")
	_, tooDeep := meta.FromJSON(nested(meta.MaxDepth + 1))
	_, untyped := meta.FromJSON(tooMany)
	_, typed := anyKinds.ParseJSON(tooMany)
	for i, err := range []error{tooDeep, untyped, typed} {
		if err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("case %d: got %v, want a limit", i, err)
		}
	}
	deepType := strings.Repeat("[", meta.MaxDepth+1) + "[]u8" + strings.Repeat("]", meta.MaxDepth+1)
	if _, err := meta.ParseType(deepType); err == nil {
		t.Error("a type past the limit of nesting is accepted")
	}
}
