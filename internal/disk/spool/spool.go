// Package spool keeps working data that may outgrow memory in temporary files.
package spool

import (
	"bufio"
	"fmt"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/firn/firn/internal/disk"
)

// temp is a scratch file whose errors say how to make room.
type temp struct{ *disk.Scratch }

func newTemp() (*temp, error) {
	file, err := disk.NewScratch("spool")
	if err != nil {
		return nil, noRoom(err)
	}
	return &temp{file}, nil
}

func (t *temp) Write(p []byte) (int, error) {
	n, err := t.File.Write(p)
	return n, noRoom(err)
}

func (t *temp) close() {
	if t != nil {
		_ = t.Close()
	}
}

func noRoom(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("temporary file: %w; set TMPDIR to a folder with room", err)
}

// Batches remembers a stream of batches of one schema. The zero value is ready to use.
type Batches struct {
	file     *temp
	recorded bool
}

// Each passes emit the batches of read, which it calls only until that has succeeded once.
func (b *Batches) Each(read func(emit func(arrow.RecordBatch) error) error, emit func(arrow.RecordBatch) error) error {
	if b.recorded {
		return b.replay(emit)
	}
	var writer *ipc.Writer
	err := read(func(batch arrow.RecordBatch) (err error) {
		if writer == nil {
			b.Close()
			if b.file, err = newTemp(); err != nil {
				return err
			}
			writer = ipc.NewWriter(b.file, ipc.WithSchema(batch.Schema()))
		}
		if err := writer.Write(batch); err != nil {
			return err
		}
		return emit(batch)
	})
	if err == nil && writer != nil {
		err = writer.Close()
	}
	b.recorded = err == nil
	return err
}

func (b *Batches) replay(emit func(arrow.RecordBatch) error) error {
	if b.file == nil {
		return nil
	}
	reader, err := ipc.NewReader(bufio.NewReader(io.NewSectionReader(b.file, 0, math.MaxInt64)))
	if err != nil {
		return err
	}
	for reader.Next() {
		reader.RecordBatch().Retain()
		if err := emit(reader.RecordBatch()); err != nil {
			return err
		}
	}
	return reader.Err()
}

// Close deletes what was remembered.
func (b *Batches) Close() { b.file.close() }

// Buckets holds records of equal length in numbered buckets. Once nothing more is added, any
// number of goroutines may read it.
type Buckets struct {
	width        int
	held, budget int // in words
	buckets      []bucket
	file         *temp
	size         int64
}

type bucket struct {
	words   []uint64
	extents []extent
}

type extent struct {
	offset int64
	words  int
}

// maxExtent bounds what a reader holds at once, however uneven the buckets are.
const maxExtent = 1 << 18

// NewBuckets keeps records of so many words, in memory until they take the budget's bytes.
func NewBuckets(width int, budget int64) *Buckets {
	return &Buckets{width: width, budget: int(budget / 8)}
}

// Expect makes room for records that will spread evenly over so many buckets.
func (b *Buckets) Expect(buckets int, records int64) {
	each := min(int(records), b.budget/b.width) / buckets
	each = (each + 4*int(math.Sqrt(float64(each)))) * b.width
	all := make([]uint64, buckets*each)
	for i := range buckets {
		b.buckets = append(b.buckets, bucket{words: all[i*each : i*each : (i+1)*each]})
	}
}

// Add copies a record into a bucket.
func (b *Buckets) Add(to int, record []uint64) error {
	for to >= len(b.buckets) {
		b.buckets = append(b.buckets, bucket{})
	}
	b.buckets[to].words = append(b.buckets[to].words, record...)
	if b.held += b.width; b.held > b.budget {
		return b.spill()
	}
	return nil
}

func (b *Buckets) spill() (err error) {
	if b.file == nil {
		if b.file, err = newTemp(); err != nil {
			return err
		}
	}
	for i := range b.buckets {
		k := &b.buckets[i]
		for rest := k.words; len(rest) > 0; {
			n := min(len(rest), max(maxExtent/b.width, 1)*b.width)
			if _, err := b.file.Write(arrow.GetBytes(rest[:n])); err != nil {
				return err
			}
			k.extents, b.size, rest = append(k.extents, extent{b.size, n}), b.size+int64(8*n), rest[n:]
		}
		if k.words = k.words[:0]; cap(k.words) > 2*b.budget/len(b.buckets) {
			k.words = nil // more than its share
		}
	}
	b.held = 0
	return nil
}

// Each visits a bucket's records in the order of adding. A record is valid only during its visit.
func (b *Buckets) Each(in int, visit func(record []uint64)) error {
	if in >= len(b.buckets) {
		return nil
	}
	each := func(words []uint64) {
		for ; len(words) > 0; words = words[b.width:] {
			visit(words[:b.width])
		}
	}
	var words []uint64
	for _, e := range b.buckets[in].extents {
		if cap(words) < e.words {
			words = make([]uint64, e.words)
		}
		if _, err := b.file.ReadAt(arrow.GetBytes(words[:e.words]), e.offset); err != nil {
			return err
		}
		each(words[:e.words])
	}
	each(b.buckets[in].words)
	return nil
}

// Close lets go of the records.
func (b *Buckets) Close() {
	b.file.close()
	b.buckets, b.file = nil, nil
}
