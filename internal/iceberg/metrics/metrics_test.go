package metrics

import (
	"io"
	"math"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/iceberg/columns"
)

func TestNaNsAreCountedAndLeftOutOfBounds(t *testing.T) {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "x", Type: iceberg.PrimitiveTypes.Float64})
	meta, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, "t", nil)
	if err != nil {
		t.Fatal(err)
	}
	w, err := pq.NewWriter(io.Discard, columns.ArrowSchema(schema))
	if err != nil {
		t.Fatal(err)
	}
	nan := math.NaN()
	for _, values := range [][]float64{{nan}, {1, nan, 2}, slices.Repeat([]float64{nan, 5}, 500)} { // the last has a dictionary
		rows := array.NewRecordBuilder(memory.DefaultAllocator, columns.ArrowSchema(schema))
		rows.Field(0).(*array.Float64Builder).AppendValues(values, nil)
		rows.Field(0).AppendNull()
		group, err := pq.Encode(rows.NewRecordBatch(), pq.Fast)
		if err != nil || w.Append(group) != nil {
			t.Fatal(err)
		}
	}
	footer, err := w.Close(nil)
	if err != nil {
		t.Fatal(err)
	}
	m, double := Measure(footer, meta), arrow.PrimitiveTypes.Float64
	if lower, upper := columns.Bound(double, m.lower[1]), columns.Bound(double, m.upper[1]); m.nans[1] != 502 || m.nulls[1] != 3 || lower != 1.0 || upper != 5.0 {
		t.Errorf("%d NaNs and %d nulls, from %v to %v", m.nans[1], m.nulls[1], lower, upper)
	}

	footer.RowGroups[1].Columns[0].MetaData.Statistics.NanCount = nil
	if m := Measure(footer, meta); len(m.nans)+len(m.lower)+len(m.upper) > 0 {
		t.Errorf("a file that does not count its NaNs has %+v", m)
	}
}
