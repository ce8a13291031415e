package layout

import (
	"container/heap"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/leaf"
	"github.com/firn/firn/internal/parallel"
)

// run is a sorted sequence of rows in the spill file.
type run []span

// span is one group of a run: the positions of its rows, the offsets of their records, and the records.
type span struct {
	offset, size int64
	rows         int
}

// spillFile holds the runs of all assets, one after another.
type spillFile struct {
	file *disk.Scratch
	size int64
}

var spillBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (f *spillFile) append(data []byte) (offset int64, err error) {
	if f.file == nil {
		f.file, err = disk.NewScratch("sort")
	}
	if err == nil {
		_, err = f.file.WriteAt(data, f.size)
	}
	if err != nil {
		return 0, fmt.Errorf("sort on disk: %w; set TMPDIR to a folder with room for the input, or raise --memory", err)
	}
	f.size += int64(len(data))
	return f.size - int64(len(data)), nil
}

func (f *spillFile) close() {
	if f.file != nil {
		_ = f.file.Close()
	}
}

// spillLatest moves the rows of the batches that do not stay to disk, as one more run for each asset.
func (s *Sorter) spillLatest(ctx context.Context) error {
	s.sortHeld(s.staying)
	for _, a := range s.assets {
		if len(a.sorted) == 0 {
			continue
		}
		spilled, err := s.writeRun(ctx, func(visit visitor) error { return s.visitHeld(a, visit) })
		if err != nil {
			return err
		}
		a.sorted, a.runs = nil, append(a.runs, spilled)
	}
	s.batches, s.held = slices.Delete(s.batches, s.staying, len(s.batches)), s.stayingBytes
	return nil
}

func (s *Sorter) visitHeld(a *asset, visit visitor) error {
	for _, e := range a.sorted {
		if err := visit(s.batches[e.batch].At(e.row), e.position); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sorter) spanBytes() int { return min(s.groupBytes, 1<<20) }

type encodedSpan struct {
	data *[]byte
	rows int
}

func (s *Sorter) writeRun(ctx context.Context, rows func(visitor) error) (written run, err error) {
	err = parallel.InOrder(ctx, func(submit func(parallel.Task[encodedSpan]) error) error {
		spans := cutter{rows: s.groupRows, bytes: s.spanBytes(), emit: func(g *group) error {
			return submit(func() (encodedSpan, error) { return encodeSpan(g), nil })
		}}
		if err := rows(spans.add); err != nil {
			return err
		}
		return spans.flush()
	}, func(encoded encodedSpan) error {
		defer spillBuffers.Put(encoded.data)
		offset, err := s.spill.append(*encoded.data)
		written = append(written, span{offset, int64(len(*encoded.data)), encoded.rows})
		return err
	})
	return written, err
}

func encodeSpan(g *group) encodedSpan {
	defer g.release()
	rows, data := len(g.records), spillBuffers.Get().(*[]byte)
	*data = leaf.Resized(*data, 8*rows+4*(rows+1)+g.bytes)
	positions, records := spanParts(*data, rows)
	copy(positions, g.positions)
	leaf.Join(records.Data, g.records)
	records.Offsets[0] = 0
	for row, record := range g.records {
		records.Offsets[row+1] = records.Offsets[row] + uint32(len(record))
	}
	return encodedSpan{data, rows}
}

func spanParts(data []byte, rows int) ([]uint64, leaf.Records) {
	positions, rest := data[:8*rows], data[8*rows:]
	return arrow.GetData[uint64](positions), leaf.Records{Offsets: arrow.GetData[uint32](rest[:4*(rows+1)]), Data: rest[4*(rows+1):]}
}

// cursor reads a run, one span at a time.
type cursor struct {
	rest      run
	records   leaf.Records
	positions []uint64
	row       uint32
}

func (s *Sorter) advance(c *cursor) error {
	next := c.rest[0]
	data := make([]byte, next.size)
	if _, err := s.spill.file.ReadAt(data, next.offset); err != nil {
		return err
	}
	punch(s.spill.file.File, next.offset, next.size)
	c.rest, c.row = c.rest[1:], 0
	c.positions, c.records = spanParts(data, next.rows)
	return nil
}

// cursors is a heap, by the position of each one's next row.
type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return h[i].positions[h[i].row] < h[j].positions[h[j].row] }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }
func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

func (s *Sorter) visitRuns(runs []run, visit visitor) error {
	var open cursors
	for _, r := range runs {
		c := &cursor{rest: r}
		if err := s.advance(c); err != nil {
			return err
		}
		heap.Push(&open, c)
	}
	for len(open) > 0 {
		c := open[0]
		if err := visit(c.records.At(c.row), c.positions[c.row]); err != nil {
			return err
		}
		if c.row++; int(c.row) == len(c.positions) {
			if len(c.rest) == 0 {
				heap.Pop(&open)
				continue
			}
			if err := s.advance(c); err != nil {
				return err
			}
		}
		heap.Fix(&open, 0)
	}
	return nil
}

// visitSorted gives all of an asset's rows in order, from memory and from disk. A merge holds a span of each run, so where
// there are too many runs for the budget, it first merges some of them into longer ones.
func (s *Sorter) visitSorted(ctx context.Context, a *asset, visit visitor) error {
	atOnce := max(int(s.budget/4)/s.spanBytes(), 4)
	for len(a.runs) > atOnce {
		merged, err := s.writeRun(ctx, func(visit visitor) error { return s.visitRuns(a.runs[:atOnce], visit) })
		if err != nil {
			return err
		}
		a.runs = append(a.runs[atOnce:], merged)
	}
	held := a.sorted
	visitHeldBefore := func(position uint64) (err error) {
		for ; err == nil && len(held) > 0 && held[0].position < position; held = held[1:] {
			err = visit(s.batches[held[0].batch].At(held[0].row), held[0].position)
		}
		return err
	}
	err := s.visitRuns(a.runs, func(record []byte, position uint64) error {
		if err := visitHeldBefore(position); err != nil {
			return err
		}
		return visit(record, position)
	})
	if err != nil {
		return err
	}
	return visitHeldBefore(nowhere + 1)
}
