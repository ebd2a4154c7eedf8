package guardpage

import (
	"runtime/debug"
	"testing"
	"unsafe"
)

func faults(b []byte, offset int) (faulted bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { faulted = recover() != nil }()
	*(*byte)(unsafe.Add(unsafe.Pointer(&b[0]), offset)) = 1
	return false
}

func TestOnlyTheByteBeyondTheEdgeFaults(t *testing.T) {
	for _, size := range []int{1, 100, 4096, 70000} {
		for edge, beyond := range map[Edge]int{Start: -1, End: size} {
			b := Alloc(t, size, edge)
			if len(b) != size || faults(b, 0) || faults(b, size-1) {
				t.Errorf("%d bytes at the %s: the buffer is not all usable", size, edge)
			}
			if !faults(b, beyond) {
				t.Errorf("%d bytes at the %s: byte %d does not fault", size, edge, beyond)
			}
		}
	}
}
