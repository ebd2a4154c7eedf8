package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"modelfs/fusefs"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func isMounted(t *testing.T, point string) bool {
	return strings.Contains(mounttest.Output(t, "mount"), point+" ")
}

func TestMountRefusals(t *testing.T) {
	mounttest.RequireFUSE(t)
	folder := t.TempDir()
	cut := mt.WriteFile(t, folder+"/cut\x1b.gguf", mt.ReadFile(t, tinyLlama)[:100_000])
	notes := mt.WriteFile(t, folder+"/notes.txt", []byte("hello"))
	point, empty := folder+"/mnt", t.TempDir()
	for cause, args := range map[string][]string{
		`cut\x1b.gguf: truncated`: {cut, point},
		"no such file":            {folder + "/absent.gguf", point},
		"notes.txt: not a model":  {tinyLlama, notes, point},
		"is not empty":            {tinyLlama, folder},
		"not a directory":         {tinyLlama, notes},
		`no view "f8"`:            {"--view", "f8", tinyLlama, point},
		`no I/O mode "fast"`:      {"--io", "fast", tinyLlama, point},
		"both a source and":       {empty + "/.", empty},
		"a path is empty":         {"", point},
		"usage:":                  {tinyLlama},
		"is already mounted":      {tinyLlama, mounttest.Start(t, tinyLlama).Dir},
	} {
		wantRefusal(t, mounttest.Run(t, append([]string{"mount"}, args...)...), cause)
	}
	if _, err := os.Stat(point); err == nil {
		t.Error("a refused mount left its mount point behind")
	}
	wantRefusal(t, mounttest.Run(t, "umount", folder), "not a modelfs mount")
}

func TestRelativeAndAwkwardPaths(t *testing.T) {
	folder := t.TempDir()
	mt.WriteFile(t, folder+`/a, b\c.gguf`, stampedModel(1))
	t.Chdir(folder)
	m := mounttest.StartAt(t, "new/mount point", `a, b\c.gguf`)
	listed := mounttest.Output(t, "mount")
	if !strings.Contains(listed, folder+"/new/mount point") || !strings.Contains(listed, folder+`/a, b\c.gguf`) {
		t.Errorf("the list of mounts is %q", listed)
	}
	noErrors(t, replaceFile(`a, b\c.gguf`, stampedModel(2)))
	mounttest.Eventually(t, "the daemon finds the new source from its own directory",
		showsVersion(m.Path("plain.f32"), 2))
}

func TestDotsMeanWhatTheyDoToTheShell(t *testing.T) {
	mounttest.RequireFUSE(t)
	model := mt.WriteFile(t, t.TempDir()+"/m.gguf", stampedModel(1))
	runShell(t, `cd "$1"; mkdir -p real/deep; ln -s real/deep link; cd link
		"$2" mount "$3" ../new/m; trap '"$2" umount ../new/m/.' EXIT; test -f ../new/m/plain.f32`,
		t.TempDir(), mounttest.Binary, model)
}

func TestADeadMountIsClearedThroughALink(t *testing.T) {
	m := mounttest.Start(t, tinyLlama)
	link := t.TempDir() + "/link"
	noErrors(t, os.Symlink(m.Dir, link), syscall.Kill(m.PID(), syscall.SIGKILL))
	mounttest.Eventually(t, "the daemon is gone", func() bool { return fusefs.IsDead(m.Dir) })
	mounttest.Output(t, "umount", link)
	if isMounted(t, m.Dir) {
		t.Error("the dead mount is still there")
	}
}

func TestADeadMountIsClearedFromInside(t *testing.T) {
	m := mounttest.Start(t, tinyLlama)
	runShell(t, `cd "$1"; kill -9 $2; while stat --cached=never . &>/dev/null; do sleep 0.05; done; "$3" umount .`,
		m.Dir, strconv.Itoa(m.PID()), mounttest.Binary)
}

// The kernel discards an ignored signal as it is sent, so there is nothing to wait for.
func TestNohupKeepsTheMount(t *testing.T) {
	mounttest.RequireFUSE(t)
	runShell(t, `nohup "$1" mount -f "$2" "$3" & trap 'kill $!; wait' EXIT
		until test -f "$3/metadata.json"; do kill -0 $!; sleep 0.05; done
		ignored=$(sed -n 's/^SigIgn:\s*//p' /proc/$!/status)
		test $((0x$ignored & 1)) = 1 # the bit of SIGHUP
		kill -HUP $!; cat "$3/metadata.json"`, mounttest.Binary, tinyLlama, t.TempDir())
}

func TestForegroundUnmountsOnSignals(t *testing.T) {
	mounttest.RequireFUSE(t)
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		point := t.TempDir()
		command := exec.Command(mounttest.Binary, "mount", "-f", tinyLlama, point)
		noErrors(t, command.Start())
		mounttest.Eventually(t, "it is mounted", func() bool { return isMounted(t, point) })
		noErrors(t, command.Process.Signal(signal), command.Wait())
		if isMounted(t, point) {
			t.Errorf("still mounted after %v", signal)
		}
	}
}

func TestRecoveryFromADeadDaemon(t *testing.T) {
	kill := func(m *mounttest.Mount) {
		noErrors(t, syscall.Kill(m.PID(), syscall.SIGKILL))
		dead := regexp.MustCompile(regexp.QuoteMeta(m.Dir) + " .*daemon is gone")
		mounttest.Eventually(t, "the mount is listed as dead", func() bool {
			return dead.MatchString(mounttest.Output(t, "mount"))
		})
	}
	first := mounttest.Start(t, tinyLlama)
	kill(first)
	second := mounttest.StartAt(t, first.Dir, tinyLlama)
	user, err := os.Open(second.Path("metadata.json"))
	noErrors(t, err)
	defer user.Close()
	kill(second)
	mounttest.Output(t, "umount", second.Dir+"/")
	if isMounted(t, second.Dir) {
		t.Error("the dead mount is still there")
	}
}

func TestABusyMountOffersLazy(t *testing.T) {
	m := mounttest.Start(t, tinyLlama)
	user, err := os.Open(m.Path("token_embd.weight.f32"))
	noErrors(t, err)
	defer user.Close()
	wantRefusal(t, mounttest.Run(t, "umount", m.Dir), "busy", "--lazy")
	mounttest.Output(t, "umount", "--lazy", m.Dir)
	_, err = user.Read(make([]byte, 16))
	if err != nil || isMounted(t, m.Dir) {
		t.Errorf("want the mount gone and its user served: %v", err)
	}
}

func TestMountHelperTakesOptions(t *testing.T) {
	mounttest.RequireFUSE(t)
	helper, point := filepath.Join(t.TempDir(), mountHelperName), t.TempDir()
	noErrors(t, os.Symlink(mounttest.Binary, helper))
	wantRefusal(t, mounttest.RunProgram(t, helper, tinyLlama, point, "-o", "rw,colour"), "colour")
	runShell(t, `"$@"`, helper, tinyLlama, point, "-n", "-o", "rw,nofail,x-systemd.automount,view=f16,view=npy")
	defer mounttest.Output(t, "umount", "--lazy", point)
	if found, _ := filepath.Glob(point + "/output_norm.*"); len(found) != 2 {
		t.Errorf("listed: %s", found)
	}
}

func TestTheDefaultLogTellsTheCause(t *testing.T) {
	mounttest.RequireFUSE(t)
	state, folder, point := t.TempDir(), t.TempDir(), t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	mt.WriteFile(t, folder+"/m.gguf", nil)
	mounttest.Output(t, "mount", folder, point)
	defer mounttest.Output(t, "umount", "--lazy", point)
	_, err := os.ReadFile(point + "/m.gguf/metadata.json")
	logged := string(mt.ReadFile(t, state+"/modelfs/daemon.log"))
	if !errors.Is(err, syscall.EIO) || !strings.Contains(logged, "m.gguf: the file is empty") {
		t.Errorf("got %v, and the log %q", err, logged)
	}
}
