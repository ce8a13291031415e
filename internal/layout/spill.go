package layout

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format/parquet/leaf"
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

// spillLatest moves the rows of the latest batches to disk, as one more sorted run for each asset. The first run is
// short, so that an input just over the budget spills little. Later ones grow to two fifths of the budget.
func (s *Sorter) spillLatest(ctx context.Context) error {
	staying, _ := slices.BinarySearch(s.held, (s.budget-s.reserved)/10*int64(max(9-s.spills, 6))-s.dictionaries.Size())
	s.spills++
	s.sortHeld(staying)
	for _, a := range s.assets {
		if len(a.sorted) == 0 {
			continue
		}
		spilled, err := s.writeRun(ctx, func(visit visitor) error { return s.merge(a.sorted, nil, visit) })
		if err != nil {
			return err
		}
		a.sorted, a.runs = nil, append(a.runs, spilled)
	}
	s.batches, s.held = slices.Delete(s.batches, staying, len(s.batches)), s.held[:staying]
	return nil
}

func (s *Sorter) spanBytes() int { return min(s.groupBytes, 1<<20) }

type encodedSpan struct {
	data *[]byte
	rows int
}

func (s *Sorter) writeRun(ctx context.Context, rows func(visitor) error) (written run, err error) {
	err = parallel.InOrder(ctx, s.workers(s.spanBytes()), func(submit func(parallel.Task[encodedSpan]) error) error {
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

// readSpan returns the rows of a span, which cannot be read again.
func (f *spillFile) readSpan(from span) ([]uint64, leaf.Records, error) {
	data := make([]byte, from.size)
	_, err := f.file.ReadAt(data, from.offset)
	punch(f.file.File, from.offset, from.size)
	positions, records := spanParts(data, from.rows)
	return positions, records, err
}
