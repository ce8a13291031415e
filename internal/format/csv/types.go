package csv

import (
	"bytes"
	"fmt"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/firn/firn/internal/format/source"
)

const (
	asNumber = source.AsInt | source.AsDecimal | source.AsFloat | source.AsCommaFloat
	asDate   = source.AsDayFirst | source.AsMonthFirst
	asShape  = source.AsWKT | source.AsHexWKB
)

// valueTraits is a set of features that were seen in at least one value of a column.
type valueTraits uint16

const (
	sawValue     valueTraits = 1 << iota // other than a marker
	sawMarker                            // NA and the like
	sawDigits                            // a number other than NaN
	sawCode                              // 0E0 or +4930: a number only among fractions
	sawPadded                            // 00501
	sawFraction                          // 1.5, 1e-05
	sawUngrouped                         // a fraction whose mark cannot be one between thousands
	sawSwappable                         // 01/02/2024
	sawTime
	sawZone
	sawNoZone
	sawShape
)

// csvColumn is what the values of one column have in common.
type csvColumn struct {
	ruledOut source.Readings
	saw      valueTraits
	numbers  source.NumberRange
	spelling source.Spelling
	// To explain why a column is text, keep the first value that ruled out every other type, and how many of the
	// first values look like numbers.
	spoiler             witness
	sampled, numberLike int
	firstShape          witness // which may have an SRID

	name    string
	reading source.Readings // set by resolveTypes; 0 is text
}

// witness holds the start of the earliest value of some kind, to quote in a notice.
type witness struct {
	start  []byte
	offset int64
}

func (w *witness) offer(value []byte, offset int64) {
	if value != nil && (w.start == nil || offset < w.offset) {
		w.start, w.offset = bytes.Clone(value[:min(len(value), 200)]), offset
	}
}

// isMarker reports whether cell is how R, Excel, a database or Python writes a missing value.
func isMarker(cell []byte) bool {
	switch string(cell) {
	case "NA", "N/A", "n/a", "#N/A", "NULL", "null", `\N`, "None":
		return true
	}
	return false
}

func readingsOf(cell string) source.Readings {
	var c csvColumn
	if c.observe([]byte(cell), 0); c.saw&(sawDigits|sawShape|sawNoZone|sawZone) == 0 {
		return 0
	}
	return ^c.ruledOut
}

// observe narrows the column by a value at the given offset in the file.
func (c *csvColumn) observe(cell []byte, offset int64) {
	if len(cell) == 0 {
		return
	}
	if c.spelling.IsOpen() && !isMarker(cell) {
		c.spelling.Note(cell)
	}
	if c.sampled < sampleRecords {
		c.sampled++
		if isMostlyDigits(cell) {
			c.numberLike++
		}
	} else if ^c.ruledOut == 0 {
		return
	}
	if isMarker(cell) {
		c.saw |= sawMarker
		return
	}
	c.saw |= sawValue
	wanted := ^c.ruledOut
	fits := c.classify(cell, wanted)
	if fits&asShape != 0 {
		c.firstShape.offer(cell, offset)
	}
	if c.ruledOut |= ^fits; wanted != 0 && wanted&fits == 0 {
		c.spoiler.offer(cell, offset)
	}
}

func isMostlyDigits(cell []byte) bool {
	digits, letters := 0, 0
	for _, r := range string(cell[:min(len(cell), 40)]) {
		if unicode.IsDigit(r) {
			digits++
		} else if unicode.IsLetter(r) {
			letters++
		}
	}
	return digits > letters && letters <= 3 && cell[0]|0x20-'a' >= 26
}

// classify returns the readings of cell, of which only the wanted ones matter.
func (c *csvColumn) classify(cell []byte, wanted source.Readings) (fits source.Readings) {
	var n source.Numeral
	if wanted&asNumber != 0 && n.Scan(cell, '.') && len(n.Text) == len(cell) {
		if fits = c.classifyNumber(&n, wanted); n.Decimals == 0 && fits&source.AsFloat != 0 {
			fits |= source.AsCommaFloat
		}
		if fits != 0 || len(cell) < minHexWKB {
			return fits
		}
	}
	if wanted&source.AsCommaFloat != 0 && n.Scan(cell, ',') && len(n.Text) == len(cell) && n.Decimals > 0 {
		if c.classifyNumber(&n, wanted)&source.AsFloat != 0 {
			return source.AsCommaFloat
		}
		return 0
	}
	for _, order := range [...]source.Readings{source.AsDayFirst, source.AsMonthFirst} {
		if wanted&order == 0 {
			continue
		}
		if m, ok := source.ParseMoment(cell, order); ok {
			c.noteMoment(m)
			if fits |= order; !m.Swappable {
				return asDate
			}
		}
	}
	if fits != 0 {
		return fits
	}
	if _, ok := parseBool(cell); ok {
		return source.AsBool
	}
	if fits = shapeReading(cell); fits != 0 {
		c.saw |= sawShape
		return fits
	}
	if _, ok := source.NonFinite(cell); ok {
		c.numbers.NoteNonFinite()
		return source.AsFloat | source.AsCommaFloat
	}
	return 0
}

func (c *csvColumn) classifyNumber(n *source.Numeral, wanted source.Readings) source.Readings {
	c.saw |= sawDigits
	c.numbers.Note(n)
	switch {
	case n.Padded:
		c.saw |= sawPadded
	case n.Decimals > 0:
		c.saw |= sawFraction
		if !mayBeThousands(n) {
			c.saw |= sawUngrouped
		}
	case n.Exponent && bytes.ContainsAny(n.Text[1:], "+-"):
		c.saw |= sawFraction | sawUngrouped
	case n.Exponent || n.Text[0] == '+':
		c.saw |= sawCode
	}
	if wanted&source.AsCommaFloat != 0 {
		wanted |= source.AsFloat
	}
	return n.Fits(wanted)
}

// mayBeThousands reports whether the mark in a number could separate thousands, as in 1,234.
func mayBeThousands(n *source.Numeral) bool {
	return n.Decimals == 3 && !n.Exponent && n.Digits >= 4 && n.Digits <= 6
}

func (c *csvColumn) noteMoment(m source.Moment) {
	if m.Swappable {
		c.saw |= sawSwappable
	}
	if m.Timed {
		c.saw |= sawTime
	}
	if m.Zoned {
		c.saw |= sawZone
	} else {
		c.saw |= sawNoZone
	}
}

func parseBool(cell []byte) (value, ok bool) {
	value = len(cell) == 4 && bytes.EqualFold(cell, []byte("true"))
	return value, value || len(cell) == 5 && bytes.EqualFold(cell, []byte("false"))
}

func (c *csvColumn) merge(other *csvColumn) {
	c.ruledOut |= other.ruledOut
	c.saw |= other.saw
	c.numbers.Merge(other.numbers)
	c.spelling.Merge(other.spelling)
	c.sampled += other.sampled
	c.numberLike += other.numberLike
	c.firstShape.offer(other.firstShape.start, other.firstShape.offset)
	c.spoiler.offer(other.spoiler.start, other.spoiler.offset)
}

// decimalMarks says which marks the numbers of a file are known to use.
type decimalMarks struct{ point, comma, commaSeparates bool }

// resolveTypes chooses the column's type, and returns a notice if the user might expect a different one.
func (c *csvColumn) resolveTypes(marks decimalMarks) (notice string) {
	fits := ^c.ruledOut
	c.reading = fits.First()
	mayBeGrouped := c.saw&(sawFraction|sawUngrouped) == sawFraction
	var doubt string
	switch {
	case c.saw&sawValue == 0, c.reading&asShape != 0:
		c.reading = 0
	case c.reading&asNumber != 0 && (c.saw&sawDigits == 0 || c.saw&(sawCode|sawFraction) == sawCode):
		c.reading = 0
	case c.reading == source.AsCommaFloat && (marks.commaSeparates || mayBeGrouped) && (!marks.comma || marks.point):
		doubt = "its commas may or may not be decimal marks; write plain numbers, such as 1234.5"
	case c.reading == source.AsFloat && mayBeGrouped && marks.comma:
		doubt = "its points may separate thousands, as other columns have decimal commas; write plain numbers, such as 1234.5"
	case fits&asDate == asDate && c.saw&sawSwappable != 0:
		doubt = "its dates can be read with the day or the month first; write them as 2024-01-31"
	case fits&asDate != 0 && c.saw&(sawZone|sawNoZone) == sawZone|sawNoZone:
		doubt = "only some of its times have a zone; give one to all or to none"
	case fits == 0 && c.spoiler.start != nil && 2*c.numberLike > c.sampled && c.saw&sawPadded == 0 && !c.spelling.IsOpen():
		doubt = source.Excerpt(c.spoiler.start) + " is not a plain number or date of the same kind as its other values"
	}
	if doubt != "" {
		c.reading = 0
		return fmt.Sprintf("column %q is read as text, because %s", c.name, doubt)
	}
	if c.reading != 0 && c.saw&sawMarker != 0 {
		return fmt.Sprintf("column %q has NA, NULL or the like among its values, which is read as null", c.name)
	}
	return ""
}

func (c *csvColumn) dataType() arrow.DataType {
	switch {
	case c.reading&asShape != 0:
		return arrow.BinaryTypes.Binary
	case c.saw == 0:
		return arrow.Null
	case c.reading&asDate == 0:
		return c.reading.ScalarType()
	case c.saw&sawZone != 0:
		return &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}
	case c.saw&sawTime != 0:
		return &arrow.TimestampType{Unit: arrow.Microsecond}
	}
	return arrow.FixedWidthTypes.Date32
}

// appendCell adds a value that is not a shape, and reports whether it still fits the column.
func (c *csvColumn) appendCell(builder array.Builder, cell []byte) (ok bool) {
	if len(cell) == 0 || c.reading != 0 && isMarker(cell) {
		builder.AppendNull()
		return true
	}
	const microsPerDay = 86400e6
	var m source.Moment
	switch b := builder.(type) {
	case *array.StringBuilder:
		b.BinaryBuilder.Append(cell)
		return true
	case *extensions.UUIDBuilder, *array.Time64Builder:
		if isMarker(cell) {
			b.AppendNull()
			return true
		}
		return source.AppendSpelled(b, cell)
	case *array.BooleanBuilder:
		value, ok := parseBool(cell)
		b.Append(value)
		return ok
	case *array.Date32Builder:
		m, ok = source.ParseMoment(cell, c.reading)
		b.Append(arrow.Date32(m.Micros / microsPerDay))
	case *array.TimestampBuilder:
		m, ok = source.ParseMoment(cell, c.reading)
		b.Append(arrow.Timestamp(m.Micros))
	case *array.Float64Builder:
		value, ok := parseFloat(cell)
		b.Append(value)
		return ok
	default:
		var n source.Numeral
		return n.ScanCell(cell) && n.AppendTo(b)
	}
	return ok
}

func parseFloat(cell []byte) (float64, bool) {
	var n source.Numeral
	if n.ScanCell(cell) {
		return n.Float(), true
	}
	return source.NonFinite(cell)
}
