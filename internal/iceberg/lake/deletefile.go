package lake

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
)

// UpdateModeKey is the table property that chooses between delete files and rewriting data files.
const UpdateModeKey = "write.update.mode"

// MergesOnRead reports whether rows are taken out of the table with delete files.
func (t *Txn) MergesOnRead() bool {
	mode := t.staged.Properties()[UpdateModeKey]
	return t.staged.Version() > 1 && (mode == "merge-on-read" || mode == "" && !t.Limits().NoPositionDeletes)
}

// WriteDeletes writes a file, which belongs to this commit, that deletes rows of one data file: a
// deletion vector on format 3, and position deletes before that.
func (t *Txn) WriteDeletes(ctx context.Context, target iceberg.DataFile, positions *scan.Positions) (iceberg.DataFile, error) {
	store, err := t.Store(ctx)
	if err != nil {
		return nil, err
	}
	name := DataLocation(t.staged, scan.OwnDeletesPrefix+t.fileID()+"-deletes")
	if t.staged.Version() >= 3 {
		t.Own(name + ".puffin")
		return t.writeVector(ctx, store, name+".puffin", target, positions)
	}
	t.Own(name + ".parquet")
	return t.writePositions(ctx, store, name+".parquet", target, positions)
}

func (t *Txn) writePositions(ctx context.Context, store storage.Store, location string, target iceberg.DataFile, positions *scan.Positions) (iceberg.DataFile, error) {
	compression, err := compressionOf(t.staged, "write.delete.parquet.", "write.parquet.")
	if err != nil {
		return nil, err
	}
	out, err := store.Create(ctx, location)
	if err != nil {
		return nil, err
	}
	defer out.Abort()
	schema := columns.ArrowSchema(iceberg.PositionalDeleteSchema)
	file, err := pq.NewWriter(out, schema)
	if err != nil {
		return nil, err
	}
	const groupRows = 1 << 17
	path := []byte(target.FilePath())
	for some := range slices.Chunk(slices.Collect(positions.Positions()), groupRows) {
		numbers := array.NewData(arrow.PrimitiveTypes.Int64, len(some), []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(some))}, nil, 0, 0)
		group, err := pq.Encode(columns.NewBatch(schema, []arrow.ArrayData{columns.Repeat(arrow.BinaryTypes.String, path, len(some)).Data(), numbers}, len(some)), compression)
		if err == nil {
			err = file.Append(group)
		}
		if err != nil {
			return nil, err
		}
	}
	if _, err := file.Close(nil); err != nil {
		return nil, err
	}
	if err := out.Close(); err != nil {
		return nil, err
	}
	spec := t.staged.PartitionSpecByID(int(target.SpecID()))
	builder, err := iceberg.NewDataFileBuilder(*spec, iceberg.EntryContentPosDeletes, location, iceberg.ParquetFile, target.Partition(), nil, nil, positions.Cardinality(), file.Size())
	if err != nil {
		return nil, err
	}
	// Readers tell from equal bounds which data file it is for, and so read it only with that one.
	bounds := map[int][]byte{iceberg.PositionalDeleteSchema.Field(0).ID: path}
	return builder.LowerBoundValues(bounds).UpperBoundValues(bounds).Build(), nil
}

func (t *Txn) writeVector(ctx context.Context, store storage.Store, location string, target iceberg.DataFile, positions *scan.Positions) (iceberg.DataFile, error) {
	w := dv.NewDVWriter(storage.IO(ctx, store), func(id int32) *iceberg.PartitionSpec { return t.staged.PartitionSpecByID(int(id)) })
	w.Load(target.FilePath(), positions, target.SpecID(), target.Partition())
	vectors, err := w.Flush(ctx, location)
	if err != nil {
		return nil, err
	}
	return vectors[0], nil
}
