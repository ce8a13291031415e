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

// csvRecords reads the records of RFC 4180 in place, with any line ends. Spaces round a value are
// not part of it unless they are quoted, and a quote is special only at the start of a value.
type csvRecords struct {
	text      []byte
	separator byte
	at        int
	start     int      // of the current record
	cells     [][]byte // valid until the next record
	trimmed   bool     // some value had spaces round it
	err       error    // at start

	unquoted []byte
}

// next moves to the next record that has a value.
func (r *csvRecords) next() bool {
	for r.at < len(r.text) && r.err == nil {
		r.start, r.cells, r.unquoted = r.at, r.cells[:0], r.unquoted[:0]
		size := 0
		for more := true; more; r.at++ {
			cell := r.cell()
			size += len(cell)
			if len(cell) > 0 || len(r.cells) <= source.MaxTextColumns {
				r.cells = append(r.cells, cell)
			}
			more = r.at < len(r.text) && r.text[r.at] == r.separator && len(r.cells) <= source.MaxTextColumns+1
		}
		if r.at < len(r.text) && r.text[r.at-1] == '\r' && r.text[r.at] == '\n' {
			r.at++
		}
		r.at = min(r.at, len(r.text))
		if size > 0 {
			return r.err == nil
		}
	}
	return false
}

func (r *csvRecords) endsCell(c byte) bool { return c == r.separator || c == '\n' || c == '\r' }

// cell reads up to the next separator or line end.
func (r *csvRecords) cell() []byte {
	text, from := r.text, r.at
	start := from
	for start < len(text) && text[start] == ' ' {
		start++
	}
	if start < len(text) && text[start] == '"' {
		return r.quoted(start + 1)
	}
	end, separator := start, r.separator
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

func (r *csvRecords) quoted(start int) []byte {
	end := closingQuote(r.text, start)
	if end < 0 {
		r.at, r.err = len(r.text), errOpenQuote
		return nil
	}
	for r.at = end + 1; r.at < len(r.text) && r.text[r.at] == ' '; {
		r.at++
	}
	if r.at < len(r.text) && !r.endsCell(r.text[r.at]) {
		r.err = errAfterQuote
	}
	value, from := r.text[start:end], len(r.unquoted)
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

// wholeRecords returns the length of the complete records at the start of text. It looks only at quotes.
func wholeRecords(text []byte, separator byte) (n int) {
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
