package hfconfig_test

import (
	"strings"
	"testing"
)

func TestACrowdedFileIsRefusedAndALargeOneIsNot(t *testing.T) {
	list := func(item string, n int) string { return `{"k": [` + strings.Repeat(item+",", n) + "0]}" }
	for _, crowded := range []string{list("{}", 1<<18), list("1", 1<<21)} {
		if _, err := read(crowded); err == nil || !strings.Contains(err.Error(), "more than the limit") {
			t.Errorf("%.20s: got %v", crowded, err)
		}
	}
	if _, err := read(list(`{"group_size": 64, "bits": 4, "mode": "{{{"}`, 100_000)); err != nil {
		t.Error(err)
	}
}
