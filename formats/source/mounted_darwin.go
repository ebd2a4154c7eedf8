package source

import "golang.org/x/sys/unix"

// stopKernelReadAhead keeps the reads of a descriptor in order, and inside their range.
func stopKernelReadAhead(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_RDAHEAD, 0) }
