package sink

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// Geometry is a WKB geometry taken apart as Shapefile and FlatGeobuf keep one. It reuses its memory.
type Geometry struct {
	Type geo.Type
	source.Positions
	// Parts are the rings of a polygon, or the lines of a LineString or MultiLineString.
	Parts []source.Span
	// Members are those of a MultiPolygon or GeometryCollection, which has no positions of its own.
	Members []Geometry

	iso []byte
}

// Parse replaces g with a WKB geometry.
func (g *Geometry) Parse(wkb []byte) (err error) {
	if g.iso, err = geo.ToISO(g.iso[:0], wkb); err == nil {
		_, err = g.parse(g.iso)
	}
	return err
}

var errMixedDimensions = Refuse("only some parts of a geometry have Z or M; write GeoPackage or GeoParquet")

// parse reads the start of valid little-endian WKB, and returns the rest.
func (g *Geometry) parse(wkb []byte) (_ []byte, err error) {
	g.Type, wkb = geo.Type(source.LE.Uint32(wkb[1:])), wkb[5:]
	g.Xy, g.Z, g.M, g.Parts, g.Members = g.Xy[:0], g.Z[:0], g.M[:0], g.Parts[:0], g.Members[:0]
	kind := g.Type.Kind()
	switch g.Dimensions = g.Type - kind; kind {
	case geo.Point:
		if wkb = g.positions(wkb, 1); math.IsNaN(source.ReadFloat64(g.Xy)) {
			g.Xy, g.Z, g.M = g.Xy[:0], g.Z[:0], g.M[:0]
		}
		return wkb, nil
	case geo.LineString:
		return g.part(wkb), nil
	}
	count, wkb := int(source.LE.Uint32(wkb)), wkb[4:]
	for i := 0; i < count && err == nil; i++ {
		switch {
		case kind == geo.Polygon:
			wkb = g.part(wkb)
		case kind != geo.GeometryCollection && geo.Type(source.LE.Uint32(wkb[1:])) != g.Type-3:
			err = errMixedDimensions
		case kind == geo.MultiPoint:
			wkb = g.positions(wkb[5:], 1)
		case kind == geo.MultiLineString:
			wkb = g.part(wkb[5:])
		default:
			g.Members = slices.Grow(g.Members, 1)[:i+1]
			wkb, err = g.Members[i].parse(wkb)
		}
	}
	return wkb, err
}

func (g *Geometry) part(wkb []byte) []byte {
	start := g.Len()
	wkb = g.positions(wkb[4:], int(source.LE.Uint32(wkb)))
	g.Parts = append(g.Parts, source.Span{Start: start, End: g.Len()})
	return wkb
}

func (g *Geometry) positions(wkb []byte, count int) []byte {
	if g.Dimensions == 0 {
		g.Xy = append(g.Xy, wkb[:16*count]...)
		return wkb[16*count:]
	}
	for range count {
		if g.Xy, wkb = append(g.Xy, wkb[:16]...), wkb[16:]; g.Type.HasZ() {
			g.Z, wkb = append(g.Z, wkb[:8]...), wkb[8:]
		}
		if g.Type.HasM() {
			g.M, wkb = append(g.M, wkb[:8]...), wkb[8:]
		}
	}
	return wkb
}

// Extent sums up some geometries. The zero value has seen none.
type Extent struct {
	Types []geo.Type
	box   *geo.Box
}

// Add notes a geometry.
func (e *Extent) Add(shape geo.Shape) {
	if !slices.Contains(e.Types, shape.Type) {
		e.Types = append(e.Types, shape.Type)
	}
	if e.box == nil {
		e.box = new(geo.EmptyBox())
	}
	*e.box = e.box.Union(shape.Box)
}

// Merge notes the geometries that another has seen.
func (e *Extent) Merge(other Extent) {
	for _, t := range other.Types {
		e.Add(geo.Shape{Type: t, Box: other.Box()})
	}
}

// Box holds all the geometries.
func (e *Extent) Box() geo.Box {
	if e.box == nil {
		return geo.EmptyBox()
	}
	return *e.box
}

// Kind is the one that all the geometries have, or else 0.
func (e *Extent) Kind() geo.Type {
	if len(e.Types) == 0 || slices.ContainsFunc(e.Types, func(t geo.Type) bool { return t.Kind() != e.Types[0].Kind() }) {
		return 0
	}
	return e.Types[0].Kind()
}

// Have reports whether some and whether all of the types pass a test, such as [geo.Type.HasZ].
func (e *Extent) Have(test func(geo.Type) bool) (some, all bool) {
	some = slices.ContainsFunc(e.Types, test)
	return some, some && !slices.ContainsFunc(e.Types, func(t geo.Type) bool { return !test(t) })
}

// Geometries returns a reader of each row's WKB: that of the primary column, or else of the
// stand-in if it has the same CRS. It gives nil for a row that has neither.
func (s Shape) Geometries(batch arrow.RecordBatch) func(row int) []byte {
	var found []*array.Binary
	for i := range s.Fields {
		if s.isFeatureGeometry(i) {
			found = append(found, batch.Column(i).(*array.Binary))
		}
	}
	return func(row int) []byte {
		for _, values := range found {
			if values.IsValid(row) {
				return values.Value(row)
			}
		}
		return nil
	}
}

func (s Shape) isFeatureGeometry(i int) bool {
	column := s.Geo.Column(s.Fields[i].Name)
	return column != nil && (column.Name == s.Geo.Primary || column.Name == s.StandIn && column.CRS.Equal(s.Geo.PrimaryColumn().CRS))
}

// PlanarNotices says what a format loses of a column if its edges are straight and its CRS has no epoch.
func PlanarNotices(format string, column *geo.Column, keepsEpoch bool) (notices []string) {
	if column != nil && column.IsSpherical() {
		notices = append(notices, format+" cannot say that edges follow the earth's surface, so other programs will draw them straight")
	}
	if column != nil && column.Epoch != nil && !keepsEpoch {
		notices = append(notices, format+" has no room for the epoch of the coordinates; GeoPackage and GeoParquet keep it")
	}
	return notices
}

// AppendCurveKey appends bytes that sort boxes along a Hilbert curve, with the empty ones last.
func AppendCurveKey(dst []byte, box geo.Box, crs geo.CRS) []byte {
	if box.IsEmpty() {
		return source.BE.AppendUint64(dst, math.MaxUint64)
	}
	x, y := box.Middle()
	if crs.IsGeographic() {
		return source.BE.AppendUint64(dst, geo.CurveLonLat(max(-180, min(x, 180)), max(-90, min(y, 90))))
	}
	return source.BE.AppendUint64(dst, geo.CurvePlane(x, y))
}
