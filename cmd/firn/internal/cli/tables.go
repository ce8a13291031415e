package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/spf13/cobra"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/migrations"
	"github.com/firn/firn/internal/suggest"
	"github.com/firn/firn/project"
)

const anyTableHelp = `You can also name any Iceberg table, as namespace.table. To choose a version of such a table, give
a tag, a branch or a snapshot id.`

// catalogFlags gives a command those of the migration commands' flags that find a catalog and its tables.
func (a *app) catalogFlags(cmd *cobra.Command) *cobra.Command {
	all := a.migrationFlags(&cobra.Command{}).Flags()
	all.Lookup("namespace").Usage = "the `namespace` of a table that is named without one"
	all.Lookup("warehouse").Usage = "the catalog's warehouse, as a `location` or a name"
	for _, name := range []string{"catalog-name", "namespace", "db-path", "warehouse", "config"} {
		cmd.Flags().AddFlag(all.Lookup(name))
	}
	return cmd
}

// view opens what a reading command's argument names, a collection or any table, at a version. A
// table's version is a tag, a branch or a snapshot id.
func (a *app) view(ctx context.Context, name, version string) (*collection.View, error) {
	tbl, err := a.table(ctx, name)
	if err != nil {
		return nil, err
	} else if tbl != nil {
		return collection.OpenTable(ctx, tbl, version, time.Time{})
	}
	p, id, err := a.collection(name)
	if err != nil {
		return nil, err
	}
	return p.View(ctx, id, version)
}

// table loads and caches the table that an argument names. It returns nil if the argument should be read as a collection or
// a path. A collection's id never has a dot.
func (a *app) table(ctx context.Context, name string) (*table.Table, error) {
	if a.loadedTable != nil {
		return a.loadedTable, nil
	}
	_, noProject := a.project()
	_, noFile := os.Stat(name)
	chosen := a.migrationOptions != migrations.Options{} || migrations.IsCatalogKind(a.catalog)
	dotted := strings.Contains(name, ".") && !strings.ContainsAny(name, `/\`) && noFile != nil
	switch {
	case name == "" && chosen:
		return nil, usagef("name a table in that catalog or namespace")
	case name == "", !chosen && !dotted && !errors.Is(noProject, project.ErrNoProject):
		return nil, nil
	}
	w, err := a.migrations()
	if err != nil || w.Project == nil && !w.Configured && !dotted {
		return nil, err
	}
	tables, err := a.findTables(ctx, name)
	if errors.Is(err, errUnlikeAnyTable) && !chosen && noProject == nil {
		return nil, nil // it may be a file that is missing
	} else if err != nil {
		return nil, err
	} else if len(tables) > 1 {
		return nil, usagef("there are several namespaces; name one, as in %s", strings.Join(tables[0].Identifier(), "."))
	}
	a.loadedTable = tables[0]
	return a.loadedTable, nil
}

// compareTable compares two snapshots of a table. Without a first, it shows the last commit.
func (a *app) compareTable(ctx context.Context, tbl *table.Table, from, to string, opts collection.DiffOptions) (*collection.Diff, error) {
	after, err := collection.OpenTable(ctx, tbl, to, time.Time{})
	if err != nil {
		return nil, err
	}
	if from == "" {
		if after.Snapshot == nil || after.Snapshot.ParentSnapshotID == nil || tbl.SnapshotByID(*after.Snapshot.ParentSnapshotID) == nil {
			return nil, fmt.Errorf("%w: %s has no earlier snapshot to compare with", collection.ErrNoVersion, after.Collection)
		}
		from = strconv.FormatInt(*after.Snapshot.ParentSnapshotID, 10)
	}
	before, err := collection.OpenTable(ctx, tbl, from, time.Time{})
	if err != nil {
		return nil, err
	}
	opts.Memory, opts.Progress = int64(a.memory), a.progress.Update
	return before.Compare(ctx, after, opts)
}

// findTables loads what a name means in the catalog that migrations use: namespace.table, or the
// table of that name in each chosen namespace, or a project's collection.
func (a *app) findTables(ctx context.Context, name string) (tables []*table.Table, err error) {
	w, err := a.migrations()
	if err != nil {
		return nil, err
	}
	cat, err := w.Connect(ctx)
	if err != nil {
		return nil, err
	}
	names := []string{name}
	if !strings.Contains(name, ".") {
		if len(w.Namespaces) == 0 {
			return nil, usagef("write the table as namespace.%s, or pass --namespace", name)
		}
		if w.Project != nil && !w.NamespacesChosen {
			if tbl, err := (&history.Tables{Catalog: cat}).Load(ctx, name); !errors.Is(err, history.ErrNoCollection) {
				return []*table.Table{tbl}, err
			}
		}
		names = nil
		for _, namespace := range w.Namespaces {
			names = append(names, namespace+"."+name)
		}
	}
	for _, name := range names {
		tbl, err := lake.Load(ctx, cat, strings.Split(name, "."))
		if errors.Is(err, catalog.ErrNoSuchTable) {
			return nil, noTableError(ctx, cat, name)
		} else if err != nil {
			return nil, err
		}
		tables = append(tables, tbl)
	}
	return tables, nil
}

// errUnlikeAnyTable means that a table does not exist, its namespace has no tables, and no other table has a similar name.
var errUnlikeAnyTable = fmt.Errorf("%w", catalog.ErrNoSuchTable)

func noTableError(ctx context.Context, cat catalog.Catalog, name string) error {
	var names []string
	kind := errUnlikeAnyTable
	all, _ := lake.Tables(ctx, cat) // only for the hint
	for _, ident := range all {
		if names = append(names, strings.Join(ident, ".")); strings.HasPrefix(name, ident[0]+".") {
			kind = catalog.ErrNoSuchTable
		}
	}
	hint := suggest.Hint(name, names)
	if hint != "" {
		kind = catalog.ErrNoSuchTable
	}
	return fmt.Errorf("%w: %s%s", kind, name, hint)
}
