package format

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"pgregory.net/rapid"

	"github.com/firn/firn/internal/format/source"
)

// withProperties makes a collection of features without geometry.
func withProperties(properties ...string) string {
	features := make([]string, len(properties))
	for i, p := range properties {
		features[i] = `{"type":"Feature","geometry":null,"properties":` + p + `}`
	}
	return `{"type":"FeatureCollection","features":[` + strings.Join(features, ",\n") + `]}`
}

func TestGeoJSONPropertiesKeepTheirValues(t *testing.T) {
	values := func(name, wantType, notice string, pairs ...string) textCase {
		var properties []string
		want := "a:" + wantType + "|geometry:binary"
		for pair := range slices.Chunk(pairs, 2) {
			properties, want = append(properties, `{"a":`+pair[0]+`}`), want+"\n"+pair[1]+"|∅"
		}
		return textCase{name: name, content: withProperties(properties...), want: want, notice: notice}
	}
	const text = "kept as text"
	checkTextCases(t, "a.geojson", []textCase{
		values("null throughout", "null", "", "null", "∅"),
		values("type after nulls", "bool", "", "null", "∅", "true", "true"),
		values("integers then fractions", "float64", "", "2", "2", "1.6", "1.6", "-1e-3", "-0.001", "NaN", "NaN"),
		values("long integers", "int64", "", "9007199254740993", "9007199254740993", "-9223372036854775808", "-9223372036854775808"),
		values("beyond 64 bits", "decimal(38, 0)", "", "18446744073709551615", "18446744073709551615", "-1", "-1"),
		values("long integers among fractions", "utf8", text, "9007199254740993", "9007199254740993", "0.5", "0.5"),
		values("doubles printed at length", "float64", "", "0.100000000000000005551", "0.1", "100000000000000000000", "1e+20"),
		values("more digits than a double", "utf8", text, "12345678901234567890.12", "12345678901234567890.12"),
		values("out of range", "utf8", text, "1e999", "1e999"),
		values("numbers in quotes", "utf8", "", `"00501"`, "00501", `"2024-01-31"`, "2024-01-31", `""`, ""),
		values("escapes", "utf8", "", `"\"\\\/\u00e9\ud83c\udf09\t"`, "\"\\/é🌉\t"),
		values("mixed", "utf8", text, `"x"`, "x", "4.20", "4.20", "false", "false", `{ "b" : [1, "c d"] }`, `{"b":[1,"c d"]}`),
		values("lists", "list<float64>", "", "[1,null,2.5]", "[1,null,2.5]", "[]", "[]", "null", "∅"),
		values("mixed lists", "list<utf8>", `"a[]"`, `[1,"b"]`, `["1","b"]`),
		values("objects", "struct<b: int64, c: list<struct<d: bool>>>", "",
			`{"b":1}`, `{"b":1,"c":null}`, "null", "∅", `{"c":[{"d":true},{}],"b":2}`, `{"b":2,"c":[{"d":true},{"d":null}]}`),
		values("empty objects", "utf8", text, "{}", "{}"),
		{name: "missing keys", content: withProperties(`{"a":1}`, `null`, `[]`, `{"b":"x","a":2}`),
			want: "a:int64|b:utf8|geometry:binary\n1|∅|∅\n∅|∅|∅\n∅|∅|∅\n2|x|∅"},
		{name: "ids", content: `{"id":"x","properties":{"a":1}} {"properties":{"a":2}}`, want: "id:utf8|a:int64|geometry:binary\nx|1|∅\n∅|2|∅"},
		{name: "taken names", content: `{"id":1,"properties":{"id":2,"geometry":3,"":4}}`,
			want: "feature_id:int64|id:int64|geometry:int64|unnamed:int64|geometry_2:binary\n1|2|3|4|∅"},
		{name: "foreign members", content: `{"title":"x","bbox":[0,0,1,1],"geometry":null}`, want: "geometry:binary\n∅", notice: `members "title";`},
		{name: "a key twice", content: withProperties(`{"a":1}`, `{"a":1,"a":2}`), failure: `line 2: an object has the key "a" twice`},
		{name: "half a character", content: withProperties(`{"a":"\ud83c and more"}`), failure: `\ud83c is half of a character`},
		{name: "Latin-1", content: withProperties(`{}`, "{\"a\":\"caf\xe9\"}"), failure: "line 2: the byte 0xE9 is not UTF-8"},
		{name: "deep", content: withProperties(`{"a":` + strings.Repeat("[", 1e5)), failure: "nests more than 64 deep"},
	})
}

func TestGeoJSONObjectsWithManyKeysStayText(t *testing.T) {
	properties := make([]string, source.MaxTextColumns+1)
	for i := range properties {
		properties[i] = fmt.Sprintf(`{"tags":{"key%d":1}}`, i)
	}
	got, err := readText("a.geojson", withProperties(properties...))
	if err != nil || got.columns != "tags:utf8|geometry:binary" || !slices.Contains(got.rows, `{"key300":1}|∅`) {
		t.Errorf("columns = %s, error = %v", got.columns, err)
	}
	for i := range properties {
		properties[i] = fmt.Sprintf(`{"key%d":1}`, i)
	}
	if _, err := readText("a.geojson", withProperties(properties...)); err == nil || !strings.Contains(err.Error(), "more than 10000 different properties") {
		t.Errorf("error = %v", err)
	}
}

func TestGeoJSONGeometries(t *testing.T) {
	shape := func(geometry, wkt string) textCase {
		return textCase{name: wkt, content: `{"type":"Feature","geometry":` + geometry + "}\n" + geometry, want: "geometry:binary\n" + wkt + "\n" + wkt}
	}
	refused := func(geometry, failure string) textCase {
		return textCase{name: failure, content: `{"geometry":` + geometry + "}", failure: failure}
	}
	checkTextCases(t, "a.geojson", []textCase{
		shape(`{"coordinates":[ 1.5 , -2e1 ],"bbox":[1,2,1,2],"type":"Point"}`, "POINT (1.5 -20)"),
		shape(`{"type":"Point","coordinates":[1,2,3,4]}`, "POINT ZM (1 2 3 4)"),
		shape(`{"type":"Point","coordinates":[]}`, "POINT EMPTY"),
		shape(`{"type":"LineString","coordinates":[[1,2],[3,4,5]]}`, "LINESTRING Z (1 2 NaN, 3 4 5)"),
		shape(`{"type":"Polygon","coordinates":[]}`, "POLYGON EMPTY"),
		shape(`{"type":"MultiPoint","coordinates":[[1,2],[3,4]]}`, "MULTIPOINT ((1 2), (3 4))"),
		shape(`{"type":"MultiLineString","coordinates":[[[1,2],[3,4]]]}`, "MULTILINESTRING ((1 2, 3 4))"),
		shape(`{"type":"multipolygon","coordinates":[[[[0,0],[1,0],[0,1],[0,0]]]]}`, "MULTIPOLYGON (((0 0, 1 0, 0 1, 0 0)))"),
		shape(`{"geometries":[{"type":"Point","coordinates":[1,2]},{"type":"GeometryCollection","geometries":[]}],"type":"GeometryCollection"}`,
			"GEOMETRYCOLLECTION (POINT (1 2), GEOMETRYCOLLECTION EMPTY)"),
		refused(`{"type":"CircularString","coordinates":[]}`, `"CircularString" is not a GeoJSON geometry type`),
		refused(`{"type":"Point","coordinates":[1]}`, "a position has 1 numbers"),
		refused(`{"type":"Point","coordinates":["1","2"]}`, "expected a coordinate"),
		refused(`{"type":"Polygon","coordinates":[[1,2]]}`, "expected '['"),
		refused(`{"type":"Point"}`, `needs a "type" and its "coordinates"`),
	})
}

const pointFeature = `{"type":"Feature","properties":{"a":"}\\\"{]"},"geometry":{"type":"Point","coordinates":[1,2]}}`

func TestGeoJSONFramings(t *testing.T) {
	const f, want = pointFeature, "a:utf8|geometry:binary\n}\\\"{]|POINT (1 2)\n}\\\"{]|POINT (1 2)"
	checkTextCases(t, "a.geojson", []textCase{
		{name: "collection", content: `{"name":"x","features":[` + f + "," + f + `],"type":"FeatureCollection"}`, want: want},
		{name: "lines", content: "\ufeff" + f + "\r\n\r\n" + f, want: want},
		{name: "RFC 8142", content: "\x1e" + strings.ReplaceAll(f, ",", ",\n") + "\n\x1e" + f + "\n", want: want},
		{name: "array", content: "[" + f + "," + f + ",]", want: want},
		{name: "no features", content: withProperties(), want: "geometry:binary\n"},
		{name: "empty", content: " \n", failure: "the file is empty"},
		{name: "two collections", content: withProperties() + "\n" + withProperties(), failure: "line 2: more follows"},
		{name: "damaged line", content: f + "\n" + f[:40] + "\n" + f, failure: "line 3"},
		{name: "TopoJSON", content: `{"type":"Topology","arcs":[]}`, failure: `found the type "Topology"`},
		{name: "plain records", content: `[{"lat":1,"lon":2}]`, failure: "neither a geometry nor a Feature"},
	})
}

func TestGeoJSONLegacyCRS(t *testing.T) {
	named := func(name string) string { return `"crs":{"type":"name","properties":{"name":"` + name + `"}}` }
	point := func(member string) string { return `{"geometry":{` + member + `,"type":"Point","coordinates":[1,2]}}` }
	for content, want := range map[string]string{
		`{` + named("urn:ogc:def:crs:EPSG::3857") + `,"features":[]}`:          "EPSG:3857",
		`{"features":[],"crs":{"type":"EPSG","properties":{"code":27700}}}`:    "EPSG:27700",
		`{"features":[],"crs":null}`:                                           "OGC:CRS84",
		point(named("EPSG:3857")) + point(named("urn:ogc:def:crs:EPSG::3857")): "EPSG:3857",
	} {
		if got, err := readText("a.geojson", content); err != nil || got.Geo.PrimaryColumn().CRS.Code() != want {
			t.Errorf("%s: got %v, %v; want %s", content, got.Source, err, want)
		}
	}
	checkTextCases(t, "a.geojson", []textCase{
		{name: "two", content: point(named("EPSG:3857")) + point(named("EPSG:4326")), failure: "declares both"},
		{name: "link", content: `{"crs":{"type":"link","properties":{"href":"data.prj"}},"features":[]}`, failure: "--crs"},
	})
}

const everyJSONToken = `{"n":-1.5e3,"t":true,"s":"\ud83c\udf09","features":[` + pointFeature + "," + pointFeature + `],"z":12,"type":"FeatureCollection"}`

func TestEveryTruncationOfACollectionIsRefused(t *testing.T) {
	for n := range len(everyJSONToken) {
		if _, err := readText("a.geojson", everyJSONToken[:n]); err == nil {
			t.Fatalf("read %s", everyJSONToken[:n])
		}
	}
}

func TestGeoJSONWindowMayEndAtAnyByte(t *testing.T) {
	want, err := readText("a.geojson", everyJSONToken)
	if err != nil {
		t.Fatal(err)
	}
	padded := strings.Repeat(" ", source.ChunkBytes) + everyJSONToken
	for n := range len(everyJSONToken) + 1 {
		if got, err := readText("a.geojson", padded[n:]); err != nil || got.String() != want.String() {
			t.Fatalf("cut after %q: %v, %v", everyJSONToken[:n], got, err)
		}
	}
}

func TestGeoJSONTypesComeFromEveryChunk(t *testing.T) {
	const rows = 40_000
	properties := make([]string, rows)
	for i := range properties {
		properties[i] = fmt.Sprintf(`{"n":%d,"x":1,"o":{"a":1}}`, i)
	}
	properties[rows/2] = `{"n":-2,"big":"` + strings.Repeat("x", 2*source.ChunkBytes) + `"}`
	properties[rows-1] = `{"last":true,"n":-1,"x":0.5,"o":{"b":[]}}`
	got, err := readText("a.geojson", withProperties(properties...))
	if err != nil {
		t.Fatal(err)
	}
	if want := "n:int64|x:float64|o:struct<a: int64, b: list<utf8>>|big:utf8|last:bool|geometry:binary"; got.columns != want {
		t.Errorf("columns = %s", got.columns)
	}
	if slices.Sort(got.rows); len(slices.Compact(got.rows)) != rows {
		t.Error("rows are lost or repeated")
	}
	properties[rows-1] = `{"n":}`
	if _, err := readText("a.geojson", withProperties(properties...)); err == nil || !strings.Contains(err.Error(), "line 40000:") {
		t.Errorf("error = %v", err)
	}
}

func TestGeoJSONStringsSurviveEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key, value := rapid.StringN(1, -1, -1).Draw(t, "key"), rapid.String().Draw(t, "value")
		properties, _ := json.Marshal(map[string]string{key: value})
		got, err := readText("a.geojson", withProperties(string(properties), string(properties)))
		if err != nil || got.Schema.Field(0).Name != key || got.rows[1] != value+"|∅" {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

// FuzzGeoJSON checks that nothing panics, and that the two passes agree with each other and with encoding/json.
func FuzzGeoJSON(f *testing.F) {
	f.Add(everyJSONToken)
	f.Add(withProperties(`{"a":[{"b":1},{"c":[1.5,null]}],"d":18446744073709551615}`, `{"a":null,"d":1,"e":NaN}`))
	f.Add("\x1e" + `{"id":1,"geometry":{"geometries":[{"coordinates":[[[[1,2,3]]]],"type":"MultiPolygon"}],"type":"GeometryCollection"}}`)
	f.Fuzz(func(t *testing.T, content string) {
		got, err := readText("a.geojson", content)
		if err != nil && strings.Contains(err.Error(), source.ErrChanged.Error()) {
			t.Fatal(err)
		}
		var collection map[string]json.RawMessage
		var features []any
		if err == nil && json.Unmarshal([]byte(content), &collection) == nil && string(collection["type"]) == `"FeatureCollection"` &&
			json.Unmarshal(collection["features"], &features) == nil && len(features) != len(got.rows) {
			t.Fatalf("read %d features of %d", len(got.rows), len(features))
		}
	})
}

func TestGeoJSONStringsCanBeReadAsDatesAndTimestamps(t *testing.T) {
	date, local, instant := arrow.FixedWidthTypes.Date32, &arrow.TimestampType{Unit: arrow.Microsecond}, arrow.FixedWidthTypes.Timestamp_us
	for value, want := range map[string][3]string{
		"2024-02-29":                {`"2024-02-29"`, `"2024-02-29T00:00:00"`, ""},
		"2024-02-29T10:00:00":       {"", `"2024-02-29T10:00:00"`, ""},
		"2024-02-29T10:00:00+02:00": {"", "", `"2024-02-29T08:00:00Z"`},
		"01/02/2024":                {},
		"soon":                      {},
	} {
		for i, asked := range []arrow.DataType{date, local, instant} {
			s, err := Open(t.Context(), "a.geojson", inMemoryText(withProperties(`{"a":"`+value+`"}`)))
			if err != nil {
				t.Fatal(err)
			}
			got, leaves := "", s.Leaves()
			if leaves[0].Allows(asked) {
				leaves[0].Type = asked
				s.ReadAs(leaves)
				err = s.Read(t.Context(), func(batch arrow.RecordBatch) error {
					got, _, _ = strings.Cut(spelledRows(t, s.Geo, []arrow.RecordBatch{batch})[0], "|")
					return nil
				})
			}
			if got != want[i] || err != nil {
				t.Errorf("%s as %s = %s, %v", value, asked, got, err)
			}
		}
	}
}
