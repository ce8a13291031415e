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

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/suggest"
)

const goneBefore = "it was gone before the upgrade"

func (t *stagedTable) addColumn(c call) error {
	var name columnName
	var typ sizedType
	var doc string
	if err := c.unpack("name", as(&name, toColumnName), "field_type", as(&typ, toType), "doc??", &doc); err != nil {
		return err
	}
	path := name.in(t.shape)
	if _, ok := t.shape.Find(path); ok {
		return fmt.Errorf("column %s exists already; enforce_column accepts that", path)
	}
	return t.add(change.AddColumn{Path: path, Type: typ.Type, Doc: doc})
}

// enforcement holds the keywords that both enforce methods take.
type enforcement struct {
	doc      *string
	contract *change.Contract
	archive  bool
}

func (e *enforcement) keywords() []any {
	return []any{"doc??", as(&e.doc, toDoc), "contract??", as(&e.contract, toContract), "legacy_archival?", &e.archive}
}

func (t *stagedTable) enforceColumn(c call) error {
	var name columnName
	var typ sizedType
	var e enforcement
	if err := c.unpack(append([]any{"name", as(&name, toColumnName), "field_type", as(&typ, toType)}, e.keywords()...)...); err != nil {
		return err
	}
	path := name.in(t.shape)
	add := change.AddColumn{Path: path, Type: typ.Type, Doc: *cmp.Or(e.doc, new(""))}
	field, exists := t.shape.Find(path)
	var err error
	switch {
	case !exists:
		err = t.add(add)
	case change.Equivalent(field.Type, typ.Type):
		t.adoptColumn(field)
		err = t.applyAll(add)
	case change.Promotes(field.Type, typ.Type):
		t.adoptColumn(field)
		err = t.applyAll(change.ChangeType{Path: path, To: typ.Type})
	case e.archive:
		if err = t.archive(path, field); err == nil {
			err = t.add(add)
		}
	default:
		err = fmt.Errorf("column %s is %s, which cannot become %s in place; use convert_column, or pass legacy_archival = True to set this one aside",
			path, change.FormatType(field.Type), change.FormatType(typ.Type))
	}
	if err != nil {
		return err
	}
	return t.finishEnforcing(path, e)
}

func (t *stagedTable) adoptColumn(field iceberg.NestedField) {
	if t.found.Schema == nil || slices.Contains(properties.Retired(t.found.Properties), field.ID) {
		return
	}
	if _, had := t.found.Schema.FindFieldByID(field.ID); had {
		t.record.AdoptedColumns = append(t.record.AdoptedColumns, field.ID)
	}
}

func (t *stagedTable) enforceRename(c call) error {
	var oldName, newName columnName
	var e enforcement
	if err := c.unpack(append([]any{"old_name", as(&oldName, toColumnName), "new_name", as(&newName, toColumnName)}, e.keywords()...)...); err != nil {
		return err
	}
	from, to := oldName.in(t.shape), newName.in(t.shape)
	if !slices.Equal(from[:len(from)-1], to[:len(to)-1]) {
		return fmt.Errorf("cannot rename %s to %s: a column cannot move to another parent", from, to)
	}
	_, hasOld := t.shape.Find(from)
	if holder, hasNew := t.shape.Find(to); hasOld && hasNew && e.archive && !slices.Equal(from, to) {
		if err := t.archive(to, holder); err != nil {
			return err
		}
	}
	if users := t.shape.UsedBy(from); len(users) > 0 && !slices.Equal(from, to) {
		t.warn("column %s of %s is used by %s, which will follow it to its new name", from, t.name, strings.Join(users, " and "))
	}
	if err := t.applyAll(change.RenameColumn{Path: from, NewName: to.Leaf()}); err != nil {
		return err
	}
	return t.finishEnforcing(to, e)
}

// finishEnforcing updates the column's doc if it differs, and checks the contract.
func (t *stagedTable) finishEnforcing(path change.Path, e enforcement) error {
	if field, ok := t.shape.Find(path); ok && e.doc != nil && field.Doc != *e.doc {
		if err := t.applyAll(change.SetDoc{Path: path, Doc: *e.doc}); err != nil {
			return err
		}
	}
	if e.contract == nil {
		return nil
	}
	return t.enforce(e.contract)
}

// archive renames a column to free its name, and keeps its values.
func (t *stagedTable) archive(path change.Path, field iceberg.NestedField) error {
	if users := t.shape.UsedBy(path); len(users) > 0 {
		return fmt.Errorf("cannot archive column %s: it is used by %s; change that first", path, strings.Join(users, " and "))
	}
	prefix, highest := path.Leaf()+"__legacy_", 0
	for _, sibling := range t.siblings(path) {
		if suffix, ok := strings.CutPrefix(sibling, prefix); ok && isDigits(suffix) {
			number, _ := strconv.Atoi(suffix)
			highest = max(highest, number)
		}
	}
	archived := path.Sibling(prefix + strconv.Itoa(highest+1))
	changes := []change.Change{
		change.RenameColumn{Path: path, NewName: archived.Leaf()},
		change.SetDoc{Path: archived, Doc: "[ARCHIVED] " + cmp.Or(field.Doc, "Earlier values of "+path.String()+".")},
	}
	if field.Required {
		changes = append(changes, change.SetNullable{Path: archived, Nullable: true})
	}
	return t.applyAll(changes...)
}

func (t *stagedTable) siblings(path change.Path) (names []string) {
	fields := t.shape.Schema.Fields()
	if len(path) > 1 {
		parent, _ := t.shape.Find(path[:len(path)-1])
		nested, ok := parent.Type.(iceberg.NestedType)
		if !ok {
			return nil
		}
		fields = nested.Fields()
	}
	for _, field := range fields {
		names = append(names, field.Name)
	}
	return names
}

// column finds a column that must exist.
func (t *stagedTable) column(path change.Path) (iceberg.NestedField, error) {
	field, ok := t.shape.Find(path)
	if !ok {
		others := slices.DeleteFunc(t.siblings(path), func(name string) bool { return name == path.Leaf() })
		return field, fmt.Errorf("there is no column %s%s", path, suggest.Hint(path.Leaf(), others))
	}
	return field, nil
}

func (t *stagedTable) deleteColumn(c call) error {
	var name columnName
	var ifNeeded bool
	if err := c.unpack("column_name", as(&name, toColumnName), "if_needed?", &ifNeeded); err != nil {
		return err
	}
	drop := change.DropColumn{Path: name.in(t.shape)}
	field, err := t.column(drop.Path)
	if err != nil && !ifNeeded {
		return err
	}
	if slices.Contains(t.undoing.AdoptedColumns, field.ID) {
		t.skip(drop, onlyAdopted)
		return nil
	}
	properties := maps.Clone(t.shape.Properties)
	applied, err := t.apply(drop)
	if err != nil {
		return err
	}
	drop, dropped := applied.(change.DropColumn)
	if !dropped || field.ID > t.found.LastColumnID {
		t.record.AbsentColumns = append(t.record.AbsentColumns, name.in(t.shape))
		return nil
	}
	if !drop.Retired {
		check := func() error { return t.checkNoDeletesBy(drop.Field) }
		if err := cmp.Or(check(), t.onBranches(check)); err != nil {
			return fmt.Errorf("cannot drop column %s: %w", drop.Path, err)
		}
	}
	maps.DeleteFunc(properties, func(key, _ string) bool { _, kept := t.shape.Properties[key]; return kept })
	record := droppedColumn{Path: drop.Path, Field: drop.Field, Position: drop.Position, Properties: properties}
	if snapshot := t.snapshot(); snapshot != nil {
		record.Snapshot = snapshot.SnapshotID
		record.Rows, err = t.storedRows(snapshot)
	}
	t.record.Dropped = append(t.record.Dropped, record)
	return err
}

func (t *stagedTable) restoreColumn(c call) error {
	var name columnName
	if err := c.unpack("column_name", as(&name, toColumnName)); err != nil {
		return err
	}
	if err := t.untrim(); err != nil {
		return err
	}
	path, undone := name.in(t.shape), t.undoing
	description := "restore column " + path.String()
	var dropped droppedColumn
	if at := slices.IndexFunc(undone.Dropped, func(d droppedColumn) bool { return slices.Equal(d.Path, path) }); at >= 0 {
		dropped = undone.Dropped[at]
	} else if slices.ContainsFunc(undone.AbsentColumns, func(p change.Path) bool { return slices.Equal(p, path) }) {
		t.skip(description, goneBefore)
		return nil
	} else if field, ok := t.shape.Find(path); ok {
		t.adoptColumn(field)
		t.skip(description, "already so")
		return nil
	} else if former, ok := t.shape.Former(path); ok {
		dropped = droppedColumn{Path: path, Field: former.Field, Position: former.Position}
		if err := t.traceDrop(&dropped); err != nil {
			return err
		}
	} else {
		return fmt.Errorf("cannot %s: the table remembers no such column; enforce_column adds an empty one", description)
	}
	return t.restore(dropped)
}

// restore brings a dropped column back, and reports any values that it has lost.
func (t *stagedTable) restore(dropped droppedColumn) error {
	if err := t.untrim(); err != nil {
		return err
	}
	path := dropped.Path
	lost, newer, err := t.sinceDrop(dropped)
	if err == nil && dropped.Field.Required {
		err = t.onBranches(func() error {
			_, onBranch, err := t.sinceDrop(dropped)
			newer = newer || onBranch
			return err
		})
	}
	if err != nil {
		return err
	}
	restore := change.RestoreColumn{Path: path, Field: dropped.Field, Position: dropped.Position}
	restore.Field.Required = dropped.Field.Required && !newer
	if applied, err := t.apply(restore); applied == nil {
		return err
	}
	without := t.shape.Properties
	t.shape.Properties = iceberg.Properties{}
	maps.Copy(t.shape.Properties, dropped.Properties)
	maps.Copy(t.shape.Properties, without)
	t.record.noteMoved(without, t.shape.Properties)
	if dropped.Field.Required && newer {
		t.warn("column %s of %s comes back optional, because rows were written without it", path, t.name)
	}
	if lost > 0 {
		t.losses = append(t.losses, fmt.Sprintf(
			"column %s of %s comes back without its values in up to %d rows, whose files were rewritten after it was dropped", path, t.name, lost))
	}
	return nil
}

func (t *stagedTable) setNullable(c call) error {
	var name columnName
	var nullable bool
	if err := c.unpack("name", as(&name, toColumnName), "nullable", &nullable); err != nil {
		return err
	}
	if !nullable {
		return t.require(name.in(t.shape))
	}
	return t.applyAll(change.SetNullable{Path: name.in(t.shape), Nullable: true})
}

// require makes a column required, if every row on every branch has a value.
func (t *stagedTable) require(path change.Path) error {
	field, ok := t.shape.Find(path)
	check := func(nullsAdvice, fileAdvice string) error {
		if nulls, err := t.hasNulls(path, field); err != nil {
			return err
		} else if nulls {
			return errors.New("it holds nulls" + nullsAdvice)
		}
		file, err := t.fileWithout(path, field)
		if file != "" {
			return fmt.Errorf("engines could no longer read %s, which was written without it%s", file, fileAdvice)
		}
		return err
	}
	if ok && !field.Required {
		err := check("; give them a value with fill_column first",
			"; add the column in one migration, rewrite the table's files with an engine, and require it in the next")
		if err == nil {
			err = t.onBranches(func() error { return check("", "") })
		}
		if err != nil {
			return fmt.Errorf("cannot make column %s required: %w", path, err)
		}
	}
	return t.applyAll(change.SetNullable{Path: path})
}

func (t *stagedTable) setColumnDoc(c call) error {
	var name columnName
	var doc string
	if err := c.unpack("name", as(&name, toColumnName), "doc??", &doc); err != nil {
		return err
	}
	return t.applyAll(change.SetDoc{Path: name.in(t.shape), Doc: doc})
}

func (t *stagedTable) setIdentifierFields(c call) error {
	var names []columnName
	if err := c.unpack("columns", as(&names, listOf(toColumnName))); err != nil {
		return err
	}
	return t.applyAll(change.SetIdentifierFields{Columns: pathsIn(t.shape, names)})
}
