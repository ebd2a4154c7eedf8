package tree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"modelfs/formats/catalog"
	"modelfs/formats/source"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/recheck"
)

const (
	checkpointTensor = "model.norm.weight.f32"
	// lateFile is one that only hf/ needs.
	lateFile = "generation_config.json"
)

// A flakyDisk fails to open the files of one name.
type flakyDisk struct {
	source.Disk
	failing atomic.Value
}

func (d *flakyDisk) Open(path string, version source.Stamp) (source.File, error) {
	if d.failing.Load() == filepath.Base(path) {
		return nil, syscall.EIO
	}
	return d.Disk.Open(path, version)
}

// A checkpoint is the tree of a copy of a transformers model.
type checkpoint struct {
	FS
	t      *testing.T
	folder string
	disk   flakyDisk
}

func withCheckpoint(t *testing.T, test func(t *testing.T, c *checkpoint)) {
	inBubble(t, func(t *testing.T, _ *countingCache) {
		c := &checkpoint{t: t, folder: t.TempDir()}
		err := os.CopyFS(c.folder, os.DirFS("../../formats/transform/hf/testdata/families/llama"))
		if err != nil {
			t.Fatal(err)
		}
		mt.WriteFile(t, c.folder+"/"+lateFile, []byte(`{"top_k": 1}`))
		model := &catalog.Model{Path: c.folder + "/model.safetensors"}
		shown, err := New(new(catalog.Catalog), catalog.Entry{Model: model}, Options{})
		if err != nil {
			t.Fatal(err)
		}
		idle()
		shown.models.newSet = func() *source.Set { return source.NewSetOn(&c.disk) }
		c.Root = shown.Root
		test(t, c)
		idle()
	})
}

// idle waits until unused models are closed.
func idle() { time.Sleep(2 * idleTime) }

func (c *checkpoint) file(name string) File {
	c.t.Helper()
	node, err := c.find(name, true)
	if err != nil {
		c.t.Fatal(err)
	}
	return node.(File)
}

func tryOpen(file File) error {
	handle, err := file.Open()
	if err != nil {
		return err
	}
	return handle.Close()
}

func TestANodeIsStaleOnlyWhenItsOwnSourcesChange(t *testing.T) {
	withCheckpoint(t, func(t *testing.T, c *checkpoint) {
		want := func(when string, wanted error, files ...File) {
			t.Helper()
			for i, file := range files {
				if err := tryOpen(file); !errors.Is(err, wanted) {
					t.Errorf("%s: file %d gives %v, want %v", when, i, err, wanted)
				}
			}
		}
		tensor, whole := c.file(checkpointTensor), c.file("model.safetensors")
		late := c.file("hf/" + lateFile)
		afterLate := c.file(checkpointTensor)
		c.file("hf-f16/config.json")
		want("after a look into hf/", nil, tensor, whole, afterLate, late)
		idle()
		want("after idling", nil, tensor, whole, afterLate, late)

		mt.WriteFile(t, c.folder+"/"+lateFile, []byte(`{"top_k": 2}`))
		time.Sleep(recheck.Limit)
		want("after a change for hf/ alone", nil, tensor, whole, afterLate)
		want("after a change for hf/ alone", ErrStale, late)

		weights := c.folder + "/model.safetensors"
		err := os.Rename(mt.WriteFile(t, weights+".new", mt.ReadFile(t, weights)), weights)
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(recheck.Limit)
		want("after new weights", ErrStale, tensor, whole)
	})
}

func TestAViewIsNotCalledAbsentWhenTheStorageFails(t *testing.T) {
	for failing, name := range map[string]string{
		"model.safetensors": checkpointTensor,
		"config.json":       "hf/config.json",
		lateFile:            "hf/" + lateFile,
	} {
		withCheckpoint(t, func(t *testing.T, c *checkpoint) {
			c.disk.failing.Store(failing)
			if _, err := c.Stat(name); !errors.Is(err, syscall.EIO) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s, while %s fails: %v", name, failing, err)
			}
			c.disk.failing.Store("")
			time.Sleep(recheck.Limit)
			if _, err := c.Stat(name); err != nil {
				t.Errorf("%s, after %s has recovered: %v", name, failing, err)
			}
		})
	}
}

func TestOpenGivesTheStoragesFailure(t *testing.T) {
	withCheckpoint(t, func(t *testing.T, c *checkpoint) {
		tensor := c.file(checkpointTensor)
		idle()
		c.disk.failing.Store("model.safetensors")
		if err := tryOpen(tensor); !errors.Is(err, syscall.EIO) {
			t.Errorf("got %v", err)
		}
	})
}

// A racingDir lets its source be replaced between a lookup and the open that follows.
type racingDir struct {
	Dir
	races   int
	replace func()
}

func (d *racingDir) Lookup(name string) (Node, error) {
	node, err := d.Dir.Lookup(name)
	if d.races > 0 {
		d.races--
		d.replace()
	}
	return node, err
}

func TestFSOpensAFileWhoseSourceIsBeingReplaced(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *countingCache) {
		model := writeModel(t, t.TempDir()+"/m.gguf")
		shown, err := New(new(catalog.Catalog), catalog.Entry{Model: model}, Options{})
		if err != nil {
			t.Fatal(err)
		}
		root := &racingDir{Dir: shown.Root, races: 5, replace: func() { replace(t, model) }}
		got, err := fs.ReadFile(FS{root}, "w.f32")
		if err != nil || string(got) != string(mt.LittleEndian(float32(1))) {
			t.Errorf("got %x, %v", got, err)
		}
		root.races = 1000
		if _, err := fs.ReadFile(FS{root}, "w.f32"); !errors.Is(err, ErrStale) {
			t.Errorf("a source that never holds still gave %v", err)
		}
	})
}
