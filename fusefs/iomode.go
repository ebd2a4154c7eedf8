package fusefs

import (
	"fmt"
	"slices"
	"strings"
)

// An IOMode says how file contents reach a reader. The kernel wants the choice at open.
type IOMode uint8

const (
	// IOAuto takes direct I/O for large files, except for a thread whose latest reads were small.
	IOAuto IOMode = iota
	// IODirect bypasses the page cache. It is twice as fast for large reads and keeps decoded data
	// from pushing the source out of memory, but each small read costs a round trip.
	IODirect
	// IOCache goes through the page cache.
	IOCache
)

var ioModeNames = []string{"auto", "direct", "cache"}

func (m IOMode) String() string { return ioModeNames[m] }

// ParseIOMode is the inverse of [IOMode.String].
func ParseIOMode(name string) (IOMode, error) {
	if i := slices.Index(ioModeNames, name); i >= 0 {
		return IOMode(i), nil
	}
	return 0, fmt.Errorf("there is no I/O mode %q: choose from %s", name, strings.Join(ioModeNames, ", "))
}
