package follow

import (
	"bufio"
	"os"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/parquet"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/geo"
)

// writeTable makes the fetched file from the batches that fill emits, from any goroutine. It is GeoParquet,
// which holds the source's types as they are. Fill may still set the CRS of a geometry column.
func (f *fetch) writeTable(fields []arrow.Field, geometry *geo.Metadata, fill func(emit func(arrow.RecordBatch) error) error) error {
	f.Path, f.Empty = f.scratch(f.name()+".parquet"), true
	file, err := os.Create(f.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	out := bufio.NewWriterSize(file, 1<<20)
	// Publishing measures the geometries, and turns curves into lines, so neither is done here.
	w, err := parquet.NewWriter(out, sink.Shape{Fields: fields, Geo: geometry, Measured: true}, false)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	err = fill(func(batch arrow.RecordBatch) error {
		if batch.NumRows() == 0 {
			return nil
		}
		step, err := w.Prepare(batch)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		f.Empty = false
		return step()
	})
	if err != nil {
		return err
	}
	if _, err := w.Finish(); err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return file.Close()
}
