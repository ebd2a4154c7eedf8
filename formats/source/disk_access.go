//go:build linux || darwin

package source

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"modelfs/internal/acl"
)

// Access returns who can read every one of paths, counting each folder on the way to them.
// It errs towards refusing: whatever mode bits do not settle is for this process's user alone.
func (d *Disk) Access(paths ...string) Access { return d.access(paths, nil) }

// Access returns who can read main and all the other files of the set, as [Disk.Access] does.
// Files of any storage but a [Disk] or [Anywhere] are private.
func (s *Set) Access(main string) Access {
	storage, ok := s.storage.(Anywhere)
	if disk, isDisk := s.storage.(*Disk); isDisk {
		storage.Disk = disk
	} else if !ok {
		return privateAccess()
	}
	disk := storage.Disk
	paths, seen := []string{main}, s.stamps()
	for path, stamp := range seen {
		if stamp.Version != nil {
			paths = append(paths, path)
		}
	}
	access := storage.access(paths, seen)
	for _, origin := range s.included() {
		access = access.and(origin.Access)
		// It may have been closed since. A file that has taken its place says nothing about its text.
		if now, _ := disk.Stat(origin.Path); statusOf(now).inode == (inode{origin.Device, origin.Inode}) {
			access = access.and(disk.Access(origin.Path))
		}
	}
	return access
}

// Readers returns who may read a copy of the files that the set has opened. As with cp, only their
// own permissions count, and not their folders'.
func (s *Set) Readers() Access {
	readers := OwnAccess()
	for _, file := range s.copied() {
		readers = readers.and(file.Readers)
	}
	return readers
}

// Restricted returns, in order, the paths of the files that keep somebody out of [Set.Readers].
func (s *Set) Restricted() (paths []string) {
	for _, file := range s.copied() {
		if !file.Readers.Others {
			paths = append(paths, file.Path)
		}
	}
	slices.Sort(paths)
	return paths
}

// copied returns the path and the readers of each file that a copy is made from.
func (s *Set) copied() (files []Origin) {
	for path, stamp := range s.stamps() {
		if _, opened := s.opens.Load(path); opened {
			files = append(files, Origin{Path: path, Readers: readersOf(path, stamp)})
		}
	}
	return append(files, s.included()...)
}

func readersOf(path string, stamp Stamp) Access {
	readers, file := OwnAccess(), requirement{statusOf(stamp), readBit}
	if file.is(unix.S_IFREG) {
		readers.GID = file.gid
		readers.Group = file.grants(groupShift) && !acl.Denies(path)
		readers.Others = readers.Group && file.grants(othersShift)
	}
	return readers
}

func (s *Set) included() []Origin {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.origins
}

// OriginOf notes who can read a file that was opened by its path.
func OriginOf(file *os.File) Origin {
	found, _ := fstat(int(file.Fd())) // after a failure the path leads to another file, which is private
	path, _ := Absolute(file.Name())
	stamp := found.stamp()
	return Origin{
		Path: path, Device: found.device, Inode: found.number,
		Access:  new(Disk).access([]string{path}, map[string]Stamp{path: stamp}),
		Readers: readersOf(path, stamp),
	}
}

// A requirement is the permission bits that one file or folder must grant.
type requirement struct {
	status
	bits uint32
}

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
