package source_test

import (
	"bytes"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"modelfs/formats/blob"
	"modelfs/formats/source"
)

// stripe is a multiple of any usual block size.
const stripe = 64 << 10

// openStriped returns a file of 80 stripes of which the even ones were written: more extents than
// one request returns.
func openStriped(t *testing.T, folder string, allocate func(fd int, size int64) error) blob.Blob {
	file, err := os.CreateTemp(folder, "striped")
	must(t, err)
	defer os.Remove(file.Name())
	must(t, allocate(int(file.Fd()), 80*stripe))
	for i := int64(0); i < 80; i += 2 {
		_, err := file.WriteAt(bytes.Repeat([]byte{1}, stripe), i*stripe)
		must(t, err)
	}
	must(t, file.Close())
	files := source.NewSet()
	t.Cleanup(files.Close)
	in, err := files.Open(file.Name())
	must(t, err)
	return in.Blob
}

func TestHoles(t *testing.T) {
	reserve := func(fd int, size int64) error { return unix.Fallocate(fd, 0, 0, size) }
	for name, file := range map[string]blob.Blob{
		"sparse":          openStriped(t, t.TempDir(), unix.Ftruncate),
		"reserved":        openStriped(t, t.TempDir(), reserve),
		"without extents": openStriped(t, "/dev/shm", unix.Ftruncate),
	} {
		_, err := blob.ReadAll(file) // cached zeros must not pass for data
		must(t, err)
		straddling := blob.Slice(file, stripe-10, stripe+30)
		joined := blob.Concat(straddling, blob.Zeros(7), straddling)
		for _, c := range []struct {
			what string
			blob blob.Blob
			want int64
		}{
			{"the whole", file, 40 * stripe},
			{"data", blob.Slice(file, 5, 100), 0},
			{"inside a hole", blob.Slice(file, stripe+5, 100), 100},
			{"the end", blob.Slice(file, 80*stripe-100, 100), 100},
			{"nothing", blob.Slice(file, stripe, 0), 0},
			{"around a hole", straddling, stripe},
			{"part of a concatenation", blob.Slice(joined, 20, straddling.Size()+7), stripe},
		} {
			if got := blob.Holes(c.blob); got != c.want {
				t.Errorf("%s, %s: %d bytes in holes, want %d", name, c.what, got, c.want)
			}
		}
	}
}
