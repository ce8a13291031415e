package layout

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// punch gives back the space of a part of a file that will not be read again, so that the
// output grows as the spill file shrinks. Not every file system can.
func punch(f *os.File, offset, size int64) {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
}

// preferHugePages is advice, which the system may ignore.
func preferHugePages[T any](memory []T) []T {
	const hugePage = 2 << 20
	if size := len(memory) * int(unsafe.Sizeof(memory[0])); size >= 2*hugePage { // so it starts on a page, as the call requires
		_ = unix.Madvise(unsafe.Slice((*byte)(unsafe.Pointer(&memory[0])), size), unix.MADV_HUGEPAGE)
	}
	return memory
}
