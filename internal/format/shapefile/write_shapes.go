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
	extent  sink.Extent
	z, m    interval
	empties int64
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
	t.empties += other.empties
}

func shapeType(t geo.Type, measured bool) uint32 {
	switch {
	case t.HasZ():
		return shapeTypes[t.Kind()] + 10
	case t.HasM() || measured:
		return shapeTypes[t.Kind()] + 20
	}
	return shapeTypes[t.Kind()]
}

// commonType returns the one type of all the shapes, which is that of a null shape if there are no others.
func (t *shapeTotals) commonType(measured bool) (code uint32, err error) {
	var names []string
	mixed := false
	for _, found := range t.extent.Types {
		own := shapeType(found, measured)
		names, mixed, code = append(names, found.String()), mixed || code != shpNull && own != code, own
	}
	if slices.Sort(names); mixed {
		return 0, sink.Refuse("a Shapefile holds one kind of geometry, and these rows have %s; pick some with --where, or write GeoPackage", strings.Join(names, ", "))
	}
	return code, nil
}

// shapeEncoder is the reverse of [shpDecoder].
type shapeEncoder struct {
	shapeTotals
	// keepWinding leaves rings as they are, which is how they were read.
	keepWinding bool
	// measured means that some shapes have M, so that those without get its type too.
	measured bool

	parsed sink.Geometry
	shpDecoder
}

// append appends the content of a shape's record.
func (e *shapeEncoder) append(dst, wkb []byte) ([]byte, error) {
	if wkb == nil {
		return source.LE.AppendUint32(dst, shpNull), nil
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
		return source.LE.AppendUint32(dst, shpNull), nil
	case shape.Type.Kind() == geo.GeometryCollection:
		return nil, sink.Refuse("a Shapefile cannot hold a GeometryCollection; write GeoPackage")
	}
	kind, code := shapeTypes[shape.Type.Kind()], shapeType(shape.Type, e.measured)
	dst = source.LE.AppendUint32(dst, code)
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
	if code == shpPoint+20 && !shape.Type.HasM() {
		dst = source.AppendFloat64(dst, noMeasure)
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
