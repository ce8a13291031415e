// Package thumbnail draws a small map of any number of geometries, in constant memory.
package thumbnail

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/firn/firn/internal/geo"
)

// The picture's size. Shapes are traced on a grid that is finer, and averaged down to smooth their edges.
const (
	Width, Height = 800, 600

	fine                  = 2
	gridWidth, gridHeight = Width * fine, Height * fine
	margin                = 0.05
	// A line or polygon under this many cells across is drawn as a point.
	speck = 2
)

// Map collects geometries. It is not safe for concurrent use.
type Map struct {
	centreX, centreY, scaleX, scaleY float64

	// Each holds a count for every cell of the grid.
	fill, outline, line, point []uint16

	rings     []float64 // of the geometry in hand, on the grid
	ringEnds  []int
	crossings []crossing
}

type crossing struct {
	y int
	x float64
}

// New starts a map that shows a box. Degrees are narrowed as the meridians are, unless the box is most of the world.
func New(box geo.Box, degrees bool) *Map {
	m := &Map{centreX: (box.XMin + box.XMax) / 2, centreY: (box.YMin + box.YMax) / 2}
	narrow := 1.0
	if degrees && box.XMax-box.XMin < 180 {
		narrow = max(math.Cos(m.centreY*math.Pi/180), 0.2)
	}
	span := max((box.XMax-box.XMin)*narrow/gridWidth, (box.YMax-box.YMin)/gridHeight)
	m.scaleY = (1 - 2*margin) / cmp.Or(span, 1)
	m.scaleX = m.scaleY * narrow
	for _, plane := range []*[]uint16{&m.fill, &m.outline, &m.line, &m.point} {
		*plane = make([]uint16, gridWidth*gridHeight)
	}
	return m
}

// Add draws a valid WKB geometry.
func (m *Map) Add(wkb []byte) {
	m.rings, m.ringEnds = m.rings[:0], m.ringEnds[:0]
	geo.EachPath(wkb, func(kind geo.Type, xy []float64) {
		box := geo.EmptyBox()
		for i := 0; i < len(xy); i += 2 {
			x := onGrid(gridWidth/2+(xy[i]-m.centreX)*m.scaleX, gridWidth)
			y := onGrid(gridHeight/2-(xy[i+1]-m.centreY)*m.scaleY, gridHeight)
			xy[i], xy[i+1], box = x, y, box.Union(geo.Box{XMin: x, YMin: y, XMax: x, YMax: y})
		}
		small := max(box.XMax-box.XMin, box.YMax-box.YMin) < speck
		switch {
		case kind == geo.Point || small && len(wkb) < 16*len(xy)+64: // and is no islet of something larger
			count(m.point, xy[0], xy[1])
		case kind == geo.LineString:
			trace(m.line, xy)
		default:
			trace(m.outline, xy)
			m.rings = append(m.rings, xy...)
			m.ringEnds = append(m.ringEnds, len(m.rings))
		}
	})
	m.fillRings()
}

// onGrid also bounds the work that a stray or NaN coordinate can cause.
func onGrid(v, size float64) float64 {
	if v > 0 {
		return min(v, size-1)
	}
	return 0
}

func count(plane []uint16, x, y float64) {
	if cell := &plane[int(y)*gridWidth+int(x)]; *cell < math.MaxUint16 {
		*cell++
	}
}

func trace(plane []uint16, xy []float64) {
	for i := 2; i < len(xy); i += 2 {
		x, y, dx, dy := xy[i-2], xy[i-1], xy[i]-xy[i-2], xy[i+1]-xy[i-1]
		steps := math.Floor(max(math.Abs(dx), math.Abs(dy))) + 1
		for step := 0.0; step < steps; step++ {
			count(plane, x+dx*step/steps, y+dy*step/steps)
		}
	}
}

// fillRings fills by the even-odd rule, which leaves holes open.
func (m *Map) fillRings() {
	m.crossings = m.crossings[:0]
	start := 0
	for _, end := range m.ringEnds {
		for i, last := start, end-2; i < end; i, last = i+2, i {
			x0, y0, x1, y1 := m.rings[last], m.rings[last+1], m.rings[i], m.rings[i+1]
			for y := math.Ceil(min(y0, y1) - 0.5); y+0.5 < max(y0, y1); y++ {
				m.crossings = append(m.crossings, crossing{int(y), x0 + (x1-x0)*(y+0.5-y0)/(y1-y0)})
			}
		}
		start = end
	}
	slices.SortFunc(m.crossings, func(a, b crossing) int { return cmp.Or(a.y-b.y, cmp.Compare(a.x, b.x)) })
	for i := 1; i < len(m.crossings); i += 2 {
		from, to := m.crossings[i-1], m.crossings[i]
		row := m.fill[from.y*gridWidth:]
		for x := int(from.x + 0.5); x < int(to.x+0.5); x++ {
			row[x] = 1
		}
	}
}

// AddBox draws a rectangle.
func (m *Map) AddBox(b geo.Box) {
	ring := fmt.Appendf(nil, "POLYGON ((%[1]v %[2]v, %[3]v %[2]v, %[3]v %[4]v, %[1]v %[4]v, %[1]v %[2]v))", b.XMin, b.YMin, b.XMax, b.YMax)
	if wkb, err := geo.ParseWKT(nil, ring); err == nil {
		m.Add(wkb)
	}
}
