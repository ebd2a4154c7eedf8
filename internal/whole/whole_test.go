package whole_test

import (
	"math"
	"testing"

	"modelfs/internal/whole"
)

func TestRoundingUp(t *testing.T) {
	for _, test := range []struct{ n, size, pieces, rounded int64 }{
		{0, 32, 0, 0},
		{1, 32, 1, 32},
		{32, 32, 1, 32},
		{33, 32, 2, 64},
		{math.MaxInt64 - 1, math.MaxInt64, 1, math.MaxInt64},
	} {
		pieces, rounded := whole.DivideUp(test.n, test.size), whole.RoundUp(test.n, test.size)
		if pieces != test.pieces || rounded != test.rounded {
			t.Errorf("%+v: got %d pieces and %d", test, pieces, rounded)
		}
	}
}
