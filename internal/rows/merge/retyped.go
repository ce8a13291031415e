package merge

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// retypedSince maps the id of each field whose type an add has changed since a base to its id there. Names cannot pair such a field
// once either side has renamed it.
func retypedSince(base, view *history.View) map[int]int {
	before, ids := schematree.Of(base.Schema), map[int]int{}
	for now := range schematree.Of(view.Schema).All() {
		if now.Parent == nil || hasID(base.Schema, now.ID) || !slices.Contains(view.Record.Owned, now.ID) {
			continue
		}
		parent := before
		if now.Parent.Parent != nil {
			parent = before.ByID(now.Parent.ID)
		}
		for i := 0; parent != nil && i < len(parent.Members); i++ {
			was := parent.Members[i]
			isNamed := was.Name == now.Name || slices.Contains(view.Record.FormerNames[now.ID], was.Name)
			if isNamed && !hasID(view.Schema, was.ID) && was.Type.Type() != now.Type.Type() {
				ids[now.ID] = was.ID
			}
		}
	}
	return ids
}

// followRetypes gives a retyped column its new id on all sides.
func (a *Asset) followRetypes() {
	for _, o := range a.opened {
		for now, was := range a.retyped {
			at := func(id int) int { return slices.IndexFunc(o.Columns, func(c Column) bool { return c.ID == id }) }
			if i := at(was); i >= 0 && at(now) < 0 {
				o.Columns[i].ID = now
			}
		}
	}
}

// checkOutsideWrites refuses a branch that another engine wrote to while a column had another id there than on main, as it
// has once either retypes it. Engines use main's ids, so the column's values are then split between the two, or gone.
func (v *Versions) checkOutsideWrites(ctx context.Context) error {
	for _, side := range []int{Ours, Theirs} {
		if v.request.keepsBase || v.request.Revert && side != v.target || v.sides[side].scan == nil || v.sides[side].IsOnMain() {
			continue
		}
		name, err := v.bypassedColumn(ctx, side)
		if err != nil {
			return err
		}
		if name == "" {
			name = v.splitColumn(side)
		}
		if name != "" {
			return unmergeable("another engine wrote to the branch while its column %s was not the same as main's, as after a change of type, so values would be lost. "+
				"On the branch, go back to the last version before that write with 'firn version rollback --force', which undoes the write and all that followed. "+
				"Then merge, and make those changes again", name)
		}
	}
	return nil
}

// bypassedColumn names a column that another engine gave a different id in one of a side's new data files.
func (v *Versions) bypassedColumn(ctx context.Context, side int) (string, error) {
	own, written := v.sides[side], map[*iceberg.Schema][]string{}
	for _, location := range slices.Sorted(maps.Keys(own.files)) {
		if v.sides[Base].files[location] != nil {
			continue
		}
		if schema := own.OutsideSchema(own.files[location]); schema != nil {
			written[schema] = append(written[schema], location)
		}
	}
	for f := range schematree.Of(own.Schema).All() {
		name, _ := own.Schema.FindColumnName(f.ID)
		names := v.namesOf(f.ID)
		wasIt := func(other *schematree.Field) bool { // either side may have renamed it too
			return other.Parent != nil && f.Parent != nil && other.Parent.ID == f.Parent.ID && !hasID(own.Schema, other.ID) &&
				slices.ContainsFunc(v.namesOf(other.ID), func(name string) bool { return slices.Contains(names, name) })
		}
		for schema, locations := range written {
			if _, has := schema.FindFieldByName(name); hasID(schema, f.ID) || !has && !slices.ContainsFunc(slices.Collect(schematree.Of(schema).All()), wasIt) {
				continue
			}
			for _, location := range locations {
				rows, err := own.live(ctx, location)
				if err == nil { // the schema is only a guess if the snapshot has expired
					rows, err = own.filesWith(ctx, rows, func(g *scan.RowGroup) bool { return !g.HasField(f.ID) })
				}
				if err != nil || len(rows) > 0 {
					return name, err
				}
			}
		}
	}
	return "", nil
}

// namesOf returns all the names that a field has had on any side.
func (v *Versions) namesOf(id int) (names []string) {
	for _, side := range v.sides[:Theirs+1] {
		if field, has := side.Schema.FindFieldByID(id); has {
			names = append(append(names, field.Name), side.Record.FormerNames[id]...)
		}
	}
	return names
}

// splitColumn names a column of the base that a side also has under the other side's new id. A branch keeps the column that
// it gained from such a write even when the rows are gone.
func (v *Versions) splitColumn(side int) string {
	base, own, other := v.sides[Base].Schema, v.sides[side].Schema, v.sides[opposite(side)].Schema
	for _, was := range base.Fields() {
		mine, has := own.FindFieldByName(was.Name)
		theirs, found := other.FindFieldByName(was.Name)
		if has && found && !hasID(other, mine.ID) && !hasID(base, theirs.ID) && hasID(own, theirs.ID) {
			return was.Name
		}
	}
	return ""
}

func hasID(schema *iceberg.Schema, id int) bool {
	_, has := schema.FindFieldByID(id)
	return has
}
