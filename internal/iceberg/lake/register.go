package lake

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/storage"
)

// Register stages a table that a metadata file describes and the catalog does not have. A server gives out
// credentials only for its tables, so the file is read with those of another, beside.
// Unless the catalog is [Atomic], call [Txn.Register] before the commit.
func Register(ctx context.Context, cat catalog.Catalog, ident table.Identifier, location string, beside *table.Table) (*Txn, error) {
	if pointers, ok := cat.(*pointerCatalog); ok {
		return pointers.register(ctx, ident, location)
	}
	store, err := storage.OfTable(ctx, beside)
	if err != nil {
		return nil, err
	}
	data, err := storage.ReadFile(ctx, store, location)
	if err == nil {
		data, err = unzipMetadata(location, data)
	}
	if err != nil {
		return nil, err
	}
	meta, err := table.ParseMetadataBytes(data)
	if err != nil {
		return nil, err
	}
	return On(cat, table.New(ident, meta, location, beside.FS, cat)), nil
}

// register also relocates a table whose warehouse has been moved or copied, since [Repair] finds only those in the catalog.
func (c *pointerCatalog) register(ctx context.Context, ident table.Identifier, location string) (_ *Txn, err error) {
	r := c.localWarehouse.relocation(location)
	if r != nil {
		if location, err = r.metadata(ctx, location); err != nil {
			r.remove(ctx, r.written)
			return nil, err
		}
	}
	meta, err := c.readMetadata(ctx, location)
	if err != nil {
		return nil, err
	}
	t := On(c, c.table(ident, meta, location))
	if t.isNew = true; r != nil {
		t.store, t.written = r.store, r.written
	}
	return t, nil
}

// Register puts the table that [Register] staged into a catalog that cannot do that as part of the commit.
func (t *Txn) Register(ctx context.Context) error {
	if t.isNew {
		return nil
	}
	registry, ok := t.cat.(interface {
		RegisterTable(context.Context, table.Identifier, string) (*table.Table, error)
	})
	if !ok {
		return fmt.Errorf("%w: this catalog cannot register %s as table %s", errors.ErrUnsupported, t.base.MetadataLocation(), dotted(t.ident))
	}
	if err := ensureNamespace(ctx, t.cat, t.ident); err != nil {
		return err
	}
	if _, err := registry.RegisterTable(ctx, t.ident, t.base.MetadataLocation()); err != nil {
		return fmt.Errorf("register %s as table %s: %w", t.base.MetadataLocation(), dotted(t.ident), err)
	}
	return nil
}

// MoveTo makes t drop the table, and returns a Txn that creates it under another name, with the changes that t staged.
// Committed together in an [Atomic] catalog, the two are a rename.
func (t *Txn) MoveTo(ident table.Identifier) *Txn {
	moved := On(t.cat, table.New(ident, t.Base(), t.base.MetadataLocation(), t.base.FS, t.cat))
	moved.isNew, moved.staged, moved.updates, moved.snapshot, moved.store, moved.written = true, t.staged, t.updates, t.snapshot, t.store, t.written
	t.dropped, t.written = true, nil
	return moved
}

// Rename gives the table another name at once, apart from any commit. The Txn cannot be used afterwards.
func (t *Txn) Rename(ctx context.Context, ident table.Identifier) error {
	if err := ensureNamespace(ctx, t.cat, ident); err != nil {
		return err
	}
	if _, err := t.cat.RenameTable(ctx, t.ident, ident); err != nil {
		return fmt.Errorf("rename table %s to %s: %w", dotted(t.ident), dotted(ident), err)
	}
	return nil
}
