package migrate

import (
	"math"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/properties"
)

// earlierValue is a value that an upgrade replaced. It is stored in history because each namespace may have had a
// different one, which the migration file cannot know. The subject that it is stored under decides which field is
// used.
type earlierValue struct {
	Text    *string       `json:"text,omitempty"` // a property, doc or default, or the column that this one followed
	Secret  bool          `json:"secret,omitempty"`
	Columns []change.Path `json:"columns,omitempty"`
	Terms   []storedTerm  `json:"terms,omitempty"`
}

// storedTerm is a partition or sort field.
type storedTerm struct {
	Source    change.Path         `json:"source"`
	Transform string              `json:"transform"`
	Direction table.SortDirection `json:"direction,omitempty"`
	NullOrder table.NullOrder     `json:"null_order,omitempty"`
}

func partitionSubject(name string) string { return "partition field " + name }

// noteEarlier records the value that a change replaced, unless an earlier change had the same subject.
func (t *tableRecord) noteEarlier(applied change.Change) {
	about, earlier := subject(applied, Upgrade), earlierValue{}
	property := func(key string, old *string) {
		if earlier.Secret = old != nil && properties.IsCredential(key); !earlier.Secret {
			earlier.Text = old
		}
	}
	switch c := applied.(type) {
	case change.SetProperty:
		property(c.Key, c.Old)
	case change.RemoveProperty:
		property(c.Key, c.Old)
	case change.SetDoc:
		earlier.Text = &c.Old
	case change.SetDefault:
		earlier.Text = c.Old
	case change.MoveColumn:
		earlier.Text = &c.OldAfter
	case change.SetIdentifierFields:
		earlier.Columns = c.Old
	case change.SetSortOrder:
		for _, f := range c.Old {
			earlier.Terms = append(earlier.Terms, storedTerm{f.Source, f.Transform.String(), f.Direction, f.NullOrder})
		}
	case change.RemovePartitionField:
		if c.Transform == nil {
			return
		}
		about, earlier.Terms = partitionSubject(c.Name), []storedTerm{{Source: c.Source, Transform: c.Transform.String()}}
	default:
		return
	}
	if _, noted := t.Earlier[about]; !noted {
		t.Earlier = with(t.Earlier, about, earlier)
	}
}

func with[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}

// withEarlierValue rewrites a downgrade's change so that it restores the value that the upgrade found in this table.
func (t *stagedTable) withEarlierValue(c change.Change) change.Change {
	about := subject(c, Downgrade)
	if add, ok := c.(change.AddPartitionField); ok {
		about = partitionSubject(add.Name)
	}
	earlier, ok := t.undoing.Earlier[about]
	if !ok {
		return c
	}
	if earlier.Secret {
		t.warn("the earlier value of %s of %s was a credential, which history does not keep; set it again yourself", about, t.name)
		return c
	}
	back := earlier.restoring(c)
	if _, _, err := t.shape.Apply(back); err != nil {
		t.warn("the earlier %s of %s does not fit at this step (%v), so the step runs as it is written", about, t.name, err)
		return c
	}
	return back
}

func (e earlierValue) restoring(c change.Change) change.Change {
	var text string
	if e.Text != nil {
		text = *e.Text
	}
	property := func(key string) change.Change {
		if e.Text == nil {
			return change.RemoveProperty{Key: key}
		}
		return change.SetProperty{Key: key, Value: text}
	}
	var terms []change.SortField
	for _, term := range e.Terms {
		transform, err := change.ParseTransform(term.Transform)
		if err != nil {
			return change.Blocked{Change: c, Reason: err.Error()}
		}
		terms = append(terms, change.SortField{Source: term.Source, Transform: transform, Direction: term.Direction, NullOrder: term.NullOrder})
	}
	switch c := c.(type) {
	case change.SetProperty:
		return property(c.Key)
	case change.RemoveProperty:
		return property(c.Key)
	case change.SetDoc:
		return change.SetDoc{Path: c.Path, Doc: text}
	case change.SetDefault:
		return change.SetDefault{Path: c.Path, Value: e.Text}
	case change.MoveColumn:
		return change.MoveColumn{Path: c.Path, After: text}
	case change.SetIdentifierFields:
		return change.SetIdentifierFields{Columns: e.Columns}
	case change.SetSortOrder:
		return change.SetSortOrder{Fields: terms}
	case change.AddPartitionField:
		if len(terms) == 1 {
			c.Source, c.Transform = terms[0].Source, terms[0].Transform
		}
		return c
	}
	return c
}

// add adds a column. If a rollback of this same migration dropped it, it comes back with its values instead.
func (t *stagedTable) add(c change.AddColumn) error {
	dropped, ok := t.droppedByRollback(c)
	if !ok {
		return t.applyAll(c)
	}
	dropped.Field.Required, dropped.Field.Doc, dropped.Position = false, c.Doc, math.MaxInt
	t.revived = append(t.revived, dropped.Field.ID)
	return t.restore(dropped)
}

func (t *stagedTable) droppedByRollback(c change.AddColumn) (dropped droppedColumn, ok bool) {
	rollback, upgrade := t.selection.history.lastRun(t.file.Version, RolledBack), t.selection.history.lastRun(t.file.Version, Applied)
	if t.direction != Upgrade || rollback.AppliedAt <= upgrade.AppliedAt {
		return dropped, false
	}
	var record *tableRecord
	for _, r := range t.rollbackRecord(rollback).Tables { // the table may have had another name
		if r.UUID != "" && r.UUID == t.uuid() && r.Left != nil {
			record = r
		}
	}
	if record == nil {
		return dropped, false
	}
	at := slices.IndexFunc(record.Dropped, func(d droppedColumn) bool {
		return slices.Equal(d.Path, c.Path) && change.Equivalent(d.Field.Type, c.Type)
	})
	if at < 0 {
		return dropped, false
	}
	dropped = record.Dropped[at]
	if _, present := t.shape.Schema.FindFieldByID(dropped.Field.ID); present || dropped.Snapshot == 0 {
		return dropped, false
	}
	if rollback.Checksum == t.file.Checksum {
		return dropped, true
	}
	// An edited migration must not get back the values that it filled before. If nobody else has written since, those
	// are the column's only values, so it can start empty.
	if left := upgrade.undo().Tables[t.name]; left != nil && left.Left != nil && left.Left.Snapshot == dropped.Snapshot {
		return dropped, false
	}
	t.warn("column %s of %s comes back with the values that it had before the rollback, since others may have written some; "+
		"to start it empty, add it in a migration with another number", c.Path, t.name)
	return dropped, true
}

func (s *session) rollbackRecord(rollback row) *undoRecord {
	if s.rolledBack == nil {
		s.rolledBack = rollback.undo()
	}
	return s.rolledBack
}
