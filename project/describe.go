package project

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"go.yaml.in/yaml/v3"

	"github.com/firn/firn/change"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/publish/stac"
)

// describe gathers what STAC says about a version.
func (p *Project) describe(view *collection.View) (stac.Collection, error) {
	facts := stac.Collection{ID: view.Collection, Box: Extent(view), Table: describeTable(view)}
	var code string
	if primary := view.Geo.PrimaryColumn(); primary != nil {
		code = crsCode(primary.CRS)
	}
	for _, key := range slices.Sorted(maps.Keys(view.Assets)) {
		asset := view.Assets[key]
		described := stac.Asset{Path: key, SHA256: asset.SHA256, Size: asset.Size}
		if asset.Raster != nil {
			described.CRS, described.Box = crsCode(asset.Raster.CRS), corners(asset.Raster.Box)
		} else if asset.Format != "" {
			described.CRS = code
		}
		facts.Assets = append(facts.Assets, described)
	}
	var err error
	if facts.About, err = p.about(view.Collection); err != nil || view.Table == nil {
		return facts, err
	}
	facts.Iceberg, err = p.describeIceberg(view)
	return facts, err
}

// crsCode gives longitude and latitude the code that STAC's readers know.
func crsCode(crs geo.CRS) string {
	if crs.Equal(geo.CRS{}) {
		return "EPSG:4326"
	}
	return crs.Code()
}

func corners(box *geo.Box) []float64 {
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
		if column == nil || corners(column.Box) == nil {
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

func describeTable(view *collection.View) *stac.Table {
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

func (p *Project) describeIceberg(view *collection.View) (*stac.Iceberg, error) {
	settings, err := p.CatalogSettings()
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
	// A database's address is nobody else's business; a service's is given without what logs in to it.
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

// metadata is the part of a .portolan/metadata.yaml that STAC has a place for.
type metadata struct {
	Title, Description, License string
	LicenseURL                  string `yaml:"license_url"`
	Keywords                    []string
	Providers                   []stac.Provider
	Contact                     struct{ Name, Email string }
	Credits                     stac.Credits `yaml:",inline"`
}

func (p *Project) readMetadata(dir string) (m metadata, err error) {
	text, err := os.ReadFile(p.path(dir, metadataFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return m, err
	}
	if err := yaml.Unmarshal(text, &m); err != nil {
		return m, fmt.Errorf("%s: %w", path.Join(dir, metadataFile), err)
	}
	return m, nil
}

// about merges the metadata.yaml files from the root down to a collection. A title and a
// description name only the folder that they are in.
func (p *Project) about(id string) (stac.About, error) {
	var about stac.About
	var host stac.Provider
	for dir := id; ; dir = path.Dir(dir) {
		m, err := p.readMetadata(dir)
		if err != nil {
			return about, err
		}
		about.Credits = about.Credits.Or(m.Credits)
		if dir == id {
			about.Title, about.Description = m.Title, m.Description
		}
		if about.License == "" {
			about.License, about.LicenseURL = m.License, cmp.Or(about.LicenseURL, m.LicenseURL)
		}
		if len(about.Keywords) == 0 {
			about.Keywords = m.Keywords
		}
		if len(about.Providers) == 0 {
			about.Providers = slices.DeleteFunc(m.Providers, func(p stac.Provider) bool { return p.Name == "" })
		}
		if host.Name == "" {
			host = stac.Provider{Name: m.Contact.Name, Email: m.Contact.Email, Roles: []string{"host"}}
		}
		if dir == "." {
			about.Providers = hostLast(about.Providers, host)
			return about, nil
		}
	}
}

// hostLast orders providers as STAC asks. The contact is the host where none is named.
func hostLast(providers []stac.Provider, contact stac.Provider) []stac.Provider {
	i := slices.IndexFunc(providers, func(p stac.Provider) bool { return slices.Contains(p.Roles, "host") })
	if i >= 0 {
		return slices.Concat(providers[:i], providers[i+1:], providers[i:i+1])
	}
	if len(providers) > 0 && contact.Name != "" {
		return append(providers, contact)
	}
	return providers
}
