package projection

import "math"

func (s conformalSphere) stereographic() Projection {
	centre := horizonAt(s.lat0)
	return s.carry(func(lon, lat float64) (float64, float64) {
		east, north, up := centre.local(lon, lat)
		return 2 * east / (1 + up), 2 * north / (1 + up)
	}, func(x, y float64) (float64, float64) {
		return centre.global(x, y, 1-(x*x+y*y)/4)
	})
}

// stereographic is Snyder's form, which is also EPSG's at the poles.
func stereographic(e Ellipsoid, p Parameters) Projection {
	psi := e.isometric(p[Lat0])
	return conformalSphere{e, 1, 0, e.parallel(p[Lat0]) * math.Cosh(psi), gudermannian(psi)}.stereographic()
}

// polarStereographic is true to scale along Lat1.
func polarStereographic(e Ellipsoid, p Parameters) Projection {
	radius := e.parallel(p[Lat1]) * math.Exp(math.Abs(e.isometric(p[Lat1]))) / 2
	return conformalSphere{e, 1, 0, radius, math.Copysign(math.Pi/2, p[Lat1])}.stereographic()
}

func obliqueStereographic(e Ellipsoid, p Parameters) Projection {
	return gaussSphere(e, p[Lat0]).stereographic()
}

func lambertAzimuthal(e Ellipsoid, p Parameters) Projection {
	centre, radius, squeeze := horizonAt(e.toAuthalic.at(p[Lat0])), e.authalicRadius(), 1.0
	if centre.cos > 1e-9 {
		squeeze = e.parallel(p[Lat0]) / (radius * centre.cos)
	}
	return Projection{
		Forward: func(lon, lat float64) (float64, float64) {
			east, north, up := centre.local(lon, e.toAuthalic.at(lat))
			k := math.Sqrt(2 / (1 + up))
			return k * east, k * north
		},
		Inverse: func(x, y float64) (float64, float64) {
			r2 := x*x + y*y
			k := math.Sqrt(1 - r2/4)
			lon, lat := centre.global(k*x, k*y, 1-r2/2)
			return lon, e.fromAuthalic.at(lat)
		},
	}.scaled(radius*squeeze, radius/squeeze)
}

func orthographic(e Ellipsoid, p Parameters) Projection {
	e.A = 1
	centre := horizonAt(p[Lat0])
	x0, _, z0 := e.Geocentric(0, p[Lat0], 0)
	return Projection{
		Forward: func(lon, lat float64) (float64, float64) {
			if _, _, up := centre.local(lon, lat); up < 0 {
				return nowhere()
			}
			x, y, z := e.Geocentric(lon, lat, 0)
			return y, (z-z0)*centre.cos - (x-x0)*centre.sin
		},
		Inverse: func(east, north float64) (float64, float64) {
			// Drop from the tangent plane to the surface, which is a quadratic in the height.
			x, z, polar := x0-north*centre.sin, z0+north*centre.cos, 1/(1-e.e2)
			a := centre.cos*centre.cos + polar*centre.sin*centre.sin
			b := x*centre.cos + polar*z*centre.sin
			height := (math.Sqrt(b*b-a*(x*x+east*east+polar*z*z-1)) - b) / a
			x, z = x+height*centre.cos, z+height*centre.sin
			return math.Atan2(east, x), e.Latitude(x, east, z)
		},
	}
}

func azimuthalEquidistant(e Ellipsoid, p Parameters) Projection {
	centre, halfMeridian := horizonAt(p[Lat0]), math.Pi*e.rectifyingRadius()
	return refined(func(lon, lat float64) (float64, float64) {
		return e.geodesic(p[Lat0], lon, lat)
	}, func(x, y float64) (float64, float64) {
		distance := math.Hypot(x, y)
		if distance > halfMeridian {
			return nowhere()
		}
		sin, cos := math.Sincos(distance)
		return centre.global(x*sin, y*sin, cos*max(distance, 1e-300))
	})
}

// guam is EPSG's approximation of azimuthalEquidistant for that island.
func guam(e Ellipsoid, p Parameters) Projection {
	y0 := e.arc(p[Lat0])
	return refined(func(lon, lat float64) (float64, float64) {
		x := lon * e.parallel(lat)
		return x, e.arc(lat) - y0 + x*x*math.Tan(lat)/(2*e.normal(lat))
	}, sinusoidal(e, p).Inverse)
}

// geodesic returns the shortest way from (0, lat0) as eastward and northward lengths.
// It is Vincenty's method, which fails beside the antipode.
func (e *Ellipsoid) geodesic(lat0, lon, lat float64) (float64, float64) {
	reduced := func(lat float64) float64 { return math.Atan((1 - e.F) * math.Tan(lat)) }
	start, end := horizonAt(reduced(lat0)), reduced(lat)
	sphereLon := lon
	for range 50 {
		east, north, cos := start.local(sphereLon, end)
		sin := math.Hypot(east, north)
		if sin == 0 {
			return 0, 0
		}
		angle, sinAzimuth := math.Atan2(sin, cos), start.cos*east/sin
		cos2Azimuth := 1 - sinAzimuth*sinAzimuth
		mid := cos - 2*start.sin*math.Sin(end)/max(cos2Azimuth, 1e-300)
		c := e.F / 16 * cos2Azimuth * (4 + e.F*(4-3*cos2Azimuth))
		next := lon + (1-c)*e.F*sinAzimuth*(angle+c*sin*(mid+c*cos*(2*mid*mid-1)))
		if math.Abs(next-sphereLon) < 1e-12 {
			u2 := cos2Azimuth * e.e2 / (1 - e.e2)
			a, b := 1+u2*(4096+u2*(320*u2-768))/16384, u2*(256+u2*(74*u2-128))/1024
			bend := cos*(2*mid*mid-1) - b/6*mid*(4*sin*sin-3)*(4*mid*mid-3)
			length := (1 - e.F) * a * (angle - b*sin*(mid+b/4*bend))
			return length * east / sin, length * north / sin
		}
		sphereLon = next
	}
	return nowhere()
}
