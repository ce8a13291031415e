package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/suggest"
)

// A Target is what a live table is compared with. It has exactly one of Contract and Arrow.
type Target struct {
	// Table is the table's name, which a generated file keeps as it is.
	Table       string
	Contract    *change.Contract
	Arrow       *arrow.Schema
	RenameHints map[string]string
	// Create allows the table to be absent. The only change is then to create it.
	Create bool
}

// A Comparison lists the changes that make a live table match a [Target].
type Comparison struct {
	Table string // as in the target
	change.Diff
	// RenamedFrom is set if the table must be renamed before the changes.
	RenamedFrom string
	// Baseline creates the table as it is now, or verifies it, before the rename and the changes.
	Baseline []change.Change
	// Dropped is set if the table is to be dropped, and holds what would create it again.
	Dropped []change.Change
}

// Steps describes what the comparison's migration does in a namespace.
func (c *Comparison) Steps(namespace string) []Step {
	steps := []Step{}
	add := func(description string, risk change.Risk) {
		steps = append(steps, Step{Table: qualified(namespace, c.Table), Description: description, Risk: risk})
	}
	if c.Baseline != nil {
		add("create the table as it is now, or verify it", change.Safe)
	}
	if c.RenamedFrom != "" {
		add("rename the table from "+c.RenamedFrom, change.Breaking)
	}
	for _, step := range c.Changes {
		add(step.String(), step.Risk())
	}
	if c.Dropped != nil {
		add("drop table", change.Destructive)
	}
	return steps
}

// A TargetError means that the target is invalid or the table does not exist, as opposed to a failure of the catalog.
type TargetError struct{ Err error }

func (e *TargetError) Error() string { return e.Err.Error() }
func (e *TargetError) Unwrap() error { return e.Err }

// Compare is [Runner.Compare] for a catalog whose history, if it has any, is in the default namespace.
func Compare(ctx context.Context, cat catalog.Catalog, namespace string, target Target) (*Comparison, error) {
	r, err := New(cat, nil, namespace)
	if err != nil {
		return nil, &TargetError{err}
	}
	return r.Compare(ctx, target)
}

// Compare loads a table and lists the changes that take it to a target. Those that cannot be applied
// are [change.Blocked]. A column that another engine dropped is restored, not added. It reads no migration file, and writes nothing.
func (r *Runner) Compare(ctx context.Context, target Target) (comparison *Comparison, err error) {
	if (target.Contract == nil) == (target.Arrow == nil) {
		return nil, &TargetError{errors.New("a target needs either a contract or an Arrow schema")}
	}
	s := &selection{history: r.history(), states: &versionStates{}}
	if err := s.history.load(ctx); err != nil {
		return nil, err
	}
	t := &stagedTable{session: &session{run: &run{Runner: r, expected: s.expectations()}, ctx: ctx}, name: qualified(r.namespace, target.Table)}
	switch err = t.read(); {
	case err != nil:
		return nil, err
	case target.Contract != nil && len(target.RenameHints) == 0:
		comparison, err = t.compareContract(target.Table, target.Contract, nil, false)
	case len(target.RenameHints) > 0 && !t.exists() && target.Create:
		err = &TargetError{errors.New("a table that does not exist yet has nothing to rename; leave out the hints")}
	case t.exists() || target.Create:
		var diff *change.Diff
		if diff, err = t.diff(target); err == nil {
			comparison = &Comparison{Table: target.Table, Diff: *diff}
		}
	}
	if !t.exists() && !target.Create && (comparison == nil || comparison.RenamedFrom == "") {
		return nil, t.missing()
	}
	return comparison, err
}

// diff compares the table, which need not exist, with a target.
func (t *stagedTable) diff(target Target) (*change.Diff, error) {
	if err := t.untrim(); err != nil {
		return nil, err
	}
	shape, contract := t.shape, target.Contract
	if !t.exists() {
		shape.FormatVersion = table.DefaultFormatVersion
	} else if contract != nil { // a new table gets its namespace's properties from steps of their own
		target.Contract = contract.In(t.namespace)
	}
	diff, err := target.diff(shape, change.Options{
		RenameHints: target.RenameHints, Hidden: t.hidden(),
		Restore: func(fieldID int) bool { return !t.expected.dropped(t.name, fieldID) },
	})
	if err != nil {
		return nil, &TargetError{fmt.Errorf("table %s: %w", t.name, err)}
	}
	if contract != nil {
		diff.Changes = withNamespaceProperties(diff.Changes, contract, !t.exists())
	}
	return diff, nil
}

func (t Target) diff(shape change.Shape, opts change.Options) (*change.Diff, error) {
	if t.Contract != nil {
		return change.DiffTable(shape, t.Contract, opts)
	}
	if shape.Schema == nil {
		schema, err := change.SchemaFromArrow(t.Arrow)
		if err != nil {
			return nil, err
		}
		_, changes, err := shape.Apply(change.CreateTable{Schema: schema})
		return &change.Diff{Changes: changes}, err
	}
	diff, err := change.DiffSchema(shape, t.Arrow, opts)
	if err != nil {
		return nil, err
	}
	diff.Changes = shape.Vet(diff.Changes)
	return diff, nil
}

// Inspect returns a contract that exactly describes a live table of a namespace.
func Inspect(ctx context.Context, cat catalog.Catalog, namespace, name string) (*change.Contract, error) {
	contracts, err := (&Runner{cat: cat, namespace: namespace}).Inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	return contracts[0], nil
}

// Inspect is [Inspect] for several tables, which it loads concurrently.
func (r *Runner) Inspect(ctx context.Context, names ...string) ([]*change.Contract, error) {
	contracts := make([]*change.Contract, len(names))
	err := (&run{Runner: r, expected: &expectations{}}).visitTables(ctx, r.qualify(names), func(i int, t *stagedTable) (err error) {
		if !t.exists() {
			return t.missing()
		}
		if contracts[i], err = change.ContractOf(t.shape, t.hidden()...); err != nil {
			return fmt.Errorf("table %s: %w", t.name, err)
		}
		return nil
	})
	return contracts, err
}

// Tables lists the tables of the runner's namespace, by their bare names, without the history table.
func (r *Runner) Tables(ctx context.Context) ([]string, error) {
	return (&session{run: &run{Runner: r}, ctx: ctx}).ownNamespaceTables()
}

func (s *session) ownNamespaceTables() ([]string, error) {
	names, err := s.listTables(s.namespace)
	return slices.DeleteFunc(names, func(name string) bool { return name == historyTable && s.namespace == s.historyNamespace }), err
}

func (t *stagedTable) missing() error {
	return &TargetError{fmt.Errorf("%w: %s%s", catalog.ErrNoSuchTable, t.name, nearestTable(t.ctx, t.cat, t.identifier()))}
}

// nearestTable returns a "did you mean" suffix for the error about a missing table.
func nearestTable(ctx context.Context, cat catalog.Catalog, ident table.Identifier) string {
	namespace := catalog.NamespaceFromIdent(ident)
	var names []string
	for other, err := range cat.ListTables(ctx, namespace) {
		if err != nil && !errors.Is(err, catalog.ErrNoSuchNamespace) {
			return ""
		} else if err == nil {
			names = append(names, catalog.TableNameFromIdent(other))
		}
	}
	if nearest, _ := suggest.Nearest(catalog.TableNameFromIdent(ident), names); nearest != "" {
		return "; the nearest is " + nearest
	}
	return "; namespace " + strings.Join(namespace, ".") + " has no tables"
}
