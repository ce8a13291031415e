package geo

// EachPath visits the non-empty points, lines and rings of a valid geometry, as x and y pairs that are valid only
// during the call. The kind is Point, LineString or, for a ring, Polygon.
func EachPath(wkb []byte, visit func(kind Type, xy []float64)) {
	var xy []float64
	(&cursor{rest: wkb}).eachPath(func(r run, kind Type, _ bool) {
		xy = xy[:0]
		for i := 0; i < len(r.data); i += r.stride() {
			x, y := r.xy(i)
			xy = append(xy, x, y)
		}
		visit(kind, xy)
	})
}
