package format

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/internal/format/source"
)

// littleEndian packs ints as 32 bits, and other values as they are.
func littleEndian(values ...any) (out []byte) {
	for _, v := range values {
		if n, ok := v.(int); ok {
			v = int32(n)
		}
		out, _ = binary.Append(out, source.LE, v)
	}
	return out
}

// partsShape is a line or polygon, each of whose parts is x and y in turn.
func partsShape(code int, parts ...[]float64) []byte {
	var starts []int32
	var xy []float64
	for _, part := range parts {
		starts, xy = append(starts, int32(len(xy)/2)), append(xy, part...)
	}
	return littleEndian(code, [4]float64{}, len(parts), len(xy)/2, starts, xy)
}

func shapeFiles(shapes ...[]byte) map[string][]byte {
	shp := append([]byte("\x00\x00\x27\x0a"), make([]byte, 96)...)
	shx := slices.Clone(shp)
	for i, shape := range shapes {
		shx = source.BE.AppendUint32(source.BE.AppendUint32(shx, uint32(len(shp)/2)), uint32(len(shape)/2))
		shp = append(source.BE.AppendUint32(source.BE.AppendUint32(shp, uint32(i+1)), uint32(len(shape)/2)), shape...)
	}
	source.BE.PutUint32(shp[24:], uint32(len(shp)/2))
	source.BE.PutUint32(shx[24:], uint32(len(shx)/2))
	return map[string][]byte{"a.shp": shp, "a.shx": shx}
}

// tableFiles makes a Shapefile of null shapes. Fields are "name type width decimals", and rows have bars between values.
func tableFiles(fields []string, rows ...string) map[string][]byte {
	files := shapeFiles(slices.Repeat([][]byte{littleEndian(0)}, len(rows))...)
	dbf, widths, size := make([]byte, 32), []int{}, 1
	for _, field := range fields {
		var name, kind string
		var width, decimals int
		_, _ = fmt.Sscan(field, &name, &kind, &width, &decimals)
		descriptor := [32]byte{11: kind[0], 16: byte(width), 17: byte(decimals)}
		copy(descriptor[:], name)
		dbf, widths, size = append(dbf, descriptor[:]...), append(widths, width), size+width
	}
	dbf = append(dbf, '\r')
	copy(dbf, littleEndian(3, len(rows), uint16(len(dbf)), uint16(size)))
	for _, row := range rows {
		row, deleted := strings.CutPrefix(row, "deleted ")
		dbf = append(dbf, map[bool]byte{false: ' ', true: '*'}[deleted])
		for i, value := range strings.Split(row, "|") {
			dbf = append(dbf, value+strings.Repeat(" ", widths[i]-len(value))...)
		}
	}
	files["a.dbf"] = dbf
	return files
}

func saveShapefile(t testing.TB, files map[string][]byte) string {
	return filepath.Join(saveFiles(t, files), "a.shp")
}

func TestShapesBecomeWKB(t *testing.T) {
	outer := func(a, b float64) []float64 { return []float64{a, a, a, b, b, b, a, a} }
	hole := func(x, y, size float64) []float64 { return []float64{x, y, x + size, y + size, x, y + size, x, y} }
	const big, lake, island, pond = "(0 0, 0 90, 90 90, 0 0)", "(1 20, 61 80, 1 80, 1 20)", "(2 40, 2 70, 32 70, 2 40)", "(3 60, 4 61, 3 61, 3 60)"
	for want, shape := range map[string][]byte{
		"null":                        littleEndian(0),
		"POINT Z (1 2 3)":             littleEndian(11, []float64{1, 2, 3, -1e39}),
		"POINT ZM (1 2 3 4)":          littleEndian(11, []float64{1, 2, 3, 4}),
		"POINT M (1 2 4)":             littleEndian(21, []float64{1, 2, 4}),
		"MULTIPOINT ((1 2), (3 4))":   littleEndian(8, [4]float64{}, 2, []float64{1, 2, 3, 4}),
		"LINESTRING Z (1 2 7, 3 4 8)": append(partsShape(13, []float64{1, 2, 3, 4}), littleEndian([]float64{0, 0, 7, 8})...),

		"MULTILINESTRING ((1 2, 3 4), (5 6, 7 8))": partsShape(3, []float64{1, 2, 3, 4}, []float64{5, 6, 7, 8}),
		"POLYGON (" + big + ", " + lake + ")":      partsShape(5, hole(1, 20, 60), outer(0, 90)),
		"POLYGON (" + lake + ", " + island + ")":   partsShape(5, hole(1, 20, 60), []float64{2, 40, 2, 70, 32, 70, 2, 40}),

		"MULTIPOLYGON ((" + big + "), ((95 0, 96 1, 95 1, 95 0)))": partsShape(5, outer(0, 90), hole(95, 0, 1)),
		"MULTIPOLYGON ((" + big + ", " + lake + "), (" + island + ", " + pond + "))": partsShape(5,
			outer(0, 90), hole(3, 60, 1), []float64{2, 40, 2, 70, 32, 70, 2, 40}, hole(1, 20, 60)),
		// The hole is in the box of the smaller outer ring, but not in the ring.
		"MULTIPOLYGON ((" + big + ", " + pond + "), ((-20 50, -20 99, 9 99, -20 50)))": partsShape(5,
			outer(0, 90), []float64{-20, 50, -20, 99, 9, 99, -20, 50}, hole(3, 60, 1)),
	} {
		files := shapeFiles(shape)
		expectTable(t, saveShapefile(t, files), source.Options{}, "geometry binary", want)
		delete(files, "a.shx")
		expectTable(t, saveShapefile(t, files), source.Options{}, "geometry binary", want)
	}
}

func TestShapefileFollowsItsIndex(t *testing.T) {
	files := shapeFiles(littleEndian(1, 1.0, 1.0), littleEndian(1, 2.0, 2.0), littleEndian(1, 3.0, 3.0))
	shx := files["a.shx"]
	files["a.shx"] = slices.Concat(shx[:100], shx[116:], shx[100:108])
	source.BE.PutUint32(files["a.shx"][24:], 58)
	files["a.dbf"] = tableFiles([]string{"geometry N 1 0"}, "3", "1")["a.dbf"]
	s, batches, err := readBatches(saveShapefile(t, files), source.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if got := spelledRows(t, s.Geo, batches); !slices.Equal(got, []string{"1|POINT (1 1)", "3|POINT (3 3)"}) {
		t.Errorf("rows = %q", got)
	}
}

func TestAnIndexThatIsSlightlyOffYieldsToTheShapes(t *testing.T) {
	for _, words := range []int{4, -2} {
		files := shapeFiles(littleEndian(11, []float64{1, 2, 3}), littleEndian(11, []float64{4, 5, 6}))
		source.BE.PutUint32(files["a.shx"][104:], uint32(14+words))
		source.BE.PutUint32(files["a.shx"][112:], uint32(14+words))
		expectTable(t, saveShapefile(t, files), source.Options{}, "geometry binary", "POINT Z (1 2 3)", "POINT Z (4 5 6)")
	}
}

var dbfSample = tableFiles([]string{"code C 5 0", "n N 9 0", "big N 20 0", "x N 8 2", "odd N 4 0", "huge N 20 0", "on L 1 0", "day D 8 0"},
	"00501|  -12|9007199254740993|1,50|2.5|18446744073709551615|T|19691231", "deleted gone|x|x|x|x|x|x|x", "|*********|||7|1|?|00000000")

func TestShapefileAttributes(t *testing.T) {
	expectTable(t, saveShapefile(t, dbfSample), source.Options{},
		"code utf8|n int32|big int64|x float64|odd float64|huge utf8|on bool|day date32|geometry binary",
		`"00501"|-12|9007199254740993|1.5|2.5|"18446744073709551615"|true|"1969-12-31"|null`, `null|null|null|null|7|"1"|null|null|null`)
	expectTable(t, saveShapefile(t, tableFiles([]string{"x N 24 15", "day D 8 0"}, "-10000000000000000000000|   10101", "0.5|20240229")), source.Options{},
		"x float64|day date32|geometry binary", `-1e+22|"0001-01-01"|null`, `0.5|"2024-02-29"|null`)
	s := expectTable(t, saveShapefile(t, tableFiles([]string{"a N 1 0", "a N 1 0", "a_2 N 1 0"}, "1|2|3")), source.Options{}, "a int32|a_3 int32|a_2 int32|geometry binary", "1|2|3|null")
	expectNotice(t, s, `field 2 repeats the name "a"`)
}

func TestShapefileCodePages(t *testing.T) {
	for _, c := range []struct {
		cpg        string
		driver     byte
		text, want string
	}{
		{"", 0, "Zoë", "Zoë"}, {"", 0x57, "Zo\xeb", "Zoë"}, {"", 0, "caff\xe8", "caffè"}, {"", 0xc9, "\xc6", "Ж"},
		{"ANSI 1250\r\n", 0xc9, "\xec", "ě"}, {"\ufeffutf8", 0, "abcd\xc3", "abcd"}, {"88595", 0, "\xb6", "Ж"}, {"OEM 866", 0, "\x86", "Ж"},
		{"CP850", 0, "\x82", "é"}, {"437", 0, "\x82", "é"}, {"SJIS", 0, "\x93\x8c\x8b\x9e\x93", "東京"}, {"GBK", 0, "\xb1\xb1", "北"},
		{"65001", 0, "é", "é"}, {"ISO-8859-1", 0, "\xf4", "ô"}, {"Big5", 0, "\xa5\x5f", "北"}, {"latin1", 0, "\xf4", "ô"},
	} {
		files := tableFiles([]string{"name C 5 0"}, c.text)
		files["A.CPG"], files["a.dbf"][29] = []byte(c.cpg), c.driver
		expectTable(t, saveShapefile(t, files), source.Options{}, "name utf8|geometry binary", `"`+c.want+`"|null`)
	}
	for cpg, words := range map[string]string{"UTF-8": "in a .cpg file", "Klingon": "Klingon"} {
		files := tableFiles([]string{"name C 5 0"}, "Zo\xeb")
		files["a.cpg"] = []byte(cpg)
		expectRefusal(t, saveShapefile(t, files), source.Options{}, words)
	}
}

func TestShapefilePartsMustBeWholeAndAgree(t *testing.T) {
	for _, name := range []string{"a.shp", "a.shx", "a.dbf"} {
		files := tableFiles([]string{"n N 1 0"}, "1", "2")
		files[name] = files[name][:len(files[name])-1]
		expectRefusal(t, saveShapefile(t, files), source.Options{}, "damaged")
	}
	files := tableFiles([]string{"n N 1 0"}, "1", "2")
	files["a.dbf"] = tableFiles([]string{"n N 1 0"}, "1")["a.dbf"]
	expectRefusal(t, saveShapefile(t, files), source.Options{}, "2 shapes but its .dbf has 1 rows")
	expectRefusal(t, "s3://bucket/a.shp", source.Options{}, "download it first")
}

func TestSidecarsInAnyLetterCase(t *testing.T) {
	dir := saveFiles(t, map[string][]byte{"a.SHP": nil, "A.DBF": nil, "a.shx": nil, "a.shp.xml": nil, "a.csv": nil, "b.dbf": nil})
	in := func(name string) string { return filepath.Join(dir, name) }
	if got := Parts(in("a.SHP")); !slices.Equal(got, []string{in("a.shx"), in("A.DBF"), in("a.shp.xml")}) {
		t.Errorf("Parts = %q", got)
	}
	for name, want := range map[string]bool{"A.DBF": true, "a.shp.xml": true, "a.SHP": false, "a.csv": false, "b.dbf": false} {
		if (MainFile(in(name)) == in("a.SHP") && name != "a.SHP") != want {
			t.Errorf("MainFile(%s) = %s", name, MainFile(in(name)))
		}
	}
}

func zipped(t *testing.T, folders map[string]map[string][]byte) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for prefix, files := range folders {
		for name, data := range files {
			member, _ := archive.Create(prefix + name)
			_, _ = member.Write(data)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestZippedShapefiles(t *testing.T) {
	one, two := tableFiles([]string{"n N 1 0"}, "1"), tableFiles([]string{"n N 1 0"}, "2")
	data := zipped(t, map[string]map[string][]byte{"maps/": one, "__MACOSX/maps/._": {"a.shp": nil}})
	expectTable(t, saveFile(t, "a.zip", data), source.Options{}, "n int32|geometry binary", "1|null")
	expectRefusal(t, saveFile(t, "a.zip", data[:len(data)/2]), source.Options{}, "damaged")

	path := saveFile(t, "a.zip", zipped(t, map[string]map[string][]byte{"2020/": one, "2021/": two}))
	expectRefusal(t, path, source.Options{}, "choose one with --layer")
	expectTable(t, path, source.Options{Layer: "2021/a"}, "n int32|geometry binary", "2|null")

	if has, err := HasRows(saveFile(t, "a.zip", zipped(t, map[string]map[string][]byte{"": {"notes.txt": nil}}))); has || err != nil {
		t.Errorf("HasRows of an archive of notes = %v, %v", has, err)
	}
}

func FuzzShapefile(f *testing.F) {
	ring := []float64{0, 0, 0, 9, 9, 9, 0, 0}
	files := shapeFiles(partsShape(5, ring, ring, []float64{1, 3, 2, 4, 1, 4, 1, 3}), partsShape(23, ring), littleEndian(11, ring[:4]))
	f.Add(files["a.shp"], files["a.shx"], dbfSample["a.dbf"])
	f.Add(files["a.shp"], []byte{}, []byte{})
	f.Fuzz(func(t *testing.T, shp, shx, dbf []byte) {
		files := map[string][]byte{"a.shp": shp}
		for name, data := range map[string][]byte{"a.shx": shx, "a.dbf": dbf} {
			if len(data) > 0 {
				files[name] = data
			}
		}
		expectSoundOrRefused(t, saveShapefile(t, files))
	})
}
