package geo

import (
	"math"
	"math/bits"
)

// Landmark recognises a geometry after another program has saved it. It hashes the length of the first point, line or ring,
// and its positions nearest the ends, to five decimals. So it stays the same if a geometry becomes a multi-geometry, a ring is
// reversed, heights are dropped or degrees are rounded to seven decimals, as formats and their writers do.
// Records keep samples that depend on it, so the function must not change.
func Landmark(wkb []byte) uint64 {
	r := firstRun(wkb)
	if r.isEmptyPoint() {
		return 0
	}
	at := func(offset int) uint64 {
		x, y := r.xy(offset)
		return roundedBits(x)*0x9e3779b97f4a7c15 ^ bits.RotateLeft64(roundedBits(y), 32)*0xbf58476d1ce4e5b9
	}
	stride := r.stride()
	landmark := at(0) + uint64(len(r.data)/stride)
	if len(r.data) > stride {
		landmark += bits.RotateLeft64(at(stride)+at(len(r.data)-2*stride), 17) // a sum, since a reversed ring swaps the two
	}
	return landmark
}

func roundedBits(coordinate float64) uint64 {
	word := math.Float64bits(math.RoundToEven(coordinate*1e5) + 0) // which turns -0 into 0
	return word ^ word>>32
}

// firstRun returns the positions of the first point, line or ring. It has none if that is empty or malformed.
func firstRun(wkb []byte) run {
	c := cursor{rest: wkb}
	t := c.header(0, 0)
	for depth := 1; t.Kind() >= MultiPoint && c.parts() > 0; depth++ {
		t = c.header(t, depth)
	}
	if kind := t.Kind(); kind == 0 || kind >= MultiPoint || kind == Polygon && c.parts() == 0 {
		return run{}
	}
	return c.positions(t)
}
