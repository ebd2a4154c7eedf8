package glob_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"modelfs/internal/glob"
)

var names = []string{
	"blk.0.w", "blk.1.w", "blk.10.w", "blkx0.w", "a/b.c", "x[0]", "x0", "é", "star*", "\xff", "open[", "-",
	"w[10-12]", "{p,q}", "s{0}",
}

func selected(names []string, patterns ...string) ([]string, error) {
	matched, err := glob.Select(names, patterns...)
	var found []string
	for i, ok := range matched {
		if ok {
			found = append(found, names[i])
		}
	}
	return found, err
}

func TestSelect(t *testing.T) {
	for pattern, want := range map[string][]string{
		"*":              names,
		"blk.0.w":        {"blk.0.w"},
		"blk.1*":         {"blk.1.w", "blk.10.w"},
		"blk.?.w":        {"blk.0.w", "blk.1.w"},
		"blk.[1-9].*":    {"blk.1.w"},
		"blk.[!0].w":     {"blk.1.w"},
		"a*c":            {"a/b.c"},
		"x[0]":           {"x[0]", "x0"},
		`x\[0]`:          {"x[0]"},
		`*\*`:            {"star*"},
		"*0[]]":          {"x[0]"},
		"blk.[0-15-9].w": {"blk.0.w", "blk.1.w"},
		"blk.[013].w":    {"blk.0.w", "blk.1.w"},
		"blk.[0,1].w":    {"blk.0.w", "blk.1.w"},
		"w[10-12]":       {"w[10-12]"},
		"{p,q}":          {"{p,q}"},
		`\{p,*`:          {"{p,q}"},
		"?{0}":           {"s{0}"},
		"{*.c,?0}":       {"a/b.c", "x0"},
		"blk.{1..99}.*":  {"blk.1.w", "blk.10.w"},
		"[é-]":           {"é", "-"},
		"\xff":           {"\xff"},
		`[a\-z]`:         {"-"},
		`x[\[]0[\]]`:     {"x[0]"},
		"op*[":           {"open["},
	} {
		if got, err := selected(names, pattern); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q selects %q, %v; want %q", pattern, got, err, want)
		}
	}
}

func TestBracesExpandAsInBash(t *testing.T) {
	var all []string
	for n := range 120 {
		all = append(all, fmt.Sprintf("blk.%d.q", n), fmt.Sprintf("blk.%d.kv", n), fmt.Sprintf("blk.%03d", n))
	}
	for _, pattern := range []string{
		"blk.{20..29}.q", "blk.{29..20}.q", "blk.{9..101..7}.{q,kv}", "blk.{30..2..9}.q", "blk.{008..12}",
		"blk.{1,{10..12},1{0,1}5}.q", "blk.1{,0}.kv", "blk.{5..5}.q",
	} {
		out, err := exec.Command("bash", "-c", "echo "+pattern).Output()
		if err != nil {
			t.Fatal(err)
		}
		got, err := selected(all, pattern)
		want := strings.Fields(string(out))
		slices.Sort(got)
		slices.Sort(want)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q selects %q, %v; want %q", pattern, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for pattern, want := range map[string]string{
		"blk":                  `no tensor matches "blk"`,
		"[9-0]":                `"[9-0]" has a set that runs backwards`,
		"blk.[20-29].*":        "{20..29}",
		"blk.[0-15].*":         "{0..15}",
		"blk.[!10-12].*":       "{10..12}",
		"blk.[1..3].*":         "{1..3}",
		"blk.[0:4].*":          "in braces",
		"blk.[10].*":           "in braces",
		"blk.[11].*":           "in braces",
		"blk.[20|21].*":        "in braces",
		"blk.[1 10].*":         "in braces",
		"blk.[20–29].*":        "in braces",
		"blk.[20-].*":          "in braces",
		"blk.[-10].*":          "in braces",
		"blk.[1,10].*":         "in braces",
		"blk.[0-3,10-12].*":    "in braces",
		"{x0,blk.[10-11].w}":   "{10..11}",
		"blk.{0-1}.*":          "{20..29}",
		"blk.{0,1}.{w,bais}":   `the choice "bais"`,
		"blk.{0..1,10}.w":      `the choice "0..1"`,
		"blk.{0..999999999}.w": "limit of 10000 numbers",

		strings.Repeat("{a,b}", 200):    "limit of 256 choices",
		strings.Repeat("{0..9999}", 50): "limit of 10000 numbers",
		strings.Repeat("[", 1<<14):      "no tensor matches",
		strings.Repeat("{", 1<<15):      "limit of 16384 bytes",
	} {
		if _, err := selected(names, "*", pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: want %q, got %v", pattern, want, err)
		}
	}
}

func FuzzSelect(f *testing.F) {
	f.Add(`a*{b,{1..3},[!c-e]}\?`)
	f.Fuzz(func(t *testing.T, pattern string) {
		if got, err := selected([]string{pattern}, pattern); err != nil || len(got) != 1 {
			t.Errorf("%q does not match itself: %v", pattern, err)
		}
	})
}
