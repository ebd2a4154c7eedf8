package device

import (
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// Path is the device's name.
const Path = "/dev/fuse"

// mounting is held while a mount opens the device, so that the new descriptor is known to be its own.
var mounting sync.Mutex

// Mount mounts files on point. The caller must call serve, which returns when the mount is gone.
// The results of files.Read must have a Slices method, as those of [fuse.ReadResultVector] do.
func Mount(files fuse.RawFileSystem, point string, options *fuse.MountOptions) (_ *fuse.Server, serve func(), _ error) {
	mounting.Lock()
	defer mounting.Unlock()
	before := descriptors() // go-fuse does not tell its own
	server, err := fuse.NewServer(files, point, options)
	if err != nil {
		return nil, nil, err
	}
	opened := slices.DeleteFunc(descriptors(), func(fd int) bool { return slices.Contains(before, fd) })
	return server, func() {
		if len(opened) == 1 { // there is none without /proc
			newLoop(opened[0], files, options).run()
		}
		server.Serve() // finds the mount gone, and closes the device
	}, nil
}

// descriptors returns those that this process has of the device.
func descriptors() (found []int) {
	const folder = "/proc/self/fd/"
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if target, _ := os.Readlink(folder + entry.Name()); target == Path {
			fd, _ := strconv.Atoi(entry.Name())
			found = append(found, fd)
		}
	}
	return found
}
