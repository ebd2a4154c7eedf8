package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestPackOnAFullDisk(t *testing.T) {
	mounttest.Require(t, exec.Command("unshare", "-rm", "true").Run() == nil, "a mount namespace")
	const script = `mount -t tmpfs -o size=64k small "$1"; cd "$1"; printf old > out.gguf
		"$2" pack "$3" out.gguf --force; status=$?
		[ "$(ls -A; cat out.gguf)" = "$(printf 'out.gguf\nold')" ] && exit $status`
	model, err := filepath.Abs(tinyLlama)
	noErrors(t, err)
	result := mounttest.RunProgram(t, "unshare", "-rm", "sh", "-c", script, "sh", t.TempDir(), mounttest.Binary, model)
	wantRefusal(t, result, "out.gguf", "no space left")
}

// packInProgress starts packing a sparse gibibyte over an old file, and stops the process once it is writing.
func packInProgress(t *testing.T) (pack *exec.Cmd, model, out string) {
	const size = 1 << 30
	header := mt.GGUF{Tensors: []mt.GGUFTensor{{Name: "w", Shape: []uint64{size / 4}}}}.Bytes()
	model, out = mt.WriteFile(t, t.TempDir()+"/m.gguf", header), mt.WriteFile(t, t.TempDir()+"/out.gguf", []byte("old"))
	noErrors(t, os.Truncate(model, int64(len(header))+size))
	pack = exec.CommandContext(t.Context(), mounttest.Binary, "pack", model, out, "--force")
	pack.Stderr = new(strings.Builder)
	noErrors(t, pack.Start())
	mounttest.Eventually(t, "pack is writing", func() bool {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pack.Process.Pid))
		for _, descriptor := range descriptors {
			target, _ := os.Readlink(descriptor)
			if info, err := os.Stat(descriptor); err == nil && info.Size() > 3 &&
				filepath.Dir(target) == filepath.Dir(out) {
				return pack.Process.Signal(syscall.SIGSTOP) == nil
			}
		}
		return false
	})
	return pack, model, out
}

func TestPackThatIsCutShortLeavesTheOldFile(t *testing.T) {
	send := func(signal os.Signal) func(*exec.Cmd, string) error {
		return func(pack *exec.Cmd, _ string) error { return pack.Process.Signal(signal) }
	}
	for want, cut := range map[string]func(pack *exec.Cmd, model string) error{
		"terminated": send(syscall.SIGTERM),
		"killed":     send(syscall.SIGKILL),
		"changed":    func(_ *exec.Cmd, model string) error { return os.Truncate(model, 1<<20) },
	} {
		pack, model, out := packInProgress(t)
		noErrors(t, cut(pack, model))
		_ = pack.Process.Signal(syscall.SIGCONT) // it may be dead already
		if ending := fmt.Sprint(pack.Wait(), pack.Stderr); !strings.Contains(ending, want) {
			t.Errorf("want %q, got %s", want, ending)
		}
		if !listsNames(filepath.Dir(out), "out.gguf")() || string(mt.ReadFile(t, out)) != "old" {
			t.Errorf("%s: the folder has changed", want)
		}
	}
}

func TestPackAdmitsNobodyNew(t *testing.T) {
	requirePrograms(t, "setfacl", "getfacl")
	const asAlice = "as 1001 1001 "
	for _, c := range []struct{ prepare, as, flags, want string }{
		// A new file.
		{"", "", "", "0:0 u::rw- g::r-- o::r--"},
		{"chmod 444 in", "", "", "0:0 u::rw- g::r-- o::r--"},
		{"umask 077", "", "", "0:0 u::rw- g::--- o::---"},
		{"chmod 600 in", "", "", "0:0 u::rw- g::--- o::---"},
		{"chmod 640 in", "", "", "0:0 u::rw- g::r-- o::---"},
		{"chmod 640 in; chgrp 2000 in", "", "", "0:0 u::rw- g::--- o::---"},
		{"chmod 640 in; chgrp 2000 in .; chmod g+s .", "", "", "0:2000 u::rw- g::r-- o::---"},
		{"chmod 640 in; setfacl -dm u:1002:r .", "", "", "0:0 u::rw- u:1002:r-- g::rwx m::--- o::---"},
		{"install -m 600 <(echo hi) text", "", "--set my.note=@text", "0:0 u::rw- g::--- o::---"},
		{"install -m 600 in donor", "", "--take w=donor", "0:0 u::rw- g::--- o::---"},
		// One that replaces another.
		{"install -m 640 -o 1001 -g 2000 in out", "", "--force", "1001:2000 u::rw- g::r-- o::---"},
		{"install -m 666 in out", "", "--force", "0:0 u::rw- g::rw- o::rw-"},
		{"install -m 600 in out; setfacl -m u:1002:r out", "", "--force", "0:0 u::rw- u:1002:r-- g::--- m::r-- o::---"},
		{"install -m 640 in out; setfacl -dm u:1002:r .", "", "--force", "0:0 u::rw- g::r-- o::---"},
		// The user may not give it the old owner or group.
		{"install -m 660 -g 1001 in out", asAlice, "--force", "1001:1001 u::rw- g::rw- o::---"},
		{"install -m 664 -g 2000 in out", asAlice, "--force", "1001:1001 u::rw- g::r-- o::r--"},
		{"install -m 604 -g 2000 in out", asAlice, "--force", "1001:1001 u::rw- g::--- o::---"},
		{"install -m 644 -g 2000 in out; setfacl -m u:1002:- out", asAlice, "--force",
			"1001:1001 u::rw- g::--- o::---"},
	} {
		folder := publicFolder(t)
		mt.WriteFile(t, folder+"/in", mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("w", 1)}}.Bytes())
		script := asUser + `cd "$1"; chmod 777 .; chmod 644 in; umask 022; ` + c.prepare + "\n" +
			c.as + `"$2" pack in out --format gguf ` + c.flags + ` 2>/dev/null
			stat -c %u:%g out; getfacl -cnE out | sed -E 's/^(.)[a-z]*/\1/'`
		if got := strings.Join(strings.Fields(runShell(t, script, folder, mounttest.Binary)), " "); got != c.want {
			t.Errorf("after %q: got %s, want %s", c.prepare, got, c.want)
		}
	}
}
