package scan

import "fmt"

// These limits keep a file of the most tensors within 1 GiB of memory.
const (
	maxDimensions = 1 << 23
	maxNameBytes  = 64 << 20
)

// A Table sums up the tensors that a header has declared so far.
type Table struct{ dimensions, nameBytes int }

// Add counts one more tensor, and refuses it if the table has become too large.
func (t *Table) Add(name string, rank int) error {
	t.dimensions += rank
	t.nameBytes += len(name)
	switch {
	case t.dimensions > maxDimensions:
		return fmt.Errorf("the tensors together have more dimensions than the limit of %d", maxDimensions)
	case t.nameBytes > maxNameBytes:
		return fmt.Errorf("the tensors' names take more than the limit of %d MiB", maxNameBytes>>20)
	}
	return nil
}
