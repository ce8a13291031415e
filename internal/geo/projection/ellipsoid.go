package projection

import "math"

// Ellipsoid is the figure of the earth. Its unexported methods give lengths in semi-major axes.
type Ellipsoid struct {
	A, F  float64 // the semi-major axis and the flattening
	e, e2 float64
	n     float64 // the third flattening, in which the series are written

	fromConformal, toAuthalic, fromAuthalic, toRectifying, fromRectifying series
}

// NewEllipsoid takes a semi-major axis and a flattening.
func NewEllipsoid(a, f float64) Ellipsoid {
	e2, n := f*(2-f), f/(2-f)
	n2, n3 := n*n, n*n*n
	return Ellipsoid{
		A: a, F: f, e: math.Sqrt(e2), e2: e2, n: n,
		fromConformal:  series{2*n - 2*n2/3 - 2*n3, 7*n2/3 - 8*n3/5, 56 * n3 / 15},
		toAuthalic:     series{-4*n/3 - 4*n2/45 + 88*n3/315, 34*n2/45 + 8*n3/105, -1532 * n3 / 2835},
		fromAuthalic:   series{4*n/3 + 4*n2/45 - 16*n3/35, 46*n2/45 + 152*n3/945, 3044 * n3 / 2835},
		toRectifying:   series{-3*n/2 + 9*n3/16, 15 * n2 / 16, -35 * n3 / 48},
		fromRectifying: series{3*n/2 - 27*n3/32, 21 * n2 / 16, 151 * n3 / 96},
	}
}

// series converts one kind of latitude to another: it adds multiples of sin 2φ, sin 4φ and sin 6φ.
type series [3]float64

func (s *series) at(lat float64) float64 {
	sin, cos := math.Sincos(2 * lat)
	return lat + sin*(s[0]+2*cos*s[1]+(4*cos*cos-1)*s[2])
}

// normal is the radius of curvature across the meridian.
func (e *Ellipsoid) normal(lat float64) float64 {
	sin := math.Sin(lat)
	return 1 / math.Sqrt(1-e.e2*sin*sin)
}

// meridional is the radius of curvature along the meridian.
func (e *Ellipsoid) meridional(lat float64) float64 { return (1 - e.e2) * math.Pow(e.normal(lat), 3) }

// parallel is the radius of a circle of latitude.
func (e *Ellipsoid) parallel(lat float64) float64 { return e.normal(lat) * math.Cos(lat) }

func (e *Ellipsoid) isometric(lat float64) float64 {
	return math.Asinh(math.Tan(lat)) - e.e*math.Atanh(e.e*math.Sin(lat))
}

func (e *Ellipsoid) fromIsometric(psi float64) float64 { return e.fromConformal.at(gudermannian(psi)) }

// gudermannian is the latitude on a sphere at an isometric latitude.
func gudermannian(psi float64) float64 { return math.Atan(math.Sinh(psi)) }

func (e *Ellipsoid) authalicRadius() float64 {
	if e.e == 0 {
		return 1
	}
	return math.Sqrt((1 + (1-e.e2)*math.Atanh(e.e)/e.e) / 2)
}

func (e *Ellipsoid) rectifyingRadius() float64 { return (1 + e.n*e.n/4) / (1 + e.n) }

// arc is the distance from the equator along a meridian.
func (e *Ellipsoid) arc(lat float64) float64 { return e.rectifyingRadius() * e.toRectifying.at(lat) }

func (e *Ellipsoid) fromArc(arc float64) float64 {
	return e.fromRectifying.at(arc / e.rectifyingRadius())
}

// Geocentric returns the position in metres of a point at a height above the surface.
func (e *Ellipsoid) Geocentric(lon, lat, height float64) (x, y, z float64) {
	sinLon, cosLon := math.Sincos(lon)
	sinLat, cosLat := math.Sincos(lat)
	normal := e.A / math.Sqrt(1-e.e2*sinLat*sinLat)
	fromAxis := (normal + height) * cosLat
	return fromAxis * cosLon, fromAxis * sinLon, (normal*(1-e.e2) + height) * sinLat
}

// Latitude returns that of a geocentric position, by Bowring's formula.
func (e *Ellipsoid) Latitude(x, y, z float64) float64 {
	squash, fromAxis := 1-e.F, math.Sqrt(x*x+y*y)
	sin, cos := z, fromAxis*squash // of the reduced latitude, times their length
	length2 := sin*sin + cos*cos
	k := e.e2 * e.A / (length2 * math.Sqrt(length2))
	return math.Atan((z*squash + k*sin*sin*sin) / ((fromAxis - k*cos*cos*cos) * squash))
}

// horizon is the local frame on a unit sphere at some latitude on the central meridian.
type horizon struct{ sin, cos float64 }

func horizonAt(lat float64) horizon {
	sin, cos := math.Sincos(lat)
	return horizon{sin, cos}
}

func (h horizon) local(lon, lat float64) (east, north, up float64) {
	sinLon, cosLon := math.Sincos(lon)
	sinLat, cosLat := math.Sincos(lat)
	return cosLat * sinLon, h.cos*sinLat - h.sin*cosLat*cosLon, h.sin*sinLat + h.cos*cosLat*cosLon
}

func (h horizon) global(east, north, up float64) (lon, lat float64) {
	outward := up*h.cos - north*h.sin
	return math.Atan2(east, outward), math.Atan2(up*h.sin+north*h.cos, math.Sqrt(east*east+outward*outward))
}

// conformalSphere is a sphere onto which the ellipsoid maps with no change of angles.
type conformalSphere struct {
	ellipsoid       Ellipsoid
	stretch, offset float64 // from the ellipsoid's isometric coordinates to the sphere's
	radius          float64
	lat0            float64 // the latitude on the sphere at which scale is true
}

// gaussSphere returns the conformal sphere that fits best round a latitude.
func gaussSphere(e Ellipsoid, lat float64) conformalSphere {
	stretch := math.Sqrt(1 + e.e2*math.Pow(math.Cos(lat), 4)/(1-e.e2))
	lat0 := math.Asin(math.Sin(lat) / stretch)
	offset := math.Asinh(math.Tan(lat0)) - stretch*e.isometric(lat)
	return conformalSphere{e, stretch, offset, math.Sqrt(e.normal(lat) * e.meridional(lat)), lat0}
}

// carry turns a projection of the unit sphere into one of the ellipsoid.
func (s conformalSphere) carry(forward, inverse mapping) Projection {
	return Projection{
		Forward: func(lon, lat float64) (float64, float64) {
			return forward(lon*s.stretch, gudermannian(s.stretch*s.ellipsoid.isometric(lat)+s.offset))
		},
		Inverse: func(x, y float64) (float64, float64) {
			lon, lat := inverse(x, y)
			return lon / s.stretch, s.ellipsoid.fromIsometric((math.Asinh(math.Tan(lat)) - s.offset) / s.stretch)
		},
	}.scaled(s.radius, s.radius)
}
