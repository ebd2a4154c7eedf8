package source

import "golang.org/x/sys/unix"

// DeviceOf returns the device that holds path.
func DeviceOf(path string) (uint64, error) {
	var st unix.Stat_t
	err := unix.Lstat(path, &st)
	return stampOf(&st).Device, err
}

// isLocal reports whether a page fault on the file waits for nothing slower than a disk.
func isLocal(fd int) bool {
	var st unix.Statfs_t
	return unix.Fstatfs(fd, &st) == nil && st.Flags&unix.MNT_LOCAL != 0
}

// modeIsIncomplete is always true: the access lists of macOS cannot be read without cgo.
func modeIsIncomplete(string) bool { return true }

// descends is false, since [modeIsIncomplete] leaves everything private anyway.
func descends(string, func(string, Stamp) bool) bool { return false }
