//go:build !unix

package worktree

import (
	"os"
	"time"
)

func lastChange(path string) (size int64, changed time.Time, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, time.Time{}, err
	}
	return info.Size(), info.ModTime(), nil
}
