package postgis

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

// Table describes the rows to load, and the table to make for them.
type Table struct {
	// Name is as SQL spells it, with or without a schema.
	Name   string
	Schema *arrow.Schema
	Geo    *geo.Metadata
	// Key becomes the primary key, if all its columns are there.
	Key []string
	// Replace drops a table of the same name.
	Replace bool
	// Read passes emit the rows, one batch at a time.
	Read func(ctx context.Context, emit func(arrow.RecordBatch) error) error
}

// Loaded is the outcome of [DB.Load].
type Loaded struct {
	Rows    int64
	Notices []string
}

// longestName is how many bytes of a name PostgreSQL keeps.
const longestName = 63

// loading is one call of Load.
type loading struct {
	Table
	Loaded
	db    *DB
	srids map[string]uint32 // by geometry column
}

// Load makes a table with its rows, its key and its spatial indexes, in one transaction.
func (db *DB) Load(ctx context.Context, t Table) (*Loaded, error) {
	l := &loading{Table: t, db: db, srids: map[string]uint32{}}
	if _, err := db.query(ctx, "BEGIN"); err != nil {
		return nil, err
	}
	name, err := l.create(ctx)
	if err == nil {
		err = l.copy(ctx, name)
	}
	if err == nil {
		err = l.finish(ctx, name)
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch refusal.Code {
		case "42P07":
			err = fmt.Errorf("the table %s exists; replace it with --force, or name another with --table", t.Name)
		case "2BP01":
			err = fmt.Errorf("the table %s cannot be replaced (%s); drop what depends on it, or name another with --table", t.Name, refusal.Detail)
		}
	}
	return &l.Loaded, err
}

// create returns the table's quoted name.
func (l *loading) create(ctx context.Context) (string, error) {
	parts, err := l.db.query(ctx, "SELECT unnest(parse_ident($1))", l.Name)
	if err != nil {
		return "", fmt.Errorf("%w; give --table a name as SQL spells it", err)
	}
	var path, definitions []string
	for _, part := range parts {
		if path = append(path, quote(string(part[0]))); len(part[0]) > longestName {
			return "", fmt.Errorf("the name %s is longer than PostgreSQL's %d bytes; give --table a shorter one", part[0], longestName)
		}
	}
	if len(path) == 1 { // or DROP could find a table in a later schema of the search path than CREATE uses
		schema, err := l.db.query(ctx, "SELECT current_schema()")
		if err != nil {
			return "", err
		}
		path = []string{quote(string(schema[0][0])), path[0]}
	}
	for _, field := range l.Schema.Fields() {
		if len(field.Name) > longestName {
			return "", fmt.Errorf("the name of column %q is longer than PostgreSQL's %d bytes; rename it, or leave it out with --columns", field.Name, longestName)
		}
		sqlType := typeOf(field.Type)
		if shape := l.Geo.Column(field.Name); shape != nil {
			if sqlType, err = l.geometryType(ctx, shape); err != nil {
				return "", err
			}
		}
		definitions = append(definitions, quote(field.Name)+" "+sqlType)
	}
	name := strings.Join(path, ".")
	if l.Replace {
		if _, err := l.db.query(ctx, "DROP TABLE IF EXISTS "+name); err != nil {
			return "", err
		}
	}
	_, err = l.db.query(ctx, "CREATE TABLE "+name+" ("+strings.Join(definitions, ", ")+")")
	return name, err
}

func typeOf(t arrow.DataType) string {
	switch t := t.(type) {
	case *arrow.TimestampType:
		if t.TimeZone != "" {
			return "timestamptz"
		}
		return "timestamp"
	case arrow.DecimalType:
		return fmt.Sprintf("numeric(%d, %d)", t.GetPrecision(), t.GetScale())
	case arrow.ExtensionType:
		if t.ExtensionName() == "arrow.uuid" {
			return "uuid"
		}
	case arrow.NestedType:
		return "jsonb"
	}
	if name, ok := map[arrow.Type]string{
		arrow.BOOL: "boolean", arrow.INT32: "integer", arrow.INT64: "bigint", arrow.UINT64: "numeric(20)", arrow.FLOAT32: "real", arrow.FLOAT64: "double precision",
		arrow.DATE32: "date", arrow.TIME64: "time", arrow.BINARY: "bytea", arrow.FIXED_SIZE_BINARY: "bytea",
	}[t.ID()]; ok {
		return name
	}
	return "text"
}

// geometryType returns the narrowest PostGIS type that holds all the column's geometries.
func (l *loading) geometryType(ctx context.Context, shape *geo.Column) (string, error) {
	code := shape.CRS.Code()
	if shape.CRS.Equal(geo.CRS{}) {
		code = "EPSG:4326"
	}
	found, err := l.db.query(ctx, "SELECT srid FROM spatial_ref_sys WHERE upper(auth_name) || ':' || auth_srid = $1", code)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "42P01" {
		return "", errors.New("the database does not have PostGIS; run CREATE EXTENSION postgis in it")
	} else if err != nil {
		return "", err
	}
	if l.srids[shape.Name] = 0; len(found) > 0 {
		srid, _ := strconv.ParseUint(string(found[0][0]), 10, 32) // the column is an integer
		l.srids[shape.Name] = uint32(srid)
	} else if !shape.CRS.IsUnknown() {
		l.Notices = append(l.Notices, fmt.Sprintf("column %q has the SRID 0, because spatial_ref_sys lacks %s", shape.Name, shape.CRS))
	}
	base := "geometry"
	if shape.IsSpherical() {
		base = "geography"
	}
	var kinds, dimensions []string
	for _, name := range shape.Types {
		kind, more, _ := strings.Cut(name, " ")
		kinds, dimensions = append(kinds, kind), append(dimensions, more)
	}
	if len(slices.Compact(dimensions)) != 1 {
		return base, nil
	} else if len(kinds) > 1 {
		kinds[0] = "Geometry"
	}
	return fmt.Sprintf("%s(%s, %d)", base, quote(kinds[0]+dimensions[0]), l.srids[shape.Name]), nil
}

func (l *loading) copy(ctx context.Context, name string) error {
	reader, writer := io.Pipe()
	var group errgroup.Group
	group.Go(func() error {
		var text []byte
		err := l.Read(ctx, func(batch arrow.RecordBatch) error {
			text = l.appendRows(text[:0], batch)
			_, err := writer.Write(text)
			return err
		})
		writer.CloseWithError(err)
		return err
	})
	done, err := l.db.conn.CopyFrom(ctx, reader, "COPY "+name+" FROM STDIN")
	reader.CloseWithError(err)
	if readErr := group.Wait(); readErr != nil {
		return readErr
	}
	l.Rows = done.RowsAffected()
	return err
}

// appendRows writes COPY's text format.
func (l *loading) appendRows(dst []byte, batch arrow.RecordBatch) []byte {
	var text []byte
	for row := range int(batch.NumRows()) {
		for i, values := range batch.Columns() {
			if i > 0 {
				dst = append(dst, '\t')
			}
			if columns.IsNull(values, row) {
				dst = append(dst, `\N`...)
				continue
			}
			switch values := values.(type) {
			case interface{ Value(int) []byte }:
				if srid, isShape := l.srids[batch.ColumnName(i)]; isShape {
					text = appendExtended(text[:0], values.Value(row), srid)
					dst = hex.AppendEncode(dst, text)
				} else {
					dst = hex.AppendEncode(append(dst, `\\x`...), values.Value(row))
				}
			case *array.Float64:
				dst = strconv.AppendFloat(dst, values.Value(row), 'g', -1, 64)
			default:
				text = columns.AppendText(text[:0], values, row)
				dst = appendEscaped(dst, text)
			}
		}
		dst = append(dst, '\n')
	}
	return dst
}

// appendExtended puts an SRID into WKB. PostGIS takes its flag together with ISO's codes for Z and M.
func appendExtended(dst, wkb []byte, srid uint32) []byte {
	const header = 5
	if len(wkb) < header {
		return append(dst, wkb...) // which the server refuses
	}
	order := byteOrder(wkb)
	dst = order.AppendUint32(append(dst, wkb[0]), order.Uint32(wkb[1:])|hasSRID)
	return append(order.AppendUint32(dst, srid), wkb[header:]...)
}

func appendEscaped(dst, text []byte) []byte {
	for _, b := range text {
		switch b {
		case '\\':
			dst = append(dst, `\\`...)
		case '\t':
			dst = append(dst, `\t`...)
		case '\n':
			dst = append(dst, `\n`...)
		case '\r':
			dst = append(dst, `\r`...)
		default:
			dst = append(dst, b)
		}
	}
	return dst
}

// finish adds the indexes, which is quicker once the rows are in, and commits.
func (l *loading) finish(ctx context.Context, name string) error {
	var statements, key []string
	for _, column := range l.Key {
		if l.Schema.HasField(column) {
			key = append(key, quote(column))
		}
	}
	if len(key) > 0 && len(key) == len(l.Key) {
		statements = append(statements, "ALTER TABLE "+name+" ADD PRIMARY KEY ("+strings.Join(key, ", ")+")")
	}
	for column := range l.srids {
		statements = append(statements, "CREATE INDEX ON "+name+" USING gist ("+quote(column)+")")
	}
	for _, statement := range append(statements, "ANALYZE "+name, "COMMIT") {
		if _, err := l.db.query(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
