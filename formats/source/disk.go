package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxLinks is Linux's own limit on the symbolic links in one path.
const maxLinks = 40

var errFenced = errors.New("leads back into the mount")

// A Disk is the local file system as one process sees it. The zero value is ready to use.
type Disk struct {
	fence atomic.Uint64
}

// Fence keeps the disk from entering the file system mounted at point, through links and bind
// mounts too. A daemon that looked into its own mount would wait for itself.
func (d *Disk) Fence(point string) error {
	device, err := DeviceOf(point)
	d.fence.Store(device)
	return err
}

// A Stamp identifies one version of a file. The zero Stamp stands for an absent file.
type Stamp struct {
	Device, Inode uint64
	Size          int64
	Mode          uint32
	UID, GID      uint32

	links        uint64
	mtime, ctime int64
}

func stampOf(st *unix.Stat_t) Stamp {
	//nolint:unconvert // the fields' types differ between platforms
	return Stamp{
		Device: uint64(st.Dev), Inode: st.Ino, Size: st.Size, Mode: uint32(st.Mode), UID: st.Uid, GID: st.Gid,
		links: uint64(st.Nlink), mtime: st.Mtim.Nano(), ctime: st.Ctim.Nano(),
	}
}

// IsDir reports whether the file is a folder.
func (s Stamp) IsDir() bool { return s.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsRegular reports whether the file is an ordinary one: no folder, pipe, socket or device.
func (s Stamp) IsRegular() bool { return s.Mode&unix.S_IFMT == unix.S_IFREG }

// ModTime returns the time of the last write.
func (s Stamp) ModTime() time.Time { return time.Unix(0, s.mtime) }

// SameFile reports whether two stamps are of one file, in whatever version.
func (s Stamp) SameFile(other Stamp) bool { return s.Device == other.Device && s.Inode == other.Inode }

// Stat returns the stamp of the file at path, following links.
func (d *Disk) Stat(path string) (Stamp, error) {
	_, stamp, err := d.Resolve(path)
	return stamp, err
}

// Resolve is [Disk.Stat] that also returns the absolute path without links.
func (d *Disk) Resolve(path string) (string, Stamp, error) {
	resolved, stamp, err := d.walk(path, func(string, Stamp) {})
	// The links in /dev/fd lead to pipes and deleted files that their text does not name.
	var st unix.Stat_t
	if errors.Is(err, fs.ErrNotExist) && strings.HasPrefix(path, "/dev/") && unix.Stat(path, &st) == nil {
		return path, stampOf(&st), nil
	}
	return resolved, stamp, err
}

// ReadDir is [os.ReadDir] that stops at the fence.
func (d *Disk) ReadDir(path string) ([]fs.DirEntry, error) {
	if _, err := d.Stat(path); err != nil {
		return nil, err
	}
	return os.ReadDir(path)
}

// Absolute returns a path that leads to the same place from any working directory. Unlike
// [filepath.Abs] it keeps "..", which after a link is not the folder that the text suggests, and
// it asks nothing of the working directory, which may be on a dead mount.
func Absolute(path string) (string, error) {
	switch {
	case path == "":
		return "", errors.New("a path is empty; write . for the working directory")
	case filepath.IsAbs(path):
		return path, nil
	}
	cwd, err := syscall.Getwd()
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
func (d *Disk) walk(path string, searched func(folder string, stamp Stamp)) (string, Stamp, error) {
	rest := path
	if !filepath.IsAbs(path) {
		cwd, err := syscall.Getwd()
		if err != nil {
			return "", Stamp{}, &fs.PathError{Op: "stat", Path: path, Err: err}
		}
		rest = cwd + "/" + path
	}
	here, links := "/", 0
	stamp, err := d.lstat(here)
	for err == nil && rest != "" {
		var name string
		if name, rest, _ = strings.Cut(rest, "/"); name == "" {
			continue
		}
		if !stamp.IsDir() {
			err = syscall.ENOTDIR
			break
		}
		searched(here, stamp)
		next := filepath.Join(here, name)
		var found Stamp
		if found, err = d.lstat(next); found.Mode&unix.S_IFMT != unix.S_IFLNK {
			here, stamp = next, found
			continue
		}
		var target string
		if links++; links > maxLinks {
			err = syscall.ELOOP
		} else if target, err = os.Readlink(next); filepath.IsAbs(target) {
			here = "/"
			stamp, err = d.lstat(here)
		}
		rest = target + "/" + rest
	}
	if err != nil {
		return "", Stamp{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return here, stamp, nil
}

func (d *Disk) lstat(path string) (Stamp, error) {
	if fence := d.fence.Load(); fence != 0 {
		if device, err := DeviceOf(path); err == nil && device == fence {
			return Stamp{}, errFenced
		}
	}
	var st unix.Stat_t
	err := uninterrupted(func() error { return unix.Lstat(path, &st) })
	return stampOf(&st), err
}

// uninterrupted retries a call that the runtime's own signals cut short, as they can on FUSE and NFS.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
