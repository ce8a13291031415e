package csv

import (
	"bytes"
	"errors"

	"github.com/firn/firn/internal/format/source"
)

var (
	errOpenQuote  = errors.New(`a quoted value starts here and never ends; close it, or copy the file again if it is incomplete`)
	errAfterQuote = errors.New(`text follows a closing quote; quote the whole value, and write each quote inside it as ""`)
)

// CSVRecords reads the records of RFC 4180 in place, with any line ends. Spaces round a value are
// not part of it unless they are quoted, and a quote is special only at the start of a value.
type CSVRecords struct {
	Text      []byte
	Separator byte
	at        int
	start     int      // of the current record
	Cells     [][]byte // valid until the next record
	trimmed   bool     // some value had spaces round it
	Err       error    // at start

	unquoted []byte
}

// Next moves to the next record that has a value.
func (r *CSVRecords) Next() bool {
	for r.at < len(r.Text) && r.Err == nil {
		r.start, r.Cells, r.unquoted = r.at, r.Cells[:0], r.unquoted[:0]
		size := 0
		for more := true; more; r.at++ {
			cell := r.cell()
			size += len(cell)
			if len(cell) > 0 || len(r.Cells) <= source.MaxTextColumns {
				r.Cells = append(r.Cells, cell)
			}
			more = r.at < len(r.Text) && r.Text[r.at] == r.Separator && len(r.Cells) <= source.MaxTextColumns+1
		}
		if r.at < len(r.Text) && r.Text[r.at-1] == '\r' && r.Text[r.at] == '\n' {
			r.at++
		}
		r.at = min(r.at, len(r.Text))
		if size > 0 {
			return r.Err == nil
		}
	}
	return false
}

func (r *CSVRecords) endsCell(c byte) bool { return c == r.Separator || c == '\n' || c == '\r' }

// cell reads up to the next separator or line end.
func (r *CSVRecords) cell() []byte {
	text, from := r.Text, r.at
	start := from
	for start < len(text) && text[start] == ' ' {
		start++
	}
	if start < len(text) && text[start] == '"' {
		return r.quoted(start + 1)
	}
	end, separator := start, r.Separator
	for end < len(text) && text[end] != separator && (text[end] > '\r' || !r.endsCell(text[end])) {
		end++
	}
	r.at = end
	for end > start && text[end-1] == ' ' {
		end--
	}
	if end-start != r.at-from && end > start {
		r.trimmed = true
	}
	return text[start:end]
}

func (r *CSVRecords) quoted(start int) []byte {
	end := closingQuote(r.Text, start)
	if end < 0 {
		r.at, r.Err = len(r.Text), errOpenQuote
		return nil
	}
	for r.at = end + 1; r.at < len(r.Text) && r.Text[r.at] == ' '; {
		r.at++
	}
	if r.at < len(r.Text) && !r.endsCell(r.Text[r.at]) {
		r.Err = errAfterQuote
	}
	value, from := r.Text[start:end], len(r.unquoted)
	for {
		quote := bytes.IndexByte(value, '"')
		if quote < 0 && len(r.unquoted) == from {
			return value
		} else if quote < 0 {
			r.unquoted = append(r.unquoted, value...)
			return r.unquoted[from:]
		}
		r.unquoted, value = append(r.unquoted, value[:quote+1]...), value[quote+2:]
	}
}

// closingQuote returns the index of the first quote from text[i] on that is not doubled, or -1.
func closingQuote(text []byte, i int) int {
	for {
		quote := bytes.IndexByte(text[i:], '"')
		if quote < 0 {
			return -1
		}
		if i += quote + 1; i == len(text) || text[i] != '"' {
			return i - 1
		}
		i++
	}
}

// WholeRecords returns the length of the complete records at the start of text. It looks only at quotes.
func WholeRecords(text []byte, separator byte) (n int) {
	// A last carriage return may be half of a line end.
	text = bytes.TrimSuffix(text, []byte{'\r'})
	for i := 0; ; {
		quote := bytes.IndexByte(text[i:], '"')
		end := i + quote
		if quote < 0 {
			end = len(text)
		}
		for j := end; j > i; j-- {
			if text[j-1] == '\n' || text[j-1] == '\r' {
				n = j
				break
			}
		}
		if quote < 0 {
			return n
		}
		i = end + 1
		if before := bytes.TrimRight(text[n:end], " "); len(before) == 0 || before[len(before)-1] == separator {
			if i = closingQuote(text, i) + 1; i == 0 {
				return n
			}
		}
	}
}
