package term_test

import (
	"strings"
	"testing"

	"modelfs/cmd/modelfs/internal/term"
)

func TestCopyTextKeepsLinesAndEscapesTheRest(t *testing.T) {
	var out strings.Builder
	err := term.CopyText(&out, strings.NewReader("a\x1b[2J\n\n\u009bb"))
	if want := "a\\x1b[2J\n\n\\u009bb\n"; err != nil || out.String() != want {
		t.Errorf("got %q, want %q: %v", out.String(), want, err)
	}
}
