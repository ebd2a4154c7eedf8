package glob_test

import (
	"slices"
	"strings"
	"testing"

	"modelfs/internal/glob"
)

var names = []string{"blk.0.w", "blk.1.w", "blk.10.w", "blkx0.w", "a/b.c", "x[0]", "x0", "é", "star*", "\xff", "open[", "-"}

func selected(patterns ...string) ([]string, error) {
	set, err := glob.Compile(patterns...)
	if err != nil {
		return nil, err
	}
	matched, err := set.Select(names)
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
		"*":           names,
		"blk.0.w":     {"blk.0.w"},
		"blk.1*":      {"blk.1.w", "blk.10.w"},
		"blk.?.w":     {"blk.0.w", "blk.1.w"},
		"blk.[1-9].*": {"blk.1.w"},
		"blk.[!0].w":  {"blk.1.w"},
		"a*c":         {"a/b.c"},
		"x[0]":        {"x[0]", "x0"},
		`x\[0]`:       {"x[0]"},
		`*\*`:         {"star*"},
		"*[]]":        {"x[0]"},
		"[é-]":        {"é", "-"},
		"\xff":        {"\xff"},
		"op*[":        {"open["},
	} {
		if got, err := selected(pattern); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q selects %q, %v; want %q", pattern, got, err, want)
		}
	}
}

func TestErrorsNameThePattern(t *testing.T) {
	for _, pattern := range []string{"blk", "[9-0]"} {
		if _, err := selected("*", pattern); err == nil || !strings.Contains(err.Error(), `"`+pattern+`"`) {
			t.Errorf("%q: got %v", pattern, err)
		}
	}
}
