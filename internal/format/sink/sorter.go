package sink

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/firn/firn/internal/disk"
)

const (
	defaultMemory = 128 << 20
	blockBytes    = 1 << 20
	frameBytes    = 8  // the lengths of a key and its record
	entryBytes    = 24 // the size of an entry
)

// Sorter holds records, and gives them back in the order of their keys and then of their adding.
// Past its memory it keeps sorted runs in a temporary file. The zero value is ready to use.
type Sorter struct {
	Memory int64

	blocks, spare [][]byte
	held, count   int64
	// inMemory counts the records of the blocks. Entries puts them in order, once they have been sorted.
	inMemory int
	entries  []entry
	keyed    bool

	scratch *disk.Scratch
	runEnds []int64
}

// entry is where a record is in memory, with the start of its key, which decides most comparisons.
type entry struct {
	high, low     uint64
	block, offset uint32
}

// Len counts the records.
func (s *Sorter) Len() int64 { return s.count }

// Add copies a record and its key.
func (s *Sorter) Add(key, record []byte) error {
	size := frameBytes + len(key) + len(record)
	last := len(s.blocks) - 1
	if last < 0 || len(s.blocks[last])+size > cap(s.blocks[last]) {
		s.blocks, last = append(s.blocks, s.newBlock(size)), last+1
	}
	block := binary.LittleEndian.AppendUint64(s.blocks[last], uint64(len(key))<<32|uint64(len(record)))
	s.blocks[last] = append(append(block, key...), record...)
	s.count, s.inMemory, s.keyed = s.count+1, s.inMemory+1, s.keyed || len(key) > 0
	if s.held += int64(size + entryBytes); s.held > cmp.Or(s.Memory, defaultMemory) {
		return s.spill()
	}
	return nil
}

func (s *Sorter) newBlock(size int) (block []byte) {
	if last := len(s.spare) - 1; last >= 0 && size <= cap(s.spare[last]) {
		block, s.spare = s.spare[last], s.spare[:last]
		return block[:0]
	}
	return make([]byte, 0, max(size, int(min(s.held+4096, blockBytes))))
}

func frameSize(frame []byte) int {
	return frameBytes + int(binary.LittleEndian.Uint32(frame)) + int(binary.LittleEndian.Uint32(frame[4:]))
}

func unframe(frame []byte) (key, record []byte) {
	cut := frameBytes + int(binary.LittleEndian.Uint32(frame[4:]))
	return frame[frameBytes:cut], frame[cut:]
}

func (s *Sorter) frame(e entry) []byte {
	frame := s.blocks[e.block][e.offset:]
	return frame[:frameSize(frame)]
}

func (s *Sorter) sort() {
	if len(s.entries) == s.inMemory {
		return
	}
	s.entries = slices.Grow(s.entries[:0], s.inMemory)
	for i, block := range s.blocks {
		for at := 0; at < len(block); at += frameSize(block[at:]) {
			var start [16]byte
			key, _ := unframe(block[at:])
			copy(start[:], key)
			s.entries = append(s.entries, entry{binary.BigEndian.Uint64(start[:]), binary.BigEndian.Uint64(start[8:]), uint32(i), uint32(at)})
		}
	}
	slices.SortFunc(s.entries, func(a, b entry) int {
		if a.high != b.high {
			return cmp.Compare(a.high, b.high)
		} else if a.low != b.low {
			return cmp.Compare(a.low, b.low)
		}
		first, _ := unframe(s.frame(a))
		second, _ := unframe(s.frame(b))
		return cmp.Or(bytes.Compare(first, second), cmp.Compare(a.block, b.block), cmp.Compare(a.offset, b.offset))
	})
}

func (s *Sorter) spill() (err error) {
	if s.scratch == nil {
		if s.scratch, err = disk.NewScratch("rows"); err != nil {
			return err
		}
	}
	out, next := bufio.NewWriterSize(s.scratch, blockBytes), s.memoryReader()
	for frame := next(); frame != nil; frame = next() {
		_, _ = out.Write(frame) // Flush reports it
	}
	if err := out.Flush(); err != nil {
		return err
	}
	end, err := s.scratch.Seek(0, io.SeekCurrent)
	s.spare = slices.DeleteFunc(s.blocks, func(block []byte) bool { return cap(block) != blockBytes })
	s.runEnds, s.blocks, s.entries, s.held, s.inMemory = append(s.runEnds, end), nil, s.entries[:0], 0, 0
	return err
}

// Each visits the records in order. A record lasts only for its visit. Each may be called again.
func (s *Sorter) Each(ctx context.Context, visit func(key, record []byte) error) error {
	var pending runs
	for i, next := range s.readers() {
		frame, err := next()
		if err != nil {
			return err
		}
		if frame != nil {
			pending = append(pending, &run{i, frame, next})
		}
	}
	heap.Init(&pending)
	for n := 0; len(pending) > 0; n++ {
		first := pending[0]
		err := visit(unframe(first.frame))
		if err == nil {
			first.frame, err = first.next()
		}
		if err == nil && n%1024 == 0 {
			err = ctx.Err()
		}
		switch {
		case err != nil:
			return err
		case first.frame == nil:
			heap.Pop(&pending)
		case len(pending) > 1:
			heap.Fix(&pending, 0)
		}
	}
	return nil
}

// readers returns, for each run and then for what is in memory, a function that gives its next frame or nil.
func (s *Sorter) readers() (readers []func() ([]byte, error)) {
	var start int64
	for _, end := range s.runEnds {
		in := bufio.NewReaderSize(io.NewSectionReader(s.scratch, start, end-start), 128<<10)
		var frame []byte
		start, readers = end, append(readers, func() ([]byte, error) {
			head, err := in.Peek(frameBytes)
			if len(head) == 0 && errors.Is(err, io.EOF) {
				return nil, nil
			} else if err != nil {
				return nil, err
			}
			frame = slices.Grow(frame[:0], frameSize(head))[:frameSize(head)]
			_, err = io.ReadFull(in, frame)
			return frame, err
		})
	}
	next := s.memoryReader()
	return append(readers, func() ([]byte, error) { return next(), nil })
}

// memoryReader returns a function that gives the next frame that is in memory, or nil.
func (s *Sorter) memoryReader() func() []byte {
	if s.keyed {
		s.sort()
		rest := s.entries
		return func() (frame []byte) {
			if len(rest) > 0 {
				frame, rest = s.frame(rest[0]), rest[1:]
			}
			return frame
		}
	}
	var rest []byte
	blocks := s.blocks
	return func() (frame []byte) {
		if len(rest) == 0 && len(blocks) > 0 {
			rest, blocks = blocks[0], blocks[1:]
		}
		if len(rest) > 0 {
			frame, rest = rest[:frameSize(rest)], rest[frameSize(rest):]
		}
		return frame
	}
}

// Close lets go of the records.
func (s *Sorter) Close() {
	if s.scratch != nil {
		_ = s.scratch.Close() // nothing in it is wanted
	}
	*s = Sorter{Memory: s.Memory}
}

type run struct {
	number int
	frame  []byte
	next   func() ([]byte, error)
}

// runs is a heap of the runs that have a record left.
type runs []*run

func (r runs) Len() int      { return len(r) }
func (r runs) Swap(i, j int) { r[i], r[j] = r[j], r[i] }
func (r *runs) Push(x any)   { *r = append(*r, x.(*run)) }
func (r *runs) Pop() any     { *r = (*r)[:len(*r)-1]; return nil }

func (r runs) Less(i, j int) bool {
	first, _ := unframe(r[i].frame)
	second, _ := unframe(r[j].frame)
	return cmp.Or(bytes.Compare(first, second), r[i].number-r[j].number) < 0
}
