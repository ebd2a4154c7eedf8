package blob

import (
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"
)

// A header may hold a string of 256 MiB, and a library many such files. Their readers take turns,
// so that they do not add up. Nobody else waits.
const (
	minLarge    = 32 << 20
	maxAllLarge = 512 << 20
	// patience ends the wait for room that the caller itself may be holding.
	patience = 30 * time.Second
)

var largeBuffers = semaphore.NewWeighted(maxAllLarge)

// allocate returns a buffer. A large one waits until enough others have been collected.
func allocate(size int64) []byte {
	if size < minLarge || size > maxAllLarge {
		return make([]byte, size)
	}
	for start := time.Now(); !largeBuffers.TryAcquire(size); time.Sleep(patience / 300) {
		if time.Since(start) > patience {
			return make([]byte, size)
		}
		runtime.GC()
	}
	buffer := make([]byte, size)
	runtime.AddCleanup(&buffer[0], largeBuffers.Release, size)
	return buffer
}
