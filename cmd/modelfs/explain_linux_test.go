package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
	"modelfs/internal/ptytest"
)

// TestMountSaysWhatToTry runs each hint. That a script gets none is checked by every mounttest.Start.
func TestMountSaysWhatToTry(t *testing.T) {
	mounttest.RequireFUSE(t)
	t.Setenv("PATH", filepath.Dir(mounttest.Binary)+":"+os.Getenv("PATH"))
	library := t.TempDir()
	mt.WriteFile(t, library+"/MODEL", mt.ReadFile(t, tinyLlama))
	for source, hint := range map[string]string{
		tinyLlama:            "token_embd.weight[0,0:4].txt",
		library:              "modelfs ls",
		hfFamilies + "llama": "model.safetensors/model.norm",
	} {
		point := t.TempDir() + "/it's here"
		t.Cleanup(func() { mounttest.Run(t, "umount", "--lazy", point) })
		screen, status := ptytest.Run(t, 80, mounttest.Binary, "mount", source, point)
		_, commands, _ := strings.Cut(screen, "Try:\n")
		if status != 0 || !strings.Contains(commands, hint) {
			t.Fatalf("status %d and %q", status, screen)
		}
		if shown := runShell(t, commands); !strings.Contains(shown, "model.safetensors") {
			t.Errorf("the hints lead to no view: %s", shown)
		}
		wantRefusal(t, mounttest.Run(t, "umount", point), "not a modelfs mount")
	}
	screen, status := ptytest.Run(t, 80, mounttest.Binary, "mount", "--log", library, tinyLlama, t.TempDir())
	if status != exitTrouble || strings.Contains(screen, "Try:") {
		t.Errorf("a mount that fails gives status %d and %q", status, screen)
	}
}

func TestABusyMountNamesItsUsers(t *testing.T) {
	m := mounttest.Start(t, tinyLlama)
	start := func(folder string, stdin *os.File) string {
		sleeper := exec.CommandContext(t.Context(), "sleep", "60")
		sleeper.Dir, sleeper.Stdin = folder, stdin
		noErrors(t, sleeper.Start())
		go sleeper.Wait() //nolint:errcheck // the test's end kills it
		return fmt.Sprintf("sleep (pid %d)", sleeper.Process.Pid)
	}
	file, err := os.Open(m.Path("output_norm.weight.f32"))
	noErrors(t, err)
	noErrors(t, os.Mkdir(m.Dir+"2", 0o755))
	inside, reading, beside := start(m.Dir, os.Stdin), start("/", file), start(m.Dir+"2", os.Stdin)
	mapping, err := unix.Mmap(int(file.Fd()), 0, 4, unix.PROT_READ, unix.MAP_PRIVATE)
	noErrors(t, err, file.Close())
	result := mounttest.Run(t, "umount", m.Dir)
	noErrors(t, unix.Munmap(mapping))
	wantRefusal(t, result, inside, reading, fmt.Sprintf("(pid %d)", os.Getpid()))
	if strings.Contains(result.Stderr, beside) {
		t.Errorf("%s is in another folder: %s", beside, result.Stderr)
	}
}
