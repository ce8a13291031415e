package source

import (
	"context"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
)

// Count reads the rows only if nothing else tells how many there are.
func (s *Source) Count(ctx context.Context) (int64, error) {
	if s.Rows >= 0 {
		return s.Rows, nil
	}
	var rows atomic.Int64
	err := s.ReadTransient(ctx, func(batch arrow.RecordBatch) error {
		rows.Add(batch.NumRows())
		return nil
	})
	return rows.Load(), err
}
