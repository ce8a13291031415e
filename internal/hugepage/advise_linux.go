package hugepage

import "syscall"

func advise(memory []byte) { _ = syscall.Madvise(memory, syscall.MADV_HUGEPAGE) } // the system may ignore it
