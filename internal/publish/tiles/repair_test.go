package tiles

import (
	"math/rand/v2"
	"testing"
)

func eachEdge(rings *paths, visit func(ring int, a, b point)) {
	for i := range rings.ends {
		ring := rings.path(i)
		for j, p := range ring {
			visit(i, p, ring[(j+1)%len(ring)])
		}
	}
}

// winding counts how often the rings go round a point, and tells whether one of them comes near it.
func winding(rings *paths, p point) (turns int, isNear bool) {
	eachEdge(rings, func(_ int, a, b point) {
		side, span := cross(a, b, p), boxOf([]point{a, b})
		isNear = isNear || span.grown(1).holds(box{p, p}) && max(side, -side) <= 2*span.span()
		if a.y <= p.y && p.y < b.y && side > 0 {
			turns++
		} else if b.y <= p.y && p.y < a.y && side < 0 {
			turns--
		}
	})
	return turns, isNear
}

func TestRepairedRingsCoverTheSameAndNeverCross(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var m repairer
	for range 3000 {
		var before, after paths
		size := 3 + r.Int64N(40)
		anywhere := func() point { return point{r.Int64N(size) - 5, r.Int64N(size) - 5} }
		for range 1 + r.IntN(3) {
			for range 3 + r.IntN(7) {
				before.points = append(before.points, anywhere())
			}
			after.add(before.open()...)
			before.end(3)
		}
		m.repair(&after)
		if len(after.ends) > 0 && area(after.path(0)) <= 0 {
			t.Fatalf("%v became %v, which starts with a hole", before, after)
		}
		eachEdge(&after, func(i int, a, b point) {
			starts := 0
			eachEdge(&after, func(j int, c, d point) {
				if i == j && a == c {
					starts++
				}
				if cross(a, b, c)*cross(a, b, d) < 0 && cross(c, d, a)*cross(c, d, b) < 0 || a == d && b == c || starts > 1 {
					t.Fatalf("%v became %v, in which %v-%v meets %v-%v", before, after, a, b, c, d)
				}
			})
		})
		for range 20 {
			p := anywhere()
			want, isNear := winding(&before, p)
			if got, _ := winding(&after, p); !isNear && got != min(want*want, 1) {
				t.Fatalf("%v became %v, which winds %d times round %v", before, after, got, p)
			}
		}
	}
}
