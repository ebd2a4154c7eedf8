package catalog_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/catalog"
	"modelfs/formats/source"
	mt "modelfs/internal/modeltest"
)

// files are the contents of a folder, by path. See [link] for links.
type files map[string][]byte

func link(target string) []byte { return []byte("-> " + target) }

// write returns a new folder that holds the files.
func (f files) write(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	for name, data := range f {
		path := mt.WriteFile(t, filepath.Join(root, name), data)
		target, isLink := strings.CutPrefix(string(data), "-> ")
		if !isLink {
			continue
		}
		err := errors.Join(os.Remove(path), os.Symlink(target, path))
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// model returns a GGUF file with the given general.* keys and values.
func model(pairs ...string) []byte {
	var file mt.GGUF
	for pair := range slices.Chunk(pairs, 2) {
		file.Keys = append(file.Keys, mt.Key{Name: "general." + pair[0], Value: pair[1]})
	}
	return file.Bytes()
}

// modelsAt returns a model for each of the space-separated paths, or {} if it is a JSON file's.
func modelsAt(paths string) files {
	f := files{}
	for path := range strings.FieldsSeq(paths) {
		f[path] = model()
		if strings.HasSuffix(path, ".json") {
			f[path] = []byte("{}")
		}
	}
	return f
}

// copiesOf returns fixtures of another package of formats under their own names.
func copiesOf(t *testing.T, pattern string) files {
	t.Helper()
	paths, _ := filepath.Glob("../" + pattern)
	if len(paths) == 0 {
		t.Fatalf("no fixture matches %s", pattern)
	}
	f := files{}
	for _, path := range paths {
		f[filepath.Base(path)] = mt.ReadFile(t, path)
	}
	return f
}

// with returns f and one more file.
func (f files) with(path string, data []byte) files {
	f[path] = data
	return f
}

// describe returns a model's place, followed by ! if it is damaged or by its projector and score.
func describe(t *testing.T, m *catalog.Model) string {
	t.Helper()
	set := source.NewSet()
	defer set.Close()
	c, err := m.Load(set)
	if err != nil {
		return m.Place + "!"
	}
	if pairing, ok := m.Projector(c); ok {
		return fmt.Sprintf("%s=%s(%d)", m.Place, m.ProjectorPlace(pairing), pairing.Score)
	}
	return m.Place
}

// survey describes each model below the paths.
func survey(t *testing.T, c *catalog.Catalog, paths ...string) (found []string) {
	t.Helper()
	root, err := c.Root(paths...)
	if err != nil {
		t.Fatal(err)
	}
	for m, err := range catalog.Models(root.Folder) {
		if err != nil {
			t.Fatal(err)
		}
		found = append(found, describe(t, m))
	}
	return found
}

func wantWords(t *testing.T, got []string, want string) {
	t.Helper()
	if !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("\ngot  %s\nwant %s", strings.Join(got, " "), want)
	}
}
