package query

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/parquet"
	"github.com/firn/firn/internal/layout"
)

// runOrdered sorts again, because a table is in order only within each file, and working files not at all.
func (s *Selection) runOrdered(ctx context.Context, w *parquet.Writer, memory int64) (int64, error) {
	sorter, err := layout.NewSorter(w.Schema(), w.Geo, memory/3)
	if err != nil {
		return 0, err
	}
	defer sorter.Close()
	rows, err := s.run(ctx, w.Fields, batchSink(func(batch arrow.RecordBatch) error {
		batch, err := w.AsWritten(batch)
		if err != nil {
			return err
		}
		return sorter.Add(ctx, "", batch)
	}))
	if err != nil {
		return 0, err
	}
	return rows, sorter.Groups(ctx, "", w.Append)
}
