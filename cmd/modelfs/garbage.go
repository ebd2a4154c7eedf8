package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// softLimit keeps garbage from doubling the memory of a file that is near the limits.
const softLimit = 640 << 20

// limitGarbage sets the collector's limit, and again after each collection: one below what is in
// use would keep it running all the time.
func limitGarbage() {
	if os.Getenv("GOMEMLIMIT") == "" {
		setLimit(softLimit)
	}
}

func setLimit(limit int64) {
	debug.SetMemoryLimit(limit)
	runtime.AddCleanup(new(*int), func(struct{}) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		setLimit(max(softLimit, int64(live[0].Value.Uint64())/8*9))
	}, struct{}{})
}
