package layout

import (
	"os"

	"golang.org/x/sys/unix"
)

// punch gives back the space of a part of a file that will not be read again, so that the
// output grows as the spill file shrinks. Not every file system can.
func punch(f *os.File, offset, size int64) {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
}
