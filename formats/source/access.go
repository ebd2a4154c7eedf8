package source

import (
	"io/fs"
	"os"
)

// Access is an owner, a group and permission bits that let in nobody whom some sources keep out.
type Access struct {
	UID, GID uint32
	// Group and Others say who may read besides the owner. Others implies Group.
	Group, Others bool
}

// OwnAccess lets everybody read what belongs to this process's user.
func OwnAccess() Access {
	access := privateAccess()
	access.Group, access.Others = true, true
	return access
}

// privateAccess lets in this process's user alone.
func privateAccess() Access { return Access{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())} }

// Perm returns the bits of a file or, with search, of a folder. The owner's write bit is set so
// that copies come out writable; the mount itself is read-only.
func (a Access) Perm(search bool) fs.FileMode {
	each := fs.FileMode(readBit)
	if search {
		each |= searchBit
	}
	perm := (each | writeBit) << ownerShift
	if a.Group {
		perm |= each << groupShift
	}
	if a.Others {
		perm |= each << othersShift
	}
	return perm
}

// The permission bits of a class of users, and each class's place in a mode.
const (
	readBit, writeBit, searchBit        = 0o4, 0o2, 0o1
	ownerShift, groupShift, othersShift = 6, 3, 0
)

// and lets in only those whom both let in.
func (a Access) and(b Access) Access {
	switch {
	case b.Others:
		return a
	case a.Others:
		return b
	case a.UID != b.UID:
		a.UID = privateAccess().UID
	}
	a.Group = a.Group && b.Group && a.GID == b.GID
	return a
}

// An Origin is a file whose text was copied into a model, such as a chat template.
// The zero Origin is no file.
type Origin struct {
	Path          string
	Device, Inode uint64
	// Access and Readers are the file's part in [Set.Access] and [Set.Readers] at the time of the copy.
	Access, Readers Access
}

// Include makes a file's permissions count for [Set.Access] and [Set.Readers].
func (s *Set) Include(origin Origin) {
	if origin == (Origin{}) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.origins = append(s.origins, origin)
}
