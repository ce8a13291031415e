package lake

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/storage"
)

// Pointers is all that a SQL, DynamoDB, Glue or Hive catalog stores: the location of each table's metadata
// file, and namespace properties. Nested namespaces are joined with dots. Pointers with a
// Limits() [CatalogLimits] method that reports NoTransactions are given one swap at a time.
type Pointers interface {
	// Get fails with [catalog.ErrNoSuchTable].
	Get(ctx context.Context, namespace, name string) (location string, err error)
	// Swap makes all the swaps or none. It fails with [ErrConflict] when a pointer is not at
	// its From, and with [ErrUnknownOutcome] when the swaps may have been made.
	Swap(ctx context.Context, swaps []Swap) error
	Tables(ctx context.Context, namespace string) ([]string, error)
	Namespaces(ctx context.Context) ([]string, error)
	// Properties fails with [catalog.ErrNoSuchNamespace].
	Properties(ctx context.Context, namespace string) (map[string]string, error)
	// SetProperties replaces a namespace's properties, creating it if need be. Nil drops it.
	SetProperties(ctx context.Context, namespace string, props map[string]string) error
	io.Closer
}

// Swap moves one table's pointer. An empty From creates the table, and an empty To drops it.
type Swap struct {
	Namespace, Name, From, To string
	// Metadata is what To holds, for catalogs that keep a copy of the schema.
	Metadata table.Metadata
}

// NewPointerCatalog builds a catalog on stored pointers. Props give the warehouse and the stores' settings.
func NewPointerCatalog(kind catalog.Type, pointers Pointers, props map[string]string) catalog.Catalog {
	return &pointerCatalog{kind: kind, pointers: pointers, props: props, stores: map[string]storage.Store{}}
}

type pointerCatalog struct {
	kind           catalog.Type
	pointers       Pointers
	props          map[string]string
	localWarehouse *localWarehouse // nil unless the catalog can be moved
	memory         storage.Store   // if set, it holds the files of every location

	mu     sync.Mutex
	stores map[string]storage.Store // by scheme and bucket
}

func dotted(ident table.Identifier) string { return strings.Join(ident, ".") }

func swapOf(ident table.Identifier, from, to string) Swap {
	return Swap{Namespace: dotted(catalog.NamespaceFromIdent(ident)), Name: catalog.TableNameFromIdent(ident), From: from, To: to}
}

func (c *pointerCatalog) CatalogType() catalog.Type { return c.kind }
func (c *pointerCatalog) Close() error              { return c.pointers.Close() }

func (c *pointerCatalog) Limits() CatalogLimits {
	if known, ok := c.pointers.(limited); ok {
		return known.Limits()
	}
	return CatalogLimits{}
}

func (c *pointerCatalog) store(ctx context.Context, location string) (storage.Store, error) {
	scheme, rest, _ := strings.Cut(storage.Canonical(location), "://")
	bucket, _, _ := strings.Cut(rest, "/")
	key := scheme + "://" + bucket
	if c.memory != nil {
		return c.memory, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if store, ok := c.stores[key]; ok {
		return store, nil
	}
	store, err := storage.Open(ctx, c.props, location)
	if err == nil {
		c.stores[key] = store
	}
	return store, err
}

func (c *pointerCatalog) table(ident table.Identifier, meta table.Metadata, location string) *table.Table {
	return table.New(ident, meta, location, func(ctx context.Context) (iceio.IO, error) {
		store, err := c.store(ctx, meta.Location())
		return storage.IO(ctx, store), err
	}, c)
}

func (c *pointerCatalog) pointer(ctx context.Context, ident table.Identifier) (string, error) {
	key := swapOf(ident, "", "")
	location, err := c.pointers.Get(ctx, key.Namespace, key.Name)
	if err == nil {
		err = c.localWarehouse.check(location)
	}
	return location, err
}

func (c *pointerCatalog) LoadTable(ctx context.Context, ident table.Identifier) (*table.Table, error) {
	for previous := ""; ; {
		location, err := c.pointer(ctx, ident)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", dotted(ident), err)
		}
		meta, err := c.readMetadata(ctx, location)
		// Later commits delete old metadata files, so a pointer can go stale while we follow it.
		if errors.Is(err, fs.ErrNotExist) && location != previous {
			previous = location
			continue
		} else if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("table %s is in the catalog, but its files are gone; put the warehouse back from a copy, or start a new catalog: %w", dotted(ident), err)
		}
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", dotted(ident), err)
		}
		tbl := c.table(ident, meta, location)
		c.updateVersionHint(ctx, tbl)
		return tbl, nil
	}
}

func (c *pointerCatalog) readMetadata(ctx context.Context, location string) (table.Metadata, error) {
	store, err := c.store(ctx, location)
	if err != nil {
		return nil, err
	}
	data, err := storage.ReadFile(ctx, store, location)
	if err != nil {
		return nil, err
	}
	if data, err = unzipMetadata(location, data); err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return table.ParseMetadataBytes(data)
}

func unzipMetadata(location string, data []byte) ([]byte, error) {
	if !strings.HasSuffix(location, ".gz.metadata.json") && !strings.HasSuffix(location, ".metadata.json.gz") {
		return data, nil
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unzipped)
}

// defaultLocation is where PyIceberg would put a new table.
func (c *pointerCatalog) defaultLocation(ctx context.Context, ident table.Identifier) (string, error) {
	key := swapOf(ident, "", "")
	if name := dotted(ident); strings.ContainsAny(name, `/\`+"\x00") || slices.Contains(ident, "") || strings.Contains(name, "..") {
		return "", fmt.Errorf(`%w: %q: a name cannot be empty or hold "/", "\" or ".."`, catalog.ErrInvalidIdentifier, name)
	}
	props, err := c.pointers.Properties(ctx, key.Namespace)
	if err != nil && !errors.Is(err, catalog.ErrNoSuchNamespace) {
		return "", err
	}
	if location := props["location"]; location != "" {
		return storage.Join(location, key.Name), nil
	}
	if c.props["warehouse"] == "" {
		return "", fmt.Errorf("nowhere to put table %s: set the catalog's warehouse property", dotted(ident))
	}
	if c.kind != catalog.SQL {
		key.Namespace += ".db"
	}
	return storage.Join(c.props["warehouse"], key.Namespace, key.Name), nil
}

func (c *pointerCatalog) CreateTable(ctx context.Context, ident table.Identifier, schema *iceberg.Schema, opts ...catalog.CreateTableOpt) (*table.Table, error) {
	cfg := catalog.NewCreateTableCfg()
	for _, opt := range opts {
		opt(&cfg)
	}
	txn, err := Create(ctx, c, ident, Definition{schema, cfg.PartitionSpec, cfg.SortOrder, cfg.Properties, cfg.Location})
	if err != nil {
		return nil, err
	}
	if err := Commit(ctx, txn); errors.Is(err, ErrConflict) {
		return nil, fmt.Errorf("%s: %w", dotted(ident), catalog.ErrTableAlreadyExists)
	} else if err != nil {
		return nil, err
	}
	return txn.Table(), nil
}

func (c *pointerCatalog) CommitTable(ctx context.Context, ident table.Identifier, requirements []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	txn, err := Begin(ctx, c, ident)
	if err != nil {
		return nil, "", err
	}
	for _, requirement := range requirements {
		if err := requirement.Validate(txn.Metadata()); err != nil {
			return nil, "", fmt.Errorf("%w: %w", ErrConflict, err)
		}
	}
	if err := txn.Apply(updates...); err != nil {
		return nil, "", err
	}
	if err := Commit(ctx, txn); err != nil {
		return nil, "", err
	}
	return txn.Metadata(), txn.Table().MetadataLocation(), nil
}

func (c *pointerCatalog) DropTable(ctx context.Context, ident table.Identifier) error {
	location, err := c.pointer(ctx, ident)
	if err != nil {
		return err
	}
	return c.pointers.Swap(ctx, []Swap{swapOf(ident, location, "")})
}

func (c *pointerCatalog) RenameTable(ctx context.Context, from, to table.Identifier) (*table.Table, error) {
	tbl, err := c.LoadTable(ctx, from)
	if err != nil {
		return nil, err
	}
	create, drop := swapOf(to, "", tbl.MetadataLocation()), swapOf(from, tbl.MetadataLocation(), "")
	create.Metadata = tbl.Metadata()
	steps := [][]Swap{{create, drop}}
	if c.Limits().NoTransactions {
		steps = [][]Swap{{create}, {drop}}
	}
	for _, swaps := range steps {
		if err := c.pointers.Swap(ctx, swaps); err != nil {
			return nil, err
		}
	}
	return c.LoadTable(ctx, to)
}

func (c *pointerCatalog) CheckTableExists(ctx context.Context, ident table.Identifier) (bool, error) {
	_, err := c.pointer(ctx, ident)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return false, nil
	}
	return err == nil, err
}

func (c *pointerCatalog) ListTables(ctx context.Context, namespace table.Identifier) iter.Seq2[table.Identifier, error] {
	return func(yield func(table.Identifier, error) bool) {
		names, err := c.pointers.Tables(ctx, dotted(namespace))
		if err != nil {
			yield(nil, err)
			return
		}
		for _, name := range names {
			if !yield(append(slices.Clone(namespace), name), nil) {
				return
			}
		}
	}
}
