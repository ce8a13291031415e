package tiles

import (
	"cmp"
	"slices"
	"sort"
)

// mender makes valid polygons of any rings on a tile's grid. Clipping, rounding and simplifying
// make rings cross and touch, so it snap-rounds their edges, keeps those that part what the rings
// wind round from what they do not, and joins these into new rings. All of it is exact.
type mender struct {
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

// mend replaces rings with shells, each followed by its holes.
func (m *mender) mend(rings *paths) {
	if len(rings.ends) == 0 || len(rings.ends) == 1 && isStar(rings.points) {
		return
	}
	m.edges, m.nodes = m.edges[:0], append(m.nodes[:0], rings.points...)
	for i := range rings.ends {
		ring := rings.path(i)
		last := ring[len(ring)-1]
		for _, p := range ring {
			if p != last {
				m.edges = append(m.edges, newEdge(last, p, 1))
			}
			last = p
		}
	}
	m.findCrossings()
	m.snap()
	m.findOutline()
	m.trace()
	m.nest(rings)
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
func (m *mender) findCrossings() {
	slices.SortFunc(m.edges, func(e, f edge) int { return cmp.Compare(e.a.x, f.a.x) })
	tidyAt := 1 << 20
	for i := range m.edges {
		e := &m.edges[i]
		top, bottom := min(e.a.y, e.b.y), max(e.a.y, e.b.y)
		for j := i + 1; j < len(m.edges) && m.edges[j].a.x < e.b.x; j++ {
			f := &m.edges[j]
			if max(f.a.y, f.b.y) <= top || min(f.a.y, f.b.y) >= bottom {
				continue
			}
			from, to := cross(f.a, f.b, e.a), cross(f.a, f.b, e.b)
			if from*to < 0 && cross(e.a, e.b, f.a)*cross(e.a, e.b, f.b) < 0 {
				m.nodes = append(m.nodes, point{e.a.x + nearest(from*(e.b.x-e.a.x), from-to), e.a.y + nearest(from*(e.b.y-e.a.y), from-to)})
			}
		}
		if len(m.nodes) > tidyAt || i == len(m.edges)-1 {
			slices.SortFunc(m.nodes, comparePoints)
			m.nodes = slices.Compact(m.nodes)
			tidyAt = max(tidyAt, 2*len(m.nodes))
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
func (m *mender) snap() {
	m.pieces = m.pieces[:0]
	for _, e := range m.edges {
		top, bottom := min(e.a.y, e.b.y), max(e.a.y, e.b.y)
		first, _ := slices.BinarySearchFunc(m.nodes, point{e.a.x, top}, comparePoints)
		m.stops = m.stops[:0]
		for _, p := range m.nodes[first:] {
			if (point{e.b.x, bottom}).before(p) {
				break
			} else if top <= p.y && p.y <= bottom && e.passes(p) {
				m.stops = append(m.stops, p)
			}
		}
		if e.b.y < e.a.y {
			slices.SortFunc(m.stops, func(p, q point) int { return comparePoints(point{p.x, -p.y}, point{q.x, -q.y}) })
		}
		for i := 1; i < len(m.stops); i++ {
			m.pieces = append(m.pieces, newEdge(m.stops[i-1], m.stops[i], e.weight))
		}
	}
	slices.SortFunc(m.pieces, func(e, f edge) int {
		if e.a != f.a {
			return comparePoints(e.a, f.a)
		}
		return cmp.Compare(0, cross(e.a, e.b, f.b))
	})
	m.edges = m.edges[:0]
	for _, e := range m.pieces {
		if last := len(m.edges) - 1; last >= 0 && m.edges[last].a == e.a && m.edges[last].b == e.b {
			m.edges[last].weight += e.weight
		} else {
			m.edges = append(m.edges, e)
		}
	}
}

// passes reports whether the edge meets the cell of a point in its box. Of its corners, a cell has only the least.
func (e *edge) passes(p point) bool {
	dx, dy := e.b.x-e.a.x, e.b.y-e.a.y
	offset, reach := 2*cross(e.a, e.b, p), dx+max(dy, -dy)
	return -reach < offset && offset < reach || dy < 0 && offset == reach
}

// findOutline sweeps over the edges to find the winding number on each side of each.
func (m *mender) findOutline() {
	m.active, m.arcs = m.active[:0], m.arcs[:0]
	for i := range m.edges {
		e := &m.edges[i]
		m.active = slices.DeleteFunc(m.active, func(j int) bool { return !e.a.before(m.edges[j].b) })
		at := sort.Search(len(m.active), func(j int) bool { return cross(m.edges[m.active[j]].a, m.edges[m.active[j]].b, e.a) < 0 })
		below := 0
		if at > 0 {
			below, e.under = m.edges[m.active[at-1]].winding, m.edges[m.active[at-1]].floor
		}
		m.active = slices.Insert(m.active, at, i)
		switch e.winding, e.floor = below+e.weight, i; {
		case below == 0 && e.winding != 0:
			m.arcs = append(m.arcs, arc{from: e.a, to: e.b, edge: i})
		case below != 0 && e.winding == 0:
			m.arcs = append(m.arcs, arc{from: e.b, to: e.a, edge: i})
		default:
			e.floor = e.under
		}
	}
	slices.SortFunc(m.arcs, func(a, b arc) int { return comparePoints(a.from, b.from) })
}

// trace walks round each face, and cuts off a loop wherever the walk comes back to a point.
func (m *mender) trace() {
	if m.loops = m.loops[:0]; m.visited == nil {
		m.visited = map[point]int{}
	}
	m.rings.reset()
	for start := range m.arcs {
		for i := start; !m.arcs[i].used; i = m.next(m.arcs[i]) {
			a := &m.arcs[i]
			a.used, m.visited[a.from] = true, len(m.walk)
			m.walk = append(m.walk, i)
			if since, closes := m.visited[a.to]; closes {
				m.addLoop(m.walk[since:])
				m.walk = m.walk[:since]
			}
		}
	}
}

// next finds the arc that follows one round the same face, which is the one that turns most to the inside.
func (m *mender) next(a arc) int {
	best, _ := slices.BinarySearchFunc(m.arcs, a.to, func(b arc, p point) int { return comparePoints(b.from, p) })
	for i := best + 1; i < len(m.arcs) && m.arcs[i].from == a.to; i++ {
		inward, bestInward := cross(a.from, a.to, m.arcs[i].to) > 0, cross(a.from, a.to, m.arcs[best].to) > 0
		if inward && !bestInward || inward == bestInward && cross(a.to, m.arcs[best].to, m.arcs[i].to) > 0 {
			best = i
		}
	}
	return best
}

func (m *mender) addLoop(walk []int) {
	l := loop{first: len(m.edges), shell: -1}
	for _, i := range walk {
		a := m.arcs[i]
		delete(m.visited, a.from)
		m.edges[a.edge].loop, l.first = len(m.loops), min(l.first, a.edge)
		m.rings.points = append(m.rings.points, a.from)
	}
	if area(m.rings.open()) > 0 {
		l.shell = len(m.loops)
	}
	m.rings.end(0)
	m.loops = append(m.loops, l)
}

// nest puts each hole after its shell. The edge under a hole's first is of that shell, or of an earlier hole in it.
func (m *mender) nest(out *paths) {
	m.order = m.order[:0]
	for i := range m.loops {
		m.order = append(m.order, i)
	}
	slices.SortFunc(m.order, func(i, j int) int { return m.loops[i].first - m.loops[j].first })
	for _, i := range m.order {
		if l := &m.loops[i]; l.shell < 0 {
			l.shell = m.loops[m.edges[m.edges[l.first].under].loop].shell
		}
	}
	slices.SortStableFunc(m.order, func(i, j int) int { return m.loops[i].shell - m.loops[j].shell })
	out.reset()
	for _, i := range m.order {
		out.add(m.rings.path(i)...)
	}
}
