package history

import (
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
)

// SnapshotEntry is one commit to any table. Its counts are the writer's own, and zero where it gave none.
type SnapshotEntry struct {
	SnapshotID int64           `json:"snapshot_id,string"`
	ParentID   int64           `json:"parent_id,string,omitempty"`
	Time       time.Time       `json:"time"`
	Operation  table.Operation `json:"operation"`
	Engine     string          `json:"engine,omitempty"`
	// Refs are the tags and branches that are at it.
	Refs         []string `json:"refs,omitempty"`
	AddedFiles   int64    `json:"added_files"`
	RemovedFiles int64    `json:"removed_files"`
	// AddedRows and RemovedRows are all the rows of those files, so a row that was only copied counts as both.
	AddedRows   int64 `json:"added_rows"`
	RemovedRows int64 `json:"removed_rows"`
	// Deletes counts the positions and keys in new delete files.
	Deletes int64 `json:"deletes"`
	// Schema says how the columns differ from the parent's.
	Schema        []string `json:"schema,omitempty"`
	ParentExpired bool     `json:"parent_expired,omitempty"`
}

// SnapshotLog describes a snapshot and its ancestors, newest first. A limit of zero means no limit. It reads no file.
func SnapshotLog(meta table.Metadata, from *table.Snapshot, limit int) (entries []SnapshotEntry) {
	refs := map[int64][]string{}
	for name, ref := range meta.Refs() {
		refs[ref.SnapshotID] = append(refs[ref.SnapshotID], name)
	}
	for snapshot := range lake.Ancestry(meta, from) {
		summary := summaryOf(snapshot)
		count := func(key string) int64 { n, _ := lake.SummaryCount(snapshot, key); return n }
		e := SnapshotEntry{
			SnapshotID: snapshot.SnapshotID, Time: time.UnixMilli(snapshot.TimestampMs).UTC(),
			Engine: strings.TrimSpace(summary["engine-name"] + " " + summary["engine-version"]), Refs: slices.Sorted(slices.Values(refs[snapshot.SnapshotID])),
			AddedFiles: count("added-data-files"), RemovedFiles: count("deleted-data-files"),
			AddedRows: count("added-records"), RemovedRows: count("deleted-records"),
			Deletes: count("added-position-deletes") + count("added-equality-deletes"),
		}
		if snapshot.Summary != nil {
			e.Operation = snapshot.Summary.Operation
		}
		if parent := parentSnapshot(meta, snapshot); snapshot.ParentSnapshotID != nil {
			if e.ParentID, e.ParentExpired = *snapshot.ParentSnapshotID, parent == nil; parent != nil {
				e.Schema = schemaChangesBetween(meta, parent, snapshot)
			}
		}
		if entries = append(entries, e); len(entries) == limit {
			break
		}
	}
	return entries
}

func schemaChangesBetween(meta table.Metadata, earlier, later *table.Snapshot) (texts []string) {
	if earlier.SchemaID == nil || later.SchemaID == nil || *earlier.SchemaID == *later.SchemaID {
		return nil
	}
	shape := change.Shape{Schema: schemaOf(meta, earlier), CaseSensitive: true}
	diff, err := change.DiffSchema(shape, schemaOf(meta, later), change.Options{Exact: true, AllowDots: true})
	if err != nil {
		return []string{"the columns changed"}
	}
	for _, c := range diff.Changes {
		texts = append(texts, c.String())
	}
	return texts
}
