package source

import (
	"io/fs"
	"os"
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

// Access returns who can read every one of paths, counting each folder on the way to them.
// It errs towards refusing: whatever mode bits do not settle is for this process's user alone.
func (d *Disk) Access(paths ...string) Access { return d.access(paths, nil) }

// access also refuses when a path has ceased to lead to the file that was opened through it.
func (d *Disk) access(paths []string, opened map[string]consulted) Access {
	const read, search = 0o4, 0o1
	type step struct {
		Stamp
		need uint32
	}
	steps := map[string]step{}
	private := Access{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	var first Stamp
	for i, path := range paths {
		resolved, stamp, err := d.walk(path, func(folder string, stamp Stamp) {
			steps[folder] = step{stamp, steps[folder].need | search}
		})
		if err != nil || opened != nil && opened[path].stamp != stamp {
			return private
		}
		need := uint32(read)
		if stamp.IsDir() {
			need |= search
		}
		steps[resolved] = step{stamp, need}
		// The walk went by path, so a folder swapped for a link behind it could have led it elsewhere.
		if !descends(resolved, func(path string, found Stamp) bool { return found.SameFile(steps[path].Stamp) }) {
			return private
		}
		if i == 0 {
			first = stamp
		}
	}
	if len(steps) == 0 {
		return private
	}
	owner, group, others := true, true, true
	for path, s := range steps {
		grants := func(shift int) bool { return s.Mode>>shift&s.need == s.need }
		plain := !modeIsIncomplete(path)
		everyone := plain && grants(3) && grants(0)
		owner = owner && (everyone || s.UID == first.UID && grants(6) && plain)
		group = group && (everyone || s.GID == first.GID && grants(3) && plain)
		others = others && everyone
	}
	access := Access{UID: private.UID, GID: first.GID, Group: group, Others: others}
	if private.UID == 0 && owner { // root needs no bits, so the owner's can go to the source's owner
		access.UID = first.UID
	}
	return access
}
