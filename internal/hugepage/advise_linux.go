package hugepage

import "syscall"

func advise(memory []byte) { _ = syscall.Madvise(memory, syscall.MADV_HUGEPAGE) } // the system may ignore it

// Disable has the process take only small pages from now on.
func Disable() {
	const setTHPDisable = 41
	_, _, _ = syscall.RawSyscall6(syscall.SYS_PRCTL, setTHPDisable, 1, 0, 0, 0, 0) // an old system has none to disable
}
