package format

import (
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// linearizeCurves has a source give lines and polygons wherever its file has curves and surfaces.
func linearizeCurves(s *source.Source) {
	var shapes []int
	for _, column := range s.Geo.Columns {
		shapes = append(shapes, s.Schema.FieldIndices(column.Name)...)
	}
	noteArcs := sync.OnceFunc(func() { s.Notices = append(s.Notices, "its circular arcs are stored as short straight lines") })
	s.MapBatches(func(batch arrow.RecordBatch) (arrow.RecordBatch, error) {
		for _, at := range shapes {
			values, ok := batch.Column(at).(*array.Binary)
			if !ok || !hasCurves(values) {
				continue
			}
			linear, hasArcs, err := linearize(values)
			if err == nil && hasArcs && !s.Input.Linearize {
				err = geo.ErrArc
			}
			if err != nil {
				return nil, fmt.Errorf("column %q: %w", batch.ColumnName(at), err)
			} else if hasArcs {
				noteArcs()
			}
			columns := slices.Clone(batch.Columns())
			columns[at] = linear
			batch = array.NewRecordBatch(batch.Schema(), columns, batch.NumRows())
		}
		return batch, nil
	})
}

func hasCurves(values *array.Binary) bool {
	for i := range values.Len() {
		if geo.IsCurved(values.Value(i)) {
			return true
		}
	}
	return false
}

func linearize(values *array.Binary) (_ arrow.Array, hasArcs bool, err error) {
	out := source.NewCells(arrow.BinaryTypes.Binary)
	for i := range values.Len() {
		wkb, arcs := values.Value(i), false
		switch {
		case values.IsNull(i):
			out.Null()
			continue
		case geo.IsCurved(wkb):
			out.Data, arcs, err = geo.Linearize(out.Data, wkb)
		default:
			out.Data = append(out.Data, wkb...)
		}
		if err != nil {
			return nil, false, err
		} else if len(out.Data) > source.MaxFeatureBytes {
			return nil, false, source.ErrHugeFeature
		}
		hasArcs = hasArcs || arcs
		out.End()
	}
	return out.Take(), hasArcs, nil
}
