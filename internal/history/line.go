package history

import (
	"context"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
)

// At opens another version, by its snapshot id, in the same state of the table.
func (v *View) At(ctx context.Context, snapshotID int64) (*View, error) {
	meta := v.Table.Metadata()
	store, err := storage.OfTable(ctx, v.Table)
	if err != nil {
		return nil, err
	}
	snapshot := meta.SnapshotByID(snapshotID)
	r, err := readRecord(ctx, store, meta, snapshot)
	if err != nil {
		return nil, err
	}
	view := versionView(v.Collection, v.Table, snapshot, r)
	view.Copies, view.Listing.manifests = v.Copies, v.Listing.manifests
	return view, nil
}

func versionView(id string, tbl *table.Table, version *table.Snapshot, r *Record) *View {
	view := r.ToView(id, schemaOf(tbl.Metadata(), version))
	view.Version, view.Table, view.Snapshot = versionOf(version, currentVersion(tbl.Metadata())), tbl, version
	return view
}

// ShareSchema reports whether two versions of the view's collection were written under one schema.
func (v *View) ShareSchema(a, b Version) bool {
	meta := v.Table.Metadata()
	return schemaOf(meta, meta.SnapshotByID(a.SnapshotID)).ID == schemaOf(meta, meta.SnapshotByID(b.SnapshotID)).ID
}

// Line is the first-parent history of a view: the view itself, its parent version, and so on.
type Line struct {
	States []State
	// Pruned means that the oldest state had a parent, which has been pruned.
	Pruned bool

	view *View
}

// State is one entry of a [Line]. It is a version, except that the first state may hold what other engines have committed
// since the last version. Such a state has no number.
type State struct {
	Version  Version
	Snapshot *table.Snapshot
	// Schema has the derived and retired columns too.
	Schema *iceberg.Schema
}

// Line follows the view's ancestors. It reads no file.
func (v *View) Line() *Line {
	meta, line := v.Table.Metadata(), &Line{view: v}
	if v.Drifted && v.Snapshot != nil {
		since := Version{Created: time.UnixMilli(v.Snapshot.TimestampMs).UTC(), SnapshotID: v.Snapshot.SnapshotID}
		line.States = append(line.States, State{Version: since, Snapshot: v.Snapshot})
	}
	current := currentVersion(meta)
	for version := meta.SnapshotByID(v.Version.SnapshotID); version != nil; version = parentVersion(meta, version) {
		line.States = append(line.States, State{versionOf(version, current), version, schemaOf(meta, version)})
		line.Pruned = parentWasPruned(meta, version)
	}
	line.States[0].Schema = v.StoredSchema
	return line
}

// View opens a state.
func (l *Line) View(ctx context.Context, state int) (*View, error) {
	if state == 0 {
		return l.view, nil
	}
	return l.view.At(ctx, l.States[state].Snapshot.SnapshotID)
}

// Scan lists the files of a state, without reading its record. The caller must Close the result.
func (l *Line) Scan(ctx context.Context, state int) (*scan.Scan, error) {
	files := listing{manifests: l.view.Listing.manifests}
	return files.scan(ctx, l.view.Table, l.States[state].Snapshot)
}

// ScanStored is [Line.Scan] without the delete files, whose manifests it does not read.
func (l *Line) ScanStored(ctx context.Context, state int) (*scan.Scan, error) {
	files := listing{manifests: l.view.Listing.manifests, withoutDeletes: true}
	return files.scan(ctx, l.view.Table, l.States[state].Snapshot)
}

// OnlyAddedFiles reports whether the summaries show that a newer state has all the data files of an older one.
func (l *Line) OnlyAddedFiles(older, newer int) bool {
	for state := newer; state < older; state++ {
		removed, _ := lake.SummaryCount(l.States[state].Snapshot, "deleted-data-files")
		if removed > 0 || !l.IsOneCommit(state) || summaryOf(l.States[state].Snapshot)[recordKey] == "" {
			return false
		}
	}
	return true
}

// IsOneCommit reports whether no other engine committed between a state and the one before.
func (l *Line) IsOneCommit(state int) bool {
	parent := l.States[state].Snapshot.ParentSnapshotID
	return parent != nil && *parent == l.States[state+1].Snapshot.SnapshotID
}

// StateThatAdded returns the index of the state that added a data file, or of the oldest state if the file is older still.
func (l *Line) StateThatAdded(entry iceberg.ManifestEntry) int {
	sequence := entry.SequenceNum() // after a compaction, this may be lower than the commit's sequence number
	if committed := entry.FileSequenceNum(); committed != nil {
		sequence = *committed
	}
	older := slices.IndexFunc(l.States, func(s State) bool { return s.Snapshot.SequenceNumber < sequence })
	if older < 0 {
		return len(l.States) - 1
	}
	return max(older-1, 0)
}
