//go:build !linux

package layout

import "os"

func punch(*os.File, int64, int64) {}

func preferHugePages[T any](memory []T) []T { return memory }
