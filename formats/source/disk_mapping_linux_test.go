package source_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/internal/modeltest"
	"modelfs/internal/parallel"
)

func statusKiB(t *testing.T, field string) int {
	t.Helper()
	status := modeltest.ReadFile(t, "/proc/self/status")
	n, err := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]))
	must(t, err)
	return n
}

func TestMappingsDoNotGrowWithWhatIsRead(t *testing.T) {
	const step, steps = 2 << 20, 1024
	file, err := os.Create(filepath.Join(t.TempDir(), "sparse"))
	must(t, err)
	for i := range uint32(steps) {
		_, err := file.WriteAt(binary.LittleEndian.AppendUint32(nil, i), int64(i)*step)
		must(t, err)
	}
	must(t, file.Close())
	files := source.NewSet()
	defer files.Close()
	in, err := files.Open(file.Name())
	must(t, err)
	before := statusKiB(t, "VmPTE")
	// The readers give back each other's pages, and must still see the file.
	must(t, parallel.Each(2*steps, 2, func(i int) error {
		return blob.Borrow(func(loans *blob.Loans) error {
			p, err := loans.Get(in.Blob, int64(i%steps)*step, 4)
			if err == nil && binary.LittleEndian.Uint32(p) != uint32(i%steps) {
				t.Errorf("step %d reads as %v", i, p)
			}
			return err
		})
	}))
	const tableKiB = 4
	if grown := statusKiB(t, "VmPTE") - before; grown > steps*tableKiB/4 {
		t.Errorf("the page tables grew by %d KiB", grown)
	}
}
