package postgis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/parallel"
)

// Rows reads a table or a query from one snapshot of the database.
type Rows struct {
	Schema *arrow.Schema
	// Geo is nil without geometry. Its columns have their CRS once the rows are read.
	Geo *geo.Metadata
	// Key is the table's primary key.
	Key     []string
	Notices []string

	db      *DB
	from    string
	columns []*column
}

// Select describes a table, which is named as in SQL, or else a query. Its transaction can change nothing.
func (db *DB) Select(ctx context.Context, table, query string) (*Rows, error) {
	if _, err := db.query(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"); err != nil {
		return nil, err
	}
	r := &Rows{db: db, from: "(" + strings.TrimRight(query, "; \t\r\n") + "\n) AS source"}
	if query == "" {
		if err := r.findTable(ctx, table); err != nil {
			return nil, err
		}
	}
	statement, err := db.conn.Prepare(ctx, "", "SELECT * FROM "+r.from, nil)
	if err != nil {
		return nil, err
	}
	var fields []arrow.Field
	for _, described := range statement.Fields {
		c, err := r.describe(ctx, described)
		if err != nil {
			return nil, err
		}
		r.columns, fields = append(r.columns, c), append(fields, c.field())
	}
	r.Schema = arrow.NewSchema(fields, nil)
	return r, nil
}

func (r *Rows) findTable(ctx context.Context, table string) error {
	found, err := r.db.query(ctx, "SELECT coalesce(to_regclass($1), to_regclass(quote_ident($1)))::text", table)
	if err != nil {
		return err
	} else if found[0][0] == nil {
		return fmt.Errorf("the database has no table %s; name one with --table, or give --query", table)
	}
	r.from = string(found[0][0])
	key, err := r.db.query(ctx, `SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
		WHERE indrelid = $1::regclass AND indisprimary ORDER BY attnum`, r.from)
	for _, row := range key {
		r.Key = append(r.Key, string(row[0]))
	}
	return err
}

// describe chooses how to read a column. One of a type that Iceberg lacks is read as its text.
func (r *Rows) describe(ctx context.Context, described pgconn.FieldDescription) (*column, error) {
	names, err := r.db.query(ctx, "SELECT typname FROM pg_type WHERE oid = $1", fmt.Sprint(described.DataTypeOID))
	if err != nil {
		return nil, err
	}
	c := &column{name: described.Name, expression: quote(described.Name), srid: noSRID}
	name, isList := strings.CutPrefix(string(names[0][0]), "_")
	c.isList = isList
	switch precision, scale := (described.TypeModifier-4)>>16, (described.TypeModifier-4)&0x7ff; {
	case (name == "geometry" || name == "geography") && !isList:
		c.dataType, c.decode = arrow.BinaryTypes.Binary, c.decodeGeometry
		if described.TypeModifier >= 0 {
			c.declaredSRID = int64(described.TypeModifier >> 8 & 0x1fffff)
		}
		shape := geo.Column{Name: c.name}
		if name == "geography" {
			shape.Edges = "spherical"
		}
		r.Geo = cmp.Or(r.Geo, &geo.Metadata{Primary: c.name})
		r.Geo.Columns = append(r.Geo.Columns, shape)
	case name == "numeric" && described.TypeModifier >= 0 && precision <= 38 && scale <= precision:
		c.dataType, c.decode = &arrow.Decimal128Type{Precision: precision, Scale: scale}, decodeDecimal(precision, scale)
		c.cast("text")
	case name == "numeric" && !isList:
		return c, r.describeNumber(ctx, c)
	default:
		if c.dataType, c.decode = plainType(name); c.dataType.ID() == arrow.STRING {
			c.cast("text")
		} else if name == "int2" {
			c.cast("int4")
		}
	}
	return c, nil
}

// describeNumber chooses how to read a numeric that has no precision: as a double if that holds every value exactly, and
// otherwise as text.
func (r *Rows) describeNumber(ctx context.Context, c *column) error {
	exact, err := r.db.query(ctx, fmt.Sprintf(`SELECT bool_and(CASE WHEN %s = 0 OR abs(%[1]s) BETWEEN 1e-300 AND 1e300
		THEN %[1]s::float8::text::numeric = %[1]s ELSE %[1]s IS NULL END) FROM %s`, c.expression, r.from))
	if err != nil {
		return err
	}
	as := "float8"
	if string(exact[0][0]) == "f" {
		as = "text"
		r.Notices = append(r.Notices, fmt.Sprintf("column %q is kept as text, because a double cannot hold all its values; --query can cast it to a numeric with a precision", c.name))
	}
	c.dataType, c.decode = plainType(as)
	c.cast(as)
	return nil
}

// Read passes emit the rows in batches, one at a time, while it receives more.
func (r *Rows) Read(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	err := parallel.Stream(ctx, func(_ context.Context, start parallel.Start[arrow.RecordBatch]) error { return start(1, r.receive) }, emit)
	for _, c := range r.columns {
		if shape := r.Geo.Column(c.name); err == nil && shape != nil {
			shape.CRS, err = r.crsOf(ctx, c)
		}
	}
	return err
}

func (r *Rows) receive(ctx context.Context, send func(arrow.RecordBatch) error) error {
	const binary = 1
	var expressions []string
	for _, c := range r.columns {
		expressions, c.cells = append(expressions, c.expression), source.NewCells(c.dataType)
	}
	result := r.db.conn.ExecParams(ctx, "SELECT "+strings.Join(expressions, ", ")+" FROM "+r.from, nil, nil, nil, []int16{binary})
	var rows, size int
	flush := func() error {
		arrays := make([]arrow.Array, len(r.columns))
		for i, c := range r.columns {
			arrays[i] = c.take()
		}
		batch := array.NewRecordBatch(r.Schema, arrays, int64(rows))
		rows, size = 0, 0
		return send(batch)
	}
	for result.NextRow() {
		for i, value := range result.Values() {
			if err := r.columns[i].add(value); err != nil {
				return fmt.Errorf("column %q: %w", r.columns[i].name, err)
			}
			size += len(value) + 4
		}
		if rows++; size >= source.BatchBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if _, err := result.Close(); err != nil {
		return err
	}
	return flush()
}

func (r *Rows) crsOf(ctx context.Context, c *column) (geo.CRS, error) {
	srid := c.srid
	if srid == noSRID {
		srid = c.declaredSRID
	}
	if srid != 0 {
		found, err := r.db.query(ctx, "SELECT auth_name || ':' || auth_srid, srtext FROM spatial_ref_sys WHERE srid = $1", strconv.FormatInt(srid, 10))
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "42P01" {
			return geo.UnknownCRS, errors.New("spatial_ref_sys is not on the user's search_path; add PostGIS's schema to it")
		} else if err != nil {
			return geo.UnknownCRS, err
		}
		for _, row := range found {
			for _, text := range row {
				if crs, err := geo.ParseCRS(string(text)); err == nil && len(text) > 0 {
					return crs, nil
				}
			}
		}
	}
	r.Notices = append(r.Notices, fmt.Sprintf("column %q has the SRID %d, which names no CRS; 'firn follow --crs' gives it one", c.name, srid))
	return geo.UnknownCRS, nil
}
