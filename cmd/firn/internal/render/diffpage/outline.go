package diffpage

import (
	"math"
	"slices"

	"github.com/firn/firn/internal/geo"
)

// A geometry with more positions than these is thinned, in changed and in unchanged rows.
const (
	finePositions   = 2000
	coarsePositions = 200
)

// outline holds a geometry's paths, each as its dimension (0 point, 1 line, 2 ring) and then x and y pairs.
type outline [][]float64

func (o outline) size() (bytes int) {
	for _, path := range o {
		bytes += 11 * len(path)
	}
	return bytes
}

// projector puts a column's geometries on the map: in degrees, or else as they are stored.
type projector struct {
	column    *geo.Column
	transform geo.Transform
	degrees   bool
	// shortWay is set where an edge whose ends are over 180° apart crosses the antimeridian.
	shortWay bool
}

// newProjectors returns nil for a side without geometry, or one that cannot share the later side's map.
func newProjectors(before, after *geo.Column) (both [2]*projector) {
	oneCRS := before == nil || after == nil || before.CRS.Equal(after.CRS)
	isPolar := oneCRS && (surroundsPole(before) || surroundsPole(after))
	for side, column := range []*geo.Column{before, after} {
		if column == nil {
			continue
		}
		transform, known := column.CRS.ToLonLat()
		p := &projector{column: column, transform: transform, degrees: known && !isPolar}
		p.shortWay = p.degrees && (column.IsSpherical() || !column.CRS.IsGeographic())
		if !p.degrees || column.CRS.Equal(geo.CRS{}) {
			p.transform = func(x, y float64) (float64, float64) { return x, y }
		}
		both[side] = p
	}
	if !oneCRS && (!both[0].degrees || !both[1].degrees) {
		both[0] = nil
	}
	return both
}

// surroundsPole reports whether projected data has a pole in it, and so looks best on its own map.
func surroundsPole(column *geo.Column) bool {
	if column == nil || column.Box == nil || column.CRS.IsGeographic() {
		return false
	}
	extent, ok := column.CRS.LonLatBox(*column.Box)
	return ok && (extent.YMin == -90) != (extent.YMax == 90)
}

// farthest is beyond any map, and keeps a cell's number within an integer.
const farthest = 1e12

func (p *projector) place(x, y float64) (float64, float64, bool) {
	x, y = p.transform(x, y)
	return x, y, math.Abs(x) < farthest && math.Abs(y) < farthest
}

// centre is false for a null, empty or invalid geometry, whose values are still listed.
func (p *projector) centre(wkb []byte) (x, y float64, ok bool) {
	box, err := geo.Bounds(wkb, false)
	if p == nil || err != nil || box.IsEmpty() {
		return 0, 0, false
	}
	x, y = box.Middle()
	if p.degrees && !p.isNarrow(box) { // its middle may be on the other side of the earth
		geo.EachPath(wkb, func(_ geo.Type, xy []float64) { x, y = xy[0], xy[1] })
	}
	return p.place(x, y)
}

// isNarrow is false for a box in degrees that spans over half the earth.
func (p *projector) isNarrow(box geo.Box) bool {
	return !p.column.CRS.IsGeographic() || box.XMax-box.XMin <= 180
}

// position is an x and a y as they are stored.
type position = [2]float64

// thinning keeps a position only if it is in another square of a grid than the one before it. Unlike
// a least distance, that picks the same positions from the parts that two geometries share.
type thinning struct {
	// side is that of a square, or zero to keep all.
	side float64
	// edits are kept whatever their square, with their neighbours.
	edits map[position]bool
}

// thinningFor returns the thinning that leaves about so many positions across the largest of some geometries.
func thinningFor(positions int, geometries ...[]byte) (t thinning) {
	for _, wkb := range geometries {
		if box, err := geo.Bounds(wkb, false); err == nil && len(wkb)/16 > positions {
			t.side = max(t.side, max(box.XMax-box.XMin, box.YMax-box.YMin)/float64(positions))
		}
	}
	return t
}

// keeps reports whether the position that starts at xy[i] stays.
func (t thinning) keeps(xy []float64, i int) bool {
	if t.side == 0 || i == 0 || i+2 == len(xy) {
		return true
	}
	return math.Floor(xy[i]/t.side) != math.Floor(xy[i-2]/t.side) || math.Floor(xy[i+1]/t.side) != math.Floor(xy[i-1]/t.side) ||
		t.edits[position(xy[i-2:])] || t.edits[position(xy[i:])] || t.edits[position(xy[i+2:])]
}

func (p *projector) outline(wkb []byte, thin thinning) (o outline) {
	if _, err := geo.Bounds(wkb, false); p == nil || err != nil {
		return nil
	}
	geo.EachPath(wkb, func(kind geo.Type, xy []float64) {
		path := []float64{float64(kind - geo.Point)}
		for i := 0; i < len(xy); i += 2 {
			if thin.keeps(xy, i) {
				path = p.appendPlace(path, xy[i], xy[i+1])
			}
		}
		if speck := kind == geo.Polygon && len(path) < 9 && o != nil; len(path) > 1 && !speck {
			o = append(o, p.unwrapped(path))
		}
	})
	return o
}

func (p *projector) appendPlace(path []float64, x, y float64) []float64 {
	if x, y, ok := p.place(x, y); ok {
		return append(path, math.Round(x*1e7)/1e7, math.Round(y*1e7)/1e7)
	}
	return path
}

// unwrapped lets a path run on past the antimeridian, and closes a ring round a pole through that pole.
// Edges that are straight in degrees stay as they are, unless they too make such a ring.
func (p *projector) unwrapped(path []float64) []float64 {
	const ring, polarLatitude = 2, 60
	if !p.degrees {
		return path
	}
	var turns, sumLat float64
	joined, isPolar := slices.Clone(path), true
	for i := 3; i < len(path); i += 2 {
		if alongPole := math.Abs(path[i-1]) == 90 && math.Abs(path[i+1]) == 90; !alongPole {
			turns -= math.Round((path[i] - path[i-2]) / (360 + 1e-6))
		}
		joined[i] += 360 * turns
		sumLat += path[i+1]
		isPolar = isPolar && math.Abs(path[i+1]) >= polarLatitude
	}
	if path[0] == ring && turns != 0 && (p.shortWay || isPolar) {
		pole := math.Copysign(90, sumLat)
		return append(joined, joined[len(joined)-2], pole, joined[1], pole, joined[1], joined[2])
	}
	if p.shortWay {
		return joined
	}
	return path
}
