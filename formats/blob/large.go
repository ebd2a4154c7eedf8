package blob

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// A header may hold a string of 256 MiB, and a library many such files. Their readers take turns,
// so that they do not add up. Nobody else waits.
const (
	minLarge    = 32 << 20
	maxAllLarge = 512 << 20
	// patience is how long a turn lasts. Room that is held for longer, by an open model, a stalled
	// source or the caller itself, is not waited for.
	patience = 30 * time.Second
	retry    = 200 * time.Millisecond
)

var (
	largeBuffers = semaphore.NewWeighted(maxAllLarge)
	// turnEnds is when the latest turn ends, in Unix nanoseconds.
	turnEnds atomic.Int64
)

// allocate returns a buffer. A large one waits until enough others have been collected.
func allocate(size int64) []byte {
	if size < minLarge || size > maxAllLarge {
		return make([]byte, size)
	}
	deadline := time.Unix(0, turnEnds.Load())
	for tries := 0; !largeBuffers.TryAcquire(size); tries++ {
		if tries > 0 && time.Now().After(deadline) {
			return make([]byte, size)
		}
		runtime.GC()
		time.Sleep(retry)
	}
	turnEnds.Store(time.Now().Add(patience).UnixNano())
	buffer := make([]byte, size)
	runtime.AddCleanup(&buffer[0], largeBuffers.Release, size)
	return buffer
}
