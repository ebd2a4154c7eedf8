package main

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"modelfs/fusefs"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// mountsAt counts stacked mounts too.
func mountsAt(t *testing.T, point string) int {
	return strings.Count(string(mt.ReadFile(t, "/proc/self/mountinfo")), " "+point+" ")
}

func clearAtEnd(t *testing.T, point string) {
	t.Cleanup(func() {
		for range mountsAt(t, point) {
			mounttest.Output(t, "umount", "--lazy", point)
		}
	})
}

func TestOneOfRacingMountsWins(t *testing.T) {
	mounttest.RequireFUSE(t)
	for round, racers := range []int{2, 2, 20, 20} {
		point := t.TempDir() + "/mnt"
		if round%2 == 1 {
			noErrors(t, syscall.Kill(mounttest.StartAt(t, point, tinyLlama).PID(), syscall.SIGKILL))
			mounttest.Eventually(t, "the daemon is gone", func() bool { return fusefs.IsDead(point) })
		}
		clearAtEnd(t, point)
		// All wait for the end of one pipe, and so set off together.
		said := runShell(t, `exec 3< <(sleep 0.5)
			for _ in $(seq "$1"); do "$2" mount --set my.a=@/dev/stdin "$3" "$4" <&3 2>&1 && echo won & done; wait`,
			strconv.Itoa(racers), mounttest.Binary, tinyLlama, point)
		refused := strings.Count(said, "already mounted")
		if strings.Count(said, "won\n") != 1 || refused != racers-1 || mountsAt(t, point) != 1 {
			t.Errorf("%d racers left %d mounts, and said:\n%s", racers, mountsAt(t, point), said)
		}
	}
}

func TestTheDaemonKeepsNoLockOfItsCaller(t *testing.T) {
	mounttest.RequireFUSE(t)
	for _, script := range []string{
		`flock lock "$2" mount m.gguf mnt; flock -n lock true`,
		`for fd in {10..200}; do eval "exec $fd<m.gguf; flock -s $fd"; done; "$2" mount m.gguf mnt
			for fd in {10..200}; do eval "exec $fd<&-"; done`,
		`flock . "$2" mount m.gguf mnt; flock -n . true`,
		`"$2" mount m.gguf mnt 3>&1 | timeout 20 cat`,
		`(flock 7; "$2" mount /dev/fd/7 mnt) 7<m.gguf`,
		`ln -s /dev/fd/7 link; (flock 7; "$2" mount link mnt) 7<m.gguf`,
		`(flock 0; "$2" mount /dev/stdin mnt) <m.gguf`,
		`(flock 7; "$2" mount /dev/fd/7/m.gguf mnt) 7<.; flock -n . true`,
		`(flock 7; "$2" mount --take plain=/dev/fd/7 m.gguf mnt) 7<m.gguf`,
		`"$2" mount --set my.note=@<(echo hello) m.gguf mnt; grep -q hello mnt/metadata.json`,
		`echo hello | "$2" mount --set my.note=@/dev/stdin m.gguf mnt; grep -q hello mnt/metadata.json`,
	} {
		folder := t.TempDir()
		model := mt.WriteFile(t, folder+"/m.gguf", stampedModel(1))
		clearAtEnd(t, folder+"/mnt")
		runShell(t, `cd "$1"; `+script+"\nflock -n m.gguf true", folder, mounttest.Binary)
		mt.WriteFile(t, model, stampedModel(2))
		mounttest.Eventually(t, "the source is read again after "+script, showsVersion(folder+"/mnt/plain.f32", 2))
	}
}

func TestAnInterruptedMountLeavesNothing(t *testing.T) {
	mounttest.RequireFUSE(t)
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGKILL} {
		// The one holds the daemon up before it has mounted, the other after.
		for _, flag := range []string{"--set=my.note=@", "--log="} {
			fifo, point := t.TempDir()+"/fifo", t.TempDir()
			clearAtEnd(t, point)
			daemonEnded, stderr, err := os.Pipe()
			noErrors(t, err, syscall.Mkfifo(fifo, 0o600))
			command := exec.Command(mounttest.Binary, "mount", flag+fifo, tinyLlama, point)
			command.Stderr = stderr
			noErrors(t, command.Start(), stderr.Close())
			var writer *os.File
			mounttest.Eventually(t, "the daemon is held up", func() bool {
				writer, _ = os.OpenFile(fifo, os.O_WRONLY|syscall.O_NONBLOCK, 0)
				return writer != nil || mountsAt(t, point) > 0
			})
			noErrors(t, command.Process.Signal(signal), daemonEnded.SetDeadline(time.Now().Add(30*time.Second)))
			_, err = io.ReadAll(daemonEnded)
			mounts := mountsAt(t, point)
			writer.Close()
			daemonEnded.Close()
			if failure := command.Wait(); failure == nil || err != nil || mounts > 0 {
				t.Fatalf("%s, %v: got %v, %d mounts, the daemon's end: %v", flag, signal, failure, mounts, err)
			}
		}
	}
}

func TestStoppedDaemonsHoldUpNoCommand(t *testing.T) {
	sound := mounttest.Start(t, tinyLlama)
	var stopped []*mounttest.Mount
	for range 10 {
		m := mounttest.Start(t, tinyLlama)
		stopped = append(stopped, m)
	}
	user, err := os.OpenFile(stopped[0].Dir, unix.O_PATH, 0)
	noErrors(t, err)
	defer user.Close()
	for _, m := range stopped {
		pid := m.PID()
		noErrors(t, syscall.Kill(pid, syscall.SIGSTOP))
		defer func() { noErrors(t, syscall.Kill(pid, syscall.SIGCONT)) }()
	}
	time.Sleep(time.Second) // until the kernel no longer trusts what it knows of the mounts
	listed := mounttest.Output(t, "mount")
	for _, m := range stopped {
		if !regexp.MustCompile(regexp.QuoteMeta(m.Dir) + " .*does not answer").MatchString(listed) {
			t.Errorf("%s is not shown as stopped in:\n%s", m.Dir, listed)
		}
	}
	mounttest.Start(t, tinyLlama)
	wantRefusal(t, mounttest.Run(t, "mount", tinyLlama, stopped[1].Dir), "already mounted")
	wantRefusal(t, mounttest.Run(t, "umount", stopped[0].Dir), "busy", "--lazy")
	mounttest.Output(t, "umount", "--lazy", stopped[0].Dir, sound.Dir)
	for _, m := range stopped[1:] {
		mounttest.Output(t, "umount", m.Dir+"/")
	}
}
