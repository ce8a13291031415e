// Package describe gathers the facts that STAC gives about a version, from its assets, its table and metadata.yaml.
package describe

import (
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/publish/stac"
)

// Collection gathers what STAC says about a version. Dir is the collection's folder, from the root.
func Collection(root, dir string, view *collection.View) (stac.Collection, error) {
	facts := stac.Collection{ID: view.Collection, Box: Extent(view), Table: Table(view)}
	var code string
	if primary := view.Geo.PrimaryColumn(); primary != nil {
		code = CRSCode(primary.CRS)
	}
	for _, key := range slices.Sorted(maps.Keys(view.Assets)) {
		asset := view.Assets[key]
		described := stac.Asset{Path: key, SHA256: asset.SHA256, Size: asset.Size}
		if asset.InParent(view.Collection, key) {
			described.Path = "../" + key
		}
		if asset.Raster != nil {
			described.CRS, described.Box = CRSCode(asset.Raster.CRS), Corners(asset.Raster.Box)
		} else if asset.Format != "" {
			described.CRS = code
		}
		facts.Assets = append(facts.Assets, described)
	}
	var err error
	if facts.About, err = About(root, dir); err != nil || view.Table == nil {
		return facts, err
	}
	facts.Iceberg, err = Iceberg(root, view)
	return facts, err
}

// CRSCode returns a CRS's code. For longitude and latitude it returns EPSG:4326, which STAC's readers know.
func CRSCode(crs geo.CRS) string {
	if crs.Equal(geo.CRS{}) {
		return "EPSG:4326"
	}
	return crs.Code()
}

// Corners is a box as STAC writes it, or nil for none.
func Corners(box *geo.Box) []float64 {
	if box == nil || box.IsEmpty() {
		return nil
	}
	return []float64{box.XMin, box.YMin, box.XMax, box.YMax}
}

// Extent returns the west, south, east and north of a version's rows and rasters in WGS 84, or
// nil if that is not known. West is above east where it crosses the antimeridian.
func Extent(view *collection.View) []float64 {
	columns := []*geo.Column{view.Geo.PrimaryColumn()}
	for _, asset := range view.Assets {
		columns = append(columns, asset.Raster)
	}
	var all []float64
	for _, column := range columns {
		if column == nil || Corners(column.Box) == nil {
			continue
		}
		b, ok := column.CRS.LonLatBox(*column.Box)
		if sum := b.XMin + b.YMin + b.XMax + b.YMax; !ok || math.IsNaN(sum) || math.IsInf(sum, 0) {
			continue
		}
		if b.XMin < -180 || b.XMax > 180 {
			b.XMin, b.XMax = -180, 180
		}
		box := []float64{b.XMin, max(b.YMin, -90), b.XMax, min(b.YMax, 90)}
		switch {
		case all == nil:
			all = box
		case all[0] > all[2] || box[0] > box[2]:
			all = []float64{-180, min(all[1], box[1]), 180, max(all[3], box[3])}
		default:
			all = []float64{min(all[0], box[0]), min(all[1], box[1]), max(all[2], box[2]), max(all[3], box[3])}
		}
	}
	return all
}

// Table describes the rows. It is nil if they are not known.
func Table(view *collection.View) *stac.Table {
	if view.Schema == nil {
		return nil
	}
	table := &stac.Table{Rows: view.Rows}
	for _, field := range view.Schema.Fields() {
		table.Columns = append(table.Columns, stac.Column{Name: field.Name, Type: typeName(field.Type), Doc: field.Doc, FormerNames: view.FormerNames[field.Name]})
	}
	if primary := view.Geo.PrimaryColumn(); primary != nil {
		table.Geometry, table.GeometryTypes = primary.Name, primary.Types
	}
	return table
}

// typeName spells a type as Portolan does in table:columns.
func typeName(t iceberg.Type) string {
	switch t.(type) {
	case iceberg.Int32Type:
		return "int32"
	case iceberg.Int64Type:
		return "int64"
	case iceberg.Float32Type:
		return "float32"
	case iceberg.Float64Type:
		return "float64"
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return "datetime"
	}
	return change.FormatType(t)
}

// Iceberg says where engines find a version's table, without any secret.
func Iceberg(root string, view *collection.View) (*stac.Iceberg, error) {
	settings, err := collection.CatalogSettings(root)
	if err != nil {
		return nil, err
	}
	described := &stac.Iceberg{
		CatalogType:   lake.CatalogType(settings.Properties()),
		TableID:       strings.Join(view.Table.Identifier(), "."),
		FormatVersion: view.Table.Metadata().Version(),
		SnapshotID:    strconv.FormatInt(view.Version.SnapshotID, 10),
	}
	if view.Snapshot != nil {
		described.SnapshotID = strconv.FormatInt(view.Snapshot.SnapshotID, 10)
	}
	if described.CatalogType == "s3tables" {
		described.CatalogType = "rest"
	}
	// A database's address is left out. A catalog service's address is given without its credentials.
	if uri, err := url.Parse(storage.MaskURI(settings["uri"].Value)); err == nil && uri.Host != "" && described.CatalogType != "sql" {
		described.CatalogURI = (&url.URL{Scheme: uri.Scheme, Host: uri.Host, Path: uri.Path}).String()
	}
	spec := view.Table.Spec()
	for _, field := range spec.Fields() {
		if _, void := field.Transform.(iceberg.VoidTransform); !void {
			described.Partitions = append(described.Partitions, stac.Partition{
				Name: field.Name, Transform: field.Transform.String(), SourceID: field.SourceID(), FieldID: field.FieldID,
			})
		}
	}
	return described, nil
}
