// Package hugepages maps large buffers outside the Go heap, in huge pages where the system has them.
// Those are quicker to fault in and to walk, and the collector does not count them when it sets its pace.
package hugepages

import (
	"unsafe"

	"github.com/edsrzf/mmap-go"
)

const pageBytes = 2 << 20

// Map returns size bytes of zeros, which take memory as they are written, and a function that gives them back.
func Map(size int) (buffer []byte, unmap func()) {
	region, err := mmap.MapRegion(nil, size+pageBytes, mmap.COPY, mmap.ANON, 0)
	if err != nil { // WebAssembly has only the heap
		return make([]byte, size), func() {}
	}
	advise(region)
	aligned := region[-uintptr(unsafe.Pointer(&region[0]))%pageBytes:]
	return aligned[:size:size], func() { _ = region.Unmap() } // fails only for a range that is not mapped
}
