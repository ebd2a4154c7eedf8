package scan_test

import (
	"strings"
	"testing"

	"modelfs/formats/internal/scan"
)

func TestATableIsLimited(t *testing.T) {
	for _, test := range []struct {
		nameBytes, rank, most int
		refusal               string
	}{
		{1, 64, 1 << 17, "more dimensions"},
		{32, 2, 1 << 21, "names take more"},
		{1 << 15, 2, 1 << 11, "names take more"},
	} {
		var table scan.Table
		name := strings.Repeat("n", test.nameBytes)
		for i := range test.most {
			if err := table.Add(name, test.rank); err != nil {
				t.Fatalf("%+v: tensor %d: %v", test, i, err)
			}
		}
		if err := table.Add(name, test.rank); err == nil || !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("%+v: one more gives %v", test, err)
		}
	}
}
