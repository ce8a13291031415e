// Package hugepage allocates large slices that the system may back with huge pages. That saves a
// page fault for every 4 KB filled, and makes random access faster.
package hugepage

import "unsafe"

const size = 2 << 20

// Make is make([]T, length).
func Make[T any](length int) []T {
	memory := make([]T, length)
	if bytes := length * int(unsafe.Sizeof(memory[0])); bytes >= size { // large enough to start on a page, as madvise requires
		advise(unsafe.Slice((*byte)(unsafe.Pointer(&memory[0])), bytes))
	}
	return memory
}
