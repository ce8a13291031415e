package columns

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Filter returns the rows of a batch for which keep is true.
func Filter(batch arrow.RecordBatch, keep []bool) (arrow.RecordBatch, error) {
	if !slices.Contains(keep, false) {
		return batch, nil
	}
	return copyRows(batch, keep)
}

// copyRows is Filter for a result that shares no values with the batch.
func copyRows(batch arrow.RecordBatch, keep []bool) (arrow.RecordBatch, error) {
	if batch.NumCols() == 0 {
		var count int64
		for _, kept := range keep {
			if kept {
				count++
			}
		}
		return batch.NewSlice(0, count), nil
	} else if !slices.Contains(keep, true) {
		return batch.NewSlice(0, 0), nil
	}
	mask := array.NewBooleanBuilder(memory.DefaultAllocator)
	mask.AppendValues(keep, nil)
	return compute.FilterRecordBatch(context.Background(), batch, mask.NewArray(), compute.DefaultFilterOptions())
}

// Keeping returns a function that takes successive batches, and calls emit with the rows that are marked in keep. It
// skips empty batches.
func Keeping(keep []bool, emit func(arrow.RecordBatch) error) func(arrow.RecordBatch) error {
	return filtering(Filter, keep, emit)
}

// Copying is like [Keeping], for batches that are valid only during the call. It copies the rows, so emit may keep
// them.
func Copying(keep []bool, emit func(arrow.RecordBatch) error) func(arrow.RecordBatch) error {
	return filtering(copyRows, keep, emit)
}

func filtering(filter func(arrow.RecordBatch, []bool) (arrow.RecordBatch, error), keep []bool, emit func(arrow.RecordBatch) error) func(arrow.RecordBatch) error {
	return func(batch arrow.RecordBatch) error {
		kept, err := filter(batch, keep[:batch.NumRows()])
		keep = keep[batch.NumRows():]
		if err != nil || kept.NumRows() == 0 {
			return err
		}
		return emit(kept)
	}
}

// Size returns the bytes of a batch's buffers.
func Size(batch arrow.RecordBatch) (bytes int64) {
	for _, values := range batch.Columns() {
		bytes += int64(values.Data().SizeInBytes())
	}
	return bytes
}

// Concatenate joins one or more batches of the same schema.
func Concatenate(batches []arrow.RecordBatch) (arrow.RecordBatch, error) {
	if len(batches) == 1 {
		return batches[0], nil
	}
	joined := make([]arrow.Array, batches[0].NumCols())
	for i := range joined {
		var parts []arrow.Array
		for _, batch := range batches {
			parts = append(parts, batch.Column(i))
		}
		var err error
		if joined[i], err = array.Concatenate(parts, memory.DefaultAllocator); err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(batches[0].Schema(), joined, -1), nil
}

// Path leads to a top-level field, and on through the fields of structs.
type Path []arrow.Field

// Leaf returns the field at the end of the path.
func (p Path) Leaf() arrow.Field { return p[len(p)-1] }

// Values returns the leaf's values in a batch that has the path's first field, and whether
// each is present: neither it nor a struct round it is null.
func (p Path) Values(batch arrow.RecordBatch) (values arrow.Array, present []bool) {
	present = slices.Repeat([]bool{true}, int(batch.NumRows()))
	for depth, field := range p {
		if depth == 0 {
			values = batch.Column(batch.Schema().FieldIndices(field.Name)[0])
		} else {
			at, _ := values.DataType().(*arrow.StructType).FieldIdx(field.Name)
			values = values.(*array.Struct).Field(at)
		}
		if values.NullN() > 0 {
			for i := range present {
				present[i] = present[i] && !IsNull(values, i)
			}
		}
	}
	return values, present
}

// IsNull is like values.IsNull(i), but is also true for Arrow's null type.
func IsNull(values arrow.Array, i int) bool {
	return values.IsNull(i) || values.DataType().ID() == arrow.NULL
}

// PathTo returns the path to a field id, or nil if no path through structs leads there.
func PathTo(fields []arrow.Field, id int) Path {
	for _, field := range fields {
		if FieldID(field) == id {
			return Path{field}
		}
		if inner, ok := field.Type.(*arrow.StructType); ok {
			if rest := PathTo(inner.Fields(), id); rest != nil {
				return append(Path{field}, rest...)
			}
		}
	}
	return nil
}
