package device

import "github.com/hanwen/go-fuse/v2/fuse"

// Mount mounts files on point. The caller must call serve, which returns when the mount is gone.
func Mount(files fuse.RawFileSystem, point string, options *fuse.MountOptions) (_ *fuse.Server, serve func(), _ error) {
	server, err := fuse.NewServer(files, point, options)
	return server, server.Serve, err
}

// FillsCache reports whether a read is known to be for the page cache, which macFUSE does not say.
func FillsCache(*fuse.ReadIn) bool { return false }
