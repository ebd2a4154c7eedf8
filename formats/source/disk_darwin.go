package source

import "golang.org/x/sys/unix"

// DeviceOf returns the device that holds path.
func DeviceOf(path string) (uint64, error) {
	found, err := statusAt(path, unix.AT_SYMLINK_NOFOLLOW)
	return found.device, err
}

func mountAt(path string) (mountID, error) {
	device, err := DeviceOf(path)
	return mountID{device: device}, err
}

// isLocal reports whether a page fault on the file waits for nothing slower than a disk.
func isLocal(fd int) bool {
	var st unix.Statfs_t
	return unix.Fstatfs(fd, &st) == nil && st.Flags&unix.MNT_LOCAL != 0
}

// modeIsIncomplete is always true: the access lists of macOS cannot be read without cgo.
func modeIsIncomplete(string) bool { return true }

// leadsThrough is false, since [modeIsIncomplete] leaves everything private anyway.
func leadsThrough(string, map[string]requirement) bool { return false }

// holesByExtents is false: macOS does not show a file's extents.
func holesByExtents(int, int64, int64) (holes int64, ok bool) { return 0, false }
