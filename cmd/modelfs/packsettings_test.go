package main

import (
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestPackSaysWhenItsOutputNeedsTheSettings(t *testing.T) {
	const fixtures = "../../formats/transform/grouped/testdata/"
	awq, selfContained := mt.Fixtures(t, fixtures+"awq")[0], mt.Fixtures(t, fixtures+"*nf4*")[0]
	for _, c := range []struct {
		source, flag string
		needs        bool
	}{
		{awq.Source, "--stored", true},
		{awq.Source, "--force", false},
		{selfContained.Source, "--stored", false},
	} {
		result := mounttest.Run(t, "pack", c.source, t.TempDir()+"/out.safetensors", c.flag)
		said := strings.Contains(result.Stderr, "out.safetensors needs the source's config.json")
		if result.Status != exitFine || said != c.needs {
			t.Errorf("%s %s: got %+v", c.source, c.flag, result)
		}
	}
}
