package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/properties"
)

// Drift is how one table differs from what its migrations left. It lasts until the change is undone, a migration
// makes exactly the same change, or [Runner.AcceptDrift] accepts it.
type Drift struct {
	Table       string       `json:"table"`
	Differences []Difference `json:"differences"`
}

func (d Drift) String() string {
	return fmt.Sprintf("table %s differs from what its migrations left: %s", d.Table, joinDifferences(d.Differences))
}

func (d Drift) advice() string {
	return "undo that, or keep it with 'firn stamp --accept-drift " + d.Table + "'"
}

// expectations is the state that each table should be in, according to history. It covers all namespaces, because a
// migration can change a table outside its own.
type expectations struct {
	undoRecord
	// own holds the tables that this namespace's migrations have worked on.
	own map[string]bool
	// incomplete is set if some of this namespace's migrations left no record, as those of iceberg-ops do.
	incomplete bool
}

func (s *selection) expectations() *expectations {
	e, rows := &expectations{own: map[string]bool{}}, slices.Concat(s.history.rows, s.history.others)
	if s.states.unrecorded() {
		rows = append(rows, s.states.intent.Row)
	}
	slices.SortStableFunc(rows, func(a, b row) int { return strings.Compare(a.AppliedAt, b.AppliedAt) })
	for _, row := range rows {
		switch own := row.Namespace == s.history.namespace; {
		case row.Status == Failed, row.Action == actionAccept:
		case row.Action == actionAcceptDrift:
			e.note(row.undo().Accepted, own)
		case row.Undo != "":
			e.note(row.undo().Tables, own)
		case own: // nobody knows what it changed, so nothing is known from before it
			maps.DeleteFunc(e.Tables, func(name string, _ *tableRecord) bool { return e.own[name] })
			e.incomplete = true
		}
	}
	if in := s.states.intent; s.states.partial() {
		reached := in.Row.undo().Tables
		maps.DeleteFunc(reached, func(name string, _ *tableRecord) bool { return !slices.Contains(in.made, name) })
		e.note(reached, true)
	}
	return e
}

// note updates the expectations with the state that one migration left.
func (e *expectations) note(records map[string]*tableRecord, own bool) {
	for name, record := range records {
		if earlier := e.Tables[record.RenamedFrom]; earlier != nil {
			e.put(name, &tableRecord{Properties: maps.Clone(earlier.Properties), Values: maps.Clone(earlier.Values)})
		}
	}
	for name, record := range records {
		expected := e.Tables[name]
		if expected == nil || record.Left == nil || record.UUID == "" || record.DroppedAt != "" { // dropped or made anew
			expected = &tableRecord{}
			e.put(name, expected)
		}
		expected.UUID, e.own[name] = record.UUID, e.own[name] || own
		expected.merge(record)
	}
}

// dropped reports whether a migration dropped a table's field.
func (e *expectations) dropped(name string, fieldID int) bool {
	record := e.Tables[name]
	return record != nil && slices.ContainsFunc(record.Dropped, func(d droppedColumn) bool { return d.Field.ID == fieldID })
}

// findDrift compares the table as it was found with what history expects.
func (t *stagedTable) findDrift() []Difference {
	expected := t.expected.Tables[t.name]
	if expected == nil || expected.Left == nil {
		return nil
	}
	identity := Difference{Aspect: AspectTable, Expected: expected.Left.UUID, Actual: t.uuid()}
	if identity.Expected == "" && !properties.WasMigrated(t.found.Properties) { // Firn 0.1.0 noted only the UUID of a table that it found
		identity.Expected = cmp.Or(expected.UUID, "the one that it had")
	}
	if identity.Expected != "" && identity.Expected != identity.Actual {
		return []Difference{identity}
	}

	left, now := *expected.Left, *idsOf(t.txn.Metadata())
	if t.collection != nil { // adds change a collection too, so compare with its current version
		number, schema := t.collection.Version()
		if number == left.Version {
			schema = left.Schema
		}
		left = now
		left.Schema = schema
	}
	var found []Difference
	for _, key := range slices.Sorted(maps.Keys(expected.Properties)) {
		if digest(t.found.Properties, key) != expected.Properties[key] {
			found = append(found, Difference{Aspect: AspectProperty, Name: key, Expected: expected.propertyText(key)})
		}
	}
	if left.Format != 0 && left.Format != now.Format {
		found = append(found, Difference{Aspect: AspectFormat, Expected: fmt.Sprint(left.Format)})
	}
	if len(found)+len(expected.Drift) == 0 && left.Schema == now.Schema && left.Spec == now.Spec && left.Order == now.Order {
		return nil
	}
	state := stateOf(t.found, t.uuid(), t.derived())
	found = append(t.shapeDrift(state, left, now), found...)
	// Prefer drift that earlier migrations recorded: it is older, so its expected value is the original one.
	found = slices.DeleteFunc(found, func(d Difference) bool { return slices.ContainsFunc(expected.Drift, d.about) })
	return state.remaining(slices.Concat(expected.Drift, found))
}

func (t *stagedTable) shapeDrift(state *tableState, left, now shapeIDs) (found []Difference) {
	meta, was := t.txn.Metadata(), t.found
	if at := slices.IndexFunc(was.Schemas, func(s *iceberg.Schema) bool { return s.ID == left.Schema }); at >= 0 {
		was.Schema = was.Schemas[at]
	} else {
		found = append(found, Difference{Aspect: AspectSchema, Actual: "changed"})
	}
	var layout []Difference
	if spec := meta.PartitionSpecByID(left.Spec); spec != nil && left.Spec != now.Spec {
		was.Spec, layout = *spec, append(layout, Difference{Aspect: AspectPartitioning})
	}
	if left.Order != now.Order {
		was.SortOrder, layout = table.UnsortedSortOrder, append(layout, Difference{Aspect: AspectSortOrder})
		if at := slices.IndexFunc(meta.SortOrders(), func(o table.SortOrder) bool { return o.OrderID() == left.Order }); at >= 0 {
			was.SortOrder = meta.SortOrders()[at]
		}
	}
	if !slices.Equal(was.Schema.IdentifierFieldIDs, t.found.Schema.IdentifierFieldIDs) {
		layout = append(layout, Difference{Aspect: AspectIdentifiers})
	}
	expected := stateOf(was, "", t.derived())
	return slices.Concat(found, state.columnDifferences(expected, true), state.differencesIn(expected, layout...))
}

// visitTables loads tables, several at a time, as the run has left them so far. visit may be called concurrently.
func (r *run) visitTables(ctx context.Context, names []string, visit func(i int, t *stagedTable) error) error {
	const atOnce = 16 // a catalog on a network needs more than there are cores
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(atOnce, len(names)) {
		group.Go(func() (err error) {
			for i := int(next.Add(1)) - 1; i < len(names) && err == nil; i = int(next.Add(1)) - 1 {
				t := &stagedTable{session: &session{run: r, ctx: ctx}, name: names[i]}
				if err = cmp.Or(ctx.Err(), t.read()); err == nil {
					err = visit(i, t)
				}
			}
			return err
		})
	}
	return group.Wait()
}

// ownTables lists the tables that this namespace's migrations have left in place.
func (r *run) ownTables() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.expected.Tables)), func(name string) bool {
		return !r.expected.own[name] || r.expected.Tables[name].Left == nil
	})
}

func (r *run) drift(ctx context.Context) ([]Drift, error) {
	names := r.ownTables()
	all := make([]Drift, len(names))
	err := r.visitTables(ctx, names, func(i int, t *stagedTable) error {
		all[i] = Drift{t.name, t.drift}
		return nil
	})
	return slices.DeleteFunc(all, func(d Drift) bool { return len(d.Differences) == 0 }), err
}

// An effect is an aspect of the table that a step changed, or found to be already as requested.
type effect struct {
	aspect  Aspect
	name    string
	changed bool
	// absent means that the step drops the column.
	absent bool
	// implied marks the effects of a rename on its old and new names. They say nothing about field ids.
	implied bool
}

// effectsOf lists the aspects of a table that a change affects.
func effectsOf(c change.Change, changed bool) []effect {
	one := func(aspect Aspect, path change.Path) []effect {
		return []effect{{aspect: aspect, name: path.String(), changed: changed}}
	}
	switch c := c.(type) {
	case change.CreateTable:
		return one(AspectTable, nil)
	case change.AddColumn:
		return append(one(AspectColumn, c.Path), one(AspectType, c.Path)...)
	case change.RestoreColumn:
		return one(AspectColumn, c.Path)
	case change.DropColumn:
		return []effect{{aspect: AspectColumn, name: c.Path.String(), changed: changed, absent: true}}
	case change.RenameColumn:
		to := c.Path.Sibling(c.NewName)
		return append(one(AspectName, to),
			effect{aspect: AspectColumn, name: c.Path.String(), changed: changed, absent: true, implied: true},
			effect{aspect: AspectColumn, name: to.String(), changed: changed, implied: true})
	case change.ChangeType:
		return one(AspectType, c.Path)
	case change.ConvertColumn:
		return one(AspectType, c.Path)
	case change.SetNullable:
		return one(AspectNullable, c.Path)
	case change.SetDoc:
		return one(AspectDoc, c.Path)
	case change.SetDefault:
		return one(AspectDefault, c.Path)
	case change.MoveColumn:
		return one(AspectOrder, nil)
	case change.SetIdentifierFields:
		return one(AspectIdentifiers, nil)
	case change.AddPartitionField, change.RemovePartitionField:
		return one(AspectPartitioning, nil)
	case change.SetSortOrder:
		return one(AspectSortOrder, nil)
	case change.UpgradeFormat:
		return one(AspectFormat, nil)
	case change.SetProperty:
		return one(AspectProperty, change.Path{c.Key})
	case change.RemoveProperty:
		return one(AspectProperty, change.Path{c.Key})
	}
	return nil
}

// adopts reports whether the step requests exactly the change that caused the drift d. current is the present name of
// d's column.
func (e effect) adopts(d Difference, current string) bool {
	return !e.changed && e.aspect == d.Aspect && e.name == current && (!e.implied || d.FieldID == 0) &&
		(d.Aspect != AspectColumn && d.Aspect != AspectTable || e.absent == (d.Actual == ""))
}

// collides reports whether the step changes something that has drifted, or refers to a column by a name that has
// drifted.
func (e effect) collides(d Difference, current string) bool {
	within := func(a, b string) bool { return a == b || strings.HasPrefix(a, b+".") }
	overlaps := func(name string) bool { return within(e.name, name) || within(name, e.name) }
	switch {
	case e.aspect == AspectTable || d.Aspect == AspectTable:
		return e.changed
	case d.Aspect == AspectSchema:
		return e.changed && e.aspect.ofColumn()
	case e.aspect.ofColumn() && d.Aspect.ofColumn() && e.changed:
		return overlaps(d.Name) || overlaps(current)
	case e.aspect.ofColumn() && d.Aspect == AspectName:
		return e.name == d.Name
	}
	return e.changed && e.aspect == d.Aspect && e.name == d.Name
}

// reconcileDrift removes the drift that the steps repaired or adopted, and keeps the rest. It fails an upgrade whose
// steps collide with the drift.
func (t *stagedTable) reconcileDrift() error {
	if len(t.drift) == 0 {
		return nil
	}
	before, after := stateOf(t.found, t.uuid(), t.derived()), stateOf(t.shape, t.uuid(), t.derived())
	var kept, collided []Difference
	for _, d := range t.drift {
		current := d.Name
		if f := before.column(d); f != nil && d.Aspect.ofColumn() {
			current = f.Path()
		}
		left := after.remaining([]Difference{d})
		_, stillThere := after.valueOf(d)
		collides := slices.ContainsFunc(t.effects, func(e effect) bool { return e.collides(d, current) })
		switch {
		case len(left) == 0 && stillThere:
		case slices.ContainsFunc(t.effects, func(e effect) bool { return e.adopts(d, current) }):
			t.accept(d)
		case collides && t.direction == Upgrade:
			collided = append(collided, d)
		case !collides || slices.Equal(left, []Difference{d}):
			kept = append(kept, left...)
		}
	}
	if len(collided) > 0 {
		drift := Drift{t.name, collided}
		return fmt.Errorf("%w: %s; %s", ErrDrift, drift, drift.advice())
	}
	t.drift = kept
	return nil
}

// accept makes a drifted value the expected one. Only properties and the table's identity need work here: the schema,
// spec and sort order ids in the new record cover the rest.
func (t *stagedTable) accept(d Difference) {
	switch d.Aspect {
	case AspectProperty:
		t.record.noteProperty(t.shape.Properties, d.Name)
	case AspectTable:
		t.record.UUID = ""
	}
}
