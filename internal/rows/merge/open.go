package merge

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/format/csv"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/query"
)

// opened is a [State] that is open for reading.
type opened struct {
	Side
	asset  history.Asset
	schema *iceberg.Schema
	geo    *geo.Metadata
	close  func()
	// names holds a file's name for each of the table's fields that it has.
	names map[int]string
	// transient reads a file from several goroutines, in batches that last only until emit returns.
	transient reader
}

func (o *opened) fields() []arrow.Field {
	fields := make([]arrow.Field, len(o.Columns))
	for i, c := range o.Columns {
		fields[i] = c.Field
	}
	return fields
}

// describe sets the columns. Those with ids above lastID are not in the table.
func (o *opened) describe(fields []arrow.Field, lastID int) {
	for _, field := range fields {
		id := columns.FieldID(field)
		c := Column{
			Field: field, Untyped: slices.Contains(o.asset.Untyped, id), Numbering: id == o.asset.Numbering,
			Geometry: o.geo.Column(field.Name) != nil, NotInFile: !slices.Contains(o.asset.Fields, id),
			parsing: csv.ParsingOf(field.Type, o.asset.Dialect, field.Name),
		}
		if id <= lastID {
			c.ID = id
		}
		o.Columns = append(o.Columns, c)
	}
}

func (o *opened) openVersion(ctx context.Context, state State) error {
	v := state.View
	if o.asset = v.Assets[state.Key]; o.asset.Format == "" {
		return unmergeable("it has no rows")
	} else if v.Table == nil || v.FromPortolan {
		return unmergeable("version %s does not hold its rows apart", v.Version.Number)
	}
	rows, err := query.Select(ctx, v, query.Query{Asset: state.Key})
	if err != nil {
		return err
	}
	// Migrations and other engines may have given values to a column that had none in the file.
	o.asset.Untyped = slices.DeleteFunc(slices.Clone(o.asset.Untyped), func(id int) bool {
		typ, _ := v.StoredSchema.FindTypeByID(id)
		return v.Foreign || len(v.Record.Migrations) > 0 || typ != iceberg.PrimitiveTypes.String
	})
	o.schema, o.geo, o.Read, o.close = v.StoredSchema, rows.Geo(), rows.ReadStored, rows.Close
	o.describe(rows.Fields(), v.Table.Metadata().LastColumnID())
	return nil
}

// textColumns returns the columns that a side's file must give as text, because the merged rows have text there. A guess of
// another type would turn 1.10 into 1.1. Corrected rows go by our side and theirs, which are open by then. Any other file
// goes by the collection.
func (a *Asset) textColumns(r Request, side int) map[string]arrow.DataType {
	types := map[string]arrow.DataType{}
	if side > Theirs {
		for _, c := range slices.Concat(a.opened[Ours].Columns, a.opened[Theirs].Columns) {
			if c.Type.ID() == arrow.STRING && !c.Untyped {
				types[c.Name] = c.Type
			}
		}
		return types
	}
	known := [...]State{Base: r.Base, Ours: r.Ours, Theirs: r.Theirs}[side].Origin.Names.Map()
	taken := slices.Collect(maps.Values(known))
	base, theirs := r.Base.View, r.Theirs.View
	for _, now := range theirs.Schema.Fields() {
		if now.Type != iceberg.PrimitiveTypes.String || !isTyped(base.Assets[r.Base.Key], now.ID) && !isTyped(theirs.Assets[r.Theirs.Key], now.ID) {
			continue
		}
		was, found := base.Schema.FindFieldByID(cmp.Or(a.retyped[now.ID], now.ID))
		if namesake, has := base.Schema.FindFieldByName(now.Name); !found && has {
			if _, stays := theirs.Schema.FindFieldByID(namesake.ID); !stays { // a column that becomes text gets another id
				was = namesake
			}
		}
		for _, name := range []string{known[was.ID], was.Name, now.Name} {
			if name == known[was.ID] || !slices.Contains(taken, name) {
				types[name] = arrow.BinaryTypes.String
			}
		}
	}
	return types
}

// openFile reads a file in the columns that adding it to the collection would give it.
func (o *opened) openFile(ctx context.Context, r Request, side int, state State, text map[string]arrow.DataType) error {
	file := ingest.File{Key: r.Theirs.Key, Path: state.Path, Origin: state.Origin}
	if side > Theirs {
		file.Key = filepath.Base(state.Path)
	}
	in, err := ingest.NewInput(ctx, file, nil)
	if err != nil {
		return err
	}
	o.close = in.Close
	if err := in.Open(ctx, state.Like); err != nil {
		return err
	} else if in.Source == nil {
		return unmergeable("%s has no rows", file.Key)
	}
	in.Source.Numbering = cmp.Or(in.Source.Numbering, state.Numbering)
	guessed := in.Source.Schema.Fields()
	ingest.ReadAs(in.Source, text)
	v, p := r.Theirs.View, ingest.Publication{Key: r.Publication.Key, NoKey: r.Publication.NoKey, Contract: r.Publication.Contract, MergedRemote: r.Publication.MergedRemote, Preview: true}
	if side != Base {
		p.Renames = r.Publication.Renames
	}
	next, shape := v.Record.Clone(), change.ShapeOf(v.Table.Metadata())
	shape.Schema = v.StoredSchema
	delete(next.Assets, r.Theirs.Key)
	next.Dropped = slices.DeleteFunc(next.Dropped, func(c history.DroppedColumn) bool { // include columns dropped since the base, to detect edits to them
		return c.Parent == 0 && !slices.Contains(r.Base.View.Record.Dropped, c)
	})
	outside, err := next.OutsideFields(ctx, v.Table)
	if err != nil {
		return err
	}
	e, err := ingest.Evolve(v.Collection, shape, v.Table.Metadata().Schemas(), next, outside, []*ingest.Input{in}, p)
	if err != nil {
		return err
	}
	binding := e.Bindings[0]
	o.asset = history.Asset{Href: state.Like.Href, Format: in.Source.Format, ReadOptions: in.ReadOptions(), DeclaredCRS: in.Source.DeclaredCRS, Dialect: in.Source.Dialect}
	binding.DescribeRows(&o.asset, ingest.RowSummary{Extents: v.Assets[r.Theirs.Key].Extents})
	next.Assets = map[string]history.Asset{file.Key: o.asset}
	fitted := next.ToView(v.Collection, e.Shape.Schema)
	fields := slices.DeleteFunc(fitted.ArrowSchema().Fields(), func(field arrow.Field) bool { return !slices.Contains(o.asset.Fields, columns.FieldID(field)) })
	o.schema, o.geo = e.Shape.Schema, query.GeoOf(fitted.Geo, fields)
	o.describe(fields, shape.LastColumnID)
	o.names = o.asset.Names.Map()
	for i, c := range o.Columns {
		name := cmp.Or(o.names[columns.FieldID(c.Field)], c.Name)
		if was, found := r.Base.View.Schema.FindFieldByName(r.Dropped[name]); found && side == Theirs && c.ID == 0 {
			o.Columns[i].ID = was.ID
		}
		for from, to := range p.Renames { // a column that the file also retypes has no id
			if was, found := v.Schema.FindFieldByName(from); found && to == c.Name && c.ID == 0 {
				o.Columns[i].ID = was.ID
			}
		}
		o.Columns[i].readAsText = text[name] != nil && slices.ContainsFunc(guessed, func(f arrow.Field) bool { return f.Name == name && f.Type.ID() != arrow.STRING })
	}
	maps.DeleteFunc(o.names, func(id int, _ string) bool { return id < 0 || id > shape.LastColumnID })
	schema, transient := arrow.NewSchema(fields, nil), in.Source.ReadTransient
	if in.Source.TransientDictionaries {
		transient = in.Source.Read
	}
	o.Read = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return in.EachBatch(ctx, in.Source.Read, schema, binding.FieldNames(), oneAtATime(emit))
	}
	o.transient = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return in.EachBatch(ctx, transient, schema, binding.FieldNames(), emit)
	}
	return nil
}
