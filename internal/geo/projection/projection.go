// Package projection implements the common map projections, after EPSG Guidance Note 7-2
// and Snyder's "Map Projections: A Working Manual". Angles are radians and lengths metres.
package projection

import "math"

// Role is what a parameter does, whatever a method or dialect calls it.
type Role int

// The roles of parameters.
const (
	Lat0 Role = iota
	Lon0
	Lat1 // the first standard parallel
	Lat2
	Azimuth
	Skew // the angle from the rectified to the skew grid
	Scale
	Easting
	Northing
	Height
	roleCount
)

// IsAngle reports whether the parameter is an angle. All others but Scale are lengths.
func (r Role) IsAngle() bool { return r < Scale }

// Parameters holds a value for each role.
type Parameters [roleCount]float64

// Defaults returns the values of parameters that are left out.
func Defaults() Parameters { return Parameters{Scale: 1} }

// Projection maps between a longitude from its central meridian with a latitude, and an easting
// with a northing. Both directions return NaN outside their domain.
type Projection struct {
	Forward func(lon, lat float64) (x, y float64)
	Inverse func(x, y float64) (lon, lat float64)
	// Repeats is set where maps go on sideways past the antimeridian.
	Repeats bool
}

// builder makes a projection for a semi-major axis of 1, before its scale and false origin.
type builder func(Ellipsoid, Parameters) Projection

// New returns the method's projection on an ellipsoid.
func (m *Method) New(e Ellipsoid, p Parameters) Projection {
	for _, role := range []Role{Lat0, Lat1, Lat2} {
		p[role] = clampLatitude(p[role]) // 90 of a rounded degree is just past the pole
	}
	unit := m.build(e, p)
	scale, x0, y0 := e.A*p[Scale], p[Easting], p[Northing]
	if m.reversed {
		x0, y0 = -x0, -y0
	}
	return Projection{
		Repeats: unit.Repeats,
		Forward: func(lon, lat float64) (float64, float64) {
			x, y := unit.Forward(lon, lat)
			return x*scale + x0, y*scale + y0
		},
		Inverse: func(x, y float64) (float64, float64) {
			lon, lat := unit.Inverse((x-x0)/scale, (y-y0)/scale)
			if !(math.Abs(lat) <= math.Pi/2+1e-6 && math.Abs(lon) <= 2*math.Pi+1e-6) {
				return nowhere()
			}
			return lon, clampLatitude(lat)
		},
	}
}

func clampLatitude(lat float64) float64 { return max(-math.Pi/2, min(math.Pi/2, lat)) }

type mapping = func(float64, float64) (float64, float64)

func nowhere() (float64, float64) { return math.NaN(), math.NaN() }

// asin tolerates a sine that rounding has pushed just past 1.
func asin(v float64) float64 {
	if size := math.Abs(v); size > 1 && size < 1+1e-7 {
		v /= size
	}
	return math.Asin(v)
}

// refined inverts forward iteratively. It starts from the inverse of a similar projection, and corrects by the
// remaining error.
func refined(forward, roughInverse mapping) Projection {
	return Projection{Forward: forward, Inverse: func(x, y float64) (float64, float64) {
		aimX, aimY := x, y
		for range 100 {
			lon, lat := roughInverse(aimX, aimY)
			gotX, gotY := forward(lon, lat)
			miss := math.Abs(x-gotX) + math.Abs(y-gotY)
			if miss < 1e-10 {
				return lon, lat
			}
			if math.IsNaN(miss) {
				break
			}
			aimX, aimY = aimX+x-gotX, aimY+y-gotY
		}
		return nowhere()
	}}
}

// onSphere builds on the sphere of the semi-major axis, with latitudes unchanged.
func onSphere(build builder) builder {
	return func(e Ellipsoid, p Parameters) Projection { return build(NewEllipsoid(e.A, 0), p) }
}

// onAuthalicSphere builds on the sphere of equal area, with latitudes unchanged.
func onAuthalicSphere(build builder) builder {
	return func(e Ellipsoid, p Parameters) Projection {
		return onSphere(build)(e, p).scaled(e.authalicRadius(), e.authalicRadius())
	}
}

func (p Projection) scaled(kx, ky float64) Projection {
	return Projection{
		Repeats: p.Repeats,
		Forward: func(lon, lat float64) (float64, float64) {
			x, y := p.Forward(lon, lat)
			return x * kx, y * ky
		},
		Inverse: func(x, y float64) (float64, float64) { return p.Inverse(x/kx, y/ky) },
	}
}
