// Package buffers keeps spare byte buffers for Parquet pages and column chunks.
package buffers

import (
	"math/bits"
	"sync"
)

// pools holds the buffers by the bit length of their size.
var pools [64]sync.Pool

// Take returns a buffer of a size, with a word of spare capacity so that the last bits of a page
// can be read as the others are.
func Take(size int) *[]byte {
	buffer, ok := pools[bits.Len(uint(size))].Get().(*[]byte)
	if !ok || cap(*buffer) < size+8 {
		buffer = new(make([]byte, size+size/8+64))
	}
	*buffer = (*buffer)[:size]
	return buffer
}

// Return gives a buffer back for another [Take].
func Return(buffer *[]byte) { pools[bits.Len(uint(len(*buffer)))].Put(buffer) }
