package geo

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func wkbOf(t failer, wkt string) []byte {
	t.Helper()
	wkb, err := ParseWKT(nil, []byte(wkt))
	if err != nil {
		t.Fatalf("%s: %v", wkt, err)
	}
	return wkb
}

func unhex(t *testing.T, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want one with %q", err, words)
	}
}

var shapes = []struct {
	wkt  string
	want Shape
	x, y float64
}{
	{"POINT (1 2)", Shape{Point, Box{1, 2, 1, 2}}, 1, 2},
	{"POINT ZM EMPTY", Shape{Point + Z + M, EmptyBox()}, 0, 0},
	{"MULTIPOINT M ((0 0 9), EMPTY, (4 2 9))", Shape{MultiPoint + M, Box{0, 0, 4, 2}}, 2, 1},
	{"LINESTRING Z (0 0 7, 3 0 7, 3 1 7)", Shape{LineString + Z, Box{0, 0, 3, 1}}, 1.875, 0.125},
	{"LINESTRING (-3 -1, -1 -5)", Shape{LineString, Box{-3, -5, -1, -1}}, -2, -3},
	{"LINESTRING (-3 4, 1 4, -3 4)", Shape{LineString, Box{-3, 4, 1, 4}}, -1, 4},
	{"LINESTRING (1 2, 1 2)", Shape{LineString, Box{1, 2, 1, 2}}, 1, 2},
	{"POLYGON ((0 0, 0 4, 4 4, 4 0, 0 0), (0 0, 0 4, 2 4, 2 0, 0 0))", Shape{Polygon, Box{0, 0, 4, 4}}, 3, 2},
	{"POLYGON ((0 0, 4 0, 0 0))", Shape{Polygon, Box{0, 0, 4, 0}}, 2, 0},
	{"MULTIPOLYGON (EMPTY, ((0 0, 3 0, 0 3, 0 0)))", Shape{MultiPolygon, Box{0, 0, 3, 3}}, 1, 1},
	{"MULTILINESTRING EMPTY", Shape{MultiLineString, EmptyBox()}, 0, 0},
	{"GEOMETRYCOLLECTION (POINT (9 9), LINESTRING (0 0, 2 0))", Shape{GeometryCollection, Box{0, 0, 9, 9}}, 1, 0},
}

func TestShapesMeasureAndPrintBack(t *testing.T) {
	for _, c := range shapes {
		wkb := wkbOf(t, c.wkt)
		if got, err := Measure(wkb, false); got != c.want || err != nil {
			t.Errorf("%s: got %+v, %v, want %+v", c.wkt, got, err, c.want)
		}
		if x, y := c.want.Centroid(wkb, false); !c.want.Box.IsEmpty() && (x != c.x || y != c.y) {
			t.Errorf("%s: the centroid is %v %v", c.wkt, x, y)
		}
		if got, err := AppendWKT(nil, wkb); string(got) != c.wkt || err != nil {
			t.Errorf("%s: printed as %s, %v", c.wkt, got, err)
		}
		if n := testing.AllocsPerRun(3, func() { _, _ = Measure(wkb, true) }); n > 0 {
			t.Errorf("%s: measuring allocates %v times", c.wkt, n)
		}
		for size := range wkb {
			if _, err := Bounds(wkb[:size], false); err == nil {
				t.Errorf("%s: its first %d bytes pass", c.wkt, size)
			}
		}
	}
}

func TestWKTAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]string{
		" point(1 2)\n":                          "POINT (1 2)",
		"SRID=4326;POINT(1e1 +2 3)":              "POINT Z (10 2 3)",
		"POINTM(1 2 3)":                          "POINT M (1 2 3)",
		"MultiPoint(1 2 3 4,5 6 7 8)":            "MULTIPOINT ZM ((1 2 3 4), (5 6 7 8))",
		"GEOMETRYCOLLECTION(POINT Z(1 2 3))":     "GEOMETRYCOLLECTION Z (POINT Z (1 2 3))",
		"GEOMETRYCOLLECTION M(POINT(1 2 3))":     "GEOMETRYCOLLECTION M (POINT M (1 2 3))",
		"GEOMETRYCOLLECTION(POINT EMPTY)":        "GEOMETRYCOLLECTION (POINT EMPTY)",
		"MULTILINESTRING Z(EMPTY,(1 2 3,4 5 6))": "MULTILINESTRING Z (EMPTY, (1 2 3, 4 5 6))",
	} {
		if got, _ := AppendWKT(nil, wkbOf(t, text)); string(got) != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
	for text, words := range map[string]string{
		"":                              "a geometry type",
		"POINT (1)":                     "a number at character 9",
		"POINT (1 2) x":                 "the end",
		"LINESTRING (1 2, 3 4 5)":       `")"`,
		"CIRCULARSTRING (0 0, 1 1,2 0)": "cannot hold CircularString",
		strings.Repeat("GEOMETRYCOLLECTION(", 1e4): "nest more than 32",
	} {
		_, err := ParseWKT(nil, []byte(text))
		wantError(t, err, words)
	}
}

func TestOtherFlavoursOfWKB(t *testing.T) {
	for text, wkt := range map[string]string{
		"00 00000001 3FF0000000000000 4000000000000000":                                       "POINT (1 2)",
		"01 010000A0 E6100000 000000000000F03F 0000000000000040 0000000000000840":             "POINT Z (1 2 3)",
		"00 40000004 00000001 01 01000040 000000000000F03F 0000000000000040 0000000000000840": "MULTIPOINT M ((1 2 3))",
	} {
		wkb := unhex(t, text)
		if got, err := ToISO(nil, wkb); !bytes.Equal(got, wkbOf(t, wkt)) || err != nil {
			t.Errorf("%s: got %x, %v", wkt, got, err)
		}
		shape, _ := Measure(wkb, false)
		if x, y := shape.Centroid(wkb, false); x != 1 || y != 2 || IsExtended(wkb) != (shape.Type > Z) {
			t.Errorf("%s: got %+v, extended %v", wkt, shape, IsExtended(wkb))
		}
	}
}

func TestBadWKBIsRefusedWithItsCause(t *testing.T) {
	for text, words := range map[string]string{
		"02 01000000":                                   "byte order",
		"01 63000000":                                   "unknown geometry type 99",
		"01 02000000 FFFFFFFF":                          "ends early",
		"01 02000000 00000000 00":                       "bytes follow",
		"01 06000000 01000000 01 02000000 00000000":     "a MultiPolygon holds a LineString",
		"01 01000000 000000000000F07F 0000000000000000": "infinite",
		strings.Repeat("01 07000000 01000000", 40):      "nest more than 32",
	} {
		_, err := Measure(unhex(t, text), false)
		wantError(t, err, words)
	}
	_, err := Measure(unhex(t, "01 F2030000 00000000"), false)
	if unsupported, ok := errors.AsType[*UnsupportedError](err); !ok || unsupported.Type.String() != "CurvePolygon Z" {
		t.Errorf("got %v", err)
	}
}

func TestSphericalBoxCoversItsArcs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lon, lat := rapid.Float64Range(-180, 180), rapid.Float64Range(-90, 90)
		x0, y0, x1, y1 := lon.Draw(t, "x0"), lat.Draw(t, "y0"), lon.Draw(t, "x1"), lat.Draw(t, "y1")
		box, _ := Bounds(wkbOf(t, fmt.Sprintf("LINESTRING (%v %v, %v %v)", x0, y0, x1, y1)), true)
		a, b, part := direction(x0, y0), direction(x1, y1), rapid.Float64Range(0, 1).Draw(t, "part")
		v := vector{a.x + (b.x-a.x)*part, a.y + (b.y-a.y)*part, a.z + (b.z-a.z)*part}
		if math.Hypot(v.x, v.y) < 1e-6 {
			t.Skip("no longitude")
		}
		x, y := math.Atan2(v.y, v.x)/degree, math.Atan2(v.z, math.Hypot(v.x, v.y))/degree
		if !meetOnEarth(box, Box{x - 1e-6, y - 1e-6, x + 1e-6, y + 1e-6}) {
			t.Fatalf("%v lacks %v %v", box, x, y)
		}
	})
}

func TestSphericalShapesRoundAPoleOrOverTheAntimeridian(t *testing.T) {
	polar, _ := Measure(wkbOf(t, "POLYGON ((0 -80, 120 -80, -120 -80, 0 -80))"), true)
	if polar.Box != (Box{-180, -90, 180, -80}) {
		t.Errorf("got %v", polar.Box)
	}
	line := wkbOf(t, "LINESTRING (178 0, -176 0)")
	crossing, _ := Measure(line, true)
	if x, _ := crossing.Centroid(line, true); crossing.Box != (Box{-180, 0, 180, 0}) || math.Abs(x+179) > 1e-9 {
		t.Errorf("got %+v", crossing)
	}
}

func TestGeoParquetMetadata(t *testing.T) {
	meta := &Metadata{Primary: "a", Columns: []Column{
		{Name: "a", Types: []string{"Point Z"}, Box: &Box{1, 2, 3, 4}, Covering: "b"},
		{Name: "c", CRS: UnknownCRS, Edges: "karney", Types: []string{"Point", "Point M"}},
	}}
	got, err := meta.GeoParquet()
	want := `{"columns":{"a":{"bbox":[1,2,3,4],"covering":{"bbox":{"xmax":["b","xmax"],"xmin":["b","xmin"],` +
		`"ymax":["b","ymax"],"ymin":["b","ymin"]}},"encoding":"WKB","geometry_types":["Point Z"]},` +
		`"c":{"crs":null,"edges":"spherical","encoding":"WKB","geometry_types":[]}},"primary_column":"a","version":"1.1.0"}`
	if string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

// checkPrintsBack holds for any valid WKB.
func checkPrintsBack(t *testing.T, wkb []byte) {
	t.Helper()
	text, err := AppendWKT(nil, wkb)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Measure(wkb, true); err != nil {
		if !errors.Is(err, errNotFinite) {
			t.Fatal(err)
		}
		return
	}
	if document, err := new(RFC7946).Append(nil, wkb); err != nil || !json.Valid(document) {
		t.Fatalf("%s: %s, %v", text, document, err)
	}
	shape, _ := Measure(wkb, false)
	if x, y := shape.Centroid(wkb, false); !shape.Box.IsEmpty() && (!isFinite(x) || !isFinite(y)) {
		t.Fatalf("%s: centroid of %+v", text, shape)
	}
}

func FuzzWKB(f *testing.F) {
	for _, c := range shapes {
		f.Add(wkbOf(f, c.wkt))
	}
	column := Column{CRS: crsOf(f, "EPSG:3031")}
	filter, _ := column.Filter(world)
	f.Fuzz(func(t *testing.T, wkb []byte) {
		_, _ = AppendWKT(nil, wkb)
		_, _ = new(RFC7946).Append(nil, wkb)
		_, _ = filter.Matches(wkb)
		Landmark(wkb)
		shape, measureErr := Measure(wkb, false)
		iso, err := ToISO(nil, wkb)
		if err != nil {
			if measureErr == nil {
				t.Fatalf("only ToISO refuses it: %v", err)
			}
			return
		}
		if again, _ := Measure(iso, false); again != shape {
			t.Fatalf("%+v became %+v", shape, again)
		}
		checkPrintsBack(t, iso)
	})
}

func FuzzWKT(f *testing.F) {
	for _, c := range shapes {
		f.Add(c.wkt)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if wkb, err := ParseWKT(nil, []byte(text)); err == nil {
			checkPrintsBack(t, wkb)
		}
	})
}

func BenchmarkMeasure(b *testing.B) {
	wkb := wkbOf(b, "POLYGON ((0 0"+strings.Repeat(", 1 0, 2 3, 1 4", 7)+", 0 0))")
	b.SetBytes(int64(len(wkb)))
	for b.Loop() {
		_, _ = Measure(wkb, false)
	}
}
