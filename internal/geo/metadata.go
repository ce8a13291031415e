package geo

import (
	"encoding/json"
	"slices"
	"strings"
)

// Column describes a column of WKB geometries.
type Column struct {
	Name string `json:"name"`
	CRS  CRS    `json:"crs"`
	// Edges is empty for planar edges, else "spherical" or the name of a geodesic algorithm.
	Edges string `json:"edges,omitempty"`
	// Epoch is the decimal year at which coordinates in a dynamic CRS hold.
	Epoch *float64 `json:"epoch,omitempty"`
	// Types lists the geometry types by their GeoParquet names. It is empty when they are not known.
	Types []string `json:"types,omitempty"`
	Box   *Box     `json:"bbox,omitempty"`
	// Covering names a struct column with each row's xmin, ymin, xmax and ymax.
	Covering string `json:"covering,omitempty"`
}

// IsSpherical reports whether edges follow the earth's surface instead of the plane.
func (c *Column) IsSpherical() bool { return c.Edges != "" && c.Edges != "planar" }

// Metadata describes the geometry columns of a table.
type Metadata struct {
	Primary string   `json:"primary"`
	Columns []Column `json:"columns"`
}

// Column returns the geometry column of that name, or nil. The receiver may be nil.
func (m *Metadata) Column(name string) *Column {
	if m == nil {
		return nil
	}
	for i := range m.Columns {
		if m.Columns[i].Name == name {
			return &m.Columns[i]
		}
	}
	return nil
}

// PrimaryColumn returns the column that layout and queries use, or nil. The receiver may be nil.
func (m *Metadata) PrimaryColumn() *Column {
	if m == nil {
		return nil
	}
	return m.Column(m.Primary)
}

// GeoParquet returns the value of a GeoParquet 1.1 file's "geo" key.
func (m *Metadata) GeoParquet() ([]byte, error) { return m.geoParquet(false) }

// GeoParquetAsStored is GeoParquet that names the algorithm of geodesic edges, as only version 2 allows.
func (m *Metadata) GeoParquetAsStored() ([]byte, error) { return m.geoParquet(true) }

func (m *Metadata) geoParquet(namesEdges bool) ([]byte, error) {
	columns := map[string]any{}
	for _, c := range m.Columns {
		column := c.geoParquet()
		if columns[c.Name] = column; namesEdges && c.IsSpherical() {
			column["edges"] = c.Edges
		}
	}
	return json.Marshal(map[string]any{"version": "1.1.0", "primary_column": m.Primary, "columns": columns})
}

func (c *Column) geoParquet() map[string]any {
	// GeoParquet 1.1 has no names for measured types, and an empty list means "any".
	types := []string{}
	if !slices.ContainsFunc(c.Types, func(name string) bool { return strings.HasSuffix(name, "M") }) {
		types = append(types, c.Types...)
	}
	out := map[string]any{"encoding": "WKB", "geometry_types": types}
	if c.CRS != (CRS{}) {
		out["crs"] = c.CRS
	}
	if c.IsSpherical() {
		out["edges"] = "spherical"
	}
	if c.Epoch != nil {
		out["epoch"] = *c.Epoch
	}
	if c.Box != nil && !c.Box.IsEmpty() {
		out["bbox"] = c.Box
	}
	if c.Covering != "" {
		paths := map[string][]string{}
		for _, side := range []string{"xmin", "ymin", "xmax", "ymax"} {
			paths[side] = []string{c.Covering, side}
		}
		out["covering"] = map[string]any{"bbox": paths}
	}
	return out
}
