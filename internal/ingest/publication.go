package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/rows/delta"
)

// Publication is the difference between the current version and the next.
type Publication struct {
	// Files are added, or replace the assets with their keys. Those whose rows and columns are
	// unchanged are skipped.
	Files []File
	// Remove holds the keys of assets to take out.
	Remove  []string
	Message string
	// Author is who made the version.
	Author string
	// Base states what the publisher built on: by key, the digest that an asset must still have, or ""
	// for one that must not exist. If the commit finds otherwise, it fails with [ErrChangedElsewhere].
	Base map[string]string
	// BaseSequence is the sequence number of the snapshot that Base is from, or zero. Other engines change rows and not digests, so a
	// commit that replaces rows fails in the same way if they may have changed that asset's since.
	BaseSequence int64
	// Upstreams changes, by key, the live sources that assets follow. Only the Iceberg backend keeps them.
	Upstreams map[string]UpstreamChange
	// Key names the columns that identify a row from now on, and NoKey leaves the collection without any.
	Key   []string
	NoKey bool
	// Breaking makes the version major even when no change in it breaks readers.
	Breaking bool
	// Version, if set, is the number to use. With it, commits that other engines made since the
	// current version are enough to make a new one.
	Version string
	// Force publishes files even when they are unchanged, and writes all their rows afresh.
	Force bool
	// DryRun reads and checks everything, and writes nothing.
	DryRun bool
	// Renames maps the dotted path of a column to its path in Files, so that it keeps its identity.
	Renames map[string]string
	// FormerNames holds, by name, the earlier names that new columns have had elsewhere, as on the remote of a clone.
	FormerNames map[string][]string
	// Names holds, by key, the names that a remote publishes assets under. Other assets keep theirs, or get a free one.
	Names map[string]string
	// Contract, if set, is what the columns must conform to.
	Contract *change.Contract
	// Folder holds the collection's working files. It is read only to rebuild a table that
	// Portolan wrote, whose rows do not say which asset they came from.
	Folder string
	// Earlier is history from elsewhere, to keep visible before this version. The Iceberg backend
	// takes it only with a collection's first.
	Earlier []history.Version
	// Created, if set, says that the version is a copy of one made elsewhere at that time. It is
	// made even if no asset differs, and is breaking only if Breaking says so.
	Created time.Time
	// MergedRemote, if set, says that the version merges the one that a remote made at that time. It is
	// made even if no asset differs.
	MergedRemote time.Time
	// Merges, if set, is the snapshot id of a version whose changes this one takes in. The version is then made even if nothing differs.
	Merges int64
	// Progress, if set, is told of the rows done in each stage, from any goroutine. A total of
	// zero is unknown.
	Progress func(stage string, done, total int64)

	Preview bool // of a diff, which shows also what the contract would refuse
}

// IsCopy reports whether the version was first made elsewhere.
func (p Publication) IsCopy() bool { return !p.Created.IsZero() }

func (p Publication) isPulled() bool { return p.IsCopy() || !p.MergedRemote.IsZero() }

// Time is when the version counts as made.
func (p Publication) Time() time.Time {
	if p.IsCopy() {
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
	// Replaces is the key of another asset that the file takes the place of, and whose id it keeps.
	Replaces string `json:"replaces,omitempty"`
	// New says that the file really is more rows, even if it repeats most of another asset's.
	New bool `json:"new,omitempty"`
	// Layer chooses among the layers of a GeoPackage, an archive or the like, or the sheets of a workbook.
	// The asset remembers it, and CRS, Encoding, Linearize and NoRows, so they need be given only once.
	Layer string `json:"layer,omitempty"`
	// CRS overrides what the file declares: a code, WKT or PROJJSON.
	CRS string `json:"crs,omitempty"`
	// Encoding names that of a CSV file, or of a Shapefile that has no .cpg, such as windows-1252.
	Encoding string `json:"encoding,omitempty"`
	// Linearize allows circular arcs to be stored as short straight lines.
	Linearize bool `json:"linearize,omitempty"`
	// NoRows keeps the file as bytes, whatever its format. Any other files of its dataset are not kept with it.
	NoRows bool `json:"no_rows,omitempty"`
	// Rows reads the rows of a workbook with one sheet, or of an asset that is stored as bytes so far.
	// It changes nothing for a file that has none.
	Rows bool `json:"rows,omitempty"`
	// Converted means that Path has the asset's next rows as Parquet. The asset keeps the format and the
	// options of its own file, which a restore then brings up to date.
	Converted bool `json:"converted,omitempty"`
	// InParent means that the file is in the folder above the collection's, and is shared with others.
	InParent bool `json:"in_parent,omitempty"`
	// Origin, if known, says which field each of the file's columns was. Otherwise they are matched by name.
	Origin history.Origin `json:"origin,omitzero"`

	made    *madeRows      // set by [WithRows]
	numbers *delta.Numbers // set by [WithNumbers]
}

// Published is the outcome of a [Publication].
type Published struct {
	Report
	// View is the new version or, if nothing differed, the current one.
	// After a dry run it describes the version, but cannot be read.
	View *history.View
}

// Report says what a publication did.
type Report struct {
	// Created is false when nothing differed.
	Created bool
	// Previous is the number of the version that it was built on.
	Previous string
	// Skipped names the files that were unchanged, and Removed the assets taken out.
	Skipped, Removed []string
	// Renamed lists the assets that have a new key, whether or not their content changed too.
	Renamed []Rename
	// Checksums holds, by key, the checksum of each file as it was read, skipped ones too.
	Checksums map[string]history.Checksum
	// Origins describes, by key, the skipped files whose bytes are not their assets', since no record has their headers.
	Origins map[string]history.Origin
	// Rows counts what the version did to the rows.
	Rows history.RowCounts
	// Differences says how columns, CRS and geometry changed, and so why the number is what it is.
	Differences []history.Difference
	// Notices are things that the publisher should know, such as a column that was left out.
	Notices []string
}

// Href is the file's path from the root of the catalog.
func (f File) Href(collection string) string {
	if f.InParent {
		collection = path.Dir(collection)
	}
	return path.Join(collection, f.Key)
}

// Predecessor is the key of the asset that the file is the next state of, if the collection has one.
func (f File) Predecessor() string { return cmp.Or(f.Replaces, f.Key) }

// Rename is an asset's change of key.
type Rename struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// ErrChangedElsewhere means that an asset is not as [Publication.Base] says.
var ErrChangedElsewhere = errors.New("was changed by someone else")

// RepeatError means that a file has come to repeat a key, or most of the rows, of another asset.
type RepeatError struct {
	// File and Of are the keys of the new file and of that asset.
	File, Of string
	// Key spells out a repeated key, such as "id = 7". It is empty if only rows repeat, which [File.New] allows.
	Key string
}

func (e *RepeatError) Error() string {
	if e.Key != "" {
		return fmt.Sprintf("%s repeats a key of %s (%s)", e.File, e.Of, e.Key)
	}
	return fmt.Sprintf("%s repeats most of the rows of %s", e.File, e.Of)
}
