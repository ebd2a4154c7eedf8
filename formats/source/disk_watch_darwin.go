package source

// macOS has no inotify, so its files are judged by their times alone.
var watches watcher

type (
	watcher struct{}
	watch   struct{}
)

func (watcher) add(*diskFile, int) (*watch, uint64) { return nil, 0 }
func (watcher) remove(*watch, *diskFile)            {}
func (watcher) revision(*watch) uint64              { return 0 }
