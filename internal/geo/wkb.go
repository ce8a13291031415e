package geo

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
)

// MaxDepth is how deep geometry collections, and the parts of a CRS definition, may nest.
const MaxDepth = 32

// Type is an ISO WKB geometry code: a kind, plus Z, M or both.
type Type uint16

// The kinds of geometry that GeoParquet can hold, and what Z and M add to their codes.
const (
	Point Type = iota + 1
	LineString
	Polygon
	MultiPoint
	MultiLineString
	MultiPolygon
	GeometryCollection

	Z Type = 1000
	M Type = 2000
)

var kindNames = [...]string{
	"Geometry", "Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon",
	"GeometryCollection", "CircularString", "CompoundCurve", "CurvePolygon", "MultiCurve", "MultiSurface",
	"Curve", "Surface", "PolyhedralSurface", "TIN", "Triangle",
}

var dimensionSuffixes = [...]string{"", " Z", " M", " ZM"}

// Kind returns the type without Z and M.
func (t Type) Kind() Type { return t % 1000 }

// HasZ reports whether positions have a height.
func (t Type) HasZ() bool { return t/1000&1 != 0 }

// HasM reports whether positions have a measure.
func (t Type) HasM() bool { return t/1000&2 != 0 }

// dimensions is how many numbers make a position.
func (t Type) dimensions() int { return 2 + int(t/1000+1)/2 }

func (t Type) isNamed() bool {
	return int(t.Kind()) < len(kindNames) && int(t/1000) < len(dimensionSuffixes)
}

// String returns the name that GeoParquet uses, such as "Polygon Z".
func (t Type) String() string {
	if !t.isNamed() {
		return fmt.Sprintf("geometry type %d", uint16(t))
	}
	return kindNames[t.Kind()] + dimensionSuffixes[t/1000]
}

// UnsupportedError names a type of geometry that GeoParquet cannot hold.
type UnsupportedError struct{ Type Type }

func (e *UnsupportedError) Error() string {
	return fmt.Sprintf("GeoParquet cannot hold %s geometries; convert them to lines or polygons first, "+
		"as ogr2ogr -nlt CONVERT_TO_LINEAR does for curves", e.Type)
}

var (
	errTruncated = errors.New("invalid WKB: it ends early")
	errTrailing  = errors.New("invalid WKB: bytes follow the geometry")
	errByteOrder = errors.New("invalid WKB: it does not start with a byte order")
	errNotFinite = errors.New("a coordinate is infinite or not a number")
	errTooDeep   = errors.New("geometry collections nest more than 32 deep")
)

// The flags of PostGIS's extended WKB.
const (
	extendedZ    = 1 << 31
	extendedM    = 1 << 30
	extendedSRID = 1 << 29
	extended     = extendedZ | extendedM | extendedSRID
)

// cursor reads WKB in place. After an error it reads as empty, so callers check only once, with finish.
type cursor struct {
	rest      []byte
	bigEndian bool
	curves    bool // are read, and not refused
	err       error
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.rest = nil
}

func (c *cursor) finish() error {
	if len(c.rest) > 0 {
		return errTrailing
	}
	return c.err
}

func (c *cursor) uint32() uint32 {
	if len(c.rest) < 4 {
		c.fail(errTruncated)
		return 0
	}
	v := binary.LittleEndian.Uint32(c.rest)
	c.rest = c.rest[4:]
	if c.bigEndian {
		return bits.ReverseBytes32(v)
	}
	return v
}

// header starts a geometry inside parent (0 at the top). It returns 0 after a fault.
func (c *cursor) header(parent Type, depth int) Type {
	switch {
	case len(c.rest) < 5:
		c.fail(errTruncated)
	case c.rest[0] > 1:
		c.fail(errByteOrder)
	case depth > MaxDepth:
		c.fail(errTooDeep)
	default:
		c.bigEndian, c.rest = c.rest[0] == 0, c.rest[1:]
		code := c.uint32()
		t := Type(code)
		if code-1 >= uint32(GeometryCollection) {
			t = c.uncommonType(code)
		}
		if kind := parent.Kind(); kind >= MultiPoint && kind <= MultiPolygon && t.Kind() != kind-3 {
			c.fail(fmt.Errorf("invalid WKB: a %s holds a %s", parent, t))
			return 0
		}
		return t
	}
	return 0
}

// uncommonType reads any code but those of the seven flat kinds.
func (c *cursor) uncommonType(code uint32) Type {
	iso := code &^ extended
	if iso < 1000 {
		iso += code/extendedZ*uint32(Z) + code/extendedM%2*uint32(M)
	}
	if code&extendedSRID != 0 {
		c.uint32()
	}
	switch t := Type(iso); {
	case iso > math.MaxUint16 || !t.isNamed() || t.Kind() == 0:
		c.fail(fmt.Errorf("invalid WKB: unknown geometry type %d", code))
	case t.Kind() > GeometryCollection && (!c.curves || linearKind(t.Kind()) == t.Kind()):
		c.fail(&UnsupportedError{t})
	default:
		return t
	}
	return 0
}

// count reads how many items of at least size bytes follow.
func (c *cursor) count(size int) int {
	n := c.uint32()
	if uint64(n)*uint64(size) > uint64(len(c.rest)) {
		c.fail(errTruncated)
		return 0
	}
	return int(n)
}

// parts reads how many rings or member geometries follow.
func (c *cursor) parts() int { return c.count(4) }

// positions reads the one position of a point, or the counted ones of a line or ring.
func (c *cursor) positions(t Type) run {
	r := run{dimensions: uint8(t.dimensions()), bigEndian: c.bigEndian}
	size := r.stride()
	if t.Kind() != Point {
		size *= c.count(r.stride())
	} else if len(c.rest) < size {
		c.fail(errTruncated)
		return r
	}
	r.data, c.rest = c.rest[:size], c.rest[size:]
	return r
}

// run is a sequence of positions, addressed by byte offset. It is small enough to be passed in registers.
type run struct {
	data       []byte
	dimensions uint8
	bigEndian  bool
}

func (r run) stride() int { return 8 * int(r.dimensions) }

func (r run) number(offset int) float64 {
	v := binary.LittleEndian.Uint64(r.data[offset:])
	if r.bigEndian {
		v = bits.ReverseBytes64(v)
	}
	return math.Float64frombits(v)
}

func (r run) xy(offset int) (x, y float64) {
	pair := r.data[offset : offset+16]
	a, b := binary.LittleEndian.Uint64(pair), binary.LittleEndian.Uint64(pair[8:])
	if r.bigEndian {
		a, b = bits.ReverseBytes64(a), bits.ReverseBytes64(b)
	}
	return math.Float64frombits(a), math.Float64frombits(b)
}

// isEmptyPoint reports whether a point's run stands for POINT EMPTY, which WKB spells with NaN.
func (r run) isEmptyPoint() bool {
	return len(r.data) == 0 || math.IsNaN(r.number(0)) || math.IsNaN(r.number(8))
}

// IsExtended reports whether wkb starts as PostGIS's extended WKB, and so needs ToISO.
func IsExtended(wkb []byte) bool {
	if len(wkb) < 5 {
		return false
	}
	c := cursor{rest: wkb[1:], bigEndian: wkb[0] == 0}
	return c.uint32()&extended != 0
}

// ToISO appends an ISO or extended WKB geometry to dst as little-endian ISO WKB, without its SRID.
func ToISO(dst, wkb []byte) ([]byte, error) {
	c := cursor{rest: wkb}
	dst = c.appendISO(dst, 0, 0)
	return dst, c.finish()
}

// AppendHeader starts a little-endian WKB geometry.
func AppendHeader(dst []byte, t Type) []byte {
	return binary.LittleEndian.AppendUint32(append(dst, 1), uint32(t))
}

// AppendPoint appends the WKB of a point in two dimensions.
func AppendPoint(dst []byte, x, y float64) []byte {
	return appendNumber(appendNumber(AppendHeader(dst, Point), x), y)
}

func appendNumber(dst []byte, v float64) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v))
}

func (c *cursor) appendISO(dst []byte, parent Type, depth int) []byte {
	t := c.header(parent, depth)
	dst = AppendHeader(dst, t)
	if t.Kind() <= LineString {
		return c.appendISOPositions(dst, t)
	}
	n := c.parts()
	dst = binary.LittleEndian.AppendUint32(dst, uint32(n))
	for ; n > 0 && c.err == nil; n-- {
		if t.Kind() == Polygon {
			dst = c.appendISOPositions(dst, t)
		} else {
			dst = c.appendISO(dst, t, depth+1)
		}
	}
	return dst
}

func (c *cursor) appendISOPositions(dst []byte, t Type) []byte {
	r := c.positions(t)
	if t.Kind() != Point {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(len(r.data)/r.stride()))
	}
	if !r.bigEndian {
		return append(dst, r.data...)
	}
	for i := 0; i < len(r.data); i += 8 {
		dst = appendNumber(dst, r.number(i))
	}
	return dst
}
