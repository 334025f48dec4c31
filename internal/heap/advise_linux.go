package heap

import "golang.org/x/sys/unix"

// adviseHugePages does nothing where the system has turned them off.
func adviseHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
