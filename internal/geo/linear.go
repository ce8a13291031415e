package geo

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// The kinds of geometry that some files have, and GeoParquet cannot hold.
const (
	CircularString Type = GeometryCollection + 1 + iota
	CompoundCurve
	CurvePolygon
	MultiCurve
	MultiSurface
	_
	_
	PolyhedralSurface
	TIN
	Triangle
)

// arcStep is the widest angle that one segment of a linearized arc spans.
const arcStep = 4 * math.Pi / 180

// ErrArc means that a geometry has a circular arc, which lines can only come close to.
var ErrArc = errors.New("it has circular arcs, which GeoParquet cannot hold; pass --linearize to store them as short straight lines")

// IsCurved reports whether WKB is, or holds, a curve or a surface, and so needs [Linearize].
func IsCurved(wkb []byte) bool {
	if len(wkb) < 5 || wkb[0] == 1 && binary.LittleEndian.Uint32(wkb[1:]) < uint32(GeometryCollection) {
		return false
	}
	c := cursor{rest: wkb, curves: true}
	if kind := c.header(0, 0).Kind(); kind != GeometryCollection {
		return kind > GeometryCollection
	}
	_, err := ToISO(nil, wkb)
	_, curved := errors.AsType[*UnsupportedError](err)
	return curved
}

// Linearize appends a geometry to dst as ISO WKB, with lines in place of its curves and polygons in
// place of its surfaces. That changes the shape only of circular arcs, and it reports whether there were any.
func Linearize(dst, wkb []byte) (_ []byte, hasArcs bool, err error) {
	l := linearizer{cursor: cursor{rest: wkb, curves: true}, out: dst}
	l.geometry(0, 0)
	return l.out, l.hasArcs, l.finish()
}

type linearizer struct {
	cursor
	out     []byte
	line    []vertex // of the curve being read
	hasArcs bool
}

// vertex is x and y, and then those of z and m that the geometry has.
type vertex [4]float64

func linearKind(kind Type) Type {
	switch kind {
	case CircularString, CompoundCurve:
		return LineString
	case CurvePolygon, Triangle:
		return Polygon
	case MultiCurve:
		return MultiLineString
	case MultiSurface, PolyhedralSurface, TIN:
		return MultiPolygon
	}
	return kind
}

// member starts a geometry that must become the wanted kind, or any kind if that is 0.
func (l *linearizer) member(wanted Type, depth int) Type {
	t := l.header(0, depth)
	if l.err == nil && wanted != 0 && linearKind(t.Kind())+t-t.Kind() != wanted {
		l.fail(fmt.Errorf("invalid WKB: a %s stands where a %s should", t, wanted))
	}
	return t
}

func (l *linearizer) geometry(wanted Type, depth int) {
	t := l.member(wanted, depth)
	dimensions := t - t.Kind()
	kind := linearKind(t.Kind())
	l.out = AppendHeader(l.out, kind+dimensions)
	switch kind {
	case Point:
		l.out = l.appendISOPositions(l.out, t)
		return
	case LineString:
		l.appendCurve(t, depth)
		return
	}
	n := l.parts()
	l.out = binary.LittleEndian.AppendUint32(l.out, uint32(n))
	for ; n > 0 && l.err == nil; n-- {
		switch {
		case t.Kind() == CurvePolygon:
			l.appendCurve(l.member(LineString+dimensions, depth+1), depth+1)
		case kind == Polygon:
			l.out = l.appendISOPositions(l.out, t)
		case kind == GeometryCollection:
			l.geometry(0, depth+1)
		default:
			l.geometry(kind-3+dimensions, depth+1)
		}
	}
}

// appendCurve appends the counted positions of a curve whose header has been read.
func (l *linearizer) appendCurve(t Type, depth int) {
	l.line = l.line[:0]
	l.readCurve(t, depth)
	l.out = binary.LittleEndian.AppendUint32(l.out, uint32(len(l.line)))
	for _, v := range l.line {
		for _, number := range v[:t.dimensions()] {
			l.out = appendNumber(l.out, number)
		}
	}
}

func (l *linearizer) readCurve(t Type, depth int) {
	if t.Kind() == CompoundCurve {
		for n := l.parts(); n > 0 && l.err == nil; n-- {
			l.readCurve(l.member(LineString+t-t.Kind(), depth+1), depth+1)
		}
		return
	}
	r := l.positions(t)
	count := len(r.data) / r.stride()
	at := func(i int) (v vertex) {
		for axis := range t.dimensions() {
			v[axis] = r.number(i*r.stride() + 8*axis)
		}
		return v
	}
	if t.Kind() == CircularString && count > 0 && (count < 3 || count%2 == 0) {
		l.fail(fmt.Errorf("invalid WKB: a CircularString has %d positions", count))
		return
	}
	for i := 0; i < count; i++ {
		switch {
		case i == 0 && len(l.line) > 0 && sameVertex(l.line[len(l.line)-1], at(0)): // where two parts meet
		case i > 0 && t.Kind() == CircularString:
			l.addArc(at(i-1), at(i), at(i+1))
			i++
		default:
			l.line = append(l.line, at(i))
		}
	}
}

func sameVertex(a, b vertex) bool { return slices.Compare(a[:], b[:]) == 0 } // NaN too

// addArc adds what follows start on the arc through middle to end. An arc gives the same vertices
// in either direction, so that neighbours which share it still meet.
func (l *linearizer) addArc(start, middle, end vertex) {
	from := len(l.line)
	reversed := slices.Compare(start[:2], end[:2]) > 0
	a, c := start, end
	if reversed {
		a, c = end, start
	}
	// The centre is found from the first vertex, which keeps small arcs far from the origin exact.
	bx, by, cx, cy := middle[0]-a[0], middle[1]-a[1], c[0]-a[0], c[1]-a[1]
	turn := float64(bx*cy) - float64(by*cx) // the conversions keep it zero on a straight line, where the processor would fuse them
	x, y := bx/2, by/2
	switch isCircle := cx == 0 && cy == 0 && (bx != 0 || by != 0); {
	case isCircle:
		turn = 1
	case turn == 0:
		l.line = append(l.line, middle, end)
		return
	default:
		toMiddle, toEnd := bx*bx+by*by, cx*cx+cy*cy
		x, y = (cy*toMiddle-by*toEnd)/(2*turn), (bx*toEnd-cx*toMiddle)/(2*turn)
	}
	l.hasArcs = true
	l.addSweep(a, middle, a[0]+x, a[1]+y, turn > 0)
	l.line = append(l.line, middle)
	l.addSweep(middle, c, a[0]+x, a[1]+y, turn > 0)
	if reversed {
		slices.Reverse(l.line[from:])
	}
	l.line = append(l.line, end)
}

// addSweep adds the vertices between two, round the centre x, y. Heights and measures change evenly.
func (l *linearizer) addSweep(from, to vertex, x, y float64, anticlockwise bool) {
	fromX, fromY, toX, toY := from[0]-x, from[1]-y, to[0]-x, to[1]-y
	sweep := math.Atan2(fromX*toY-fromY*toX, fromX*toX+fromY*toY)
	if isNoise := math.Abs(sweep) < 1e-9; anticlockwise && sweep < 0 && !isNoise {
		sweep += 2 * math.Pi
	} else if !anticlockwise && sweep > 0 && !isNoise {
		sweep -= 2 * math.Pi
	}
	steps := math.Ceil(math.Abs(sweep)/arcStep - 1e-9)
	for step := 1.0; step < steps; step++ {
		part := step / steps
		sin, cos := math.Sincos(sweep * part)
		l.line = append(l.line, vertex{x + fromX*cos - fromY*sin, y + fromX*sin + fromY*cos, from[2] + (to[2]-from[2])*part, from[3] + (to[3]-from[3])*part})
	}
}

// ParseCurvedWKT is [ParseWKT] for text that may have curves and surfaces, which it keeps for [Linearize].
func ParseCurvedWKT(dst, text []byte) ([]byte, error) { return parseWKT(dst, text, true) }

// curvedBody reads the body of a curve or a surface. Members that are lines or polygons have no tag.
func (p *wktParser) curvedBody(t Type, depth int) {
	untagged := t - t.Kind()
	switch t.Kind() {
	case CircularString:
		p.line(t)
		return
	case Triangle:
		p.list(func() { p.line(t) })
		return
	case CompoundCurve, CurvePolygon, MultiCurve:
		untagged += LineString
	default:
		untagged += Polygon
	}
	p.list(func() {
		if word := p.peek(); len(word) > 0 && !hasPrefixFold(word, "EMPTY") {
			p.geometry(t, depth+1)
		} else {
			p.body(untagged, depth+1)
		}
	})
}
