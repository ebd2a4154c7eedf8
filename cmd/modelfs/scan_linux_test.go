package main

import (
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
	"modelfs/internal/ptytest"
)

// The scan is made long by a file that lies in a mount whose daemon is stopped for a while.
func TestALongScanShowsProgress(t *testing.T) {
	m, folder := mounttest.Start(t, tinyLlama), t.TempDir()
	mt.WriteFile(t, folder+"/m.gguf", stampedModel(1))
	noErrors(t, os.Symlink(m.Path("metadata.json"), folder+"/slow"))
	for _, command := range []string{"ls", "info"} {
		pid, terminal := m.PID(), ptytest.Open(t, 80)
		noErrors(t, syscall.Kill(pid, syscall.SIGSTOP))
		scan := exec.Command(mounttest.Binary, command, folder)
		scan.Stdout, scan.Stderr = terminal.File, terminal.File
		err := scan.Start()
		time.Sleep(2 * time.Second)
		noErrors(t, syscall.Kill(pid, syscall.SIGCONT), err, scan.Wait())
		erased := regexp.MustCompile(`looking for models: 2 files so far\r\x1b\[K(?s:.*)gguf`)
		if screen := terminal.Close(); !erased.MatchString(screen) {
			t.Errorf("%s showed %q", command, screen)
		}
	}
}
