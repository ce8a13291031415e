package migrate

import (
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"
)

// onBranches runs a check on every branch except main, and on every staged write that is not yet published. They all
// share the table's schema, so a schema change must be valid for their rows too. The commit conflicts if one of the
// branches moves.
func (t *stagedTable) onBranches(check func() error) error {
	if t.txn == nil {
		return nil
	}
	meta, heads := t.txn.Metadata(), map[string]*table.Snapshot{}
	for name, ref := range meta.Refs() {
		if ref.SnapshotRefType == table.BranchRef && name != table.MainBranch {
			heads["branch "+name] = meta.SnapshotByID(ref.SnapshotID)
			t.txn.Require(name)
		}
	}
	if t.found.Properties.GetBool("write.wap.enabled", false) {
		maps.Copy(heads, unpublished(meta))
	}
	fills := t.dryFills // which reach only main
	defer func() { t.head, t.dryFills = nil, fills }()
	for _, name := range slices.Sorted(maps.Keys(heads)) {
		t.head, t.dryFills = heads[name], nil
		if err := check(); err != nil {
			return fmt.Errorf("on %s, %w; a migration changes only the rows of main, so publish or remove that first", name, err)
		}
	}
	return nil
}

// unpublished finds the write-audit-publish snapshots that Spark has staged but not yet published to main.
func unpublished(meta table.Metadata) map[string]*table.Snapshot {
	const name = "staged write "
	staged := map[string]*table.Snapshot{}
	for _, s := range meta.Snapshots() {
		if s.Summary != nil && s.Summary.Properties["wap.id"] != "" {
			staged[name+s.Summary.Properties["wap.id"]] = &s
		}
	}
	if current := meta.CurrentSnapshot(); current != nil {
		for _, s := range table.AncestorsOf(current.SnapshotID, meta.SnapshotByID) {
			if s.Summary != nil {
				delete(staged, name+s.Summary.Properties["wap.id"])
				delete(staged, name+s.Summary.Properties["published-wap-id"])
			}
		}
	}
	return staged
}
