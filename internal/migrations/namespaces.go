package migrations

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/catalog"

	"github.com/firn/firn/internal/suggest"
)

// CheckNamespaces returns a notice for each chosen namespace that the catalog lacks. If such a namespace is not in
// the config and looks like a typo for another, that is an error unless create is set.
func (w *Workspace) CheckNamespaces(ctx context.Context, create bool) (notices []string, err error) {
	cat, err := w.Catalog(ctx)
	if err != nil || create {
		return nil, err
	}
	for _, name := range w.Namespaces {
		ident := strings.Split(name, ".")
		if exists, err := cat.CheckNamespaceExists(ctx, ident); exists || err != nil { // a later call reports a broken catalog
			continue
		}
		runner, err := w.Runner(ctx, name)
		if err != nil {
			return nil, err
		}
		// Migrations that name their tables in full never create the namespace that they are recorded under.
		if entries, err := runner.History(ctx, false); err != nil || len(entries) > 0 {
			continue
		}
		others := w.namespacesBeside(ctx, cat, ident)
		switch hint := suggest.Hint(name, others); {
		case hint != "" && !slices.Contains(w.declared, name):
			return nil, setupError("there is no namespace %s%s To start a new one, pass --create-namespace", name, hint)
		case len(others) > 0:
			const shown = 10
			if len(others) > shown {
				others = append(others[:shown], "others")
			}
			notices = append(notices, fmt.Sprintf("namespace %s does not exist yet; the catalog has %s", name, strings.Join(others, ", ")))
		default:
			notices = append(notices, fmt.Sprintf("namespace %s does not exist yet", name))
		}
	}
	return notices, nil
}

// namespacesBeside lists the namespaces with the same parent, or else those at the top level, except the chosen ones.
func (w *Workspace) namespacesBeside(ctx context.Context, cat catalog.Catalog, ident []string) (names []string) {
	siblings, _ := cat.ListNamespaces(ctx, ident[:len(ident)-1]) // only for the hint
	if len(siblings) == 0 && len(ident) > 1 {
		siblings, _ = cat.ListNamespaces(ctx, nil)
	}
	for _, sibling := range siblings {
		name := strings.Join(sibling, ".")
		if !slices.Contains(w.Namespaces, name) && name != w.historyNamespace(cat) && name != strings.Join(ident[:len(ident)-1], ".") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
