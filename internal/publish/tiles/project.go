package tiles

import (
	"math"
	"slices"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

const (
	degree = math.Pi / 180
	// edgeSine is the sine of the latitude at which Web Mercator's square ends, 85.05 degrees.
	edgeSine = 0.9962720762207499
	// mostHalvings bounds the points that one edge may become.
	mostHalvings = 10
)

// projection takes a column's coordinates to the world's.
type projection struct {
	toLonLat  geo.Transform
	spherical bool
	// straightRun is a length, in stored units, over which an edge does not visibly bend.
	straightRun float64
}

func newProjection(column *geo.Column) (*projection, error) {
	if column == nil {
		return nil, sink.Refuse("tiles need a geometry column; write GeoParquet or CSV")
	}
	toLonLat, ok := column.CRS.ToLonLat()
	if !ok {
		return nil, sink.Refuse("tiles are in Web Mercator, and Firn cannot compute that from this CRS (%s); write GeoParquet, which keeps the CRS", column.CRS)
	}
	if column.CRS.IsGeographic() {
		return &projection{toLonLat, column.IsSpherical(), 0.05}, nil
	}
	return &projection{toLonLat, false, 5000}, nil
}

// stored is a position in the column's CRS.
type stored struct{ x, y float64 }

// place returns a position in whichever copy of the world has it nearest to x.
func (p *projection) place(s stored, x int64) (_ point, onEarth bool) {
	lon, lat := p.toLonLat(s.x, s.y)
	sine := math.Sin(lat * degree)
	if math.IsNaN(lon + sine) {
		return point{}, false
	}
	sine = max(-edgeSine, min(sine, edgeSine))
	at := point{round((lon/360 + 0.5) * world), round((0.5 - math.Log((1+sine)/(1-sine))/(4*math.Pi)) * world)}
	if away := x - at.x; away > world/2 || away < -world/2 {
		at.x += nearest(away, world) * world
	}
	return at, true
}

func lonLat(p point) (lon, lat float64) {
	return (float64(p.x)/world - 0.5) * 360, math.Atan(math.Sinh((0.5-float64(p.y)/world)*2*math.Pi)) / degree
}

// halfway returns the middle of an edge.
func (p *projection) halfway(a, b stored) stored {
	if !p.spherical {
		return stored{(a.x + b.x) / 2, (a.y + b.y) / 2}
	}
	var x, y, z float64
	for _, s := range [...]stored{a, b} {
		sine, cosine := math.Sincos(s.y * degree)
		x, y, z = x+cosine*math.Cos(s.x*degree), y+cosine*math.Sin(s.x*degree), z+sine
	}
	return stored{math.Atan2(y, x) / degree, math.Atan2(z, math.Hypot(x, y)) / degree}
}

// projector turns geometries into paths in the world. It reuses its memory.
type projector struct {
	*projection
	// shapes has the paths of each kind.
	shapes [polygons + 1]paths
	// offEarth is set when a position could not be placed on the earth.
	offEarth bool

	parsed  sink.Geometry
	path    []point
	clipper clipper
}

func (p *projector) project(wkb []byte) error {
	for k := range p.shapes {
		p.shapes[k].reset()
	}
	p.offEarth = false
	err := p.parsed.Parse(wkb)
	if err == nil {
		p.geometry(&p.parsed)
	}
	return err
}

func (p *projector) geometry(g *sink.Geometry) {
	position := func(i int) stored {
		return stored{source.ReadFloat64(g.Xy[16*i:]), source.ReadFloat64(g.Xy[16*i+8:])}
	}
	for i := range g.Members {
		p.geometry(&g.Members[i])
	}
	if kind := g.Type.Kind(); kind == geo.Point || kind == geo.MultiPoint {
		for i := range g.Len() {
			if at, ok := p.place(position(i), world/2); ok {
				p.shapes[points].add(at)
			}
		}
	}
	for n, part := range g.Parts {
		p.path = p.path[:0]
		var last stored
		for i := part.Start; i < part.End; i++ {
			if s := position(i); p.lineTo(last, s, mostHalvings) {
				last = s
			}
		}
		if len(p.path) > 0 && g.Type.Kind() == geo.Polygon {
			p.closeRing(n == 0)
			p.wrap(polygons)
		} else if len(p.path) > 0 {
			p.wrap(lines)
		}
	}
}

// lineTo extends the path along an edge, with more points where that bends in Web Mercator. No step
// is long, so the path runs on past the antimeridian exactly when the edge does.
func (p *projector) lineTo(from, to stored, halvings int) (onEarth bool) {
	last := point{world / 2, 0}
	if len(p.path) > 0 {
		last = p.path[len(p.path)-1]
	}
	at, ok := p.place(to, last.x)
	if !ok {
		p.offEarth = true
		return false
	}
	if len(p.path) > 0 && halvings > 0 && math.Abs(to.x-from.x)+math.Abs(to.y-from.y) > p.straightRun {
		half := p.halfway(from, to)
		if middle, ok := p.place(half, last.x); ok && bends(last, middle, at) {
			return p.lineTo(from, half, halvings-1) && p.lineTo(half, to, halvings-1)
		}
	}
	p.path = append(p.path, at)
	return true
}

// bends reports whether the middle of an edge is off the straight line by over a thousandth of its length.
func bends(a, middle, b point) bool {
	length := math.Hypot(float64(b.x-a.x), float64(b.y-a.y))
	return max(middle.x-a.x, a.x-middle.x) > world/16 || math.Abs(float64(cross(a, b, middle))) > length*max(length/1000, 16)
}

// closeRing closes a ring that circles the earth by leading it over the pole. It also orients the ring as a shell or a hole.
func (p *projector) closeRing(isShell bool) {
	first, last := p.path[0], p.path[len(p.path)-1]
	if nearest(last.x-first.x, world) != 0 {
		pole := boxOf(p.path).middle().y / (world / 2) * world
		p.path = append(p.path, point{last.x, pole}, point{first.x, pole})
	} else if first == last && len(p.path) > 1 {
		p.path = p.path[:len(p.path)-1]
	}
	if area(p.path) < 0 == isShell {
		slices.Reverse(p.path)
	}
}

// wrap adds the path, and brings what lies past the antimeridian in on the other side.
func (p *projector) wrap(k kind) {
	b := boxOf(p.path)
	first := nearest(b.min.x-world/2, world)
	for turn := first; turn == first || turn*world < b.max.x; turn++ {
		shift := int64(world)
		if turn == first {
			shift *= first
		}
		for i := range p.path {
			p.path[i].x -= shift
		}
		p.clipper.clip(&p.shapes[k], k, p.path, tile{}.reach())
	}
}
