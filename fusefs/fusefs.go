// Package fusefs serves a [tree.Dir] through FUSE. It knows no format, type or view.
//
// The mount is read-only. Each version of a file is an inode of its own, so the kernel's cached
// pages are never wrong and never need invalidating; only names expire. A read fills the whole
// reply or fails with EIO, because to the kernel a short reply is the end of the file.
//
// The process that serves a mount must not use it, nor start children after mounting.
package fusefs

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/fusefs/internal/device"
	"modelfs/fusefs/tree"
	"modelfs/internal/mounttable"
)

const (
	// blockSize is st_blksize, which cat, cp and cmp take as the size of their reads.
	blockSize = 1 << 20
	// nameTimeout is how long the kernel trusts a lookup. With the catalog's own delay, a changed
	// source shows within a second.
	nameTimeout = 500 * time.Millisecond
	// maxBackground is how many read-aheads the kernel may have under way in the whole mount. Those
	// of a stalled source keep their places, and once all are taken no page fault is served.
	maxBackground = 4096
)

// Options configure a mount.
type Options struct {
	// Source is what the mount table shows as mounted.
	Source string
	// AllowOther admits other users, as far as the nodes' permissions do.
	AllowOther bool
	// IO chooses between direct I/O and the page cache.
	IO IOMode
	// Log receives the cause of each EIO. It is the standard logger if nil.
	Log *log.Logger
	// MaxFiles, if not zero, is how many names the kernel may keep in mind, at about 400 bytes
	// of our heap each. Left alone it forgets them only when memory runs short.
	MaxFiles int
}

// A Server serves one mount.
type Server struct {
	point  string
	device uint64
	fuse   *fuse.Server
}

func newFileSystem(point string, root tree.Dir, options Options) *fileSystem {
	f := &fileSystem{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		point:         point,
		shared:        options.AllowOther,
		log:           cmp.Or(options.Log, log.Default()),
		policy:        newIOPolicy(cmp.Or(options.IO, IOAuto)),
		retries:       retries{byThread: map[uint32]*retry{}},
	}
	f.inodes = newInodeTable(root, cmp.Or(options.MaxFiles, defaultMaxFiles), f.dropName)
	return f
}

// Mount mounts root on the empty directory point, and returns once the mount works.
func Mount(point string, root tree.Dir, options Options) (*Server, error) {
	files := newFileSystem(point, root, options)
	settings := &fuse.MountOptions{
		Name:                mounttable.Subtype,
		FsName:              options.Source,
		Options:             []string{"ro", "default_permissions"},
		AllowOther:          options.AllowOther,
		Logger:              files.log,
		MaxWrite:            device.MaxRead,
		MaxBackground:       maxBackground,
		CongestionThreshold: maxBackground,
		// go-fuse splices only from descriptors, and trying it costs a pipe for each reply.
		DisableSplice:            true,
		DisableXAttrs:            true,
		ExplicitDataCacheControl: true,
	}
	adaptToPlatform(settings)
	server, serve, err := device.Mount(files, point, settings)
	if err != nil {
		return nil, fmt.Errorf("cannot mount on %s: %w", point, explainMountFailure(err))
	}
	s := &Server{point: point, fuse: server}
	go serve()
	err = s.fuse.WaitMount()
	if err == nil {
		s.device, err = mounttable.DeviceOf(point)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the mount on %s does not answer: %w", point, err), Unmount(point, true))
	}
	widenReadahead(s.device)
	return s, nil
}

// Wait returns when the mount is gone and its last user has left.
func (s *Server) Wait() { s.fuse.Wait() }

// Detach unmounts lazily. It does nothing if this mount has already left its place, where another
// may be by now.
func (s *Server) Detach() error {
	if device, err := mounttable.DeviceOf(s.point); err != nil || device != s.device {
		return nil
	}
	return detach(s.point, true)
}
