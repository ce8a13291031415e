package source

import (
	"errors"
	"math"

	"github.com/firn/firn/internal/geo"
)

// Positions are little-endian coordinates as Shapefile and FlatGeobuf keep them: x and y in pairs, z and m apart.
type Positions struct {
	Xy, Z, M   []byte
	Dimensions geo.Type // geo.Z, geo.M, both or neither
}

// Len counts the positions.
func (p *Positions) Len() int { return len(p.Xy) / 16 }

// At returns one position in the plane.
func (p *Positions) At(i int) (x, y float64) {
	return ReadFloat64(p.Xy[16*i:]), ReadFloat64(p.Xy[16*i+8:])
}

// Span is the positions from start up to end.
type Span struct{ Start, End int }

// AppendHeader starts a geometry, with the number of its parts or rings.
func (p *Positions) AppendHeader(dst []byte, kind geo.Type, count int) []byte {
	return LE.AppendUint32(geo.AppendHeader(dst, kind+p.Dimensions), uint32(count))
}

func (p *Positions) appendCoordinates(dst []byte, s Span) []byte {
	if p.Dimensions == 0 {
		return append(dst, p.Xy[16*s.Start:16*s.End]...)
	}
	for i := s.Start; i < s.End; i++ {
		dst = append(dst, p.Xy[16*i:][:16]...)
		if p.Dimensions.HasZ() {
			dst = append(dst, p.Z[8*i:][:8]...)
		}
		if p.Dimensions.HasM() {
			dst = append(dst, p.M[8*i:][:8]...)
		}
	}
	return dst
}

// AppendPoint appends the point at i, or an empty one if there are no positions.
func (p *Positions) AppendPoint(dst []byte, i int) []byte {
	dst = geo.AppendHeader(dst, geo.Point+p.Dimensions)
	if p.Len() > 0 {
		return p.appendCoordinates(dst, Span{i, i + 1})
	}
	for _, present := range []bool{true, true, p.Dimensions.HasZ(), p.Dimensions.HasM()} {
		if present {
			dst = AppendFloat64(dst, math.NaN())
		}
	}
	return dst
}

// AppendMultiPoint appends all the positions as points.
func (p *Positions) AppendMultiPoint(dst []byte) []byte {
	dst = p.AppendHeader(dst, geo.MultiPoint, p.Len())
	for i := range p.Len() {
		dst = p.AppendPoint(dst, i)
	}
	return dst
}

// AppendLine appends a span as a LineString.
func (p *Positions) AppendLine(dst []byte, s Span) []byte {
	return p.AppendCurve(dst, geo.LineString, s)
}

// AppendCurve appends a LineString or a CircularString.
func (p *Positions) AppendCurve(dst []byte, kind geo.Type, s Span) []byte {
	return p.appendCoordinates(p.AppendHeader(dst, kind, s.End-s.Start), s)
}

// AppendMultiLine appends a MultiLineString of the spans.
func (p *Positions) AppendMultiLine(dst []byte, lines []Span) []byte {
	dst = p.AppendHeader(dst, geo.MultiLineString, len(lines))
	for _, line := range lines {
		dst = p.AppendLine(dst, line)
	}
	return dst
}

// AppendPolygon appends a polygon, whose first ring is the outer one.
func (p *Positions) AppendPolygon(dst []byte, rings []Span) []byte {
	dst = p.AppendHeader(dst, geo.Polygon, len(rings))
	for _, ring := range rings {
		dst = p.appendCoordinates(LE.AppendUint32(dst, uint32(ring.End-ring.Start)), ring)
	}
	return dst
}

// AppendTriangle appends a polygon through three of the positions.
func (p *Positions) AppendTriangle(dst []byte, a, b, c int) []byte {
	dst = LE.AppendUint32(p.AppendHeader(dst, geo.Polygon, 1), 4)
	for _, i := range [...]int{a, b, c, a} {
		dst = p.appendCoordinates(dst, Span{i, i + 1})
	}
	return dst
}

// Cut appends the spans between the given boundaries, which are 32-bit indexes, and reports whether those are in order.
func (p *Positions) Cut(spans []Span, boundaries []byte) ([]Span, bool) {
	start := 0
	for ; len(boundaries) >= 4; boundaries = boundaries[4:] {
		end := int(LE.Uint32(boundaries))
		if end < start || end > p.Len() {
			return nil, false
		}
		if end > start {
			spans = append(spans, Span{start, end})
		}
		start = end
	}
	if start < p.Len() {
		spans = append(spans, Span{start, p.Len()})
	}
	return spans, true
}

// ErrShape marks a geometry whose counts and indexes contradict each other.
var ErrShape = errors.New("a geometry's parts do not match its coordinates")
