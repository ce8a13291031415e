package format

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/firn/firn/internal/format/source"
)

func needGDAL(t *testing.T) {
	if _, err := exec.LookPath("ogr2ogr"); err != nil {
		t.Skip("GDAL is not installed")
	}
	t.Parallel()
}

// converted has GDAL write two wells in a format, in a folder of their own.
func converted(t *testing.T, name string, args ...string) string {
	from := saveFile(t, "wells.csv", []byte("WKT,depth,label\nPOINT (2 41),5,Font\nPOINT (3 42),,Pou\n"))
	to := filepath.Join(t.TempDir(), name)
	args = append(args, "-a_srs", "EPSG:25831", "-nlt", "POINT", "-oo", "AUTODETECT_TYPE=YES", "-oo", "KEEP_GEOM_COLUMNS=NO", to, from)
	if out, err := exec.CommandContext(t.Context(), "ogr2ogr", args...).CombinedOutput(); err != nil {
		t.Skipf("this GDAL does not write %s: %s", name, out)
	}
	return to
}

func TestGeodatabase(t *testing.T) {
	needGDAL(t)
	path, files := converted(t, "a.gdb", "-f", "OpenFileGDB"), map[string][]byte{}
	for _, part := range Parts(path) {
		files[filepath.Base(part)], _ = os.ReadFile(part)
	}
	expectLayers(t, path, "wells")
	for _, path := range []string{path, saveFile(t, "b.zip", zipped(t, map[string]map[string][]byte{"data/a.gdb/": files}))} {
		s, batches, err := readBatches(path, source.Options{})
		if err != nil {
			t.Fatal(err)
		}
		rows := strings.Join(spelledRows(t, s.Geo, batches), "\n")
		if s.Schema.Field(0).Name != "OBJECTID" || s.Geo.PrimaryColumn().CRS.Code() != "EPSG:25831" || !strings.HasSuffix(rows, `|null|"Pou"`) || s.Rows != 2 {
			t.Errorf("%s in %s:\n%s", s.Schema, s.Geo.PrimaryColumn().CRS, rows)
		}
	}
}

func TestMapInfo(t *testing.T) {
	needGDAL(t)
	expectTable(t, converted(t, "a.mif", "-f", "MapInfo File"), source.Options{}, "geometry binary|depth int32|label utf8", `POINT (2 41)|5|"Font"`, `POINT (3 42)|0|"Pou"`)
	if s, _, err := readBatches(converted(t, "a.tab", "-f", "MapInfo File"), source.Options{}); err != nil || s.Rows != 2 || s.Format != "MapInfo" {
		t.Error(s, err)
	}
}

func TestGPXListsOnlyTheLayersThatItFills(t *testing.T) {
	needGDAL(t)
	const gpx = `<gpx version="1.1" creator="" xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg><trkpt lat="41" lon="2"/><trkpt lat="42" lon="3"/></trkseg></trk></gpx>`
	expectLayers(t, saveFile(t, "a.gpx", []byte(gpx)), "track_points", "tracks")
	expectRefusal(t, saveFile(t, "a.gpx", []byte(gpx[:len(gpx)-30])), source.Options{Layer: "tracks"}, "GDAL cannot read it")
}

func TestKMZWithALayerNamedLikeAnOption(t *testing.T) {
	needGDAL(t)
	const name = "-skipfailures"
	kml := `<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Folder><name>` + name + `</name><Placemark><name>Font</name><Point><coordinates>2,41</coordinates></Point></Placemark></Folder></Document></kml>`
	for _, path := range []string{saveFile(t, "a.kml", []byte(kml)), saveFile(t, "a.kmz", zipped(t, map[string]map[string][]byte{"": {"doc.kml": []byte(kml)}}))} {
		s, batches, err := readBatches(path, source.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if rows := spelledRows(t, s.Geo, batches); len(rows) != 1 || !strings.Contains(rows[0], `(2 41`) || !strings.Contains(rows[0], `"Font"`) {
			t.Errorf("rows = %q", rows)
		}
	}
}

func gmlFile(schemaLocation, members string) []byte {
	return fmt.Appendf(nil, `<f:FeatureCollection xmlns:f="urn:f" xmlns:gml="http://www.opengis.net/gml" xmlns:xlink="http://www.w3.org/1999/xlink"
		xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="urn:f %s">
		<gml:featureMember><f:wells>%s</f:wells></gml:featureMember></f:FeatureCollection>`, schemaLocation, members)
}

const gmlPoint = "<gml:Point><gml:coordinates>2,41</gml:coordinates></gml:Point>"

func gmlSchema(elements string) []byte {
	return []byte(`<xs:schema targetNamespace="urn:f" xmlns:f="urn:f" xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns:gml="http://www.opengis.net/gml">
		<xs:element name="wells" type="f:wellsType" substitutionGroup="gml:_Feature"/>
		<xs:complexType name="wellsType"><xs:complexContent><xs:extension base="gml:AbstractFeatureType"><xs:sequence>` + elements +
		`</xs:sequence></xs:extension></xs:complexContent></xs:complexType></xs:schema>`)
}

func TestGMLKeepsEveryGeometry(t *testing.T) {
	needGDAL(t)
	dir := saveFiles(t, map[string][]byte{
		"a.gml": gmlFile("a.xsd", "<f:top>"+gmlPoint+"</f:top><f:foot>"+gmlPoint+"</f:foot><f:n>7</f:n>"),
		"a.xsd": gmlSchema(`<xs:element name="top" type="gml:PointPropertyType"/><xs:element name="foot" type="gml:PointPropertyType"/><xs:element name="n" type="xs:string"/>`),
	})
	expectNotice(t, expectTable(t, filepath.Join(dir, "a.gml"), source.Options{}, "geometry binary|n utf8|foot_wkt utf8", `POINT (2 41)|"7"|"POINT (2 41)"`), "foot_wkt")
	if files, _ := os.ReadDir(dir); len(files) != 2 {
		t.Errorf("the folder now holds %v", files)
	}
}

func TestADataFileCannotLeadGDALElsewhere(t *testing.T) {
	needGDAL(t)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("GDAL asked for %s", r.URL) }))
	defer server.Close()
	elsewhere := saveFiles(t, map[string][]byte{"other.csv": []byte("secret,n\nx,1\n"), "other.xsd": gmlSchema(`<xs:element name="secret" type="xs:string"/>`)})

	virtual := `<OGRVRTDataSource><OGRVRTLayer name="other"><SrcDataSource>` + filepath.Join(elsewhere, "other.csv") + `</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>`
	expectRefusal(t, saveFile(t, "a.gml", []byte(virtual)), source.Options{}, "not of the format that its name says")

	members := `<f:at>` + gmlPoint + `</f:at><f:n>007</f:n><f:owner xlink:href="` + server.URL + `/owners.gml#a"/>`
	remote := gmlFile(server.URL+"/wfs?SERVICE=WFS&amp;VERSION=1.0.0&amp;REQUEST=DescribeFeatureType&amp;TYPENAME=f:wells", members)
	including := []byte(`<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema"><xs:include schemaLocation="` + filepath.Join(elsewhere, "other.xsd") + `"/></xs:schema>`)
	for _, files := range []map[string][]byte{{"a.gml": remote}, {"a.gml": remote, "a.xsd": including}} {
		expectTable(t, filepath.Join(saveFiles(t, files), "a.gml"), source.Options{}, "geometry binary|n utf8", `POINT (2 41)|"007"`)
	}
}
