package source

import (
	"bytes"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Cells builds one flat column of a batch. Unlike Arrow's builders it lets a decoder append
// straight to data, and keeps its memory for the next batch.
type Cells struct {
	kind    arrow.DataType
	width   int // of a fixed-width value, a bool taking a byte; else 0
	count   int
	nulls   []int32 // their positions
	offsets []int32
	Data    []byte
}

// NewCells starts an empty column of a type.
func NewCells(t arrow.DataType) *Cells {
	c := &Cells{kind: t, offsets: []int32{0}}
	if fixed, ok := t.(arrow.FixedWidthDataType); ok {
		c.width = (fixed.BitWidth() + 7) / 8
	}
	return c
}

// End completes the value that was appended to data.
func (c *Cells) End() {
	c.count++
	if c.width == 0 {
		c.offsets = append(c.offsets, int32(len(c.Data)))
	}
}

// Null adds a null.
func (c *Cells) Null() {
	c.Data = append(c.Data, make([]byte, c.width)...)
	c.nulls = append(c.nulls, int32(c.count))
	c.End()
}

// bits adds a fixed-width value, given as the low bits of v.
func (c *Cells) bits(v uint64) {
	end := len(c.Data)
	if cap(c.Data)-end < 16 {
		c.Data = slices.Grow(c.Data, 16)
	}
	room := c.Data[end : end+16]
	LE.PutUint64(room, v)
	LE.PutUint64(room[8:], 0)
	c.Data = c.Data[:end+c.width]
	c.count++
}

// Take returns the values so far as an array that wastes no memory, and starts again.
func (c *Cells) Take() arrow.Array { return c.finish(bytes.Clone) }

// view is like [Cells.Take] without the copy, so the array is valid only until the next value is added.
func (c *Cells) view() arrow.Array { return c.finish(slices.Clip) }

func (c *Cells) finish(handOver func([]byte) []byte) arrow.Array {
	buffers := []*memory.Buffer{nil}
	if len(c.nulls) > 0 {
		valid := make([]byte, (c.count+7)/8)
		bitutil.SetBitsTo(valid, 0, int64(c.count), true)
		for _, at := range c.nulls {
			bitutil.ClearBit(valid, int(at))
		}
		buffers[0] = memory.NewBufferBytes(valid)
	}
	if c.width == 0 {
		buffers = append(buffers, memory.NewBufferBytes(handOver(arrow.GetBytes(c.offsets))))
	}
	if c.kind.ID() == arrow.BOOL {
		buffers = append(buffers, memory.NewBufferBytes(packBits(c.Data)))
	} else {
		buffers = append(buffers, memory.NewBufferBytes(handOver(c.Data)))
	}
	data := array.NewData(c.kind, c.count, buffers, nil, len(c.nulls), 0)
	c.count, c.offsets, c.Data, c.nulls = 0, c.offsets[:1], c.Data[:0], c.nulls[:0]
	return array.MakeFromData(data)
}

func packBits(flags []byte) []byte {
	bits := make([]byte, (len(flags)+7)/8)
	for i, flag := range flags {
		bitutil.SetBitTo(bits, i, flag != 0)
	}
	return bits
}
