package tree

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"modelfs/formats/blob"
	"modelfs/formats/catalog"
	"modelfs/formats/edit"
	"modelfs/formats/source"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/recheck"
)

// A countingCache counts its parses, and the times it has become empty.
type countingCache struct {
	*modelCache
	parses, emptied atomic.Int32
}

func newCountingCache(t *testing.T) *countingCache {
	shown, err := New(new(catalog.Catalog), catalog.Entry{}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	c := &countingCache{modelCache: shown.models}
	c.onEmpty = func() { c.emptied.Add(1) }
	c.load = func(model *catalog.Model, files *source.Set) (*containerDirectory, error) {
		c.parses.Add(1)
		return shown.load(model, files)
	}
	return c
}

func (c *countingCache) opens(model *catalog.Model) bool {
	l := c.acquire(model)
	defer l.release()
	return l.err == nil
}

func writeModel(t *testing.T, path string) *catalog.Model {
	contents := mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("w", 1)}}.Bytes()
	return &catalog.Model{Path: mt.WriteFile(t, path, contents)}
}

func isOpen(l *lease) bool {
	_, err := blob.ReadAll(l.contents.container.Tensors[0].Raw)
	return err == nil
}

// inBubble runs a test on a clock of its own, set later than the files that the test will write.
func inBubble(t *testing.T, test func(t *testing.T, cache *countingCache)) {
	later := time.Now().Add(time.Hour)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(later))
		test(t, newCountingCache(t))
	})
}

func TestAFailureIsKeptUntilTheAbsentFileComes(t *testing.T) {
	inBubble(t, func(t *testing.T, cache *countingCache) {
		model := &catalog.Model{Path: t.TempDir() + "/m.gguf"}
		var callers sync.WaitGroup
		for range 16 {
			callers.Go(func() { cache.opens(model) })
		}
		callers.Wait()
		time.Sleep(recheck.Limit)
		if cache.opens(model) || cache.parses.Load() != 1 {
			t.Fatalf("want one parse that fails, got %d", cache.parses.Load())
		}
		writeModel(t, model.Path)
		time.Sleep(recheck.Limit)
		if !cache.opens(model) {
			t.Error("the failure outlived its cause")
		}
	})
}

func TestOnlySoManyIdleModelsStayOpen(t *testing.T) {
	inBubble(t, func(t *testing.T, cache *countingCache) {
		root := t.TempDir()
		held := cache.acquire(writeModel(t, root+"/held.gguf"))
		defer held.release()
		var idle []*lease
		for i := range maxIdleModels + 1 {
			idle = append(idle, cache.acquire(writeModel(t, fmt.Sprintf("%s/%d.gguf", root, i))))
			idle[i].release()
		}
		if !isOpen(held) || isOpen(idle[0]) || !isOpen(idle[1]) {
			t.Errorf("open: held %v, oldest %v, next %v", isOpen(held), isOpen(idle[0]), isOpen(idle[1]))
		}
	})
}

func TestAHeavyIdleModelStaysUntilAnotherComes(t *testing.T) {
	inBubble(t, func(t *testing.T, cache *countingCache) {
		heavy := cache.acquire(writeModel(t, t.TempDir()+"/heavy.gguf"))
		heavy.contents.resident.Add(maxIdleBytes)
		heavy.release()
		if !isOpen(heavy) {
			t.Error("the latest model was closed")
		}
		cache.opens(writeModel(t, t.TempDir()+"/light.gguf"))
		if isOpen(heavy) {
			t.Error("the idle models exceed their budget")
		}
	})
}

func TestWhatAnEditLeavesOutCountsForTheBudget(t *testing.T) {
	tensors := []mt.GGUFTensor{mt.F32Tensor("w", 1)}
	for i := range 100 {
		tensors = append(tensors, mt.F32Tensor(fmt.Sprint("other.", i), 1))
	}
	large := &catalog.Model{Path: mt.WriteFile(t, t.TempDir()+"/large.gguf", mt.GGUF{Tensors: tensors}.Bytes())}
	small := writeModel(t, t.TempDir()+"/small.gguf")
	weigh := func(model *catalog.Model, steps edit.Edits) int64 {
		shown, err := New(new(catalog.Catalog), catalog.Entry{}, Options{Steps: steps})
		if err != nil {
			t.Fatal(err)
		}
		files := source.NewSet()
		defer files.Close()
		dir, err := shown.load(model, files)
		if err != nil {
			t.Fatal(err)
		}
		return dir.resident.Load()
	}
	whole := weigh(large, edit.Edits{})
	if got := weigh(large, edit.Edits{Drop: []string{"other.*"}}); got <= whole {
		t.Errorf("the model weighs %d, but %d together with what a drop leaves of it", whole, got)
	}
	if got := weigh(small, edit.Edits{Take: []edit.Take{{Pattern: "w", Name: large.Path}}}); got <= whole {
		t.Errorf("the model weighs %d, but %d together with one that takes from it", whole, got)
	}
}

func TestIdleModelsLeaveMostDescriptorsFree(t *testing.T) {
	inBubble(t, func(t *testing.T, cache *countingCache) {
		cache.maxIdleFiles = 2
		var idle []*lease
		for i := range 3 {
			idle = append(idle, cache.acquire(writeModel(t, t.TempDir()+"/m.gguf")))
			idle[i].release()
		}
		if isOpen(idle[0]) || !isOpen(idle[1]) {
			t.Errorf("open: oldest %v, next %v", isOpen(idle[0]), isOpen(idle[1]))
		}
	})
}

func TestAModelThatWasSlowToParseIsKeptLonger(t *testing.T) {
	inBubble(t, func(t *testing.T, cache *countingCache) {
		load := cache.load
		cache.load = func(model *catalog.Model, files *source.Set) (*containerDirectory, error) {
			time.Sleep(time.Second)
			return load(model, files)
		}
		l := cache.acquire(writeModel(t, t.TempDir()+"/m.gguf"))
		l.release()
		time.Sleep(idleTimePerParse * time.Second)
		if !isOpen(l) {
			t.Error("closed too early")
		}
	})
}

func TestAModelIsClosedSomeTimeAfterItsLastUse(t *testing.T) {
	inBubble(t, func(t *testing.T, cache *countingCache) {
		model := writeModel(t, t.TempDir()+"/m.gguf")
		cache.opens(model)
		l := cache.acquire(model)
		time.Sleep(2 * idleTime)
		l.release()
		time.Sleep(idleTime - time.Second)
		if !isOpen(l) || cache.emptied.Load() != 0 {
			t.Error("closed too early")
		}
		time.Sleep(2 * time.Second)
		if isOpen(l) || cache.emptied.Load() != 1 {
			t.Errorf("open: %v; found empty %d times", isOpen(l), cache.emptied.Load())
		}
	})
}

func TestAReplacedModelIsClosedWhenItsLastHolderLeaves(t *testing.T) {
	inBubble(t, func(t *testing.T, cache *countingCache) {
		model := writeModel(t, t.TempDir()+"/m.gguf")
		old := cache.acquire(model)
		replace(t, model)
		if !cache.opens(model) || cache.parses.Load() != 2 || !isOpen(old) {
			t.Errorf("%d parses; the old version is open: %v", cache.parses.Load(), isOpen(old))
		}
		old.release()
		if isOpen(old) {
			t.Error("the old version stays open")
		}
	})
}

func TestAReplacedSourceKeepsTheReadersThatItHad(t *testing.T) {
	inBubble(t, func(t *testing.T, cache *countingCache) {
		model := publicModel(t)
		l := cache.acquire(model)
		defer l.release()
		before := l.access()
		replace(t, model)
		if after := l.access(); after != before {
			t.Errorf("was %+v, is %+v", before, after)
		}
		if l.files.Access(model.Path).Others {
			t.Error("the new file's permissions were taken for those of the old one")
		}
	})
}

func TestAccessFollowsFoldersSoonAndNewFilesAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, cache *countingCache) {
		model := publicModel(t)
		folder := filepath.Dir(model.Path)
		l := cache.acquire(model)
		defer l.release()
		for _, mode := range []os.FileMode{0o755, 0o700, 0o755} {
			chmod(t, folder, mode)
			time.Sleep(recheck.Limit)
			if others := l.access().Others; others != (mode == 0o755) {
				t.Errorf("in a folder of mode %o, others may read: %v", mode, others)
			}
		}
		private := mt.WriteFile(t, folder+"/config.json", nil)
		chmod(t, private, 0o600)
		_, err := l.files.Open(private)
		if err != nil || l.access().Others {
			t.Errorf("a private file that was opened later does not count (%v)", err)
		}
	})
}

func publicModel(t *testing.T) *catalog.Model {
	root := t.TempDir()
	model := writeModel(t, root+"/m.gguf")
	chmod(t, filepath.Dir(root), 0o755)
	chmod(t, root, 0o755)
	chmod(t, model.Path, 0o644)
	return model
}

func chmod(t *testing.T, path string, mode os.FileMode) {
	err := os.Chmod(path, mode)
	if err != nil {
		t.Fatal(err)
	}
}

// replace renames a new file over a model's, and waits until that must be noticed.
func replace(t *testing.T, model *catalog.Model) {
	err := os.Rename(writeModel(t, model.Path+".new").Path, model.Path)
	if err != nil {
		t.Fatal(err)
	}
	time.Sleep(recheck.Limit)
}
