package geo

import "math"

// metresPerDegree is the shortest that a degree of latitude gets.
const metresPerDegree = 110_000

// windowPadding is the minimum padding, in metres, of a window that is converted to another CRS.
const windowPadding = 500

var (
	world      = Box{-180, -90, 180, 90}
	wholePlane = Box{-math.MaxFloat64, -math.MaxFloat64, math.MaxFloat64, math.MaxFloat64}
)

// unwrapped lets a window that crosses the antimeridian run on past 180.
func unwrapped(b Box) Box {
	if b.XMin > b.XMax {
		b.XMax += 360
	}
	return b
}

// windows returns boxes in the CRS's own coordinates that together hold every position in a
// WGS 84 window, which may cross the antimeridian. They also hold longitudes stored from 0 to 360.
// Unless the CRS is in WGS 84 degrees they hold more: they are padded by 500 m and the datum's shift, and one is
// the whole plane if the window takes in a place where the projection breaks down.
func (p *placement) windows(lonLat Box) []Box {
	if lonLat.IsEmpty() {
		return nil
	}
	lonLat = unwrapped(lonLat)
	if !p.isExact() {
		lonLat = padded(lonLat, windowPadding+p.shifts.reach())
	}
	reach := 180.0
	if p.plane.Repeats {
		reach = 360
	}
	pieces := pieces(lonLat, p.meridian, reach)
	if !p.isExact() {
		for i, piece := range pieces {
			pieces[i] = p.image(piece)
		}
	}
	return pieces
}

// padded grows a window by the given number of metres on every side.
func padded(b Box, metres float64) Box {
	pad := metres / metresPerDegree
	b.YMin, b.YMax = max(-90, b.YMin-pad), min(90, b.YMax+pad)
	pad = min(180, pad/math.Cos(max(-b.YMin, b.YMax)*degree))
	b.XMin, b.XMax = b.XMin-pad, b.XMax+pad
	return b
}

// pieces returns the copies of a window, a whole turn apart, cut to within reach
// of a meridian. Their longitudes count from that meridian.
func pieces(b Box, meridian, reach float64) (all []Box) {
	if b.XMax-b.XMin >= 360 {
		return []Box{{-reach, b.YMin, reach, b.YMax}}
	}
	nearest := -meridian - 360*math.Round((b.XMin-meridian)/360)
	for _, turn := range []float64{0, -360, 360, -720} {
		west, east := max(-reach, b.XMin+(nearest+turn)), min(reach, b.XMax+(nearest+turn))
		if west <= east {
			all = append(all, Box{west, b.YMin, east, b.YMax})
		}
	}
	return all
}

// image bounds the projection of a window by projecting a grid of points over it. A smooth projection deviates less
// between grid points than it bends from one point to the next, so that bend is enough padding.
func (p *placement) image(window Box) Box {
	const steps = 32
	var grid [steps + 1][steps + 1][2]float64
	box, bend := EmptyBox(), 0.0
	bendAt := func(a, b, c [2]float64) float64 { return math.Hypot(a[0]-2*b[0]+c[0], a[1]-2*b[1]+c[1]) }
	for i := range grid {
		for j := range grid[i] {
			x, y := p.forward(window.at(float64(i)/steps, float64(j)/steps))
			if !isFinite(x + y) {
				return wholePlane
			}
			grid[i][j], box = [2]float64{x, y}, box.with(x, y)
			if i >= 2 {
				bend = max(bend, bendAt(grid[i-2][j], grid[i-1][j], grid[i][j]))
			}
			if j >= 2 {
				bend = max(bend, bendAt(grid[i][j-2], grid[i][j-1], grid[i][j]))
			}
		}
	}
	if isTorn := bend > max(box.XMax-box.XMin, box.YMax-box.YMin)/16; isTorn {
		return wholePlane
	}
	return Box{box.XMin - bend, box.YMin - bend, box.XMax + bend, box.YMax + bend}
}

// at returns the point so far across and up the box, as fractions.
func (b Box) at(across, up float64) (x, y float64) {
	return min(b.XMax, b.XMin+(b.XMax-b.XMin)*across), min(b.YMax, b.YMin+(b.YMax-b.YMin)*up)
}

// LonLatBox returns the WGS 84 extent of a box in the CRS's own coordinates, as STAC wants it:
// XMin is above XMax if it crosses the antimeridian. It is the whole world if the box runs off
// the edge of the map, and false if there is no transform or the box is not on the map at all.
func (c CRS) LonLatBox(b Box) (Box, bool) {
	p, ok := c.placement()
	if !ok || b.IsEmpty() {
		return EmptyBox(), false
	}
	if p.isExact() {
		return wrapped(b), b.YMin <= 90 && b.YMax >= -90
	}
	const steps = 256
	t := tracer{placement: p, extent: EmptyBox()}
	for i := range 4*steps + 1 {
		along := float64(i) / steps // round the box, one unit for each side
		t.visit(b.at(max(0, min(along, 1, 3-along)), max(0, min(along-1, 1, 4-along))))
	}
	if t.isLost {
		t.visit(b.at(0.5, 0.5))
		return world, !t.extent.IsEmpty()
	}
	return wrapped(t.extent.Union(p.poles(b))), true
}

// poles returns the extent of the poles that lie in a box of stored coordinates.
func (p *placement) poles(b Box) Box {
	extent := EmptyBox()
	for _, pole := range []float64{-90, 90} {
		if x, y := p.forward(0, pole); !p.plane.Repeats && b.Intersects(Box{x, y, x, y}) {
			extent = extent.Union(Box{-180, pole, 180, pole})
		}
	}
	return extent
}

// wrapped brings an extent within -180 to 180 and -90 to 90.
func wrapped(b Box) Box {
	b.YMin, b.YMax = max(-90, b.YMin), min(90, b.YMax)
	if b.XMax-b.XMin >= 360-overshoot {
		return Box{-180, b.YMin, 180, b.YMax}
	}
	b.XMin, b.XMax = wrapLongitude(b.XMin), wrapLongitude(b.XMax)
	if b.XMin == 180 && b.XMax < 180 {
		b.XMin = -180
	}
	return b
}
