package lake

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
)

// Tables lists, in order, the tables of some namespaces and of those below them. With none, it lists
// the whole catalog. It leaves out what the caller may not see, unless that was asked for by name.
func Tables(ctx context.Context, cat catalog.Catalog, namespaces ...table.Identifier) (tables []table.Identifier, err error) {
	named := len(namespaces)
	if namespaces = slices.Clone(namespaces); named == 0 {
		if namespaces, err = cat.ListNamespaces(ctx, nil); err != nil && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	for i := 0; i < len(namespaces); i++ {
		for ident, err := range cat.ListTables(ctx, namespaces[i]) {
			if err == nil {
				tables = append(tables, ident)
			} else if i < named || !errors.Is(err, fs.ErrPermission) {
				return nil, err
			}
		}
		children, _ := cat.ListNamespaces(ctx, namespaces[i]) // catalogs with one level may refuse
		for _, child := range children {
			if len(child) > len(namespaces[i]) {
				namespaces = append(namespaces, child)
			}
		}
	}
	slices.SortFunc(tables, slices.Compare)
	return slices.CompactFunc(tables, slices.Equal), nil
}

// Ancestry yields a snapshot and those of its ancestors that can still be reached.
func Ancestry(meta table.Metadata, from *table.Snapshot) iter.Seq[*table.Snapshot] {
	return func(yield func(*table.Snapshot) bool) {
		for at := from; at != nil && yield(at) && at.ParentSnapshotID != nil; {
			at = meta.SnapshotByID(*at.ParentSnapshotID)
		}
	}
}
