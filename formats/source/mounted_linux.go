package source

import "golang.org/x/sys/unix"

// stopKernelReadAhead keeps the reads of a descriptor in order, and inside their range.
func stopKernelReadAhead(fd int) { _ = unix.Fadvise(fd, 0, 0, unix.FADV_RANDOM) }
