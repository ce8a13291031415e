package follow

import (
	"math"

	"github.com/firn/firn/internal/format/geojson"
	"github.com/firn/firn/internal/format/shapefile"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// esriShape turns Esri's JSON geometries into WKB, reusing its memory. They follow the rules of a Shapefile.
type esriShape struct {
	source.Positions
	parts []source.Span
}

// read adds the geometry at the cursor. An empty one is a null, as in a Shapefile.
func (s *esriShape) read(c *geojson.Cursor, shapes *source.Cells) {
	s.Xy, s.Z, s.M, s.parts = s.Xy[:0], s.Z[:0], s.M[:0], s.parts[:0]
	kind, nan := geo.Point, math.NaN()
	x, y, z, m := nan, nan, nan, nan
	for name := range c.Members() {
		switch string(name) {
		case "x":
			x = coordinate(c)
		case "y":
			y = coordinate(c)
		case "z":
			z = coordinate(c)
		case "m":
			m = coordinate(c)
		case "points":
			kind = geo.MultiPoint
			s.readPart(c)
		case "paths", "rings":
			if kind = geo.LineString; string(name) == "rings" {
				kind = geo.Polygon
			}
			for range c.Elements() {
				s.readPart(c)
			}
		case "spatialReference", "hasZ", "hasM":
			c.Raw()
		default:
			c.Fail(misfit("a geometry has the member %s, which is not one of points, lines or polygons", source.Excerpt(name)))
		}
	}
	if kind == geo.Point && !math.IsNaN(x+y) {
		s.add(x, y, z, m)
	}
	var err error
	switch {
	case s.Len() == 0:
		shapes.Null()
		return
	case kind == geo.Point:
		shapes.Data = s.AppendPoint(shapes.Data, 0)
	case kind == geo.MultiPoint:
		shapes.Data = s.AppendMultiPoint(shapes.Data)
	case kind == geo.Polygon:
		shapes.Data, err = shapefile.AppendRings(shapes.Data, s.Positions, s.parts)
	case len(s.parts) == 1:
		shapes.Data = s.AppendLine(shapes.Data, s.parts[0])
	default:
		shapes.Data = s.AppendMultiLine(shapes.Data, s.parts)
	}
	if shapes.End(); err != nil {
		c.Fail(err)
	}
}

// coordinate is NaN where ArcGIS writes null or "NaN".
func coordinate(c *geojson.Cursor) float64 {
	value, ok := c.Float()
	if ok {
		return value
	}
	if text := c.Text(); string(text) != "null" && string(text) != "NaN" {
		c.Fail(misfit("a geometry has %s for a coordinate", source.Excerpt(text)))
	}
	return math.NaN()
}

func (s *esriShape) readPart(c *geojson.Cursor) {
	start, nan := s.Len(), math.NaN()
	for range c.Elements() {
		position := [4]float64{nan, nan, nan, nan}
		for i := range c.Elements() {
			position[min(i, 3)] = coordinate(c)
		}
		if math.IsNaN(position[0] + position[1]) {
			c.Fail(misfit("a geometry has a position without an x and a y"))
		}
		if !s.Dimensions.HasZ() {
			position[3] = position[2]
		}
		s.add(position[0], position[1], position[2], position[3])
	}
	if s.Len() > start {
		s.parts = append(s.parts, source.Span{Start: start, End: s.Len()})
	}
}

func (s *esriShape) add(x, y, z, m float64) {
	s.Xy = source.AppendFloat64(source.AppendFloat64(s.Xy, x), y)
	if s.Dimensions != 0 {
		s.Z, s.M = source.AppendFloat64(s.Z, z), source.AppendFloat64(s.M, m)
	}
}
