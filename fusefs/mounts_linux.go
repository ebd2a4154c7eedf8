package fusefs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// claimTimeout is how long to wait for another process that is mounting on the same point.
// Any user can take the name, so whoever keeps it longer may delay a mount but not prevent it.
const claimTimeout = 10 * time.Second

// claimPoint keeps other processes from mounting on point, which the kernel would let them do on top
// of ours. The claim is the name of an abstract socket that nobody listens on: all users share it,
// it ends with its process, and unlike a lock on the folder it is not one that the caller may hold.
func claimPoint(point string) (release func()) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return func() {} // a sandbox without sockets may still mount
	}
	release = sync.OnceFunc(func() { unix.Close(fd) })
	namespace, _ := os.Readlink("/proc/self/ns/mnt")
	name := &unix.SockaddrUnix{Name: fmt.Sprintf("@modelfs/%x", sha256.Sum256([]byte(namespace+point)))}
	for start := time.Now(); errors.Is(unix.Bind(fd, name), unix.EADDRINUSE); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > claimTimeout {
			break
		}
	}
	return release
}
