// Package startup makes the other packages initialise faster. One that iceberg-go imports parses megabytes of YAML
// then, which is most of a short command's time. Having almost no imports makes this package initialise before that one.
package startup

import (
	"runtime"
	"runtime/debug"

	"github.com/firn/firn/internal/hugepage"
)

// heapBytes is what the packages allocate, and then a command that works on some rows. Only what is used takes memory.
const heapBytes = 128 << 20

var gcPercent = debug.SetGCPercent(-1) // collecting meanwhile would take a quarter longer

// init leaves the heap some free huge pages, since faulting in small ones would take a third longer.
func init() {
	hugepage.Make[byte](heapBytes)
	runtime.GC()
}

// Done resumes garbage collection.
func Done() { debug.SetGCPercent(gcPercent) }
