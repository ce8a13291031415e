package scan

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/columns"
)

// Compute gives the values of a column that no file stores, for some rows of a data file from a position on.
type Compute func(ctx context.Context, file iceberg.ManifestEntry, first int64, rows int) (arrow.Array, error)

// filler gives the columns that the file lacks, for the batch that starts at a position.
func (f *dataFile) filler(ctx context.Context, first int64) columns.Fill {
	return func(want arrow.Field, rows int) (arrow.Array, error) {
		if compute := f.scan.Computed[columns.FieldID(want)]; compute != nil {
			return compute(ctx, f.entry, first, rows)
		}
		return f.absent(want, rows)
	}
}
