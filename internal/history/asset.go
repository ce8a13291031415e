package history

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/internal/format/shapefile"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/storage"
)

// Checksum identifies the content of a file.
type Checksum struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size_bytes"`
	// Sidecars holds the SHA-256 of each other file of a Shapefile, by lower-case extension.
	Sidecars map[string]string `json:"sidecars,omitempty"`
}

// Asset is a file as one version recorded it.
type Asset struct {
	// ID never changes, whatever the file is renamed to or replaced by. The asset's rows carry it.
	ID string `json:"id,omitempty"`
	Checksum
	// Href is the file's path from the root of the catalog.
	Href string `json:"href"`
	// Format names the reader of the file's rows. It is empty for an asset without rows.
	Format string `json:"format,omitempty"`
	Rows   int64  `json:"rows,omitempty"`
	// Layer and CRSOverride are the options that the file was read with.
	Layer       string `json:"layer,omitempty"`
	CRSOverride string `json:"crs_override,omitempty"`
	// Origin is that of the [File].
	Origin string `json:"origin,omitempty"`
	// Stored is where the bytes of a file that Firn cannot write are kept, from the table's location.
	Stored string `json:"stored,omitempty"`
	// InAssetStore means that Stored is from the catalog's asset store instead.
	InAssetStore bool `json:"in_asset_store,omitempty"`
	// Dialect is how the file spelled its rows. It is nil for Parquet, and where the bytes are kept.
	Dialect *source.Dialect `json:"dialect,omitempty"`
	// Raster is the CRS and extent of a georeferenced image.
	Raster *geo.Column `json:"raster,omitempty"`
	// Fields holds the ids of the table's fields that the file has, nested ones too, and Untyped
	// those among them for which it has no value and so no type.
	Fields  []int `json:"fields,omitempty"`
	Untyped []int `json:"untyped,omitempty"`
	// Extents describes the file's geometries, by the field id of their column.
	Extents map[int]Extent `json:"extents,omitempty"`
}

// Extent sums up the geometries of one column of an asset, in its own coordinates.
type Extent struct {
	Types []string `json:"types,omitempty"`
	Box   *geo.Box `json:"bbox,omitempty"`
	// Covering is the field id of the file's own bbox column.
	Covering int `json:"covering,omitempty"`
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

// ChecksumOf reads a file, and its sidecars if it is a Shapefile.
func ChecksumOf(ctx context.Context, path string) (Checksum, error) {
	return ChecksumWith(ctx, OpenLocal, path)
}

// ChecksumWith is [ChecksumOf] for a file that open reaches.
func ChecksumWith(ctx context.Context, open Opener, path string) (Checksum, error) {
	sum, err := CopyFile(ctx, io.Discard, open, path)
	if err != nil {
		return sum, err
	}
	for _, sidecar := range shapefile.Sidecars(path) {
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

// CopyFile returns the checksum of exactly the bytes that it copied.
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

// Opener reaches a file by its path or location.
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
	case sum.SHA256 != a.SHA256:
		return fmt.Errorf("asset %s: %s is not the file that the version recorded; its checksum differs", a.Href, location)
	}
	return nil
}
