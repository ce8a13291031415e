// Package collection keeps semantic versions of a set of files, the assets of a collection.
//
// On the Iceberg backend a collection is the table portolake.<id>, which holds exactly the rows
// of its current assets, and a version is one snapshot of it. Every method makes at most one
// commit, and any number of processes may use one collection at once.
package collection

import (
	"context"
	"errors"
	"time"

	"github.com/firn/firn/change"
)

// Backend stores the versions of collections. It is safe for concurrent use.
type Backend interface {
	// Name is "iceberg" or "file".
	Name() string
	// Collections lists the ids of the collections, sorted.
	Collections(ctx context.Context) ([]string, error)
	// Versions lists a collection's versions, oldest first. An unknown collection has none.
	Versions(ctx context.Context, id string) ([]Version, error)
	// Open returns a version to read; "" is the collection as it is now. It fails with
	// [ErrNoCollection] or [ErrNoVersion].
	Open(ctx context.Context, id, version string) (*View, error)
	// Publish makes one version, and the collection on first use. When it fails, or nothing
	// differs, nothing changes.
	Publish(ctx context.Context, id string, p Publication) (*Published, error)
	// Rollback makes any kept version, older or newer, the current one. It copies no data.
	Rollback(ctx context.Context, id, version string, opts RollbackOptions) (*Version, error)
	// Prune forgets old versions and deletes the files that only they used.
	Prune(ctx context.Context, id string, opts PruneOptions) (*Pruned, error)
	Close() error
}

var (
	// ErrNoCollection means that the collection has no version yet.
	ErrNoCollection = errors.New("no such collection")
	// ErrNoVersion means that the version was never made, or was pruned.
	ErrNoVersion = errors.New("no such version")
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
	Number   string    `json:"version"`
	Created  time.Time `json:"created"`
	Breaking bool      `json:"breaking"`
	Message  string    `json:"message"`
	// AssetCount is how many assets the version has; [View] lists them.
	AssetCount int `json:"assets"`
	// Changes names the assets that were new or changed.
	Changes []string `json:"changes"`
	Current bool     `json:"current"`
	// SnapshotID is zero for a version that has only checksums, and no data to go back to.
	SnapshotID int64 `json:"snapshot_id,string,omitempty"`
	// Checksums, by asset key, is only for [Publication.Earlier]. The file backend keeps them.
	Checksums map[string]Checksum `json:"-"`
}

// Publication is the difference between the current version and the next.
type Publication struct {
	// Files are added, or replace the assets with their keys. Unchanged ones are skipped.
	Files []File
	// Remove holds the keys of assets to take out.
	Remove  []string
	Message string
	// Breaking makes the version major even when no change in it breaks readers.
	Breaking bool
	// Version, if set, is the number to use. With it, commits that other engines made since the
	// current version are enough to make a new one.
	Version string
	// Force publishes files even when they are unchanged.
	Force bool
	// DryRun reads and checks everything, and writes nothing.
	DryRun bool
	// Renames maps the dotted path of a column to its path in Files, so that it keeps its identity.
	Renames map[string]string
	// Contract, if set, is what the columns must conform to.
	Contract *change.Contract
	// Guard, if set, sees the assets of the version being built on, and may refuse. It runs
	// again after each conflict with another writer.
	Guard func(assets map[string]Asset) error
	// Folder holds the collection's working files. It is read only to rebuild a table that
	// Portolan wrote, whose rows do not say which asset they came from.
	Folder string
	// Earlier is history from elsewhere, to keep visible before this version. The Iceberg backend
	// takes it only with a collection's first.
	Earlier []Version
	// Created, if set, says that the version is a copy of one made elsewhere at that time. It is
	// made even if no asset differs, and is breaking only if Breaking says so.
	Created time.Time
	// Progress, if set, is told of the rows done in each stage, from any goroutine. A total of
	// zero is unknown.
	Progress func(stage string, done, total int64)

	preview bool // of a diff, which shows also what the contract would refuse
}

func (p Publication) isCopy() bool { return !p.Created.IsZero() }

func (p Publication) created() time.Time {
	if p.isCopy() {
		return p.Created.UTC()
	}
	return time.Now().UTC()
}

// File is a file to publish.
type File struct {
	// Key names the asset: its path inside the collection, with forward slashes.
	Key string `json:"key"`
	// Path is a local path or, for a file with rows on the Iceberg backend, a location on an object store.
	Path string `json:"path"`
	// Layer chooses among the layers of a GeoPackage. Empty keeps the asset's earlier choice.
	Layer string `json:"layer,omitempty"`
	// CRS overrides what the file declares: a code, WKT or PROJJSON.
	CRS string `json:"crs,omitempty"`
	// Origin, if set, is recorded in the asset, so that a publisher can recognise its own work.
	Origin string `json:"origin,omitempty"`
}

// Published is the outcome of a [Publication].
type Published struct {
	// Created is false when nothing differed; View is then the current version, if there is one.
	Created bool
	// View is the new version. After a dry run it describes the version, but cannot be read.
	View *View
	// Previous is the number of the version that it was built on.
	Previous string
	// Skipped names the files that were unchanged, and Removed the assets taken out.
	Skipped, Removed []string
	// Differences says how columns, CRS and geometry changed, and so why the number is what it is.
	Differences []Difference
	// Notices are things that the publisher should know, such as a column that was left out.
	Notices []string
}

// Difference is one change to what readers of a collection rely on.
type Difference struct {
	Text     string `json:"text"`
	Breaking bool   `json:"breaking"`
}

// RollbackOptions adjust [Backend.Rollback].
type RollbackOptions struct {
	// Force allows going back, or forward, across a migration, and discarding the rows that other
	// engines have changed since the current version.
	Force bool
}

// PruneOptions adjust [Backend.Prune].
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
