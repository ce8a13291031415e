package delta

import (
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/iceberg/columns"
)

// gatherer joins small batches. Scattered edits leave a few rows of each batch, and every later step has a cost for each
// batch. It is safe for concurrent use.
type gatherer struct {
	emit func(arrow.RecordBatch) error

	mu    sync.Mutex
	held  []arrow.RecordBatch
	bytes int64
}

const gatheredBytes = 512 << 10

func (g *gatherer) add(batch arrow.RecordBatch) error {
	g.mu.Lock()
	g.held, g.bytes = append(g.held, batch), g.bytes+columns.Size(batch)
	g.mu.Unlock()
	return g.flushOver(gatheredBytes)
}

// flushOver emits the held batches as one, if they take at least so many bytes.
func (g *gatherer) flushOver(bytes int64) error {
	var held []arrow.RecordBatch
	g.mu.Lock()
	if g.bytes >= bytes {
		held, g.held, g.bytes = g.held, nil, 0
	}
	g.mu.Unlock()
	if held == nil {
		return nil
	}
	batch, err := columns.Concatenate(held)
	if err != nil {
		return err
	}
	return g.emit(batch)
}
