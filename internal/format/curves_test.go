package format

import (
	"slices"
	"testing"

	"github.com/firn/firn/internal/format/source"
)

func wktFile(t *testing.T, wkt string) string {
	return saveFile(t, "a.csv", []byte("wkt\n\""+wkt+"\"\n"))
}

func TestCurvesWithoutArcsKeepTheirShape(t *testing.T) {
	for curved, want := range map[string]string{
		"COMPOUNDCURVE ((0 0, 1 1), CIRCULARSTRING (1 1, 2 2, 3 3))":                                   "LINESTRING (0 0, 1 1, 2 2, 3 3)",
		"MULTISURFACE (CURVEPOLYGON (COMPOUNDCURVE ((0 0, 0 1), (0 1, 1 1, 0 0))), EMPTY)":             "MULTIPOLYGON (((0 0, 0 1, 1 1, 0 0)), EMPTY)",
		"GEOMETRYCOLLECTION Z (POINT Z (1 2 3), MULTICURVE Z ((0 0 1, 1 1 2)))":                        "GEOMETRYCOLLECTION Z (POINT Z (1 2 3), MULTILINESTRING Z ((0 0 1, 1 1 2)))",
		"TIN Z (((0 0 1, 0 1 1, 1 1 2, 0 0 1)))":                                                       "MULTIPOLYGON Z (((0 0 1, 0 1 1, 1 1 2, 0 0 1)))",
		"01090000A0E610000001000000010200008001000000000000000000F03F00000000000000400000000000000840": "LINESTRING Z (1 2 3)",
	} {
		if s := expectTable(t, wktFile(t, curved), source.Options{}, "geometry binary", want); len(s.Notices) > 0 {
			t.Errorf("notices = %q", s.Notices)
		}
	}
	surface := flatGeobufFile(flatFields{fgbGeometryType: 12}, 0, flatFields{fgbGeometry: flatFields{fgbMemberList: []flatFields{flatTriangle}}})
	expectTable(t, saveFile(t, "a.fgb", surface), source.Options{}, "geometry binary", "MULTIPOLYGON (((0 0, 0 1, 1 1, 0 0)))")
	expectRefusal(t, wktFile(t, "CURVEPOLYGON (POINT (1 2))"), source.Options{}, "a Point stands where a LineString should")
}

func TestArcsNeedLinearize(t *testing.T) {
	path := wktFile(t, "CIRCULARSTRING (0 0, 1 0.01, 2 0)")
	expectRefusal(t, path, source.Options{}, "--linearize")
	expectNotice(t, expectTable(t, path, source.Options{Linearize: true}, "geometry binary", "LINESTRING (0 0, 1 0.01, 2 0)"), "arcs")
}

func TestMultiPatchBecomesItsFaces(t *testing.T) {
	square, hole := []float64{0, 0, 0, 9, 9, 0, 9, 9}, []float64{1, 1, 2, 1, 1, 2, 1, 1}
	const outer, inner = "(0 0 5, 0 9 5, 9 0 5, 0 0 5)", "(1 1 5, 2 1 5, 1 2 5, 1 1 5)"
	ring := []float64{0, 0, 0, 9, 9, 0, 0, 0}
	for want, c := range map[string]struct {
		kinds []int32
		xy    []float64
	}{
		"(" + outer + "), ((0 9 5, 9 0 5, 9 9 5, 0 9 5))": {[]int32{0}, square},
		"(" + outer + "), ((0 0 5, 9 0 5, 9 9 5, 0 0 5))": {[]int32{1}, square},
		"(" + outer + ", " + inner + "), (" + inner + ")": {[]int32{2, 3, 5}, slices.Concat(ring, hole, hole)},
		"(" + outer + ", " + inner + "), (" + outer + ")": {[]int32{4, 5, 4}, slices.Concat(ring, hole, ring)},
	} {
		points := len(c.xy) / 2
		files := shapeFiles(littleEndian(31, [4]float64{}, len(c.kinds), points, []int32{0, 4, 8}[:len(c.kinds)], c.kinds, c.xy, slices.Repeat([]float64{5}, 2+points)))
		files["a.shp"][32] = 31
		expectNotice(t, expectTable(t, saveShapefile(t, files), source.Options{}, "geometry binary", "MULTIPOLYGON Z ("+want+")"), "MultiPatch")
	}
}
