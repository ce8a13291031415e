package tiles

import (
	"encoding/binary"
	"math"
)

const (
	// extentBits is the size of a tile's own grid, 4096 by 4096.
	extentBits = 12
	extent     = 1 << extentBits
	// buffer is how far a tile reaches into its neighbours, so that lines and symbols are not cut at its edge.
	buffer = 80
	// world is the width of the Web Mercator square, in the units of a tile at [MaxZoom].
	world = extent << MaxZoom
)

// kind is a type of geometry, numbered as in a vector tile.
type kind uint32

const (
	points kind = iota + 1
	lines
	polygons
)

// point is a position in the world or in a tile. Y grows southwards.
type point struct{ x, y int64 }

func (p point) before(q point) bool { return p.x < q.x || p.x == q.x && p.y < q.y }

// cross is positive if c is on the side of the line from a to b on which a shell has its inside.
func cross(a, b, c point) int64 { return (b.x-a.x)*(c.y-a.y) - (b.y-a.y)*(c.x-a.x) }

// area is positive for a shell and negative for a hole.
func area(ring []point) (sum float64) {
	for i := 2; i < len(ring); i++ {
		sum += float64(cross(ring[0], ring[i-1], ring[i]))
	}
	return sum / 2
}

// box includes its edges.
type box struct{ min, max point }

func boxOf(path []point) box {
	b := box{path[0], path[0]}
	for _, p := range path[1:] {
		b = b.union(box{p, p})
	}
	return b
}

func (b box) union(o box) box {
	return box{point{min(b.min.x, o.min.x), min(b.min.y, o.min.y)}, point{max(b.max.x, o.max.x), max(b.max.y, o.max.y)}}
}

func (b box) meets(o box) bool {
	return b.min.x <= o.max.x && o.min.x <= b.max.x && b.min.y <= o.max.y && o.min.y <= b.max.y
}

func (b box) holds(o box) bool {
	return b.min.x <= o.min.x && o.max.x <= b.max.x && b.min.y <= o.min.y && o.max.y <= b.max.y
}

func (b box) grown(by int64) box {
	return box{point{b.min.x - by, b.min.y - by}, point{b.max.x + by, b.max.y + by}}
}

func (b box) middle() point { return point{(b.min.x + b.max.x) >> 1, (b.min.y + b.max.y) >> 1} }
func (b box) span() int64   { return max(b.max.x-b.min.x, b.max.y-b.min.y) }

// paths are the runs of points, the lines or the rings of one feature. A ring does not repeat its first point.
type paths struct {
	points []point
	ends   []int
}

func (s *paths) reset() { s.points, s.ends = s.points[:0], s.ends[:0] }

func (s *paths) start(i int) int {
	if i == 0 {
		return 0
	}
	return s.ends[i-1]
}

func (s *paths) path(i int) []point { return s.points[s.start(i):s.ends[i]] }

// open returns the points that were added since the last path ended.
func (s *paths) open() []point { return s.points[s.start(len(s.ends)):] }

// end closes the open path, or drops it if it has too few points.
func (s *paths) end(least int) {
	if n := len(s.open()); n < least {
		s.points = s.points[:len(s.points)-n]
	} else {
		s.ends = append(s.ends, len(s.points))
	}
}

func (s *paths) add(path ...point) {
	s.points = append(s.points, path...)
	s.end(1)
}

// feature is a row, or the piece of it that is near one tile, in the coordinates of the world.
// A header of 32-bit words is followed by the values of the row, and then by the paths.
type feature []byte

// The words of the header.
const (
	sizeWord = iota
	kindWord
	westWord
	northWord
	eastWord
	southWord
	areaWord
	rankWord
	valuesWord
	headerBytes = 4 * iota
)

func (f feature) word(i int) uint32 { return binary.LittleEndian.Uint32(f[4*i:]) }
func (f feature) kind() kind        { return kind(f.word(kindWord)) }
func (f feature) area() float64     { return float64(math.Float32frombits(f.word(areaWord))) }
func (f feature) values() []byte    { return f[headerBytes:][:f.word(valuesWord)] }

// rank is from 0 to 1. A zoom that thins its specks keeps those of the lowest ranks. A piece that was cut has rank 0.
func (f feature) rank() float64 { return float64(f.word(rankWord)) / (1 << 32) }

// setRank ranks the nth feature by the golden ratio, which spreads the low ranks evenly over any run of
// features. Rows are stored in spatial order, so they are spread evenly over the ground too.
func (f feature) setRank(n int) { binary.LittleEndian.PutUint32(f[4*rankWord:], uint32(n)*0x9e3779b9) }

func (f feature) box() box {
	at := func(i int) int64 { return int64(int32(f.word(i))) }
	return box{point{at(westWord), at(northWord)}, point{at(eastWord), at(southWord)}}
}

// cutFeature takes the first of some features that follow one another.
func cutFeature(data []byte) (first feature, rest []byte) {
	size := feature(data).word(sizeWord)
	return data[:size], data[size:]
}

// appendFeature appends nothing if there are no paths.
func appendFeature(dst []byte, k kind, values []byte, shape *paths) []byte {
	if len(shape.ends) == 0 {
		return dst
	}
	start, b := len(dst), boxOf(shape.points)
	dst = append(append(dst, make([]byte, headerBytes)...), values...)
	last, covered := b.min, 0.0
	for i := range shape.ends {
		path := shape.path(i)
		dst = binary.AppendUvarint(dst, uint64(len(path)))
		for _, p := range path {
			dst, last = binary.AppendVarint(binary.AppendVarint(dst, p.x-last.x), p.y-last.y), p
		}
		if k == polygons {
			covered += area(path)
		}
	}
	for i, word := range [...]uint32{
		sizeWord: uint32(len(dst) - start), kindWord: uint32(k),
		westWord: uint32(b.min.x), northWord: uint32(b.min.y), eastWord: uint32(b.max.x), southWord: uint32(b.max.y),
		areaWord: math.Float32bits(float32(max(covered, 0))), valuesWord: uint32(len(values)),
	} {
		binary.LittleEndian.PutUint32(dst[start+4*i:], word)
	}
	return dst
}

// read replaces shape with the feature's paths, on a grid that starts at origin and has cells of 1<<shift.
// Points that fall on the one before them are left out.
func (f feature) read(shape *paths, origin point, shift int) {
	data, at := f[headerBytes+f.word(valuesWord):], 0
	next := func() (n uint64) {
		for bits := 0; ; bits += 7 {
			b := data[at]
			if at, n = at+1, n|uint64(b&0x7f)<<(bits&63); b < 0x80 {
				return n
			}
		}
	}
	half, corner := int64(1)<<shift>>1, f.box().min
	x, y := corner.x-origin.x+half, corner.y-origin.y+half
	for shape.reset(); at < len(data); shape.end(1) {
		last := point{math.MinInt64, 0}
		for range next() {
			dx, dy := next(), next()
			x, y = x+(int64(dx>>1)^-int64(dx&1)), y+(int64(dy>>1)^-int64(dy&1))
			if p := (point{x >> (shift & 63), y >> (shift & 63)}); p != last {
				shape.points, last = append(shape.points, p), p
			}
		}
	}
}
