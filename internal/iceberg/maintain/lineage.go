package maintain

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/parallel"
)

// stored is a table's metadata with the schema that its files are written in. From format 3, that schema includes
// each row's id and last-updated sequence number, which a rewrite must preserve.
type stored struct {
	table.Metadata
	schema *iceberg.Schema
}

func (s stored) CurrentSchema() *iceberg.Schema { return s.schema }

func storedForm(meta table.Metadata) stored {
	if meta.Version() < 3 {
		return stored{meta, meta.CurrentSchema()}
	}
	return stored{meta, iceberg.SchemaWithRowLineage(meta.CurrentSchema())}
}

// read calls emit with the live rows of a scan's files, in the schema of [storedForm].
func (p *plan) read(ctx context.Context, rows *scan.Scan, schema *iceberg.Schema, emit func(arrow.RecordBatch) error) error {
	if p.meta.Version() < 3 {
		return rows.Read(ctx, schema, emit)
	}
	wanted, sequences := columns.ArrowSchema(schema), map[string]int64{}
	for _, entry := range rows.Files {
		sequences[entry.DataFile().FilePath()] = entry.SequenceNum()
	}
	return parallel.Stream(ctx, func(ctx context.Context, start parallel.Start[arrow.RecordBatch]) error {
		return rows.RowGroups(ctx, func(group *scan.RowGroup) error {
			return start(group.Share(), func(ctx context.Context, send func(arrow.RecordBatch) error) error {
				live, err := group.Live(ctx)
				if err != nil {
					return err
				}
				file, position, keep := group.File(), group.FirstRow(), columns.Keeping(live, send)
				return group.ReadStored(ctx, wanted, func(batch arrow.RecordBatch) error {
					if first := file.FirstRowID(); first != nil { // or else the rows have no ids yet
						values, n := slices.Clone(batch.Columns()), batch.NumCols()
						values[n-2] = inherit(values[n-2], *first+position, 1)
						values[n-1] = inherit(values[n-1], sequences[file.FilePath()], 0)
						batch = array.NewRecordBatch(wanted, values, batch.NumRows())
					}
					position += batch.NumRows()
					return keep(batch)
				})
			})
		})
	}, emit)
}

// inherit replaces each null with the value that its row inherits from its data file.
func inherit(values arrow.Array, first, step int64) arrow.Array {
	own, filled := values.(*array.Int64), array.NewInt64Builder(memory.DefaultAllocator)
	filled.Reserve(own.Len())
	for i := range own.Len() {
		if own.IsValid(i) {
			filled.UnsafeAppend(own.Value(i))
		} else {
			filled.UnsafeAppend(first + step*int64(i))
		}
	}
	return filled.NewArray()
}
