package main

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// soundAndFlipped writes an .npz with one array of 4 MiB, and a copy in which a bit of that is flipped.
func soundAndFlipped(t *testing.T) (sound, flipped string) {
	const header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1024, 1024)}\n"
	array := "\x93NUMPY\x01\x00" + string(rune(len(header))) + "\x00" + header + strings.Repeat("abc?", 1<<20)
	file := modeltest.Zip(zip.Store, "w.npy", array)
	sound = modeltest.WriteFile(t, filepath.Join(t.TempDir(), "m.npz"), file)
	file[1<<20] ^= 1
	return sound, modeltest.WriteFile(t, filepath.Join(t.TempDir(), "m.npz"), file)
}

func TestNoCommandPassesAMemberWithABadCRC(t *testing.T) {
	sound, flipped := soundAndFlipped(t)
	out := filepath.Join(t.TempDir(), "out.safetensors")
	for _, args := range [][]string{
		{"pack", flipped, out},
		{"pack", "--type", "f16", flipped, out},
		{"cat", flipped, "w.f32"},
		{"cat", flipped, "w.bf16"},
		{"hash", flipped},
		{"stats", flipped},
		{"verify", flipped},
		{"diff", sound, flipped},
		{"diff", flipped, modeltest.WriteFile(t, t.TempDir()+"/copy.npz", modeltest.ReadFile(t, flipped))},
	} {
		result := mounttest.Run(t, args...)
		if result.Status == 0 || !strings.Contains(result.Stdout+result.Stderr, "its CRC is") {
			t.Errorf("%q: got status %d and %q", args, result.Status, result.Stderr)
		}
	}
	if _, err := os.Stat(out); err == nil {
		t.Error("pack left a file")
	}
}

func TestCopyingAMemberWithABadCRCFails(t *testing.T) {
	_, flipped := soundAndFlipped(t)
	for _, mode := range []string{"direct", "cache"} {
		for _, name := range []string{"w.f32", "model.safetensors"} {
			mount := mounttest.Start(t, "--io", mode, flipped)
			mount.ExpectLog("its CRC is")
			for range 2 {
				result := mounttest.RunProgram(t, "cp", "--force", mount.Path(name), t.TempDir())
				if result.Status == 0 || !strings.Contains(result.Stderr, "Input/output error") {
					t.Errorf("%s with --io %s: got %+v", name, mode, result)
				}
			}
		}
	}
}

func TestCachedPagesDoNotLetABadMemberPassLater(t *testing.T) {
	t.Parallel()
	_, flipped := soundAndFlipped(t)
	mount := mounttest.Start(t, "--io", "cache", flipped)
	mount.ExpectLog("its CRC is")
	copies := func(name string) bool {
		return mounttest.RunProgram(t, "cp", mount.Path(name), t.TempDir()).Status == 0
	}
	if look := mounttest.RunProgram(t, "head", "-c", "1100000", mount.Path("w.raw")); look.Status != 0 {
		t.Fatalf("a look at the start failed: %s", look.Stderr)
	}
	if copies("w.f32") {
		t.Error("cp succeeds at first")
	}
	for _, name := range []string{"w.raw", "w.f32"} {
		mounttest.Eventually(t, "the model is closed", func() bool { return mount.Holds(filepath.Dir(flipped)) == 0 })
		if copies(name) {
			t.Errorf("cp of %s succeeds later", name)
		}
	}
}
