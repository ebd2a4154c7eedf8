package naming

import (
	"slices"
	"testing"
)

func TestClaim(t *testing.T) {
	space := Space{}
	var got []string
	for _, name := range []string{"a", "a~3", "a", "a", "a~2", "a"} {
		got = append(got, space.Claim(name))
	}
	if want := []string{"a", "a~3", "a~2", "a~4", "a~2~2", "a~5"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
