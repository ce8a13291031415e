package geo

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// projected has one CRS for each kind of projection, with a pole or the antimeridian in some.
var projected = []string{
	"EPSG:27700", "EPSG:32660", "EPSG:2053", "EPSG:3857", "EPSG:3832", "EPSG:2056", "EPSG:3078", "EPSG:2263",
	"EPSG:27572", "EPSG:3112", "EPSG:3338", "EPSG:3035", "EPSG:6931", "EPSG:3031", "EPSG:32661", "EPSG:28992",
	"EPSG:5514", "EPSG:2065", "EPSG:5880", "EPSG:3068", "EPSG:6933", "EPSG:8859", "EPSG:27704", "EPSG:4087",
	"EPSG:6247", "EPSG:6316", "EPSG:26714", "EPSG:5516", "ESRI:54009", "ESRI:54008", "ESRI:102005", "EPSG:4301", "EPSG:4807", "OGC:CRS84",
}

func TestWindowsHoldEveryPositionInThem(t *testing.T) {
	for _, code := range projected {
		p, _ := crsOf(t, code).placement()
		t.Run(code, rapid.MakeCheck(func(t *rapid.T) {
			x, y := p.forward(rapid.Float64Range(-179, 179).Draw(t, "east"), rapid.Float64Range(-89.9, 89.9).Draw(t, "north"))
			lon, lat := p.toLonLat(x, y)
			if math.IsNaN(lon) {
				return
			}
			reach := rapid.SliceOfN(rapid.Float64Range(0, 179), 4, 4).Draw(t, "reach")
			window := Box{wrapLongitude(lon - reach[0]), max(-90, lat-reach[1]), wrapLongitude(lon + reach[2]), min(90, lat+reach[3])}
			rounding := Box{x - 1e-5, y - 1e-5, x + 1e-5, y + 1e-5}
			if boxes := p.windows(window); !slices.ContainsFunc(boxes, rounding.Intersects) {
				t.Fatalf("%v %v is at %v %v in %v, but not in %v", x, y, lon, lat, window, boxes)
			}
		}))
	}
}

func TestSmallWindowsStaySmall(t *testing.T) {
	utm, _ := crsOf(t, "EPSG:32633").placement()
	boxes := utm.windows(Box{15, 50, 15.01, 50.01})
	if len(boxes) != 1 || boxes[0].XMax-boxes[0].XMin > 2000 || boxes[0].XMin > 500_000-windowPadding {
		t.Errorf("got %v", boxes)
	}
	lonLat, _ := CRS{}.placement()
	boxes = lonLat.windows(Box{170, 0, -170, 1})
	if want := []Box{{170, 0, 190, 1}, {-190, 0, -170, 1}}; !slices.Equal(boxes, want) {
		t.Errorf("got %v, want %v", boxes, want)
	}
}

func TestLonLatBox(t *testing.T) {
	for _, c := range []struct {
		crs       string
		box, want Box
	}{
		{"OGC:CRS84", Box{-180, -90, 180.00000000000006, 83}, Box{-180, -90, 180, 83}},
		{"OGC:CRS84", Box{170, 0, 200, 1}, Box{170, 0, -160, 1}},
		{"OGC:CRS84", Box{180, 0, 200, 1}, Box{-180, 0, -160, 1}},
		{"EPSG:3857", Box{-20037508.34, 0, 20037508.34, 1e6}, Box{-180, 0, 180, 8.95}},
		{"EPSG:3832", Box{0, 0, 5e6, 1e6}, Box{150, 0, -165.08, 9.01}},
		{"EPSG:3031", Box{-1e6, -1e6, 1e6, 1e6}, Box{-180, -90, 180, -77.04}},
		{"ESRI:54009", Box{-18e6, -9e6, 18e6, 9e6}, world},
	} {
		got, ok := crsOf(t, c.crs).LonLatBox(c.box)
		gap := math.Hypot(math.Hypot(got.XMin-c.want.XMin, got.XMax-c.want.XMax), math.Hypot(got.YMin-c.want.YMin, got.YMax-c.want.YMax))
		if !ok || !(gap < 0.01) {
			t.Errorf("%s %v: got %v, %v, want %v", c.crs, c.box, got, ok, c.want)
		}
	}
	if got, ok := crsOf(t, "EPSG:32633").LonLatBox(Box{1e9, 1e9, 2e9, 2e9}); ok {
		t.Errorf("a box off the map is at %v", got)
	}
}

func TestFilter(t *testing.T) {
	const square = "POLYGON ((-1e6 -1e6, 1e6 -1e6, 1e6 1e6, -1e6 1e6, -1e6 -1e6))"
	for _, c := range []struct {
		name, crs, edges, wkt string
		meets, misses         Box
	}{
		{"0 to 360", "OGC:CRS84", "", "POINT (200 0)", Box{-161, -1, -159, 1}, Box{159, -1, 161, 1}},
		{"past 180", "OGC:CRS84", "", "LINESTRING (170 0, 190 0)", Box{-175, -1, -174, 1}, Box{-169, -1, 169, 1}},
		{"crossing window", "OGC:CRS84", "", "POINT (-179 0)", Box{170, -1, -170, 1}, Box{-170, -1, 170, 1}},
		{"arc bulges", "OGC:CRS84", "spherical", "LINESTRING (-60 60, 60 60)", Box{-1, 73, 1, 74}, Box{-1, 75, 1, 76}},
		{"arc crosses", "OGC:CRS84", "spherical", "LINESTRING (170 0, -170 0)", Box{-179, -1, -178, 1}, Box{0, -1, 1, 1}},
		{"arcs round a pole", "OGC:CRS84", "spherical", "POLYGON ((0 80, 120 80, -120 80, 0 80))", Box{50, 89, 51, 89.5}, Box{50, 70, 51, 71}},
		{"map round a pole", "EPSG:3031", "", square, Box{50, -89.5, 51, -89}, Box{44, -76.9, 46, -76}},
		{"edge bows", "EPSG:3031", "", "LINESTRING (-1e6 1e6, 1e6 1e6)", Box{-1, -81, 1, -80.5}, Box{-1, -82, 1, -81}},
		{"map crosses", "EPSG:3832", "", "LINESTRING (3e6 0, 4e6 0)", Box{-179, -1, -178, 1}, Box{0, -1, 1, 1}},
		{"Belgrade", "EPSG:6316", "", "POINT (7457700 4963900)", Box{20.45, 44.81, 20.47, 44.83}, Box{20.47, 44.81, 20.48, 44.83}},
		// PROJ takes Kosovo's transformation here, which is 1.6 km from that of North Macedonia.
		{"Skopje", "EPSG:6316", "", "POINT (7536000 4650500)", Box{21.428, 41.998, 21.431, 42.001}, Box{21.5, 41.9, 21.6, 42.1}},
		{"100 m off", "EPSG:32633", "", "POINT (500000 0)", Box{15, 0, 15, 0}, Box{15.001, 0, 16, 1}},
	} {
		column := Column{CRS: crsOf(t, c.crs), Edges: c.edges}
		for window, want := range map[Box]bool{c.meets: true, c.misses: false} {
			filter, _ := column.Filter(window)
			if got, err := filter.Matches(wkbOf(t, c.wkt)); got != want || err != nil {
				t.Errorf("%s: in %v got %v, %v", c.name, window, got, err)
			}
		}
	}
}
