package catalog_test

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"modelfs/formats/blob"
	"modelfs/formats/catalog"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

type parsed struct{ *tensor.Container }

func (parsed) Resident() int64 { return 1 }

func countingCache() (*catalog.Cache[parsed], *atomic.Int32) {
	parses := new(atomic.Int32)
	return catalog.NewCache(new(catalog.Catalog), func(m *catalog.Model, files *source.Set) (parsed, error) {
		parses.Add(1)
		c, err := m.Load(files)
		return parsed{c}, err
	}), parses
}

func TestAFailureIsKeptUntilTheAbsentShardComes(t *testing.T) {
	root := folderOf(t, splitModel(t, "", 1, 2))
	model := &catalog.Model{Path: root + "/split-00001-of-00003.gguf"}
	cache, parses := countingCache()
	opens := func() bool {
		lease := cache.Acquire(model)
		defer lease.Release()
		return lease.Err == nil
	}
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() { opens() })
	}
	if callers.Wait(); opens() || parses.Load() != 1 {
		t.Fatalf("want one parse that fails, got %d", parses.Load())
	}
	for name, data := range splitModel(t, "", 3) {
		mt.WriteFile(t, root+"/"+name, data)
	}
	mounttest.Eventually(t, "the model opens", opens)
}

func TestIdleModelsAreClosedAndHeldOnesAreNot(t *testing.T) {
	root := t.TempDir()
	cache, _ := countingCache()
	var raws []blob.Blob
	for i := range 100 {
		path := mt.WriteFile(t, fmt.Sprintf("%s/%d.gguf", root, i), mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("w", 1)}}.Bytes())
		lease := cache.Acquire(&catalog.Model{Path: path})
		if raws = append(raws, lease.Value.Tensors[0].Raw); i > 0 {
			lease.Release()
		} else {
			defer lease.Release()
		}
	}
	for i, wantOpen := range map[int]bool{0: true, 1: false, 99: true} {
		if _, err := blob.ReadAll(raws[i]); (err == nil) != wantOpen {
			t.Errorf("model %d: want open %v, got %v", i, wantOpen, err)
		}
	}
}

func TestAReplacedSourceKeepsTheReadersThatItHad(t *testing.T) {
	root := folderOf(t, map[string][]byte{"m.gguf": model(), "new": model("name", "new")})
	if err := errors.Join(os.Chmod(root, 0o755), os.Chmod(root+"/..", 0o755), os.Chmod(root+"/m.gguf", 0o644)); err != nil {
		t.Fatal(err)
	}
	cache, _ := countingCache()
	lease := cache.Acquire(&catalog.Model{Path: root + "/m.gguf"})
	defer lease.Release()
	before := lease.Access()
	if err := os.Rename(root+"/new", root+"/m.gguf"); err != nil {
		t.Fatal(err)
	}
	time.Sleep(catalog.Recheck)
	if after := lease.Access(); after != before {
		t.Errorf("was %+v, is %+v", before, after)
	}
	if lease.Files.Access(root + "/m.gguf").Others {
		t.Error("the new file's permissions were taken for those of the old one")
	}
}
