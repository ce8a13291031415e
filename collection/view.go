package collection

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/layout"
)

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

// View is one version of a collection, to describe or to read. It never changes.
type View struct {
	Collection string
	Version    Version
	// Assets holds every asset of the version, by key.
	Assets map[string]Asset
	// Schema has the user's columns: none that Firn derived or retired. It is nil when the
	// backend does not know them.
	Schema *iceberg.Schema
	// Geo describes the geometry columns. It is nil when there are none.
	Geo  *GeoMetadata
	Rows int64
	// FormerNames holds the earlier names of the top-level columns that were renamed.
	FormerNames map[string][]string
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

	// stored is the snapshot's whole schema, with the derived and retired columns.
	stored      *iceberg.Schema
	derived     layout.Derived
	sourceTypes map[int]string
	record      *record
	listing     *listing
}

// arrowSchema is Schema in Arrow, marked so that source.Restore can give back the original types.
func (v *View) arrowSchema() *arrow.Schema {
	return arrow.NewSchema(columns.MapFields(columns.ArrowSchema(v.Schema).Fields(), func(field arrow.Field) arrow.Field {
		if original, ok := v.sourceTypes[columns.FieldID(field)]; ok {
			marks := field.Metadata.ToMap()
			marks[source.TypeKey] = original
			field.Metadata = arrow.MetadataFrom(marks)
		}
		return field
	}), nil)
}
