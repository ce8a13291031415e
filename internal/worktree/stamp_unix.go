//go:build unix

package worktree

import (
	"time"

	"golang.org/x/sys/unix"
)

// lastChange is the inode's change time, which moves even when a copy keeps the old modification time.
func lastChange(path string) (size int64, changed time.Time, err error) {
	var stat unix.Stat_t
	err = unix.Stat(path, &stat)
	return stat.Size, time.Unix(stat.Ctim.Unix()), err
}
