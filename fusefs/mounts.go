package fusefs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"modelfs/formats/catalog"
	"modelfs/formats/source"
)

const withoutFUSE = "modelfs cat reads the same files without FUSE"

// ErrBusy reports a mount that a process is still using.
var ErrBusy = errors.New("the mount is busy")

// Mounted is one modelfs mount.
type Mounted struct {
	Source, Point string
}

// IsDead reports whether the mount's daemon is gone.
func (m Mounted) IsDead() bool {
	var unused unix.Statfs_t // statfs, unlike stat, is never answered from a cache
	err := unix.Statfs(m.Point, &unused)
	return errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED)
}

// Mounts lists the modelfs mounts, without asking any of them anything.
func Mounts() (mounts []Mounted, err error) {
	all, err := mountinfo.GetMounts(nil)
	for _, m := range all {
		// A later mount on the same point hides an earlier one.
		mounts = slices.DeleteFunc(mounts, func(hidden Mounted) bool { return hidden.Point == m.Mountpoint })
		// macFUSE shows no subtype, so there every FUSE mount counts.
		if m.FSType == catalog.MountType || runtime.GOOS == "darwin" && strings.Contains(m.FSType, "fuse") {
			mounts = append(mounts, Mounted{m.Source, m.Mountpoint})
		}
	}
	return mounts, err
}

// resolvePoint returns a mount point as the mount table spells it. It does not stat the point
// itself, which fails when its daemon is dead and hangs when it is stopped.
func resolvePoint(point string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		parent, name, err := splitPoint(point)
		if err == nil {
			parent, err = filepath.EvalSymlinks(parent)
		}
		if err != nil {
			return "", err
		}
		resolved := filepath.Join(parent, name)
		if point, err = os.Readlink(resolved); err != nil {
			return resolved, nil
		}
		if !filepath.IsAbs(point) {
			point = parent + "/" + point
		}
	}
	return "", fmt.Errorf("%s: %w", point, unix.ELOOP)
}

// splitPoint returns the absolute folder that holds point, and its name there.
func splitPoint(point string) (parent, name string, err error) {
	absolute, err := source.Absolute(point)
	for strings.HasSuffix(absolute, "/") || strings.HasSuffix(absolute, "/.") {
		absolute = absolute[:len(absolute)-1]
	}
	parent, name = filepath.Split(absolute)
	return cmp.Or(parent, "/"), name, err
}

// mountedAt resolves point, and reports whether a modelfs mount is there.
func mountedAt(point string) (Mounted, bool, error) {
	resolved, err := resolvePoint(point)
	if err != nil {
		return Mounted{}, false, err
	}
	mounts, err := Mounts()
	if i := slices.IndexFunc(mounts, func(m Mounted) bool { return m.Point == resolved }); i >= 0 {
		return mounts[i], true, nil
	}
	return Mounted{Point: resolved}, false, err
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
	if err = detach(mount.Point, lazy); errors.Is(err, unix.EBUSY) {
		if err = ErrBusy; mount.IsDead() { // its users get nothing but errors
			err = detach(mount.Point, true)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot unmount %s: %w", point, err)
	}
	return nil
}

// PreparePoint makes point an empty directory to mount on, and returns its absolute path without
// links. It creates the directory if need be, and clears a dead daemon's mount from it.
func PreparePoint(point string) (string, error) {
	parent, _, err := splitPoint(point)
	if err == nil {
		err = os.MkdirAll(parent, 0o777)
	}
	if err != nil {
		return "", err
	}
	mount, occupied, err := mountedAt(point)
	switch {
	case err != nil:
	case !occupied:
		err = os.MkdirAll(mount.Point, 0o777)
	case mount.IsDead():
		err = Unmount(mount.Point, true)
	default:
		err = fmt.Errorf("%s is already mounted on %s; run modelfs umount on it first", mount.Source, point)
	}
	if err != nil {
		return "", err
	}
	dir, err := os.Open(mount.Point)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	if _, err = dir.Readdirnames(1); err == nil {
		return "", fmt.Errorf("the mount point %s is not empty; choose an empty or a new directory", point)
	} else if !errors.Is(err, io.EOF) {
		return "", err
	}
	return mount.Point, nil
}
