package mounttable

import "golang.org/x/sys/unix"

// IDAt returns the mount that holds path.
func IDAt(path string) (ID, error) {
	var st unix.Stat_t
	err := unix.Lstat(path, &st)
	return ID{Device: uint64(st.Dev)}, err
}
