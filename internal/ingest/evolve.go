package ingest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/suggest"
)

// evolution works out the user's columns for the next version, from the unchanged assets and the added files. It reads
// no rows.
type evolution struct {
	collection string
	// record and shape become those of the next version.
	record *history.Record
	Shape  change.Shape

	schemas []*iceberg.Schema

	root     *column
	primary  *column
	byID     map[int]*column
	owned    map[int]bool
	lastID   int
	Bindings []*Binding

	// nanoseconds holds the paths of the columns in which some file has times finer than a microsecond. Refined maps each
	// new nanosecond column to the id of the microsecond column that the existing rows use.
	nanoseconds map[string]bool
	refined     map[*column]int

	// relocated means that stored rows may have geometries whose derived columns are missing, or are those of another CRS.
	relocated bool

	// pulled means that each file has all of its asset's values, so that what migrations did here does not apply to it.
	// Copied means that the files also have the version's column names, and whole that no other asset has rows.
	pulled, copied, whole bool
	// forced lets a file overwrite what a migration filled in. Compared means that its rows go to a diff or a merge, and are not stored.
	forced, compared bool
	// fetched means that the files come from a live source, which does not know the table's names.
	fetched bool
	// hinted holds the columns that the user's hints have renamed.
	hinted []*column

	// droppedNumbering names the automatic id, such as a GeoPackage's fid, that a key has made unnecessary.
	droppedNumbering string

	differences []SchemaChange
	Notices     []string
}

// Evolve fits the columns of the inputs to a collection's table. Next is the record without the assets that are being removed or
// replaced, and outside is its [history.Record.OutsideFields]. Schemas are all those that the table still has.
func Evolve(collection string, shape change.Shape, schemas []*iceberg.Schema, next *history.Record, outside []int, inputs []*Input, p Publication) (*evolution, error) {
	shape.CaseSensitive = true // a file may have both name and NAME
	e := &evolution{
		collection: collection, record: next, Shape: shape, schemas: schemas, byID: map[int]*column{}, owned: map[int]bool{}, lastID: shape.LastColumnID,
		nanoseconds: map[string]bool{}, refined: map[*column]int{}, pulled: p.isPulled(), copied: p.IsCopy(), forced: p.Force, compared: p.Preview, fetched: len(p.Upstreams) > 0,
	}
	e.whole = e.copied && !slices.ContainsFunc(slices.Collect(maps.Values(next.Assets)), func(a history.Asset) bool { return a.Format != "" })
	rekeyed := p.changesKey(shape.Schema)
	if rekeyed {
		if err := e.releaseKey(p.Contract); err != nil {
			return nil, err
		}
	}
	e.root = schematree.Root[fitting](e.Shape.Schema.Fields()...).Without(next.Hidden())
	e.forgetNumbering(p)
	e.noteStayingRows(outside)
	if err := e.rename(p.Renames, inputs); err != nil {
		return nil, err
	}
	e.agreeOnTypes(inputs, p.Contract)
	for _, in := range inputs {
		if in.Source != nil {
			e.noteNanoseconds("", in.Source.Schema.Fields())
		}
	}
	for _, in := range inputs {
		if in.Source == nil {
			continue
		}
		b := &Binding{Input: in, names: map[*column]string{}, header: map[*column]string{}}
		if name := in.Source.Numbering; name != "" && e.isSpare(name, p) {
			b.spare = name
		}
		if err := e.fitMembers(b, e.root, e.withFixedTypes(in)); err != nil {
			return nil, err
		}
		e.Bindings = append(e.Bindings, b)
	}
	// With no file of rows left there is nothing to learn from, and the table keeps its columns.
	if len(e.Bindings) > 0 || slices.ContainsFunc(slices.Collect(maps.Values(next.Assets)), func(a history.Asset) bool { return len(a.Fields) > 0 }) {
		e.dropAbsent(e.root)
	}
	if err := e.apply(); err != nil {
		return nil, err
	}
	if rekeyed {
		if err := e.declareKey(p); err != nil {
			return nil, err
		}
	}
	if p.Contract != nil && len(e.Bindings) > 0 {
		if err := e.conform(p.Contract, p.Preview); err != nil {
			return nil, err
		}
	}
	before := next.Geometry
	if e.updateRecord(); len(next.Geometry) > 0 && e.byID[next.Geometry[0].ID] != nil {
		e.relocated = len(before) == 0 || !before[0].Agrees(next.Geometry[0])
	}
	for _, c := range e.root.Members {
		if names := p.FormerNames[c.Name]; len(names) > 0 && e.byID[c.ID] == nil {
			next.FormerNames[c.ID] = names
		}
	}
	return e, nil
}

func (e *evolution) notice(format string, args ...any) {
	e.Notices = append(e.Notices, fmt.Sprintf(format, args...))
}

func (e *evolution) noteStayingRows(outside []int) {
	e.root.Walk(func(c *column) { e.byID[c.ID], c.State.sourceType = c, e.record.SourceTypes[c.ID] })
	for _, id := range e.record.Owned {
		e.owned[id] = true
	}
	for _, field := range slices.Backward(e.record.Geometry) {
		e.primary = e.byID[field.ID]
		e.primary.State.geometry = &field
	}
	for _, key := range slices.Sorted(maps.Keys(e.record.Assets)) {
		asset := e.record.Assets[key]
		for _, id := range asset.Fields {
			if c := e.byID[id]; c != nil {
				if c.State.present = true; c.State.holder == "" && !slices.Contains(asset.Untyped, id) {
					c.State.holder = key
				}
			}
		}
	}
	for _, id := range outside {
		if c := e.byID[id]; c != nil {
			c.State.present, c.State.holder = true, cmp.Or(c.State.holder, history.OutsideRows)
		}
	}
}

// rename applies the user's --rename options. One that has been applied already is no error, so a command can be
// repeated.
func (e *evolution) rename(hints map[string]string, inputs []*Input) error {
	if len(hints) == 0 {
		return nil
	}
	byPath := map[string]*column{}
	e.root.Walk(func(c *column) { byPath[c.Path()] = c })
	for _, old := range slices.Sorted(maps.Keys(hints)) {
		c, target := byPath[old], hints[old]
		if c == nil && byPath[target] != nil {
			continue
		}
		if c == nil {
			return fmt.Errorf("%w: rename hint %s:%s: the collection has no column %s%s", history.ErrIncompatible, old, target, old, suggest.Hint(old, slices.Sorted(maps.Keys(byPath))))
		}
		name, sameParent := strings.CutPrefix(target, strings.TrimSuffix(old, c.Name))
		problem := ""
		switch {
		case !sameParent || !c.Parent.IsStruct():
			problem = "a column can only be renamed within its struct"
		case byPath[target] != nil:
			problem = "the collection already has a column " + target
		case !slices.ContainsFunc(inputs, func(in *Input) bool { return in.hasColumn(target) }):
			problem = "no file being added has a column " + target
		}
		if problem != "" {
			return fmt.Errorf("%w: rename hint %s:%s: %s", history.ErrIncompatible, old, target, problem)
		}
		e.record.NoteRename(c.ID, c.Name, name)
		c.Name, e.hinted = name, append(e.hinted, c)
	}
	return nil
}

// dropAbsent removes the columns that came with assets, and that no asset has any more.
func (e *evolution) dropAbsent(from *column) {
	if from.IsStruct() && from.Member(func(c *column) bool { return c.State.present }) != nil {
		from.Members = slices.DeleteFunc(from.Members, func(c *column) bool { return !c.State.present && e.mayChange(c) })
	}
	for _, member := range from.Members {
		e.dropAbsent(member)
	}
}

// apply changes the table's schema to the fitted columns, through the differ that migrations use.
func (e *evolution) apply() error {
	// If a user's column takes the name of a derived one, the derived column is renamed.
	for _, id := range e.record.Derived.IDs() {
		name, _ := e.Shape.Schema.FindColumnName(id)
		if e.root.Member(func(c *column) bool { return strings.EqualFold(c.Name, name) }) != nil {
			if _, err := e.change(change.RenameColumn{Path: change.Path{name}, NewName: e.freeName(name)}); err != nil {
				return err
			}
		}
	}
	target := iceberg.NewSchema(0, e.root.Fields(nil)...)
	diff, err := change.DiffSchema(e.Shape, target, change.Options{Hidden: e.record.Derived.IDs(), AllowDots: true})
	if err != nil {
		return err
	}
	applied, err := e.change(diff.Changes...)
	if err != nil {
		return err
	}
	e.describe(applied)
	for _, hint := range diff.Suggestions {
		if !e.pulled {
			e.notice("if column %s was renamed to %s, --rename-hint %s keeps its identity", hint.Old, hint.New, hint)
		}
	}
	return nil
}

func (e *evolution) change(changes ...change.Change) ([]change.Change, error) {
	shape, applied, err := e.Shape.Apply(changes...)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", history.ErrIncompatible, err)
	}
	e.Shape = shape
	return applied, nil
}

// freeName returns a name for a derived column that no other column has, in any letter case.
func (e *evolution) freeName(name string) string {
	fields := append(e.Shape.Schema.Fields(), e.root.Fields(nil)...)
	for slices.ContainsFunc(fields, func(f iceberg.NestedField) bool { return strings.EqualFold(f.Name, name) }) {
		name = "firn_" + name
	}
	return name
}

// describe lists the schema changes in words.
func (e *evolution) describe(applied []change.Change) {
	for _, c := range DescribeChanges(applied) {
		if c.Kind == "removed" && c.Column == e.droppedNumbering {
			c.Text += ": it only numbered the rows, and the key now identifies them"
		} else if c.Kind == "removed" {
			c.Text += ": no asset has it any more"
		}
		e.differences = append(e.differences, c)
	}
}

// differencesFrom says how the columns differ from those of the version with this record.
func (e *evolution) differencesFrom(before *history.Record) (differences []history.Difference) {
	retyped := map[string]*column{}
	for _, old := range e.byID {
		if old.State.successor != nil {
			retyped[latest(old).Path()] = old
		}
	}
	for _, c := range e.differences {
		switch old := retyped[c.Column]; {
		case old == nil || c.Kind != "retyped":
		case hadNoValues(old, before):
			c.Text, c.Breaking = fmt.Sprintf("column %s, which was empty, now holds %s", c.Column, describeType(latest(old), latest(old).State.sourceType)), false
		case old.State.sourceType != "" || latest(old).State.sourceType != "":
			c.Text = fmt.Sprintf("column %s retyped from %s to %s", c.Column, describeType(old, old.State.sourceType), describeType(latest(old), latest(old).State.sourceType))
		}
		differences = append(differences, c.Difference)
	}
	return differences
}

// hadNoValues reports whether a column held only nulls or empty lists, so that its type was a stand-in.
func hadNoValues(c *column, before *history.Record) bool {
	for !c.IsStruct() && len(c.Members) > 0 {
		c = c.Members[len(c.Members)-1]
	}
	for _, asset := range before.Assets {
		if slices.Contains(asset.Fields, c.ID) && !slices.Contains(asset.Untyped, c.ID) {
			return false
		}
	}
	return !before.Foreign && !before.FromPortolan
}

// DescribeChanges describes changes to columns in words. A drop and an add of the same name count as a retype.
func DescribeChanges(changes []change.Change) []SchemaChange {
	described := []SchemaChange{}
	dropped, added := map[string]iceberg.Type{}, map[string]iceberg.Type{}
	for _, c := range changes {
		switch c := c.(type) {
		case change.DropColumn:
			dropped[c.Path.String()] = c.Field.Type
		case change.AddColumn:
			added[c.Path.String()] = c.Type
		}
	}
	for _, c := range changes {
		difference := SchemaChange{Kind: "other", Difference: history.Difference{Text: c.String(), Breaking: history.Breaks(c)}}
		switch c := c.(type) {
		case change.DropColumn:
			difference.Kind, difference.Column = "removed", c.Path.String()
			difference.Text = fmt.Sprintf("column %s removed", c.Path)
			if to := added[c.Path.String()]; to != nil {
				difference.Kind = "retyped"
				difference.Text = fmt.Sprintf("column %s retyped from %s to %s", c.Path, change.FormatType(c.Field.Type), change.FormatType(to))
				if change.FormatType(to) == change.FormatType(c.Field.Type) {
					difference.Text = fmt.Sprintf("column %s replaced by a new %s column of the same name", c.Path, change.FormatType(to))
				}
			}
		case change.AddColumn:
			if dropped[c.Path.String()] != nil {
				continue
			}
			difference.Kind, difference.Column = "added", c.Path.String()
			difference.Text = fmt.Sprintf("column %s added (%s)", c.Path, change.FormatType(c.Type))
		case change.ChangeType:
			difference.Kind, difference.Column = "retyped", c.Path.String()
			verb := "widened"
			if !change.Promotes(c.From, c.To) { // comparing with an earlier version
				verb = "retyped"
			}
			difference.Text = fmt.Sprintf("column %s %s from %s to %s", c.Path, verb, change.FormatType(c.From), change.FormatType(c.To))
		case change.RenameColumn:
			difference.Kind, difference.Column = "renamed", c.Path.Sibling(c.NewName).String()
			difference.Text = fmt.Sprintf("column %s renamed to %s", c.Path, c.NewName)
		}
		described = append(described, difference)
	}
	return described
}

// updateRecord stores the columns in the record, under the ids that the table assigned.
func (e *evolution) updateRecord() {
	adopt(e.root, e.Shape.Schema.Fields())
	r := e.record
	r.Owned, r.Geometry, r.SourceTypes, r.Retired = nil, nil, map[int]string{}, properties.Retired(e.Shape.Properties)
	kept := map[int]bool{}
	e.root.Walk(func(c *column) {
		if kept[c.ID] = true; c.State.isNew || e.owned[c.ID] {
			r.Owned = append(r.Owned, c.ID)
		}
		if c.State.sourceType != "" {
			r.SourceTypes[c.ID] = c.State.sourceType
		}
		if c.State.geometry != nil {
			c.State.geometry.ID = c.ID
			at := len(r.Geometry)
			if c == e.primary {
				at = 0
			}
			r.Geometry = slices.Insert(r.Geometry, at, *c.State.geometry)
		}
	})
	for id, names := range r.FormerNames {
		if c := e.byID[id]; c != nil && !kept[id] { // a retyped column has a new id
			r.FormerNames[latest(c).ID] = names
		}
	}
	maps.DeleteFunc(r.FormerNames, func(id int, _ []string) bool { return !kept[id] })
	// An asset that had only nulls in a retyped column counts as having the new column.
	follow := func(ids []int) []int {
		ids = slices.Clone(ids)
		for i, id := range ids {
			if c := e.byID[id]; c != nil {
				ids[i] = latest(c).ID
			}
		}
		return ids
	}
	for key, asset := range r.Assets {
		if len(e.refined) > 0 {
			asset.Sketch, asset.Sketched = nil, 0
		}
		if len(asset.Untyped) > 0 || len(e.refined) > 0 {
			asset.Fields, asset.Untyped = follow(asset.Fields), follow(asset.Untyped)
			r.Assets[key] = asset
		}
	}
}

// userSchema is the next version's columns, without the derived and retired ones.
func (e *evolution) userSchema() *iceberg.Schema { return iceberg.NewSchema(0, e.root.Fields(nil)...) }

// FieldNames holds the file's name for each field id that it has values in.
func (b *Binding) FieldNames() map[int]string {
	names := make(map[int]string, len(b.names))
	for c, name := range b.names {
		names[c.ID] = name
	}
	return names
}

// SchemaChange is one difference in columns, CRS or kind of geometry.
type SchemaChange struct {
	// Kind is added, removed, renamed, retyped, geometry or other.
	Kind string `json:"kind"`
	// Column is the dotted name, after any rename.
	Column string `json:"column,omitempty"`
	history.Difference
}
