package geo

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/firn/firn/internal/geo/projection"
	"github.com/firn/firn/internal/geo/registry"
)

// Transform maps a position to WGS 84 degrees. It returns NaN for one that is nowhere on earth.
type Transform = func(x, y float64) (lon, lat float64)

// datumMargin is the distance in metres within which a datum is treated as WGS 84 for sorting and searching.
const datumMargin = 10

// ToLonLat returns the transform to WGS 84, with longitudes from -180 to 180, and false if there is none.
// It is for sorting, searching and drawing: unlike [RFC7946] it leaves a datum unshifted if that is
// within 10 m of WGS 84, or has no known transformation.
// The transform is safe for concurrent use. Making it is slow beside using it.
func (c CRS) ToLonLat() (Transform, bool) {
	p, ok := c.placement()
	if !ok {
		return nil, false
	}
	return p.toLonLat, true
}

// placement converts between the coordinates of a CRS and longitude and latitude.
type placement struct {
	// plane projects, in radians. For a geographic CRS it does nothing.
	plane projection.Projection
	// axes takes stored coordinates to the plane's east and north.
	axes [2][2]float64
	// meridian is the plane's central meridian, in degrees from Greenwich.
	meridian float64
	// latitude is a latitude in degrees at which the projection is valid, away from the poles.
	latitude float64
	figure   ellipsoid
	// shifts is empty for a datum that is, or has to be taken as, WGS 84.
	shifts shifts
	// isWGS84 is set if the datum is WGS 84 itself.
	isWGS84 bool
	// straightRun is a length, in stored units, over which a straight line stays straight on the earth.
	straightRun float64
	// isDegrees is set when stored coordinates are degrees from Greenwich.
	isDegrees bool
}

// isExact reports whether stored coordinates are WGS 84 degrees already.
func (p *placement) isExact() bool { return p.isDegrees && len(p.shifts) == 0 }

func (c CRS) placement() (*placement, bool) {
	if c == (CRS{}) {
		return &placement{plane: unprojectedPlane(), straightRun: 90, isDegrees: true, isWGS84: true}, true
	}
	d := c.definition()
	p, ok := d.placement()
	if !ok {
		return nil, false
	}
	if crs, bound := d.horizontal(); bound == nil && strings.HasPrefix(cmp.Or(crs.Base, crs).frame().key(), "World Geodetic System 1984") {
		p.isWGS84 = true
		return p, true
	}
	all, ok := d.transformations()
	// Outside its area, a transformation is still nearer the truth than none.
	all = slices.DeleteFunc(all, func(t registry.Transformation) bool { return t.IsBallpark })
	if slices.ContainsFunc(all, func(t registry.Transformation) bool { return reach(t) > datumMargin }) {
		p.shifts = p.newShifts(all)
	}
	return p, ok
}

// placement ties a CRS to its own datum, with no shifts.
func (d *definition) placement() (*placement, bool) {
	p := &placement{plane: unprojectedPlane(), straightRun: 90}
	crs, _ := d.horizontal()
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
	p.figure = frame.Ellipsoid
	p.meridian = frame.Meridian.Longitude.in(degreeUnit) / degree
	if crs == geographic {
		p.isDegrees = p.meridian == 0 && near(p.axes[0][0], degree) && near(p.axes[1][1], degree)
		return p, isFinite(p.meridian)
	}
	method, parameters := crs.Conversion.resolve()
	if method == nil {
		return nil, false
	}
	p.plane = method.New(projection.NewEllipsoid(p.figure.size()), parameters)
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

func (p *placement) toLonLat(x, y float64) (lon, lat float64) { return p.toLonLatAt(x, y, 0) }

// toLonLatAt takes a height in metres, which changes a shift by a few centimetres on a mountain.
func (p *placement) toLonLatAt(x, y, height float64) (lon, lat float64) {
	lon, lat = x, y
	if !p.isDegrees {
		lon, lat = p.plane.Inverse(x*p.axes[0][0]+y*p.axes[0][1], x*p.axes[1][0]+y*p.axes[1][1])
		lon, lat = lon/degree+p.meridian, lat/degree
	}
	if !(math.Abs(lat) <= 90+overshoot && math.Abs(lon) <= 720) {
		return math.NaN(), math.NaN()
	}
	if len(p.shifts) > 0 {
		lon, lat = p.shiftAt(x, y).apply(lon, lat, height)
	}
	return wrapLongitude(lon), max(-90, min(90, lat))
}

func wrapLongitude(lon float64) float64 {
	if math.Abs(lon) > 180+overshoot {
		return math.Remainder(lon, 360)
	}
	return max(-180, min(180, lon))
}
