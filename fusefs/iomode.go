package fusefs

import "fmt"

// An IOMode says how file contents reach a reader. The kernel wants the choice at open.
type IOMode string

const (
	// IOAuto takes direct I/O for large files, except for a thread whose latest reads were small.
	IOAuto IOMode = "auto"
	// IODirect bypasses the page cache. It is twice as fast for large reads and keeps decoded data
	// from pushing the source out of memory, but each small read costs a round trip.
	IODirect IOMode = "direct"
	// IOCache goes through the page cache.
	IOCache IOMode = "cache"
)

// Check refuses a mode that is none of the above.
func (m IOMode) Check() error {
	if m != IOAuto && m != IODirect && m != IOCache {
		return fmt.Errorf("there is no I/O mode %q: choose from auto, direct, cache", m)
	}
	return nil
}
