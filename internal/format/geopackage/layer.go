package geopackage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// errNeedsSQL stops a read of the pages at a row whose values only SQLite knows.
var errNeedsSQL = errors.New("a row takes a value from its column's default")

// geoPackageLayer is one table or view of a GeoPackage.
type geoPackageLayer struct {
	*geoPackage
	source.FeatureLayer
	name         string
	epoch        *float64
	geometryType string
	columns      []string
	// Positions among the columns, or -1.
	rowid, geometryIndex int
	// leastColumns is how many a record must have, because the last of them has a default.
	leastColumns int
}

func (l *geoPackageLayer) open(ctx context.Context) (*source.Source, error) {
	table, err := l.readColumns(ctx)
	if err != nil {
		return nil, err
	}
	var s *source.Source
	l.Sample = l.in.SampleTypes
	if table != nil {
		l.Split = func(_ context.Context, send func(source.FeatureRun) error) error { return table.split(send, l.decode) }
		s, err = l.Source(ctx)
	}
	if table == nil || errors.Is(err, errNeedsSQL) {
		l.Split = l.splitWithSQL
		s, err = l.Source(ctx)
	}
	if err == nil && l.rowid >= 0 && source.IsNumberingName(l.columns[l.rowid]) {
		s.Numbering = l.columns[l.rowid]
	}
	if err == nil && s.Geo != nil {
		s.Geo.Columns[0].Epoch = l.epoch
	}
	return s, err
}

// readColumns returns the layer's pages, or nil if it is a view or another table that only SQLite can read.
func (l *geoPackageLayer) readColumns(ctx context.Context) (*sqliteTable, error) {
	columns, err := l.query(ctx, `SELECT * FROM pragma_table_xinfo(?) WHERE hidden != 1`, l.name)
	if err != nil {
		return nil, err
	}
	const utf8Encoding = 1
	direct := source.BE.Uint32(l.header[56:]) == utf8Encoding
	l.Dialect = &source.Dialect{Layer: l.name, GeometryType: l.geometryType}
	for i, column := range columns {
		name := column["name"]
		l.columns = append(l.columns, name)
		l.Dialect.Columns = append(l.Dialect.Columns, source.Column{Name: name, Type: column["type"]})
		direct = direct && column["hidden"] == "0"
		if column["dflt_value"] != "" {
			l.leastColumns = i + 1
		}
		if column["pk"] == "1" {
			l.rowid = i
		}
		if l.Geometry != "" && strings.EqualFold(name, l.Geometry) {
			l.Geometry, l.GeometryAt, l.geometryIndex = name, i, i
			l.Dialect.Columns[i].Role = source.RoleGeometry
		} else {
			l.Attributes = append(l.Attributes, geoPackageAttribute(name, column["type"]))
		}
	}
	if len(columns) == 0 || l.Geometry != "" && l.geometryIndex < 0 {
		return nil, source.Damaged("the layer %q or its geometry column is missing", l.name)
	}
	// A primary key that has no index of its own is the rowid, and is not in the records.
	tables, err := l.query(ctx, `SELECT s.rootpage, (SELECT count(*) FROM pragma_index_list(s.name) WHERE origin = 'pk') AS indexes
		FROM sqlite_schema s JOIN pragma_table_list t ON t.name = s.name
		WHERE lower(s.name) = lower(?) AND s.type = 'table' AND t.type = 'table' AND NOT t.wr`, l.name)
	if err != nil || !direct || len(tables) != 1 {
		return nil, err
	}
	if tables[0]["indexes"] != "0" {
		l.rowid = -1
	}
	if l.rowid >= 0 && l.rowid != l.geometryIndex {
		l.Dialect.Columns[l.rowid].Role = source.RoleID
	}
	root, err := strconv.ParseUint(tables[0]["rootpage"], 10, 32)
	return newSQLiteTable(l.in.Data, l.header, uint32(root)), source.AsDamage(err)
}

func geoPackageAttribute(name, declared string) source.Attribute {
	declared, _, _ = strings.Cut(strings.ToUpper(declared), "(")
	a := source.Attribute{Name: name}
	switch declared = strings.TrimSpace(declared); {
	case declared == "BOOLEAN":
		a.Types = source.LikeBool
	case declared == "TINYINT" || declared == "SMALLINT" || declared == "MEDIUMINT":
		a.Types = source.LikeInt32
	case strings.Contains(declared, "INT") && !strings.Contains(declared, "POINT"):
		a.Types = source.LikeInt64
	case declared == "FLOAT":
		a.Types, a.Loose = source.LikeFloat32, true
	case declared == "REAL" || strings.HasPrefix(declared, "DOUBLE"):
		a.Types = source.LikeFloat64
	case declared == "DATE":
		a.Types = source.LikeDate
	case declared == "DATETIME" || declared == "TIMESTAMP":
		a.Types = source.LikeDateTime
	case declared == "TEXT" || strings.Contains(declared, "CHAR"):
		a.Types = source.LikeText
	case declared == "BLOB":
		a.Types = source.InBinary
	default:
		a.Types, a.Loose = source.LikeInt64, true
	}
	return a
}

func (l *geoPackageLayer) decode(w *source.FeatureSink, rowid int64, record []byte) error {
	w.Row = source.Resized(w.Row, len(l.columns))
	n, err := decodeRecord(w.Row, record)
	if err != nil {
		return fmt.Errorf("row %d: %w", rowid, err)
	}
	if n < l.leastColumns {
		return errNeedsSQL
	}
	if l.rowid >= 0 {
		w.Row[l.rowid] = source.Datum{Kind: source.IntegerDatum, Integer: rowid}
	}
	return l.finishRow(w)
}

// finishRow passes on the feature in a row of all columns.
func (l *geoPackageLayer) finishRow(w *source.FeatureSink) error {
	if w.Shapes != nil {
		if err := addGeoPackageShape(w.Shapes, &w.Row[l.geometryIndex]); err != nil {
			return err
		}
	}
	return w.Next()
}

// addGeoPackageShape adds the WKB that follows a geometry's header and envelope.
func addGeoPackageShape(shapes *source.Cells, v *source.Datum) (err error) {
	blob := v.Bytes
	if v.Kind == source.NullDatum {
		shapes.Null()
		return nil
	}
	if len(blob) < 8 || string(blob[:2]) != "GP" {
		return errors.New("a geometry is not in GeoPackage's binary form")
	}
	const extendedType = 1 << 5
	if blob[3]&extendedType != 0 {
		return &source.Refusal{Reason: "it has geometries of a vendor's own type; convert them to points, lines or polygons"}
	}
	start := 8 + envelopeBytes(blob)
	if start >= len(blob) {
		return errors.New("a geometry ends within its envelope")
	}
	const littleEndian = 1
	if start > 8 && blob[3]&littleEndian != 0 && source.HasZeroedBlock(blob[start:]) &&
		(source.ExcludesZero(blob[8:], blob[16:]) || source.ExcludesZero(blob[24:], blob[32:])) {
		return source.ErrZeroed
	}
	if wkb := blob[start:]; geo.IsExtended(wkb) {
		shapes.Data, err = source.AppendISO(shapes.Data, wkb)
	} else {
		shapes.Data = append(shapes.Data, wkb...)
	}
	shapes.End()
	return err
}

// envelopeBytes is past the end of a geometry whose flags name no envelope that exists.
func envelopeBytes(blob []byte) int {
	return [8]int{0, 32, 48, 48, 64, len(blob), len(blob), len(blob)}[blob[3]>>1&7]
}

func (l *geoPackageLayer) splitWithSQL(ctx context.Context, send func(source.FeatureRun) error) error {
	var selected []string
	for _, name := range l.columns {
		// The plus hides the declared type from the driver, which would parse dates.
		selected = append(selected, "+"+identifier(name))
	}
	var values []source.Datum
	size := 0
	flush := func() error {
		rows := values
		values, size = nil, 0
		return send(func(w *source.FeatureSink) error {
			for w.Row = range slices.Chunk(rows, len(l.columns)) {
				if err := l.finishRow(w); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := l.scan(ctx, "SELECT "+strings.Join(selected, ", ")+" FROM "+identifier(l.name), nil, func(_ []string, row []any) error {
		for _, v := range row {
			values = append(values, sqlDatum(v))
			size += 48 + len(values[len(values)-1].Bytes)
		}
		switch {
		case size > source.MaxFeatureBytes+source.BatchBytes:
			return source.ErrHugeFeature
		case size > source.BatchBytes:
			return flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

func sqlDatum(v any) source.Datum {
	switch v := v.(type) {
	case int64:
		return source.Datum{Kind: source.IntegerDatum, Integer: v}
	case float64:
		return source.Datum{Kind: source.RealDatum, Real: v}
	case string:
		return source.Datum{Kind: source.TextDatum, Bytes: []byte(v)}
	case []byte:
		return source.Datum{Kind: source.BlobDatum, Bytes: v}
	}
	return source.Datum{}
}
