package shapefile

import (
	"math"
	"slices"
	"strings"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// noMeasure is below -1e38, and so means that a point has no M.
const noMeasure = -math.MaxFloat64

var shapeTypes = map[geo.Type]uint32{
	geo.Point: shpPoint, geo.MultiPoint: shpMultiPoint, geo.LineString: shpLine, geo.MultiLineString: shpLine,
	geo.Polygon: shpPolygon, geo.MultiPolygon: shpPolygon,
}

// shapeTotals is what the header must say of some shapes.
type shapeTotals struct {
	extent sink.Extent
	z, m   interval
	// bytes counts the shapes without their types. Flat counts those with neither Z nor M.
	bytes, flat, empties int64
}

// interval is the range of some heights or measures.
type interval struct {
	low, high float64
	seen      bool
}

func (r *interval) add(other interval) {
	if !r.seen {
		*r = other
	} else if other.seen {
		r.low, r.high = min(r.low, other.low), max(r.high, other.high)
	}
}

func intervalOf(numbers []byte) (r interval) {
	for number := range slices.Chunk(numbers, 8) {
		if value := source.ReadFloat64(number); value > -1e38 {
			r.add(interval{value, value, true})
		}
	}
	return r
}

func (t *shapeTotals) merge(other shapeTotals) {
	t.extent.Merge(other.extent)
	t.z.add(other.z)
	t.m.add(other.m)
	t.bytes, t.flat, t.empties = t.bytes+other.bytes, t.flat+other.flat, t.empties+other.empties
}

// shapeType returns the one type that holds all the shapes.
func (t *shapeTotals) shapeType() (code uint32, err error) {
	var names []string
	for _, found := range t.extent.Types {
		names = append(names, found.String())
	}
	slices.Sort(names)
	someZ, allZ := t.extent.Have(geo.Type.HasZ)
	for _, found := range t.extent.Types {
		if code = shapeTypes[found.Kind()]; code != shapeTypes[t.extent.Types[0].Kind()] || someZ != allZ {
			return 0, sink.Refuse("a Shapefile holds one kind of geometry, and these rows have %s; pick some with --where, or write GeoPackage", strings.Join(names, ", "))
		}
	}
	if someM, _ := t.extent.Have(geo.Type.HasM); allZ {
		code += 10
	} else if someM {
		code += 20
	}
	return code, nil
}

// shapeEncoder is the reverse of [shpDecoder].
type shapeEncoder struct {
	shapeTotals
	// keepWinding leaves rings as they are, which is how they were read.
	keepWinding bool

	parsed sink.Geometry
	shpDecoder
}

// append appends what follows a shape's type, which is nothing for a null shape.
func (e *shapeEncoder) append(dst, wkb []byte) ([]byte, error) {
	if wkb == nil {
		return dst, nil
	}
	shape, err := geo.Measure(wkb, false)
	if err == nil {
		err = e.parsed.Parse(wkb)
	}
	switch {
	case err != nil:
		return nil, err
	case shape.Box.IsEmpty():
		e.empties++
		return dst, nil
	case shape.Type.Kind() == geo.GeometryCollection:
		return nil, sink.Refuse("a Shapefile cannot hold a GeometryCollection; write GeoPackage")
	}
	start, kind := len(dst), shapeTypes[shape.Type.Kind()]
	e.Xy, e.Z, e.M, e.parts = e.Xy[:0], e.Z[:0], e.M[:0], e.parts[:0]
	e.collect(&e.parsed)
	if kind != shpPoint {
		dst = appendNumbers(dst, shape.Box.XMin, shape.Box.YMin, shape.Box.XMax, shape.Box.YMax)
		if kind != shpMultiPoint {
			dst = source.LE.AppendUint32(dst, uint32(len(e.parts)))
		}
		dst = source.LE.AppendUint32(dst, uint32(e.Len()))
		for _, part := range e.parts {
			dst = source.LE.AppendUint32(dst, uint32(part.Start))
		}
	}
	dst = appendOrdinates(appendOrdinates(append(dst, e.Xy...), e.Z, &e.z, kind), e.M, &e.m, kind)
	if e.bytes += int64(len(dst) - start); e.parsed.Dimensions == 0 {
		e.flat++
	}
	e.extent.Add(shape)
	return dst, nil
}

func appendNumbers(dst []byte, numbers ...float64) []byte {
	for _, number := range numbers {
		dst = source.AppendFloat64(dst, number)
	}
	return dst
}

func appendOrdinates(dst, numbers []byte, total *interval, kind uint32) []byte {
	own := intervalOf(numbers)
	if total.add(own); len(numbers) > 0 && kind != shpPoint {
		dst = appendNumbers(dst, own.low, own.high)
	}
	return append(dst, numbers...)
}

// collect adds the positions of a geometry, without its empty parts. Outer rings run clockwise, and holes the other way.
func (e *shapeEncoder) collect(g *sink.Geometry) {
	for i := range g.Members {
		e.collect(&g.Members[i])
	}
	if kind := g.Type.Kind(); kind == geo.Point || kind == geo.MultiPoint {
		for i := range g.Len() {
			if x, _ := g.At(i); !math.IsNaN(x) {
				e.take(g, source.Span{Start: i, End: i + 1})
			}
		}
	}
	for i, part := range g.Parts {
		if part.Start == part.End {
			continue
		}
		added := e.take(g, part)
		e.parts = append(e.parts, added)
		if g.Type.Kind() != geo.Polygon || e.keepWinding {
			continue
		}
		if area := e.measure(added).area; area != 0 && area > 0 != (i == 0) {
			reverseEnd(e.Xy, 16, added)
			reverseEnd(e.Z, 8, added)
			reverseEnd(e.M, 8, added)
		}
	}
}

func (e *shapeEncoder) take(g *sink.Geometry, span source.Span) source.Span {
	start := e.Len()
	if e.Xy = append(e.Xy, g.Xy[16*span.Start:16*span.End]...); g.Type.HasZ() {
		e.Z = append(e.Z, g.Z[8*span.Start:8*span.End]...)
	}
	if g.Type.HasM() {
		e.M = append(e.M, g.M[8*span.Start:8*span.End]...)
	}
	return source.Span{Start: start, End: e.Len()}
}

// reverseEnd reverses the order of the last items, which have a size in bytes, if there are any.
func reverseEnd(items []byte, size int, last source.Span) {
	for i, j := last.Start*size, len(items)-size; i < j; i, j = i+size, j-size {
		for k := 0; k < size; k += 8 {
			a, b := (*[8]byte)(items[i+k:]), (*[8]byte)(items[j+k:])
			*a, *b = *b, *a
		}
	}
}
