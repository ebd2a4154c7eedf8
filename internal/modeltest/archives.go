package modeltest

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

// Over4GiB is a size that no 32-bit field holds.
const Over4GiB = 4<<30 + 1<<20

// A Sparse is Head, a hole of so many zero bytes, and Tail. In a zip, it is the member called Name.
type Sparse struct {
	Name, Head string
	Hole       int64
	Tail       string
}

// holeWriter seeks over its own zeros instead of writing them.
type holeWriter struct {
	file  *os.File
	zeros []byte
}

func (w holeWriter) Write(p []byte) (int, error) {
	if len(p) > 0 && &p[len(p)-1] == &w.zeros[len(w.zeros)-1] {
		_, err := w.file.Seek(int64(len(p)), io.SeekCurrent)
		return len(p), err
	}
	return w.file.Write(p)
}

func (w holeWriter) copy(to io.Writer, s Sparse) error {
	_, err := io.WriteString(to, s.Head)
	for left := s.Hole; left > 0 && err == nil; left -= int64(len(w.zeros)) {
		_, err = to.Write(w.zeros[max(int64(len(w.zeros))-left, 0):])
	}
	_, tailErr := io.WriteString(to, s.Tail)
	return errors.Join(err, tailErr)
}

func writeHoles(t testing.TB, name string, write func(w holeWriter) error) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), name))
	if err == nil {
		err = errors.Join(write(holeWriter{file, make([]byte, 64<<20)}), file.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return file.Name()
}

// WriteSparse writes a file that has a Tail into a new folder, and returns its path.
func WriteSparse(t testing.TB, s Sparse) string {
	t.Helper()
	return writeHoles(t, s.Name, func(w holeWriter) error { return w.copy(w, s) })
}

// WriteSparseZip writes a zip of stored members without CRCs into a new folder, and returns its path.
func WriteSparseZip(t testing.TB, name string, members ...Sparse) string {
	t.Helper()
	return writeHoles(t, name, func(w holeWriter) error {
		archive := zip.NewWriter(w)
		for _, m := range members {
			size := uint64(len(m.Head)+len(m.Tail)) + uint64(m.Hole)
			header := zip.FileHeader{Name: m.Name, CompressedSize64: size, UncompressedSize64: size}
			to, err := archive.CreateRaw(&header)
			if err == nil {
				err = w.copy(to, m)
			}
			if err != nil {
				return err
			}
		}
		return archive.Close()
	})
}

// Zip returns an archive of names and contents in turn, with a method such as [zip.Deflate].
func Zip(method uint16, namesAndContents ...string) []byte {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for i := 0; i < len(namesAndContents); i += 2 { // writing to memory cannot fail
		to, _ := archive.CreateHeader(&zip.FileHeader{Name: namesAndContents[i], Method: method})
		_, _ = io.WriteString(to, namesAndContents[i+1])
	}
	_ = archive.Close()
	return file.Bytes()
}

// CheckEnd requires a tensor's values to have that size, and to end with those bytes.
func CheckEnd(t testing.TB, c *tensor.Container, name string, size int64, end string) {
	t.Helper()
	found, ok := c.Tensor(name)
	if !ok {
		t.Fatalf("tensor %q is missing", name)
	}
	values, err := found.Values()
	if err != nil || values.Size() != size {
		t.Fatalf("%s: want %d bytes of values (error: %v)", name, size, err)
	}
	got := make([]byte, len(end))
	if err := blob.Fill(values, got, size-int64(len(end))); err != nil || string(got) != end {
		t.Errorf("%s ends with %q, want %q (error: %v)", name, got, end, err)
	}
}
