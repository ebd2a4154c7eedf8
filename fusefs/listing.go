package fusefs

import (
	"cmp"
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/fusefs/tree"
)

// dots is how many entries come before a directory's own: "." and "..".
const dots = 2

// A listing is one open directory.
type listing struct {
	// entries are listed anew by each read from the start.
	entries atomic.Pointer[[]tree.Entry]
	// lookupsBefore is the file system's count when the directory was opened.
	lookupsBefore uint64
}

func (f *fileSystem) OpenDir(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	out.Fh = f.listings.add(&listing{lookupsBefore: f.lookups.Load()})
	return fuse.OK
}

func (f *fileSystem) ReleaseDir(in *fuse.ReleaseIn) { f.listings.remove(in.Fh) }

func (f *fileSystem) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return f.list(in, out.AddDirEntry)
}

// ReadDirPlus sends attributes with the names that have them at hand, which saves ls -l a request
// for each. Those of the others stay zero, and the kernel looks them up if anybody asks.
func (f *fileSystem) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	n, shown := f.inodes.get(in.NodeId)
	lookupsBefore := f.listings.get(in.Fh).lookupsBefore
	var names []string
	var places []*fuse.EntryOut
	status := f.list(in, func(entry fuse.DirEntry) bool {
		place := out.AddDirLookupEntry(entry)
		if place != nil && entry.Off > dots {
			names, places = append(names, entry.Name), append(places, place)
		}
		return place != nil
	})
	// Past the limit, files would push one another out. That pays only if somebody looks at them.
	wanted := in.Offset < uint64(f.inodes.limit*7/8) || f.lookups.Load() > lookupsBefore
	if dir, ok := shown.(tree.Glancer); ok && wanted && len(names) > 0 {
		for i, found := range dir.Glance(names) {
			f.enter(n, names[i], found, places[i])
		}
	}
	return status
}

// list offers the entries from the request's offset on, until add has no more room.
func (f *fileSystem) list(in *fuse.ReadIn, add func(fuse.DirEntry) bool) fuse.Status {
	n, shown := f.inodes.get(in.NodeId)
	opened := f.listings.get(in.Fh)
	if in.Offset == 0 || opened.entries.Load() == nil {
		listed, err := shown.(tree.Dir).List()
		if err != nil {
			return f.status(n, "", err)
		}
		opened.entries.Store(&listed)
	}
	listed, number := *opened.entries.Load(), n.number()
	for i := in.Offset; i < uint64(dots+len(listed)); i++ {
		entry := fuse.DirEntry{Off: i + 1, Mode: fuse.S_IFDIR}
		switch i {
		case 0:
			entry.Name, entry.Ino = ".", number
		case 1:
			entry.Name, entry.Ino = "..", cmp.Or(n.parent, n).number()
		default:
			own := listed[i-dots]
			entry.Name, entry.Ino, entry.Mode = own.Name, childNumber(number, own.Name), typeBits(own.Type)
		}
		if !add(entry) {
			break
		}
	}
	return fuse.OK
}
