package pq

import (
	"context"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/parquet/leaf"
	"github.com/firn/firn/internal/format/parquet/pqread"
)

// ReadKept is [ReadColumn] for the rows marked in keep, of several columns of a file that this package wrote. Each
// column fits one of the fields. A column is nil if it is too large to be read at once.
func ReadKept(ctx context.Context, file *pqread.File, r io.ReaderAt, group int, wanted []int, fields []arrow.Field, keep []bool) ([]*Column, error) {
	rows := make([]int32, 0, len(keep))
	for row, kept := range keep {
		if kept {
			rows = append(rows, int32(row))
		}
	}
	columns := make([]*Column, len(wanted))
	var decoded, places []int
	var decodedFields []arrow.Field
	for i, at := range wanted {
		var err error
		if len(rows) < len(keep) && !canThin(file.Meta, group, at) {
			decoded, places, decodedFields = append(decoded, at), append(places, i), append(decodedFields, fields[i])
		} else if columns[i], err = ReadColumn(r, file.Meta, group, at); err == nil && len(rows) < len(keep) {
			err = columns[i].thin(keep, len(rows))
		}
		if err != nil {
			return nil, err
		}
	}
	if decoded == nil {
		return columns, nil
	}
	return columns, file.ReadRowGroupCoded(ctx, r, group, decoded, func(batch arrow.RecordBatch) error {
		if batch.NumRows() < int64(len(keep)) {
			return nil
		}
		encoded, err := encodeRows(arrow.NewSchema(decodedFields, nil), batch, rows)
		for i, column := range encoded {
			columns[places[i]] = column
		}
		return err
	})
}

// encodeRows encodes some rows of a batch. Its dictionaries are not decoded, but lose the values of the other rows.
func encodeRows(fields *arrow.Schema, batch arrow.RecordBatch, rows []int32) ([]*Column, error) {
	stored, err := Schema(fields)
	if err != nil {
		return nil, err
	}
	dictionaries := leaf.NewDictionaries(stored, math.MaxInt64)
	shredded, err := leaf.NewShredder(fields, stored, dictionaries).ShredRows(batch, rows)
	if err != nil {
		return nil, err
	}
	dictionaries.Attach(shredded)
	encoded, err := EncodeColumns(stored, shredded, len(rows), Snappy) // zstd would take longer than all the copying
	if err != nil {
		return nil, err
	}
	return encoded.Columns()
}
