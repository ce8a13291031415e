package geo

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/firn/firn/internal/geo/projection"
	"github.com/firn/firn/internal/geo/registry"
)

const (
	earthRadius     = 6378137
	earthFlattening = 1 / 298.257223563
)

// shift is a transformation from a datum to WGS 84, ready to use in one CRS.
type shift struct {
	registry.Transformation
	from, to projection.Ellipsoid
	// box bounds the transformation's area in stored coordinates.
	box Box
	// size is in proportion to that area on the earth.
	size float64
	// isDisputed is set if the CRS's first transformation puts that area over a kilometre away.
	isDisputed bool
}

// shifts are the transformations of one CRS, in PROJ's order.
type shifts []shift

// transformations returns the ways from a CRS's datum to WGS 84, and false if the CRS must not be
// placed. The transformation that a CRS is bound to comes before the registry's.
func (d *definition) transformations() ([]registry.Transformation, bool) {
	crs, bound := d.horizontal()
	frame := cmp.Or(crs.Base, crs).frame()
	if own, ok := bound.helmert(frame.Ellipsoid); ok {
		return []registry.Transformation{own}, true
	}
	known, ok := frame.official()
	if !ok {
		return nil, true
	}
	return known.Transformations(cmp.Or(d.unbound().code(), crs.code()))
}

// helmert reads the transformation of a bound CRS, if it has at most the seven parameters and leads to WGS 84.
func (d *definition) helmert(from ellipsoid) (t registry.Transformation, ok bool) {
	if d == nil || d.Target == nil || !d.Target.frame().Ellipsoid.isGeocentric() {
		return t, false
	}
	var terms [len(helmertParameters)]float64
	for _, given := range d.Transformation.Parameters {
		i := slices.IndexFunc(helmertParameters[:], func(p helmertParameter) bool { return given.is(p.code, p.name) })
		if i < 0 || !isFinite(given.number()) {
			return t, false
		}
		terms[i] = given.number()
	}
	scale := 1 + terms[6]
	turn := scale
	if strings.HasPrefix(registry.Fold(d.Transformation.Method.Name), "coordinateframe") {
		turn = -scale
	}
	x, y, z := turn*terms[3], turn*terms[4], turn*terms[5]
	t.Area = [4]float64{-180, -90, 180, 90}
	t.SemiMajor, t.Flattening = from.size()
	t.Matrix = &[3][4]float64{{terms[6], -z, y, terms[0]}, {z, terms[6], -x, terms[1]}, {-y, x, terms[6], terms[2]}}
	if terms == [len(terms)]float64{} && from.isGeocentric() {
		t.Matrix = nil
	}
	return t, len(d.Transformation.Parameters) > 0
}

// isGeocentric reports whether the ellipsoid is that of WGS 84 or GRS 1980, as in the datums that satellites gave.
func (e ellipsoid) isGeocentric() bool {
	a, f := e.size()
	return math.Abs(a-earthRadius) < 1 && math.Abs(f-earthFlattening) < 1e-7
}

// newShifts draws the transformations' areas on the map. One that crosses the antimeridian becomes two.
func (p *placement) newShifts(all []registry.Transformation) (made shifts) {
	for _, t := range all {
		areas := []Box{{t.Area[0], t.Area[1], t.Area[2], t.Area[3]}}
		if a := areas[0]; a.XMin > a.XMax {
			areas = []Box{{a.XMin, a.YMin, 180, a.YMax}, {-180, a.YMin, a.XMax, a.YMax}}
		}
		for _, area := range areas {
			s := shift{
				Transformation: t, box: wholePlane,
				from: projection.NewEllipsoid(t.SemiMajor, t.Flattening), to: projection.NewEllipsoid(earthRadius, earthFlattening),
				size: (area.XMax - area.XMin) * (math.Sin(area.YMax*degree) - math.Sin(area.YMin*degree)),
			}
			if len(all) == 1 {
				return shifts{s}
			}
			if area != world {
				s.box = p.outlineBox(area)
			}
			made = append(made, s)
		}
	}
	return made
}

// outlineBox bounds an area in stored coordinates by the same points of its outline as PROJ does,
// so that both change transformation at the same line.
func (p *placement) outlineBox(area Box) Box {
	const steps = 20
	box := EmptyBox()
	for i := range steps + 1 {
		along := float64(i) / steps
		for _, at := range [][2]float64{{along, 0}, {along, 1}, {0, along}, {1, along}} {
			lon, lat := area.at(at[0], at[1])
			if x, y := p.forward(wrapLongitude(lon-p.meridian), lat); isFinite(x + y) {
				box = box.with(x, y)
			}
		}
	}
	return box
}

// shiftAt chooses as PROJ does: the most accurate transformation whose area holds a stored position,
// and outside all areas the first.
func (p *placement) shiftAt(x, y float64) (best *shift) {
	if p.isDegrees {
		x = wrapLongitude(x)
	}
	for i := range p.shifts {
		s := &p.shifts[i]
		if s.box.XMin <= x && x <= s.box.XMax && s.box.YMin <= y && y <= s.box.YMax && (best == nil || s.beats(best)) {
			best = s
		}
	}
	if best == nil {
		return &p.shifts[0]
	}
	return best
}

// beats reports whether a transformation is preferred to an earlier one.
func (s *shift) beats(earlier *shift) bool {
	if s.Accuracy == earlier.Accuracy {
		return !s.IsOffshore && !earlier.WinsTies && s.size < earlier.size
	}
	return !s.IsOffshore && s.Accuracy >= 0 && s.Accuracy < earlier.Accuracy
}

// apply moves a position in degrees, whose height is in metres.
func (s *shift) apply(lon, lat, height float64) (float64, float64) {
	lon, lat = lon+s.Offset[0], lat+s.Offset[1]
	m := s.Matrix
	if m == nil {
		return lon, lat
	}
	x, y, z := s.from.Geocentric(lon*degree, lat*degree, height)
	toX := x + m[0][0]*x + m[0][1]*y + m[0][2]*z + m[0][3]
	toY := y + m[1][0]*x + m[1][1]*y + m[1][2]*z + m[1][3]
	toZ := z + m[2][0]*x + m[2][1]*y + m[2][2]*z + m[2][3]
	lat = s.to.Latitude(toX, toY, toZ) * (1 / degree)
	// Away from the poles the longitude turns so little that two terms give the arctangent.
	if sin, cos := x*toY-y*toX, x*toX+y*toY; math.Abs(sin) < cos/100 {
		tan := sin / cos
		return lon + tan*(1-tan*tan*(1.0/3))*(1/degree), lat
	}
	return math.Atan2(toY, toX) / degree, lat
}

// reach is the furthest that a transformation moves any position, in metres.
func reach(t registry.Transformation) float64 {
	length := func(x, y, z float64) float64 { return math.Hypot(math.Hypot(x, y), z) }
	metres := earthRadius * degree * math.Hypot(t.Offset[0], t.Offset[1])
	if m := t.Matrix; m != nil {
		rotation := length(m[2][1], m[0][2], m[1][0])
		metres += length(m[0][3], m[1][3], m[2][3]) + earthRadius*(rotation+math.Abs(t.Flattening-earthFlattening))
	}
	return metres
}

func (all shifts) reach() (most float64) {
	for _, s := range all {
		most = max(most, reach(s.Transformation))
	}
	return most
}

func (all shifts) markDisputed() {
	for i, s := range all {
		lon, lat := Box{s.Area[0], s.Area[1], s.Area[2], s.Area[3]}.Middle()
		overlaps := s.box.Intersects(all[0].box) && !s.IsBallpark && !all[0].IsBallpark
		all[i].isDisputed = overlaps && shifts{all[0], s}.spread(lon, lat, []Box{s.box}) > 1000
	}
}

// spread is the largest distance, in metres, between the results of the first shift and those of the shifts whose
// areas intersect the boxes.
func (all shifts) spread(lon, lat float64, boxes []Box) float64 {
	places := EmptyBox()
	for i, s := range all {
		if i == 0 || slices.ContainsFunc(boxes, s.box.Intersects) {
			movedLon, movedLat := s.apply(lon, lat, 0)
			places = places.with(math.Remainder(movedLon-lon, 360)*math.Cos(lat*degree), movedLat)
		}
	}
	if places.IsEmpty() {
		return 0
	}
	return earthRadius * degree * math.Hypot(places.XMax-places.XMin, places.YMax-places.YMin)
}
