package lake

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/catalog"

	"github.com/firn/firn/internal/iceberg/storage"
)

// CatalogOpener opens one kind of catalog from PyIceberg-style properties.
type CatalogOpener func(ctx context.Context, name string, props map[string]string) (catalog.Catalog, error)

var catalogOpeners = map[string]CatalogOpener{}

// RegisterCatalog makes [Open] know a kind: a catalog type, or "postgresql". Call it from an init function.
func RegisterCatalog(kind string, open CatalogOpener) { catalogOpeners[kind] = open }

// Open opens the catalog that PyIceberg would open from the same name and properties.
// Pass the result to [Close] when done.
func Open(ctx context.Context, name string, props map[string]string) (catalog.Catalog, error) {
	kind := catalogKind(props)
	if kind == "sqlite" {
		_, path, ok := strings.Cut(props["uri"], ":///")
		if !ok {
			return nil, fmt.Errorf("catalog %s: write its uri as sqlite:///relative/path or sqlite:////absolute/path", name)
		}
		return openSQLite(name, path, props)
	}
	open, ok := catalogOpeners[kind]
	if kind == "sql" {
		return nil, fmt.Errorf("catalog %s: a sql catalog's uri must start with sqlite:// or postgresql://", name)
	} else if !ok && slices.Contains([]string{"postgresql", "rest", "s3tables", "glue", "dynamodb", "hive"}, kind) {
		return nil, fmt.Errorf("catalog %s: this program was built without %s catalogs; %s", name, kind, storage.ImportCloud)
	} else if !ok {
		return nil, fmt.Errorf("catalog %s: unsupported type %q: set type to sql, rest, s3tables, glue, dynamodb or hive", name, kind)
	}
	cat, err := open(ctx, name, props)
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", name, storage.Redact(err, props))
	}
	return cat, nil
}

func catalogKind(props map[string]string) string {
	kind, uri := CatalogType(props), strings.ToLower(props["uri"])
	switch {
	case kind == "sql" && strings.HasPrefix(uri, "sqlite"):
		return "sqlite"
	case kind == "sql" && strings.HasPrefix(uri, "postgres"):
		return "postgresql"
	}
	return kind
}

// Close releases a catalog's connections.
func Close(cat catalog.Catalog) error {
	if closer, ok := cat.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
