//go:build !linux

package layout

import "os"

func punch(*os.File, int64, int64) {}

func preferHugePages(memory []byte) []byte { return memory }
