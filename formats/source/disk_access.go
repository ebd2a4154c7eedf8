//go:build linux || darwin

package source

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Access is an owner, a group and permission bits that let in nobody whom some sources keep out.
type Access struct {
	UID, GID uint32
	// Group and Others say who may read besides the owner.
	Group, Others bool
}

// OwnAccess lets everybody read what belongs to this process's user.
func OwnAccess() Access {
	return Access{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), Group: true, Others: true}
}

// Perm returns the bits of a file or, with search, of a folder. The owner's write bit is set so
// that copies come out writable; the mount itself is read-only.
func (a Access) Perm(search bool) fs.FileMode {
	each := fs.FileMode(0o4)
	if search {
		each = 0o5
	}
	perm := each<<6 | 0o200
	if a.Group {
		perm |= each << 3
	}
	if a.Others {
		perm |= each
	}
	return perm
}

// privateAccess lets in this process's user alone.
func privateAccess() Access { return Access{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())} }

// Access returns who can read every one of paths, counting each folder on the way to them.
// It errs towards refusing: whatever mode bits do not settle is for this process's user alone.
func (d *Disk) Access(paths ...string) Access { return d.access(paths, nil) }

// Access returns who can read main and all the other files of the set, as [Disk.Access] does.
// Files that are not on the disk are private.
func (s *Set) Access(main string) Access {
	disk, ok := s.storage.(*Disk)
	if !ok {
		return privateAccess()
	}
	paths, seen := []string{main}, s.stamps()
	for path, stamp := range seen {
		if stamp.Version != nil {
			paths = append(paths, path)
		}
	}
	return disk.access(paths, seen)
}

// A requirement is the permission bits that one file or folder must grant.
type requirement struct {
	status
	bits uint32
}

// The permission bits of a class of users, and each class's place in a mode.
const (
	readBit, searchBit                  = 0o4, 0o1
	ownerShift, groupShift, othersShift = 6, 3, 0
)

func (r requirement) grants(shift int) bool { return r.mode>>shift&r.bits == r.bits }

// access also refuses when a path has ceased to lead to the file that was seen there.
func (d *Disk) access(paths []string, seen map[string]Stamp) Access {
	required := map[string]requirement{}
	var first status
	for i, path := range paths {
		resolved, found, err := d.walk(path, func(folder string, found status) {
			required[folder] = requirement{found, required[folder].bits | searchBit}
		})
		if err != nil {
			return privateAccess()
		}
		stamp, wasSeen := seen[path]
		was := statusOf(stamp)
		replaced := was != found
		required[resolved] = requirement{found, readBit}
		if found.is(unix.S_IFDIR) {
			replaced = was.inode != found.inode // its times move with every file that comes or goes
			required[resolved] = requirement{found, readBit | searchBit}
		}
		if wasSeen && replaced || !leadsThrough(resolved, required) {
			return privateAccess()
		}
		if i == 0 {
			first = found
		}
	}
	if len(required) == 0 {
		return privateAccess()
	}
	return admitted(first, required)
}

// admitted returns who meets all the requirements, among the owner and group of first, and others.
func admitted(first status, required map[string]requirement) Access {
	owner, group, others := true, true, true
	for path, r := range required {
		if modeIsIncomplete(path) {
			return privateAccess()
		}
		everyone := r.grants(groupShift) && r.grants(othersShift)
		owner = owner && (everyone || r.uid == first.uid && r.grants(ownerShift))
		group = group && (everyone || r.gid == first.gid && r.grants(groupShift))
		others = others && everyone
	}
	access := Access{UID: uint32(os.Geteuid()), GID: first.gid, Group: group, Others: others}
	if access.UID == 0 && owner { // root needs no bits, so the owner's can go to the source's owner
		access.UID = first.uid
	}
	return access
}
