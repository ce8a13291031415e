package geojson

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

type writer struct {
	sink.Text
	keys       [][]byte // nil for a column that is no property
	isGeometry []bool
	// A feature's geometry is the first of these that is not null.
	geometries []placedColumn
	notices    []string
}

type placedColumn struct {
	index    int
	standard *geo.RFC7946
}

// NewWriter starts a feature collection in longitude and latitude.
func NewWriter(out io.Writer, shape sink.Shape) (sink.Writer, error) {
	w := &writer{isGeometry: shape.GeometryMarks(), keys: make([][]byte, len(shape.Fields))}
	for i, field := range shape.Fields {
		column := shape.Geo.Column(field.Name)
		if column == nil || field.Name != shape.Geo.Primary && field.Name != shape.StandIn {
			w.keys[i] = append(columns.AppendJSONString(nil, field.Name), ':')
			continue
		}
		standard, err := geo.NewRFC7946(column.CRS)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(column.Types, func(name string) bool { return strings.HasSuffix(name, "M") }) {
			w.notices = []string{"GeoJSON has no room for M coordinates, so they were left out; GeoParquet and CSV keep them"}
		}
		w.geometries = append(w.geometries, placedColumn{i, standard})
	}
	w.AppendRow, w.Separator, w.Tail = w.appendFeature, ",", "\n]}\n"
	return w, w.Start(out, shape, []byte(`{"type":"FeatureCollection","features":[`))
}

func (w *writer) Finish() ([]string, error) {
	_, err := w.Text.Finish()
	for _, column := range w.geometries {
		w.notices = append(w.notices, column.standard.Notices()...)
	}
	return w.notices, err
}

func (w *writer) appendFeature(dst []byte, batch arrow.RecordBatch, row int) (_ []byte, err error) {
	dst = append(dst, "\n"+`{"type":"Feature","properties":{`...)
	for i, values := range batch.Columns() {
		if w.keys[i] == nil {
			continue
		}
		dst = append(columns.AppendComma(dst), w.keys[i]...)
		if !w.isGeometry[i] || values.IsNull(row) {
			dst = columns.AppendJSON(dst, values, row)
			continue
		}
		if dst, err = sink.AppendCell(append(dst, '"'), values, row, true); err != nil {
			return nil, fmt.Errorf("column %s: %w", batch.ColumnName(i), err)
		}
		dst = append(dst, '"')
	}
	dst = append(dst, `},"geometry":`...)
	for _, column := range w.geometries {
		if values := batch.Column(column.index).(*array.Binary); values.IsValid(row) {
			if dst, err = column.standard.Append(dst, values.Value(row)); err != nil {
				return nil, fmt.Errorf("column %s: %w", batch.ColumnName(column.index), err)
			}
			return append(dst, '}'), nil
		}
	}
	return append(dst, "null}"...), nil
}
