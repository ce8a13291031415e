package format

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/firn/firn/internal/format/source"
)

func TestCSVValuesKeepTheirMeaning(t *testing.T) {
	// values makes a column of the cells, and expects them back unless others are given after =.
	values := func(wantType, notice string, cells ...string) textCase {
		c := textCase{name: strings.Join(cells, " "), content: "n;a\n", want: "n:int64|a:" + wantType, notice: notice}
		for _, cell := range cells {
			written, read, differs := strings.Cut(cell, "=")
			if !differs {
				read = written
			}
			c.content, c.want = c.content+"1;"+written+"\n", c.want+"\n1|"+read
		}
		return c
	}
	checkTextCases(t, "a.csv", []textCase{
		values("null", "", "=∅", `""=∅`),
		values("bool", "", "TRUE=true", "false"),
		values("int64", "", "0", "-12", "9007199254740993", "=∅"),
		values("decimal(38, 0)", "", "89014103211118510720", "1"),
		values("float64", "", "1", "2.50=2.5", ".5=0.5", "1E5=100000", "+1.5=1.5", "nan=NaN"),
		values("float64", "", "1e-05", "3"),
		values("float64", "", "12,5=12.5", "3", "-1,234=-1.234"),
		values("utf8", "", "10001", "00501"),
		values("utf8", "", "0E0", "1E5", "12"),
		values("utf8", "", "+4930123456"),
		values("utf8", "", "NA", "NaN", "DE"),
		values("utf8", "", "NA"),
		values("utf8", "", "Nan", "Inf"),
		values("utf8", "", `"a;""b""`+"\r\n"+`c"=a;"b"`+"\r\nc", `5" pipe`, `" x "= x `),
		values("utf8", "spaces round values", " x =x"),
		values("int64", "read as null", "1", "NA=∅"),
		values("utf8", `"0.5" is not a plain number`, "9007199254740993", "0.5"),
		values("utf8", `"1,234.5" is not a plain number`, "12", "1,234.5"),
		values("utf8", "may or may not be decimal marks", "1,234", "12,000"),
		values("date32", "", "2024-01-31", "2024/2/1=2024-02-01", "1969-12-31"),
		values("date32", "", "01/02/2024=2024-02-01", "31/01/2024=2024-01-31"),
		values("date32", "", "1/2/2024=2024-01-02", "1/31/2024=2024-01-31"),
		values("date32", "", "01.02.2024=2024-02-01", "2 Jan 2024=2024-01-02", "March 5, 2024=2024-03-05"),
		values("utf8", "the day or the month first", "01/02/2024", "03/04/2024"),
		values("utf8", `"2023-02-29" is not`, "2024-02-29", "2023-02-29"),
		values("timestamp[us]", "", "2024-01-31 9:30=2024-01-31T09:30:00", "2024-01-31T00:00:01.250000000=2024-01-31T00:00:01.25"),
		values("timestamp[us, tz=UTC]", "", "2024-01-31T12:00:00+05:30=2024-01-31T06:30:00Z", "2024-01-31 12:00:00-03=2024-01-31T15:00:00Z"),
		values("utf8", "only some of its times have a zone", "2024-01-31T12:00:00Z", "2024-01-31T12:00:00"),
		values("utf8", "is not a plain number or date", "2024-01-31T00:00:00.123456789"),
		{name: "thousands beside decimal commas", content: "a;b\n1,5;12.325\n", want: "a:float64|b:utf8\n1.5|12.325", notice: "may separate thousands"},
		{name: "a quoted list", content: "a,b\n1,\"1,2\"\n", want: "a:int64|b:utf8\n1|1,2", notice: "may or may not be decimal marks"},
	})
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const clean = "name,lat,lon\nSão Paulo,-23.55,-46.633\nOslo,59.913,10.75\n"
	const want = "name:utf8|lat:float64|lon:float64|geometry:binary\nSão Paulo|-23.55|-46.633|POINT (-46.633 -23.55)\nOslo|59.913|10.75|POINT (10.75 59.913)"
	replaced := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(replaced(",", "\t"))
	const left = "left out the text above"
	checkTextCases(t, "a.csv", []textCase{
		{name: "clean", content: clean, want: want},
		{name: "Excel's UTF-8", content: "\ufeff" + replaced("\n", "\r\n"), want: want},
		{name: "Excel's Unicode text", content: utf16, want: want},
		{name: "old Mac", content: replaced("\n", "\r"), want: want},
		{name: "decimal commas", content: replaced(",", ";", ".", ","), want: want},
		{name: "separator hint", content: "sep=|\n" + replaced(",", "|"), want: want},
		{name: "empty rows and columns", content: "\n" + replaced("\n", ",\n  \n") + ",,,\n", want: want},
		{name: "title", content: "Towns, 2024\n\n" + clean, want: want, notice: "took line 3 as the header"},
		{name: "padded title", content: "Towns,,\n,,\n" + clean, want: want, notice: left},
		{name: "group names", content: "Town,Position,\n" + clean, want: want, notice: left},
		{name: "total", content: clean + "Total,,\n", want: want + "\nTotal|∅|∅|∅", notice: "looks like a total"},
		{name: "header only", content: "lat,lon", want: "lat:null|lon:null|geometry:binary\n"},
		{name: "one column", content: "a\n1\n", want: "a:int64\n1"},
		{name: "pandas index", content: ",a\n0,x\n", want: "column_1:int64|a:utf8\n0|x"},
		{name: "pandas index of text", content: ",a\nDE,x\n", want: "column_1:utf8|a:utf8\nDE|x"},
		{name: "separators after the rows only", content: "a;b\nv;w;\nx;y;\n", want: "a:utf8|b:utf8\nv|w\nx|y"},
		{name: "R's row names", content: "a,b\nr,v,w\ns,x,y\n", failure: "line 2: the header has 2 columns"},
		{name: "no header", content: clean[len("name,lat,lon\n"):], failure: "line 1: it holds values where the names"},
		{name: "short header", content: "a,b\n1,x,y\n2,x,y\n", failure: "line 2: the header has 2 columns"},
		{name: "cut short", content: clean + "Lima,-12", failure: `line 4: the header has 3 columns, but "Lima,-12" has 2`},
		{name: "open quote", content: clean + `"Lima,-12,-77` + "\n", failure: "line 4: a quoted value starts here"},
		{name: "stray quote", content: clean + `"Lima" city,-12,-77`, failure: "line 4: text follows a closing quote"},
		{name: "Windows-1252", content: replaced("ã", "\xe3"), failure: "line 2: the byte 0xE3 is not UTF-8, so the file has another encoding"},
		{name: "a name twice", content: "a,a\n1,2\n", failure: `two columns are named "a"`},
		{name: "too wide", content: strings.Repeat("a,", source.MaxTextColumns+5) + "a\n", failure: "more than 10000 columns"},
		{name: "empty", content: "\n", failure: "the file is empty"},
	})
}

func TestCSVGeometry(t *testing.T) {
	const ewkb = "0101000020110F0000000000000000F03F0000000000000040"
	checkTextCases(t, "a.csv", []textCase{
		{name: "WKT", content: "WKT,n\npoint(1 2),1\n,2\nPOLYGON EMPTY,3\n", want: "geometry:binary|n:int64\nPOINT (1 2)|1\n∅|2\nPOLYGON EMPTY|3"},
		{name: "WKT under any name", content: "n,where\n1,POINT Z (1 2 3)\n", want: "n:int64|geometry:binary\n1|POINT Z (1 2 3)"},
		{name: "WKT before coordinates", content: "lon,lat,geom\n1,2,POINT (3 4)\n", want: "lon:int64|lat:int64|geometry:binary\n1|2|POINT (3 4)"},
		{name: "words that are no WKT", content: "shape,n\nPoint,1\nPoint Reyes,2\n", want: "shape:utf8|n:int64\nPoint|1\nPoint Reyes|2"},
		{name: "a remark that is no WKT", content: "kind,n\nPoint (approximate),1\n", want: "kind:utf8|n:int64\nPoint (approximate)|1"},
		{name: "PostGIS", content: "n,geom\n1," + ewkb + "\n", want: "n:int64|geometry:binary\n1|POINT (1 2)"},
		{name: "half a position", content: "Latitude,LONGITUDE\n1,\n", want: "Latitude:int64|LONGITUDE:null|geometry:binary\n1|∅|∅"},
		{name: "GTFS", content: "stop_lat,stop_lon\n1,2\n", want: "stop_lat:int64|stop_lon:int64|geometry:binary\n1|2|POINT (2 1)", notice: "made points from"},
		{name: "x and y as text", content: "x,y\na,b\n", want: "x:utf8|y:utf8\na|b"},
		{name: "bad coordinate", content: "lat,lon\n1,2\n1,2°E\n", failure: `line 3: "2°E" in column "lon" is not a coordinate`},
		{name: "bad WKT", content: "wkt,n\nPOINT (1 2),1\nPIONT (1 2),2\n", failure: `line 3: cannot read "PIONT (1 2)"`},
		{name: "curve", content: "wkt,n\n\"CIRCULARSTRING (0 0, 1 1, 2 0)\",1\n", failure: "--linearize"},
		{name: "two SRIDs", content: "wkt,n\nSRID=3857;POINT (1 2),1\nSRID=4326;POINT (1 2),2\n", failure: "line 3: its SRID is 4326"},
	})
	for _, cell := range []string{ewkb, "SRID=3857;POINT (1 2)"} {
		if got, err := readText("a.csv", "n,geom\n1,"+cell); err != nil || got.Geo.PrimaryColumn().CRS.Code() != "EPSG:3857" {
			t.Errorf("%s: got %v, %v", cell, got.Source, err)
		}
	}
}

func TestCSVTypesComeFromEveryChunk(t *testing.T) {
	const rows = 60_000
	var text strings.Builder
	text.WriteString("n,zip,note\r\n")
	for i := range rows - 1 {
		fmt.Fprintf(&text, "%d,10001,\"a \"\"long\"\" note,\r\n0,0,of two lines\"\r\n", i)
	}
	got, err := readText("a.csv", text.String()+"0.5,00501,x")
	if err != nil || got.columns != "n:float64|zip:utf8|note:utf8" {
		t.Fatalf("columns = %s, error = %v", got.columns, err)
	}
	if slices.Sort(got.rows); len(slices.Compact(got.rows)) != rows {
		t.Error("rows are lost or repeated")
	}
	if _, err := readText("a.csv", text.String()+"0.5"); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("line %d:", 2*rows)) {
		t.Errorf("error = %v", err)
	}
}

// FuzzCSV checks that nothing panics, and that the two passes agree.
func FuzzCSV(f *testing.F) {
	f.Add("title\n\nname;lat;lon;when\n\"a\"\"b\";1,5;-2;31/01/2024 10:00:00.5+01:00\nNA;;NaN;Jan 2, 2024\n")
	f.Add("sep=,\r\nwkt,n,b\r\n\"SRID=4326;LINESTRING (1 2, 3 4)\",18446744073709551615,true\r\n010700000000000000,1e5,\r\n")
	f.Fuzz(func(t *testing.T, content string) {
		if _, err := readText("a.csv", content); err != nil && strings.Contains(err.Error(), source.ErrChanged.Error()) {
			t.Fatal(err)
		}
	})
}

func TestANamedEncoding(t *testing.T) {
	windows := source.Options{Encoding: "windows-1252"}
	path := saveFile(t, "a.csv", []byte("town\nB\xe9zier\n"))
	expectRefusal(t, path, source.Options{}, "--encoding")
	expectRefusal(t, path, source.Options{Encoding: "utf-8"}, "line 2")
	expectRefusal(t, path, source.Options{Encoding: "klingon"}, `no encoding is named "klingon"`)
	expectTable(t, path, windows, "town utf8", `"Bézier"`)
	expectTable(t, saveFile(t, "a.csv", []byte("\ufefftown\nBézier\n")), windows, "town utf8", `"Bézier"`)
	expectTable(t, saveFile(t, "a.geojson", []byte(withProperties(`{"town":"Bézier"}`))), windows, "town utf8|geometry binary", `"Bézier"|null`)

	files := tableFiles([]string{"name C 5 0"}, "\xc6")
	expectTable(t, saveShapefile(t, files), source.Options{Encoding: "cp1251"}, "name utf8|geometry binary", `"Ж"|null`)
	files["a.cpg"] = []byte("1250")
	expectTable(t, saveShapefile(t, files), source.Options{Encoding: "cp1251"}, "name utf8|geometry binary", `"Ć"|null`)
}
