// Package parquet reads and writes Parquet and GeoParquet.
package parquet

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/firn/firn/internal/format/parquet/pqread"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
)

// readBudget bounds the pages and batches that all workers together hold.
const readBudget = 256 << 20

// partsPerCore keeps the last part short, since the other cores wait for it.
const partsPerCore = 16

type parquetFile struct {
	*pqread.File
	schema *arrow.Schema
	// toWKB converts the geometry columns, by position.
	toWKB   map[int]func(arrow.Array) (arrow.Array, error)
	hidden  int // the position of a column that is left out, or -1
	notices []string
}

// Open reads the footer.
func Open(ctx context.Context, in *source.Input) (*source.Source, error) {
	if _, err := source.ReadHeader(in.Data, 12, "Parquet", "PAR"); err != nil {
		return nil, err
	}
	file, err := pqread.Open(ctx, in.Data, in.Data.Size(), pqread.Options{Input: true})
	if err != nil {
		return nil, source.AsDamage(err)
	}
	p := &parquetFile{File: file, notices: slices.Concat(file.Notices, untypedNotices(file.Meta.Schema.Root()))}
	fields := file.Schema.Fields()
	geometry, err := p.findGeometry(in, fields)
	if err != nil {
		return nil, err
	}
	if p.hidden = p.addedCovering(fields, geometry); p.hidden >= 0 {
		fields = slices.Delete(fields, p.hidden, p.hidden+1)
	}
	p.schema = arrow.NewSchema(fields, nil)
	return &source.Source{
		Schema: p.schema, Geo: geometry, Rows: file.Rows, Notices: p.notices, Dialect: &source.Dialect{},
		ReadRows: p.reader(false), TransientRows: p.reader(true), TransientDictionaries: true,
	}, nil
}

// untypedNotices names the columns whose Parquet type neither Iceberg 2 nor an export can declare.
func untypedNotices(node schema.Node) (notices []string) {
	switch node.LogicalType().(type) {
	case schema.IntervalLogicalType, schema.VariantLogicalType:
		return []string{fmt.Sprintf("column %q is of Parquet's %s type, which Iceberg 2 lacks, so the table and exports hold its encoded form; "+
			"cast it first to keep it readable", node.Path(), node.LogicalType())}
	}
	if group, ok := node.(*schema.GroupNode); ok {
		for i := range group.NumFields() {
			notices = append(notices, untypedNotices(group.Field(i))...)
		}
	}
	return notices
}

func (p *parquetFile) reader(transient bool) source.Reader {
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return p.read(ctx, transient, emit)
	}
}

func (p *parquetFile) read(ctx context.Context, transient bool, emit func(arrow.RecordBatch) error) error {
	type job struct {
		pqread.Part
		alone bool // no other part will keep the remaining cores busy
	}
	cores, groups := runtime.GOMAXPROCS(0), p.Groups
	split := func(send func(job) error) error {
		for group := range groups {
			parts, err := p.Split(group, (partsPerCore*cores+groups-1)/groups)
			for i := 0; i < len(parts) && err == nil; i++ {
				err = send(job{parts[i], len(parts)*groups < cores})
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	room := semaphore.NewWeighted(readBudget)
	return source.AsDamage(source.InParallel(ctx, split, func(j job) error {
		share := min(j.Memory, readBudget)
		if err := room.Acquire(ctx, share); err != nil {
			return err
		}
		defer room.Release(share)
		finish := func(batch arrow.RecordBatch) error { return p.finish(batch, emit) }
		if !j.alone && transient {
			return j.ReadTransient(ctx, func(column int) bool { return p.toWKB[column] != nil }, finish)
		} else if !j.alone {
			return j.Read(ctx, finish)
		}
		finishers, ctx := errgroup.WithContext(ctx)
		finishers.SetLimit(cores)
		err := j.Read(ctx, func(batch arrow.RecordBatch) error {
			finishers.Go(func() error { return finish(batch) })
			return nil
		})
		return cmp.Or(finishers.Wait(), err)
	}))
}

// finish makes the geometry of a decoded batch ISO WKB, and emits it.
func (p *parquetFile) finish(batch arrow.RecordBatch, emit func(arrow.RecordBatch) error) (err error) {
	data := make([]arrow.ArrayData, 0, batch.NumCols())
	for i, column := range batch.Columns() {
		if toWKB := p.toWKB[i]; toWKB != nil {
			if column, err = toWKB(column); err != nil {
				return fmt.Errorf("column %q: %w", batch.ColumnName(i), err)
			}
		}
		if i != p.hidden {
			data = append(data, column.Data())
		}
	}
	return emit(columns.NewBatch(p.schema, data, int(batch.NumRows())))
}
