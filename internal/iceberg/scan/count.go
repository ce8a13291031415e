package scan

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
)

// StoredRows counts the rows in some data files, deleted or not.
func StoredRows(files []iceberg.ManifestEntry) (rows int64) {
	for _, entry := range files {
		rows += entry.DataFile().Count()
	}
	return rows
}

// Count returns how many rows the files have. It opens only those that may have deletes.
func (s *Scan) Count(ctx context.Context) (int64, error) {
	all := s.Files
	defer func() { s.Files = all }()
	s.Files = slices.DeleteFunc(slices.Clone(all), func(entry iceberg.ManifestEntry) bool { return !s.HasDeletes(entry) })
	rows := StoredRows(all) - StoredRows(s.Files)
	err := s.Read(ctx, iceberg.NewSchema(0), func(batch arrow.RecordBatch) error {
		rows += batch.NumRows()
		return nil
	})
	return rows, err
}
