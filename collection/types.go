package collection

import (
	"context"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/diff"
	"github.com/firn/firn/internal/rows/query"
)

// Versions and their assets.
type (
	// Version is one entry in a collection's history, with its Number, Created, Message and Changes.
	Version = history.Version
	// Description holds the fields of a [View], such as Version, Assets, Schema, Geo, Rows, Table and Snapshot.
	Description = history.Description
	// Asset is a file as one version recorded it, with its Checksum, Href, Format and Rows.
	Asset = history.Asset
	// Upstream is the live source that an asset follows, with its Kind and URL.
	Upstream = history.Upstream
	// Checksum has the SHA256 and Size of a file.
	Checksum = history.Checksum
	// Extent has the Types and Box of the geometries in one column of an asset.
	Extent = history.Extent
	// Difference is one change to what readers rely on. It has a Text, and may be Breaking.
	Difference = history.Difference
	// RollbackOptions adjust [Backend.Rollback]. Force allows it to cross a migration, and to discard other engines' changes.
	RollbackOptions = history.RollbackOptions
	// PruneOptions adjust [Backend.Prune], with Keep and DryRun.
	PruneOptions = history.PruneOptions
	// Pruned has the Versions, Files and Bytes that a prune removed, or would remove.
	Pruned = history.Pruned
	// Repaired lists the Records and Copies that a repair wrote again, and the copies that are still Lost.
	Repaired = history.Repaired
	// Problem describes a missing or damaged file that a kept version needs.
	Problem = history.Problem
	// ProblemKind is a stable name for what is wrong with a stored file.
	ProblemKind = history.ProblemKind
)

// Making a version.
type (
	// Options adjust a backend: its Memory budget, and the StoreProperties for inputs on object stores.
	Options = ingest.Options
	// Publication is the difference between the current version and the next: Files, Remove and Message.
	Publication = ingest.Publication
	// File is a file to publish, with its Key in the collection and its Path.
	File = ingest.File
	// Report says whether a publication Created a version, with its Differences and Notices.
	Report = ingest.Report
	// UpstreamChange changes an asset's live source. It has the fields From and To, and a nil To removes the source.
	UpstreamChange = ingest.UpstreamChange
	// Rename is a change of an asset's key. It has the fields From and To.
	Rename = ingest.Rename
	// RepeatError means that a new file repeats a key, or most of the rows, of another asset. File names the
	// new file, and Of names the other asset.
	RepeatError = ingest.RepeatError
	// Plan holds the columns and layout for files that several machines will stage. It can be sent to them as JSON.
	Plan = ingest.Plan
	// PlannedFile is one input of a [Plan].
	PlannedFile = ingest.PlannedFile
	// Stage says what one call of [Iceberg.Stage] wrote. It can be sent to another machine as JSON.
	Stage = ingest.Stage
	// StagedAsset lists the uncommitted data files that were written for one file of a plan.
	StagedAsset = ingest.StagedAsset
	// StagedFile is a data file in the table's location.
	StagedFile = ingest.StagedFile
)

// Reading and comparing.
type (
	// Query picks rows and columns, by BBox, Where, Columns, Limit and Asset. The zero value picks everything.
	Query = query.Query
	// Selection is a checked [Query], with the methods Count, Read, Write, WriteFile and Close.
	Selection = query.Selection
	// Format is a kind of file that rows can be written as.
	Format = query.Format
	// WriteOptions say how to write rows. The zero value writes GeoParquet.
	WriteOptions = query.WriteOptions
	// RestoreOptions adjust [View.RestoreAsset], with Memory, Progress and BeforeReplace.
	RestoreOptions = query.RestoreOptions
	// Written has the number of Rows in a file that was written, and Notices about it.
	Written = query.Written
	// DiffOptions adjust a comparison, with Key, Columns, Ignore, Where, BBox and KeepRows.
	DiffOptions = diff.Options
	// Diff has the Schema, Rows and Assets that differ, and the methods Read, Write and Close.
	Diff = diff.Diff
	// RowCounts counts the rows that were Added, Removed and Changed.
	RowCounts = diff.RowCounts
	// AssetChanges lists the assets that were Added, Removed, Changed, Renamed and Replaced.
	AssetChanges = diff.AssetChanges
	// SchemaChange is one difference in columns, CRS or kind of geometry.
	SchemaChange = ingest.SchemaChange
	// ChangedRows are rows that differ, as one side has them.
	ChangedRows = diff.ChangedRows
	// RowChange describes one row of [ChangedRows].
	RowChange = diff.RowChange
	// Example is a row that differs, with its Kind, its Key and its Cells.
	Example = diff.Example
	// Cell has the Old and New values of one Column of a row, as JSON.
	Cell = diff.Cell
	// LogOptions adjust [Log], with a Limit.
	LogOptions = diff.LogOptions
	// LogEntry is a version or a rollback, with its Time, Author, Message, Rows and Schema changes.
	LogEntry = diff.LogEntry
	// RowLog has the history of one row as Events, newest first.
	RowLog = diff.RowLog
	// RowEvent is what one version did to a row, with its Kind and Cells.
	RowEvent = diff.RowEvent
	// ChangeKind says how a row differs.
	ChangeKind = diff.ChangeKind
)

// Geometry.
type (
	// GeoMetadata describes the geometry columns: Primary names the main one, and Columns lists them all.
	GeoMetadata = geo.Metadata
	// GeoColumn has a geometry column's Name, CRS, Edges, Epoch, Types and Box, as GeoParquet defines them.
	GeoColumn = geo.Column
	// CRS is a coordinate reference system. Its Code is "EPSG:n" where it has one, and its JSON is PROJJSON.
	CRS = geo.CRS
	// Box has XMin, YMin, XMax and YMax, in the coordinates of its column.
	Box = geo.Box
)

// The formats that rows can be written as.
const (
	GeoParquet      = format.GeoParquet
	GeoPackage      = format.GeoPackage
	FlatGeobuf      = format.FlatGeobuf
	Shapefile       = format.Shapefile
	ZippedShapefile = format.ZippedShapefile
	GeoJSON         = format.GeoJSON
	GeoJSONLines    = format.GeoJSONLines
	CSV             = format.CSV
	PMTiles         = format.PMTiles
)

// The kinds of change to a row.
const (
	RowAdded   = diff.RowAdded
	RowRemoved = diff.RowRemoved
	RowChanged = diff.RowChanged
	// RowPresent is a row in the oldest version of a history that was pruned.
	RowPresent = diff.RowPresent
)

// The problems that [Iceberg.Verify] finds.
const (
	Missing   = history.Missing
	WrongSize = history.WrongSize
	Damaged   = history.Damaged
	BadKey    = history.BadKey
)

// WorkingFiles takes the place of a version number in a [Diff] against files that have not been added.
const WorkingFiles = diff.WorkingFiles

// FormatOf returns the format that a file's extension stands for.
func FormatOf(name string) (Format, bool) { return format.OutputOf(name) }

// WithAuthor returns a context that sets the author of every version and rollback made with it. The default author is
// FIRN_AUTHOR, then Git's user, then the operating system's user.
func WithAuthor(ctx context.Context, author string) context.Context {
	return history.WithAuthor(ctx, author)
}

// CheckID refuses an id unless each part between slashes is lower-case letters, digits, - and _.
func CheckID(id string) error { return history.CheckID(id) }

// ChecksumOf computes the checksum of a file, including its sidecar files if it is a Shapefile.
func ChecksumOf(ctx context.Context, path string) (Checksum, error) {
	return history.ChecksumOf(ctx, path)
}
