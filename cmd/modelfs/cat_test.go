package main

import (
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
	"modelfs/internal/ptytest"
)

func TestCatShowsATerminalOnlyText(t *testing.T) {
	const clearScreen = "\x1b[2J"
	model := mt.WriteFile(t, t.TempDir()+"/m.gguf", mt.GGUF{
		Keys:    []mt.Key{{Name: "note", Value: "a" + clearScreen + "\nb"}},
		Tensors: []mt.GGUFTensor{{Name: "w", Shape: []uint64{1}, Data: []byte(clearScreen)}},
	}.Bytes())
	if piped := mounttest.Output(t, "cat", model, "w.f32"); piped != clearScreen {
		t.Errorf("a pipe gets %q", piped)
	}
	screen, status := ptytest.Run(t, 80, mounttest.Binary, "cat", model, "metadata.json")
	if status != 0 || screen != mounttest.Output(t, "cat", model, "metadata.json") {
		t.Errorf("text gives status %d and %q", status, screen)
	}
	screen, status = ptytest.Run(t, 80, mounttest.Binary, "cat", model, "metadata.json", "w.f32")
	if status != exitTrouble || !strings.HasPrefix(screen, "modelfs: w.f32 is not text") {
		t.Errorf("a tensor gives status %d and %q", status, screen)
	}
	screen, status = ptytest.Run(t, 80, mounttest.Binary, "cat", model, "w[0].txt")
	if status != 0 || screen != " 2.92218275e+06\n" {
		t.Errorf("a tensor's text gives status %d and %q", status, screen)
	}
	screen, status = ptytest.Run(t, 80, mounttest.Binary, "info", model, "--get", "note")
	if status != 0 || strings.Contains(screen, "\x1b") || !strings.Contains(screen, "[2J\nb") {
		t.Errorf("a value gives status %d and %q", status, screen)
	}
}
