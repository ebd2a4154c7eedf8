package fusefs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"modelfs/formats/source"
	"modelfs/internal/mounttable"
)

const withoutFUSE = "modelfs cat reads the same files without FUSE"

// ErrBusy reports a mount that a process is still using.
var ErrBusy = errors.New("the mount is busy")

// A State is how the daemon of a mount is.
type State int

// The states of a daemon. A stalled one is stopped, or too busy to answer within answerTimeout.
const (
	Serving State = iota
	Stalled
	Dead
)

const answerTimeout = 500 * time.Millisecond

// StateOf asks the daemon of the mount at point. A question to a stalled one keeps its mount busy
// until it answers or this process ends.
func StateOf(point string) State {
	answer := make(chan error, 1)
	go func() {
		var unused unix.Statfs_t // statfs, unlike stat, is never answered from a cache
		answer <- unix.Statfs(point, &unused)
	}()
	select {
	case err := <-answer:
		if errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED) {
			return Dead
		}
		return Serving
	case <-time.After(answerTimeout):
		return Stalled
	}
}

// IsDead reports whether the daemon of the mount at point is gone.
func IsDead(point string) bool { return StateOf(point) == Dead }

// splitPoint returns the absolute folder that holds point, and its name there.
func splitPoint(point string) (parent, name string, err error) {
	absolute, err := source.Absolute(point)
	// To follow a final "." the kernel would ask the mount, whose daemon may be dead.
	for strings.HasSuffix(absolute, "/") || strings.HasSuffix(absolute, "/.") {
		absolute = absolute[:len(absolute)-1]
	}
	parent, name = filepath.Split(absolute)
	return cmp.Or(parent, "/"), name, err
}

// resolvePoint returns a mount point, which need not exist yet, as the mount table spells it.
func resolvePoint(point string) (string, error) {
	parent, name, err := splitPoint(point)
	if err != nil {
		return "", err
	}
	if resolved, err := realPath(parent + name); err == nil {
		return resolved, nil
	}
	parent, err = realPath(parent)
	return filepath.Join(parent, name), err
}

// mountedAt resolves point, and reports whether a modelfs mount is there.
func mountedAt(point string) (mounttable.Mount, bool, error) {
	resolved, err := resolvePoint(point)
	if err != nil {
		return mounttable.Mount{}, false, err
	}
	mounts, err := mounttable.List()
	for _, mount := range mounts {
		if mount.Point == resolved {
			return mount, true, nil
		}
	}
	return mounttable.Mount{Point: resolved}, false, err
}

// Unmount removes the modelfs mount at point, also one whose daemon is dead. If lazy, a busy mount
// disappears at once and is served until its last user leaves; otherwise it gives [ErrBusy].
func Unmount(point string, lazy bool) error {
	mount, ok, err := mountedAt(point)
	if err != nil {
		return err
	}
	if !ok {
		return fmt.Errorf("%s is not a modelfs mount; modelfs mount lists them", point)
	}
	err = detach(mount.Point, lazy)
	if errors.Is(err, unix.EBUSY) {
		err = busy(mount.Point)
		if IsDead(mount.Point) { // its users get nothing but errors
			err = detach(mount.Point, true)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot unmount %s: %w", point, err)
	}
	return nil
}

// busy returns [ErrBusy] with the processes that are to blame, as far as they can be seen.
func busy(point string) error {
	const maxNamed = 5
	users := mounttable.Users(point)
	if len(users) == 0 {
		return ErrBusy
	}
	if len(users) > maxNamed {
		users = append(users[:maxNamed], fmt.Sprintf("and %d more", len(users)-maxNamed))
	}
	return fmt.Errorf("%w: it is in use by %s", ErrBusy, strings.Join(users, ", "))
}

// PreparePoint makes point an empty directory to mount on, and returns its absolute path without
// links. It creates the directory if need be, and clears a dead daemon's mount from it.
// Other processes that prepare the same point wait until release is called, after mounting.
func PreparePoint(point string) (resolved string, release func(), _ error) {
	parent, _, err := splitPoint(point)
	if err == nil {
		err = os.MkdirAll(parent, 0o777)
	}
	if err == nil {
		resolved, err = resolvePoint(point)
	}
	if err != nil {
		return "", nil, err
	}
	for {
		release = claimPoint(resolved)
		mount, occupied, err := mountedAt(point)
		if err == nil && mount.Point != resolved { // it leads elsewhere by now, where others may be at work
			release()
			resolved = mount.Point
			continue
		}
		if err == nil {
			err = clearPoint(point, mount, occupied)
		}
		if err != nil {
			release()
			return "", nil, err
		}
		return resolved, release, nil
	}
}

// clearPoint makes an empty directory of what [mountedAt] has found at point.
func clearPoint(point string, mount mounttable.Mount, occupied bool) (err error) {
	switch {
	case !occupied:
		err = os.MkdirAll(mount.Point, 0o777)
	case IsDead(mount.Point):
		err = Unmount(mount.Point, true)
	default:
		err = fmt.Errorf("%s is already mounted on %s; run modelfs umount on it first", mount.Source, point)
	}
	if err != nil {
		return err
	}
	return requireEmpty(mount.Point)
}

func requireEmpty(point string) error {
	dir, err := os.Open(point)
	if err != nil {
		return err
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return cmp.Or(err, fmt.Errorf("the mount point %s is not empty; choose an empty or a new directory", point))
}
