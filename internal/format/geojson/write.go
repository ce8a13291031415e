package geojson

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

type writer struct {
	sink.Text
	// exact keeps all that RFC 7946 would change: the CRS, the order of rings, measures and NaN.
	exact bool
	// keepsCRS is exact for geometries alone.
	keepsCRS bool
	// opening and closing are round the members of each feature.
	opening, closing string
	id               *member
	properties       []member
	// A feature's geometry is the first of these that is not null.
	geometries []placedColumn
	notices    []string
}

type member struct {
	key                []byte
	field              int
	isGeometry, isJSON bool
}

type placedColumn struct {
	field    int
	standard *geo.RFC7946 // nil if the coordinates stay as they are
}

// NewWriter starts a feature collection, or with lines a feature on each line. Coordinates become
// longitude and latitude, unless the shape has a dialect or keepCRS is set.
func NewWriter(ctx context.Context, out io.Writer, shape sink.Shape, lines, keepCRS bool) (sink.Writer, error) {
	w, dialect := &writer{exact: shape.Dialect != nil}, cmp.Or(shape.Dialect, &source.Dialect{})
	primary, _ := shape.Primary()
	hasOtherCRS := primary != nil && !primary.CRS.Equal(geo.CRS{})
	w.keepsCRS = w.exact || keepCRS && hasOtherCRS
	for i, field := range shape.Fields {
		column, spelled := shape.Geo.Column(field.Name), dialect.Column(field.Name)
		m := member{append(columns.AppendJSONString(nil, field.Name), ':'), i, column != nil, spelled.Type == typeJSON}
		switch {
		case column != nil && (field.Name == shape.Geo.Primary || field.Name == shape.StandIn):
			if w.keepsCRS && !column.CRS.Equal(primary.CRS) {
				return nil, sink.Refuse("the rows are in both %s and %s, and GeoJSON can name only one; leave out --keep-crs", column.CRS, primary.CRS)
			}
			if err := w.addGeometry(i, column); err != nil {
				return nil, err
			}
		case spelled.Role == source.RoleID:
			m.key, w.id = []byte(`"id":`), &m
		default:
			w.properties = append(w.properties, m)
		}
	}
	crs, lineEnd := "", "\n"
	if w.keepsCRS && primary != nil {
		crs = crsMember(primary.CRS, dialect.CRS)
	}
	switch {
	case !lines || !hasOtherCRS || w.exact:
	case w.keepsCRS:
		w.notices = append(w.notices, fmt.Sprintf("each feature names its CRS, %s, but GDAL and QGIS take every such file for longitude and latitude; "+
			"set the CRS there by hand, as with 'ogr2ogr -s_srs'", primary.CRS))
	default:
		w.notices = append(w.notices, fmt.Sprintf("the coordinates became longitude and latitude, as readers of this format expect; --keep-crs keeps %s", primary.CRS))
	}
	if dialect.CRLF {
		lineEnd = "\r\n"
	}
	if lines || dialect.Sequence {
		w.opening, w.closing = dialect.Separator+`{"type":"Feature",`+crs, "}"+lineEnd
		return w, w.Start(ctx, out, shape, nil, w.encoder)
	}
	w.opening, w.closing, w.Separator, w.Tail = lineEnd+`{"type":"Feature",`, "}", ",", lineEnd+"]}"+lineEnd
	head := []byte(`{"type":"FeatureCollection",`)
	if dialect.Layer != "" {
		head = append(columns.AppendJSONString(append(head, `"name":`...), dialect.Layer), ',')
	}
	return w, w.Start(ctx, out, shape, append(head, crs+`"features":[`...), w.encoder)
}

func (w *writer) addGeometry(field int, column *geo.Column) (err error) {
	placed := placedColumn{field: field}
	if !w.keepsCRS {
		placed.standard, err = geo.NewRFC7946(column.CRS)
	}
	if !w.keepsCRS && slices.ContainsFunc(column.Types, func(name string) bool { return strings.HasSuffix(name, "M") }) {
		w.notices = []string{"GeoJSON has no room for M coordinates, so they were left out; GeoParquet and CSV keep them"}
	}
	w.geometries = append(w.geometries, placed)
	return err
}

// crsMember declares a CRS as GeoJSON did in 2008, in the file's own words if they still hold.
func crsMember(crs geo.CRS, spelled string) string {
	if declared, err := geo.ParseCRS(crsName(spelled)); err == nil && declared.Equal(crs) {
		return `"crs":` + spelled + ","
	}
	name := crs.WKT2()
	switch {
	case crs.Equal(geo.CRS{}) && spelled == "":
		return ""
	case crs.IsUnknown():
		name = "unknown"
	case crs.Code() != "":
		name = "urn:ogc:def:crs:" + strings.Replace(crs.Code(), ":", "::", 1)
	}
	return `"crs":{"type":"name","properties":{"name":` + string(columns.AppendJSONString(nil, name)) + "}},"
}

func (w *writer) Finish() ([]string, error) {
	_, err := w.Text.Finish()
	for _, column := range w.geometries {
		if column.standard != nil {
			w.notices = append(w.notices, column.standard.Notices()...)
		}
	}
	return w.notices, err
}

func (w *writer) encoder(batch arrow.RecordBatch) sink.Encoder {
	var parsed sink.Geometry
	return sink.Encoder{Append: func(dst []byte, row int) (_ []byte, err error) {
		if dst = append(dst, w.opening...); w.id != nil && !columns.IsNull(batch.Column(w.id.field), row) {
			if dst, err = w.appendMember(dst, w.id, batch, row); err != nil {
				return nil, err
			}
			dst = append(dst, ',')
		}
		dst = append(dst, `"properties":{`...)
		for i := range w.properties {
			if dst, err = w.appendMember(columns.AppendComma(dst), &w.properties[i], batch, row); err != nil {
				return nil, err
			}
		}
		dst, err = w.appendGeometry(append(dst, `},"geometry":`...), &parsed, batch, row)
		return append(dst, w.closing...), err
	}}
}

func (w *writer) appendMember(dst []byte, m *member, batch arrow.RecordBatch, row int) (_ []byte, err error) {
	dst = append(dst, m.key...)
	values := batch.Column(m.field)
	if m.isGeometry && values.IsValid(row) {
		if dst, err = sink.AppendCell(append(dst, '"'), values, row, true); err != nil {
			return nil, fmt.Errorf("column %s: %w", batch.ColumnName(m.field), err)
		}
		return append(dst, '"'), nil
	}
	if text, ok := values.(*array.String); ok && m.isJSON && json.Valid([]byte(text.Value(row))) {
		return append(dst, text.Value(row)...), nil
	}
	if w.exact {
		return columns.AppendJSON5(dst, values, row), nil
	}
	return columns.AppendJSON(dst, values, row), nil
}

func (w *writer) appendGeometry(dst []byte, parsed *sink.Geometry, batch arrow.RecordBatch, row int) (_ []byte, err error) {
	for _, column := range w.geometries {
		values := batch.Column(column.field).(*array.Binary)
		switch {
		case values.IsNull(row):
			continue
		case !w.keepsCRS:
			dst, err = column.standard.Append(dst, values.Value(row))
		default:
			if err = parsed.Parse(values.Value(row)); err == nil {
				dst = appendAsStored(dst, parsed)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", batch.ColumnName(column.field), err)
		}
		return dst, nil
	}
	return append(dst, "null"...), nil
}
