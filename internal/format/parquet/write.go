package parquet

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
)

// Writer writes GeoParquet. Where it gets a whole row group, it copies the stored columns
// and encodes only those that differ.
type Writer struct {
	sink.Shape
	file *pq.Writer
	// stored is how Firn's data files hold the fields, and original the fields with the types that
	// their files had, which some lose in Parquet.
	stored   *pq.Layout
	original []arrow.Field
	covering *arrow.Field // the box column to add, if any

	mu      sync.Mutex
	extents map[string]*geometrySummary // nil if the shape is measured already

	// Small batches wait, so that a sparse selection does not make tiny row groups.
	waiting      []arrow.RecordBatch
	waitingBytes int
	groupRows    int
	groupBytes   int
}

type geometrySummary struct {
	types map[string]bool
	box   geo.Box
}

// NewWriter starts a file. Covering adds a column with the box of each geometry, unless there is one.
func NewWriter(out io.Writer, shape sink.Shape, covering bool) (*Writer, error) {
	restored, _, err := source.Restore(arrow.NewSchema(shape.Fields, nil))
	if err != nil {
		return nil, err
	}
	w := &Writer{Shape: shape}
	w.groupRows, w.groupBytes = pq.GroupSize(restored)
	w.original = columns.MapFields(restored.Fields(), func(field arrow.Field) arrow.Field {
		field.Metadata = arrow.Metadata{}
		return field
	})
	if primary := shape.Geo.PrimaryColumn(); covering && primary != nil && primary.Covering == "" {
		w.covering = new(coveringField(sink.FreeFieldName(shape.Fields, "bbox", primary.Name+"_")))
		primary.Covering, w.original = w.covering.Name, append(w.original, *w.covering)
	}
	if !shape.Measured && shape.Geo != nil {
		w.extents = map[string]*geometrySummary{}
		for _, column := range shape.Geo.Columns {
			w.extents[column.Name] = &geometrySummary{map[string]bool{}, geo.EmptyBox()}
		}
	}
	if w.stored, err = pq.NewLayout(shape.Fields); err != nil {
		return nil, err
	}
	w.file, err = pq.NewWriter(out, w.Schema())
	return w, err
}

// asParquetHolds gives a duration as a count. The Arrow schema in the footer says of what.
func asParquetHolds(field arrow.Field) arrow.Field {
	if field.Type.ID() == arrow.DURATION {
		field.Type = arrow.PrimitiveTypes.Int64
	}
	return field
}

func coveringField(name string) arrow.Field {
	var sides []arrow.Field
	for _, side := range []string{"xmin", "ymin", "xmax", "ymax"} {
		sides = append(sides, arrow.Field{Name: side, Type: arrow.PrimitiveTypes.Float64, Nullable: true})
	}
	return arrow.Field{Name: name, Type: arrow.StructOf(sides...), Nullable: true}
}

// Schema is that of the file.
func (w *Writer) Schema() *arrow.Schema {
	return arrow.NewSchema(columns.MapFields(w.original, asParquetHolds), nil)
}

// AsWritten measures a batch, and gives it the file's columns.
func (w *Writer) AsWritten(batch arrow.RecordBatch) (arrow.RecordBatch, error) {
	boxes, err := w.measure(batch)
	if err != nil {
		return nil, err
	}
	return finalColumns(batch, w.covering, boxes)
}

// Append adds a row group that was encoded from the results of AsWritten.
func (w *Writer) Append(group *pq.Group) error { return w.file.Append(group) }

// Prepare encodes the rows.
func (w *Writer) Prepare(batch arrow.RecordBatch) (sink.Step, error) {
	batch, err := w.AsWritten(batch)
	if err != nil {
		return nil, err
	}
	if size := int(columns.Size(batch)); size < w.groupBytes/2 && int(batch.NumRows()) < w.groupRows/2 {
		return func() error {
			w.waiting = append(w.waiting, batch)
			if w.waitingBytes += size; w.waitingBytes < w.groupBytes {
				return nil
			}
			return w.flush()
		}, nil
	}
	group, err := pq.Encode(batch, pq.Fast)
	return w.afterFlush(func() error { return w.file.Append(group) }), err
}

func (w *Writer) afterFlush(write sink.Step) sink.Step {
	return func() error {
		if err := w.flush(); err != nil {
			return err
		}
		return write()
	}
}

func (w *Writer) flush() error {
	if len(w.waiting) == 0 {
		return nil
	}
	batch, err := columns.Concatenate(w.waiting)
	w.waiting, w.waitingBytes = nil, 0
	if err != nil {
		return err
	}
	group, err := pq.Encode(batch, pq.Fast)
	if err != nil {
		return err
	}
	return w.file.Append(group)
}

// finalColumns gives a batch the types to write, and the covering column if there is one.
func finalColumns(batch arrow.RecordBatch, covering *arrow.Field, boxes arrow.Array) (arrow.RecordBatch, error) {
	restored, restore, err := source.Restore(batch.Schema())
	if err == nil {
		batch, err = restore(batch)
	}
	if err == nil {
		batch, err = columns.Conform(batch, arrow.NewSchema(columns.MapFields(restored.Fields(), asParquetHolds), nil), columns.ByName)
	}
	if err != nil || covering == nil {
		return batch, err
	}
	schema := arrow.NewSchema(append(batch.Schema().Fields(), *covering), nil)
	return array.NewRecordBatch(schema, append(slices.Clip(batch.Columns()), boxes), batch.NumRows()), nil
}

// PrepareCopy takes the live rows of a whole row group without decoding them, and counts them. It returns no step if it cannot.
func (w *Writer) PrepareCopy(ctx context.Context, group *scan.RowGroup) (_ sink.Step, rows int64, _ error) {
	copied, rows, err := group.EncodedLive(ctx, w.stored)
	if err != nil || !slices.ContainsFunc(copied, func(c *pq.Column) bool { return c != nil }) {
		return nil, 0, err
	}
	var decode, encode []arrow.Field
	for i, field := range w.Fields {
		if !arrow.TypeEqual(field.Type, w.original[i].Type) {
			copied[i] = nil
		}
		if copied[i] == nil {
			encode = append(encode, field)
		} else if err := copied[i].Verify(); err != nil {
			return nil, 0, fmt.Errorf("table file %s: %w", group.File().FilePath(), err)
		}
		if copied[i] == nil || w.mustMeasure(field.Name) {
			decode = append(decode, field)
		}
	}
	if w.covering != nil {
		copied = append(copied, nil)
	}
	if decode != nil {
		encoded, err := w.encodeSome(ctx, group, decode, encode)
		if err != nil {
			return nil, 0, err
		}
		for _, column := range encoded {
			copied[slices.Index(copied, nil)] = column
		}
	}
	return w.afterFlush(func() error { return w.file.AppendColumns(copied) }), rows, nil
}

// encodeSome reads and measures some columns of a row group, and encodes some of those and the covering.
func (w *Writer) encodeSome(ctx context.Context, group *scan.RowGroup, decode, encode []arrow.Field) ([]*pq.Column, error) {
	var batches []arrow.RecordBatch
	err := group.Read(ctx, arrow.NewSchema(decode, nil), func(batch arrow.RecordBatch) error {
		boxes, err := w.measure(batch)
		if err == nil {
			batch, err = columns.Conform(batch, arrow.NewSchema(encode, nil), columns.ByID)
		}
		if err == nil {
			batch, err = finalColumns(batch, w.covering, boxes)
		}
		batches = append(batches, batch)
		return err
	})
	if err != nil || encode == nil && w.covering == nil {
		return nil, err
	}
	batch, err := columns.Concatenate(batches)
	if err != nil {
		return nil, err
	}
	encoded, err := pq.Encode(batch, pq.Snappy) // zstd would take longer than all the copying
	if err != nil {
		return nil, err
	}
	return encoded.Columns()
}

func (w *Writer) mustMeasure(name string) bool {
	return w.extents[name] != nil || w.covering != nil && name == w.Geo.Primary
}

// measure sums up the geometries of a batch, and returns the covering column if one is wanted.
func (w *Writer) measure(batch arrow.RecordBatch) (covering arrow.Array, err error) {
	for i, values := range batch.Columns() {
		name := batch.ColumnName(i)
		if !w.mustMeasure(name) {
			continue
		}
		geometries, spherical := values.(*array.Binary), w.Geo.Column(name).IsSpherical()
		boxes, types, extent := make([]geo.Box, values.Len()), []geo.Type{}, geo.EmptyBox()
		for row := range boxes {
			if values.IsNull(row) {
				continue
			}
			shape, err := geo.Measure(geometries.Value(row), spherical)
			if err != nil {
				return nil, fmt.Errorf("column %s: %w", name, err)
			}
			if boxes[row], extent = shape.Box, extent.Union(shape.Box); !slices.Contains(types, shape.Type) {
				types = append(types, shape.Type)
			}
		}
		if summary := w.extents[name]; summary != nil {
			w.mu.Lock()
			summary.box = summary.box.Union(extent)
			for _, t := range types {
				summary.types[t.String()] = true
			}
			w.mu.Unlock()
		}
		if w.covering != nil && name == w.Geo.Primary {
			covering = boxColumn(*w.covering, boxes, values)
		}
	}
	return covering, nil
}

// boxColumn is null where the geometry is, and NaN where it is empty.
func boxColumn(field arrow.Field, boxes []geo.Box, geometries arrow.Array) arrow.Array {
	builder := array.NewStructBuilder(memory.DefaultAllocator, field.Type.(*arrow.StructType))
	builder.Reserve(len(boxes))
	for row, box := range boxes {
		if geometries.IsNull(row) {
			builder.AppendNull()
			continue
		}
		builder.Append(true)
		for i, side := range [...]float64{box.XMin, box.YMin, box.XMax, box.YMax} {
			if box.IsEmpty() {
				side = math.NaN()
			}
			builder.FieldBuilder(i).(*array.Float64Builder).Append(side)
		}
	}
	return builder.NewArray()
}

// Close does nothing, since the writer holds only memory.
func (w *Writer) Close() {}

// Finish writes the footer.
func (w *Writer) Finish() ([]string, error) {
	if err := w.flush(); err != nil {
		return nil, err
	}
	pairs := map[string]string{}
	if w.covering != nil {
		pairs[addedCoveringKey] = w.covering.Name
	}
	if w.Geo != nil {
		for name, summary := range w.extents {
			column := w.Geo.Column(name)
			column.Types, column.Box = slices.Sorted(maps.Keys(summary.types)), &summary.box
		}
		encoded, err := w.Geo.GeoParquet()
		if w.Dialect != nil {
			encoded, err = w.Geo.GeoParquetAsStored()
		}
		if err != nil {
			return nil, err
		}
		pairs["geo"] = string(encoded)
	}
	if !slices.EqualFunc(w.Fields, w.original[:len(w.Fields)], func(a, b arrow.Field) bool { return arrow.TypeEqual(a.Type, b.Type) }) {
		// Arrow readers take a file's metadata from this schema, so it repeats the other pairs.
		var encoded bytes.Buffer
		if err := ipc.NewWriter(&encoded, ipc.WithSchema(arrow.NewSchema(w.original, new(arrow.MetadataFrom(pairs))))).Close(); err != nil {
			return nil, err
		}
		pairs["ARROW:schema"] = base64.StdEncoding.EncodeToString(encoded.Bytes())
	}
	_, err := w.file.Close(pairs)
	return nil, err
}
