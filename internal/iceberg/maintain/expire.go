package maintain

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
)

// positive reads a table property. A value that cannot be read is an error: the default might delete more.
func positive(meta table.Metadata, key string, otherwise int64) (int64, error) {
	text, set := meta.Properties()[key]
	if !set {
		return otherwise, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("the property %s is %q; set it to a whole number, or remove it", key, text)
	}
	return n, nil
}

// expiry is what the retention policy of the Iceberg spec removes.
type expiry struct {
	snapshots []int64
	refs      []string
}

// planExpiry applies the retention policy, and also keeps the pinned snapshots.
func planExpiry(meta table.Metadata, now time.Time, pinned []int64) (e expiry, err error) {
	minSnapshots, errMin := positive(meta, table.MinSnapshotsToKeepKey, table.MinSnapshotsToKeepDefault)
	maxAge, errAge := positive(meta, table.MaxSnapshotAgeMsKey, table.MaxSnapshotAgeMsDefault)
	maxRefAge, errRef := positive(meta, table.MaxRefAgeMsKey, math.MaxInt64)
	if err := cmp.Or(errMin, errAge, errRef); err != nil {
		return e, err
	}
	age := func(s *table.Snapshot) int64 { return now.UnixMilli() - s.TimestampMs }
	kept, onBranch := map[int64]bool{}, map[int64]bool{}
	for _, id := range pinned {
		kept[id] = true
	}
	if current := meta.CurrentSnapshot(); current != nil {
		kept[current.SnapshotID] = true
	}
	for name, ref := range meta.Refs() {
		head := meta.SnapshotByID(ref.SnapshotID)
		if head == nil {
			continue
		}
		if name != table.MainBranch && age(head) > *cmp.Or(ref.MaxRefAgeMs, &maxRefAge) {
			e.refs = append(e.refs, name)
			continue
		}
		if kept[head.SnapshotID] = true; ref.SnapshotRefType == table.TagRef {
			continue
		}
		left, oldest := int(minSnapshots), *cmp.Or(ref.MaxSnapshotAgeMs, &maxAge)
		if ref.MinSnapshotsToKeep != nil {
			left = *ref.MinSnapshotsToKeep
		}
		for snapshot := range lake.Ancestry(meta, head) {
			onBranch[snapshot.SnapshotID] = true
			if left--; left < 0 && age(snapshot) > oldest {
				continue
			}
			kept[snapshot.SnapshotID] = true
			// However old it is, readers may still be on the snapshot that a compaction has just replaced.
			if isReplace(snapshot) && snapshot.ParentSnapshotID != nil && age(snapshot) <= min(oldest, time.Hour.Milliseconds()) {
				kept[*snapshot.ParentSnapshotID] = true
			}
		}
	}
	for _, snapshot := range meta.Snapshots() {
		// A snapshot on no branch may be a staged write, or left over from a rollback.
		if !kept[snapshot.SnapshotID] && (onBranch[snapshot.SnapshotID] || age(&snapshot) > maxAge) {
			e.snapshots = append(e.snapshots, snapshot.SnapshotID)
		}
	}
	slices.Sort(e.refs)
	return e, nil
}

func isReplace(snapshot *table.Snapshot) bool {
	return snapshot.Summary != nil && snapshot.Summary.Operation == table.OpReplace
}

func (e expiry) stage(txn *lake.Txn) error {
	if len(e.snapshots)+len(e.refs) == 0 {
		return nil
	}
	for name := range txn.Base().Refs() { // the plan rests on all of them
		txn.Require(name)
	}
	for _, name := range e.refs {
		if err := txn.Apply(table.NewRemoveSnapshotRefUpdate(name)); err != nil {
			return err
		}
	}
	return txn.RemoveSnapshots(e.snapshots)
}
