package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// faultSpacing keeps the readers of one file from sharing what the kernel reads ahead.
const faultSpacing = 2 << 20

// faultIn maps a file, or for "-" its standard input, and touches it from many threads at once.
func faultIn(path string, readers int) {
	fd := unix.Stdin
	if path != "-" {
		fd, _ = unix.Open(path, unix.O_RDONLY, 0)
	}
	mapping, err := unix.Mmap(fd, 0, readers*faultSpacing, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		log.Fatal(err)
	}
	var threads sync.WaitGroup
	for i := range readers {
		threads.Go(func() {
			var pipe [2]int
			err := unix.Pipe(pipe[:])
			if err == nil { // in a system call, since a goroutine that faults would stall the others
				_, err = unix.Write(pipe[1], mapping[i*faultSpacing:][:1])
			}
			if err != nil {
				log.Fatal(err)
			}
		})
	}
	threads.Wait()
}

// A process is a child that a test waits for with patience, so that one which hangs fails the test.
type process struct {
	*exec.Cmd
	t     *testing.T
	ended chan error
}

func startProcess(t *testing.T, command *exec.Cmd) process {
	t.Helper()
	noErrors(t, command.Start())
	p := process{command, t, make(chan error, 1)}
	go func() { p.ended <- command.Wait() }()
	t.Cleanup(func() { _ = command.Process.Kill() })
	return p
}

func (p process) wait() error {
	p.t.Helper()
	mounttest.Eventually(p.t, fmt.Sprintf("%q has ended", p.Args), func() bool { return len(p.ended) > 0 })
	return <-p.ended
}

func (p process) endWith(signal syscall.Signal) {
	p.t.Helper()
	noErrors(p.t, p.Process.Signal(signal))
	if p.wait() == nil {
		p.t.Errorf("%q ended well after %v", p.Args, signal)
	}
}

// hasOpen does not look at the process's mappings, whose lock a stalled mmap would hold.
func (p process) hasOpen(path string) bool {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.Process.Pid))
	return slices.ContainsFunc(links, func(link string) bool {
		target, _ := os.Readlink(link)
		return target == path
	})
}

func (p process) isStuckInMmap() bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", p.Process.Pid))
	return slices.ContainsFunc(threads, func(thread string) bool {
		call, _ := os.ReadFile(thread + "/syscall") // its number, and arguments of which the fifth is the descriptor
		fields := strings.Fields(string(call))
		return len(fields) > 5 && fields[0] == strconv.Itoa(unix.SYS_MMAP) && fields[5] == "0x0"
	})
}

func TestMappingsOfAStalledSourceHoldUpNoOthers(t *testing.T) {
	if os.Getenv(roleVariable) != "" {
		if flag.Arg(0) == "source" {
			serveStallingSource(flag.Arg(1))
		}
		readers, _ := strconv.Atoi(flag.Arg(2))
		faultIn(flag.Arg(1), readers)
		os.Exit(0)
	}
	t.Parallel()
	for _, readers := range []int{16, 160} {
		t.Run(fmt.Sprint(readers), func(t *testing.T) {
			source := startStallingSource(t)
			source.addZeros("stalled.gguf", readers*faultSpacing)
			local := mt.WriteFile(t, t.TempDir()+"/local.gguf", stampedModel(1))
			m := mounttest.Start(t, local, source.folder+"/mount/stalled.gguf")
			defer source.stall()
			mapper := func(name string, readers int) process {
				return startProcess(t, role("reader", m.Path(name), fmt.Sprint(readers)))
			}
			held, err := os.Open(m.Path("stalled.gguf/w.f32")) // keeps the model parsed
			noErrors(t, err)
			defer held.Close()

			source.stall("read")
			stalled := mapper("stalled.gguf/w.f32", readers)
			source.waitFor(readers)
			noErrors(t, mapper("local.gguf/blocks.f32", 1).wait())
			second := mapper("stalled.gguf/w.f32", readers) // the first page may have come with the header
			mounttest.Eventually(t, "the second reader has opened the file", func() bool {
				return second.hasOpen(m.Path("stalled.gguf/w.f32"))
			})
			time.Sleep(100 * time.Millisecond) // for it to go on to mmap
			second.endWith(syscall.SIGKILL)
			stalled.endWith(syscall.SIGKILL)
		})
	}
}

// To map a direct descriptor the kernel waits, past any signal, for the pages that others have asked for.
func TestKillingTheReadersOfAStalledFileFreesAnOlderDescriptor(t *testing.T) {
	t.Parallel()
	for _, readers := range []int{16, 160} {
		t.Run(fmt.Sprint(readers), func(t *testing.T) {
			t.Parallel()
			source := startStallingSource(t)
			source.addZeros("stalled.gguf", readers*faultSpacing)
			m := mounttest.Start(t, source.folder+"/mount/stalled.gguf")
			defer source.stall()
			older, err := os.Open(m.Path("w.f32"))
			noErrors(t, err)
			defer older.Close()

			source.stall("read")
			stalled := startProcess(t, role("reader", older.Name(), fmt.Sprint(readers)))
			source.waitFor(readers)
			command := role("reader", "-", "1")
			command.Stdin = older
			late := startProcess(t, command)
			mounttest.Eventually(t, "the late reader waits in mmap", late.isStuckInMmap)
			stalled.endWith(syscall.SIGKILL)
			late.endWith(syscall.SIGKILL)
		})
	}
}

func TestAReaderOutlivesAnotherThatAskedForItsPages(t *testing.T) {
	t.Parallel()
	source := startStallingSource(t)
	source.addZeros("stalled.gguf", 2*faultSpacing)
	m := mounttest.Start(t, "--io", "cache", source.folder+"/mount/stalled.gguf")
	defer source.stall()
	held, err := os.Open(m.Path("w.f32"))
	noErrors(t, err)
	defer held.Close()

	source.stall("read")
	first := startProcess(t, role("reader", held.Name(), "2"))
	source.waitFor(2)
	second := startProcess(t, role("reader", held.Name(), "2"))
	mounttest.Eventually(t, "the second reader has opened the file", func() bool { return second.hasOpen(held.Name()) })
	first.endWith(syscall.SIGKILL)
	time.Sleep(3 * time.Second) // for the daemon to fail the first one's reads, and to look at the second's
	source.stall()
	noErrors(t, second.wait())
}

func TestACallerOfAStalledSourceCanLeave(t *testing.T) {
	t.Parallel()
	// Each script is given a tensor's file, which is also open as its standard input.
	for _, test := range []struct {
		name, stalls, script string
		signal               syscall.Signal
	}{
		{"read", "read", `exec cat`, syscall.SIGKILL},
		{"interrupted read", "read", `exec cat`, syscall.SIGINT},
		{"read with a handler", "read", `exec dd bs=1M`, syscall.SIGINT},
		{"open", "stat", `sleep 0.5; exec cat /dev/stdin`, syscall.SIGTERM},
		{"lookup", "stat", `sleep 0.5; exec stat "$1"`, syscall.SIGTERM},
		{"listing", "stat", `sleep 0.5; exec ls "${1%/*}"`, syscall.SIGKILL},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			source := startStallingSource(t)
			source.add("stalled.gguf", stampedModel(1))
			m := mounttest.Start(t, "--io", "direct", source.folder+"/mount/stalled.gguf")
			defer source.stall()
			file, err := os.Open(m.Path("plain.f32"))
			noErrors(t, err)
			defer file.Close()

			source.stall(test.stalls)
			command := exec.Command("sh", "-c", test.script, "sh", file.Name())
			command.Stdin = file
			caller := startProcess(t, command)
			source.waitFor(1)
			noErrors(t, caller.Process.Signal(syscall.SIGCHLD)) // the kernel reports only the first signal
			caller.endWith(test.signal)

			source.stall()
			file.Close()
			if stampedVersion(mt.ReadFile(t, m.Path("plain.f32")), 0) != 1 {
				t.Error("the file is not served afterwards")
			}
			mounttest.Eventually(t, "nothing stays open", func() bool { return m.Holds(source.folder) == 0 })
		})
	}
}

func TestAHarmlessSignalDoesNotEndASlowRead(t *testing.T) {
	t.Parallel()
	source := startStallingSource(t)
	source.add("stalled.gguf", stampedModel(1))
	m := mounttest.Start(t, "--io", "direct", source.folder+"/mount/stalled.gguf")
	defer source.stall()
	fd, err := unix.Open(m.Path("plain.f32"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	noErrors(t, err)
	defer unix.Close(fd)

	source.stall("read")
	const far = 2 << 20 // from the header, which has been read
	values, thread, ended := make([]byte, 4096), make(chan int), make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		thread <- unix.Gettid()
		_, err := unix.Pread(fd, values, far) // os.File would try again after EINTR
		ended <- err
	}()
	reader := <-thread
	source.waitFor(1)
	for _, signal := range []syscall.Signal{unix.SIGURG, unix.SIGCHLD, unix.SIGWINCH, unix.SIGUSR1} {
		noErrors(t, unix.Tgkill(os.Getpid(), reader, signal))
	}
	time.Sleep(time.Second) // for the daemon to look at them several times
	source.stall()
	noErrors(t, <-ended)
	if stampedVersion(values, far/4) != 1 {
		t.Error("the read gave wrong values")
	}
}

func TestAStalledFileDoesNotHoldUpItsFolder(t *testing.T) {
	t.Parallel()
	for _, stalls := range []string{"read", "stat"} {
		t.Run(stalls, func(t *testing.T) {
			t.Parallel()
			source := startStallingSource(t)
			source.add("stalled.gguf", stampedModel(1))
			source.add("sound.gguf", stampedModel(2))
			m := mounttest.Start(t, source.folder+"/mount")
			defer source.stall()
			source.stall(stalls)
			var listed bytes.Buffer
			const script = `ls "$1" && cat "$1"/sound.gguf/* >/dev/null && ls -l "$1" && ls -l "$1"`
			command := exec.Command("sh", "-c", script, "sh", m.Dir)
			command.Stdout = &listed
			noErrors(t, startProcess(t, command).wait())
			if !strings.HasPrefix(listed.String(), "sound.gguf\nstalled.gguf\n") {
				t.Errorf("listed %q", &listed)
			}
		})
	}
}
