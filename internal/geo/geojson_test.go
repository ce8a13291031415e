package geo

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
)

func standardGeoJSON(t *testing.T, crs, wkt string) (string, error) {
	t.Helper()
	standard, err := NewRFC7946(crsOf(t, crs))
	if err != nil {
		return "", err
	}
	text, err := standard.Append(nil, wkbOf(t, wkt))
	return string(text), err
}

func TestRFC7946WritesEveryKindAndLeavesOutMeasures(t *testing.T) {
	got, err := standardGeoJSON(t, "OGC:CRS84", "GEOMETRYCOLLECTION (POINT EMPTY, MULTIPOLYGON ZM (((1 2 3 4, 5 2 0 0, 5 6 NaN 8, 1 2 3 4))), POINT M (1 2 3))")
	want := `{"type":"GeometryCollection","geometries":[{"type":"Point","coordinates":[]},` +
		`{"type":"MultiPolygon","coordinates":[[[[1,2,3],[5,2,0],[5,6],[1,2,3]]]]},{"type":"Point","coordinates":[1,2]}]}`
	if got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

// The longitudes and latitudes are those of PROJ 9.5, without grids.
func TestRFC7946AgreesWithPROJ(t *testing.T) {
	for _, c := range []struct {
		crs, position string
		lon, lat      float64
	}{
		{"EPSG:5514", "-742860 -1042721", 14.42000047, 50.09000335},
		{"EPSG:5514", "-300000 -1230000", 20.74599089, 48.78975918}, // Slovakia has its own
		{"EPSG:23030", "440725 4474817", -3.69999697, 40.41999618},
		{"EPSG:31256", "2814 341289", 16.36999622, 48.20999651},
		{"EPSG:27700", "325785 673636", -3.18999602, 55.95000212},
		{"EPSG:7405", "325785 673636", -3.18999602, 55.95000212}, // compound
		{"EPSG:6316", "7457700 4963900", 20.45969173, 44.81838956},
		{"EPSG:6316", "7536000 4650500", 21.44869076, 41.99614104},
		{"EPSG:26714", "500000 4000000", -99.00036418, 36.14659048},
		{"EPSG:26714", "500000 6000000", -99.00032021, 54.15015391},  // Canada has its own
		{"EPSG:27572", "574408 2222292", 2.00000416, 47.00000038},    // the meridian of Paris
		{"EPSG:4815", "1 38", 24.71814027, 38.00095666},              // an offset, then a shift
		{"EPSG:5516", "-5742860 -6042721", 14.42000083, 50.09000314}, // modified Krovak
		{"EPSG:3993", "60000 60000", 144.84354630, 13.56426942},      // Guam
		{"EPSG:21781", "617000 91000 4478", 7.65795817, 45.97036130}, // on the Matterhorn
	} {
		text, err := standardGeoJSON(t, c.crs, "POINT ("+c.position+")")
		var point struct{ Coordinates [2]float64 }
		if err = errors.Join(err, json.Unmarshal([]byte(text), &point)); err != nil {
			t.Fatalf("%s: %v", c.crs, err)
		}
		if miss := math.Hypot(point.Coordinates[0]-c.lon, point.Coordinates[1]-c.lat) * metresPerDegree; miss > 0.01 {
			t.Errorf("%s %s: %s is %.2f m off", c.crs, c.position, text, miss)
		}
	}
}

func TestRFC7946KeepsEveryDigitWhereNothingMoves(t *testing.T) {
	for _, crs := range []string{"EPSG:4326", "EPSG:4258", "EPSG:4269", "EPSG:4490"} {
		if text, err := standardGeoJSON(t, crs, "POINT (-100.1 40.7)"); !strings.Contains(text, "[-100.1,40.7]") {
			t.Errorf("%s: got %s, %v", crs, text, err)
		}
	}
}

func TestRFC7946TurnsRings(t *testing.T) {
	const clockwise, anticlockwise = "(0 0, 0 9, 9 0, 0 0)", "(0 0, 9 0, 0 9, 0 0)"
	// The axes of EPSG:5513 point south and west, which mirrors the map. Those of EPSG:2053 only turn it.
	for _, crs := range []string{"OGC:CRS84", "EPSG:3857", "EPSG:2053", "EPSG:5513"} {
		text, err := standardGeoJSON(t, crs, fmt.Sprintf("MULTIPOLYGON ((%s, %[1]s, %s), (%[2]s))", clockwise, anticlockwise))
		var shape struct{ Coordinates [][][][2]float64 }
		if err = errors.Join(err, json.Unmarshal([]byte(text), &shape)); err != nil {
			t.Fatalf("%s: %v", crs, err)
		}
		for _, polygon := range shape.Coordinates {
			for i, r := range polygon {
				if area := (r[1][0]-r[0][0])*(r[2][1]-r[0][1]) - (r[2][0]-r[0][0])*(r[1][1]-r[0][1]); area > 0 != (i == 0) || r[0] != r[3] {
					t.Errorf("%s: ring %d is %v", crs, i, r)
				}
			}
		}
	}
	got, _ := standardGeoJSON(t, "OGC:CRS84", "GEOMETRYCOLLECTION (POLYGON Z ((0 0 1, 0 9 2, 9 0 3, 0 0 1)), LINESTRING Z (0 0 1, 0 9 2, 9 0 3, 0 0 1))")
	if !strings.Contains(got, "[[[0,0,1],[9,0,3],[0,9,2],[0,0,1]]]") || !strings.Contains(got, ":[[0,0,1],[0,9,2],[9,0,3],[0,0,1]]") {
		t.Errorf("got %s", got)
	}
}

func TestRFC7946StopsWhereItWouldHaveToGuess(t *testing.T) {
	for _, c := range []struct{ crs, position, cause string }{
		{"srid:0", "1 2", "cannot compute"},
		{"EPSG:27200", "1 2", "cannot compute"},
		{"ESRI:104025", "1 2", "cannot compute"},
		{strings.Replace(boundWKT1, ",TOWGS84[0,1000,0]", "", 1), "1 2", "knows no transformation"},
		{"EPSG:4267", "-30 -30", "(-30, -30) is outside the area"},
		{"EPSG:32633", "1e9 0", "nowhere on earth"},
	} {
		_, err := standardGeoJSON(t, c.crs, "POINT ("+c.position+")")
		wantError(t, err, c.cause)
		wantError(t, err, "write GeoParquet")
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%v is not ErrUnsupported", err)
		}
	}
}

func TestRFC7946WarnsOfATransformationFarFromTheOthers(t *testing.T) {
	standard, _ := NewRFC7946(crsOf(t, "EPSG:6316"))
	for notices, belgradeThenSkopje := range []string{"POINT (7457700 4963900)", "POINT (7536000 4650500)"} {
		if _, err := standard.Append(nil, wkbOf(t, belgradeThenSkopje)); err != nil || len(standard.Notices()) != notices {
			t.Errorf("%s: got %q, %v", belgradeThenSkopje, standard.Notices(), err)
		}
	}
}

func TestAShiftHoldsBesideThePole(t *testing.T) {
	// The datum moves 1 km towards 90° east, so the pole itself ends up on that meridian.
	transform, _ := crsOf(t, boundWKT1).ToLonLat()
	if lon, lat := transform(0, 90); math.Abs(lon-90) > 1e-6 || math.Abs(lat-89.99105) > 1e-5 {
		t.Errorf("got %v %v", lon, lat)
	}
}
