package mounttable

import "golang.org/x/sys/unix"

// IDAt returns the mount that holds path, without asking its file system anything.
func IDAt(path string) (ID, error) {
	const wanted = unix.STATX_MNT_ID | unix.STATX_MNT_ID_UNIQUE // the kernel gives the best that it has
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, wanted, &st)
	return ID{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Mnt_id}, err
}
