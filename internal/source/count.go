package source

import (
	"context"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
)

// Count returns how many rows the file at path has.
func Count(ctx context.Context, path string, opts Options) (int64, error) {
	s, err := Open(ctx, path, opts)
	if err != nil {
		return 0, err
	}
	defer s.Close()
	return s.Count(ctx)
}

// Count reads the rows only if nothing else tells how many there are.
func (s *Source) Count(ctx context.Context) (int64, error) {
	if s.Rows >= 0 {
		return s.Rows, nil
	}
	var rows atomic.Int64
	err := s.Lend(ctx, func(batch arrow.RecordBatch) error {
		rows.Add(batch.NumRows())
		return nil
	})
	return rows.Load(), err
}
