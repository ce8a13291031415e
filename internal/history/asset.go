package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/rows/delta"
)

// Checksum identifies the content of a file.
type Checksum struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size_bytes"`
	// Sidecars holds the SHA-256 of each other file of a dataset, such as a Shapefile, by lower-case extension.
	Sidecars map[string]string `json:"sidecars,omitempty"`
}

// Asset is a file as one version recorded it.
type Asset struct {
	// ID never changes, whatever the file is renamed to or replaced by. The asset's rows carry it.
	ID string `json:"id,omitempty"`
	// Published is the name of the asset's file in a published collection. Only its extension ever changes.
	Published string `json:"published,omitempty"`
	Checksum
	// Href is the file's path from the root of the catalog.
	Href string `json:"href"`
	// Format names the reader of the file's rows. It is empty for an asset without rows.
	Format string `json:"format,omitempty"`
	Rows   int64  `json:"rows,omitempty"`
	ReadOptions
	// Upstream is set if the rows follow a live source. Such an asset needs no working file.
	Upstream *Upstream `json:"upstream,omitempty"`
	// DeclaredCRS is what the file itself said when CRSOverride was applied: a code, PROJJSON or "none".
	DeclaredCRS string `json:"declared_crs,omitempty"`
	// Stored is the path of the file's stored copy, relative to the table's location. Firn keeps a copy of each file that it
	// cannot write again from rows.
	Stored string `json:"stored,omitempty"`
	// Bundle is set if the stored copy is a tar file of all the dataset's files. It is that tar file's checksum.
	Bundle *Checksum `json:"bundle,omitempty"`
	// InAssetStore means that Stored is relative to the catalog's asset store, and not to the table.
	InAssetStore bool `json:"in_asset_store,omitempty"`
	// Dialect holds the details of the file's format that a restore must reproduce. It is nil for Parquet, and
	// for a file that has a stored copy.
	Dialect *source.Dialect `json:"dialect,omitempty"`
	// Raster is the CRS and extent of a georeferenced image.
	Raster *geo.Column `json:"raster,omitempty"`
	// Fields holds the ids of the table's fields that the file has, including nested ones. Untyped holds those that are always
	// null in the file, so that it gives them no type.
	Fields  []int `json:"fields,omitempty"`
	Untyped []int `json:"untyped,omitempty"`
	// Names is that of the file's [Origin]. Renames leave it as it is.
	Names FieldNames `json:"names,omitempty"`
	// Numbering is the id of the field that only numbers the file's rows, as a GeoPackage's fid does.
	Numbering int `json:"numbering,omitempty"`
	// Numbers describes the values of that field. Read it with [Asset.RowNumbers].
	Numbers delta.Numbers `json:"numbers,omitzero"`
	// Filled lists the values that migrations wrote in place of the file's nulls.
	Filled []delta.Fill `json:"filled,omitempty"`
	// Outside is zero unless other engines have changed the rows in a way that the file does not show. Read it through [View.MarkOf].
	Outside Mark `json:"outside,omitzero"`
	// Sketch is a sample of the row hashes, used to detect a new file that repeats these rows. Sketched is the
	// number of fields that were hashed.
	Sketch   delta.Sketch `json:"sketch,omitempty"`
	Sketched int          `json:"sketched,omitempty"`
	// Extents describes the file's geometries, by the field id of their column.
	Extents map[int]Extent `json:"extents,omitempty"`
}

// RowNumbers returns the asset's Numbers. If its record has none, each state of the file has numbers of its own.
func (a Asset) RowNumbers() delta.Numbers {
	if a.Numbers.Spans == nil {
		return delta.Numbers{Spans: []delta.Span{{ID: a.Digest(), From: 1}}}
	}
	return a.Numbers
}

// ReadOptions are those that an asset's file was read with, and is read with again after an edit.
type ReadOptions struct {
	Layer       string `json:"layer,omitempty"`
	CRSOverride string `json:"crs_override,omitempty"`
	Encoding    string `json:"encoding,omitempty"`
	Linearize   bool   `json:"linearize,omitempty"`
	// NoRows means that the user chose to keep the file as bytes.
	NoRows bool `json:"no_rows,omitempty"`
}

// SourceOptions returns the options as a reader takes them.
func (o ReadOptions) SourceOptions() source.Options {
	return source.Options{Layer: o.Layer, CRS: o.CRSOverride, Encoding: o.Encoding, Linearize: o.Linearize}
}

// HasContent reports whether the asset has this checksum. Sidecar files are ignored for an asset without rows, because such
// an asset is a single file.
func (a Asset) HasContent(sum Checksum) bool {
	if a.Format == "" {
		return a.SHA256 == sum.SHA256
	}
	return a.Digest() == sum.Digest()
}

// InParent reports whether the asset's file is in the folder above its collection. That is the case when each layer of the
// file is its own collection.
func (a Asset) InParent(collection, key string) bool {
	return strings.Contains(collection, "/") && a.Href == path.Join(path.Dir(collection), key)
}

// Extent sums up the geometries of one column of an asset, in its own coordinates.
type Extent struct {
	Types []string `json:"types,omitempty"`
	Box   *geo.Box `json:"bbox,omitempty"`
	// Covering is the field id of the file's own bbox column.
	Covering int `json:"covering,omitempty"`
}

// UniteExtents returns the union of the extents of two sets of rows.
func UniteExtents(a, b map[int]Extent) map[int]Extent {
	all := cloneMap(a)
	for id, extent := range b {
		if other, both := a[id]; both {
			extent.Types = slices.Compact(slices.Sorted(slices.Values(slices.Concat(extent.Types, other.Types))))
			if extent.Covering != other.Covering {
				extent.Covering = 0
			}
			if extent.Box != nil && other.Box != nil {
				extent.Box = new(extent.Box.Union(*other.Box))
			}
			extent.Box = cmp.Or(extent.Box, other.Box)
		}
		all[id] = extent
	}
	if len(all) == 0 {
		return nil
	}
	return all
}

// Digest is one string that differs whenever the file or a sidecar does.
func (c Checksum) Digest() string {
	if len(c.Sidecars) == 0 {
		return c.SHA256
	}
	all := c.SHA256
	for _, extension := range slices.Sorted(maps.Keys(c.Sidecars)) {
		all += extension + c.Sidecars[extension]
	}
	sum := sha256.Sum256([]byte(all))
	return hex.EncodeToString(sum[:])
}

// ChecksumOf reads a file and the other files of its dataset, or all the files of a geodatabase.
func ChecksumOf(ctx context.Context, path string) (Checksum, error) {
	return ChecksumWith(ctx, OpenLocal, path)
}

// ChecksumWith is like [ChecksumOf], but opens files with the given function.
func ChecksumWith(ctx context.Context, open Opener, path string) (Checksum, error) {
	if format.IsFolder(path) {
		return checksumOfFolder(ctx, open, path)
	}
	sum, err := CopyFile(ctx, io.Discard, open, path)
	if err != nil {
		return sum, err
	}
	for _, sidecar := range format.Parts(path) {
		part, err := CopyFile(ctx, io.Discard, open, sidecar)
		if err != nil {
			return sum, err
		}
		if sum.Sidecars == nil {
			sum.Sidecars = map[string]string{}
		}
		sum.Sidecars[strings.ToLower(filepath.Ext(sidecar))] = part.SHA256
	}
	return sum, nil
}

// checksumOfFolder hashes the listing that sha256sum would print for the folder's files.
func checksumOfFolder(ctx context.Context, open Opener, path string) (sum Checksum, err error) {
	listing := sha256.New()
	for _, file := range format.Parts(path) {
		part, err := CopyFile(ctx, io.Discard, open, file)
		if err != nil {
			return sum, err
		}
		fmt.Fprintf(listing, "%s  %s\n", part.SHA256, filepath.Base(file))
		sum.Size += part.Size
	}
	sum.SHA256 = hex.EncodeToString(listing.Sum(nil))
	return sum, nil
}

// CopyFile copies a file to a writer, and returns the checksum of the bytes that it copied.
func CopyFile(ctx context.Context, to io.Writer, open Opener, path string) (Checksum, error) {
	f, err := open(path)
	if err != nil {
		return Checksum{}, err
	}
	defer f.Close()
	hash := sha256.New()
	size, err := io.CopyBuffer(io.MultiWriter(hash, to), cancellable{ctx, f}, make([]byte, 128<<10))
	return Checksum{SHA256: hex.EncodeToString(hash.Sum(nil)), Size: size}, err
}

type cancellable struct {
	ctx context.Context
	io.Reader
}

func (r cancellable) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// Opener opens a file by its path or location.
type Opener func(path string) (storage.File, error)

// OpenLocal is the [Opener] of local files.
func OpenLocal(path string) (storage.File, error) { return os.Open(path) }

// CopyFrom writes the asset's bytes from a location, and checks them against its checksum.
func (a Asset) CopyFrom(ctx context.Context, out io.Writer, store storage.Store, location string) error {
	sum, err := CopyFile(ctx, out, func(location string) (storage.File, error) { return store.Open(ctx, location) }, location)
	switch {
	case errors.Is(err, fs.ErrNotExist) && a.Stored != "":
		return fmt.Errorf("the stored copy of %s is gone; 'firn repair' puts it back from a working file with the same content: %w", a.Href, err)
	case err != nil:
		return fmt.Errorf("asset %s: %w", a.Href, err)
	case sum.SHA256 != a.stored().SHA256:
		return fmt.Errorf("asset %s: %s is not the file that the version recorded; its checksum differs", a.Href, location)
	}
	return nil
}
