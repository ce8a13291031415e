package shapefile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/firn/firn/internal/format/source"
)

// dbfTable is a Shapefile's attributes: a dBASE table, whose rows are fixed-width text.
type dbfTable struct {
	data    *io.SectionReader
	fields  []dbfField
	start   int64
	rows    int64
	rowSize int
	text    codePage
}

type dbfField struct {
	name            []byte
	kind            byte
	width, decimals int
}

// openDBF returns nil if the Shapefile has no table.
func openDBF(part shapefileParts, encoding string) (*dbfTable, error) {
	data, err := part(".dbf")
	if data == nil {
		return nil, err
	}
	header, err := source.ReadHeader(data, 32, "dBASE", "")
	if err != nil {
		return nil, err
	}
	t := &dbfTable{data: data, rows: int64(source.LE.Uint32(header[4:])), start: int64(source.LE.Uint16(header[8:])), rowSize: int(source.LE.Uint16(header[10:]))}
	if size := t.start + t.rows*int64(t.rowSize); t.start < 32 || size > data.Size() {
		return nil, source.Damaged("it has %d bytes, not the %d that its header promises", data.Size(), size)
	}
	if end := t.start + t.rows*int64(t.rowSize); data.Size() == end+1 {
		var last [2]byte // of the last row, and the mark of the file's end
		if err := source.ReadAt(data, last[:], end-1); err != nil || last == [2]byte{} {
			return nil, cmp.Or(err, source.Damaged("it ends in zero bytes"))
		}
	}
	descriptors := make([]byte, t.start-32)
	if err := source.ReadAt(data, descriptors, 32); err != nil {
		return nil, err
	}
	width := 1 // the mark of a deleted row
	for d := descriptors; len(d) >= 32 && d[0] != '\r'; d = d[32:] {
		t.fields = append(t.fields, dbfField{name: trimDBF(d[:11]), kind: d[11], width: int(d[16]), decimals: int(d[17])})
		width += int(d[16])
	}
	if width > t.rowSize {
		return nil, source.Damaged("its fields are wider than its rows")
	}
	declared, err := partText(part, ".cpg")
	if err == nil {
		t.text, err = findCodePage(declared, encoding, header[29])
	}
	return t, err
}

func (t *dbfTable) attributes() ([]source.Attribute, error) {
	attributes := make([]source.Attribute, len(t.fields))
	decoder := t.text.decoder()
	for i, f := range t.fields {
		name, err := decoder.decode(f.name, len(f.name) >= 10)
		if err != nil {
			return nil, err
		}
		a := source.Attribute{Name: string(name), Loose: true}
		switch {
		case f.kind == 'C':
			a.Types = source.LikeText
		case f.kind == 'D':
			a.Types = source.LikeDate
		case f.kind == 'L':
			a.Types = source.LikeBool
		case f.kind != 'N' && f.kind != 'F':
			return nil, fmt.Errorf("the field %q has the dBASE type %q, which Shapefiles do not use; export it again from a GIS", name, f.kind)
		case f.decimals > 0:
			a.Types = source.LikeFloat64
		case f.width < 10:
			a.Types = source.LikeInt32
		default:
			a.Types = source.LikeInt64
		}
		attributes[i] = a
	}
	return attributes, nil
}

// dbfRows is a run of rows.
type dbfRows struct {
	*dbfTable
	rest    []byte
	decoder textDecoder
}

func (t *dbfTable) read(scratch *[]byte, first int64, count int) (dbfRows, error) {
	*scratch = source.Resized(*scratch, count*t.rowSize)
	return dbfRows{t, *scratch, t.text.decoder()}, source.ReadAt(t.data, *scratch, t.start+first*int64(t.rowSize))
}

// next decodes a row, and reports false for one that is marked as deleted.
func (r *dbfRows) next(row []source.Datum) (live bool, err error) {
	record := r.rest[:r.rowSize]
	r.rest, r.decoder.decoded = r.rest[r.rowSize:], r.decoder.decoded[:0]
	switch record[0] {
	case '*':
		return false, nil
	case 0:
		return false, errors.New("its row in the .dbf starts with a zero byte")
	}
	record = record[1:]
	for i := range r.fields {
		f := &r.fields[i]
		text := trimDBF(record[:f.width])
		v := r.parse(f, text)
		if v.Kind == source.TextDatum {
			// A writer that cuts text to fit may cut a character in two.
			if v.Bytes, err = r.decoder.decode(v.Bytes, len(text) == f.width); err != nil {
				return false, err
			}
		}
		row[i], record = v, record[f.width:]
	}
	return true, nil
}

func (r *dbfRows) parse(f *dbfField, text []byte) source.Datum {
	switch kind := f.kind; {
	case len(text) == 0:
		return source.Datum{}
	case kind == 'C':
	case kind == 'L' && len(text) == 1:
		if i := bytes.IndexByte([]byte("FfNn0TtYy1"), text[0]); i >= 0 {
			return source.Datum{Kind: source.IntegerDatum, Integer: int64(i / 5)}
		} else if text[0] == '?' {
			return source.Datum{}
		}
	case kind == 'D':
		if len(bytes.TrimLeft(text, "0")) == 0 {
			return source.Datum{}
		}
		// GDAL writes the year 1, a usual placeholder, as 10101. Six digits may be YYMMDD instead.
		if n := len(text); n >= 5 && n <= 8 && n != 6 && len(bytes.TrimLeft(text, "0123456789")) == 0 {
			at := len(r.decoder.decoded)
			year := append(append(r.decoder.decoded, "000"[:8-n]...), text[:n-4]...)
			r.decoder.decoded = append(year, '-', text[n-4], text[n-3], '-', text[n-2], text[n-1])
			text = r.decoder.decoded[at:]
		}
	case text[0] == '*':
		return source.Datum{}
	default:
		return dbfNumber(text, f.decimals > 0)
	}
	return source.Datum{Kind: source.TextDatum, Bytes: text}
}

// dbfNumber keeps as text what is no number, and whole numbers too long for 64 bits. In a field
// with decimals, a long whole number is a float that left no room for its point.
func dbfNumber(text []byte, hasDecimals bool) source.Datum {
	if bytes.IndexByte(text, '.') < 0 {
		n, err := strconv.ParseInt(string(text), 10, 64)
		if err == nil {
			return source.Datum{Kind: source.IntegerDatum, Integer: n}
		} else if errors.Is(err, strconv.ErrRange) && !hasDecimals {
			return source.Datum{Kind: source.TextDatum, Bytes: text}
		}
	}
	if f, err := strconv.ParseFloat(string(text), 64); err == nil {
		return source.Datum{Kind: source.RealDatum, Real: f}
	}
	// Some writers use the decimal comma of their locale.
	if f, err := strconv.ParseFloat(strings.Replace(string(text), ",", ".", 1), 64); err == nil {
		return source.Datum{Kind: source.RealDatum, Real: f}
	}
	return source.Datum{Kind: source.TextDatum, Bytes: text}
}

// trimDBF removes padding, which is spaces or starts at a zero byte.
func trimDBF(text []byte) []byte {
	if end := bytes.IndexByte(text, 0); end >= 0 {
		text = text[:end]
	}
	const spaces = 0x2020202020202020
	for len(text) >= 8 && source.LE.Uint64(text[len(text)-8:]) == spaces {
		text = text[:len(text)-8]
	}
	return bytes.Trim(text, " ")
}
