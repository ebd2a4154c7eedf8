package report

import (
	"math"
	"testing"
)

func TestNumbersForPeople(t *testing.T) {
	for _, c := range [][2]string{
		{digits(0.07), "0.0700"}, {digits(123), "123"}, {digits(-1e-300), "-1.00e-300"}, {digits(math.Inf(1)), "inf"},
		{percent(0), "0%"}, {percent(1e-9), "<0.1%"}, {percent(0.25), "25.0%"},
		{percent(1 - 1e-9), ">99.9%"}, {percent(1), "100%"},
		{sparkline([]int64{1, 0, 1000, 1_000_000}), "▁ ▅█"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
