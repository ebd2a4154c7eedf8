package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/edsrzf/mmap-go"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

var soakTime = flag.Duration("soak", 4*time.Second, "how long TestSoak runs")

const (
	// The 64 readers are threads of several processes, so that they can be killed in mid-read.
	soakProcesses, soakThreads = 8, 8
	soakModels                 = 4
	// watchDescriptors are for inotify. The daemon opens them at its first model, and keeps them.
	watchDescriptors  = 1
	soakMountVariable = "MODELFS_SOAK_MOUNT"
)

// TestSoak reads while sources change and readers die. Every byte that a reader gets is checked.
func TestSoak(t *testing.T) {
	if point := os.Getenv(soakMountVariable); point != "" {
		soakRead(point)
	}
	root := t.TempDir()
	versions := [][]byte{stampedModel(1), stampedModel(2), stampedModel(3), stampedModel(4), stampedModel(5)}
	for i := range soakModels {
		mt.WriteFile(t, fmt.Sprintf("%s/%d.gguf", root, i), versions[0])
	}
	m := mounttest.Start(t, root)
	m.ExpectLog("changed while it was being read")
	before := soakUsage(t, m)

	var checked byteCounter
	deadline := time.Now().Add(*soakTime)
	var actors sync.WaitGroup
	for i := range uint64(soakProcesses) {
		actors.Go(func() { soakSupervise(t, m.Dir, rand.New(rand.NewPCG(i, 0)), deadline, &checked) })
	}
	changes := 0
	for random := rand.New(rand.NewPCG(0, 1)); time.Now().Before(deadline); changes++ {
		// Model 0 never changes, so its readers must never fail.
		path := fmt.Sprintf("%s/%d.gguf", root, 1+random.IntN(soakModels-1))
		next := versions[random.IntN(len(versions))]
		switch random.IntN(3) {
		case 0:
			noErrors(t, replaceFile(path, next))
		case 1:
			noErrors(t, overwriteFile(path, next))
		default:
			noErrors(t, os.Truncate(path, random.Int64N(int64(len(next)))))
			time.Sleep(20 * time.Millisecond)
			noErrors(t, overwriteFile(path, next))
		}
		time.Sleep(100 * time.Millisecond)
	}
	actors.Wait()

	if checked.Load() == 0 {
		t.Error("no reader finished a file")
	}
	mounttest.Eventually(t, "descriptors, mappings and memory are given back", func() bool {
		now := soakUsage(t, m)
		shrunk := mounttest.Race || now.anonymousMiB <= before.anonymousMiB+16
		return shrunk && m.Holds(root) == 0 && now.descriptors <= before.descriptors+watchDescriptors
	})
	t.Logf("%d open files checked across %d changes; the daemon had %+v before and %+v after",
		checked.Load(), changes, before, soakUsage(t, m))
}

type daemonUsage struct{ descriptors, anonymousMiB int }

func soakUsage(t *testing.T, m *mounttest.Mount) daemonUsage {
	process := fmt.Sprintf("/proc/%d/", m.PID())
	descriptors, err := os.ReadDir(process + "fd")
	noErrors(t, err)
	anonymous := regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(mt.ReadFile(t, process+"status"))
	kib, _ := strconv.Atoi(string(anonymous[1]))
	return daemonUsage{len(descriptors), kib >> 10}
}

// A byteCounter counts what readers write: a byte for each file they have checked.
type byteCounter struct{ atomic.Int64 }

func (s *byteCounter) Write(p []byte) (int, error) {
	s.Add(int64(len(p)))
	return len(p), nil
}

// soakSupervise keeps one process of readers running, and kills it now and then.
func soakSupervise(t *testing.T, point string, random *rand.Rand, deadline time.Time, checked io.Writer) {
	for time.Now().Before(deadline) {
		var complaint bytes.Buffer
		reader := exec.Command(os.Args[0], "-test.run=^TestSoak$")
		reader.Env = append(os.Environ(), soakMountVariable+"="+point)
		reader.Stdout, reader.Stderr = checked, &complaint
		if err := reader.Start(); err != nil {
			t.Error(err)
			return
		}
		life := time.Second + time.Duration(random.Int64N(int64(3*time.Second)))
		time.AfterFunc(life, func() { _ = reader.Process.Kill() })
		err := reader.Wait()
		if reader.ProcessState.Exited() || complaint.Len() > 0 {
			t.Errorf("a reader ended with %v: %s", err, &complaint)
			return
		}
	}
}

// soakRead runs in the readers' process until it is killed or finds a fault.
func soakRead(point string) {
	faults := make(chan error)
	for thread := range uint64(soakThreads) {
		go func() {
			for random := rand.New(rand.NewPCG(uint64(os.Getpid()), thread)); ; {
				model := random.IntN(soakModels)
				path := fmt.Sprintf("%s/%d.gguf/%s.f32", point, model, []string{"plain", "blocks"}[random.IntN(2)])
				err := soakFile(path, random)
				switch {
				case err == nil:
					fmt.Print(".")
				case model == 0 || !errors.Is(err, syscall.EIO) && !errors.Is(err, syscall.ENOENT):
					faults <- fmt.Errorf("%s: %w", path, err)
				}
			}
		}()
	}
	fmt.Fprintln(os.Stderr, <-faults)
	os.Exit(1)
}

// soakFile reads ranges of one open file, some through a mapping and in parallel.
func soakFile(path string, random *rand.Rand) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	read := file.ReadAt
	if random.IntN(3) == 0 {
		mapped, err := mmap.MapRegion(file, 4*stampedValues, mmap.RDONLY, 0, 0)
		if err != nil {
			return err
		}
		defer func() { _ = mapped.Unmap() }()
		read = func(p []byte, off int64) (n int, err error) {
			debug.SetPanicOnFault(true)
			defer func() {
				if recover() != nil {
					err = syscall.EIO // which a mapping reports as SIGBUS
				}
			}()
			return copy(p, mapped[off:]), nil
		}
	}
	var version atomic.Int64
	results := make(chan error)
	const ranges = 3
	for range ranges {
		first := random.IntN(stampedValues)
		data := make([]byte, 4*min(1+random.IntN(1<<random.IntN(21)), stampedValues-first))
		go func() {
			n, err := read(data, 4*int64(first))
			if n > 0 {
				got := int64(stampedVersion(data[:n], first))
				version.CompareAndSwap(0, got)
				if got == 0 || got != version.Load() {
					err = fmt.Errorf("wrong bytes among %d values from %d", n/4, first)
				}
			}
			results <- err
		}()
	}
	for range ranges {
		result := <-results
		if err == nil || errors.Is(err, syscall.EIO) && result != nil {
			err = result
		}
	}
	return err
}
