package lake

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/storage"
)

// commit writes each table's next metadata file, then moves all the pointers at once.
// The swap guards the whole of the metadata, so it needs no requirements.
func (c *pointerCatalog) commit(ctx context.Context, txns []*Txn) error {
	var writes errgroup.Group
	for _, t := range txns {
		if !t.dropped {
			writes.Go(func() error { return c.writeMetadata(ctx, t) })
		}
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	var swaps []Swap
	for _, t := range txns {
		swap := swapOf(t.ident, t.base.MetadataLocation(), "")
		if !t.dropped {
			swap.To, swap.Metadata = t.next.MetadataLocation(), t.next.Metadata()
		}
		if t.isNew {
			swap.From = "" // a table that is registered or renamed has a metadata file already
			if err := ensureNamespace(ctx, c, t.ident); err != nil {
				return err
			}
		}
		swaps = append(swaps, swap)
	}
	if err := sendCommit(ctx, txns, func(ctx context.Context) error { return c.pointers.Swap(ctx, swaps) }); err != nil {
		return err
	}
	for _, t := range txns {
		if !t.dropped {
			c.updateVersionHint(ctx, t.next)
		}
	}
	return nil
}

func (c *pointerCatalog) writeMetadata(ctx context.Context, t *Txn) error {
	meta, err := table.UpdateTableMetadata(t.base.Metadata(), t.updates, t.base.MetadataLocation())
	if err != nil {
		return err
	}
	data, err := json.Marshal(meta)
	if err != nil {
		return err
	}
	number := 0
	digits, _, _ := strings.Cut(path.Base(t.base.MetadataLocation()), "-")
	if previous, err := strconv.Atoi(digits); err == nil {
		number = previous + 1
	}
	location := metadataLocation(meta, fmt.Sprintf("%05d-%s.metadata.json", number, t.fileID()))
	t.next = c.table(t.ident, meta, location)
	return t.WriteFile(ctx, location, data)
}

func metadataLocation(meta table.Metadata, name string) string {
	if folder := meta.Properties()[table.WriteMetadataPathKey]; folder != "" {
		return storage.Join(folder, name)
	}
	return storage.Join(meta.Location(), "metadata", name)
}

// fileID is unique, and starts with the run's tag if it has one.
func (t *Txn) fileID() string {
	id := uuid.NewString()
	return t.RunTag + id[len(t.RunTag):]
}

// deleteOldMetadata removes the metadata files that a commit pushed out of the table's log.
// A server that writes those files deletes them too.
func deleteOldMetadata(ctx context.Context, t *Txn) {
	after := t.next.Metadata()
	if _, ours := t.cat.(*pointerCatalog); !ours || !after.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return
	}
	store, err := t.Store(ctx)
	if err != nil {
		return
	}
	kept := map[string]bool{}
	for entry := range after.PreviousFiles() {
		kept[entry.MetadataFile] = true
	}
	for entry := range t.base.Metadata().PreviousFiles() {
		if _, inside := storage.Within(after.Location(), entry.MetadataFile); inside && !kept[entry.MetadataFile] {
			_ = store.Remove(ctx, entry.MetadataFile) // the commit stands; prune clears what is left
		}
	}
}
