package geojson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

var geometryNames = [...]string{
	geo.Point: "Point", geo.LineString: "LineString", geo.Polygon: "Polygon", geo.MultiPoint: "MultiPoint",
	geo.MultiLineString: "MultiLineString", geo.MultiPolygon: "MultiPolygon", geo.GeometryCollection: "GeometryCollection",
}

// geometryKind returns the type that GeoJSON calls name, or 0.
func geometryKind(name []byte) geo.Type {
	for kind, known := range geometryNames {
		if len(name) == len(known) && (string(name) == known || bytes.EqualFold(name, []byte(known))) {
			return geo.Type(kind)
		}
	}
	return 0
}

// geoJSONGeometry turns GeoJSON geometries into WKB.
type geoJSONGeometry struct {
	*jsonCursor
	wkb     []byte
	numbers int // in each position of wkb
	longest int // position seen
}

// read returns the geometry at the cursor, valid until the next call. WKB has one dimension for a
// whole geometry, so it is read again if a position turns out longer than expected.
func (g *geoJSONGeometry) read() []byte {
	start := g.at
	g.numbers = max(g.numbers, 2)
	for {
		g.wkb, g.longest = g.wkb[:0], 2
		if g.geometry(); g.longest == g.numbers || g.err != nil {
			return g.wkb
		}
		g.at, g.numbers = start, g.longest
	}
}

func (g *geoJSONGeometry) geometry() {
	var kind geo.Type
	var coordinates, geometries int // where they are, if they came before the type
	done := false
	for more := g.enter('{'); more; more = g.next('}') {
		switch string(g.key()) {
		case "type":
			name := g.str()
			if kind = geometryKind(name); kind == 0 {
				g.fail(fmt.Errorf("%s is not a GeoJSON geometry type; convert it to points, lines or polygons", source.Excerpt(name)))
			}
		case "coordinates":
			if done || coordinates != 0 {
				g.fail(errors.New(`a geometry has two "coordinates" members; remove one`))
			} else if done = kind != 0 && kind != geo.GeometryCollection; done {
				g.shape(kind)
			} else {
				coordinates = g.at
				g.skipCoordinates()
			}
		case "geometries":
			geometries = g.at
			g.skip()
		default:
			g.skip()
		}
	}
	if done || g.err != nil {
		return
	}
	end, content := g.at, coordinates
	if kind == geo.GeometryCollection {
		content = geometries
	}
	if kind == 0 || content == 0 {
		g.fail(errors.New(`a geometry needs a "type" and its "coordinates" or "geometries"; write null for no geometry`))
		return
	}
	g.at = content
	if g.shape(kind); g.err == nil {
		g.at = end
	}
}

func (g *geoJSONGeometry) shape(kind geo.Type) {
	g.wkb = geo.AppendHeader(g.wkb, kind+[...]geo.Type{2: 0, 3: geo.Z, 4: geo.Z + geo.M}[g.numbers])
	switch kind {
	case geo.Point:
		g.position(true)
	case geo.LineString:
		g.line()
	case geo.Polygon:
		g.each(g.line)
	case geo.GeometryCollection:
		g.each(g.geometry)
	default:
		g.each(func() { g.shape(kind - geo.MultiPoint + geo.Point) })
	}
}

func (g *geoJSONGeometry) line() { g.each(func() { g.position(false) }) }

// each writes the number of elements in an array, and reads them with element.
func (g *geoJSONGeometry) each(element func()) {
	at, count := len(g.wkb), uint32(0)
	g.wkb = append(g.wkb, 0, 0, 0, 0)
	for more := g.enter('['); more; more = g.next(']') {
		element()
		count++
	}
	binary.LittleEndian.PutUint32(g.wkb[at:], count)
}

// position writes NaN for the numbers that a position lacks.
func (g *geoJSONGeometry) position(mayBeEmpty bool) {
	n := 0
	for more := g.enter('['); more; more = g.next(']') {
		value := math.NaN()
		if g.peek(); g.isNumber() {
			value = g.number.Float()
		} else if n < 2 || !g.accept("null") && !g.accept("NaN") {
			g.unexpected("a coordinate")
		}
		if n++; n <= g.numbers {
			g.wkb = binary.LittleEndian.AppendUint64(g.wkb, math.Float64bits(value))
		}
	}
	if n > 4 || n == 1 || n == 0 && !mayBeEmpty {
		g.fail(fmt.Errorf("a position has %d numbers; it takes x, y, and optionally a height and a measure", n))
		return
	}
	for g.longest = max(g.longest, n); n < g.numbers; n++ {
		g.wkb = binary.LittleEndian.AppendUint64(g.wkb, math.Float64bits(math.NaN()))
	}
}
