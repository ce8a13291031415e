package geo

import (
	"encoding/binary"
	"math"
)

// Shape holds what the table layout needs to know about a row's geometry.
type Shape struct {
	Type Type
	Box  Box // empty if the geometry is
}

// Measure validates a WKB geometry and describes it, without allocating.
// With spherical edges, the box also covers the arcs and any enclosed pole,
// and spans all longitudes if the shape crosses the antimeridian.
func Measure(wkb []byte, spherical bool) (Shape, error) {
	const flatPoint, flatPointBytes = "\x01\x01\x00\x00\x00", 21
	if len(wkb) == flatPointBytes && string(wkb[:len(flatPoint)]) == flatPoint { // the commonest, where scanning would be most of the work
		if x, y := (run{data: wkb}).xy(len(flatPoint)); isFinite(x) && isFinite(y) {
			return Shape{Point, Box{x, y, x, y}}, nil
		}
	}
	if t, path := onlyPath(wkb); path != nil && !spherical {
		if xMin, yMin, xMax, yMax, ok := boundsOfBits(path, 16); ok && isFinite(xMin+xMax+yMin+yMax) {
			return Shape{t, Box{xMin, yMin, xMax, yMax}}, nil
		}
	}
	s := scanner{spherical: spherical}
	t, err := s.scan(wkb)
	return Shape{t, s.box}, err
}

// onlyPath returns the positions of a valid, flat, little-endian line or polygon without holes. For any other WKB, it returns nil.
func onlyPath(wkb []byte) (t Type, path []byte) {
	const line, ring = "\x01\x02\x00\x00\x00", "\x01\x03\x00\x00\x00\x01\x00\x00\x00"
	switch {
	case len(wkb) <= len(ring)+4:
		return 0, nil
	case string(wkb[:len(ring)]) == ring:
		t, path = Polygon, wkb[len(ring):]
	case string(wkb[:len(line)]) == line:
		t, path = LineString, wkb[len(line):]
	default:
		return 0, nil
	}
	if 16*uint64(binary.LittleEndian.Uint32(path)) != uint64(len(path)-4) {
		return 0, nil
	}
	return t, path[4:]
}

// Bounds returns the box that Measure does.
func Bounds(wkb []byte, spherical bool) (Box, error) {
	shape, err := Measure(wkb, spherical)
	return shape.Box, err
}

// Centroid returns the centroid of a non-empty geometry. As in GEOS, only the parts with the most dimensions count.
// For a spherical geometry that spans all longitudes, it is the mean direction of the vertices instead.
func (shape Shape) Centroid(wkb []byte, spherical bool) (x, y float64) {
	if shape.Type.Kind() == Point {
		return shape.Box.XMin, shape.Box.YMin
	}
	if spherical && shape.Box.XMax-shape.Box.XMin >= 360 {
		return meanDirection(wkb)
	}
	// Most shapes have an area, so lengths and their square roots wait for a second pass.
	var s scanner
	for s.mass.weight == 0 && s.weigh < byVertex {
		s = scanner{weigh: s.weigh + 1}
		_, _ = s.scan(wkb) // Measure has validated it
	}
	if x, y = s.mass.x/s.mass.weight, s.mass.y/s.mass.weight; !isFinite(x + y) { // the sums overflowed
		return shape.Box.Middle()
	}
	return x, y
}

func isFinite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

// weighing says which kind of part a scan computes the centroid of, instead of computing the box.
type weighing uint8

const (
	boxOnly weighing = iota
	byArea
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
	switch s.weigh {
	case boxOnly:
		s.cover(r, isShell)
	case byLength:
		s.mass.addSegments(r)
	case byVertex:
		x, y := r.xy(0) // the path has no length
		s.mass.add(x, y, 1)
	}
}

func (s *scanner) cover(r run, isShell bool) {
	box := r.bounds()
	if !isFinite(box.XMin) || !isFinite(box.YMin) || !isFinite(box.XMax) || !isFinite(box.YMax) {
		s.fail(errNotFinite)
		return
	}
	if !s.box.IsEmpty() {
		box = box.with(s.box.XMin, s.box.YMin).with(s.box.XMax, s.box.YMax)
	}
	if s.box = box; s.spherical {
		s.box = coverArcs(box, r, isShell)
	}
}

// bounds has a NaN side if a coordinate is one.
func (r run) bounds() Box {
	if xMin, yMin, xMax, yMax, ok := boundsOfBits(r.data, r.stride()); ok && !r.bigEndian {
		return Box{xMin, yMin, xMax, yMax}
	}
	box := EmptyBox()
	for i := 0; i < len(r.data); i += r.stride() {
		x, y := r.xy(i)
		box = box.Union(Box{x, y, x, y})
	}
	return box
}

// boundsOfBits compares coordinates as integers to avoid branches, which the CPU cannot predict along an outline.
// Integer order sorts numbers of one sign by magnitude, with NaN beyond infinity, so this works unless the run
// crosses an axis.
func boundsOfBits(data []byte, stride int) (_, _, _, _ float64, ok bool) {
	var xMin, yMin, xMax, yMax int64 = math.MaxInt64, math.MaxInt64, math.MinInt64, math.MinInt64
	for i := 0; i+16 <= len(data); i += stride {
		pair := data[i : i+16 : i+16]
		x, y := int64(binary.LittleEndian.Uint64(pair)), int64(binary.LittleEndian.Uint64(pair[8:]))
		xMin, yMin, xMax, yMax = min(xMin, x), min(yMin, y), max(xMax, x), max(yMax, y)
	}
	if xMin < 0 {
		xMin, xMax = xMax, xMin
	}
	if yMin < 0 {
		yMin, yMax = yMax, yMin
	}
	number := func(bits int64) float64 { return math.Float64frombits(uint64(bits)) }
	return number(xMin), number(yMin), number(xMax), number(yMax), xMin^xMax >= 0 && yMin^yMax >= 0
}

// fan sums triangles from a ring's first vertex, which keeps precision far from the origin. It returns
// twice the area, positive if the ring runs anticlockwise, and the moments about that vertex.
func (r run) fan() (area, sumX, sumY float64) {
	x0, y0 := r.xy(0)
	var px, py float64
	for i := r.stride(); i < len(r.data); i += r.stride() {
		x, y := r.xy(i)
		x, y = x-x0, y-y0
		cross := float64(px*y) - float64(x*py) // the conversions forbid fusing, so all CPUs agree on zero
		area += cross
		sumX += (px + x) * cross
		sumY += (py + y) * cross
		px, py = x, y
	}
	return area, sumX, sumY
}

func (m *mass) addRing(r run, isShell bool) {
	x0, y0 := r.xy(0)
	area, sumX, sumY := r.fan()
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
	for i := r.stride(); i < len(r.data); i += r.stride() {
		x, y := r.xy(i)
		m.add((px+x)/2, (py+y)/2, math.Sqrt((x-px)*(x-px)+(y-py)*(y-py)))
		px, py = x, y
	}
}
