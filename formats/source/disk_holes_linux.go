package source

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/fs.h and linux/fiemap.h.
const (
	fsIocFiemap           = 0xc020660b
	fiemapFlagSync        = 0x1
	fiemapExtentUnwritten = 0x800
)

// A fiemap is the kernel's struct of that name, with room for its answer.
type fiemap struct {
	start, length           uint64
	flags, found, wanted, _ uint32
	extents                 [32]struct {
		logical, _, length uint64
		_                  [2]uint64
		flags              uint32
		_                  [3]uint32
	}
}

// holesByExtents is false on a file system that does not show its extents.
func holesByExtents(fd int, off, end int64) (holes int64, ok bool) {
	holes, ok = unwritten(fd, off, end, 0)
	if holes > 0 { // an extent stays unwritten while its data is only in the page cache
		return unwritten(fd, off, end, fiemapFlagSync)
	}
	return holes, ok
}

func unwritten(fd int, off, end int64, flags uint32) (bytes int64, ok bool) {
	bytes = end - off
	for off < end {
		request := fiemap{start: uint64(off), length: uint64(end - off), flags: flags}
		request.wanted = uint32(len(request.extents))
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), fsIocFiemap, uintptr(unsafe.Pointer(&request)))
		if errno != 0 {
			return 0, false
		}
		for _, extent := range request.extents[:request.found] {
			from := max(off, int64(extent.logical))
			off = min(end, int64(extent.logical+extent.length))
			if extent.flags&fiemapExtentUnwritten == 0 {
				bytes -= off - from
			}
		}
		if request.found < request.wanted {
			break
		}
	}
	return bytes, true
}
