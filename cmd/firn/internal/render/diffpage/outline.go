package diffpage

import (
	"math"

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
}

// newProjectors returns nil for a side without geometry, or one that cannot share the later side's map.
func newProjectors(before, after *geo.Column) (both [2]*projector) {
	for side, column := range []*geo.Column{before, after} {
		if column == nil {
			continue
		}
		transform, known := column.CRS.ToLonLat()
		if !known || column.CRS.Equal(geo.CRS{}) {
			transform = func(x, y float64) (float64, float64) { return x, y }
		}
		both[side] = &projector{column, transform, known}
	}
	if before != nil && after != nil && !before.CRS.Equal(after.CRS) && (!both[0].degrees || !both[1].degrees) {
		both[0] = nil
	}
	return both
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
	return p.place((box.XMin+box.XMax)/2, (box.YMin+box.YMax)/2)
}

func (p *projector) outline(wkb []byte, positions int) (o outline) {
	box, err := geo.Bounds(wkb, false)
	if err != nil {
		return nil
	}
	var leastStep float64
	if len(wkb)/16 > positions {
		leastStep = max(box.XMax-box.XMin, box.YMax-box.YMin) / float64(positions)
	}
	geo.EachPath(wkb, func(kind geo.Type, xy []float64) {
		path := []float64{float64(kind - geo.Point)}
		lastX, lastY := math.Inf(1), 0.0
		for i := 0; i < len(xy); i += 2 {
			if i+2 < len(xy) && math.Abs(xy[i]-lastX)+math.Abs(xy[i+1]-lastY) < leastStep {
				continue
			}
			lastX, lastY = xy[i], xy[i+1]
			if x, y, ok := p.place(lastX, lastY); ok {
				path = append(path, math.Round(x*1e7)/1e7, math.Round(y*1e7)/1e7)
			}
		}
		if speck := kind == geo.Polygon && len(path) < 9 && o != nil; len(path) > 1 && !speck {
			o = append(o, path)
		}
	})
	return o
}
