package csv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/firn/firn/internal/format/source"
)

// sampleRecords is how many records decide the separator and the header.
const sampleRecords = 100

// csvHeader is the start of a table.
type csvHeader struct {
	separator  byte
	names      []string // "" where a column has none
	start, end int      // of the header in the window
	titled     bool     // text above it is left out
	sample     []sampleRecord
}

type sampleRecord struct {
	cells      []string
	start, end int
	filled     int // cells with a value
	used       int // cells up to the last with a value
}

// readCSVHeader finds the separator and the header at the start of w.
func readCSVHeader(w *source.TextWindow, path string) (*csvHeader, error) {
	separators := ",;\t|"
	if ext := source.Extension(path); ext == ".tsv" || ext == ".tab" {
		separators = "\t,;|"
	}
	// Excel's hint is a line of its own.
	if hint := w.Text; len(hint) > 5 && bytes.EqualFold(hint[:4], []byte("sep=")) && !strings.ContainsRune("\" \r\n", rune(hint[4])) && (hint[5] == '\r' || hint[5] == '\n') {
		separators = string(hint[4:5])
		w.Skip(5)
	}
	for {
		var best *csvHeader
		bestScore := -1
		for _, separator := range []byte(separators) {
			h := &csvHeader{separator: separator}
			h.takeSample(w)
			if score := h.locate(); score > bestScore {
				best, bestScore = h, score
			}
		}
		switch {
		case best != nil:
			return best, nil
		case w.AtEnd && bytes.ContainsRune(w.Text, '"'):
			return nil, &source.LineError{Line: w.Line, Err: errors.New("the header cannot be read; check its quotes")}
		case w.AtEnd:
			return nil, source.ErrEmptyFile
		}
		if err := w.Grow(); err != nil {
			return nil, err
		}
	}
}

func (h *csvHeader) takeSample(w *source.TextWindow) {
	r := csvRecords{text: w.Text, separator: h.separator}
	if !w.AtEnd {
		r.text = r.text[:wholeRecords(r.text, h.separator)]
	}
	for len(h.sample) < sampleRecords && r.next() {
		record := sampleRecord{start: r.start, end: r.at}
		for i, cell := range r.cells {
			record.cells = append(record.cells, strings.TrimSpace(string(cell)))
			if len(cell) > 0 {
				record.filled, record.used = record.filled+1, i+1
			}
		}
		h.sample = append(h.sample, record)
	}
}

// locate finds the header in the sample, and scores how much like a table the rest is. It returns -1 for an empty sample.
func (h *csvHeader) locate() int {
	if len(h.sample) == 0 {
		return -1
	}
	at := headerIndex(h.sample)
	header := h.sample[at]
	h.names, h.start, h.end, h.titled, h.sample = header.cells, header.start, header.end, at > 0, h.sample[at+1:]
	if len(h.names) == 1 {
		return 0
	}
	matching := 1
	for _, record := range h.sample {
		if record.used <= len(h.names) && len(record.cells) >= header.used {
			matching++
		}
	}
	return matching*2*source.MaxTextColumns + len(h.names)
}

// headerIndex skips titles and notes, which have fewer values than the table's rows. If in doubt it picks the first
// record: a wrong header causes an error, whereas a row mistaken for a title would be lost silently.
func headerIndex(sample []sampleRecord) int {
	usual, counts := 0, map[int]int{}
	for _, record := range sample {
		n := len(record.cells)
		if counts[n]++; counts[n] > counts[usual] || counts[n] == counts[usual] && n > usual {
			usual = n
		}
	}
	var width, fullest int
	for _, record := range sample {
		if len(record.cells) == usual {
			width, fullest = max(width, record.used), max(fullest, record.filled)
		}
	}
	at := slices.IndexFunc(sample, func(r sampleRecord) bool {
		hasIndexColumn := r.cells[0] == "" && r.filled == width-1
		return len(r.cells) >= width && (2*r.filled > fullest || hasIndexColumn)
	})
	if at < 0 || at > 0 && !areNames(sample[at].cells) {
		return 0
	}
	if at > 0 && !namesGeometry(sample[at].cells) {
		if above := sample[at-1]; above.end == sample[at].start && above.filled > 1 && 2*above.filled > fullest {
			return 0 // a header that lacks a name
		}
	}
	// A row of group names may lie above the one that names the geometry.
	if next := at + 1; next < len(sample) && !namesGeometry(sample[at].cells) && namesGeometry(sample[next].cells) &&
		areNames(sample[next].cells) && sample[next].filled > sample[at].filled {
		return next
	}
	return at
}

// areNames reports whether cells could be a header: none is a date, a geometry or a number other than a year.
func areNames(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool {
		fits := readingsOf(cell)
		isYear := fits&source.AsInt != 0 && len(cell) == 4 && cell >= "1800" && cell < "2200"
		return cell != "" && fits != 0 && !isYear
	})
}

// check refuses a first record that cannot be a header.
func (h *csvHeader) check() error {
	fractions, shapes := 0, 0
	for _, name := range h.names {
		if strings.ContainsRune(name, 0) {
			return errors.New("the file is not UTF-8 text; save it as CSV UTF-8, or name its encoding, as in --encoding utf-16le")
		}
		if fits := readingsOf(name); fits&(source.AsWKT|source.AsHexWKB) != 0 {
			shapes++
		} else if fits&(source.AsFloat|source.AsCommaFloat) != 0 && fits&source.AsInt == 0 {
			fractions++
		}
	}
	switch {
	case len(h.names) > source.MaxTextColumns:
		return fmt.Errorf("the table has more than %d columns; split it", source.MaxTextColumns)
	case (shapes > 0 || fractions > 1) && !namesGeometry(h.names):
		return errors.New("it holds values where the names of the columns should be; add a header line")
	}
	return nil
}

// HasRows tells a .txt file that is a table from one that is prose: it names a geometry, or its
// rows are all as wide as its header and some column holds only numbers, dates or shapes.
func HasRows(in *source.Input) (bool, error) {
	w, err := source.NewTextWindow(in)
	if err != nil {
		return false, source.UnlessContent(err)
	}
	h, err := readCSVHeader(w, in.Path)
	if err != nil {
		return false, source.UnlessContent(err)
	}
	if len(h.names) < 2 || len(h.sample) == 0 || !areNames(h.names) {
		return false, nil
	}
	wide := slices.DeleteFunc(slices.Clone(h.sample), func(r sampleRecord) bool { return len(r.cells) != len(h.names) })
	if 2*len(wide) <= len(h.sample) || (h.titled || len(wide) < len(h.sample)) && !namesGeometry(h.names) {
		return false, nil
	}
	for i := range h.names {
		var column csvColumn
		for _, record := range wide {
			column.observe([]byte(record.cells[i]), 0)
		}
		if column.saw&sawValue != 0 && ^column.ruledOut != 0 {
			return true, nil
		}
	}
	return false, nil
}
