package atomicfile

import (
	"io/fs"
	"syscall"

	"modelfs/internal/acl"
)

// openNew creates a file that replaces none.
func (f *File) openNew() error {
	if !f.options.Private {
		return f.open(0o666)
	}
	if f.options.Group != nil {
		err := f.open(0o660)
		if err != nil || f.hasGroup(*f.options.Group) && !acl.On(f.handle) {
			return err
		}
		// The folder gave it to others than that group. They may have opened it, so a chmod would not do.
		f.Close()
		f.temporary = ""
	}
	return f.open(0o600)
}

// openLike creates a file that admits those whom old admits or, where that cannot be had, fewer.
// A step fails if the user lacks the right or the file system the feature.
func (f *File) openLike(old fs.FileInfo) error {
	if err := f.open(0o600); err != nil {
		return err
	}
	owners, mode := old.Sys().(*syscall.Stat_t), old.Mode().Perm()
	_ = f.handle.Chown(-1, int(owners.Gid))
	sameGroup := f.hasGroup(owners.Gid)
	switch {
	case !sameGroup && acl.At(f.path), acl.Copy(f.handle, f.path) != nil:
		mode &= 0o700
	case !sameGroup: // users change places between the group and the others
		both := mode >> 3 & mode & 0o7
		mode = mode&0o700 | both<<3 | both
	}
	_ = f.handle.Chmod(mode)
	_ = f.handle.Chown(int(owners.Uid), -1) // last, since the other steps are the owner's to take
	return nil
}

func (f *File) hasGroup(id uint32) bool {
	info, err := f.handle.Stat()
	return err == nil && info.Sys().(*syscall.Stat_t).Gid == id
}
