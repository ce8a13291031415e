package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/rows/delta"
)

// stagedTable is one table within a session. Steps edit its shape, and only the final shape goes
// into the commit, so that a migration adds at most one schema, spec and sort order.
type stagedTable struct {
	*session
	name      string
	txn       *lake.Txn    // nil if the table does not exist, or is new and not yet ready to commit
	found     change.Shape // at the start of the session
	shape     change.Shape
	location  string // asked for, for a new table
	committed bool   // an earlier attempt committed this migration to it
	vacated   bool   // a rename has taken the table from this name
	restored  bool   // it is being put back in the catalog
	changed   bool
	changes   []change.Change
	record    *tableRecord // nil while the table has only been read
	undoing   *tableRecord // in a downgrade, what the upgrade found in this table

	drift   []Difference
	effects []effect
	head    *table.Snapshot // read in place of the current one, by onBranches
	revived []int           // ids of the fields that this migration added once before

	collection   *history.Migrating // nil for a plain table
	filled       []int              // field ids
	fills        []delta.Fill
	dryFills     []dryFill // the fills of a dry run so far
	stagedBefore int       // how many earlier migrations the transaction holds
}

func (t *stagedTable) identifier() table.Identifier { return strings.Split(t.name, ".") }
func (t *stagedTable) exists() bool                 { return t.shape.Schema != nil }

func (t *stagedTable) renamed() bool { return t.record != nil && t.record.RenamedFrom != "" }

// uuid is empty for a table that is not made yet.
func (t *stagedTable) uuid() string {
	if t.txn == nil {
		return ""
	}
	return t.txn.Metadata().TableUUID().String()
}

func (t *stagedTable) ids() *shapeIDs {
	ids := idsOf(t.txn.Metadata())
	if t.txn.IsNew() && !lake.Atomic(t.cat) { // a server chooses its own
		ids.UUID = ""
	}
	if t.collection != nil && !t.changed {
		ids.Version, _ = t.collection.Version()
	}
	return ids
}

// read loads the table, including what earlier migrations of this run have staged. It does not modify the run.
func (t *stagedTable) read() (err error) {
	if slices.Contains(t.identifier(), "") {
		return &TargetError{fmt.Errorf("%q is not a table's name; write one like orders or sales.orders", t.name)}
	}
	earlier := t.run.tables[t.name]
	if earlier == nil {
		if t.txn, err = lake.Begin(t.ctx, t.cat, t.identifier()); err != nil && !errors.Is(err, catalog.ErrNoSuchTable) {
			return err
		}
	} else if earlier.exists() {
		t.txn = earlier.txn
	}
	if t.txn != nil {
		t.found = change.ShapeOf(t.txn.Metadata())
		t.shape = t.found
	}
	if earlier != nil && earlier.uncommitted() {
		t.dryFills, t.drift, t.stagedBefore = slices.Clone(earlier.dryFills), slices.Clone(earlier.drift), earlier.stagedBefore+1
		t.collection = earlier.collection
		return nil
	}
	if t.txn != nil {
		if t.collection, err = history.MigratingOf(t.ctx, t.txn.Table()); err != nil {
			return err
		}
	}
	t.drift = t.findDrift()
	return nil
}

// load reads the table for a migration to work on.
func (t *stagedTable) load() error {
	defer t.budget.pause()()
	if err := t.read(); err != nil {
		return err
	}
	t.committed = slices.Contains(t.session.committed, t.name)
	if t.txn == nil {
		t.committed = t.committed && t.undo.Tables[t.name] != nil && t.undo.Tables[t.name].Left == nil
		return nil
	}
	if _, seen := t.firstSchemas[t.name]; !seen {
		t.firstSchemas[t.name] = t.found.Schema.ID
	}
	if !t.isHook && !t.committed && t.resumed != nil && t.found.Properties[markProperty(t.namespace)] == t.mark {
		t.resume(t.resumed.Row, []string{t.name}) // a runner that had lost its lease got its commit in
		t.committed = true
	}
	if t.collection != nil && t.direction == Upgrade && t.stagedBefore%trimEvery == 1 {
		return t.txn.Trim()
	}
	return nil
}

// untrim restores the old snapshots and schemas that were trimmed from the transaction, for a step that needs them.
func (t *stagedTable) untrim() error {
	if t.txn == nil || !t.txn.Trimmed() {
		return nil
	}
	err := t.txn.Untrim()
	t.shape.Schemas = slices.Concat(t.txn.Metadata().Schemas(), t.shape.Schemas)
	return err
}

// edit is called before each step. It reports false if the step should be skipped because an earlier run committed
// it.
func (t *stagedTable) edit() (bool, error) {
	if t.name == strings.Join(t.selection.history.ident, ".") {
		return false, errors.New("the history table is not for migrations to change")
	}
	if t.record != nil {
		return !t.committed, nil
	}
	t.record, t.undoing = &tableRecord{UUID: t.uuid()}, &tableRecord{}
	if t.upgrade != nil {
		if record := t.upgrade.Tables[t.name]; record != nil && (record.UUID == "" || record.UUID == t.record.UUID) {
			t.undoing = record
		}
	}
	if t.committed {
		t.skip("all steps", "an earlier run committed them")
	}
	return !t.committed, nil
}

func (t *stagedTable) skip(description any, reason string) {
	t.report(Step{Table: t.name, Description: fmt.Sprint(description), Skipped: reason})
}

func (t *stagedTable) did(description any, risk change.Risk) {
	t.changed = true
	t.report(Step{Table: t.name, Description: fmt.Sprint(description), Risk: risk})
}

// apply stages a change, and returns it with its previous values filled in. It returns nil if the table already has
// the change.
func (t *stagedTable) apply(c change.Change) (change.Change, error) {
	about := subject(c, t.direction)
	if slices.Contains(t.undoing.Unchanged, about) {
		t.skip(c, "the upgrade did not change that")
		return nil, nil
	}
	c = t.withEarlierValue(c)
	shape, applied, err := t.shape.Apply(c)
	if _, adds := c.(change.AddColumn); err != nil || len(applied) > 0 || adds {
		err = cmp.Or(t.protectCollection(c), err)
	}
	if err != nil {
		return nil, err
	}
	t.effects = append(t.effects, effectsOf(c, len(applied) > 0)...)
	if len(applied) == 0 {
		if about != "" && !slices.ContainsFunc(t.changes, func(c change.Change) bool { return subject(c, t.direction) == about }) {
			t.record.Unchanged = append(t.record.Unchanged, about)
		}
		t.skip(c, "already so")
		return nil, nil
	}
	t.record.Unchanged = slices.DeleteFunc(t.record.Unchanged, func(other string) bool { return other == about })
	if t.direction == Upgrade {
		t.record.noteEarlier(applied[0])
	}
	switch c := c.(type) {
	case change.SetProperty:
		t.record.noteProperty(shape.Properties, c.Key)
	case change.RemoveProperty:
		t.record.noteProperty(shape.Properties, c.Key)
	case change.RenameColumn, change.DropColumn:
		t.record.noteMoved(t.shape.Properties, shape.Properties)
	}
	if t.txn == nil {
		shape.Specs = nil // a table that is not made yet has no past to keep a column for
	}
	t.shape, t.changes = shape, append(t.changes, applied[0])
	t.did(applied[0], applied[0].Risk())
	return applied[0], nil
}

func (t *stagedTable) applyAll(changes ...change.Change) error {
	for _, c := range changes {
		if _, err := t.apply(c); err != nil {
			return err
		}
	}
	return nil
}

// flush puts the shape into the transaction.
func (t *stagedTable) flush() error {
	if t.txn == nil {
		return t.create()
	}
	return t.txn.AtOnce(t.stageShape)
}

func (t *stagedTable) stageShape() error {
	meta := t.txn.Metadata()
	if t.shape.FormatVersion > meta.Version() {
		if err := t.txn.Apply(table.NewUpgradeFormatVersionUpdate(t.shape.FormatVersion)); err != nil {
			return err
		}
	}
	if err := t.txn.SetSchema(t.shape.Schema); err != nil {
		return err
	}
	if lake.Atomic(t.cat) && !t.txn.Trimmed() { // not every server knows this update
		if spent := removableSchemas(meta, t.shape.Schema, t.firstSchemas[t.name]); len(spent) > 0 {
			if err := t.txn.Apply(table.NewRemoveSchemasUpdate(spent)); err != nil {
				return err
			}
		}
	}
	if !t.shape.Spec.Equals(meta.PartitionSpec()) {
		var fields []iceberg.PartitionField
		for _, field := range t.shape.Spec.Fields() {
			fields = append(fields, field)
		}
		if err := t.txn.SetSpec(fields...); err != nil {
			return err
		}
	}
	if err := t.txn.SetSortOrder(lake.SortFields(t.shape.SortOrder)...); err != nil {
		return err
	}
	gone := slices.DeleteFunc(slices.Collect(maps.Keys(meta.Properties())), func(key string) bool {
		_, kept := t.shape.Properties[key]
		return kept
	})
	return t.txn.SetProperties(t.shape.Properties, gone...)
}

func (t *stagedTable) create() (err error) {
	defer t.budget.pause()()
	properties := map[string]string{table.PropertyFormatVersion: strconv.Itoa(t.shape.FormatVersion)}
	maps.Copy(properties, t.shape.Properties)
	t.txn, err = lake.Create(t.ctx, t.cat, t.identifier(), lake.Definition{
		Schema: t.shape.Schema, Spec: &t.shape.Spec, Order: t.shape.SortOrder, Properties: properties, Location: t.location,
	})
	return err
}

// checkIsOnMain refuses to change a collection that main has no version of. None would record the change, so the
// first merge would undo it. What a deleted branch has left behind may be dropped.
func (t *stagedTable) checkIsOnMain() error {
	if !t.changed || t.txn == nil || t.collection != nil {
		return nil
	}
	if only := history.OnlyOnOtherBranches(t.txn.Table()); only != nil && (t.exists() || len(only.Branches) > 0) {
		return fmt.Errorf("%w, and a migration changes only main; give it a version there first, with 'firn merge' or 'firn add'", only)
	}
	return nil
}

// prepareCommit stages everything for the commit, and adds the table's record to the undo record.
func (t *stagedTable) prepareCommit() error {
	if t.record == nil || t.committed {
		return nil
	}
	if err := t.checkIsOnMain(); err != nil {
		return err
	}
	if err := t.reconcileDrift(); err != nil {
		return err
	}
	if t.changed && t.exists() {
		marked := iceberg.Properties{}
		maps.Copy(marked, t.shape.Properties)
		marked[markProperty(t.namespace)], t.shape.Properties = t.mark, marked
		if err := t.flush(); err != nil {
			return err
		}
		if err := t.stageVersion(); err != nil {
			return err
		}
		for _, notice := range lake.SchemaNotices(t.cat, t.shape.Schema) {
			t.warn("%s: %s", t.name, notice)
		}
	}
	if t.exists() {
		t.record.Left, t.record.Drift = t.ids(), t.drift
	}
	t.undo.merge(&undoRecord{Tables: map[string]*tableRecord{t.name: t.record}})
	return nil
}
