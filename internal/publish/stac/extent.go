package stac

import (
	"math"
	"slices"
)

// IsRougherExtent reports whether a document's box differs from a newer one's only as a change of the
// CRS registry would make it: by about a kilometre at most, or because there was no conversion.
func IsRougherExtent(older, newer *Object) bool {
	was, is := Box(older), Box(newer)
	if was == nil || is == nil || slices.Equal(was, is) {
		return false
	}
	return slices.Equal(was, []float64{-180, -90, 180, 90}) ||
		slices.EqualFunc(was, is, func(a, b float64) bool { return math.Abs(a-b) < 0.01 })
}
