package lake

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/metrics"
	"github.com/firn/firn/internal/iceberg/storage"
)

// DataWriter writes one Parquet data file of a table.
type DataWriter struct {
	Location string
	meta     table.Metadata
	out      storage.Writer
	file     *pq.Writer
}

// DataLocation is where a table keeps a data file of this name.
func DataLocation(meta table.Metadata, name string) string {
	if folder := meta.Properties()[table.WriteDataPathKey]; folder != "" {
		return storage.Join(folder, name)
	}
	return storage.Join(meta.Location(), "data", name)
}

// NewDataWriter starts a data file in the current schema of meta. Defer Abort, and Close on success.
// Extra columns follow the table's, and are no part of it.
func NewDataWriter(ctx context.Context, store storage.Store, meta table.Metadata, location string, extra ...iceberg.NestedField) (*DataWriter, error) {
	out, err := store.Create(ctx, location)
	if err != nil {
		return nil, err
	}
	file, err := pq.NewWriter(out, columns.ArrowSchema(iceberg.NewSchema(0, append(meta.CurrentSchema().Fields(), extra...)...)))
	if err != nil {
		out.Abort()
		return nil, err
	}
	return &DataWriter{Location: location, meta: meta, out: out, file: file}, nil
}

// NewDataWriter starts a data file, in the staged schema, that belongs to this commit.
func (t *Txn) NewDataWriter(ctx context.Context) (*DataWriter, error) {
	store, err := t.Store(ctx)
	if err != nil {
		return nil, err
	}
	location := DataLocation(t.staged, t.fileID()+".parquet")
	t.Own(location)
	return NewDataWriter(ctx, store, t.staged, location)
}

// Write adds a batch, in the table's Arrow schema, as one row group.
func (w *DataWriter) Write(batch arrow.RecordBatch) error {
	compression, err := DataCompression(w.meta)
	if err != nil {
		return err
	}
	group, err := pq.Encode(batch, compression)
	if err != nil {
		return err
	}
	return w.Append(group)
}

// Append adds a row group that is already encoded.
func (w *DataWriter) Append(group *pq.Group) error { return w.file.Append(group) }

// Size is how many bytes have been written.
func (w *DataWriter) Size() int64 { return w.file.Size() }

// Abort discards the file. It does nothing after Close.
func (w *DataWriter) Abort() { w.out.Abort() }

// Close finishes the file, with these pairs in its footer, and describes it for a manifest.
// Partition holds its values by partition field id.
func (w *DataWriter) Close(spec iceberg.PartitionSpec, partition map[int]any, pairs map[string]string) (iceberg.DataFile, error) {
	footer, err := w.file.Close(pairs)
	if err != nil {
		return nil, err
	}
	if err := w.out.Close(); err != nil {
		return nil, err
	}
	return describe(footer, w.meta, w.Location, w.file.Size(), spec, partition)
}

// DescribeDataFile is what [DataWriter.Close] returned for a file that another process wrote.
func DescribeDataFile(ctx context.Context, store storage.Store, meta table.Metadata, location string, spec iceberg.PartitionSpec, partition map[int]any) (iceberg.DataFile, error) {
	f, err := store.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	reader, err := file.NewParquetReader(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return describe(reader.MetaData(), meta, location, reader.MetaData().GetSourceFileSize(), spec, partition)
}

func describe(footer *metadata.FileMetaData, meta table.Metadata, location string, size int64, spec iceberg.PartitionSpec, partition map[int]any) (iceberg.DataFile, error) {
	builder, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, location, iceberg.ParquetFile, partition, nil, nil, footer.NumRows, size)
	if err != nil {
		return nil, err
	}
	var offsets []int64
	for _, group := range footer.RowGroups {
		offsets = append(offsets, group.GetFileOffset())
	}
	if slices.IsSorted(offsets) && len(offsets) > 0 {
		builder.SplitOffsets(offsets)
	}
	metrics.Measure(footer, meta).SetOn(builder)
	return builder.Build(), nil
}
