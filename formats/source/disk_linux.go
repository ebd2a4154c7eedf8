package source

import (
	"errors"

	"golang.org/x/sys/unix"
)

// DeviceOf returns the device that holds path, without asking its file system anything.
func DeviceOf(path string) (uint64, error) {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, 0, &st)
	return unix.Mkdev(st.Dev_major, st.Dev_minor), err
}

const zfsSuperMagic = 0x2fc12fc1

// isLocal reports whether a page fault on the file waits for nothing slower than a disk.
func isLocal(fd int) bool {
	var st unix.Statfs_t
	if unix.Fstatfs(fd, &st) != nil {
		return false
	}
	switch uint32(st.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsSuperMagic:
		return true
	}
	return false
}

// modeIsIncomplete reports whether more than the mode bits decides who may use path.
func modeIsIncomplete(path string) bool {
	for _, list := range []string{"system.posix_acl_access", "system.nfs4_acl"} {
		if _, err := unix.Getxattr(path, list, nil); !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP) {
			return true
		}
	}
	// A FUSE file system may admit only the user who mounted it, whatever its modes say.
	var st unix.Statfs_t
	return unix.Statfs(path, &st) != nil || st.Type == unix.FUSE_SUPER_MAGIC
}
