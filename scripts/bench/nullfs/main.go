//go:build linux

// Nullfs is the yardstick for the mount: a go-fuse file system that zeroes each reply and does
// nothing else, so its speed is that of the transport.
//
//	nullfs direct|cache DIR < sizes.json
//
// The input maps file names to sizes. It prints a line once it is mounted, and ends on umount.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

const maxRead = 1 << 20

type file struct {
	fs.Inode
	size      int64
	openFlags uint32
}

var (
	_ fs.NodeGetattrer = (*file)(nil)
	_ fs.NodeOpener    = (*file)(nil)
	_ fs.NodeReader    = (*file)(nil)
)

func (f *file) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	out.Size, out.Blocks, out.Blksize, out.Nlink = uint64(f.size), uint64(f.size+511)/512, maxRead, 1
	return 0
}

func (f *file) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, f.openFlags, 0
}

func (f *file) Read(_ context.Context, _ fs.FileHandle, reply []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	reply = reply[:max(min(int64(len(reply)), f.size-off), 0)]
	clear(reply)
	return fuse.ReadResultData(reply), 0
}

func main() {
	var sizes map[string]int64
	if len(os.Args) != 3 || json.NewDecoder(os.Stdin).Decode(&sizes) != nil {
		log.Fatal("usage: nullfs direct|cache DIR < sizes.json")
	}
	flags := uint32(fuse.FOPEN_NOFLUSH | fuse.FOPEN_KEEP_CACHE)
	if os.Args[1] == "direct" {
		flags |= fuse.FOPEN_DIRECT_IO
	}
	root := new(fs.Inode)
	server, err := fs.Mount(os.Args[2], root, &fs.Options{
		EntryTimeout: new(time.Hour),
		AttrTimeout:  new(time.Hour),
		OnAdd: func(ctx context.Context) {
			for name, size := range sizes {
				child := root.NewPersistentInode(ctx, &file{size: size, openFlags: flags}, fs.StableAttr{})
				root.AddChild(name, child, false)
			}
		},
		MountOptions: fuse.MountOptions{
			Name: "nullfs", DirectMount: true, MaxWrite: maxRead, DisableSplice: true, DisableXAttrs: true,
			ExtraCapabilities: fuse.CAP_DIRECT_IO_ALLOW_MMAP,
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("mounted")
	server.Wait()
}
