package follow

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"github.com/firn/firn/internal/follow/web"
	"github.com/firn/firn/internal/format/geojson"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// esriLayout turns pages of Esri's JSON into batches.
type esriLayout struct {
	schema   *arrow.Schema
	geometry *geo.Metadata // nil for a table; else the last column
	shape    esriShape
	idField  string
	// columns holds the position of each field, by its name and by that in lower case, or -1 if it is left out.
	columns map[string]int
	// widened has the types of the fields that the layer wrongly calls 32-bit integers.
	widened map[string]arrow.DataType
}

// esriType returns the Arrow type of a field, or nil if queries do not return its values.
func esriType(name string) arrow.DataType {
	switch strings.TrimPrefix(name, "esriFieldType") {
	case "SmallInteger", "Integer":
		return arrow.PrimitiveTypes.Int32
	case "OID", "BigInteger":
		return arrow.PrimitiveTypes.Int64
	case "Single":
		return arrow.PrimitiveTypes.Float32
	case "Double":
		return arrow.PrimitiveTypes.Float64
	case "Date", "TimestampOffset":
		return arrow.FixedWidthTypes.Timestamp_us
	case "DateOnly":
		return arrow.FixedWidthTypes.Date32
	case "TimeOnly":
		return arrow.FixedWidthTypes.Time64us
	case "Geometry", "Blob", "Raster":
		return nil
	}
	return arrow.BinaryTypes.String
}

// tooNarrowError is a number that does not fit the integer type of its field. Servers that guess their types
// from one row, as Koop does, send such numbers.
type tooNarrowError struct {
	field, value string
	wider        arrow.DataType
}

func (e *tooNarrowError) Error() string {
	return fmt.Sprintf("the layer says that %s is a 32-bit integer, but a row has %s there", e.field, e.value)
}

// newEsriLayout takes the wider types that some integer fields were found to need, and adds those that they have in the collection.
func (f *fetch) newEsriLayout(layer *arcGISLayer, widened map[string]arrow.DataType) (*esriLayout, error) {
	l := &esriLayout{idField: layer.ObjectIDField, columns: map[string]int{}, widened: widened}
	var fields []arrow.Field
	for _, field := range layer.Fields {
		if l.idField == "" && field.Type == "esriFieldTypeOID" || strings.EqualFold(l.idField, field.Name) {
			l.idField, f.Fetched.Key = field.Name, []string{field.Name}
		}
		at, dataType := -1, esriType(field.Type)
		if dataType == arrow.PrimitiveTypes.Int32 {
			if now := f.currentType([]string{field.Name}); widened[field.Name] == nil && now != nil && (now.ID() == arrow.INT64 || now.ID() == arrow.FLOAT64) {
				widened[field.Name] = now
			}
			dataType = cmp.Or(widened[field.Name], dataType)
		}
		// The id is left out when the collection has another key, because reloading the layer renumbers every row.
		isSpare := field.Name == l.idField && len(f.Request.Key) > 0 && !slices.ContainsFunc(f.Request.Key, func(name string) bool { return f.isNameOf(name, field.Name) })
		if dataType != nil && !isSpare {
			at, fields = len(fields), append(fields, arrow.Field{Name: field.Name, Type: dataType, Nullable: true})
		} else if dataType == nil && field.Type != "esriFieldTypeGeometry" {
			f.notice("the field %q is left out, because ArcGIS does not send its values", field.Name)
		}
		l.columns[strings.ToLower(field.Name)], l.columns[field.Name] = at, at
	}
	if layer.GeometryType != "" && layer.Type != "Table" {
		if layer.GeometryType == "esriGeometryMultiPatch" {
			return nil, errors.New("its geometries are multipatches, which ArcGIS does not send whole")
		}
		if layer.HasZ {
			l.shape.Dimensions += geo.Z
		}
		if layer.HasM {
			l.shape.Dimensions += geo.M
		}
		name := source.FreeName("geometry", func(name string) bool { at, taken := l.columns[name]; return taken && at >= 0 })
		fields = append(fields, arrow.Field{Name: name, Type: arrow.BinaryTypes.Binary, Nullable: true})
		if l.geometry = source.SingleGeometry(name, layer.Extent.SpatialReference.crs()); l.geometry.Columns[0].CRS.IsUnknown() {
			f.notice("the layer names no CRS that Firn knows; 'firn follow --crs' gives it one")
		}
	}
	l.schema = arrow.NewSchema(fields, nil)
	return l, nil
}

// isNameOf reports whether a field of the source lands in a column of the collection.
func (f *fetch) isNameOf(column, field string) bool {
	return slices.ContainsFunc(append([]string{column}, f.Current.FormerNames[column]...), func(name string) bool { return strings.EqualFold(name, field) })
}

// esriRows is one decoded page.
type esriRows struct {
	page
	batch     arrow.RecordBatch
	objectIDs []int64
}

// esriDecoder reads one page.
type esriDecoder struct {
	*esriLayout
	esriRows
	c     *geojson.Cursor
	shape esriShape
	cells []*source.Cells
	// filled counts the values in each column.
	filled []int
}

// decode reads the answer to a query. The refusal function turns the answer's "error" member into an error.
func (l *esriLayout) decode(body []byte, refusal func([]byte) error) (esriRows, error) {
	d := &esriDecoder{esriLayout: l, c: geojson.NewCursor(body), shape: l.shape, filled: make([]int, l.schema.NumFields())}
	for _, field := range l.schema.Fields() {
		d.cells = append(d.cells, source.NewCells(field.Type))
	}
	d.anonymous = l.idField == ""
	var hasFeatures bool
	var reference spatialReference
	for name := range d.c.Members() {
		switch string(name) {
		case "error":
			return esriRows{}, refusal(d.c.Raw())
		case "features":
			hasFeatures = true
			for range d.c.Elements() {
				d.feature(body)
			}
		case "spatialReference":
			_ = json.Unmarshal(d.c.Raw(), &reference) // an unreadable reference is ignored
		default:
			d.c.Raw()
		}
	}
	_, isTooNarrow := errors.AsType[*tooNarrowError](d.c.Err())
	if _, misfit := errors.AsType[*source.Refusal](d.c.Err()); misfit || isTooNarrow {
		return esriRows{}, d.c.Err()
	} else if d.c.Err() != nil || !hasFeatures {
		return esriRows{}, web.Transient{Err: errBrokenPage}
	}
	if l.geometry != nil && reference.WKID+reference.LatestWKID != 0 {
		if sent, own := reference.crs(), l.geometry.Columns[0].CRS; !sent.IsUnknown() && !own.IsUnknown() && sent.Code() != own.Code() && !sent.Equal(own) {
			return esriRows{}, fmt.Errorf("the layer is in %s, but the server sent rows in %s", own, sent)
		}
	}
	columns := make([]arrow.Array, len(d.cells))
	for i, cells := range d.cells {
		columns[i] = cells.Take()
	}
	d.batch = array.NewRecordBatch(l.schema, columns, int64(len(d.ids)))
	return d.esriRows, nil
}

var errBrokenPage = errors.New("the server sent a page that is cut off, or is not a list of features")

func misfit(format string, args ...any) error {
	return &source.Refusal{Reason: fmt.Sprintf(format, args...)}
}

func (d *esriDecoder) feature(body []byte) {
	start, row := d.c.Offset(), len(d.ids)
	for name := range d.c.Members() {
		switch last := len(d.cells) - 1; {
		case string(name) == "attributes":
			d.attributes(row)
		case string(name) == "geometry" && d.geometry != nil && d.filled[last] == row:
			d.shape.read(d.c, d.cells[last])
			d.filled[last]++
		default:
			d.c.Raw()
		}
	}
	for i, cells := range d.cells {
		if d.filled[i] == row {
			cells.Null()
			d.filled[i]++
		}
	}
	switch {
	case d.anonymous:
		d.ids = append(d.ids, xxh3.Hash128(body[start:d.c.Offset()]))
	case len(d.objectIDs) != row+1:
		d.c.Fail(misfit("a row has no %s, which is the layer's id", d.idField))
	default:
		d.ids = append(d.ids, rowID{Lo: uint64(d.objectIDs[row])})
	}
}

func (d *esriDecoder) attributes(row int) {
	for name := range d.c.Members() {
		at, known := d.columns[string(name)]
		if !known {
			at, known = d.columns[strings.ToLower(string(name))]
		}
		if !known || at >= 0 && d.filled[at] > row {
			d.c.Fail(misfit("a row has a value for %s, which the layer does not list as a field, or has it twice", source.Excerpt(name)))
			return
		}
		isID := len(name) == len(d.idField) && strings.EqualFold(string(name), d.idField)
		if d.c.Null() {
			continue
		}
		text := d.c.Text()
		if isID {
			if id, ok := parseWhole(text, 64); ok {
				d.objectIDs = append(d.objectIDs, id)
			}
		}
		if at < 0 {
			continue
		}
		d.filled[at]++
		if err := d.value(at, text); err != nil {
			d.c.Fail(err)
		}
	}
}

// value appends a value to a column.
func (d *esriDecoder) value(at int, text []byte) error {
	field := d.schema.Field(at)
	kind, fits := field.Type.ID(), appendEsriValue(d.cells[at], field.Type.ID(), text)
	if fits && (kind != arrow.FLOAT64 || d.widened[field.Name] == nil) {
		return nil
	}
	whole, isWhole := parseWhole(text, 64)
	_, notNumber := strconv.ParseFloat(string(text), 64)
	switch {
	case fits && (!isWhole || max(whole, -whole) <= 1<<53): // a double would round a larger integer
		return nil
	case kind == arrow.INT32 && isWhole:
		return &tooNarrowError{field.Name, string(text), arrow.PrimitiveTypes.Int64}
	case (kind == arrow.INT32 || kind == arrow.INT64 && d.widened[field.Name] != nil) && notNumber == nil:
		return &tooNarrowError{field.Name, string(text), arrow.PrimitiveTypes.Float64}
	}
	return misfit("the column %s is of the type %s, but a row has %s there", field.Name, field.Type, source.Excerpt(text))
}

// parseWhole also takes a whole number that is written as 7.0.
func parseWhole(text []byte, bits int) (int64, bool) {
	n, err := strconv.ParseInt(string(text), 10, bits)
	if err == nil {
		return n, true
	}
	real, err := strconv.ParseFloat(string(text), 64)
	return int64(real), err == nil && real == math.Trunc(real) && math.Abs(real) < math.Ldexp(1, min(bits-1, 53))
}

// appendEsriValue reports whether the value is one of the type.
func appendEsriValue(cells *source.Cells, kind arrow.Type, text []byte) (ok bool) {
	const microsPerDay, latestMilli = 86400e6, math.MaxInt64 / 1000
	var n int64
	switch kind {
	case arrow.STRING:
		cells.Data, ok = append(cells.Data, text...), utf8.Valid(text)
	case arrow.INT32:
		n, ok = parseWhole(text, 32)
		cells.Data = source.LE.AppendUint32(cells.Data, uint32(n))
	case arrow.INT64:
		n, ok = parseWhole(text, 64)
		cells.Data = source.LE.AppendUint64(cells.Data, uint64(n))
	case arrow.FLOAT32:
		real, err := strconv.ParseFloat(string(text), 32)
		cells.Data, ok = source.LE.AppendUint32(cells.Data, math.Float32bits(float32(real))), err == nil
	case arrow.FLOAT64:
		real, err := strconv.ParseFloat(string(text), 64)
		cells.Data, ok = source.AppendFloat64(cells.Data, real), err == nil
	case arrow.TIME64:
		clock, err := time.Parse(time.TimeOnly, string(text))
		cells.Data, ok = source.LE.AppendUint64(cells.Data, uint64(clock.AddDate(1970, 0, 0).UnixMicro())), err == nil
	default: // a Date counts milliseconds, and the newer types are text
		if n, ok = parseWhole(text, 64); ok {
			n, ok = 1000*n, max(n, -n) < latestMilli
		} else if moment, isMoment := source.ParseMoment(text, source.AsDayFirst); isMoment {
			n, ok = moment.Micros, !moment.Swappable
		}
		if kind == arrow.DATE32 {
			cells.Data, ok = source.LE.AppendUint32(cells.Data, uint32(n/microsPerDay)), ok && n%microsPerDay == 0
		} else {
			cells.Data = source.LE.AppendUint64(cells.Data, uint64(n))
		}
	}
	cells.End()
	return ok
}
