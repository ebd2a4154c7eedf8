// Package guardpage gives tests memory that lies against inaccessible pages, so
// that assembly which reads or writes outside its arguments faults. Neither the
// race detector nor bounds checks can see that.
package guardpage

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// Edge is the end of a buffer that touches the inaccessible page.
type Edge string

// A buffer of any size can touch only one, so a test runs once with each of [Edges].
const (
	Start Edge = "start"
	End   Edge = "end"
)

// Edges lists both edges.
var Edges = []Edge{Start, End}

// Alloc returns size zero bytes that last until the test ends. Touching the byte
// just beyond the given edge crashes the test.
func Alloc(tb testing.TB, size int, edge Edge) []byte {
	tb.Helper()
	page := os.Getpagesize()
	inner := (size/page + 1) * page
	mapping, err := unix.Mmap(-1, 0, page+inner+page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		tb.Fatalf("map guard pages: %v", err)
	}
	tb.Cleanup(func() {
		if err := unix.Munmap(mapping); err != nil {
			tb.Errorf("unmap guard pages: %v", err)
		}
	})
	usable := mapping[page : page+inner : page+inner]
	if err := unix.Mprotect(usable, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		tb.Fatalf("open the memory between guard pages: %v", err)
	}
	if edge == End {
		return usable[inner-size:]
	}
	return usable[:size:size]
}

// Copy is like [Alloc], but fills the memory with data.
func Copy(tb testing.TB, data []byte, edge Edge) []byte {
	tb.Helper()
	guarded := Alloc(tb, len(data), edge)
	copy(guarded, data)
	return guarded
}
