package geo

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
)

func crsOf(t failer, text string) CRS {
	t.Helper()
	crs, err := ParseCRS(text)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return crs
}

const (
	esriWGS84 = `GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",SPHEROID["WGS_1984",6378137,298.257223563]],` +
		`PRIMEM["Greenwich",0],UNIT["Degree",0.017453292519943295]]`
	esriUTM = `PROJCS["WGS_1984_UTM_Zone_33N",` + esriWGS84 + `,PROJECTION["Transverse_Mercator"],` +
		`PARAMETER["False_Easting",500000],PARAMETER["Central_Meridian",15],PARAMETER["Scale_Factor",0.9996],UNIT["Meter",1]]`
	oldWebMercator = `PROJCS["WGS 84 / Pseudo-Mercator",` + esriWGS84 + `,PROJECTION["Mercator_1SP"],UNIT["metre",1]]`
	boundWKT1      = `GEOGCS["x",DATUM["x",SPHEROID["x",6378388,297],TOWGS84[0,1000,0]],PRIMEM["Greenwich",0],UNIT["degree",0.0174532925]]`
	esriKrovak     = `PROJCS["S-JTSK_Krovak_East_North",GEOGCS["GCS_S_JTSK",DATUM["D_S_JTSK",SPHEROID["Bessel_1841",6377397.155,299.1528128]],` +
		`PRIMEM["Greenwich",0],UNIT["Degree",0.0174532925199433]],PROJECTION["Krovak"],PARAMETER["Pseudo_Standard_Parallel_1",78.5],` +
		`PARAMETER["Scale_Factor",0.9999],PARAMETER["Azimuth",30.28813975277778],PARAMETER["Longitude_Of_Center",24.83333333333333],` +
		`PARAMETER["Latitude_Of_Center",49.5],PARAMETER["X_Scale",-1],PARAMETER["Y_Scale",1],PARAMETER["XY_Plane_Rotation",90],UNIT["Meter",1]]`
	polarWKT2 = `PROJCRS["a ""b""",BASEGEOGCRS["x",DATUM["x",ELLIPSOID["x",6378137,0]]],CONVERSION["x",` +
		`METHOD["Polar Stereographic (variant B)"],PARAMETER["Latitude of standard parallel",-71]],CS[Cartesian,2],` +
		`AXIS["(E)",north,MERIDIAN[90]],AXIS["(N)",north,MERIDIAN[0]],LENGTHUNIT["metre",1]]`
)

var spellings = map[string]string{
	"EPSG:27700":                    "EPSG:27700",
	" epsg: 27700\n":                "EPSG:27700",
	"27700":                         "EPSG:27700",
	"srid:5070":                     "EPSG:5070",
	"srid:0":                        "unknown",
	"urn:ogc:def:crs:EPSG::4326":    "EPSG:4326",
	"urn:ogc:def:crs:OGC:1.3:CRS84": "OGC:CRS84",
	"http://www.opengis.net/def/crs/EPSG/0/2056": "EPSG:2056",
	"EPSG:102003":     "ESRI:102003",
	"ESRI:102100":     "EPSG:3857",
	"EPSG:28992+5709": "EPSG:7415",
	"WGS84":           "EPSG:4326",
	"CH1903+":         "EPSG:4150",
	`{"id":{"authority":"EPSG","code":"3857"}}`: "EPSG:3857",
	"\ufeff" + esriWGS84 + "\r\n":               "EPSG:4326",
	esriUTM:                                     "EPSG:32633",
	esriKrovak:                                  "EPSG:5514",
	oldWebMercator:                              "EPSG:3857",
	boundWKT1:                                   `custom CRS "x"`,
	polarWKT2:                                   `custom CRS "a \"b\""`,
	`LOCAL_CS["Site",UNIT["metre",1]]`:          `custom CRS "Site"`,

	// A name or a code is believed only if the definition bears it out.
	strings.Replace(esriUTM, "500000", "500001", 1):                  `custom CRS "WGS_1984_UTM_Zone_33N"`,
	strings.TrimSuffix(esriUTM, "]") + `,AUTHORITY["EPSG","32632"]]`: "EPSG:32633",
}

func checkSurvivesJSON(t *testing.T, crs CRS) {
	t.Helper()
	text, err := json.Marshal(crs)
	if err != nil {
		t.Fatal(err)
	}
	var back CRS
	if err := json.Unmarshal(text, &back); err != nil || !back.Equal(crs) || back.String() != crs.String() {
		t.Errorf("%s came back as %s, %v", text, back, err)
	}
}

func TestParseCRS(t *testing.T) {
	for text, want := range spellings {
		crs := crsOf(t, text)
		if crs.String() != want {
			t.Errorf("%s: got %s, want %s", text, crs, want)
		}
		checkSurvivesJSON(t, crs)
	}
}

func TestBadCRSIsRefusedWithItsCause(t *testing.T) {
	for text, words := range map[string]string{
		"":                         "not a known EPSG or ESRI code",
		"EPSG:99999999":            "not a known EPSG or ESRI code",
		"+proj=utm +zone=4326":     "not a known EPSG or ESRI code",
		"IAU:2015:30100":           "not a known EPSG or ESRI code",
		`{"type":"name"}`:          "not a PROJJSON CRS",
		esriUTM[:100]:              "not closed",
		`PROJCS["x"]`:              "PROJCS has no GEOGCS",
		strings.Repeat("A[", 100):  "nest more than 32",
		strings.Repeat("A", 1<<20): "longer than 256 KB",
		strings.Repeat(`{"base_crs":`, 40) + "{}" + strings.Repeat("}", 40): "nest more than 32",
	} {
		_, err := ParseCRS(text)
		wantError(t, err, words)
	}
}

func TestEqual(t *testing.T) {
	renamed := strings.Replace(esriUTM, "WGS_1984_UTM_Zone_33N", "mine", 1)
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"OGC:CRS84", "EPSG:4326", true},
		{renamed, "EPSG:32633", true},
		{"EPSG:25832", "EPSG:3044", true}, // only the order of axes differs
		{renamed, "EPSG:25833", false},
		{renamed, "EPSG:32634", false},
		{"EPSG:4326", "EPSG:4269", false},
		{"EPSG:4258", "EPSG:4269", false},
		{"EPSG:4149", "EPSG:4150", false},
		{"EPSG:3857", "EPSG:3395", false},
		{"EPSG:2263", "EPSG:32118", false}, // feet and metres
		{"EPSG:7415", "EPSG:28992", false},
		{"ESRI:54030", "ESRI:54012", false},
		{boundWKT1, strings.Replace(boundWKT1, "1000", "10", 1), false},
		{"srid:0", "OGC:CRS84", false},
	} {
		if a, b := crsOf(t, c.a), crsOf(t, c.b); a.Equal(b) != c.want || b.Equal(a) != c.want {
			t.Errorf("%s and %s: want %v", a, b, c.want)
		}
	}
}

func TestToLonLatAgreesWithPROJ(t *testing.T) {
	for _, c := range []struct {
		crs            string
		x, y, lon, lat float64
	}{
		{"OGC:CRS84", 200, 10, -160, 10},
		{"EPSG:27700", 336129, 567727, -3, 55},
		{"EPSG:2053", -50059, 2876930, 29.5, -26},
		{"EPSG:3857", 11131949, -8399738, 100, -60},
		{"EPSG:2056", 2642695, 1205591, 8, 47},
		{"EPSG:3078", 580018, 383670, -85, 44},
		{"EPSG:2263", 984250, 194305, -74, 40.7},
		{"EPSG:27572", 574408, 2222292, 2, 47},
		{"EPSG:3338", -2062471, 711290, 175, 52},
		{"EPSG:3035", 5026877, 4731030, 25, 65},
		{"EPSG:3031", 1419228, -819392, 120, -75},
		{"EPSG:32661", 2277729, 1518960, 30, 85},
		{"EPSG:7415", 128410, 445807, 5, 52},
		{"EPSG:5514", -703012, -1058147, 15, 50},
		{"EPSG:2065", 1058147, 703012, 15, 50},
		{"EPSG:5880", 6463354, 7726451, -40, -20},
		{"EPSG:3068", 24692, 19232, 13.4, 52.5},
		{"EPSG:6933", 964863, 6895813, 10, 70},
		{"EPSG:8859", 3398999, -4921020, -170, -40},
		{"EPSG:27704", 4839224, 1884225, 10, 50},
		{"EPSG:4301", 139.00314, 34.99670, 139, 35},
		{"EPSG:8678", 6500404.92732, 4872837.98224, 18, 44},
		{"EPSG:4207", -7.99881, 39.99840, -8, 40},
		{"EPSG:4807", 0.73715, 51.11115, 3, 46},
	} {
		transform, _ := crsOf(t, c.crs).ToLonLat()
		if lon, lat := transform(c.x, c.y); !(math.Hypot(lon-c.lon, lat-c.lat) < 3e-4) {
			t.Errorf("%s: got %v %v, want %v %v", c.crs, lon, lat, c.lon, c.lat)
		}
	}
}

func TestSystemsWithoutATransform(t *testing.T) {
	mars := strings.Replace(esriWGS84, "6378137", "3396190", 1)
	for _, text := range []string{
		"srid:0", "EPSG:4978", "EPSG:27200", "ESRI:54030", mars, "ESRI:104025", "ESRI:104697",
	} {
		if _, ok := crsOf(t, text).ToLonLat(); ok {
			t.Errorf("%s has one", text)
		}
	}
}

func FuzzCRS(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Add(crsOf(f, "EPSG:7415").text())
	f.Add(crsOf(f, boundWKT1).text())
	utm := crsOf(f, esriUTM)
	f.Fuzz(func(t *testing.T, text string) {
		crs, err := ParseCRS(text)
		if err != nil {
			return
		}
		checkSurvivesJSON(t, crs)
		if crs.Equal(utm) != utm.Equal(crs) {
			t.Error("Equal is not symmetric")
		}
		(&Column{CRS: crs}).Filter(Box{170, 0, -170, 10})
		if standard, err := NewRFC7946(crs); err == nil {
			if text, err := standard.Append(nil, wkbOf(t, "POINT Z (1 2 3)")); err == nil && !json.Valid(text) {
				t.Errorf("wrote %s", text)
			}
		}
		if extent, ok := crs.LonLatBox(Box{0, 0, 10, 10}); ok && world.Union(extent) != world {
			t.Errorf("extent %v", extent)
		}
	})
}

func BenchmarkToLonLat(b *testing.B) {
	for _, code := range []string{"EPSG:32633", "EPSG:27700", "EPSG:5070", "EPSG:28992", "EPSG:26714", "EPSG:23030"} {
		transform, _ := crsOf(b, code).ToLonLat()
		b.Run(code, func(b *testing.B) {
			for b.Loop() {
				transform(200_000, 400_000)
			}
		})
	}
}
