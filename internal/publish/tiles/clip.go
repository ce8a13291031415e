package tiles

import "math"

// clipper cuts paths to a box. It reuses its memory.
type clipper struct{ halves [2]paths }

// clip adds to out what a box holds of a path. The pieces of a ring stay joined along the box's
// edge, by lines that enclose nothing and that a [repairer] removes.
func (c *clipper) clip(out *paths, k kind, path []point, to box) {
	switch b := boxOf(path); {
	case !to.meets(b):
	case to.holds(b):
		out.add(path...)
	case k == points:
		for _, p := range path {
			if to.holds(box{p, p}) {
				out.points = append(out.points, p)
			}
		}
		out.end(1)
	default:
		from, into := &c.halves[0], &c.halves[1]
		from.reset()
		from.add(path...)
		for _, s := range [...]side{{1, 0, to.min.x}, {-1, 0, -to.max.x}, {0, 1, to.min.y}, {0, -1, -to.max.y}} {
			into.reset()
			for i := range from.ends {
				s.cut(into, from.path(i), k == polygons)
			}
			from, into = into, from
		}
		for i := range from.ends {
			if piece := from.path(i); k == lines || !liesOnEdge(piece, to) {
				out.add(piece...)
			}
		}
	}
}

// liesOnEdge reports whether a ring only runs back and forth along the edge of a box.
func liesOnEdge(ring []point, b box) bool {
	inside := b.grown(-1)
	for _, p := range ring {
		if inside.holds(box{p, p}) {
			return false
		}
	}
	return area(ring) == 0
}

// side is the half of the plane where x*p.x + y*p.y is at least limit.
type side struct{ x, y, limit int64 }

func (s side) depth(p point) int64 { return s.x*p.x + s.y*p.y - s.limit }

func (s side) cut(out *paths, path []point, isRing bool) {
	last := path[0]
	if isRing {
		last = path[len(path)-1]
	}
	for _, p := range path {
		from, to := s.depth(last), s.depth(p)
		if from < 0 != (to < 0) {
			share := float64(from) / float64(from-to)
			out.points = append(out.points, point{last.x + round(share*float64(p.x-last.x)), last.y + round(share*float64(p.y-last.y))})
		}
		if last = p; to >= 0 {
			out.points = append(out.points, p)
		} else if !isRing {
			out.end(1)
		}
	}
	out.end(1)
}

func round(x float64) int64 { return int64(math.Floor(x + 0.5)) }

// simplify adds to out the points of a path that Douglas and Peucker's method keeps.
func simplify(out *paths, path []point, tolerance float64, isRing bool) {
	out.points = append(out.points, path[0])
	if isRing {
		out.points = appendBetween(out.points, path[0], path[1:], path[0], tolerance*tolerance)
	} else if last := len(path) - 1; last > 0 {
		out.points = append(appendBetween(out.points, path[0], path[1:last], path[last], tolerance*tolerance), path[last])
	}
}

// appendBetween appends those of the points between a and b that matter at a squared tolerance.
func appendBetween(dst []point, a point, between []point, b point, tolerance float64) []point {
	for len(between) > 0 {
		dx, dy := b.x-a.x, b.y-a.y
		length := max(dx*dx+dy*dy, 1)
		// Squared distances from the segment are compared times its squared length, to save dividing.
		farthest, most := -1, int64(tolerance*float64(length))
		for i, p := range between {
			x, y := p.x-a.x, p.y-a.y
			across, along := x*dy-y*dx, x*dx+y*dy
			beyond := max(-along, along-length, 0)
			distance := across*across + beyond*beyond
			if a == b {
				distance = x*x + y*y
			}
			if distance > most {
				farthest, most = i, distance
			}
		}
		if farthest < 0 {
			break
		}
		dst = append(appendBetween(dst, a, between[:farthest], between[farthest], tolerance), between[farthest])
		a, between = between[farthest], between[farthest+1:]
	}
	return dst
}
