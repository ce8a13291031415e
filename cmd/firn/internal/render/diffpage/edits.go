package diffpage

import (
	"slices"
	"strings"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/internal/geo"
)

// The page shortens long values and thins large outlines. This file makes sure that what changed is in the part that stays.

const (
	longestValue = 1000
	// sharedBytes is how much of a shortened value comes before and after the part that differs.
	sharedBytes = 200
	// mostEdits is how many of the positions that differ are marked on each side.
	mostEdits = 100
)

// hold keeps an earlier value for the later side, if there is room.
func (g *gatherer) hold(r *row, name string, value []byte) {
	if g.held+len(value) > g.most.held {
		return
	}
	if r.earlier == nil {
		r.earlier = map[string][]byte{}
	}
	r.earlier[name] = value
	g.held += len(value)
}

func (g *gatherer) release(r *row) {
	for _, value := range r.earlier {
		g.held -= len(value)
	}
	r.earlier = nil
}

// shorten returns a value as the page holds it. When the later side of a long, changed value comes,
// both sides are cut round the part that differs.
func (g *gatherer) shorten(r *row, side int, name string, value []byte) string {
	if side == 0 && len(value) > longestValue-sharedBytes && slices.Contains(r.Changed, name) {
		g.hold(r, name, value)
	}
	earlier, isHeld := r.earlier[name]
	if side == 0 || !isHeld {
		return excerpt(value, 0, 0)
	}
	shorter, head, tail := min(len(earlier), len(value)), 0, 0
	for head < shorter && earlier[head] == value[head] {
		head++
	}
	for head+tail < shorter && earlier[len(earlier)-1-tail] == value[len(value)-1-tail] {
		tail++
	}
	if head, tail = max(head-sharedBytes, 0), max(tail-sharedBytes, 0); max(len(earlier), len(value)) <= longestValue {
		head, tail = 0, 0
	}
	r.Values[0][slices.Index(g.Names[0], name)] = new(excerpt(earlier, head, tail))
	return excerpt(value, head, tail)
}

// excerpt leaves out so many bytes at the start and at the end, and more at the end if the rest is too long.
func excerpt(value []byte, start, tail int) string {
	end := min(len(value)-tail, start+longestValue)
	text := strings.ToValidUTF8(string(value[start:end]), "")
	if start > 0 {
		text = "…" + text
	}
	if end < len(value) {
		text += "…"
	}
	return text
}

// compareOutlines draws both sides of a changed geometry so that they differ only where it does, and marks where.
func (g *gatherer) compareOutlines(r *row, before, after []byte) {
	sides := [2][]byte{before, after}
	thin := thinningFor(finePositions, before, after)
	thin.edits = map[position]bool{}
	all := [2][]position{positionsOf(before), positionsOf(after)}
	var counts [2]int
	for side, positions := range all {
		edits := without(positions, all[1-side])
		counts[side] = len(edits)
		for i := 0; i < len(edits); i += (len(edits) + mostEdits - 1) / mostEdits {
			thin.edits[edits[i]] = true
			// Where all of a geometry moved, its outline says so better than marks would.
			if point := g.projectors[side].appendPlace([]float64{0}, edits[i][0], edits[i][1]); len(point) > 1 && 2*len(edits) < len(positions) {
				r.Edits = append(r.Edits, point)
			}
		}
	}
	for side, wkb := range sides {
		r.Outlines[side] = g.projectors[side].outline(wkb, thin)
	}
	if counts == [2]int{} {
		r.Note = "no position moved: the order, heights, measures or type changed"
	} else if len(all[0]) > 1 || len(all[1]) > 1 {
		r.Note = render.Count(counts[0], "position") + " gone, " + render.Number(counts[1]) + " new"
	}
}

// positionsOf returns none for an invalid geometry.
func positionsOf(wkb []byte) (all []position) {
	if _, err := geo.Bounds(wkb, false); err != nil {
		return nil
	}
	geo.EachPath(wkb, func(_ geo.Type, xy []float64) {
		for pair := range slices.Chunk(xy, 2) {
			all = append(all, position(pair))
		}
	})
	return all
}

// without returns, once each, the positions that others lacks.
func without(positions, others []position) (left []position) {
	seen := make(map[position]bool, len(others))
	for _, p := range others {
		seen[p] = true
	}
	for _, p := range positions {
		if !seen[p] {
			left, seen[p] = append(left, p), true
		}
	}
	return left
}
