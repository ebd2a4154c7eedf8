package fusefs

import (
	"fmt"
	"path/filepath"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

func adaptToPlatform(*fuse.MountOptions) {}

func canMapDirect(*fuse.InitIn) bool { return false }

func widenReadahead(uint64) {}

func explainMountFailure(err error) error {
	return fmt.Errorf("%w; install macFUSE; %s", err, withoutFUSE)
}

func realPath(path string) (string, error) { return filepath.EvalSymlinks(path) }

func detach(point string, lazy bool) error {
	if lazy {
		return unix.Unmount(point, unix.MNT_FORCE)
	}
	return unix.Unmount(point, 0)
}
