package pqread

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sort"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/iceberg/columns"
)

const (
	// MaxRowBytes limits one row of one column.
	MaxRowBytes  = 512 << 20
	batchBytes   = 4 << 20
	maxBatchRows = 1 << 16
)

var errRowCount = errors.New("it does not hold as many rows as its row group")

// Part is a run of rows in one row group, which can be read independently of the others.
type Part struct {
	// Memory estimates the bytes that reading it holds, in pages and batches. Some writers make one page of a whole column chunk.
	Memory int64

	file       *File
	data       *io.SectionReader
	schema     *arrow.Schema
	fields     []*field
	chunks     []*columnChunk // by leaf; nil for those not wanted
	start, end int64
	last       bool // it ends its row group
	batchRows  int
}

// ReadRowGroup reads the given top-level columns of a row group through r, in row order. See Part.Read.
func (p *File) ReadRowGroup(ctx context.Context, r io.ReaderAt, group int, wanted []int, emit func(arrow.RecordBatch) error) error {
	parts, err := p.split(io.NewSectionReader(r, 0, p.data.Size()), group, wanted, 1)
	if len(parts) == 0 {
		return err
	}
	return parts[0].Read(ctx, emit)
}

// ReadRowGroupTransient is ReadRowGroup with batches that last only until emit returns.
func (p *File) ReadRowGroupTransient(ctx context.Context, r io.ReaderAt, group int, wanted []int, emit func(arrow.RecordBatch) error) error {
	parts, err := p.split(io.NewSectionReader(r, 0, p.data.Size()), group, wanted, 1)
	if len(parts) == 0 {
		return err
	}
	return parts[0].ReadTransient(ctx, func(int) bool { return true }, emit)
}

// ReadRowGroupCoded is ReadRowGroupTransient with dictionary arrays, and in one batch unless the rows are very many or large.
func (p *File) ReadRowGroupCoded(ctx context.Context, r io.ReaderAt, group int, wanted []int, emit func(arrow.RecordBatch) error) error {
	parts, err := p.split(io.NewSectionReader(r, 0, p.data.Size()), group, wanted, 1)
	if len(parts) == 0 {
		return err
	}
	parts[0].batchRows = maxBatchRows
	return parts[0].ReadTransient(ctx, func(int) bool { return false }, emit)
}

// Split cuts all columns of a row group into parts: as many as wanted, if that wastes little work.
func (p *File) Split(group, wanted int) ([]Part, error) {
	all := make([]int, len(p.fields))
	for i := range all {
		all[i] = i
	}
	return p.split(p.data, group, all, wanted)
}

// split cuts at the page boundaries of the largest column.
func (p *File) split(data *io.SectionReader, index int, chosen []int, wanted int) (parts []Part, err error) {
	defer recoverPanic(&err)
	group, err := p.rowGroup(index)
	if err != nil || group.NumRows() == 0 {
		return nil, err
	}
	rows := group.NumRows()
	part := Part{file: p, data: data, chunks: make([]*columnChunk, len(p.leaves))}
	var fields []arrow.Field
	for _, column := range chosen {
		f := p.fields[column]
		part.fields, fields = append(part.fields, f), append(fields, f.Field)
		for leaf := f.leaf; leaf < f.leaf+f.leaves; leaf++ {
			if part.chunks[leaf], err = p.chunk(data, group, leaf); err != nil {
				return nil, err
			}
		}
	}
	part.schema = arrow.NewSchema(fields, nil)

	size, overlap, largest := part.survey()
	bytes := min(max(batchBytes, int64(len(fields))<<16), 8*batchBytes) // each column of a batch has a cost
	part.batchRows = int(min(max(bytes/(size/rows+1), 1), maxBatchRows))
	part.Memory += 5 * min(bytes, size) // decoded, shredded and packed, in buffers that double
	count := min(int64(wanted), size/batchBytes, size/(4*overlap+1))
	for _, page := range largest.pages {
		if count > 1 && page.firstRow-part.start > rows/count {
			part.end = page.firstRow
			parts = append(parts, part)
			part.start = part.end
		}
	}
	part.end, part.last = rows, true
	return append(parts, part), nil
}

// survey adds the pages to Memory, and returns the decoded size, the largest flat column, and the bytes that each
// further part would decode again: dictionaries, a page of each flat column, and all before it of a repeated one.
func (p *Part) survey() (size, overlap int64, largest *columnChunk) {
	largest = &columnChunk{}
	for leaf, chunk := range p.chunks {
		if chunk == nil {
			continue
		}
		page := chunk.size / int64(len(chunk.pages))
		size += chunk.size + 8*chunk.values
		p.Memory += 2 * page
		if chunk.dictionary != nil {
			overlap += int64(chunk.dictionary.size)
		}
		if p.file.Meta.Schema.Column(leaf).MaxRepetitionLevel() > 0 {
			overlap += chunk.size / 2
			continue
		}
		overlap += page / 2
		if chunk.size > largest.size {
			largest = chunk
		}
	}
	return size, overlap, largest
}

// Read passes the rows to emit in order, in batches of a few megabytes that emit may keep.
func (p Part) Read(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	return (&cursor{Part: p, leaves: p.file.readers(nil, false)}).read(ctx, emit)
}

// ReadTransient is faster than Read, but each batch lasts only until emit returns, and has dictionary arrays
// where the file's codes are worth keeping. The top-level columns that are plain have none.
func (p Part) ReadTransient(ctx context.Context, plain func(column int) bool, emit func(arrow.RecordBatch) error) error {
	leaves := spareReaders.Get().(*[]leafReader)
	defer spareReaders.Put(leaves)
	*leaves = p.file.readers(*leaves, true)
	c := cursor{Part: p, leaves: *leaves, keepsCodes: make([]bool, len(p.chunks))}
	for column, f := range p.fields {
		for leaf := range f.leaves {
			c.keepsCodes[f.leaf+leaf] = !plain(column)
		}
	}
	return c.read(ctx, emit)
}

// spareReaders has the readers of transient reads. All files share it, since a table has many with few row groups.
var spareReaders = sync.Pool{New: func() any { return new([]leafReader) }}

// readers returns one for each leaf, with the memory of some spare ones.
func (p *File) readers(spare []leafReader, transient bool) []leafReader {
	readers := slices.Grow(spare[:0], len(p.leaves))[:len(p.leaves)]
	for i := range readers {
		readers[i].column, readers[i].t, readers[i].transient = p.Meta.Schema.Column(i), p.leaves[i], transient
	}
	return readers
}

// cursor reads the batches of a part, advancing its start.
type cursor struct {
	Part
	leaves     []leafReader
	keepsCodes []bool // by leaf, or nil for none
}

func (c *cursor) read(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	defer func() {
		for i := range c.leaves {
			c.leaves[i].pages.close()
		}
	}()
	err := c.eachLeaf(c.seek)
	for err == nil && c.start < c.end {
		var batch arrow.RecordBatch
		if batch, err = c.next(); err == nil {
			err = emit(batch)
		}
		if err == nil {
			c.start += batch.NumRows()
			err = cmp.Or(c.eachLeaf(c.advance), ctx.Err())
		}
	}
	return err
}

func (c *cursor) eachLeaf(do func(leaf int) error) (err error) {
	defer recoverPanic(&err)
	for leaf, chunk := range c.chunks {
		if chunk == nil {
			continue
		}
		if err := do(leaf); err != nil {
			return inColumn(c.leaves[leaf].column.Path(), err)
		}
	}
	return nil
}

func (c *cursor) next() (_ arrow.RecordBatch, err error) {
	defer recoverPanic(&err)
	rows, err := c.fill(int(min(int64(c.batchRows), c.end-c.start)))
	if err != nil {
		return nil, err
	}
	arrays := make([]arrow.ArrayData, len(c.fields))
	for i, f := range c.fields {
		data, err := f.assemble(c.leaves)
		if err == nil && data.Len() != rows {
			err = errLevels
		}
		if err != nil {
			return nil, inColumn(f.Name, err)
		}
		arrays[i] = data
	}
	batch := columns.NewBatch(c.schema, arrays, rows)
	c.schema = batch.Schema()
	return batch, nil
}

// fill brings every leaf to the same number of rows: as many as wanted, unless they are unusually large.
func (c *cursor) fill(rows int) (_ int, err error) {
	for asked := 0; asked != rows && err == nil; {
		asked = rows
		err = c.eachLeaf(func(leaf int) (err error) {
			if rows, err = c.leaves[leaf].fill(rows); err == nil && rows == 0 {
				err = errRowCount
			}
			return err
		})
	}
	return rows, err
}

func (c *cursor) advance(leaf int) error {
	reader := &c.leaves[leaf]
	if reader.discard(); c.last && c.start == c.end && (reader.started > 0 || !reader.ended()) {
		return errRowCount
	}
	return nil
}

// seek opens a leaf at the start of the part.
func (c *cursor) seek(leaf int) error {
	reader, chunk, page := &c.leaves[leaf], c.chunks[leaf], 0
	if reader.column.MaxRepetitionLevel() == 0 {
		page = sort.Search(len(chunk.pages), func(i int) bool { return chunk.pages[i].firstRow > c.start }) - 1
	}
	if err := reader.open(c.data, chunk, page, c.keepsCodes != nil && c.keepsCodes[leaf]); err != nil {
		return err
	}
	for skip := c.start - chunk.pages[page].firstRow; skip > 0; reader.discard() {
		rows, err := reader.fill(int(min(skip, int64(c.batchRows))))
		if err != nil || rows == 0 {
			return cmp.Or(err, errRowCount)
		}
		skip -= int64(rows)
	}
	return nil
}
