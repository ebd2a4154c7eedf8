package catalog_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"modelfs/formats/catalog"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// A slowFolder is a storage of one folder, f, whose listing takes a microsecond for each name.
type slowFolder struct {
	memoryStorage
	mu       sync.Mutex
	listings int
	// delay is added to each listing.
	delay time.Duration
}

func newSlowFolder(t *testing.T, count int, pattern string) (*slowFolder, catalog.Folder) {
	s := &slowFolder{memoryStorage: memoryStorage{fstest.MapFS{}, func(string) error { return nil }}}
	for i := range count {
		s.put(fmt.Sprintf(pattern, i), model())
	}
	root, err := (&catalog.Catalog{Storage: s}).Root("f")
	if err != nil {
		t.Fatal(err)
	}
	return s, root.Folder
}

func (s *slowFolder) put(name string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.MapFS["f/"+name] = &fstest.MapFile{Data: data}
}

func (s *slowFolder) Stat(path string) (source.Stamp, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if path == "f" {
		return source.Stamp{Type: fs.ModeDir, Version: len(s.MapFS)}, nil
	}
	if file := s.MapFS[path]; file != nil {
		return source.Stamp{Size: int64(len(file.Data)), Version: file}, nil
	}
	return source.Stamp{}, fs.ErrNotExist
}

func (s *slowFolder) Open(path string, stamp source.Stamp) (source.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.memoryStorage.Open(path, stamp)
}

func (s *slowFolder) ReadDir(path string) ([]fs.DirEntry, error) {
	s.mu.Lock()
	s.listings++
	now, delay := maps.Clone(s.MapFS), s.delay
	s.mu.Unlock()
	time.Sleep(delay + time.Duration(len(now))*time.Microsecond)
	return now.ReadDir(path)
}

func shows(folder catalog.Folder, name string) bool {
	_, err := folder.Lookup(name)
	return err == nil
}

func TestLookupsNeverWaitForALargeFolderAgain(t *testing.T) {
	for _, count := range []int{20_000, 200_000} {
		synctest.Test(t, func(t *testing.T) {
			s, folder := newSlowFolder(t, count, "%d.safetensors")
			lookUp := func(download bool) (listings int) {
				before := s.listings
				for i := range 30 {
					name := fmt.Sprintf("%d.safetensors", i)
					if download {
						name = "new-" + name
						s.put(name, model())
					}
					start := time.Now()
					if !shows(folder, name) || time.Since(start) > 0 {
						t.Fatalf("%d files: %s is absent, or took %v", count, name, time.Since(start))
					}
					time.Sleep(100 * time.Millisecond)
				}
				time.Sleep(time.Second / 4)
				synctest.Wait()
				return s.listings - before
			}
			if shows(folder, "absent.gguf") {
				t.Error("an absent file is shown")
			}
			if listings := lookUp(false); listings > 0 {
				t.Errorf("%d files: listed %d times without a change", count, listings)
			}
			shows(folder, "0.safetensors")
			if listings := lookUp(true); listings == 0 || listings*count > 600_000 {
				t.Errorf("%d files: listed %d times in three seconds of a download", count, listings)
			}
		})
	}
}

func TestAFolderWithoutSettingsIsNotListedForItsMainModel(t *testing.T) {
	s, folder := newSlowFolder(t, 1, "%d.safetensors")
	before := s.listings
	main, err := (&catalog.Catalog{Storage: s}).Main(folder)
	if main != nil || err != nil || s.listings > before {
		t.Errorf("got %v after %d listings (error: %v)", main, s.listings-before, err)
	}
}

func TestLookupsDoNotWaitForAListingThatHasSlowedDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, folder := newSlowFolder(t, 5000, "%d.safetensors")
		shows(folder, "0.safetensors")
		s.delay = 3 * time.Second
		s.put("new.safetensors", model())
		for range 40 {
			start := time.Now()
			if !shows(folder, "new.safetensors") || time.Since(start) > 0 {
				t.Fatalf("the new file is absent, or took %v", time.Since(start))
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
}

func TestALargeFolderFollowsItsIndexesAndProjectors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, folder := newSlowFolder(t, 5000, "%d.gguf")
		s.put("a.safetensors", nil)
		s.put("b.safetensors", nil)
		s.put("m.safetensors.index.json", nil)
		projector := func() string {
			entry, _ := folder.Lookup("7.gguf")
			if pairing, ok := entry.Model.Projector(&tensor.Container{Format: "gguf"}); ok {
				return pairing.Projector.Place
			}
			return ""
		}
		if !shows(folder, "b.safetensors") || projector() != "" {
			t.Fatal("a file is hidden, or a projector made up")
		}
		s.put("m.safetensors.index.json", []byte(`{"weight_map": {"a": "a.safetensors", "b": "b.safetensors"}}`))
		time.Sleep(time.Second)
		if shows(folder, "b.safetensors") {
			t.Error("a shard is still shown after its index was written")
		}
		for _, name := range []string{"vision.gguf", "7-mmproj.gguf"} {
			s.put(name, model("type", "mmproj"))
			time.Sleep(time.Second)
			if got := projector(); got != name {
				t.Errorf("the projector is %q, want %q", got, name)
			}
		}
		// Writing over a file does not move its folder's time.
		s.put("7-mmproj.gguf", model("type", "model"))
		time.Sleep(time.Second / 2)
		if got := projector(); got != "vision.gguf" {
			t.Errorf("the projector is %q after the better one was overwritten", got)
		}
	})
}

func TestLookupsInALargeFolderAgreeWithItsEntries(t *testing.T) {
	contents := modelsAt("m.gguf bare ._m.gguf .git/m.gguf sub/m.gguf blobs/m snapshots/m.gguf "+
		"s-00001-of-00002.gguf s-00002-of-00002.gguf").
		with("broken.gguf", link("nowhere")).with("broken", link("nowhere")).with("up", link(".")).
		with("linked", link("sub")).with("notes", []byte("hello"))
	path := contents.write(t)
	for i := range 5000 {
		if err := os.Link(path+"/notes", fmt.Sprint(path, "/notes", i)); err != nil {
			t.Fatal(err)
		}
	}
	root, err := new(catalog.Catalog).Root(path)
	if err != nil {
		t.Fatal(err)
	}
	const want = "bare broken.gguf linked m.gguf s-00001-of-00002.gguf snapshots sub"
	names := []string{"", ".", "..", "sub/m.gguf", "absent.gguf"}
	stored, _ := os.ReadDir(path)
	for _, entry := range stored {
		names = append(names, entry.Name())
	}
	wantWords(t, slices.DeleteFunc(names, func(name string) bool { return !shows(root.Folder, name) }), want)
	entries, _ := root.Folder.Entries()
	names = nil
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	wantWords(t, names, want)
}
