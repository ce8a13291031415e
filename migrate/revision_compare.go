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
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/suggest"
)

// A Target is what a live table is compared with. It has exactly one of Contract and Arrow.
type Target struct {
	// Table is the table's name, which a generated file keeps as it is.
	Table       string
	Contract    *change.Contract
	Arrow       *arrow.Schema
	RenameHints map[string]string
	// Create lets the table be absent, and then makes its creation the one change.
	Create bool
}

// A Comparison is the way from a live table to a [Target].
type Comparison struct {
	Table string // as in the target
	change.Diff
}

// A TargetError is a fault in what a table is compared with, or a table that is not there, rather than a failure
// of the catalog.
type TargetError struct{ Err error }

func (e *TargetError) Error() string { return e.Err.Error() }
func (e *TargetError) Unwrap() error { return e.Err }

// Compare loads a table of a namespace and lists the changes that take it to a target. Those that cannot be applied
// are [change.Blocked]. It writes nothing.
func Compare(ctx context.Context, cat catalog.Catalog, namespace string, target Target) (*Comparison, error) {
	if (target.Contract == nil) == (target.Arrow == nil) {
		return nil, &TargetError{errors.New("a target needs either a contract or an Arrow schema")}
	}
	shape, hidden, err := liveShape(ctx, cat, namespace, target.Table)
	if errors.Is(err, catalog.ErrNoSuchTable) && target.Create {
		if shape, err = (change.Shape{FormatVersion: table.DefaultFormatVersion}), nil; len(target.RenameHints) > 0 {
			err = &TargetError{errors.New("a table that does not exist yet has nothing to rename; leave out the hints")}
		}
	}
	if err != nil {
		return nil, err
	}
	diff, err := target.diff(shape, change.Options{RenameHints: target.RenameHints, Hidden: hidden})
	if err != nil {
		return nil, &TargetError{fmt.Errorf("table %s: %w", qualified(namespace, target.Table), err)}
	}
	return &Comparison{Table: target.Table, Diff: *diff}, nil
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

// Inspect describes a live table of a namespace as a contract from which it does not differ.
func Inspect(ctx context.Context, cat catalog.Catalog, namespace, name string) (*change.Contract, error) {
	shape, hidden, err := liveShape(ctx, cat, namespace, name)
	if err != nil {
		return nil, err
	}
	return change.ContractOf(shape, hidden...)
}

func liveShape(ctx context.Context, cat catalog.Catalog, namespace, name string) (shape change.Shape, hidden []int, err error) {
	ident := Qualify(namespace, name)
	if slices.Contains(ident, "") {
		return shape, nil, &TargetError{fmt.Errorf("%q is not a table's name; write one like orders or sales.orders", name)}
	}
	tbl, err := lake.Load(ctx, cat, ident)
	if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
		return shape, nil, &TargetError{fmt.Errorf("%w: %s%s", catalog.ErrNoSuchTable, qualified(namespace, name), nearestTable(ctx, cat, ident))}
	} else if err != nil {
		return shape, nil, err
	}
	hidden, err = hiddenFields(ctx, tbl)
	return change.ShapeOf(tbl.Metadata()), hidden, err
}

// nearestTable ends the message about a table that is not there.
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
