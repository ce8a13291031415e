package history

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/layout"
)

const (
	recordFormat = 2
	// ownFolder, under the table's location, holds what Iceberg does not know of. Spark's orphan
	// removal skips folders that start with an underscore.
	ownFolder = "_firn"
)

// Record is all that Firn knows of one version. Table properties are not versioned, so it is a
// file of its own, which the snapshot's summary names.
type Record struct {
	Format int `json:"format"`
	// In the file, Assets and Removed are the difference from the asset list that Base names, if
	// there is one. In memory Assets is always whole.
	Assets  map[string]Asset `json:"assets"`
	Base    string           `json:"base,omitempty"`
	Removed []string         `json:"removed,omitempty"`

	Rows int64 `json:"rows"`
	// Foreign is set once another engine has changed the rows.
	Foreign bool `json:"foreign,omitempty"`
	// Geometry lists the geometry columns, the primary one first.
	Geometry []GeometryField `json:"geometry,omitempty"`
	Derived  layout.Derived  `json:"derived"`
	Grid     Grid            `json:"grid,omitzero"`
	// LostAsset is the id of the asset column after another engine has dropped it. The data files
	// still have it, and the next publication brings it back.
	LostAsset int `json:"lost_asset,omitempty"`

	SpecID      int   `json:"spec_id"`
	SortOrderID int   `json:"sort_order_id"`
	Retired     []int `json:"retired,omitempty"`

	// Owned holds the ids of the fields that adds created, and so may drop or retype. Any other
	// field, such as one that a migration added, stays whatever the assets have.
	Owned []int `json:"owned,omitempty"`
	// SourceTypes names, by field id, the types that Iceberg lacks and export gives back.
	SourceTypes map[int]string `json:"source_types,omitempty"`
	// FormerNames holds the names that a field had, so that a file's old name lands in it.
	FormerNames map[int][]string `json:"former_names,omitempty"`
	// Dropped holds the columns that a migration dropped, which adds leave out.
	Dropped []DroppedColumn `json:"dropped,omitempty"`
	// Migrations names the migrations in effect on this version.
	Migrations []string `json:"migrations,omitempty"`
	// Portolan is set when a migration made the version from rows that Portolan wrote.
	Portolan bool `json:"portolan,omitempty"`

	baseAssets   map[string]Asset
	FromPortolan bool `json:"-"`
}

// DroppedColumn is a name within the struct of that field id, or within the table for zero.
type DroppedColumn struct {
	Parent int    `json:"parent,omitempty"`
	Name   string `json:"name"`
}

// Clone returns a record to edit for the next version. Assets are replaced, never edited.
func (r *Record) Clone() *Record {
	next := *r
	next.Format, next.Portolan, next.FromPortolan = recordFormat, false, false
	next.Assets, next.SourceTypes, next.FormerNames = cloneMap(r.Assets), cloneMap(r.SourceTypes), cloneMap(r.FormerNames)
	next.Derived.Geohash = cloneMap(r.Derived.Geohash)
	next.Geometry, next.Owned = slices.Clone(r.Geometry), slices.Clone(r.Owned)
	next.Dropped, next.Migrations = slices.Clone(r.Dropped), slices.Clone(r.Migrations)
	return &next
}

func cloneMap[K comparable, V any](m map[K]V) map[K]V {
	clone := make(map[K]V, len(m))
	maps.Copy(clone, m)
	return clone
}

// catchUp allows for what other engines have done to the table since the record's version.
func (r *Record) catchUp(meta table.Metadata, versioned *table.Snapshot) {
	r.Retired = properties.Retired(meta.Properties())
	r.Foreign = r.Foreign || rowsChangedSince(meta, versioned)
	schema := meta.CurrentSchema()
	if versioned != nil {
		r.followRenames(schemaOf(meta, versioned), schema)
	}
	gone := func(id int) bool { _, ok := schema.FindTypeByID(id); return !ok || slices.Contains(r.Retired, id) }
	r.Geometry = slices.DeleteFunc(r.Geometry, func(g GeometryField) bool { return gone(g.ID) })
	maps.DeleteFunc(r.Derived.Geohash, func(_, id int) bool { return gone(id) })
	for i, id := range r.Derived.Box {
		if gone(id) {
			r.Derived.Box[i] = 0
		}
	}
	if r.Derived.Asset, r.LostAsset = r.AssetField(), 0; gone(r.Derived.Asset) {
		r.Derived.Asset, r.LostAsset = 0, r.Derived.Asset
	}
}

func (r *Record) NoteRename(id int, from, to string) {
	r.FormerNames[id] = slices.DeleteFunc(append(slices.Clone(r.FormerNames[id]), from), func(name string) bool { return name == to })
}

// AssetField is the id under which data files name each row's asset.
func (r *Record) AssetField() int { return cmp.Or(r.Derived.Asset, r.LostAsset) }

// DerivedIsStale reports whether the boxes and geohashes are those of a former primary geometry.
func (r *Record) DerivedIsStale() bool {
	return len(r.Geometry) > 0 && r.Derived.From != 0 && r.Derived.From != r.Geometry[0].ID
}

// Hidden lists the fields that are not the user's.
func (r *Record) Hidden() []int { return append(r.Derived.IDs(), r.Retired...) }

// ToView describes the record's version, given the whole schema that goes with it.
func (r *Record) ToView(id string, stored *iceberg.Schema) *View {
	schema := schematree.VisibleSchema(stored, r.Hidden())
	view := &View{
		Description: Description{
			Collection: id, Assets: r.Assets, Schema: schema, Geo: r.GeoMetadata(schema), Rows: r.Rows,
			Foreign: r.Foreign, FromPortolan: r.FromPortolan, FormerNames: map[string][]string{},
		},
		StoredSchema: stored, Derived: r.Derived, sourceTypes: r.SourceTypes, Record: r, Listing: new(listing),
	}
	for _, field := range schema.Fields() {
		if names := r.FormerNames[field.ID]; len(names) > 0 {
			view.FormerNames[field.Name] = names
		}
	}
	return view
}

// readRecord returns the record of a version's snapshot.
func readRecord(ctx context.Context, store storage.Store, meta table.Metadata, snapshot *table.Snapshot) (*Record, error) {
	if summaryOf(snapshot)[recordKey] == "" {
		return portolanRecord(meta, snapshot)
	}
	r, err := readStoredRecord(ctx, store, meta, snapshot)
	if err != nil || r.Base == "" {
		return r, err
	}
	if err := readJSON(ctx, store, meta, r.Base, &r.baseAssets); err != nil {
		return nil, fmt.Errorf("assets of version %s: %w", NumberOf(snapshot), err)
	}
	FillIDs(r.baseAssets)
	whole := cloneMap(r.baseAssets)
	maps.Copy(whole, r.Assets)
	for _, key := range r.Removed {
		delete(whole, key)
	}
	r.Assets, r.Removed = whole, nil
	return r, nil
}

// readStoredRecord returns a record as its file has it.
func readStoredRecord(ctx context.Context, store storage.Store, meta table.Metadata, snapshot *table.Snapshot) (*Record, error) {
	var r Record
	err := readJSON(ctx, store, meta, summaryOf(snapshot)[recordKey], &r)
	if r.Format > recordFormat {
		return nil, fmt.Errorf("version %s was written by a newer Firn (record format %d): upgrade Firn", NumberOf(snapshot), r.Format)
	}
	if err != nil {
		return nil, fmt.Errorf("record of version %s: %w", NumberOf(snapshot), err)
	}
	r.FromPortolan = r.Portolan
	FillIDs(r.Assets)
	return &r, nil
}

// inlinePrefix starts a name that holds the content itself.
const inlinePrefix = "data:application/gzip;base64,"

// store returns the name to read the record by. Where the catalog would delete a file of ours, or
// its bucket takes none, the record goes into the name.
func (r *Record) store(ctx context.Context, txn *lake.Txn) (string, error) {
	if !txn.Limits().NoDelete {
		name := OwnName(txn.RunTag, "records", ".json.gz")
		if err := r.write(ctx, txn, name); !errors.Is(err, fs.ErrPermission) {
			return name, err
		}
	}
	whole := *r
	whole.Base, whole.Removed = "", nil
	data, err := zipJSON(whole)
	return inlinePrefix + base64.StdEncoding.EncodeToString(data), err
}

// write stores the record under a name. A long asset list is written once and shared by the
// versions that follow, until they differ from it by about its square root.
func (r *Record) write(ctx context.Context, txn *lake.Txn, name string) error {
	const shortList = 32
	stored := *r
	stored.Assets = maps.Clone(r.Assets)
	maps.DeleteFunc(stored.Assets, func(key string, asset Asset) bool { return reflect.DeepEqual(asset, r.baseAssets[key]) })
	for _, key := range slices.Sorted(maps.Keys(r.baseAssets)) {
		if _, ok := r.Assets[key]; !ok {
			stored.Removed = append(stored.Removed, key)
		}
	}
	switch differing := len(stored.Assets) + len(stored.Removed); {
	case len(r.Assets) <= shortList:
		stored.Assets, stored.Base, stored.Removed = r.Assets, "", nil
	case differing*differing > 2*len(r.Assets):
		stored.Assets, stored.Base, stored.Removed = map[string]Asset{}, OwnName(txn.RunTag, "records", ".assets.json.gz"), nil
		if err := writeJSON(ctx, txn, stored.Base, r.Assets); err != nil {
			return err
		}
	}
	return writeJSON(ctx, txn, name, stored)
}

func zipJSON(value any) ([]byte, error) {
	var out bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed) // the level is valid
	err := errors.Join(json.NewEncoder(zipped).Encode(value), zipped.Close())
	return out.Bytes(), err
}

func writeJSON(ctx context.Context, txn *lake.Txn, name string, value any) error {
	data, err := zipJSON(value)
	if err != nil {
		return err
	}
	return txn.WriteFile(ctx, storage.Join(txn.Metadata().Location(), name), data)
}

// locationOf is where a name's content is, which for one that holds it is the table itself.
func locationOf(meta table.Metadata, name string) string {
	if strings.HasPrefix(name, inlinePrefix) {
		return meta.Location()
	}
	return storage.Join(meta.Location(), name)
}

func readJSON(ctx context.Context, store storage.Store, meta table.Metadata, name string, value any) (err error) {
	var data []byte
	location := locationOf(meta, name)
	if encoded, inline := strings.CutPrefix(name, inlinePrefix); inline {
		data, err = base64.StdEncoding.DecodeString(encoded)
	} else {
		data, err = storage.ReadFile(ctx, store, location)
	}
	if err != nil {
		return err
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		err = json.NewDecoder(unzipped).Decode(value)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", location, err)
	}
	return nil
}

func IsOwnFile(file iceberg.DataFile) bool {
	return strings.HasPrefix(path.Base(file.FilePath()), dataFilePrefix)
}
