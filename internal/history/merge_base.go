package history

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
)

// included says, for each branch, which of its versions was the last to go into some version. The values
// are sequence numbers. It finds a merge base even after the versions in between were pruned.
type included map[string]int64

// includedIn counts the version itself too.
func includedIn(version *table.Snapshot) included {
	all := included{}
	if version != nil {
		_ = json.Unmarshal([]byte(summaryOf(version)[includesKey]), &all) // most versions have none
		all[branchOf(version)] = version.SequenceNumber
	}
	return all
}

// includedNext is what a new version on a branch includes of the others, given its parents. Merged may be nil.
func includedNext(meta table.Metadata, branch string, parent, merged *table.Snapshot) included {
	all := includedIn(parent)
	for name, sequence := range includedIn(merged) {
		all[name] = max(all[name], sequence)
	}
	if current := currentVersion(lake.Unbranched(meta)); merged != nil && current != nil && merged.SnapshotID == current.SnapshotID {
		all[Main] = merged.SequenceNumber // also if main was rolled back to it
	}
	// A branch is forgotten once no other has its versions, so that the list does not grow for ever.
	live := included{Main: 0}
	meta = lake.Unbranched(meta)
	for name, head := range lake.Branches(meta) {
		maps.Copy(live, includedIn(versionOfHead(meta, name, head)))
	}
	maps.DeleteFunc(all, func(name string, _ int64) bool { _, needed := live[name]; return !needed || name == branch })
	return all
}

func versionBySequence(meta table.Metadata, sequence int64) *table.Snapshot {
	all := meta.Snapshots()
	if at := slices.IndexFunc(all, func(s table.Snapshot) bool { return s.SequenceNumber == sequence && NumberOf(&s) != "" }); at >= 0 {
		return &all[at]
	}
	return nil
}

// isMain reports whether a view shows main as it is now.
func (v *View) isMain() bool {
	current := currentVersion(lake.Unbranched(v.Table.Metadata()))
	return v.Branch == Main && current != nil && current.SnapshotID == v.Version.SnapshotID
}

func (v *View) included() included {
	return includedIn(v.Table.Metadata().SnapshotByID(v.Version.SnapshotID))
}

// NewerOnMain reports whether a holds a later state of main than b does.
func NewerOnMain(a, b *View) bool {
	ours, theirs := a.included()[Main], b.included()[Main]
	return ours != theirs && !b.isMain() && (a.isMain() || ours > theirs)
}

// mergeBase returns the sequence number of the last version that two views both include, or zero.
func mergeBase(a, b *View) (base int64) {
	meta, ours, theirs := a.Table.Metadata(), a.included(), b.included()
	// If main was rolled back since a branch left it, the base is still where it left. A merge then
	// takes only the branch's own work to main, and takes the rollback to the branch.
	switch base = min(ours[Main], theirs[Main]); {
	case a.isMain():
		base = theirs[Main]
	case b.isMain():
		base = ours[Main]
	}
	if ours[Main] == 0 || theirs[Main] == 0 {
		base = 0
	}
	for name := range ours {
		if name == Main || theirs[name] == 0 {
			continue
		}
		// A branch may have been rolled back, or deleted and made anew, so neither need follow from the other.
		x, y := versionBySequence(meta, ours[name]), versionBySequence(meta, theirs[name])
		for x != nil && y != nil && x.SnapshotID != y.SnapshotID {
			if x.SequenceNumber < y.SequenceNumber {
				x, y = y, x
			}
			x = parentVersion(meta, x)
		}
		if x != nil && y != nil && branchOf(x) != Main {
			base = max(base, x.SequenceNumber)
		}
	}
	return base
}

// MergeBase opens the last version that two views of one table both include. It is nil if they have none in common.
func MergeBase(ctx context.Context, a, b *View) (*View, error) {
	sequence := mergeBase(a, b)
	if sequence == 0 {
		return nil, nil
	}
	base := versionBySequence(a.Table.Metadata(), sequence)
	if base == nil {
		return nil, fmt.Errorf("%w: the one that %s %s and %s both came from is no longer kept", ErrNoVersion, a.Collection, a.Version.Number, b.Version.Number)
	}
	return a.At(ctx, base.SnapshotID)
}

// Includes reports whether merging another view of the table into this one would bring nothing.
func (v *View) Includes(other *View) bool {
	meta := v.Table.Metadata()
	version := meta.SnapshotByID(other.Version.SnapshotID)
	if mergeBase(v, other) != version.SequenceNumber {
		return false
	}
	if !rowsChangedBetween(meta, version, other.Snapshot) {
		return true
	}
	// Other engines have changed its rows since.
	for snapshot := range lake.Ancestry(meta, v.Snapshot) {
		if other.Snapshot != nil && (snapshot.SnapshotID == other.Snapshot.SnapshotID || mergedSnapshot(snapshot) == other.Snapshot.SnapshotID) {
			return true
		}
	}
	return false
}

// neededByBranches returns the snapshots that make up the branches, and the bases of their next merges.
func neededByBranches(meta table.Metadata) map[int64]bool {
	needed, heads := map[int64]bool{}, lake.Branches(meta)
	keepLine := func(version *table.Snapshot) {
		for ; version != nil; version = parentVersion(meta, version) {
			if needed[version.SnapshotID] = true; branchOf(version) == Main {
				break
			}
		}
	}
	onMain := includedIn(currentVersion(meta))
	for branch, head := range heads {
		for name, sequence := range includedIn(versionOfHead(meta, branch, head)) {
			if keepLine(versionBySequence(meta, sequence)); name != Main && onMain[name] != 0 {
				keepLine(versionBySequence(meta, onMain[name]))
			}
		}
	}
	return needed
}
