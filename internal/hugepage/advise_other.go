//go:build !linux

package hugepage

func advise([]byte) {}

// Disable has the process take only small pages from now on.
func Disable() {}
