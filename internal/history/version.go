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
	// Merged names the version that a merge took in. To make such a version, set Merges to the id of that one's snapshot.
	Merged string `json:"merged,omitempty"`
	Merges int64  `json:"-"`
	// AssetCount is how many assets the version has; [View] lists them.
	AssetCount int `json:"assets"`
	// Changes names the assets that were new or changed.
	Changes []string `json:"changes"`
	// Rows is nil where the version does not say, as a migration's does not.
	Rows    *RowCounts `json:"rows,omitempty"`
	Current bool       `json:"current"`
	// SnapshotID is zero for a version that has only checksums, and no data to go back to.
	SnapshotID int64 `json:"snapshot_id,string,omitempty"`
	// MergedRemote is set on a version that a pull merged. It is when the remote's version was made.
	MergedRemote time.Time `json:"-"`
	// Checksums, by asset key, is only for [Publication.Earlier]. The file backend keeps them.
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
	// Keep, at least 1, spares that many of the newest versions, and as many of the current
	// version's line, itself included. Versions under other tags or branches are always spared.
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
