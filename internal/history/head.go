package history

import (
	"context"
	"errors"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
)

// Head is the state of a collection at the start of one attempt to change it.
type Head struct {
	Txn *lake.Txn
	// Version is the snapshot of the current version, and nil before the first.
	Version *table.Snapshot
	Record  *Record
}

// Drifted reports whether another engine has committed since the current version.
func (h *Head) Drifted() bool {
	current := h.Txn.Base().CurrentSnapshot()
	return current != nil && (h.Version == nil || h.Version.SnapshotID != current.SnapshotID)
}

// lostColumns reports whether another engine has dropped a column since the current version.
func (h *Head) lostColumns() bool {
	return len(h.Record.droppedSince(h.Txn.Base(), h.Version, h.Txn.Base().CurrentSchema())) > 0
}

// ReadHead finds the current version of the table that a transaction is on.
func ReadHead(ctx context.Context, txn *lake.Txn) (*Head, error) {
	h, err := readHead(ctx, txn)
	if err != nil {
		return nil, err
	}
	return h, h.updateMarks(ctx)
}

// readHead is [ReadHead] for a caller that makes no version, and so needs no rows read.
func readHead(ctx context.Context, txn *lake.Txn) (*Head, error) {
	meta := txn.Base()
	h := &Head{Txn: txn, Version: currentVersion(meta), Record: &Record{}}
	if h.Version != nil {
		store, err := txn.Store(ctx)
		if err != nil {
			return nil, err
		}
		if h.Record, err = readRecord(ctx, store, meta, h.Version); err != nil {
			return nil, err
		}
		if len(backupChain(meta, h.Version)) > 0 {
			h.Record.backedUp = backupOf(h.Record)
		}
	} else if field, ok := meta.CurrentSchema().FindFieldByName(AssetColumn); ok {
		h.Record.Derived.Asset = field.ID
	}
	h.Record.applyOutsideChanges(meta, h.Version)
	return h, nil
}

// Begin starts a transaction on a collection's table. If there is no table yet, the transaction creates it.
func (b *Tables) Begin(ctx context.Context, id string) (*lake.Txn, error) {
	if err := CheckID(id); err != nil {
		return nil, err
	}
	tbl, err := b.Load(ctx, id)
	if err == nil {
		return lake.On(b.Catalog, tbl), nil
	}
	if _, collides := errors.AsType[*collisionError](err); collides || !errors.Is(err, ErrNoCollection) {
		return nil, err
	}
	txn, err := lake.Create(ctx, b.Catalog, b.identifier(id), lake.Definition{Schema: blankSchema(), Properties: b.TableProperties(id)})
	if err == nil && b.Branch != "" {
		txn.OnBranch(b.Branch)
	}
	return txn, err
}

// TableProperties returns the properties that every collection's table starts with.
func (b *Tables) TableProperties(id string) map[string]string {
	props := lake.MetadataCleanup(b.Catalog, 3)
	props[properties.CollectionKey] = id
	return props
}
