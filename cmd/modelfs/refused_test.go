package main

import (
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestIntactFilesAreNotCalledDamaged(t *testing.T) {
	folder := folderOf(t, map[string][]byte{
		"__0_0.distcp": mt.ReadFile(t, "../../formats/pytorch/testdata/refused/__0_0.distcp"),
		"plain.pt":     []byte("\x80\x02}q\x00."), // pickle.dumps({}, 2)
	})
	for _, args := range [][]string{{"ls", folder}, {"verify", folder}, {"verify", folder + "/plain.pt"}} {
		result := mounttest.Run(t, args...)
		wantOutput(t, result, exitFound, "refused: ", "a plain pickle")
		if strings.Contains(result.Stdout, "damaged") {
			t.Errorf("%s: got %s", args, result.Stdout)
		}
	}
	wantJSON(t, mounttest.Run(t, "verify", "--json", folder), exitFound,
		`{"models": {"plain.pt": {"status": "damaged"}}}`)
}
