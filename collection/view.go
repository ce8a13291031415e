package collection

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/portolan/filebackend"
	"github.com/firn/firn/internal/rows/diff"
	"github.com/firn/firn/internal/rows/query"
)

// View is one version of a collection, to describe or to read. It never changes.
type View struct {
	Description
	stored *history.View
}

func viewOrError(stored *history.View, err error) (*View, error) {
	if stored == nil {
		return nil, err
	}
	return &View{stored.Description, stored}, err
}

// OpenTable returns a view of any Iceberg table, to query, export or compare. The ref is a tag, a branch or a snapshot id,
// and an empty ref means main. A non-zero time picks the branch's snapshot at that time. The view's Rows includes rows that
// delete files remove. It fails with [ErrNoVersion] if there is no such snapshot.
func OpenTable(ctx context.Context, tbl *table.Table, ref string, at time.Time) (*View, error) {
	return viewOrError(history.OpenTable(ctx, tbl, ref, at))
}

// Published is the outcome of a [Publication].
type Published struct {
	Report
	// View is the new version or, if nothing differed, the current one. After a dry run it
	// describes the version, but cannot be read.
	View *View
}

func publishedOrError(published *ingest.Published, err error) (*Published, error) {
	if err != nil {
		return nil, err
	}
	view, _ := viewOrError(published.View, nil)
	return &Published{published.Report, view}, nil
}

// Describe reads a whole file, and returns a view that has the file as its only asset and has no version number.
func Describe(ctx context.Context, file File) (*View, error) {
	return viewOrError(filebackend.Describe(ctx, file))
}

// FindAsset returns an asset's key. The name may be the key itself, the asset's path from the root of the catalog, or its
// file name if that is unique.
func (v *View) FindAsset(name string) (string, error) { return v.stored.FindAsset(name) }

// Select checks a query. The caller must Close the result.
func (v *View) Select(ctx context.Context, q Query) (*Selection, error) {
	return query.Select(ctx, v.stored, q)
}

// Export writes the rows that a query picks. On failure, out may hold part of a file.
func (v *View) Export(ctx context.Context, out io.Writer, q Query, opts WriteOptions) (*Written, error) {
	return query.Export(ctx, v.stored, out, q, opts)
}

// CopyAsset writes the bytes of an asset without rows, and checks them against its checksum. On failure, out may have
// received incomplete or wrong bytes.
func (v *View) CopyAsset(ctx context.Context, out io.Writer, name string) error {
	return v.stored.CopyAsset(ctx, out, name)
}

// RestoreAsset atomically writes an asset to a local path, in the asset's own format. Adding that file again finds no
// change. If the path is an existing GeoPackage, only the asset's layer is replaced.
func (v *View) RestoreAsset(ctx context.Context, key, path string, opts RestoreOptions) (*Written, error) {
	return v.UpdateAsset(ctx, nil, key, path, opts)
}

// UpdateAsset is like [View.RestoreAsset], for an existing file that holds exactly the asset's rows in base. For a
// GeoPackage, it reads only the rows that differ between the two versions. Base may be nil.
func (v *View) UpdateAsset(ctx context.Context, base *View, key, path string, opts RestoreOptions) (*Written, error) {
	return query.Restore(ctx, v.stored, cmp.Or(base, &View{}).stored, key, path, opts)
}

// LacksCopy reports whether the stored copy of an asset is known to be lost. Publishing the file puts it back.
func (v *View) LacksCopy(ctx context.Context, key string) bool {
	lost, _ := v.stored.Copies.IsLost(ctx, v.Table, v.Assets[key], false)
	return lost
}

// Fingerprint identifies the content of an asset, or of all rows if key is empty, without reading rows. If two versions have
// the same fingerprint, their exports have the same content.
func (v *View) Fingerprint(ctx context.Context, key string) (string, error) {
	return v.stored.Fingerprint(ctx, key)
}

// Blame returns the view with three more columns in front: the version that last changed each row, its author and its time.
// Memory is a budget in bytes, and zero means 1 GB.
func (v *View) Blame(memory int64) (*Blamed, error) {
	blamed, err := diff.Blame(v.stored, memory)
	if err != nil {
		return nil, err
	}
	view, _ := viewOrError(blamed.View, nil)
	return &Blamed{view, blamed.Columns, blamed.Notices}, nil
}

// Blamed is the outcome of [View.Blame].
type Blamed struct {
	View *View
	// Columns names the version, author and time columns.
	Columns []string
	Notices []string
}

// LogRow returns the history of one row, from this version backwards. The row is the one that has the given values, as text,
// in the key columns. An empty key means the collection's key.
func (v *View) LogRow(ctx context.Context, key, values []string) (*RowLog, error) {
	return diff.LogRow(ctx, v.stored, key, values)
}

// Compare finds what differs from this version to another of the same collection, older or newer.
// The caller must Close the result.
func (v *View) Compare(ctx context.Context, to *View, opts DiffOptions) (*Diff, error) {
	return diff.Compare(ctx, v.stored, to.stored, opts)
}

// CompareFiles finds what publishing these files, and removing these assets, would change. It
// reads no other asset. The caller must Close the result.
func (v *View) CompareFiles(ctx context.Context, files []File, remove []string, opts DiffOptions) (*Diff, error) {
	return diff.CompareFiles(ctx, v.stored, files, remove, opts)
}
