package geo

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/firn/firn/internal/geo/projection"
	"github.com/firn/firn/internal/geo/registry"
)

// Accuracy is how far, in metres, ToLonLat may put a position from where PROJ does.
const Accuracy = 500

const earthRadius = 6378137

// ToLonLat returns the transform to WGS 84, with longitudes from -180 to 180, and false if there is none.
// The transform is safe for concurrent use. Making it is slow beside using it.
func (c CRS) ToLonLat() (Transform, bool) {
	p, ok := c.placement()
	if !ok {
		return nil, false
	}
	return p.toLonLat, true
}

// placement ties the coordinates of a CRS to the earth.
type placement struct {
	// plane projects, in radians. For a geographic CRS it does nothing.
	plane projection.Projection
	// axes takes stored coordinates to the plane's east and north.
	axes [2][2]float64
	// meridian is the plane's central meridian, in degrees from Greenwich.
	meridian float64
	// latitude is one at which the projection is at home, clear of the poles, in degrees.
	latitude float64
	// shift is nil for a datum that is, or has to be taken as, WGS 84.
	shift *helmert
	// margin is how far the transform may be off, in metres. It is at most Accuracy.
	margin float64
	// straightRun is a length, in stored units, over which a straight line stays straight on the earth.
	straightRun float64
	// isExact is set when stored coordinates are WGS 84 degrees already.
	isExact bool
}

func (c CRS) placement() (*placement, bool) {
	if c == (CRS{}) {
		return &placement{plane: unprojectedPlane(), straightRun: 90, isExact: true}, true
	}
	d := c.definition()
	p, ok := d.placement()
	if !ok || d.isDoubtful(p) {
		return nil, false
	}
	return p, true
}

// isDoubtful reports whether a placement could be further off than Accuracy.
func (d *definition) isDoubtful(p *placement) bool {
	if p.shift == nil || !p.shift.isFitted {
		return false
	}
	crs, _ := d.horizontal()
	code := cmp.Or(crs.code(), d.code())
	if known, _ := cmp.Or(crs.Base, crs).frame().official(); known.Disputed {
		if _, listed := registry.Definition(code); !listed { // nothing tells where it is used
			return true
		}
	}
	return registry.IsUnplaced(code)
}

func (d *definition) placement() (*placement, bool) {
	p := &placement{plane: unprojectedPlane(), straightRun: 90}
	crs, bound := d.horizontal()
	geographic := crs
	if crs.Type == "ProjectedCRS" && crs.Base != nil {
		geographic = crs.Base
	} else if !crs.isGeographic() {
		return nil, false
	}
	frame := geographic.frame()
	if !isEarth(frame.Ellipsoid) || !p.setAxes(crs.System.xy()) {
		return nil, false
	}
	figure := projection.NewEllipsoid(frame.Ellipsoid.size())
	p.meridian = frame.Meridian.Longitude.in(degreeUnit) / degree
	p.shift, p.margin = shiftOf(frame, figure, bound)
	if crs == geographic {
		p.isExact = p.shift == nil && p.meridian == 0 && near(p.axes[0][0], degree) && near(p.axes[1][1], degree)
		if p.isExact {
			p.margin = 0
		}
		return p, isFinite(p.meridian)
	}
	method, parameters := crs.Conversion.resolve()
	if method == nil {
		return nil, false
	}
	p.plane = method.New(figure, parameters)
	p.straightRun = 5000 / crs.System.Axes[0].Unit.Factor
	p.meridian += parameters[projection.Lon0] / degree
	p.latitude = max(-80, min(80, cmp.Or(parameters[projection.Lat0], parameters[projection.Lat1])/degree))
	// Parameters such as a cone with no opening give no map at all.
	_, lat := p.plane.Inverse(p.plane.Forward(0, p.latitude*degree))
	return p, isFinite(lat + p.meridian)
}

func isEarth(e ellipsoid) bool {
	a, f := e.size()
	return math.Abs(a/earthRadius-1) < 0.005 && f >= 0 && f < 0.01
}

func unprojectedPlane() projection.Projection {
	same := func(lon, lat float64) (float64, float64) { return lon, lat }
	return projection.Projection{Forward: same, Inverse: same, Repeats: true}
}

func (p *placement) setAxes(axes []axis) bool {
	if len(axes) < 2 {
		return false
	}
	for i, a := range axes[:2] {
		heading := slices.Index([]string{"east", "north", "west", "south"}, a.Direction)
		if heading < 0 {
			return false
		}
		p.axes[heading%2][i] = a.Unit.Factor * float64(1-heading/2*2)
	}
	return p.determinant() != 0
}

func (p *placement) determinant() float64 {
	return p.axes[0][0]*p.axes[1][1] - p.axes[0][1]*p.axes[1][0]
}

// forward takes degrees on the CRS's own datum, east of the central meridian, to stored coordinates.
func (p *placement) forward(lon, lat float64) (x, y float64) {
	east, north := p.plane.Forward(lon*degree, lat*degree)
	return (east*p.axes[1][1] - north*p.axes[0][1]) / p.determinant(), (north*p.axes[0][0] - east*p.axes[1][0]) / p.determinant()
}

// overshoot is how many degrees past a pole or the antimeridian count as rounding.
const overshoot = 1e-6

func (p *placement) toLonLat(x, y float64) (lon, lat float64) {
	lon, lat = x, y
	if !p.isExact {
		lon, lat = p.plane.Inverse(x*p.axes[0][0]+y*p.axes[0][1], x*p.axes[1][0]+y*p.axes[1][1])
		lon, lat = lon/degree+p.meridian, lat/degree
	}
	if !(math.Abs(lat) <= 90+overshoot && math.Abs(lon) <= 720) {
		return math.NaN(), math.NaN()
	}
	if p.shift != nil {
		lon, lat = p.shift.apply(lon, lat)
	}
	return wrapLongitude(lon), max(-90, min(90, lat))
}

func wrapLongitude(lon float64) float64 {
	if math.Abs(lon) > 180+overshoot {
		return math.Remainder(lon, 360)
	}
	return max(-180, min(180, lon))
}

// helmert moves positions from one datum to WGS 84.
type helmert struct {
	from, to projection.Ellipsoid
	// terms are translations, position-vector rotations and a change of scale, as in helmertParameters.
	terms [7]float64
	// isFitted is set when they are the registry's, and not the CRS's own.
	isFitted bool
}

// leastMargin covers the datums that are taken as WGS 84, in metres.
const leastMargin = 10

// projectionMargin covers the rounding in a projection of WGS 84 itself, in metres.
const projectionMargin = 0.05

// shiftOf returns a datum's shift, if it needs one, and how far that may be off.
// It prefers the transformation that a CRS is bound to over the registry's.
func shiftOf(frame datum, figure projection.Ellipsoid, bound *definition) (h *helmert, margin float64) {
	h = &helmert{from: figure, to: projection.NewEllipsoid(earthRadius, 1/298.257223563)}
	if bound != nil && h.read(bound.Transformation) {
		return h, leastMargin
	}
	if known, _ := frame.official(); known.Shift != nil {
		copy(h.terms[:], known.Shift[:])
		h.isFitted = true
		return h, known.Misfit + leastMargin
	}
	if strings.HasPrefix(frame.key(), "World Geodetic System 1984") {
		return nil, projectionMargin
	}
	return nil, leastMargin
}

// read takes the terms of a transformation, and reports whether it has any.
func (h *helmert) read(o operation) (found bool) {
	for _, given := range o.Parameters {
		for i, p := range helmertParameters {
			if given.is(p.code, p.name) && isFinite(given.number()) {
				h.terms[i], found = given.number(), found || given.number() != 0
			}
		}
	}
	if strings.HasPrefix(registry.Fold(o.Method.Name), "coordinateframe") {
		h.terms[3], h.terms[4], h.terms[5] = -h.terms[3], -h.terms[4], -h.terms[5]
	}
	return found
}

func (h *helmert) apply(lon, lat float64) (float64, float64) {
	x, y, z := h.from.Geocentric(lon*degree, lat*degree)
	t, scale := &h.terms, 1+h.terms[6]
	movedLon, movedLat := h.to.Geodetic(
		t[0]+scale*(x-t[5]*y+t[4]*z),
		t[1]+scale*(y+t[5]*x-t[3]*z),
		t[2]+scale*(z-t[4]*x+t[3]*y))
	return movedLon / degree, movedLat / degree
}

// reach is the furthest that the shift moves any position, in metres.
func (h *helmert) reach() float64 {
	if h == nil {
		return 0
	}
	t := &h.terms
	return math.Hypot(math.Hypot(t[0], t[1]), t[2]) +
		earthRadius*(math.Hypot(math.Hypot(t[3], t[4]), t[5])+math.Abs(h.from.F-h.to.F))
}
