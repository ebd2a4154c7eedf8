package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// overwriteFile changes a file in place, without truncating it first.
func overwriteFile(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// copyKeepingTime runs cp -p from a file of the same time as path, but another mode.
func copyKeepingTime(path string, data []byte) error {
	const script = `touch -r "$1" "$1.new"; cp -p "$1.new" "$1"`
	return errors.Join(os.WriteFile(path+".new", data, 0o600), exec.Command("sh", "-ec", script, "sh", path).Run())
}

func TestAnOpenFileIsOfOneVersion(t *testing.T) {
	first, second := stampedModel(1), stampedModel(2)
	changes := []struct {
		name    string
		inPlace bool
		apply   func(path string) error
	}{
		{"overwritten", true, func(path string) error { return overwriteFile(path, second) }},
		{"truncated", true, func(path string) error { return os.Truncate(path, 1000) }},
		{"cp -p with a new mode", true, func(path string) error { return copyKeepingTime(path, second) }},
		{"replaced", false, func(path string) error { return replaceFile(path, second) }},
		{"deleted", false, os.Remove},
	}
	for _, change := range changes {
		for _, mode := range []string{"direct", "cache"} {
			t.Run(change.name+"/"+mode, func(t *testing.T) {
				t.Parallel()
				path := mt.WriteFile(t, t.TempDir()+"/m.gguf", first)
				m := mounttest.Start(t, "--io", mode, path)
				m.ExpectLog("changed while it was being read")
				file, err := os.Open(m.Path("blocks.f32"))
				noErrors(t, err)
				defer file.Close()
				start := make([]byte, 4096)
				_, err = io.ReadFull(file, start)
				noErrors(t, err, change.apply(path))

				rest, err := io.ReadAll(file)
				switch got := slices.Concat(start, rest); {
				case stampedVersion(got, 0) != 1:
					t.Error("the reader got bytes that are not of its version")
				case change.inPlace && (!errors.Is(err, syscall.EIO) || m.Log() == ""):
					t.Errorf("want EIO and its cause in the log, got %v", err)
				case !change.inPlace && (err != nil || len(got) != 4*stampedValues):
					t.Errorf("want the whole old version, got %d bytes: %v", len(got), err)
				}
				if change.name == "truncated" || change.name == "deleted" {
					mounttest.Eventually(t, "the damage shows", listsNames(m.Dir, "error.txt metadata.json"))
					noErrors(t, overwriteFile(path, second))
				}
				mounttest.Eventually(t, "a new open sees the new version", showsVersion(m.Path("blocks.f32"), 2))
			})
		}
	}
}

func TestHousekeepingDisturbsNoReader(t *testing.T) {
	for _, mode := range []string{"direct", "cache"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			root := t.TempDir()
			mt.WriteFile(t, root+"/models/m.gguf", stampedModel(1))
			m := mounttest.Start(t, "--io", mode, root+"/models")
			file, err := os.Open(m.Path("m.gguf/blocks.f32"))
			noErrors(t, err)
			defer file.Close()
			chores := []string{
				"chmod -R a+r models",
				"cp -al models backup; rm -r backup",
				"mv models/m.gguf m; mv m models/m.gguf",
				"touch -a models/m.gguf",
			}
			var got []byte
			for _, chore := range chores {
				runShell(t, `cd "$1"; `+chore+`; cat "$2" >/dev/null`, root, m.Path("m.gguf/metadata.json"))
				piece := make([]byte, 4*stampedValues/len(chores))
				if _, err := io.ReadFull(file, piece); err != nil {
					t.Fatalf("after %s: %v", chore, err)
				}
				got = append(got, piece...)
			}
			if stampedVersion(got, 0) != 1 {
				t.Error("the reader got other bytes")
			}
		})
	}
}

func TestAStoreThroughAMappingShowsWhenItsWriterCloses(t *testing.T) {
	for _, idle := range []bool{false, true} {
		t.Run(fmt.Sprint("idle=", idle), func(t *testing.T) {
			t.Parallel()
			root := t.TempDir()
			model := mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("w", 7)}}.Bytes()
			value := bytes.LastIndex(model, mt.LittleEndian(float32(7)))
			file, err := os.OpenFile(mt.WriteFile(t, root+"/m.gguf", model), os.O_RDWR, 0)
			noErrors(t, err)
			mapping, err := syscall.Mmap(int(file.Fd()), 0, len(model), syscall.PROT_WRITE, syscall.MAP_SHARED)
			noErrors(t, err)
			store := func(v float32) { copy(mapping[value:], mt.LittleEndian(v)) }
			store(1) // the page is dirty from here on, so later stores move no time

			m := mounttest.Start(t, root)
			shows := func(v float32) func() bool {
				return func() bool {
					got, _ := os.ReadFile(m.Path("m.gguf/w.f32"))
					return bytes.Equal(got, mt.LittleEndian(v))
				}
			}
			mounttest.Eventually(t, "the first value shows", shows(1))
			if idle {
				mounttest.Eventually(t, "the model is closed", func() bool { return m.Holds(root) == 0 })
			}
			store(2)
			noErrors(t, syscall.Munmap(mapping), file.Close())
			mounttest.Eventually(t, "the second value shows", shows(2))
		})
	}
}

func TestOpensSucceedHoweverOftenTheSourceIsReplaced(t *testing.T) {
	version := func(n float32) []byte { return mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("w", n, n)}}.Bytes() }
	path := mt.WriteFile(t, t.TempDir()+"/m.gguf", version(0))
	m := mounttest.Start(t, path)
	var replacing atomic.Bool
	var readers sync.WaitGroup
	replacing.Store(true)
	for range 4 {
		readers.Go(func() {
			for replacing.Load() {
				if data, err := os.ReadFile(m.Path("w.f32")); err != nil || len(data) != 8 ||
					string(data[:4]) != string(data[4:]) {
					t.Errorf("read %x: %v", data, err)
					return
				}
			}
		})
	}
	for n := range 500 {
		if err := replaceFile(path, version(float32(n))); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Duration(n%8) * time.Millisecond / 2)
	}
	replacing.Store(false)
	readers.Wait()
}

func TestAFolderFollowsItsFiles(t *testing.T) {
	t.Parallel()
	root, model := t.TempDir(), stampedModel(1)
	mt.WriteFile(t, root+"/steady.gguf", model)
	m := mounttest.Start(t, root)
	m.ExpectLog("truncated")
	if m.Holds(root) != 0 {
		t.Error("mounting a folder opened a file")
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for showsVersion(m.Path("steady.gguf/blocks.f32"), 1)() {
			select {
			case <-stop:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
		t.Error("the reader of a model that did not change was disturbed")
	}()
	defer func() { close(stop); <-stopped }()

	mt.WriteFile(t, root+"/new.gguf", model[:len(model)/2])
	mounttest.Eventually(t, "the download shows", listsNames(m.Path("new.gguf"), "error.txt metadata.json"))
	_, err := os.ReadFile(m.Path("new.gguf/metadata.json"))
	if why := string(mt.ReadFile(t, m.Path("new.gguf/error.txt"))); !errors.Is(err, syscall.EIO) ||
		!strings.Contains(why, "new.gguf: truncated") {
		t.Errorf("metadata.json gave %v, and error.txt says %q", err, why)
	}
	noErrors(t, overwriteFile(root+"/new.gguf", model))
	mounttest.Eventually(t, "it becomes a model", showsVersion(m.Path("new.gguf/plain.f32"), 1))
	noErrors(t, os.Rename(root+"/new.gguf", root+"/mmproj.gguf"))
	mounttest.Eventually(t, "the new name shows", listsNames(m.Dir, "mmproj.gguf steady.gguf"))
	mounttest.Eventually(t, "it is paired", showsVersion(m.Path("steady.gguf/mmproj/plain.f32"), 1))
	noErrors(t, os.Remove(root+"/mmproj.gguf"))
	mounttest.Eventually(t, "it is gone", func() bool {
		_, modelErr := os.Stat(m.Path("mmproj.gguf"))
		_, linkErr := os.Lstat(m.Path("steady.gguf/mmproj"))
		return errors.Is(modelErr, os.ErrNotExist) && errors.Is(linkErr, os.ErrNotExist)
	})
}

func TestACopyOfAMountMountsAndFollowsItsFiles(t *testing.T) {
	t.Parallel()
	work := t.TempDir() + "/copy"
	original := mounttest.Start(t, mt.WriteFile(t, t.TempDir()+"/m.gguf", stampedModel(4)))
	runShell(t, `cp -r "$1" "$2"`, original.Dir, work)
	m := mounttest.Start(t, work)
	runShell(t, `cp "$1/blocks.npy" "$2/added.npy"`, m.Dir, work)
	mounttest.Eventually(t, "the new tensor shows", showsVersion(m.Path("added.f32"), 4))
}

func TestSnapshotsThatShareAnIndexKeepTheirOwnShards(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	mt.WriteFile(t, root+"/blobs/index", []byte(`{"weight_map": {"w": "part.safetensors"}}`))
	header := `{"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}`
	for _, revision := range []string{"a", "b"} {
		mt.WriteFile(t, root+"/blobs/"+revision, append(mt.LittleEndian(uint64(len(header))), header+revision...))
		snapshot := root + "/snapshots/" + revision
		noErrors(t, os.MkdirAll(snapshot, 0o755),
			os.Symlink("../../blobs/index", snapshot+"/model.safetensors.index.json"),
			os.Symlink("../../blobs/"+revision, snapshot+"/part.safetensors"))
	}
	m := mounttest.Start(t, root)
	for _, revision := range []string{"a", "b"} {
		snapshot := m.Path("snapshots/" + revision)
		if got := string(mt.ReadFile(t, snapshot+"/model.safetensors.index.json/w.u8")); got != revision ||
			!listsNames(snapshot, "model.safetensors.index.json")() {
			t.Errorf("snapshot %s shows %q, or its shard as a model of its own", revision, got)
		}
	}
}

func TestWaysBackIntoTheMountAreLeftOut(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	mt.WriteFile(t, root+"/m.gguf", stampedModel(1))
	noErrors(t,
		os.Symlink("mnt", root+"/link"),
		os.Symlink("mnt/self.gguf", root+"/self.gguf"),
		os.Symlink("mnt/m.gguf/model.gguf", root+"/view.gguf"),
		syscall.Mkfifo(root+"/pipe.gguf", 0o644))
	m := mounttest.StartAt(t, root+"/mnt", root)
	mounttest.StartAt(t, root+"/other", root)
	if got := runShell(t, `cd "$1"; test ! -e self.gguf; find -L . -type d | xargs`, m.Dir); got != ". ./m.gguf\n" {
		t.Errorf("find saw %q", got)
	}
}

func TestIdleModelsGiveBackTheirFiles(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	model := mt.ReadFile(t, "../../formats/gguf/testdata/every-type.gguf")
	for i := range 100 {
		mt.WriteFile(t, fmt.Sprintf("%s/%d.gguf", root, i), model)
	}
	m := mounttest.Start(t, root)
	runShell(t, `cat "$1"/*/Q4_K.f32 >/dev/null`, m.Dir)
	if held := m.Holds(root); held == 0 || held >= 100 {
		t.Errorf("after reading 100 models the daemon holds %d descriptors and mappings", held)
	}
	mounttest.Eventually(t, "all are given back", func() bool { return m.Holds(root) == 0 })
}

// isAsleep reports whether none of a daemon's threads is running or waiting for a core.
func isAsleep(m *mounttest.Mount) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", m.PID()))
	return !slices.ContainsFunc(threads, func(path string) bool {
		status, _ := os.ReadFile(path)
		return !bytes.Contains(status, []byte("State:\tS"))
	})
}

func TestASourceOnFUSEIsReadAheadToTheEndOfTheTensor(t *testing.T) {
	t.Parallel()
	storage := mounttest.Start(t, "--io", "direct", mt.WriteFile(t, t.TempDir()+"/m.gguf", stampedModel(2)))
	m := mounttest.Start(t, "--io", "direct", storage.Path("model.gguf"))
	file, err := os.Open(m.Path("plain.f32"))
	noErrors(t, err)
	defer file.Close()
	served := func() (bytes int) {
		counters := mt.ReadFile(t, fmt.Sprintf("/proc/%d/io", m.PID()))
		_, err := fmt.Sscanf(string(counters), "rchar: %d", &bytes)
		noErrors(t, err)
		return bytes
	}
	const wanted, tensor, block = 3 << 19, 4 * stampedValues, 128 << 10
	before := served()
	_, err = io.ReadFull(file, make([]byte, wanted))
	noErrors(t, err)
	mounttest.Eventually(t, "both daemons have done all that they meant to", func() bool {
		count := served()
		return count-before >= tensor-block && isAsleep(m) && isAsleep(storage) && isAsleep(m) && served() == count
	})
	if fetched := served() - before; fetched > tensor+block {
		t.Errorf("%d bytes were fetched for a read of %d", fetched, wanted)
	}
}

func TestAStalledSourceHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	local := mt.WriteFile(t, t.TempDir()+"/local.gguf", stampedModel(1))
	storage := mounttest.Start(t, "--io", "direct", mt.WriteFile(t, t.TempDir()+"/m.gguf", stampedModel(2)))
	m := mounttest.Start(t, local, storage.Path("model.gguf"))
	remote, err := os.Open(m.Path("model.gguf/blocks.f32"))
	noErrors(t, err)
	defer remote.Close()

	noErrors(t, syscall.Kill(storage.PID(), syscall.SIGSTOP))
	arrived := make(chan []byte)
	go func() {
		data, _ := io.ReadAll(remote)
		arrived <- data
	}()
	// Enough reading for the daemon to collect garbage, which a stalled page fault would block.
	runShell(t, `ls "$1"; for i in {1..30}; do cat "$1"/local.gguf/*; done >/dev/null`, m.Dir)
	noErrors(t, syscall.Kill(storage.PID(), syscall.SIGCONT))
	if data := <-arrived; len(data) != 4*stampedValues || stampedVersion(data, 0) != 2 {
		t.Error("the stalled reader did not get its values in the end")
	}
}

func TestAFolderThatBecomesAWayIntoTheMountIsNotEntered(t *testing.T) {
	t.Parallel()
	root := t.TempDir() + "/models"
	noErrors(t, os.Mkdir(root, 0o755))
	m := mounttest.Start(t, root)
	m.ExpectLog("leads back into the mount")
	noErrors(t, os.Remove(root), os.Symlink(m.Dir, root))
	// Only aborting the connection ends a daemon that waits for itself.
	defer time.AfterFunc(20*time.Second, func() { _ = syscall.Unmount(m.Dir, syscall.MNT_FORCE) }).Stop()
	mounttest.Eventually(t, "the listing gives EIO", func() bool { // the one from before may last a moment
		_, err := os.ReadDir(m.Dir)
		return errors.Is(err, syscall.EIO)
	})
}

func TestAFolderThatBecomesAModelIsGoneForAShellInIt(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	noErrors(t, os.Mkdir(root+"/m.gguf", 0o755))
	m := mounttest.Start(t, root)
	runShell(t, `cd "$1/m.gguf"; rmdir "$2/m.gguf"; cp "$3" "$2/m.gguf"; ls
		sleep 1 # the time within which a change is promised to show
		test -f "$1/m.gguf/metadata.json"`,
		m.Dir, root, mt.WriteFile(t, t.TempDir()+"/m.gguf", stampedModel(1)))
}
