package geo

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Shape is what laying out a row needs to know of its geometry.
type Shape struct {
	Type  Type
	Empty bool
	Box   Box
	// X and Y are the centroid of the parts with the most dimensions, as GEOS computes it.
	// A spherical shape that spans all longitudes has the mean direction of its vertices instead.
	X, Y float64
}

// Measure validates a WKB geometry and describes it, without allocating.
// With spherical edges, the box also covers the arcs and any enclosed pole,
// and spans all longitudes if the shape crosses the antimeridian.
func Measure(wkb []byte, spherical bool) (Shape, error) {
	code, x, y := peek(wkb)
	s := scanner{spherical: spherical, weigh: byArea}
	switch code {
	case Point:
		return Shape{Type: Point, Box: Box{x, y, x, y}, X: x, Y: y}, nil
	case LineString, MultiLineString:
		s.weigh = byLength
	}
	t, err := s.scan(wkb)
	if err != nil {
		return Shape{}, err
	}
	shape := Shape{Type: t, Empty: s.box.IsEmpty(), Box: s.box}
	if shape.Empty || t.Kind() == Point {
		if !shape.Empty {
			shape.X, shape.Y = s.box.XMin, s.box.YMin
		}
		return shape, nil
	}
	if spherical && s.box.XMax-s.box.XMin >= 360 {
		shape.X, shape.Y = meanDirection(wkb)
		return shape, nil
	}
	// Most shapes have an area, so lengths and their square roots wait for a second pass.
	for s.mass.weight == 0 && s.weigh < byVertex {
		s = scanner{weigh: s.weigh + 1}
		_, _ = s.scan(wkb) // validated above
	}
	shape.X, shape.Y = s.mass.x/s.mass.weight, s.mass.y/s.mass.weight
	if !isFinite(shape.X + shape.Y) { // the sums overflowed
		shape.X, shape.Y = shape.Box.XMin/2+shape.Box.XMax/2, shape.Box.YMin/2+shape.Box.YMax/2
	}
	return shape, nil
}

// Bounds returns the box that Measure would, faster.
func Bounds(wkb []byte, spherical bool) (Box, error) {
	if code, x, y := peek(wkb); code == Point {
		return Box{x, y, x, y}, nil
	}
	s := scanner{spherical: spherical}
	_, err := s.scan(wkb)
	return s.box, err
}

// peek returns the type of a flat little-endian geometry, and otherwise 0. It reports a point, with
// its coordinates, only if that is whole and finite.
func peek(wkb []byte) (t Type, x, y float64) {
	const pointBytes = 21
	if len(wkb) < pointBytes || wkb[0] != 1 || binary.LittleEndian.Uint32(wkb[1:]) > uint32(GeometryCollection) {
		return 0, 0, 0
	}
	if t = Type(wkb[1]); t == Point {
		if x, y = (run{data: wkb[5:]}).xy(0); len(wkb) != pointBytes || !isFinite(x) || !isFinite(y) {
			return 0, 0, 0
		}
	}
	return t, x, y
}

func isFinite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

// weighing says what a scan takes the centre of.
type weighing uint8

const (
	byArea weighing = iota + 1
	byLength
	byVertex
)

// mass is a weighted sum of positions.
type mass struct{ x, y, weight float64 }

func (m *mass) add(x, y, weight float64) {
	m.x += x * weight
	m.y += y * weight
	m.weight += weight
}

type scanner struct {
	cursor
	spherical bool
	weigh     weighing
	box       Box
	mass      mass
}

func (s *scanner) scan(wkb []byte) (Type, error) {
	s.rest, s.box = wkb, EmptyBox()
	t := s.geometry(0, 0)
	return t, s.finish()
}

func (s *scanner) geometry(parent Type, depth int) Type {
	t := s.header(parent, depth)
	switch t.Kind() {
	case Point:
		if r := s.positions(t); !r.isEmptyPoint() {
			s.path(r, false)
		}
	case LineString:
		s.path(s.positions(t), false)
	case Polygon:
		for i := range s.parts() {
			r := s.positions(t)
			s.path(r, i == 0)
			if s.weigh == byArea && len(r.data) > 0 {
				s.mass.addRing(r, i == 0)
			}
		}
	default:
		for n := s.parts(); n > 0 && s.err == nil; n-- {
			s.geometry(t, depth+1)
		}
	}
	return t
}

func (s *scanner) path(r run, isShell bool) {
	if len(r.data) == 0 {
		return
	}
	own := r.bounds()
	if !isFinite(own.XMin) || !isFinite(own.YMin) || !isFinite(own.XMax) || !isFinite(own.YMax) {
		s.fail(errNotFinite)
		return
	}
	box := s.box.with(own.XMin, own.YMin).with(own.XMax, own.YMax)
	if s.spherical {
		box = coverArcs(box, r, isShell)
	}
	s.box = box
	switch s.weigh {
	case byLength:
		s.mass.addSegments(r)
	case byVertex:
		x, y := r.xy(0) // the path has no length
		s.mass.add(x, y, 1)
	}
}

// bounds compares coordinates as integers, which takes no branch: along an outline, whether the
// next vertex is a new extreme cannot be predicted. NaN sorts beyond the infinities.
func (r run) bounds() Box {
	// Flipping all but the sign of a negative number makes its bits sort as it does, and back.
	flip := func(bits int64) int64 { return bits ^ int64(uint64(bits>>63)>>1) }
	var xMin, yMin, xMax, yMax int64 = math.MaxInt64, math.MaxInt64, math.MinInt64, math.MinInt64
	for rest, stride, swap := r.data, r.stride, r.bigEndian; len(rest) >= 16; rest = rest[stride:] {
		a, b := binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])
		if swap {
			a, b = bits.ReverseBytes64(a), bits.ReverseBytes64(b)
		}
		x, y := flip(int64(a)), flip(int64(b))
		xMin, yMin, xMax, yMax = min(xMin, x), min(yMin, y), max(xMax, x), max(yMax, y)
	}
	number := func(key int64) float64 { return math.Float64frombits(uint64(flip(key))) }
	return Box{number(xMin), number(yMin), number(xMax), number(yMax)}
}

// addRing sums a fan of triangles from the first vertex, which keeps precision far from the origin.
func (m *mass) addRing(r run, isShell bool) {
	x0, y0 := r.xy(0)
	var px, py, sumX, sumY, area float64
	for i := r.stride; i < len(r.data); i += r.stride {
		x, y := r.xy(i)
		x, y = x-x0, y-y0
		cross := float64(px*y) - float64(x*py) // the conversions forbid fusing, so all CPUs agree on zero
		area += cross
		sumX += (px + x) * cross
		sumY += (py + y) * cross
		px, py = x, y
	}
	if area == 0 {
		return
	}
	weight := math.Abs(area)
	if !isShell {
		weight = -weight
	}
	m.add(x0+sumX/(3*area), y0+sumY/(3*area), weight)
}

func (m *mass) addSegments(r run) {
	px, py := r.xy(0)
	sum := *m // in registers
	for i := r.stride; i < len(r.data); i += r.stride {
		x, y := r.xy(i)
		length := math.Sqrt((x-px)*(x-px) + (y-py)*(y-py))
		sum = mass{sum.x + (px+x)/2*length, sum.y + (py+y)/2*length, sum.weight + length}
		px, py = x, y
	}
	*m = sum
}
