package history

import (
	"errors"
	"time"
)

var (
	// ErrNoCollection means that the collection has no version yet.
	ErrNoCollection = errors.New("no such collection")
	// ErrNoVersion means that the version was never made, or was pruned.
	ErrNoVersion = errors.New("no such version")
	// ErrNoAsset means that the version has no asset of that name.
	ErrNoAsset = errors.New("no such asset")
	// ErrBadVersion means that an explicit number is not a semantic version.
	ErrBadVersion = errors.New("not a semantic version")
	// ErrUsedVersion means that an explicit number is not above those used before.
	ErrUsedVersion = errors.New("version number is taken")
	// ErrIncompatible means that assets cannot share one table, or do not fit their contract.
	ErrIncompatible = errors.New("incompatible asset")
	// ErrCrossesMigration means that a rollback would undo or redo a migration without Force.
	ErrCrossesMigration = errors.New("rollback crosses a migration")
	// ErrOutsideChanges means that a rollback would discard other engines' work without Force.
	ErrOutsideChanges = errors.New("rollback would lose rows")
	// ErrUnsupported means that this backend, or its catalog, cannot do what was asked.
	ErrUnsupported = errors.ErrUnsupported
)

// Version is one entry in a collection's history.
type Version struct {
	// Number is a semantic version on main. On another branch it is the branch's name, "@" and a count.
	Number   string    `json:"version"`
	Created  time.Time `json:"created"`
	Breaking bool      `json:"breaking"`
	Message  string    `json:"message"`
	// Author is empty in versions from before Firn recorded authors, and in copies of those that were published without.
	Author string `json:"author,omitempty"`
	// Merged names the version that this one merged in. To create a merge version, set Merges to that version's snapshot id.
	Merged string `json:"merged,omitempty"`
	Merges int64  `json:"-"`
	// AssetCount is how many assets the version has; [View] lists them.
	AssetCount int `json:"assets"`
	// Changes names the assets that were new or changed.
	Changes []string `json:"changes"`
	// Rows is nil if the version has no row counts, as is the case for a migration.
	Rows    *RowCounts `json:"rows,omitempty"`
	Current bool       `json:"current"`
	// SnapshotID is zero for a version that has only checksums, and no data to go back to.
	SnapshotID int64 `json:"snapshot_id,string,omitempty"`
	// MergedRemote is set if a pull made this version by merging. It is the creation time of the remote's version.
	MergedRemote time.Time `json:"-"`
	// Checksums holds the assets' checksums by key. It is set only for the earlier history that comes from the file backend.
	Checksums map[string]Checksum `json:"-"`
}

// Difference is one change to what readers of a collection rely on.
type Difference struct {
	Text     string `json:"text"`
	Breaking bool   `json:"breaking"`
}

// RollbackOptions adjust [Tables.Rollback].
type RollbackOptions struct {
	// Force allows going back, or forward, across a migration, and discarding the rows that other
	// engines have changed since the current version.
	Force bool
}

// PruneOptions adjust [Tables.Prune].
type PruneOptions struct {
	// Keep must be at least 1. The newest Keep versions are kept, and so are the current version and its ancestors, up to Keep
	// of them. Versions that other tags or branches refer to are always kept.
	Keep   int
	DryRun bool
}

// Pruned is what a prune removed, or would remove.
type Pruned struct {
	Versions []Version
	// Kept is how many versions remain.
	Kept    int
	Files   int
	Bytes   int64
	Notices []string
}

// RowCounts says what a version did to the rows. Without a key, an edited row is one removed and one added.
type RowCounts struct {
	Added   int64 `json:"added"`
	Removed int64 `json:"removed"`
	Changed int64 `json:"changed"`
}
