package shapefile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
)

const (
	maxNameBytes = source.ShortNameBytes
	maxTextBytes = 254
	// maxFields is what the 16 bits of a header's size allow.
	maxFields = 2046
	// Past maxIntegerWidth, GDAL reads whole numbers as doubles.
	maxIntegerWidth = 18
	maxDecimals     = 15
)

// spelling is the field's type for a [source.Column].
func (f dbfField) spelling() string { return fmt.Sprintf("%c(%d,%d)", f.kind, f.width, f.decimals) }

// fieldFor returns the narrowest field to write an attribute in: the one that its file had, if that
// is of the right kind. Values may widen it.
func fieldFor(a sink.Attribute) dbfField {
	usual := map[sink.Kind]dbfField{
		sink.Bool: {kind: 'L', width: 1}, sink.Date: {kind: 'D', width: 8},
		sink.Int32: {kind: 'N', width: 9}, sink.Int64: {kind: 'N', width: maxIntegerWidth},
		sink.Float32: {kind: 'N', width: 24, decimals: maxDecimals}, sink.Float64: {kind: 'N', width: 24, decimals: maxDecimals},
	}[a.Kind]
	if usual.kind == 0 {
		usual = dbfField{kind: 'C', width: 1}
	}
	var kind rune
	var width, decimals uint8
	_, err := fmt.Sscanf(a.Spelling.Type, "%c(%d,%d)", &kind, &width, &decimals)
	if err == nil && width > 0 && (byte(kind) == usual.kind || kind == 'F' && usual.kind == 'N') && (kind == 'C' || decimals > 0 == (usual.decimals > 0)) {
		return dbfField{kind: byte(kind), width: int(width), decimals: int(decimals)}
	}
	return usual
}

// cellEncoder spells the values of a table. Each follows its length, since the widths are not known yet.
type cellEncoder struct {
	attributes []sink.Attribute
	fields     []dbfField
	to         *encoding.Encoder // nil for UTF-8
	// padded writes as many decimals as a field declares.
	padded bool
	// blanks counts the texts that a reader will trim, or take for null.
	blanks int64
	// decimals holds the most that any value of each field needs.
	decimals []int
}

func (e *cellEncoder) append(dst []byte, row []source.Datum) (_ []byte, err error) {
	for i := range row {
		v, f, start := &row[i], &e.fields[i], len(dst)+1
		switch dst = append(dst, 0); {
		case v.Kind == source.NullDatum && f.kind == 'L':
			dst = append(dst, '?')
		case v.Kind == source.NullDatum && f.kind == 'D':
			dst = append(dst, "00000000"...)
		case v.Kind == source.NullDatum:
		case f.kind == 'C':
			dst, err = e.appendText(dst, v.Bytes, f)
		case f.kind == 'L':
			dst = append(dst, "FT"[v.Integer])
		case f.kind == 'D' && len(v.Bytes) != len(time.DateOnly):
			err = sink.Refuse("the date %s has no year of four digits, as a Shapefile needs; write GeoPackage", v.Bytes)
		case f.kind == 'D':
			dst = append(append(append(dst, v.Bytes[:4]...), v.Bytes[5:7]...), v.Bytes[8:]...)
		case v.Kind == source.IntegerDatum:
			dst = strconv.AppendInt(dst, v.Integer, 10)
		default:
			var decimals int
			dst, decimals = e.appendReal(dst, v.Real, f)
			e.decimals[i] = max(e.decimals[i], decimals)
		}
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", e.attributes[i].Name, err)
		}
		dst[start-1], f.width = byte(len(dst)-start), max(f.width, len(dst)-start)
	}
	return dst, nil
}

func (e *cellEncoder) appendText(dst, text []byte, f *dbfField) (_ []byte, err error) {
	encoded := text
	if e.to != nil {
		if encoded, err = e.to.Bytes(text); err != nil {
			return nil, sink.ErrCharset
		}
	}
	switch {
	case len(encoded) > max(maxTextBytes, f.width):
		return nil, sink.Refuse("%s has %d bytes, and a Shapefile holds at most %d; leave the column out with --columns, or write GeoPackage", source.Excerpt(text), len(encoded), maxTextBytes)
	case bytes.IndexByte(text, 0) >= 0:
		return nil, sink.Refuse("%s has a zero byte, which ends text in a Shapefile; write GeoParquet", source.Excerpt(text))
	case len(text) == 0 || text[0] == ' ' || text[len(text)-1] == ' ':
		e.blanks++
	}
	return append(dst, encoded...), nil
}

// appendReal writes every digit that a double needs, however many decimals the field declares, and returns how many it needs.
func (e *cellEncoder) appendReal(dst []byte, value float64, f *dbfField) (_ []byte, decimals int) {
	start := len(dst)
	if size := math.Abs(value); size != 0 && !(size >= 1e-5 && size < 1e21) {
		if size < 1 {
			decimals = maxDecimals
		}
		return append(dst, strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(value, 'e', -1, 64), "+"))...), decimals
	}
	dst = strconv.AppendFloat(dst, value, 'f', -1, 64)
	if value == math.Trunc(value) {
		dst = append(dst, ".0"...)
	}
	point := bytes.LastIndexByte(dst, '.')
	decimals = len(dst) - point - 1
	for e.padded && len(dst)-point <= f.decimals && len(dst)-start < f.width {
		dst = append(dst, '0')
	}
	return dst, decimals
}

// withDecimals returns the field with room for so many decimals. Other programs round a row to the declared ones when they save it.
func (f dbfField) withDecimals(needed int) dbfField {
	if more := min(needed, maxDecimals) - f.decimals; more > 0 {
		f.width, f.decimals = min(f.width+more, maxTextBytes), f.decimals+more
	}
	return f
}

// dbfHeader describes a table of so many rows.
func dbfHeader(fields []dbfField, rows int64) ([]byte, error) {
	header, rowSize := make([]byte, 32), 1
	for _, f := range fields {
		var descriptor [32]byte
		copy(descriptor[:11], f.name)
		descriptor[11], descriptor[16], descriptor[17] = f.kind, byte(f.width), byte(f.decimals)
		header, rowSize = append(header, descriptor[:]...), rowSize+f.width
	}
	if len(fields) > maxFields || rowSize > math.MaxUint16 {
		return nil, sink.Refuse("a Shapefile has room for %d columns and 64 KB in a row; choose some with --columns, or write GeoPackage", maxFields)
	}
	// The date of the last change is fixed, so that the same rows make the same file.
	const dBASE3 = 3
	header = append(header, '\r')
	copy(header, []byte{dBASE3, 70, 1, 1})
	binary.LittleEndian.PutUint32(header[4:], uint32(rows))
	binary.LittleEndian.PutUint16(header[8:], uint16(len(header)))
	binary.LittleEndian.PutUint16(header[10:], uint16(rowSize))
	return header, nil
}

var spaces = bytes.Repeat([]byte{' '}, math.MaxUint8)

// appendRow pads the cells of a [cellEncoder] to the widths of their fields.
func appendRow(dst []byte, fields []dbfField, cells []byte) []byte {
	dst = append(dst, ' ')
	for i := range fields {
		f, cell := &fields[i], cells[1:][:cells[0]]
		if cells = cells[1+len(cell):]; f.kind == 'C' {
			dst = append(append(dst, cell...), spaces[:f.width-len(cell)]...)
		} else {
			dst = append(append(dst, spaces[:f.width-len(cell)]...), cell...)
		}
	}
	return dst
}
