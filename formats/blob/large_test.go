package blob

import (
	"runtime"
	"testing"
	"time"
)

func TestALargeBufferWaitsOnlyUntilTheTurnEnds(t *testing.T) {
	held := allocate(maxAllLarge)
	ends := time.Now().Add(3 * retry)
	turnEnds.Store(ends.UnixNano())
	allocate(minLarge)
	if time.Now().Before(ends) {
		t.Error("the buffer did not wait")
	}
	allocate(minLarge)
	if waited := time.Since(ends); waited > patience/2 {
		t.Errorf("the buffers waited %v longer", waited)
	}
	runtime.KeepAlive(held)
}
