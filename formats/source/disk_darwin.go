package source

import "golang.org/x/sys/unix"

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
