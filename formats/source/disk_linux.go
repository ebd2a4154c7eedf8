package source

import (
	"errors"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"modelfs/internal/acl"
)

const zfsSuperMagic = 0x2fc12fc1

// fileSystemOf returns the magic number of the file's file system, or 0.
func fileSystemOf(fd int) uint32 {
	var st unix.Statfs_t
	_ = unix.Fstatfs(fd, &st)
	return uint32(st.Type)
}

// isLocal reports whether a page fault on the file waits for nothing slower than a disk.
func isLocal(fd int) bool {
	switch fileSystemOf(fd) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsSuperMagic:
		return true
	}
	return false
}

// modeIsIncomplete reports whether more than the mode bits decides who may use path.
func modeIsIncomplete(path string) bool {
	_, err := unix.Getxattr(path, "system.nfs4_acl", nil)
	if acl.At(path) || !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP) {
		return true
	}
	// A FUSE file system may admit only the user who mounted it, whatever its modes say.
	var st unix.Statfs_t
	return unix.Statfs(path, &st) != nil || st.Type == unix.FUSE_SUPER_MAGIC
}

// leadsThrough reports whether an absolute path leads through the expected files and no link.
// A walk by path could have been led elsewhere by a folder that was swapped for a link behind it,
// so this opens each component from the descriptor of the one before.
func leadsThrough(path string, expected map[string]requirement) bool {
	fd, here := unix.AT_FDCWD, ""
	defer func() { unix.Close(fd) }()
	for _, name := range append([]string{"/"}, strings.FieldsFunc(path, func(r rune) bool { return r == '/' })...) {
		next, _ := unix.Openat(fd, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0) // on failure, Fstat fails
		unix.Close(fd)
		fd, here = next, filepath.Join(here, name)
		if found, err := fstat(fd); err != nil || found.inode != expected[here].inode {
			return false
		}
	}
	return true
}
