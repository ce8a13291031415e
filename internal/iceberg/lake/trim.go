package lake

import (
	"cmp"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// trimmed is what [Txn.Trim] left out. It lapses with the commit, which gives the Txn another base.
type trimmed struct {
	base    *table.Table
	schemas []*iceberg.Schema
}

// Trim leaves tags, old snapshots and old schemas out of [Txn.Metadata]; the commit keeps them all. Each staged
// update copies the whole metadata, so a Txn that stages hundreds of versions would otherwise take quadratic time.
// Only a catalog that is [Atomic] can commit a trimmed Txn.
func (t *Txn) Trim() error {
	const keptSchemas = 4
	var updates []table.Update
	heads, needed := map[int64]bool{}, map[int]bool{t.staged.CurrentSchema().ID: true}
	for _, id := range t.reused[max(len(t.reused)-keptSchemas, 0):] { // likely to be wanted once more
		needed[id] = true
	}
	for _, ref := range t.staged.Refs() {
		heads[ref.SnapshotID] = heads[ref.SnapshotID] || ref.SnapshotRefType == table.BranchRef
	}
	var old []int64
	for _, snapshot := range t.staged.Snapshots() {
		if !heads[snapshot.SnapshotID] {
			old = append(old, snapshot.SnapshotID)
		} else if snapshot.SchemaID != nil {
			needed[*snapshot.SchemaID] = true
		}
	}
	for name, ref := range t.staged.Refs() {
		if !heads[ref.SnapshotID] {
			updates = append(updates, table.NewRemoveSnapshotRefUpdate(name))
		}
	}
	schemas := slices.SortedFunc(slices.Values(t.staged.Schemas()), func(a, b *iceberg.Schema) int { return cmp.Compare(a.ID, b.ID) })
	schemas = slices.DeleteFunc(schemas[:max(len(schemas)-keptSchemas, 0)], func(s *iceberg.Schema) bool { return needed[s.ID] })
	var ids []int
	for _, schema := range schemas {
		ids = append(ids, schema.ID)
	}
	staged, err := table.UpdateTableMetadata(t.staged, append(updates, table.NewRemoveSnapshotsUpdate(old, false), table.NewRemoveSchemasUpdate(ids)), "")
	if err != nil {
		return err
	}
	if !t.Trimmed() {
		t.trimmed = &trimmed{base: t.base}
	}
	t.staged, t.trimmed.schemas = staged, append(t.trimmed.schemas, schemas...)
	return nil
}

// Trimmed reports whether [Txn.Metadata] lacks part of the table's past.
func (t *Txn) Trimmed() bool { return t.trimmed != nil && t.trimmed.base == t.base }

// Untrim undoes [Txn.Trim].
func (t *Txn) Untrim() error {
	staged, err := table.UpdateTableMetadata(t.base.Metadata(), t.updates, "")
	if err == nil {
		t.staged, t.trimmed = staged, nil
	}
	return err
}
