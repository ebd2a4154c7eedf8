package text_test

import (
	"cmp"
	"testing"

	"modelfs/internal/text"
)

func TestCompareNatural(t *testing.T) {
	ordered := []string{
		"", ".", "0", "00", "01", "1", "1.9", "1.10", "01a", "1a", "2", "10",
		"99999999999999999999", "100000000000000000000",
		"blk", "blk.1", "blk.1.a", "blk.01.b", "blk.2.a", "blk.10.a", "blk.19", "blk.100", "blk.a", "blk_1",
	}
	for i, a := range ordered {
		for j, b := range ordered {
			if got := text.CompareNatural(a, b); got != cmp.Compare(i, j) {
				t.Errorf("%q against %q is %d", a, b, got)
			}
		}
	}
}
