package hugepages

import "golang.org/x/sys/unix"

func advise(region []byte) { _ = unix.Madvise(region, unix.MADV_HUGEPAGE) } // small pages work too
