package tiles

import (
	"cmp"
	"slices"
	"sort"
)

// repairer turns any rings on a tile's grid into valid polygons. Clipping, rounding and simplifying can make rings cross and
// touch. So it snap-rounds their edges, keeps the edges between a zero and a non-zero winding number, and joins those into
// new rings. All its arithmetic is exact.
type repairer struct {
	edges, pieces []edge
	nodes, stops  []point
	active        []int
	arcs          []arc
	walk          []int
	visited       map[point]int
	loops         []loop
	rings         paths
	order         []int
}

// edge has a before b. The winding number is higher by weight on its upper side, where [cross] is positive.
type edge struct {
	a, b   point
	weight int

	winding int // on the upper side
	floor   int // the nearest edge of the outline at or under this one
	under   int // the nearest one under it
	loop    int
}

func newEdge(a, b point, weight int) edge {
	if b.before(a) {
		return edge{a: b, b: a, weight: -weight}
	}
	return edge{a: a, b: b, weight: weight}
}

// arc is an edge of the outline, with the inside where [cross] is positive.
type arc struct {
	from, to point
	edge     int
	used     bool
}

// loop is a ring of the outline. Its first edge is the first that a sweep meets.
type loop struct{ first, shell int }

func comparePoints(p, q point) int {
	if p.x != q.x {
		return cmp.Compare(p.x, q.x)
	}
	return cmp.Compare(p.y, q.y)
}

// repair replaces rings with shells, each followed by its holes.
func (r *repairer) repair(rings *paths) {
	if len(rings.ends) == 0 || len(rings.ends) == 1 && isStar(rings.points) {
		return
	}
	r.edges, r.nodes = r.edges[:0], append(r.nodes[:0], rings.points...)
	for i := range rings.ends {
		ring := rings.path(i)
		last := ring[len(ring)-1]
		for _, p := range ring {
			if p != last {
				r.edges = append(r.edges, newEdge(last, p, 1))
			}
			last = p
		}
	}
	r.findCrossings()
	r.snap()
	r.findOutline()
	r.trace()
	r.nest(rings)
}

// isStar reports whether a ring goes once round its middle and never turns back. It is then a valid shell, as most are.
func isStar(ring []point) bool {
	n, turns := int64(len(ring)), 0
	var sum point
	for _, p := range ring {
		sum = point{sum.x + p.x, sum.y + p.y}
	}
	last := point{ring[n-1].x*n - sum.x, ring[n-1].y*n - sum.y}
	for _, p := range ring {
		p = point{p.x*n - sum.x, p.y*n - sum.y}
		if cross(point{}, last, p) <= 0 {
			return false
		}
		if last.y < 0 && p.y >= 0 {
			turns++
		}
		last = p
	}
	return turns == 1 && n < 1<<16 // more could have overflowed
}

// findCrossings adds a node at the cell of each crossing, and sorts the nodes.
func (r *repairer) findCrossings() {
	slices.SortFunc(r.edges, func(e, f edge) int { return cmp.Compare(e.a.x, f.a.x) })
	tidyAt := 1 << 20
	for i := range r.edges {
		e := &r.edges[i]
		top, bottom := min(e.a.y, e.b.y), max(e.a.y, e.b.y)
		for j := i + 1; j < len(r.edges) && r.edges[j].a.x < e.b.x; j++ {
			f := &r.edges[j]
			if max(f.a.y, f.b.y) <= top || min(f.a.y, f.b.y) >= bottom {
				continue
			}
			from, to := cross(f.a, f.b, e.a), cross(f.a, f.b, e.b)
			if from*to < 0 && cross(e.a, e.b, f.a)*cross(e.a, e.b, f.b) < 0 {
				r.nodes = append(r.nodes, point{e.a.x + nearest(from*(e.b.x-e.a.x), from-to), e.a.y + nearest(from*(e.b.y-e.a.y), from-to)})
			}
		}
		if len(r.nodes) > tidyAt || i == len(r.edges)-1 {
			slices.SortFunc(r.nodes, comparePoints)
			r.nodes = slices.Compact(r.nodes)
			tidyAt = max(tidyAt, 2*len(r.nodes))
		}
	}
}

// nearest rounds n/d, with halves going up.
func nearest(n, d int64) int64 {
	if d < 0 {
		n, d = -n, -d
	}
	n, d = 2*n+d, 2*d
	if n < 0 {
		n -= d - 1
	}
	return n / d
}

// snap leads each edge through the nodes whose cells it passes. The pieces meet only at their ends.
// They are sorted for a sweep, and those that coincide are added up.
func (r *repairer) snap() {
	r.pieces = r.pieces[:0]
	for _, e := range r.edges {
		top, bottom := min(e.a.y, e.b.y), max(e.a.y, e.b.y)
		first, _ := slices.BinarySearchFunc(r.nodes, point{e.a.x, top}, comparePoints)
		r.stops = r.stops[:0]
		for _, p := range r.nodes[first:] {
			if (point{e.b.x, bottom}).before(p) {
				break
			} else if top <= p.y && p.y <= bottom && e.passes(p) {
				r.stops = append(r.stops, p)
			}
		}
		if e.b.y < e.a.y {
			slices.SortFunc(r.stops, func(p, q point) int { return comparePoints(point{p.x, -p.y}, point{q.x, -q.y}) })
		}
		for i := 1; i < len(r.stops); i++ {
			r.pieces = append(r.pieces, newEdge(r.stops[i-1], r.stops[i], e.weight))
		}
	}
	slices.SortFunc(r.pieces, func(e, f edge) int {
		if e.a != f.a {
			return comparePoints(e.a, f.a)
		}
		return cmp.Compare(0, cross(e.a, e.b, f.b))
	})
	r.edges = r.edges[:0]
	for _, e := range r.pieces {
		if last := len(r.edges) - 1; last >= 0 && r.edges[last].a == e.a && r.edges[last].b == e.b {
			r.edges[last].weight += e.weight
		} else {
			r.edges = append(r.edges, e)
		}
	}
}

// passes reports whether the edge meets the cell of a point in its box. A cell includes only its lowest corner.
func (e *edge) passes(p point) bool {
	dx, dy := e.b.x-e.a.x, e.b.y-e.a.y
	offset, reach := 2*cross(e.a, e.b, p), dx+max(dy, -dy)
	return -reach < offset && offset < reach || dy < 0 && offset == reach
}

// findOutline sweeps over the edges to find the winding number on each side of each.
func (r *repairer) findOutline() {
	r.active, r.arcs = r.active[:0], r.arcs[:0]
	for i := range r.edges {
		e := &r.edges[i]
		r.active = slices.DeleteFunc(r.active, func(j int) bool { return !e.a.before(r.edges[j].b) })
		at := sort.Search(len(r.active), func(j int) bool { return cross(r.edges[r.active[j]].a, r.edges[r.active[j]].b, e.a) < 0 })
		below := 0
		if at > 0 {
			below, e.under = r.edges[r.active[at-1]].winding, r.edges[r.active[at-1]].floor
		}
		r.active = slices.Insert(r.active, at, i)
		switch e.winding, e.floor = below+e.weight, i; {
		case below == 0 && e.winding != 0:
			r.arcs = append(r.arcs, arc{from: e.a, to: e.b, edge: i})
		case below != 0 && e.winding == 0:
			r.arcs = append(r.arcs, arc{from: e.b, to: e.a, edge: i})
		default:
			e.floor = e.under
		}
	}
	slices.SortFunc(r.arcs, func(a, b arc) int { return comparePoints(a.from, b.from) })
}

// trace walks round each face, and cuts off a loop wherever the walk comes back to a point.
func (r *repairer) trace() {
	if r.loops = r.loops[:0]; r.visited == nil {
		r.visited = map[point]int{}
	}
	r.rings.reset()
	for start := range r.arcs {
		for i := start; !r.arcs[i].used; i = r.next(r.arcs[i]) {
			a := &r.arcs[i]
			a.used, r.visited[a.from] = true, len(r.walk)
			r.walk = append(r.walk, i)
			if since, closes := r.visited[a.to]; closes {
				r.addLoop(r.walk[since:])
				r.walk = r.walk[:since]
			}
		}
	}
}

// next finds the arc that follows one round the same face, which is the one that turns most to the inside.
func (r *repairer) next(a arc) int {
	best, _ := slices.BinarySearchFunc(r.arcs, a.to, func(b arc, p point) int { return comparePoints(b.from, p) })
	for i := best + 1; i < len(r.arcs) && r.arcs[i].from == a.to; i++ {
		inward, bestInward := cross(a.from, a.to, r.arcs[i].to) > 0, cross(a.from, a.to, r.arcs[best].to) > 0
		if inward && !bestInward || inward == bestInward && cross(a.to, r.arcs[best].to, r.arcs[i].to) > 0 {
			best = i
		}
	}
	return best
}

func (r *repairer) addLoop(walk []int) {
	l := loop{first: len(r.edges), shell: -1}
	for _, i := range walk {
		a := r.arcs[i]
		delete(r.visited, a.from)
		r.edges[a.edge].loop, l.first = len(r.loops), min(l.first, a.edge)
		r.rings.points = append(r.rings.points, a.from)
	}
	if area(r.rings.open()) > 0 {
		l.shell = len(r.loops)
	}
	r.rings.end(0)
	r.loops = append(r.loops, l)
}

// nest puts each hole after its shell. The edge under a hole's first is of that shell, or of an earlier hole in it.
func (r *repairer) nest(out *paths) {
	r.order = r.order[:0]
	for i := range r.loops {
		r.order = append(r.order, i)
	}
	slices.SortFunc(r.order, func(i, j int) int { return r.loops[i].first - r.loops[j].first })
	for _, i := range r.order {
		if l := &r.loops[i]; l.shell < 0 {
			l.shell = r.loops[r.edges[r.edges[l.first].under].loop].shell
		}
	}
	slices.SortStableFunc(r.order, func(i, j int) int { return r.loops[i].shell - r.loops[j].shell })
	out.reset()
	for _, i := range r.order {
		out.add(r.rings.path(i)...)
	}
}
