package layout

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

// Summary describes some rows.
type Summary struct {
	Rows int64
	// Extents has an entry for each geometry column, by its name.
	Extents map[string]*Extent
}

// Extent describes the geometries of one column.
type Extent struct {
	Box   geo.Box
	types map[geo.Type]bool
}

// Types lists the GeoParquet names of the geometry types, sorted.
func (e *Extent) Types() []string {
	var names []string
	for _, t := range slices.Sorted(maps.Keys(e.types)) {
		names = append(names, t.String())
	}
	return names
}

// NewSummary describes no rows.
func (s *Sorter) NewSummary() Summary {
	summary := Summary{Extents: map[string]*Extent{}}
	for _, column := range s.geometries {
		summary.Extents[column.Name] = &Extent{Box: geo.EmptyBox(), types: map[geo.Type]bool{}}
	}
	return summary
}

// Measure checks and describes rows as [Sorter.Add] does, and keeps none.
func (s *Sorter) Measure(batch arrow.RecordBatch) (Summary, error) {
	p := s.packers.Get().(*packer)
	defer s.packers.Put(p)
	found := s.NewSummary()
	p.measured = everyRow(p.measured, batch)
	err := s.locate(batch, p.measured, nil, &found)
	return found, err
}

// Merge adds other rows to the summary.
func (s *Summary) Merge(other Summary) {
	s.Rows += other.Rows
	for name, extent := range other.Extents {
		s.Extents[name].Box = s.Extents[name].Box.Union(extent.Box)
		maps.Copy(s.Extents[name].types, extent.types)
	}
}

type geometryColumn struct {
	geo.Column
	index    int
	degrees  bool
	isLonLat bool          // of WGS 84
	toLonLat geo.Transform // nil when the CRS cannot be put on earth
}

func geometryColumns(schema *arrow.Schema, meta *geo.Metadata) []geometryColumn {
	if meta == nil {
		return nil
	}
	var found []geometryColumn
	for _, column := range meta.Columns {
		toLonLat, _ := column.CRS.ToLonLat()
		at := len(found)
		if column.Name == meta.Primary {
			at = 0
		}
		found = slices.Insert(found, at, geometryColumn{column, schema.FieldIndices(column.Name)[0], column.CRS.IsGeographic(), column.CRS.Equal(geo.CRS{}), toLonLat})
	}
	return found
}

// GeometryIDs returns the field ids of the geometry columns.
func (s *Sorter) GeometryIDs() (ids []int) {
	for _, column := range s.geometries {
		ids = append(ids, columns.FieldID(s.schema.Field(column.index)))
	}
	return ids
}

// earth is where coordinates in degrees may lie. Longitudes may run on to 360, and real data
// overshoots the poles by rounding.
var earth = geo.Box{XMin: -360.001, YMin: -90.001, XMax: 360.001, YMax: 90.001}

// locate gives each entry its position on the curve, notes its box by its row, and sums the rows up.
// It goes on past a bad geometry, and returns the first. Without boxes it only sums up.
func (s *Sorter) locate(batch arrow.RecordBatch, entries []entry, boxes []geo.Box, found *Summary) (first error) {
	found.Rows = int64(len(entries))
	for i := range entries {
		entries[i].position = nowhere
	}
	for c, column := range s.geometries {
		values, extent := batch.Column(column.index).(*array.Binary), found.Extents[column.Name]
		spherical, lastType := column.IsSpherical(), geo.Type(0)
		for i, e := range entries {
			if values.IsNull(int(e.row)) {
				continue
			}
			wkb := values.Value(int(e.row))
			shape, err := geo.Measure(wkb, spherical)
			if err == nil && column.degrees && !earth.Contains(shape.Box) {
				err = offEarth(shape.Box, column.CRS)
			}
			if err != nil {
				if first == nil {
					first = fmt.Errorf("column %q: %w", column.Name, err)
				}
				continue
			}
			if shape.Type != lastType {
				extent.types[shape.Type], lastType = true, shape.Type
			}
			if !extent.Box.Contains(shape.Box) {
				extent.Box = extent.Box.Union(shape.Box)
			}
			if c == 0 && boxes != nil && !shape.Box.IsEmpty() {
				entries[i].position, boxes[e.row] = column.position(shape, wkb), shape.Box
			}
		}
	}
	return first
}

// position returns a point on the curve in the geohash cell of the geometry's centroid. If the whole geometry lies in
// one cell, it uses the middle of the box, which is cheaper.
func (c *geometryColumn) position(shape geo.Shape, wkb []byte) uint64 {
	if c.isLonLat && geo.InOneCell(shape.Box) && math.Abs(shape.Box.XMin) < 180 {
		return geo.CurveLonLat(shape.Box.Middle())
	}
	x, y := shape.Centroid(wkb, c.IsSpherical())
	curve := geo.CurvePlane
	if c.toLonLat != nil {
		x, y = c.toLonLat(x, y)
		curve = geo.CurveLonLat
	}
	if x != x || y != y { // NaN
		return nowhere
	}
	return curve(x, y)
}

func offEarth(box geo.Box, crs geo.CRS) error {
	x, y := box.XMax, box.YMax
	if box.XMin < earth.XMin || box.YMin < earth.YMin {
		x, y = box.XMin, box.YMin
	}
	return fmt.Errorf("(%.10g, %.10g) is not a longitude and latitude, but the file is read as %s. "+
		"If its coordinates are projected, name their CRS with --crs, as in --crs EPSG:3857; otherwise correct them", x, y, crs)
}
