package migrate

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"go.starlark.net/starlark"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
)

// The subjects that [tableRecord.Unchanged] uses for a table's name and for a table that was already absent.
const tableName, tableAbsence = "name of the table", "absence of the table"

func (s *session) dropTable(name string, c call) (starlark.Value, error) {
	t, err := s.lookup(name)
	if err := errors.Join(err, c.unpack()); err != nil {
		return nil, err
	}
	if proceed, err := t.edit(); !proceed {
		return starlark.None, err
	}
	const description = "drop table"
	switch {
	case !t.exists():
		t.effects, t.record.Unchanged = append(t.effects, effect{aspect: AspectTable, absent: true}), append(t.record.Unchanged, tableAbsence)
		t.skip(description, "it does not exist")
	case t.undoing.Adopted:
		t.skip(description, onlyAdopted)
	case s.grouped:
		return nil, errOwnCommit
	case t.collection != nil:
		return nil, fmt.Errorf("table %s holds a collection and all its versions, which a migration cannot drop", t.name)
	case t.record.RenamedFrom != "" || t.restored:
		return nil, fmt.Errorf("table %s got that name in this migration; drop it in another", t.name)
	default:
		rows, err := t.rowCount()
		if err == nil {
			err = t.onBranches(func() error {
				onBranch, err := t.rowCount()
				rows = max(rows, onBranch)
				return err
			})
		}
		if err != nil {
			return nil, err
		}
		if t.did(description, change.Destructive); rows > 0 {
			s.losses = append(s.losses, fmt.Sprintf("table %s is dropped with the %d rows in it", t.name, rows))
		}
		t.effects = append(t.effects, effect{aspect: AspectTable, changed: true, absent: true})
		if t.shape = (change.Shape{}); t.txn != nil {
			t.record.DroppedAt = t.txn.Table().MetadataLocation()
			t.txn.Drop()
		}
	}
	return starlark.None, nil
}

// restoreTable registers a table that the upgrade dropped in the catalog again. It reports false if the table has to
// be created from scratch.
func (t *stagedTable) restoreTable(location string) (bool, error) {
	defer t.budget.pause()()
	txn, err := lake.Register(t.ctx, t.cat, t.identifier(), location, t.selection.history.table)
	if err == nil {
		t.txn = txn
		_, _, err = t.files(t.snapshot())
	}
	if errors.Is(err, fs.ErrNotExist) {
		t.txn, t.losses = nil, append(t.losses, fmt.Sprintf("table %s comes back empty, because its files were deleted after it was dropped", t.name))
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("cannot bring table %s back from %s: %w", t.name, location, err)
	}
	t.found, t.restored = change.ShapeOf(txn.Metadata()), true
	t.shape = t.found
	if earlier := t.upgrade.Tables[t.name]; earlier != nil {
		t.undoing = earlier
	}
	t.did("bring back the table, with its rows", change.Safe)
	return true, nil
}

func (s *session) renameTable(name string, c call) (starlark.Value, error) {
	var newName string
	if err := c.unpack("new_name", &newName); err != nil {
		return nil, err
	}
	if s.grouped {
		return nil, errOwnCommit
	}
	from, err := s.lookup(name)
	if err != nil {
		return nil, err
	}
	to, err := s.lookup(newName)
	if err != nil {
		return nil, err
	}
	for _, t := range []*stagedTable{from, to} {
		if _, err := t.edit(); err != nil {
			return nil, err
		}
	}
	description := "rename table to " + to.name
	switch {
	case from == to, from.committed && !from.exists():
	case slices.Contains(from.undoing.Unchanged, tableName):
		from.skip(description, "the upgrade did not change that")
	case !from.exists() && to.exists():
		from.effects, to.record.Unchanged = append(from.effects, effect{aspect: AspectTable, absent: true}), append(to.record.Unchanged, tableName)
		from.skip(description, "already so")
	case !from.exists():
		_, err = s.existing(name)
	case to.exists():
		err = fmt.Errorf("cannot rename %s to %s: both tables exist; drop or rename one of them in an earlier migration", from.name, to.name)
	case from.collection != nil:
		err = fmt.Errorf("table %s holds a collection, whose name is that of its folder", from.name)
	case from.found.Schema == nil || from.restored || from.record.RenamedFrom != "" || to.txn != nil || to.vacated:
		err = fmt.Errorf("cannot rename %s to %s: this migration has created, dropped or renamed one of them already; use another migration", from.name, to.name)
	default:
		from.did(description, change.Breaking)
		from.moveTo(to)
	}
	return starlark.None, err
}

// moveTo renames the table by swapping names with a staged table that does not exist, which then represents the old
// name.
func (t *stagedTable) moveTo(vacant *stagedTable) {
	if len(vacant.drift) > 0 { // the table that was expected under the new name is gone
		t.drift, vacant.drift = append(t.drift, vacant.drift...), nil
	}
	t.name, vacant.name = vacant.name, t.name
	t.record.RenamedFrom, vacant.changed, vacant.vacated = vacant.name, true, true
	if t.committed { // an earlier attempt got all but the rename in
		t.resume(t.resumed.Row, []string{t.name})
	}
}

// adopt compares an existing table with the one that create_table_if_not_exists describes. Any difference becomes
// drift, or an error if verify is set.
func (t *stagedTable) adopt(create change.CreateTable, described change.Shape, verify bool) error {
	state, expected := stateOf(t.shape, t.uuid(), t.derived()), stateOf(described, "", nil)
	var stated []Difference
	for aspect, given := range map[Aspect]bool{
		AspectIdentifiers: verify || len(create.Schema.IdentifierFieldIDs) > 0, AspectFormat: create.Properties[formatVersionKey] != "",
		AspectPartitioning: t.collection == nil && (verify || len(create.Partitioning) > 0),
		AspectSortOrder:    t.collection == nil && (verify || len(create.SortOrder) > 0),
	} {
		if given {
			stated = append(stated, Difference{Aspect: aspect})
		}
	}
	slices.SortFunc(stated, func(a, b Difference) int { return slices.Compare([]Aspect{a.Aspect}, []Aspect{b.Aspect}) })
	for _, key := range slices.Sorted(maps.Keys(described.Properties)) {
		stated = append(stated, Difference{Aspect: AspectProperty, Name: key})
		t.record.noteProperty(described.Properties, key)
	}
	differences := slices.DeleteFunc(state.columnDifferences(expected, false), func(d Difference) bool {
		return d.Expected == "" && (d.Aspect == AspectDoc || d.Aspect == AspectDefault)
	})
	differences = append(differences, state.differencesIn(expected, stated...)...)
	t.record.Adopted = t.found.Schema != nil
	switch {
	case len(differences) == 0:
		t.skip("create table", "it exists, as described")
	case verify:
		return fmt.Errorf("table %s exists, but not as this migration describes it: %s; make the two agree, or take verify = True out of the file",
			t.name, joinDifferences(differences))
	default:
		t.skip("create table", "it exists, and is adopted as it is")
		t.warn("table %s is not as this migration describes it: %s", t.name, joinDifferences(differences))
		for _, d := range differences {
			if !slices.ContainsFunc(t.drift, d.about) {
				t.drift = append(t.drift, d)
			}
		}
	}
	return nil
}
