package fusefs

import (
	"cmp"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/fusefs/tree"
)

const (
	// dots is how many entries come before a directory's own: "." and "..".
	dots = 2
	// fewNames cost the kernel and us too little to ask whether anybody wants their attributes.
	fewNames = 4096
	// interestTime is how long listings carry attributes after somebody has looked a file up. They
	// leave nothing to look up, so only a listing without them shows whether the interest lasts.
	interestTime = time.Second
	// walkTime is what a walker needs for each name between listing it and looking at it.
	walkTime = 15 * time.Microsecond
)

// A listing is one open directory.
type listing struct {
	// entries are listed anew by each read from the start.
	entries atomic.Pointer[[]tree.Entry]
	// byWalker says that it was opened as du and find do, which list before they look at any file.
	byWalker bool
}

func (f *fileSystem) OpenDir(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	out.Fh = f.listings.add(&listing{byWalker: in.Flags&syscall.O_NOFOLLOW != 0})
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
	var names []string
	var places []*fuse.EntryOut
	status := f.list(in, func(entry fuse.DirEntry) bool {
		place := out.AddDirLookupEntry(entry)
		if place != nil && entry.Off > dots {
			names, places = append(names, entry.Name), append(places, place)
		}
		return place != nil
	})
	if dir, ok := shown.(tree.Glancer); ok && len(names) > 0 && f.wantsAttributes(in) {
		timeout := f.timeoutIn(f.listings.get(in.Fh))
		for i, found := range dir.Glance(names) {
			f.enter(n, names[i], found, timeout, places[i])
		}
	}
	return status
}

// wantsAttributes guesses whether the files of a listing will be looked at. Their attributes make
// it four times as slow, and each leaves an inode behind. The kernel's own guess fails for du.
func (f *fileSystem) wantsAttributes(in *fuse.ReadIn) bool {
	if f.inodes.count() < fewNames || time.Since(time.Unix(0, f.fileLookedUp.Load())) < interestTime {
		return true
	}
	// Past the limit, files would push one another out before the walker comes to them.
	opened := f.listings.get(in.Fh)
	return opened.byWalker && len(*opened.entries.Load()) > fewNames && in.Offset < uint64(f.inodes.limit*7/8)
}

// timeoutIn lets the attributes in a walker's listing last until it comes to them: once it has to
// ask again, it is so slow that all the rest expire too. An open checks its version in any case,
// but not its permissions.
func (f *fileSystem) timeoutIn(opened *listing) time.Duration {
	if !opened.byWalker || f.shared {
		return nameTimeout
	}
	return nameTimeout + walkTime*time.Duration(min(len(*opened.entries.Load()), f.inodes.limit, defaultMaxFiles))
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
