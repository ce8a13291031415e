package history

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
)

// MayBeOutside reports whether a snapshot may have changed an asset's rows and not its checksum. Another engine's commit does
// that, and so does a merge that takes one in.
func MayBeOutside(snapshot *table.Snapshot) bool {
	return NumberOf(snapshot) == "" || mergedSnapshot(snapshot) != 0
}

// MayHaveOutsideEdits reports whether other engines may have updated or deleted rows after the commit with a sequence number.
func (h *Head) MayHaveOutsideEdits(after int64) bool {
	meta := h.Txn.Base()
	for snapshot := range lake.Ancestry(meta, meta.CurrentSnapshot()) {
		if snapshot.SequenceNumber <= after {
			break
		}
		onlyAppends := snapshot.Summary != nil && snapshot.Summary.Operation == table.OpAppend
		if h.Record.Foreign && MayBeOutside(snapshot) && changesRows(snapshot) && !onlyAppends {
			return true
		}
	}
	return false
}

// SeenBy opens the state of the table whose rows a file of an asset holds. The file is from the version named from. It has the rows
// that the asset was added with, and the changes of other engines up to the commit with the sequence number seen. The result is v itself
// if the file lacks none of v's, or if the versions that would show this were pruned. In any case the asset has the same key there.
func (v *View) SeenBy(ctx context.Context, key, from string, seen int64) (*View, error) {
	if v.Table == nil || v.FromPortolan || v.Assets[key].Format == "" {
		return v, nil
	}
	meta, asset := v.Table.Metadata(), v.Assets[key]
	version, last := v.versionSnapshot(), v.Snapshot
	for _, later := range meta.Snapshots() {
		if seen > 0 && later.SequenceNumber == seen && last != nil && seen > last.SequenceNumber && NumberOf(nearestVersion(meta, &later)) == NumberOf(version) {
			return v.WithOutsideCommits(ctx, &later)
		}
	}
	if !v.Foreign || last == nil {
		return v, nil
	}
	var base, shown *table.Snapshot
	// Each round looks at the commits on top of a version. Last is the newest of them, and next the sequence number that follows them.
	for name, next, merged := key, last.SequenceNumber+1, false; version != nil; {
		newest := lastUpTo(meta, last, max(seen, version.SequenceNumber))
		if newest != nil && (merged || rowsChangedBetween(meta, newest, last)) {
			base, shown = version, newest
		} else if newest == nil && seen < next-1 { // those commits have expired
			base, shown = version, version
		}
		parent, facts := parentVersion(meta, version), versionOf(version, nil)
		if seen >= version.SequenceNumber || parent == nil {
			break
		}
		if merged = false; slices.Contains(facts.Changes, name) {
			before, err := v.stateAt(ctx, parent, parent)
			if err != nil {
				return nil, err
			}
			if name, merged = KeysByID(before.Assets)[asset.ID], MayBeOutside(version); before.Assets[name].Digest() != asset.Digest() {
				// A stored copy keeps its checksum through a merge, although other engines may have changed its rows on the merged side.
				if source := meta.SnapshotByID(mergedSnapshot(version)); source != nil && asset.Stored != "" {
					if side, err := v.stateAt(ctx, source, source); err != nil {
						return nil, err
					} else if side.Assets[key].Digest() == asset.Digest() {
						if then, err := side.SeenBy(ctx, key, "", 0); err != nil || then != side {
							return then, err
						}
					}
				}
				// A revert gives an asset an earlier checksum again, and keeps what other engines did in between.
				if origin := meta.SnapshotByName(from); origin != nil && origin.SequenceNumber < version.SequenceNumber {
					if then, err := v.stateAt(ctx, origin, origin); err != nil {
						return nil, err
					} else if then.Assets[key].Digest() == asset.Digest() {
						return then.SeenBy(ctx, key, from, seen)
					}
				}
				break
			}
		}
		version, last, next = parent, parentSnapshot(meta, version), version.SequenceNumber
	}
	if base == nil {
		return v, nil
	}
	then, err := v.stateAt(ctx, base, shown)
	if err != nil || then.Assets[key].ID == asset.ID {
		return then, err
	}
	renamed, was := *then, KeysByID(then.Assets)[asset.ID]
	renamed.Record = then.Record.Clone()
	renamed.Assets = renamed.Record.Assets
	renamed.Assets[key] = then.Assets[was]
	delete(renamed.Assets, was)
	return &renamed, nil
}

// FileColumns names the top-level columns that an asset's file was added with, or those that have taken their place, as after a conversion.
func (v *View) FileColumns(key string) (names []string) {
	successors := v.Record.successors(v.Table.Metadata().Schemas(), v.Schema)
	for _, field := range v.Schema.Fields() {
		if slices.ContainsFunc(v.Assets[key].Fields, func(id int) bool { return id == field.ID || successors[id] == field.ID }) {
			names = append(names, field.Name)
		}
	}
	return names
}

// stateAt opens a version with the commits of other engines up to last. It remembers a few results, because thousands of
// assets may ask for the same one.
func (v *View) stateAt(ctx context.Context, version, last *table.Snapshot) (*View, error) {
	const remembered = 16
	l := v.Listing
	l.statesMu.Lock()
	defer l.statesMu.Unlock()
	if state := l.states[last.SnapshotID]; state != nil {
		return state, nil
	}
	state, err := v.At(ctx, version.SnapshotID)
	if err == nil && last.SnapshotID != version.SnapshotID {
		state, err = state.WithOutsideCommits(ctx, last)
	}
	if err != nil {
		return nil, err
	}
	if l.states == nil || len(l.states) == remembered {
		l.states = map[int64]*View{}
	}
	l.states[last.SnapshotID] = state
	return state, nil
}

// lastUpTo returns the newest of a snapshot and its ancestors that is not above a sequence number, or nil.
func lastUpTo(meta table.Metadata, from *table.Snapshot, sequence int64) *table.Snapshot {
	for snapshot := range lake.Ancestry(meta, from) {
		if snapshot.SequenceNumber <= sequence {
			return snapshot
		}
	}
	return nil
}
