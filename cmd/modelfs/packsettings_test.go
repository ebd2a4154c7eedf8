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

func TestPackSaysWhenItsEditsLeaveCodesUndecodable(t *testing.T) {
	const fixtures = "../../formats/transform/grouped/testdata/"
	for fixture, member := range map[string]string{"ct-packed-4": "*zero_point", "gptq-4-act-order": "*g_idx"} {
		out := t.TempDir() + "/out.safetensors"
		result := mounttest.Run(t, "pack", fixtures+fixture, out, "--stored", "--drop", member)
		if !strings.Contains(result.Stderr, "after these edits") || strings.Contains(result.Stderr, "needs the") {
			t.Errorf("%s: got %+v", fixture, result)
		}
	}
}
