package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/spf13/cobra"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/suggest"
)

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

func noTableError(ctx context.Context, cat catalog.Catalog, name string) error {
	var names []string
	all, _ := lake.Tables(ctx, cat) // only for the hint
	for _, ident := range all {
		names = append(names, strings.Join(ident, "."))
	}
	return fmt.Errorf("%w: %s%s", catalog.ErrNoSuchTable, name, suggest.Hint(name, names))
}
