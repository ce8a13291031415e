package geo

import "testing"

func TestLandmarksAreTheSameOnlyForTheSameShape(t *testing.T) {
	shapes := [][]string{
		{"POINT EMPTY", "POLYGON EMPTY", "MULTIPOLYGON EMPTY", "GEOMETRYCOLLECTION EMPTY"},
		{"POINT (1 2)", "MULTIPOINT ((1 2))", "POINT Z (1 2 9)", "POINT (1.00000004 2)", "GEOMETRYCOLLECTION (MULTIPOINT ((1 2)))"},
		{"POINT (2 1)"},
		{"POINT (1.0001 2)"},
		{"POINT (0 5)", "POINT (-0.0000001 5)"},
		{"LINESTRING (1 2,3 4)", "MULTILINESTRING ((1 2,3 4))"},
		{"LINESTRING (1 2,3 5)"},
		{"LINESTRING (1 2,3 4,5 6)"},
		{"POLYGON ((0 0,1 0,1 1,0 1,0 0))", "MULTIPOLYGON (((0 0,0 1,1 1,1 0,0 0)))"},
		{"POLYGON ((0 0,-1 0,-1 1,0 1,0 0))"},
	}
	seen := map[uint64]string{}
	for _, same := range shapes {
		landmark := Landmark(wkbOf(t, same[0]))
		if other, taken := seen[landmark]; taken {
			t.Errorf("%s is taken for %s", same[0], other)
		}
		seen[landmark] = same[0]
		for _, wkt := range same[1:] {
			if Landmark(wkbOf(t, wkt)) != landmark {
				t.Errorf("%s is not taken for %s", wkt, same[0])
			}
		}
	}
}

// An add takes landmarks before it checks the geometries.
func TestAGeometryThatIsCutShortHasNoLandmark(t *testing.T) {
	wkb := wkbOf(t, "MULTIPOLYGON (((0 0,0 1,1 1,1 0,0 0)))")
	for length := range wkb {
		if landmark := Landmark(wkb[:length]); landmark != 0 {
			t.Errorf("%d bytes have the landmark %d", length, landmark)
		}
	}
}
