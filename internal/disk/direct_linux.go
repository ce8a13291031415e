package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// setDirect is advice: a file system that refuses it goes on caching.
func setDirect(f *os.File, direct bool) {
	flags := 0
	if direct {
		flags = unix.O_DIRECT
	}
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, flags)
}
