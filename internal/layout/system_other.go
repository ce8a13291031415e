//go:build !linux

package layout

import "os"

func punch(*os.File, int64, int64) {}
