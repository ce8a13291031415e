package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/text/unicode/norm"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/layout"
	"github.com/firn/firn/internal/suggest"
)

// View is one version of a collection, to describe or to read. It never changes.
type View struct {
	Description

	// StoredSchema is the snapshot's whole schema, with the derived and retired columns.
	StoredSchema *iceberg.Schema
	Derived      layout.Derived
	sourceTypes  map[int]string
	Record       *Record
	Listing      *listing
	Copies       Copies
}

// Description is what users of the library see of a [View].
type Description struct {
	Collection string
	Version    Version
	// Branch is set if the view shows the head of a branch. It is empty for a version that was opened by its number.
	Branch string
	// Assets holds every asset of the version, by key.
	Assets map[string]Asset
	// Schema has the user's columns: none that Firn derived or retired. It is nil when the
	// backend does not know them.
	Schema *iceberg.Schema
	// Geo describes the geometry columns. It is nil when there are none.
	Geo  *geo.Metadata
	Rows int64
	// FormerNames holds the earlier names of the top-level columns that were renamed.
	FormerNames map[string][]string
	// Migrations names the migrations that are in effect on the version.
	Migrations []string
	// Drifted means that another engine has committed since the version; the view shows its work.
	Drifted bool
	// Foreign means that the rows may not be just those of the assets, because another engine
	// wrote some. The types and box in Geo then describe only the assets.
	Foreign bool
	// FromPortolan means that Portolan wrote the version, so its rows do not name their assets.
	FromPortolan bool

	// Table and Snapshot hold the rows. On the file backend they are nil, and the rows are in
	// the working files, at each asset's Href from Root.
	Table    *table.Table
	Snapshot *table.Snapshot
	Root     string
}

// ArrowSchema is Schema in Arrow, marked so that source.Restore can give back the original types.
func (v *View) ArrowSchema() *arrow.Schema {
	return arrow.NewSchema(columns.MapFields(columns.ArrowSchema(v.Schema).Fields(), func(field arrow.Field) arrow.Field {
		if original, ok := v.sourceTypes[columns.FieldID(field)]; ok {
			marks := field.Metadata.ToMap()
			marks[source.TypeKey] = original
			field.Metadata = arrow.MetadataFrom(marks)
		}
		return field
	}), nil)
}

// FindAsset returns an asset's key. The name may be the key itself, the asset's path from the root of the catalog, or its
// file name if that is unique.
func (v *View) FindAsset(name string) (string, error) {
	if _, ok := v.Assets[name]; ok {
		return name, nil
	}
	keys := slices.Sorted(maps.Keys(v.Assets))
	alike := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !v.Assets[key].isNamed(key, name) })
	switch len(alike) {
	case 1:
		return alike[0], nil
	case 0:
		return "", fmt.Errorf("%w: %s %s has no asset %s%s", ErrNoAsset, v.Collection, v.Version.Number, name,
			cmp.Or(suggest.Hint(name, keys), "; 'firn list' shows the current version's"))
	default:
		return "", fmt.Errorf("%w: %s could be %s or %s; give the whole name", ErrNoAsset, name, alike[0], alike[1])
	}
}

func (a Asset) isNamed(key, name string) bool {
	name = norm.NFC.String(path.Clean(filepath.ToSlash(name)))
	return slices.ContainsFunc([]string{key, a.Href, path.Base(key)}, func(known string) bool { return norm.NFC.String(known) == name })
}

// CopyAsset writes the bytes of an asset without rows, and checks them against its checksum. On failure, out may have
// received incomplete or wrong bytes.
func (v *View) CopyAsset(ctx context.Context, out io.Writer, name string) error {
	key, err := v.FindAsset(name)
	if err != nil {
		return err
	}
	asset := v.Assets[key]
	var store storage.Store
	var location string
	switch {
	case v.Table == nil:
		location = storage.LocalLocation(v.WorkingPath(key))
		store = storage.LocalStore{}
	case asset.Stored != "":
		store, location, err = v.Copies.locate(ctx, v.Table, asset)
	default:
		err = fmt.Errorf("%w: version %s did not keep the bytes of %s", ErrUnsupported, v.Version.Number, key)
	}
	if err != nil {
		return err
	}
	return asset.CopyFrom(ctx, out, store, location)
}

// Fingerprint identifies the content of an asset, or of all rows if key is empty, without reading rows. If two versions have
// the same fingerprint, their exports have the same content.
func (v *View) Fingerprint(ctx context.Context, key string) (string, error) {
	hash, asset := sha256.New(), v.Assets[key]
	fmt.Fprintln(hash, asset.Digest(), asset.Layer, asset.CRSOverride)
	if asset.Encoding != "" {
		fmt.Fprintln(hash, asset.Encoding)
	}
	if v.Table != nil {
		rows, err := v.OfAsset(ctx, key)
		if err != nil {
			return "", err
		}
		stored, err := rows.Listing.Scan(ctx, rows)
		if err != nil {
			return "", err
		}
		defer stored.Close()
		var files []string
		for _, entry := range stored.Files {
			for location := range strings.SplitSeq(stored.Identity(entry), "\n") {
				files = append(files, path.Base(location)) // a project that moved has the same rows
			}
		}
		slices.Sort(files)
		fmt.Fprintln(hash, rows.ArrowSchema(), JSONText(rows.Geo), slices.Compact(files))
	}
	return hex.EncodeToString(hash.Sum(nil)[:16]), nil
}

// RowAssets lists the keys of the assets that have rows.
func (v *View) RowAssets() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.Assets)), func(key string) bool { return v.Assets[key].Format == "" })
}

// WorkingPath is where the file backend has an asset.
func (v *View) WorkingPath(key string) string {
	return filepath.Join(v.Root, filepath.FromSlash(v.Assets[key].Href))
}

// StoredField returns any field of the snapshot's schema.
func (v *View) StoredField(id int) arrow.Field {
	field, _ := v.StoredSchema.FindFieldByID(id)
	return columns.ArrowField(field)
}

// narrowedTo returns the view without the columns that only other assets have, unless other engines gave the asset values there.
func (v *View) narrowedTo(key string, mark Mark) *View {
	narrowed, asset := *v, v.Assets[key]
	if v.FromPortolan {
		return v
	}
	narrowed.Schema = iceberg.NewSchema(0, slices.DeleteFunc(v.Schema.Fields(), func(field iceberg.NestedField) bool {
		return slices.Contains(v.Record.Owned, field.ID) && !slices.Contains(asset.Fields, field.ID) && !slices.Contains(mark.Fields, field.ID)
	})...)
	alone := *v.Record
	alone.Assets = map[string]Asset{key: asset}
	narrowed.Geo = alone.GeoMetadata(narrowed.Schema)
	return &narrowed
}

// OfAsset returns a view with only the columns and data files of one asset. Those files may also hold rows of other assets.
// An empty key returns the whole view.
func (v *View) OfAsset(ctx context.Context, key string) (*View, error) {
	if key == "" || v.FromPortolan {
		return v, nil
	}
	mark, err := v.MarkOf(ctx, key)
	if err != nil {
		return nil, err
	}
	narrowed := v.narrowedTo(key, mark)
	narrowed.Listing, err = v.Listing.ofAsset(ctx, v, v.Assets[key].ID)
	return narrowed, err
}
