package fusefs

import "sync/atomic"

type inodeTable struct {
	generation atomic.Uint64
}
