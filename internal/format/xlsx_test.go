package format

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/firn/firn/internal/format/source"
)

func sampleWorkbook(t *testing.T, from1904 bool) []byte {
	f := excelize.NewFile()
	err := errors.Join(f.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: &from1904}), f.SetSheetName("Sheet1", "Wells"))
	for _, name := range []string{"Blank", "Hidden", "Notes"} {
		_, added := f.NewSheet(name)
		err = errors.Join(err, added)
	}
	day := time.Date(2024, 2, 1, 0, 0, 0, 0, time.UTC)
	for cell, row := range map[string][]any{
		"A1": {"Wells of the valley"},
		"A3": {"code", "lon", "lat", "dug", "seen", "dry", "share", "note"},
		"A4": {"00501", 2.123456789012345, 41.5, day, day.Add(90*time.Minute + 250*time.Millisecond), true, 0.125, "a; \"b\"\nc"},
		"A5": {"7", 3, 42, nil, nil, false, 0.1 + 0.7},
	} {
		err = errors.Join(err, f.SetSheetRow("Wells", cell, &row))
	}
	for cell, format := range map[string]string{"B4": "0.0", "D4": `dd/mm/yy`, "G4": `0" days"%`} {
		style, made := f.NewStyle(&excelize.Style{CustomNumFmt: &format})
		err = errors.Join(err, made, f.SetCellStyle("Wells", cell, cell, style))
	}
	err = errors.Join(err, f.SetCellDefault("Wells", "B4", "2.1234567890123448"), f.SetCellStr("Notes", "A1", "a;b"), f.SetCellStr("Notes", "A2", "c;d"), f.SetCellStr("Hidden", "A1", "x"), f.SetSheetVisible("Hidden", false))
	out, written := f.WriteToBuffer()
	if err := errors.Join(err, written); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestSheetsAreReadAsTheyAreStoredNotAsShown(t *testing.T) {
	ownTempFolder(t)
	for _, from1904 := range []bool{false, true} {
		path := saveFile(t, "a.xlsx", sampleWorkbook(t, from1904))
		s := expectTable(t, path, source.Options{Layer: "Wells"},
			"code utf8|lon float64|lat float64|dug date32|seen timestamp[us]|dry bool|share float64|note utf8|geometry binary",
			`"00501"|2.123456789012345|41.5|"2024-02-01"|"2024-02-01T01:30:00.25"|true|0.125|"a; \"b\"\nc"|POINT (2.123456789012345 41.5)`,
			`"7"|3|42|null|null|false|0.8|null|POINT (3 42)`)
		expectNotice(t, s, "took line 3 as the header")
		expectTable(t, path, source.Options{Layer: "Notes"}, "a;b utf8", `"c;d"`)
	}
}

func TestAWorkbookHasRowsOnceASheetIsChosen(t *testing.T) {
	book := sampleWorkbook(t, false)
	for _, path := range []string{saveFile(t, "a.xlsx", book), saveFile(t, "a.zip", zipped(t, map[string]map[string][]byte{"": {"a.xlsx": book}}))} {
		if has, err := HasRows(path); has || err != nil || !IsWorkbook(path) {
			t.Errorf("HasRows = %v, %v; IsWorkbook = %v", has, err, IsWorkbook(path))
		}
		expectLayers(t, path, "Notes", "Wells")
		expectRefusal(t, path, source.Options{}, "choose one with --layer")
	}
	expectRefusal(t, saveFile(t, "a.xlsx", book), source.Options{Layer: "Blank"}, "is empty")
	expectLayers(t, saveFile(t, "a.zip", zipped(t, map[string]map[string][]byte{"": {"a.xlsx": book, "b.csv": nil}})), "b")
}

func TestAMalformedSheetIsNotReadInPart(t *testing.T) {
	book, parts := sampleWorkbook(t, false), map[string][]byte{}
	files, _ := zip.NewReader(bytes.NewReader(book), int64(len(book)))
	for _, file := range files.File {
		content, _ := file.Open()
		text, _ := io.ReadAll(content)
		parts[file.Name] = bytes.Replace(text, []byte(`<row r="5"`), []byte("\x00<row r=\"5\""), 1)
	}
	expectRefusal(t, saveFile(t, "a.xlsx", zipped(t, map[string]map[string][]byte{"": parts})), source.Options{Layer: "Wells"}, "damaged")
}
