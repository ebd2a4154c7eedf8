//go:build linux || darwin

package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// maxLinks is Linux's own limit on the symbolic links in one path.
const maxLinks = 40

// A Disk is the [Storage] of the local file system as one process sees it. It alone has links,
// permissions and a fence. The zero value is ready to use.
type Disk struct {
	fence fence
}

// NewSet returns an empty set of files at URLs, or on a disk without a fence.
func NewSet() *Set { return NewSetOn(Anywhere{new(Disk)}) }

// A status is what stat(2) says of a file. It is the Version of the disk's stamps.
type status struct {
	inode
	size, mtime, ctime int64
	links              uint64
	mode, uid, gid     uint32
}

// An inode identifies a file, in whatever version and under whatever name.
type inode struct{ device, number uint64 }

func statusAt(path string, flags int) (status, error) {
	var st unix.Stat_t
	err := uninterrupted(func() error { return unix.Fstatat(unix.AT_FDCWD, path, &st, flags) })
	return newStatus(&st), err
}

func fstat(fd int) (status, error) {
	var st unix.Stat_t
	err := uninterrupted(func() error { return unix.Fstat(fd, &st) })
	return newStatus(&st), err
}

// uninterrupted retries a call that the runtime's own signals cut short, as they can on FUSE and NFS.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func newStatus(st *unix.Stat_t) status {
	//nolint:unconvert // the fields' types differ between platforms
	return status{
		inode{uint64(st.Dev), st.Ino},
		st.Size, st.Mtim.Nano(), st.Ctim.Nano(),
		uint64(st.Nlink),
		uint32(st.Mode), st.Uid, st.Gid,
	}
}

// statusOf is zero for an absent file, and for one in another storage.
func statusOf(stamp Stamp) status {
	found, _ := stamp.Version.(status)
	return found
}

// Inode identifies a file on the disk between processes too. It is zero for any other stamp.
func (s Stamp) Inode() (device, number uint64) { return statusOf(s).device, statusOf(s).number }

func (s status) is(fileType uint32) bool { return s.mode&unix.S_IFMT == fileType }

func (s status) stamp() Stamp {
	stamp := Stamp{Size: s.size, Modified: time.Unix(0, s.mtime), Version: s}
	if s.is(unix.S_IFDIR) {
		stamp.Type = fs.ModeDir
	} else if !s.is(unix.S_IFREG) {
		stamp.Type = fs.ModeIrregular
	}
	return stamp
}

// Stat implements [Storage].
func (d *Disk) Stat(path string) (Stamp, error) {
	if !d.fence.isUp() { // one call will do, where a walk takes one for each component
		found, err := statusAt(path, 0)
		if err != nil {
			return Stamp{}, storageError(path, &fs.PathError{Op: "stat", Path: path, Err: err})
		}
		return found.stamp(), nil
	}
	_, stamp, err := d.Resolve(path)
	return stamp, err
}

// Resolve is [Disk.Stat] that also returns the absolute path without links.
func (d *Disk) Resolve(path string) (string, Stamp, error) {
	resolved, found, err := d.walk(path, func(string, status) {})
	// The links in /dev/fd lead to pipes and deleted files that their text does not name.
	if errors.Is(err, fs.ErrNotExist) && strings.HasPrefix(path, "/dev/") {
		resolved = path
		found, err = statusAt(path, 0)
	}
	if err != nil {
		return "", Stamp{}, storageError(path, &fs.PathError{Op: "stat", Path: path, Err: err})
	}
	return resolved, found.stamp(), nil
}

// ReadDir implements [Storage].
func (d *Disk) ReadDir(path string) ([]fs.DirEntry, error) {
	if _, err := d.Stat(path); err != nil { // it stops at the fence
		return nil, err
	}
	entries, err := os.ReadDir(path)
	return entries, storageError(path, err)
}

// Holds reports whether the file at path is one of the set's, under whatever name.
func (s *Set) Holds(path string) bool {
	wanted, err := new(Disk).Stat(path)
	for _, stamp := range s.stamps() {
		if err == nil && statusOf(stamp).inode == statusOf(wanted).inode {
			return true
		}
	}
	return false
}

// Absolute returns a path that leads to the same place from any working directory. Unlike
// [filepath.Abs] it keeps "..", which after a link is not the folder that the text suggests, and
// it asks nothing of the working directory, which may be on a dead mount.
func Absolute(path string) (string, error) {
	switch {
	case path == "":
		return "", errors.New("a path is empty; write . for the working directory")
	case filepath.IsAbs(path), IsURL(path):
		return Locate(path), nil
	}
	cwd, err := unix.Getwd()
	if err != nil {
		return "", fmt.Errorf("%s: the working directory: %w", path, err)
	}
	if slices.Contains(strings.Split(path, "/"), "..") {
		return cwd + "/" + path, nil
	}
	return filepath.Join(cwd, path), nil
}

// walk resolves path a component at a time, as the kernel would, stopping short of the fence.
// It reports each folder in which it looks a name up.
func (d *Disk) walk(path string, searched func(folder string, found status)) (string, status, error) {
	if !filepath.IsAbs(path) {
		cwd, err := unix.Getwd()
		if err != nil {
			return "", status{}, err
		}
		path = cwd + "/" + path
	}
	root, err := d.lstat("/")
	here, current, links := "/", root, 0
	for err == nil && path != "" {
		var name string
		name, path, _ = strings.Cut(path, "/")
		if name == "" {
			continue
		}
		if !current.is(unix.S_IFDIR) {
			return "", status{}, unix.ENOTDIR
		}
		searched(here, current)
		next := filepath.Join(here, name)
		var found status
		found, err = d.lstat(next)
		if !found.is(unix.S_IFLNK) {
			here, current = next, found
			continue
		}
		links++
		if links > maxLinks {
			return "", status{}, unix.ELOOP
		}
		var target string
		target, err = os.Readlink(next)
		if filepath.IsAbs(target) {
			here, current = "/", root
		}
		path = target + "/" + path
	}
	return here, current, err
}

func (d *Disk) lstat(path string) (status, error) {
	if d.fence.stops(path) {
		return status{}, ErrFenced
	}
	return statusAt(path, unix.AT_SYMLINK_NOFOLLOW)
}
