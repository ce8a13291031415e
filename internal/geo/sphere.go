package geo

import "math"

const degree = math.Pi / 180

// geodesicSlack widens an arc's bulge, so that it also covers the geodesic on the ellipsoid.
const geodesicSlack = 1.02

// vector is a direction from the centre of the earth.
type vector struct{ x, y, z float64 }

func direction(lon, lat float64) vector {
	sinLon, cosLon := math.Sincos(lon * degree)
	sinLat, cosLat := math.Sincos(lat * degree)
	return vector{cosLat * cosLon, cosLat * sinLon, sinLat}
}

func (a vector) cross(b vector) vector {
	return vector{a.y*b.z - a.z*b.y, a.z*b.x - a.x*b.z, a.x*b.y - a.y*b.x}
}

// coverArcs grows a box that holds a path's vertices to hold the great-circle arcs between them,
// and the pole that a shell goes round.
func coverArcs(box Box, r run, isShell bool) Box {
	lon0, lat0 := r.xy(0)
	a := direction(lon0, lat0)
	var winding, northing float64
	for i := r.stride(); i < len(r.data); i += r.stride() {
		lon, lat := r.xy(i)
		b := direction(lon, lat)
		step := math.Remainder(lon-lon0, 360)
		if math.Abs(lon-lon0) >= 180 {
			box.XMin, box.XMax = min(box.XMin, -180), max(box.XMax, 180)
		}
		winding += step
		northing += math.Abs(step) * (a.z + b.z)

		normal := a.cross(b)
		leaving, arriving := normal.cross(a).z, normal.cross(b).z
		if leaving*arriving < 0 && step != 0 {
			apex := math.Atan2(math.Hypot(normal.x, normal.y), math.Abs(normal.z)) / degree
			if top, bottom := max(lat0, lat), min(lat0, lat); leaving > 0 {
				box.YMax = max(box.YMax, min(90, top+(apex-top)*geodesicSlack))
			} else {
				box.YMin = min(box.YMin, max(-90, bottom-(apex+bottom)*geodesicSlack))
			}
		}
		lon0, lat0, a = lon, lat, b
	}
	// A ring that winds round the axis encloses the smaller of the two caps.
	if isShell && math.Abs(winding) > 180 {
		box = box.with(0, math.Copysign(90, northing))
	}
	return box
}

// meanDirection returns the mean of a valid geometry's vertices on the sphere.
func meanDirection(wkb []byte) (lon, lat float64) {
	var sum vector
	(&cursor{rest: wkb}).eachPath(func(r run, _ Type, _ bool) {
		for i := 0; i < len(r.data); i += r.stride() {
			v := direction(r.xy(i))
			sum = vector{sum.x + v.x, sum.y + v.y, sum.z + v.z}
		}
	})
	return math.Atan2(sum.y, sum.x) / degree, math.Atan2(sum.z, math.Hypot(sum.x, sum.y)) / degree
}
