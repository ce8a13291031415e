package geopackage

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// maxColumns is SQLite's limit.
const maxColumns = 2000

var columnTypes = map[sink.Kind]string{
	sink.String: "TEXT", sink.JSON: "TEXT", sink.Binary: "BLOB", sink.Bool: "BOOLEAN", sink.Int32: "MEDIUMINT", sink.Int64: "INTEGER",
	sink.Float32: "FLOAT", sink.Float64: "REAL", sink.Date: "DATE", sink.Timestamp: "DATETIME",
}

// plainType matches the declared types that are safe to put in SQL.
var plainType = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w+( \w+)?( ?\([\d, ]+\))?$`) })

// features is the table that some rows become. Its columns are the primary key, the geometry and
// then the attributes.
type features struct {
	shape sink.Shape
	name  string
	// id is the primary key's name, which is empty in a table without one. idField has its values, unless it is -1.
	id      string
	idField int
	// geometry is nil in a table without one.
	geometry   *geo.Column
	srsID      int32
	attributes []sink.Attribute
	notices    []string

	// What the rows showed.
	extent            sink.Extent
	count, notNumbers int64
	renumbered        int64
}

func newFeatures(shape sink.Shape) (_ *features, err error) {
	f := &features{name: cmp.Or(shape.Layer, "layer"), idField: shape.Index(shape.RowID)}
	if lower := strings.ToLower(f.name); shape.Dialect == nil && (strings.HasPrefix(lower, "gpkg_") || strings.HasPrefix(lower, "sqlite_")) {
		f.name = "layer_" + f.name
	}
	if f.attributes, f.notices, err = shape.Attributes("GeoPackage", sink.Uint64); err != nil {
		return nil, err
	}
	if len(shape.Fields) >= maxColumns {
		return nil, sink.Refuse("a GeoPackage has room for %d columns; choose some with --columns, or write GeoParquet", maxColumns-1)
	}
	at := slices.IndexFunc(f.attributes, func(a sink.Attribute) bool {
		return a.Field == f.idField && (a.Kind == sink.Int64 || a.Kind == sink.Int32)
	})
	if spelled := shape.Dialect.ColumnWith(source.RoleID).Name; at >= 0 {
		f.id, shape.Key, f.attributes = shape.RowID, []string{shape.RowID}, slices.Delete(f.attributes, at, at+1)
	} else if f.idField = -1; spelled != "" || shape.Dialect == nil || shape.Dialect.Columns == nil {
		f.id = source.FreeName(cmp.Or(spelled, "fid"), func(name string) bool {
			return slices.ContainsFunc(shape.Fields, func(field arrow.Field) bool { return strings.EqualFold(field.Name, name) })
		})
	}
	reserved := []string{f.id}
	if f.geometry, _ = shape.Primary(); f.geometry != nil {
		reserved, f.srsID = append(reserved, f.geometry.Name), usualSRSID(f.geometry)
	}
	renames := sink.Rename("GeoPackage", f.attributes, math.MaxInt, func(name string) int { return len(name) }, reserved...)
	f.shape, f.notices = shape, slices.Concat(f.notices, renames, sink.PlanarNotices("GeoPackage", f.geometry, true))
	return f, nil
}

// typeOf is the type to declare for an attribute: the one that its file had, if that holds it.
func typeOf(a sink.Attribute) string {
	if plainType().MatchString(a.Spelling.Type) && holds(a.Spelling.Type, a.Kind) {
		return a.Spelling.Type
	}
	return columnTypes[a.Kind]
}

// holds reports whether a column of a declared type is read as a kind, or as one that a table promotes to it.
func holds(declared string, kind sink.Kind) bool {
	return readAlike(declared, columnTypes[kind]) || isNarrower(declared, kind)
}

func readAlike(a, b string) bool {
	return geoPackageAttribute("", a).Types == geoPackageAttribute("", b).Types
}

func isNarrower(declared string, kind sink.Kind) bool {
	read := geoPackageAttribute("", declared).Types
	return kind == sink.Int64 && read == source.LikeInt32 || kind == sink.Float64 && read == source.LikeFloat32
}

// checkNarrow fails if a value needs more than 32 bits. SQLite would store it, but GDAL goes by the declared type.
func checkNarrow(a sink.Attribute, v source.Datum) error {
	fits := v.Kind == source.NullDatum || v.Kind == source.IntegerDatum && v.Integer == int64(int32(v.Integer)) ||
		v.Kind == source.RealDatum && v.Real == float64(float32(v.Real))
	if fits {
		return nil
	}
	return &sink.OutgrownError{
		Notice: fmt.Sprintf("column %s has values that %s cannot hold, so it is now %s", a.Name, a.Spelling.Type, columnTypes[a.Kind]),
		Widen:  func(d *source.Dialect) { d.Columns[slices.Index(d.Columns, a.Spelling)].Type = "" },
	}
}

// firstAttribute is how many columns come before the attributes.
func (f *features) firstAttribute() (n int) {
	if f.id != "" {
		n++
	}
	if f.geometry != nil {
		n++
	}
	return n
}

// A feature is an encoded row: a byte that says whether it has an id, the id, its box and SQLite's record.
type feature []byte

func (f feature) id() (int64, bool) { return int64(source.BE.Uint64(f[1:])), f[0] != 0 }
func (f feature) box() []byte       { return f[9 : 9+boxBytes] }
func (f feature) record() []byte    { return f[9+boxBytes:] }

func (f *features) encoder(batch arrow.RecordBatch) sink.Encoder {
	values, geometries := sink.NewValues(f.attributes, batch), f.shape.Geometries(batch)
	var ids *sink.Values
	if f.idField >= 0 {
		ids = sink.NewValues([]sink.Attribute{{Kind: sink.Int64, Field: f.idField}}, batch)
	}
	first := f.firstAttribute()
	cells := make([]source.Datum, first+len(f.attributes))
	var records recordEncoder
	var extent sink.Extent
	var notNumbers int64
	var narrow []int
	for i, a := range f.attributes {
		if !a.Spelling.Widened && isNarrower(typeOf(a), a.Kind) {
			narrow = append(narrow, i)
		}
	}
	return sink.Encoder{Append: func(dst []byte, row int) ([]byte, error) {
		attributes, err := values.Row(row)
		if err != nil {
			return nil, err
		}
		copy(cells[first:], attributes)
		for i := first; i < len(cells); i++ {
			if v := &cells[i]; v.Kind == source.RealDatum && math.IsNaN(v.Real) {
				v.Kind, notNumbers = source.NullDatum, notNumbers+1
			}
		}
		for _, i := range narrow {
			if err := checkNarrow(f.attributes[i], cells[first+i]); err != nil {
				return nil, err
			}
		}
		box, id := geo.EmptyBox(), source.Datum{}
		if f.geometry != nil {
			if box, err = f.encodeGeometry(&cells[first-1], geometries(row), &extent); err != nil {
				return nil, fmt.Errorf("column %s: %w", f.geometry.Name, err)
			}
		}
		if ids != nil {
			given, _ := ids.Row(row) // only geometry can fail
			id = given[0]
		}
		dst = appendBox(source.BE.AppendUint64(append(dst, byte(id.Kind)), uint64(id.Integer)), box)
		return records.append(dst, cells...), nil
	}, Done: func() {
		f.extent.Merge(extent)
		f.count, f.notNumbers = f.count+batch.NumRows(), f.notNumbers+notNumbers
	}}
}

// encodeGeometry puts GeoPackage's header before the WKB. A point needs no envelope.
func (f *features) encodeGeometry(to *source.Datum, wkb []byte, extent *sink.Extent) (geo.Box, error) {
	if wkb == nil {
		to.Kind = source.NullDatum
		return geo.EmptyBox(), nil
	}
	shape, err := geo.Measure(wkb, false)
	extent.Add(shape)
	const littleEndian, hasEnvelope, isEmpty = 1, 1 << 1, 1 << 4
	blob := source.LE.AppendUint32(append(to.Bytes[:0], 'G', 'P', 0, littleEndian), uint32(f.srsID))
	if box := shape.Box; box.IsEmpty() {
		blob[3] |= isEmpty
	} else if shape.Type.Kind() != geo.Point {
		blob[3] |= hasEnvelope
		for _, side := range [...]float64{box.XMin, box.XMax, box.YMin, box.YMax} {
			blob = source.AppendFloat64(blob, side)
		}
	}
	to.Kind, to.Bytes = source.BlobDatum, append(blob, wkb...)
	return shape.Box, err
}

// putNumbered passes put the features that were held: first those for which number finds an id, and
// then the others, for put to number.
func (f *features) putNumbered(ctx context.Context, held *sink.Rows, number func(feature) (int64, bool), put func(id *int64, row feature) error) error {
	later := sink.Sorter{Memory: f.shape.Memory}
	defer later.Close()
	var id int64
	err := held.Flush(func(row []byte) error {
		var found bool
		if id, found = number(row); found {
			return put(&id, row)
		}
		if f.idField >= 0 {
			f.renumbered++
		}
		return later.Add(nil, row)
	})
	if err != nil {
		return err
	}
	return later.Each(ctx, func(_, row []byte) error { return put(nil, row) })
}

func (f *features) allNotices() []string {
	notices := f.notices
	if f.notNumbers > 0 {
		notices = append(notices, fmt.Sprintf("GeoPackage has no NaN, so it became null (values: %d); FlatGeobuf and GeoParquet keep it", f.notNumbers))
	}
	if f.renumbered > 0 {
		notices = append(notices, fmt.Sprintf("rows whose %s was null or repeated got a new one (rows: %d)", f.id, f.renumbered))
	}
	return notices
}
