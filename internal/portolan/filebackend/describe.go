package filebackend

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/portolan/versions"
)

// description is what reading a file to its end found out. The file backend keeps the current
// ones outside versions.json, from which Portolan would drop them.
type description struct {
	history.Asset
	Schema *iceberg.Schema `json:"schema,omitempty"`
	Geo    *geo.Metadata   `json:"geo,omitempty"`
}

// descriptions are by asset key.
type descriptions map[string]*description

// Describe reads a file to its end, and returns it as the one asset of a version that has no number.
func Describe(ctx context.Context, file ingest.File) (*history.View, error) {
	d, _, err := describe(ctx, file, history.Asset{}, ingest.Publication{})
	if err != nil {
		return nil, err
	}
	return descriptions{file.Key: d}.view(), nil
}

func describe(ctx context.Context, file ingest.File, earlier history.Asset, p ingest.Publication) (d *description, notices []string, err error) {
	in, err := ingest.NewInput(ctx, file, nil)
	if err != nil {
		return nil, nil, err
	}
	defer in.Close()
	if err := in.Open(ctx, earlier); err != nil {
		return nil, nil, err
	}
	d = &description{}
	var rows int64
	if in.Source != nil {
		if p.Contract != nil {
			demanded := map[string]arrow.DataType{}
			ingest.NoteDemands(demanded, "", p.Contract.Columns)
			ingest.ReadAs(in.Source, demanded)
		}
		if rows, err = d.readRows(ctx, in, p.Progress); err != nil {
			return nil, nil, err
		}
		for _, notice := range in.Source.Notices {
			notices = append(notices, file.Key+": "+notice)
		}
	}
	d.Asset, err = in.Asset("")
	d.Rows = rows
	return d, notices, err
}

func (d *description) readRows(ctx context.Context, in *ingest.Input, progress func(string, int64, int64)) (rows int64, err error) {
	typed := columns.MapFields(in.Source.Schema.Fields(), func(field arrow.Field) arrow.Field {
		if field.Type.ID() == arrow.NULL {
			field.Type = arrow.BinaryTypes.String
		}
		return field
	})
	if d.Schema, err = change.SchemaFromArrow(arrow.NewSchema(typed, nil)); err != nil {
		return 0, fmt.Errorf("%s: %w", in.Path, err)
	}
	var found geo.Column
	primary := in.Source.Geo.PrimaryColumn()
	if primary != nil {
		found = *primary
		found.Types, found.Box = nil, nil
	}
	var mu sync.Mutex
	err = in.Source.ReadTransient(ctx, func(batch arrow.RecordBatch) error {
		part, err := measure(batch, primary)
		if err != nil {
			return fmt.Errorf("%s: %w", in.Path, err)
		}
		mu.Lock()
		defer mu.Unlock()
		rows, found = rows+batch.NumRows(), widen(found, part)
		if progress != nil {
			progress("Reading "+in.Key, rows, in.Source.Rows)
		}
		return nil
	})
	if primary != nil {
		d.Geo = &geo.Metadata{Primary: found.Name, Columns: []geo.Column{found}}
	}
	return rows, err
}

// measure finds the types and the box of a batch's geometries.
func measure(batch arrow.RecordBatch, column *geo.Column) (found geo.Column, err error) {
	if column == nil {
		return found, nil
	}
	values, ok := batch.Column(batch.Schema().FieldIndices(column.Name)[0]).(*array.Binary)
	box, types := geo.EmptyBox(), map[geo.Type]bool{}
	for i := 0; ok && i < values.Len(); i++ {
		if values.IsValid(i) {
			shape, err := geo.Measure(values.Value(i), column.IsSpherical())
			if err != nil {
				return found, fmt.Errorf("column %s: %w", column.Name, err)
			}
			box, types[shape.Type] = box.Union(shape.Box), true
		}
	}
	for t := range types {
		found.Types = append(found.Types, t.String())
	}
	if !box.IsEmpty() {
		found.Box = &box
	}
	return found, nil
}

// widen makes a column's types and box cover another's.
func widen(column, other geo.Column) geo.Column {
	column.Types = slices.Compact(slices.Sorted(slices.Values(slices.Concat(column.Types, other.Types))))
	if column.Box == nil {
		column.Box = other.Box
	} else if other.Box != nil {
		column.Box = new(column.Box.Union(*other.Box))
	}
	return column
}

func (d *description) logged() versions.Asset {
	return versions.Asset{SHA256: d.SHA256, Size: d.Size, Href: d.Href, Rows: d.Rows}
}

func (b *Backend) descriptionsPath(id string) string {
	return b.path(".portolan", "described", url.PathEscape(id)+".json")
}

func (b *Backend) readDescriptions(id string) descriptions {
	var known descriptions
	if readJSONFile(b.descriptionsPath(id), &known) != nil || known == nil { // reading the files again gives them back
		return descriptions{}
	}
	return known
}

func (known descriptions) has(key, sha256 string) bool {
	return known[key] != nil && known[key].SHA256 == sha256
}

// of describes an asset in the log. If Firn has never read the file, it uses only the log entry and the file's name.
func (known descriptions) of(key string, logged versions.Asset, file string) *description {
	d := description{Asset: history.Asset{Checksum: history.Checksum{SHA256: logged.SHA256, Size: logged.Size}, Rows: logged.Rows}}
	if known.has(key, logged.SHA256) {
		d = *known[key]
	} else if hasRows, _ := format.HasRows(file); hasRows {
		d.Format = strings.ToUpper(strings.TrimPrefix(path.Ext(key), "."))
	}
	d.ID, d.Href = key, logged.Href
	return &d
}

// view combines the descriptions of the assets. Columns are matched by name, and take their type from the first asset
// that has them.
func (known descriptions) view() *history.View {
	view, complete := &history.View{Description: history.Description{Assets: map[string]history.Asset{}}}, true
	var fields []iceberg.NestedField
	named, lastID := map[string]bool{}, 0
	for _, key := range slices.Sorted(maps.Keys(known)) {
		d := known[key]
		view.Assets[key], view.Rows = d.Asset, view.Rows+d.Rows
		if d.Schema == nil {
			complete = complete && d.Format == ""
			continue
		}
		for _, field := range d.Schema.Fields() {
			if !named[field.Name] {
				// Each asset numbers its own fields from 1, so they are numbered afresh.
				fresh, err := iceberg.AssignFreshSchemaIDs(iceberg.NewSchema(0, field), func() int { lastID++; return lastID })
				if complete = complete && err == nil; err == nil {
					named[field.Name], fields = true, append(fields, fresh.Field(0))
				}
			}
		}
		switch have, more := view.Geo.PrimaryColumn(), d.Geo.PrimaryColumn(); {
		case have == nil:
			view.Geo = d.Geo
		case more != nil && have.CRS.Equal(more.CRS):
			view.Geo = &geo.Metadata{Primary: have.Name, Columns: []geo.Column{widen(*have, *more)}}
		case more != nil:
			complete = false // no one table describes rows in two CRSs
		}
	}
	if complete {
		view.Schema = iceberg.NewSchema(0, fields...)
	} else {
		view.Geo = nil
	}
	return view
}
