package xlsx

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/firn/firn/internal/disk"
)

// writeCSV writes one line for each row of the sheet, so that line numbers in messages match row numbers. All lines
// have the same number of values.
func (w *workbook) writeCSV(ctx context.Context, sheet, path string) (err error) {
	ragged, err := disk.NewScratch("xlsx")
	if err != nil {
		return err
	}
	defer ragged.Close()
	type line struct{ bytes, cells int }
	var lines []line
	var text []byte
	width, out := 1, bufio.NewWriter(ragged)
	err = w.eachRow(sheet, func(cells []string) error {
		text = appendQuoted(text[:0], cells)
		lines, width = append(lines, line{len(text), max(len(cells), 1)}), max(width, len(cells))
		_, err := out.Write(text)
		return cmp.Or(err, ctx.Err())
	})
	if err := cmp.Or(err, out.Flush()); err != nil {
		return err
	}

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	out.Reset(file)
	in, padding := bufio.NewReader(io.NewSectionReader(ragged, 0, math.MaxInt64)), strings.Repeat(",", width)+"\n"
	for _, l := range lines {
		text = append(text[:0], make([]byte, l.bytes)...)
		if _, err := io.ReadFull(in, text); err != nil {
			return err
		}
		if l.bytes == 0 {
			l.cells = width // an empty line needs no commas
		}
		_, _ = out.Write(append(text, padding[l.cells:]...)) // Flush reports a failure
	}
	return out.Flush()
}

// appendQuoted quotes every value, so that none of its characters can be taken for the separator.
func appendQuoted(line []byte, cells []string) []byte {
	for i, cell := range cells {
		if i > 0 {
			line = append(line, ',')
		}
		if cell != "" {
			line = append(append(append(line, '"'), strings.ReplaceAll(cell, `"`, `""`)...), '"')
		}
	}
	return line
}

// eachRow passes on the cells as plain text, whatever their number format. The library gives either a
// cell's stored value, which does not tell its kind, or the value as shown, which is rounded. So each row is read both ways.
func (w *workbook) eachRow(sheet string, visit func(cells []string) error) error {
	w.showOnlyDates()
	properties, err := w.GetWorkbookProps()
	if err != nil {
		return err
	}
	from1904 := properties.Date1904 != nil && *properties.Date1904
	var readers [2]*excelize.Rows
	for i := range readers {
		if readers[i], err = w.Rows(sheet); err != nil {
			return err
		}
		defer readers[i].Close()
	}
	for readers[0].Next() && readers[1].Next() {
		cells, storedErr := readers[0].Columns(excelize.Options{RawCellValue: true})
		shown, shownErr := readers[1].Columns()
		for i := range min(len(cells), len(shown)) {
			cells[i] = plainText(cells[i], shown[i], from1904)
		}
		if err := cmp.Or(storedErr, shownErr, visit(cells)); err != nil {
			return err
		}
	}
	return readers[0].Error()
}

func plainText(stored, shown string, from1904 bool) string {
	if stored == shown {
		return stored
	}
	number, err := strconv.ParseFloat(stored, 64)
	switch {
	case err != nil: // a date that is stored as text
		return stored
	case shown == "TRUE" || shown == "FALSE":
		return shown
	case strings.Count(shown, ":") == 2 && number >= 0 && number < maxSerial:
		return dateText(number, from1904)
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}

// maxSerial is the day after 31 December 9999.
const maxSerial = 2958466

// dateText spells out a count of days, to the millisecond that Excel keeps.
func dateText(serial float64, from1904 bool) string {
	start := time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
	if from1904 {
		start = time.Date(1904, time.January, 1, 0, 0, 0, 0, time.UTC)
	} else if serial < 60 { // Excel counts a 29 February 1900
		start = start.AddDate(0, 0, 1)
	}
	moment := time.UnixMilli(start.UnixMilli() + int64(math.Round(serial*86400e3))).UTC()
	switch {
	case serial < 1:
		return moment.Format("15:04:05.999")
	case serial == math.Trunc(serial):
		return moment.Format(time.DateOnly)
	}
	return moment.Format("2006-01-02T15:04:05.999")
}

// showOnlyDates changes the styles in memory: dates and times are shown as h:mm:ss, and all else as it is stored.
func (w *workbook) showOnlyDates() {
	const clockFormat, unusedFormat = 21, 163
	if w.Styles == nil || w.Styles.CellXfs == nil {
		return
	}
	isDate := map[int]bool{}
	for _, ids := range [...][2]int{{14, 22}, {27, 36}, {45, 45}, {47, 47}, {50, 58}} { // built in
		for id := ids[0]; id <= ids[1]; id++ {
			isDate[id] = true
		}
	}
	if w.Styles.NumFmts != nil {
		literals, elapsed := regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*\]`), regexp.MustCompile(`\[(h+|m+|s+)\]`)
		for _, custom := range w.Styles.NumFmts.NumFmt {
			code := strings.ToLower(custom.FormatCode)
			isDate[custom.NumFmtID] = strings.ContainsAny(literals.ReplaceAllString(code, ""), "ymdhs") && !elapsed.MatchString(code)
		}
		w.Styles.NumFmts = nil
	}
	for i, style := range w.Styles.CellXfs.Xf {
		shown := unusedFormat
		if style.NumFmtID != nil && isDate[*style.NumFmtID] {
			shown = clockFormat
		}
		w.Styles.CellXfs.Xf[i].NumFmtID = &shown
	}
}
