package device

import "github.com/hanwen/go-fuse/v2/fuse"

// Mount mounts files on point. The caller must call serve, which returns when the mount is gone.
func Mount(files fuse.RawFileSystem, point string, options *fuse.MountOptions) (_ *fuse.Server, serve func(), _ error) {
	server, err := fuse.NewServer(files, point, options)
	return server, server.Serve, err
}
