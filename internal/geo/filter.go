package geo

import (
	"math"
	"slices"
)

// Filter finds the geometries whose longitude-latitude box intersects a window. It is safe for concurrent use.
type Filter struct {
	// Boxes cover the window in the column's CRS. A row, row group or file that intersects none of them cannot match.
	Boxes []Box

	placement *placement
	spherical bool
	// window is padded by the error of this CRS's transform.
	window Box
}

// Filter returns a filter on the column for a WGS 84 window, which may cross
// the antimeridian. It returns false if the column's CRS has no transform.
func (c *Column) Filter(lonLat Box) (*Filter, bool) {
	p, ok := c.CRS.placement()
	if !ok {
		return nil, false
	}
	f := &Filter{Boxes: p.windows(lonLat), placement: p, spherical: c.IsSpherical()}
	f.window = padded(unwrapped(lonLat), p.margin(unwrapped(lonLat), f.Boxes))
	return f, true
}

// margin is the largest error, in metres, of a converted position in a window. If a datum's transformations disagree,
// the margin covers all of them.
func (p *placement) margin(window Box, boxes []Box) float64 {
	switch {
	case p.isExact():
		return 0
	case p.isWGS84:
		return 0.05 // the rounding in a projection
	}
	lon, lat := window.Middle()
	return datumMargin + p.shifts.spread(lon, lat, boxes)
}

// Matches reports whether a WKB geometry is in the window.
func (f *Filter) Matches(wkb []byte) (bool, error) {
	box, err := Bounds(wkb, f.spherical)
	if err != nil || !slices.ContainsFunc(f.Boxes, box.Intersects) {
		return false, err
	}
	if f.placement.isExact() && (!f.spherical || box.XMax-box.XMin < 180) {
		return true, nil
	}
	t := tracer{placement: f.placement, spherical: f.spherical, stored: box, extent: EmptyBox()}
	(&cursor{rest: wkb}).eachPath(t.path)
	if f.spherical {
		t.extent = t.extent.with(t.lon, box.YMin).with(t.lon, box.YMax)
	}
	return t.isLost || meetOnEarth(f.window, t.extent), nil
}

// meetOnEarth is Intersects for longitudes that may be whole turns apart.
func meetOnEarth(a, b Box) bool {
	turns := 360 * math.Ceil((a.XMin-b.XMax)/360)
	b.XMin, b.XMax = b.XMin+turns, b.XMax+turns
	return b.XMin <= a.XMax && a.YMin <= b.YMax && b.YMin <= a.YMax
}

// tracer follows a geometry's paths in longitude and latitude. Its longitudes continue past 180, so that a shape
// which crosses the antimeridian keeps a narrow extent.
type tracer struct {
	placement *placement
	spherical bool
	// stored is the geometry's box in its own coordinates.
	stored Box
	extent Box
	lon    float64
	// isLost is set if part of the geometry is off the map.
	isLost bool
}

func (t *tracer) visit(x, y float64) {
	lon, lat := t.placement.toLonLat(x, y)
	if math.IsNaN(lon) {
		t.isLost = true
		return
	}
	t.lon = lon + 360*math.Round((t.lon-lon)/360)
	t.extent = t.extent.with(t.lon, lat)
}

func (t *tracer) path(r run, _ Type, isShell bool) {
	if !t.extent.IsEmpty() {
		t.lon = (t.extent.XMin + t.extent.XMax) / 2
	}
	x0, y0 := r.xy(0)
	t.visit(x0, y0)
	start := t.lon
	for i := r.stride(); i < len(r.data); i += r.stride() {
		x, y := r.xy(i)
		// An edge that is straight on the map bows in longitude and latitude.
		steps := 1.0
		if !t.spherical {
			steps = min(maxEdgeSteps, math.Ceil((math.Abs(x-x0)+math.Abs(y-y0))/t.placement.straightRun))
		}
		for step := 1.0; step < steps; step++ {
			t.visit(x0+(x-x0)*step/steps, y0+(y-y0)*step/steps)
		}
		t.visit(x, y)
		x0, y0 = x, y
	}
	if roundsPole := isShell && math.Abs(t.lon-start) > 180; roundsPole && !t.spherical {
		t.extent = t.extent.Union(t.placement.poles(t.stored))
	}
}

const maxEdgeSteps = 256

// eachPath visits the non-empty points, lines and rings of a valid geometry.
func (c *cursor) eachPath(visit func(r run, kind Type, isShell bool)) {
	t, n := c.header(0, 0), 1
	if t.Kind() >= Polygon {
		n = c.parts()
	}
	for i := range n {
		if t.Kind() > Polygon {
			c.eachPath(visit)
		} else if r := c.positions(t); !r.isEmptyPoint() {
			visit(r, t.Kind(), t.Kind() == Polygon && i == 0)
		}
	}
}
