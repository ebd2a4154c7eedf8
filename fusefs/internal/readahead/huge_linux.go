package readahead

import "golang.org/x/sys/unix"

func adviseHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) } // small pages work too
