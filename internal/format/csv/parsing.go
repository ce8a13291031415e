package csv

import (
	"bytes"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
)

// Parsing says how the cells of a column were read as values. It is zero for text.
type Parsing struct {
	// As is the column's type.
	As           arrow.DataType
	readings     source.Readings
	takesMarkers bool
}

// ParsingOf returns the parsing of a file's column. The dialect may be nil.
func ParsingOf(t arrow.DataType, dialect *source.Dialect, name string) Parsing {
	column := dialect.Column(name)
	p := Parsing{As: t, takesMarkers: column.Null != ""}
	switch id := t.ID(); {
	case id == arrow.STRING:
		return Parsing{}
	case id == arrow.BOOL:
		p.readings = source.AsBool
	case arrow.IsInteger(id), arrow.IsFloating(id), arrow.IsDecimal(id):
		if p.readings = source.AsFloat; dialect != nil && dialect.DecimalComma {
			p.readings |= source.AsCommaFloat
		}
	case id == arrow.DATE32, id == arrow.TIMESTAMP:
		p.readings = asDate
		for order, text := range dateOrders {
			if column.DateOrder == text {
				p.readings = order
			}
		}
	}
	return p
}

// Or returns a parsing for the cells of two states of a column.
func (p Parsing) Or(other Parsing) Parsing {
	orders := p.readings & other.readings & asDate
	other.readings, other.takesMarkers = other.readings|p.readings, other.takesMarkers || p.takesMarkers
	if orders != 0 { // one may know the order
		other.readings = other.readings&^asDate | orders
	}
	return other
}

// Normal returns one text for all the spellings of a value, and false for a null. A cell that the reader would not take for
// a value, such as 007, stays as it is.
func (p Parsing) Normal(text string) (normal string, isValid bool) {
	cell := []byte(text)
	if len(cell) == 0 || isMarker(cell) {
		return text, len(cell) == 0 || !p.takesMarkers
	}
	var c csvColumn
	switch fits := c.classify(cell, p.readings) & p.readings; {
	case fits&asNumber != 0:
		value, _ := parseFloat(cell)
		return strconv.FormatFloat(value, 'f', -1, 64), true
	case fits&asDate != 0 && (fits != asDate || c.saw&sawSwappable == 0):
		m, _ := source.ParseMoment(cell, fits.First())
		return "\x00" + strconv.FormatInt(m.Micros, 10) + strconv.FormatBool(m.Zoned), true
	case fits == source.AsBool:
		value, _ := parseBool(cell)
		return strconv.FormatBool(value), true
	}
	return text, true
}

// PlainCell respells a cell that was read as text, for a column of another type: a number gets a decimal point, and a
// mark for a missing value becomes nil. It reports false for a number whose mark may separate thousands.
func PlainCell(cell []byte, t arrow.DataType, dialect *source.Dialect) (plain []byte, ok bool) {
	var n source.Numeral
	switch {
	case isMarker(cell) && (len(cell) != 4 || t.ID() != arrow.BINARY && t.ID() != arrow.FIXED_SIZE_BINARY): // NULL is also base64
		return nil, true
	case !columns.IsNumber(t) || !n.ScanCell(cell):
		return cell, true
	}
	plain = bytes.Replace(cell, []byte(","), []byte("."), 1)
	return plain, !mayBeThousands(&n) || bytes.Equal(plain, cell) && (dialect == nil || !dialect.DecimalComma)
}
