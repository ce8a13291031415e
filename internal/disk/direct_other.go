//go:build !linux

package disk

import "os"

func setDirect(*os.File, bool) {}
