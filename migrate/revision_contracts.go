package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
)

// ContractsComparison lists the changes that make a namespace's tables match a folder of contracts.
type ContractsComparison struct {
	// Tables are those that need steps, by name.
	Tables []*Comparison
	// Uncovered lists the namespace's tables that have no contract, and are left alone.
	Uncovered []string
}

// CompareContracts compares each table, as the pending migrations would leave it, with its contract. A table that no
// migration has worked on gets a baseline too. Of those without a contract, only the ones in drop are dropped.
// It writes nothing.
func (r *Runner) CompareContracts(ctx context.Context, contracts map[string]*change.Contract, drop ...string) (*ContractsComparison, error) {
	run, err := r.preview(ctx)
	if err != nil {
		return nil, err
	}
	if err := run.stagePending(ctx); err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(contracts))
	covered := map[string]string{}
	for _, name := range names {
		covered[qualified(r.namespace, name)] = name
	}
	for _, name := range drop {
		if _, ok := covered[qualified(r.namespace, name)]; ok {
			return nil, &TargetError{fmt.Errorf("table %s has a contract; remove that to drop the table", name)}
		}
	}
	names = append(names, slices.Compact(slices.Sorted(slices.Values(drop)))...)
	comparisons := make([]*Comparison, len(names))
	err = run.visitTables(ctx, r.qualify(names), func(i int, t *stagedTable) (err error) {
		if contract := contracts[names[i]]; contract != nil {
			comparisons[i], err = t.compareContract(names[i], contract, covered, true)
		} else {
			comparisons[i], err = t.compareWithNothing(names[i])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	result, taken := &ContractsComparison{}, map[string]string{}
	for _, c := range comparisons {
		covered[qualified(r.namespace, c.Table)] = c.Table
		if c.RenamedFrom != "" {
			old := qualified(r.namespace, c.RenamedFrom)
			if other, ok := taken[old]; ok {
				return nil, &TargetError{fmt.Errorf("tables %s and %s are both renamed_from %s", other, c.Table, c.RenamedFrom)}
			}
			covered[old], taken[old] = c.Table, c.Table
		}
		if len(c.Steps(r.namespace)) > 0 {
			result.Tables = append(result.Tables, c)
		}
	}
	tables, err := (&session{run: run, ctx: ctx}).ownNamespaceTables()
	result.Uncovered = slices.DeleteFunc(tables, func(name string) bool { return covered[qualified(r.namespace, name)] != "" })
	return result, err
}

func (r *Runner) qualify(names []string) []string {
	full := make([]string, len(names))
	for i, name := range names {
		full[i] = qualified(r.namespace, name)
	}
	return full
}

// AddPropertiesOf adds the changes to per-namespace properties from another namespace's comparison. A value that
// changed only in that namespace then gets a step too.
func (c *ContractsComparison) AddPropertiesOf(other *ContractsComparison) {
	for _, theirs := range other.Tables {
		for _, step := range theirs.Changes {
			property, ok := step.(namespaceProperty)
			if !ok {
				continue
			}
			at := slices.IndexFunc(c.Tables, func(ours *Comparison) bool { return ours.Table == theirs.Table })
			if at < 0 {
				at, c.Tables = len(c.Tables), append(c.Tables, &Comparison{Table: theirs.Table})
			}
			if ours := c.Tables[at]; !slices.ContainsFunc(ours.Changes, property.is) {
				ours.Changes = append(ours.Changes, property)
			}
		}
	}
}

// namespaceProperty sets a property to each namespace's own value.
type namespaceProperty struct {
	change.SetProperty
	values map[string]*string
}

func (p namespaceProperty) String() string {
	return "set property " + p.Key + " to each namespace's value"
}

// is reports whether a change is to the same property.
func (p namespaceProperty) is(c change.Change) bool {
	return subject(c, Upgrade) == subject(p.SetProperty, Upgrade)
}

// compareContract compares a table, or the one that it is to be renamed from. covered holds the tables that have contracts.
func (t *stagedTable) compareContract(name string, contract *change.Contract, covered map[string]string, baseline bool) (*Comparison, error) {
	comparison := &Comparison{Table: name}
	if oldName := qualified(t.namespace, contract.RenamedFrom); contract.RenamedFrom != "" && oldName != t.name && (!t.exists() || covered[oldName] == "") {
		old := &stagedTable{session: t.session, name: oldName}
		switch err := old.read(); {
		case err != nil:
			return nil, err
		case !old.exists():
		case t.exists():
			return nil, &TargetError{fmt.Errorf("table %s is renamed_from %s, but both exist; drop one of them, or remove renamed_from", t.name, oldName)}
		case covered[oldName] != "":
			return nil, &TargetError{fmt.Errorf("table %s is renamed_from %s, which still has a contract; remove that, at least until the rename has its migration", t.name, oldName)}
		default:
			t, comparison.RenamedFrom = old, contract.RenamedFrom
		}
	}
	diff, err := t.diff(Target{Contract: contract})
	if err != nil {
		return nil, err
	}
	if comparison.Diff = *diff; baseline && t.exists() && !t.expected.own[t.name] && !t.expected.incomplete {
		comparison.Baseline, err = t.creation(func(key string) bool { return contract.Properties[key] != nil })
		comparison.Changes = withNamespaceProperties(comparison.Changes, contract, true)
	}
	return comparison, err
}

func (t *stagedTable) compareWithNothing(name string) (*Comparison, error) {
	if !t.exists() {
		return nil, &TargetError{fmt.Errorf("there is no table %s to drop%s", t.name, nearestTable(t.ctx, t.cat, t.identifier()))}
	}
	if t.collection != nil {
		return nil, &TargetError{fmt.Errorf("table %s holds a collection and all its versions, which a migration cannot drop", t.name)}
	}
	creation, err := t.creation(func(string) bool { return false })
	return &Comparison{Table: name, Dropped: creation}, err
}

// creation gives the changes that make a table like this one, with some of its properties.
func (t *stagedTable) creation(keep func(key string) bool) ([]change.Change, error) {
	described, err := change.ContractOf(t.shape, t.hidden()...)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.name, err)
	}
	maps.DeleteFunc(described.Properties, func(key string, _ *string) bool { return !keep(key) })
	diff, err := change.DiffTable(change.Shape{FormatVersion: table.DefaultFormatVersion}, described, change.Options{})
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.name, err)
	}
	return diff.Changes, nil
}

// withNamespaceProperties replaces each change to a per-namespace property with one that sets it in every namespace.
// If all is set, it also adds such a change for properties that already match here.
func withNamespaceProperties(changes []change.Change, contract *change.Contract, all bool) []change.Change {
	for _, key := range slices.Sorted(maps.Keys(contract.NamespaceProperties)) {
		property := namespaceProperty{change.SetProperty{Key: key}, contract.NamespaceProperties[key]}
		if at := slices.IndexFunc(changes, property.is); at >= 0 {
			changes[at] = property
		} else if all {
			changes = append(changes, property)
		}
	}
	return changes
}

// preview starts a dry run over every file.
func (r *Runner) preview(ctx context.Context) (*run, error) {
	run := &run{Runner: r, direction: Upgrade, dry: true}
	return run, run.start(ctx, false, everyFile)
}

// stagePending plans the pending migrations of a preview, so that its tables are as those would leave them.
func (r *run) stagePending(ctx context.Context) error {
	pending, err := r.states.notApplied(r.files, "")
	for _, f := range pending {
		var s *script
		if s, err = f.load(ctx); err == nil {
			_, err = r.runOne(ctx, s)
		}
		if err != nil {
			break
		}
	}
	if errors.As(err, new(*FileError)) {
		return fmt.Errorf("a pending migration would fail, so what it leaves cannot be compared: %w", err)
	}
	return err
}
