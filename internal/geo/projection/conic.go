package projection

import (
	"math"
	"math/cmplx"
)

// conic makes a projection whose parallels are arcs of a given radius round an apex at (0, y0),
// and whose meridians turn n times their longitude. Radii have the sign of n.
func conic(n, y0 float64, radius, latitude func(float64) float64) Projection {
	sign := math.Copysign(1, n)
	return Projection{
		Forward: func(lon, lat float64) (float64, float64) {
			sin, cos := math.Sincos(n * lon)
			r := radius(lat)
			return r * sin, y0 - r*cos
		},
		Inverse: func(x, y float64) (float64, float64) {
			y = y0 - y
			return math.Atan2(sign*x, sign*y) / n, latitude(sign * math.Sqrt(x*x+y*y))
		},
	}
}

func isTangent(p Parameters) bool { return math.Abs(p[Lat1]-p[Lat2]) < 1e-9 }

func lambertConic(e Ellipsoid, p Parameters) Projection {
	n, psi1 := math.Sin(p[Lat1]), e.isometric(p[Lat1])
	if !isTangent(p) {
		n = math.Log(e.parallel(p[Lat1])/e.parallel(p[Lat2])) / (e.isometric(p[Lat2]) - psi1)
	}
	r1 := e.parallel(p[Lat1]) / n
	radius := func(lat float64) float64 { return r1 * math.Exp(n*(psi1-e.isometric(lat))) }
	return conic(n, radius(p[Lat0]), radius, func(r float64) float64 { return e.fromIsometric(psi1 - math.Log(r/r1)/n) })
}

// lambertConicAt touches the ellipsoid along the parallel that has the given role.
func lambertConicAt(parallel Role) builder {
	return func(e Ellipsoid, p Parameters) Projection {
		p[Lat1], p[Lat2] = p[parallel], p[parallel]
		return lambertConic(e, p)
	}
}

func albers(e Ellipsoid, p Parameters) Projection {
	polar := 2 * math.Pow(e.authalicRadius(), 2)
	q := func(lat float64) float64 { return polar * math.Sin(e.toAuthalic.at(lat)) }
	m1, m2, n := e.parallel(p[Lat1]), e.parallel(p[Lat2]), math.Sin(p[Lat1])
	if !isTangent(p) {
		n = (m1*m1 - m2*m2) / (q(p[Lat2]) - q(p[Lat1]))
	}
	c := m1*m1 + n*q(p[Lat1])
	radius := func(lat float64) float64 { return math.Sqrt(max(0, c-n*q(lat))) / n }
	return conic(n, radius(p[Lat0]), radius, func(r float64) float64 {
		return e.fromAuthalic.at(asin((c - r*r*n*n) / n / polar))
	})
}

func equidistantConic(e Ellipsoid, p Parameters) Projection {
	n := math.Sin(p[Lat1])
	if !isTangent(p) {
		n = (e.parallel(p[Lat1]) - e.parallel(p[Lat2])) / (e.arc(p[Lat2]) - e.arc(p[Lat1]))
	}
	equator := e.parallel(p[Lat1])/n + e.arc(p[Lat1])
	radius := func(lat float64) float64 { return equator - e.arc(lat) }
	return conic(n, radius(p[Lat0]), radius, func(r float64) float64 { return e.fromArc(equator - r) })
}

// krovak is a Lambert cone on Gauss's sphere, with its axis tilted by Azimuth.
func krovak(e Ellipsoid, p Parameters) Projection {
	cone := lambertConicAt(Lat1)(NewEllipsoid(1, 0), Parameters{Lat0: math.Pi / 2, Lat1: p[Lat1]})
	// Seen from the cone's equator on the central meridian, its axis is due north.
	tilted, level := horizonAt(-p[Azimuth]), horizonAt(0)
	return gaussSphere(e, p[Lat0]).carry(func(lon, lat float64) (float64, float64) {
		return cone.Forward(level.global(tilted.local(lon, lat)))
	}, func(x, y float64) (float64, float64) {
		return tilted.global(level.local(cone.Inverse(x, y)))
	})
}

// modifiedKrovak adds the polynomial of S-JTSK/05, a correction of less than a metre in Czechia.
func modifiedKrovak(e Ellipsoid, p Parameters) Projection {
	plain, metres := krovak(e, p), e.A*p[Scale]
	correction := func(x, y float64) (east, north float64) {
		z := complex(-y*metres-1089000, -x*metres-654000) // southing and westing from the evaluation point
		if cmplx.Abs(z) > 1e6 {                           // far abroad the polynomial runs wild
			return 0, 0
		}
		d := 2.946529277e-2 + 2.515965696e-2i +
			z*(1.193845912e-7-4.668270147e-7i+z*(9.233980362e-12+1.523735715e-12i+z*(1.696780024e-18+4.408314235e-18i))) +
			cmplx.Conj(z*z*z*z)*(-3.689471323e-24-8.331083518e-24i)
		return imag(d) / metres, real(d) / metres
	}
	return Projection{
		Forward: func(lon, lat float64) (float64, float64) {
			x, y := plain.Forward(lon, lat)
			east, north := correction(x, y)
			return x + east, y + north
		},
		Inverse: func(x, y float64) (float64, float64) {
			east, north := correction(x, y)
			return plain.Inverse(x-east, y-north)
		},
	}
}

func polyconic(e Ellipsoid, p Parameters) Projection {
	const onEquator = 1e-10
	y0 := e.arc(p[Lat0])
	return Projection{
		Forward: func(lon, lat float64) (float64, float64) {
			if math.Abs(lat) < onEquator {
				return lon, -y0
			}
			r, angle := e.normal(lat)/math.Tan(lat), lon*math.Sin(lat)
			return r * math.Sin(angle), e.arc(lat) - y0 + 2*r*math.Pow(math.Sin(angle/2), 2)
		},
		Inverse: func(x, y float64) (float64, float64) {
			// Find the parallel whose circle passes through the point.
			lat := solve(func(lat float64) (float64, float64) {
				sin, cos := math.Sincos(lat)
				rise, normal, meridional := y+y0-e.arc(lat), e.normal(lat), e.meridional(lat)
				chord2 := x*x + rise*rise
				return chord2*sin - 2*normal*cos*rise, (chord2 + 2*normal*meridional) * cos
			}, 0, 0)
			if math.Abs(lat) < onEquator {
				return x, 0
			}
			tan := math.Tan(lat)
			return math.Atan2(x*tan, e.normal(lat)-(y+y0-e.arc(lat))*tan) / math.Sin(lat), lat
		},
	}
}
