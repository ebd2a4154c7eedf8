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

// largeLoan is too large to be copied instead.
const largeLoan = 128 << 10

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
	must(t, file.Truncate(steps*step))
	must(t, file.Close())
	files := source.NewSet()
	defer files.Close()
	in, err := files.Open(file.Name())
	must(t, err)
	before := statusKiB(t, "VmPTE")
	// The readers give back each other's pages, and must still see the file.
	must(t, parallel.Each(2*steps, 2, func(i int) error {
		return blob.Borrow(func(loans *blob.Loans) error {
			p, err := loans.Get(in.Blob, int64(i%steps)*step, largeLoan)
			if err == nil && binary.LittleEndian.Uint32(p) != uint32(i%steps) {
				t.Errorf("step %d reads as %v", i, p[:4])
			}
			return err
		})
	}))
	const tableKiB = 4
	if grown := statusKiB(t, "VmPTE") - before; grown > steps*tableKiB/4 {
		t.Errorf("the page tables grew by %d KiB", grown)
	}
}

func TestScatteredRowsAreNotMapped(t *testing.T) {
	const step, row = 2 << 20, 4096
	path := modeltest.WriteFile(t, filepath.Join(t.TempDir(), "sparse"), nil)
	must(t, os.Truncate(path, 8*step))
	files := source.NewSet()
	defer files.Close()
	in, err := files.Open(path)
	must(t, err)
	must(t, blob.Borrow(func(loans *blob.Loans) error {
		for _, loan := range []struct {
			off  int64
			size int
			lent bool
		}{
			{5 * step, row, false},
			{step, row, false},
			{step + row, row, true},
			{3 * step, largeLoan, true},
			{step, 1, true},
		} {
			if lent := loans.InPlace(in.Blob, loan.off, loan.size) != nil; lent != loan.lent {
				t.Errorf("%+v: lent is %v", loan, lent)
			}
		}
		return nil
	}))
}
