package source

import (
	"context"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
)

// Count returns how many rows the file at path has. It reads them only if nothing else tells.
func Count(ctx context.Context, path string, opts Options) (int64, error) {
	s, err := Open(ctx, path, opts)
	if err != nil {
		return 0, err
	}
	defer s.Close()
	if s.Rows >= 0 {
		return s.Rows, nil
	}
	var rows atomic.Int64
	err = s.Read(ctx, func(batch arrow.RecordBatch) error {
		rows.Add(batch.NumRows())
		return nil
	})
	return rows.Load(), err
}
