package diff

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/query"
)

// LogOptions adjust [Log].
type LogOptions struct {
	// Limit is the most entries to return. Zero is no limit.
	Limit int
	// Memory and Progress are for the comparisons that count the rows of versions from Firn 0.1.0.
	Memory   int64
	Progress func(stage string, done, total int64)
}

// LogEntry is a version that was made, or a rollback to one.
type LogEntry struct {
	Collection string `json:"collection"`
	// Kind is "version" or "rollback".
	Kind    string `json:"kind"`
	Version string `json:"version"`
	// Previous is the version that was current before. It is empty for the first, and if that was pruned.
	Previous string    `json:"previous_version,omitempty"`
	Time     time.Time `json:"time"`
	Author   string    `json:"author,omitempty"`
	// Current marks the entry that made the current version current.
	Current bool `json:"current"`

	// The rest is only for versions.
	Message  string `json:"message,omitempty"`
	Breaking bool   `json:"breaking,omitempty"`
	// Merged names the version of another branch that this one took in.
	Merged string `json:"merged,omitempty"`
	// Files lists the assets that were new or changed.
	Files []string `json:"files,omitempty"`
	// Rows is nil if the counts were not recorded, and cannot be worked out any more.
	Rows   *history.RowCounts    `json:"rows,omitempty"`
	Schema []ingest.SchemaChange `json:"schema,omitempty"`
	// Pruned means that the version before this one has been pruned.
	Pruned bool `json:"previous_pruned,omitempty"`
}

// Log describes events of the view's collection, newest first.
func Log(ctx context.Context, v *history.View, events []history.Event, opts LogOptions) ([]LogEntry, error) {
	entries, total := []LogEntry{}, len(events)
	if opts.Limit > 0 {
		total = min(total, opts.Limit)
	}
	for _, e := range slices.Backward(events[len(events)-total:]) {
		entry := LogEntry{Collection: v.Collection, Version: e.Version.Number, Current: e.Version.Current}
		entry.Current = entry.Current && !slices.ContainsFunc(entries, func(later LogEntry) bool { return later.Current })
		if r := e.Rollback; r != nil {
			entry.Kind, entry.Previous, entry.Time, entry.Author = "rollback", r.From, r.Time, r.Author
		} else if err := entry.describeVersion(ctx, v, e, opts); err != nil {
			return nil, err
		}
		if entries = append(entries, entry); opts.Progress != nil {
			opts.Progress("Reading versions", int64(len(entries)), int64(total))
		}
	}
	return entries, nil
}

func (entry *LogEntry) describeVersion(ctx context.Context, v *history.View, e history.Event, opts LogOptions) error {
	version := e.Version
	entry.Kind, entry.Time, entry.Author, entry.Message, entry.Breaking = "version", version.Created, version.Author, version.Message, version.Breaking
	entry.Files, entry.Rows, entry.Merged, entry.Pruned = version.Changes, version.Rows, version.Merged, e.Pruned
	if e.Parent != nil {
		entry.Previous = e.Parent.Number
	}
	if version.SnapshotID == 0 || e.Pruned {
		return nil
	}
	isFirst := e.Parent == nil || e.Parent.SnapshotID == 0
	// A change of CRS or of the kind of geometry leaves the schema as it is, but is breaking.
	if entry.Rows != nil && (isFirst || !version.Breaking && v.ShareSchema(version, *e.Parent)) {
		return nil
	}
	after, err := v.At(ctx, version.SnapshotID)
	if err != nil {
		return err
	}
	if isFirst {
		entry.Rows = &history.RowCounts{Added: after.Rows}
		return nil
	}
	before, err := v.At(ctx, e.Parent.SnapshotID)
	if err != nil {
		return err
	}
	if entry.Schema, err = schemaChanges(before, after); err != nil || entry.Rows != nil {
		return err
	}
	d, err := Compare(ctx, before, after, Options{Memory: opts.Memory, newColumns: true})
	if errors.Is(err, query.ErrBadQuery) { // the key was not enforced in that version, and may repeat
		d, err = Compare(ctx, before, after, Options{Memory: opts.Memory, newColumns: true, NoKey: true})
	}
	if err != nil {
		return err
	}
	d.Close()
	entry.Rows = &history.RowCounts{Added: d.Rows.Added, Removed: d.Rows.Removed, Changed: d.Rows.Changed}
	return nil
}
