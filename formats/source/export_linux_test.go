package source

// HoldEvents keeps events in the kernel's queue until the result is called.
func HoldEvents() (resume func()) {
	watches.mu.Lock()
	return watches.mu.Unlock
}

// ClosesAreCleared reports whether every writer's close so far has been looked at.
func ClosesAreCleared() bool {
	defer HoldEvents()()
	watches.drain()
	for _, w := range watches.byID {
		if w.suspects > 0 {
			return false
		}
	}
	return true
}

const (
	MaxIdleWatches = maxIdleWatches
	MaxTouchAge    = maxTouchAge
)
