// Package modeltest is what the tests of every format share: fixtures whose values come from a
// reference implementation, the rules that every blob keeps, and the body of a fuzz target.
package modeltest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/layout"
	"modelfs/formats/tensor"
)

const wantSuffix = ".want.json"

// A Fixture is a file NAME.want.json, as scripts/lib/fixtures.py writes it.
type Fixture struct {
	Name string `json:"-"`
	// Source is the model's path.
	Source  string
	Tensors map[string]struct {
		Shape []int64
		// Suffix and SHA256 are those of the listed file.
		Suffix, SHA256 string
	}
}

// Fixtures returns the fixtures that match a pattern such as "testdata/*". There must be some.
func Fixtures(t testing.TB, pattern string) (fixtures []Fixture) {
	t.Helper()
	paths, err := filepath.Glob(pattern + wantSuffix)
	if len(paths) == 0 {
		t.Fatalf("no fixture matches %s: %v", pattern, err)
	}
	for _, path := range paths {
		fixture := Fixture{Name: strings.TrimSuffix(filepath.Base(path), wantSuffix)}
		if err := json.Unmarshal(ReadFile(t, path), &fixture); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		fixture.Source = filepath.Join(filepath.Dir(path), fixture.Source)
		fixtures = append(fixtures, fixture)
	}
	return fixtures
}

// AllFixtures returns the fixtures of every package.
func AllFixtures(t testing.TB) []Fixture {
	t.Helper()
	root := ModuleRoot(t)
	return append(Fixtures(t, root+"/formats/*/testdata/*"), Fixtures(t, root+"/formats/*/*/testdata/*")...)
}

// ModuleRoot returns the folder that holds go.mod.
func ModuleRoot(t testing.TB) string {
	t.Helper()
	folder, err := os.Getwd()
	for err == nil && folder != "/" {
		if _, err := os.Stat(folder + "/go.mod"); err == nil {
			return folder
		}
		folder = filepath.Dir(folder)
	}
	t.Fatalf("there is no go.mod above the working directory (error: %v)", err)
	return ""
}

// CheckFixtures checks every fixture in testdata through the Go API.
func CheckFixtures(t *testing.T) {
	for _, fixture := range Fixtures(t, "testdata/*") {
		t.Run(fixture.Name, func(t *testing.T) { fixture.Check(t, Open(t, fixture.Source)) })
	}
}

// Check requires c to hold exactly the fixture's tensors.
func (f Fixture) Check(t testing.TB, c *tensor.Container) {
	t.Helper()
	if len(c.Tensors) != len(f.Tensors) {
		t.Errorf("got %d tensors, want %d", len(c.Tensors), len(f.Tensors))
	}
	for name, want := range f.Tensors {
		got, ok := c.Tensor(name)
		if !ok {
			t.Errorf("tensor %q is missing", name)
			continue
		}
		suffix, listed := layout.RawSuffix, got.Raw
		if values, err := got.Values(); err == nil {
			suffix, listed = layout.Suffix(values.Type), values.Blob
		}
		if !slices.Equal(got.Shape, want.Shape) || suffix != want.Suffix {
			t.Errorf("%s: got %s %v, want %s %v", name, suffix, got.Shape, want.Suffix, want.Shape)
		}
		if Digest(Contents(t, listed)) != want.SHA256 {
			t.Errorf("%s: the values differ from the reference's", name)
		}
	}
}

// Digest returns a SHA-256 in hex.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Open opens a model for the length of the test.
func Open(t testing.TB, path string) *tensor.Container {
	t.Helper()
	model, err := formats.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(model.Close)
	return model.Container
}

// ReadFile returns a file's contents.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// WriteFile writes a file, and the folders above it, and returns its path.
func WriteFile(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

// Contents returns all of a blob, after checking that reads at other offsets and of other lengths
// agree with it and leave no byte of their buffers unwritten.
func Contents(t testing.TB, b blob.Blob) []byte {
	t.Helper()
	whole, err := blob.ReadAll(b)
	if err != nil {
		t.Fatal(err)
	}
	const byteByByte = 2 << 10
	if len(whole) <= byteByByte {
		if err := iotest.TestReader(blob.Reader(b), whole); err != nil {
			t.Fatal(err)
		}
	}
	random := rand.New(rand.NewPCG(uint64(len(whole)), 0))
	for range 32 {
		off := random.IntN(len(whole) + 1)
		piece := bytes.Repeat([]byte{0xa5}, min(1+random.IntN(1<<random.IntN(18)), len(whole)-off))
		if err := blob.Fill(b, piece, int64(off)); err != nil || !bytes.Equal(piece, whole[off:][:len(piece)]) {
			t.Fatalf("%d bytes at %d of %d differ from the whole (error: %v)", len(piece), off, len(whole), err)
		}
	}
	return whole
}
