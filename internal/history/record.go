package history

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/maintain"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/layout"
)

const (
	recordFormat = 2
	ownFolder    = maintain.OwnFolder
	assetsFolder = ownFolder + "/assets"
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
	// Foreign is set once another engine has changed the rows, or dropped a column.
	Foreign bool `json:"foreign,omitempty"`
	// Marked is set on a Foreign record whose assets have their marks. See [Mark].
	Marked bool `json:"marked,omitempty"`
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
	// FormerNames holds each field's earlier names, so that a file's column with an old name still maps to the field.
	FormerNames map[int][]string `json:"former_names,omitempty"`
	// Converted maps the id of each field that a migration converted to the id that the column then got.
	Converted map[int]int `json:"converted,omitempty"`
	// Dropped holds the columns that a migration dropped, which adds leave out.
	Dropped []DroppedColumn `json:"dropped,omitempty"`
	// Migrations names the migrations in effect on this version.
	Migrations []string `json:"migrations,omitempty"`
	// Displaced holds, by migration, what its downgrade needs once the version before it has been pruned.
	Displaced map[string]ColumnNotes `json:"displaced,omitempty"`
	// Portolan is set when a migration made the version from rows that Portolan wrote.
	Portolan bool `json:"portolan,omitempty"`

	// FromPortolan means that the rows do not name their assets.
	FromPortolan bool `json:"-"`

	// marksAreCurrent means that the marks include the commits of other engines since the version.
	marksAreCurrent bool

	baseAssets map[string]Asset
	// backedUp is the backup that the next version's backup is stored as a difference from. It may be nil.
	backedUp *backup
}

// DroppedColumn is the name of a dropped column. Parent is the field id of its struct, or zero for a top-level column.
type DroppedColumn struct {
	Parent int    `json:"parent,omitempty"`
	Name   string `json:"name"`
}

// Clone returns a record to edit for the next version. Assets are replaced, never edited.
func (r *Record) Clone() *Record {
	next := *r
	next.Format, next.Portolan, next.FromPortolan = recordFormat, false, false
	next.Assets, next.SourceTypes, next.FormerNames = cloneMap(r.Assets), cloneMap(r.SourceTypes), cloneMap(r.FormerNames)
	next.Derived.Geohash, next.Displaced = cloneMap(r.Derived.Geohash), cloneMap(r.Displaced)
	next.Converted = cloneMap(r.Converted)
	next.Geometry, next.Owned = slices.Clone(r.Geometry), slices.Clone(r.Owned)
	next.Dropped, next.Migrations = slices.Clone(r.Dropped), slices.Clone(r.Migrations)
	return &next
}

func cloneMap[K comparable, V any](m map[K]V) map[K]V {
	clone := make(map[K]V, len(m))
	maps.Copy(clone, m)
	return clone
}

// applyOutsideChanges updates the record with what other engines have done to the table since the record's version.
func (r *Record) applyOutsideChanges(meta table.Metadata, versioned *table.Snapshot) {
	r.Retired = properties.Retired(meta.Properties())
	schema := meta.CurrentSchema()
	if !r.Foreign && (rowsChangedSince(meta, versioned) || len(r.droppedSince(meta, versioned, schema)) > 0) {
		r.Foreign, r.Marked = true, true
	}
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

// NoteRename remembers the name that a field had.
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
			Foreign: r.Foreign, FromPortolan: r.FromPortolan, FormerNames: map[string][]string{}, Migrations: r.Migrations,
		},
		StoredSchema: stored, Derived: r.Derived, sourceTypes: r.SourceTypes, Record: r, Listing: &listing{manifests: new(manifestCache)},
	}
	for _, field := range schema.Fields() {
		if names := r.FormerNames[field.ID]; len(names) > 0 {
			view.FormerNames[field.Name] = names
		}
	}
	return view
}

// IsOwnFile reports whether Firn filled the derived columns of a data file.
func IsOwnFile(file iceberg.DataFile) bool {
	return strings.HasPrefix(path.Base(file.FilePath()), dataFilePrefix)
}
