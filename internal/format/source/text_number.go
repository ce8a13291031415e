package source

import (
	"bytes"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Readings is a set of ways to read a value. A column is read in a way that fits all of its values, or else as text.
type Readings uint16

const (
	AsBool Readings = 1 << iota
	AsInt
	AsDecimal
	AsFloat
	AsString     // JSON
	AsList       // JSON
	AsStruct     // JSON
	AsCommaFloat // CSV
	AsDayFirst   // CSV
	AsMonthFirst // CSV
	AsWKT        // CSV
	AsHexWKB     // CSV
)

// First returns the reading to prefer, or 0 if r is empty.
func (r Readings) First() Readings { return r & -r }

// ScalarType is the type of a column that is read in this one way.
func (r Readings) ScalarType() arrow.DataType {
	switch r {
	case AsBool:
		return arrow.FixedWidthTypes.Boolean
	case AsInt:
		return arrow.PrimitiveTypes.Int64
	case AsDecimal:
		return &arrow.Decimal128Type{Precision: decimal128.MaxPrecision}
	case AsFloat, AsCommaFloat:
		return arrow.PrimitiveTypes.Float64
	}
	return arrow.BinaryTypes.String
}

// Numeral is a number as it is written: mantissa * 10^scale.
type Numeral struct {
	Text     []byte
	mantissa uint64 // meaningful up to 19 digits
	Digits   int    // from the first that is not zero
	scale    int
	Decimals int // digits after the point
	negative bool
	Exponent bool
	Padded   bool // with zeros in front, as codes are
}

// Scan reads the number at the start of text, and reports whether there is one.
func (n *Numeral) Scan(text []byte, point byte) bool {
	i := 0
	negative := len(text) > 0 && text[0] == '-'
	if negative || len(text) > 0 && text[0] == '+' {
		i++
	}
	start := i
	for i < len(text) && text[i] == '0' {
		i++
	}
	zeros := i - start
	var mantissa uint64
	for ; i < len(text) && IsDigit(text[i]); i++ {
		mantissa = mantissa*10 + uint64(text[i]-'0')
	}
	whole, decimals := i-start, 0
	padded := zeros > 0 && whole > 1
	if i+1 < len(text) && text[i] == point && IsDigit(text[i+1]) {
		i++
		start = i
		if zeros == whole {
			for ; i < len(text) && text[i] == '0'; i++ {
				zeros++
			}
		}
		for ; i < len(text) && IsDigit(text[i]); i++ {
			mantissa = mantissa*10 + uint64(text[i]-'0')
		}
		decimals = i - start
	}
	n.mantissa, n.Digits, n.scale, n.Decimals = mantissa, whole+decimals-zeros, -decimals, decimals
	n.negative, n.Padded, n.Exponent = negative, padded, false
	if i < len(text) && text[i]|0x20 == 'e' {
		i += n.scanExponent(text[i:])
	}
	n.Text = text[:i]
	return whole+decimals > 0
}

func (n *Numeral) scanExponent(text []byte) (length int) {
	i, sign, power := 1, 1, 0
	if i < len(text) && (text[i] == '-' || text[i] == '+') {
		if text[i] == '-' {
			sign = -1
		}
		i++
	}
	for ; i < len(text) && IsDigit(text[i]); i++ {
		power = min(power*10+int(text[i]-'0'), math.MaxInt32/16)
		n.Exponent, length = true, i+1
	}
	n.scale += sign * power
	return length
}

// IsDigit reports whether c is 0 to 9.
func IsDigit(c byte) bool { return c-'0' < 10 }

func (n *Numeral) isInteger() bool { return n.Decimals == 0 && !n.Exponent }

// Fits returns those of the wanted readings that keep the number's value.
func (n *Numeral) Fits(wanted Readings) (r Readings) {
	if n.Padded {
		return 0
	}
	if n.isInteger() && n.Digits <= decimal128.MaxPrecision {
		r = AsDecimal
		if n.Digits <= 19 && (n.mantissa <= math.MaxInt64 || n.negative && n.mantissa == 1<<63) {
			r |= AsInt
		}
	}
	if wanted&AsFloat != 0 && n.isFloat() {
		r |= AsFloat
	}
	return r & wanted
}

// isFloat reports whether a double holds all that the number says. A fraction of up to 17 digits
// is how programs print one; anything longer must come back digit for digit.
func (n *Numeral) isFloat() bool {
	if n.Digits == 0 || n.Digits <= 17 && n.Digits+n.scale <= 15 && n.scale > -300 {
		return true
	}
	value := math.Abs(n.Float())
	if value == 0 || math.IsInf(value, 0) || n.Digits > 800 {
		return false
	}
	written := significantDigits(n.Text)
	if !n.isInteger() {
		written = bytes.TrimRight(written, "0")
	}
	return bytes.Equal(written, significantDigits(strconv.AppendFloat(nil, value, 'e', len(written)-1, 64)))
}

func significantDigits(text []byte) (digits []byte) {
	for _, c := range text {
		if c|0x20 == 'e' {
			break
		}
		if IsDigit(c) && (c != '0' || len(digits) > 0) {
			digits = append(digits, c)
		}
	}
	return digits
}

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19}

// Float returns the nearest double. Coordinates are most of a file, and scan already has their digits.
func (n *Numeral) Float() float64 {
	if n.Digits > 19 || n.scale > 0 || -n.scale >= len(powersOfTen) {
		value, _ := strconv.ParseFloat(string(bytes.Replace(n.Text, []byte{','}, []byte{'.'}, 1)), 64) // out of range is infinite
		return value
	}
	var value float64
	if divisor := powersOfTen[-n.scale]; n.mantissa <= 1<<53 {
		value = float64(n.mantissa) / float64(divisor) // both are exact, so this rounds once
	} else {
		// Divide to 62 bits or more. Marking a remainder in the last bit makes the conversion round as the true quotient would.
		up, down := bits.LeadingZeros64(n.mantissa), bits.LeadingZeros64(divisor)
		m := n.mantissa << up
		quotient, remainder := bits.Div64(m>>2, m<<62, divisor<<down)
		value = float64(int64(quotient|min(remainder, 1))) * math.Float64frombits(uint64(1023+down-up-62)<<52)
	}
	if n.negative {
		return -value
	}
	return value
}

// AppendTo adds the number to a column of a type that it fits, and reports whether b is one.
func (n *Numeral) AppendTo(b array.Builder) bool {
	switch b := b.(type) {
	case *array.Float64Builder:
		b.Append(n.Float())
	case *array.Int32Builder:
		value, ok := n.integer()
		b.Append(int32(value))
		return ok && value == int64(int32(value))
	case *array.Int64Builder:
		value, ok := n.integer()
		b.Append(value)
		return ok
	case *array.Decimal128Builder:
		t := b.Type().(*arrow.Decimal128Type)
		_, digits, scale := n.reduced()
		zeros := scale + int(t.Scale)
		if zeros < 0 || digits+zeros > int(t.Precision) {
			return false
		}
		value, _ := new(big.Int).SetString("0"+string(significantDigits(n.Text)[:digits])+strings.Repeat("0", zeros), 10)
		if n.negative {
			value.Neg(value)
		}
		b.Append(decimal128.FromBigInt(value))
	default:
		return false
	}
	return true
}

// reduced leaves out the zeros that end a fraction, as in 5.0.
func (n *Numeral) reduced() (mantissa uint64, digits, scale int) {
	if n.Digits == 0 {
		return 0, 0, 0
	}
	mantissa, digits, scale = n.mantissa, n.Digits, n.scale
	for digits <= 19 && scale < 0 && mantissa%10 == 0 {
		mantissa, digits, scale = mantissa/10, digits-1, scale+1
	}
	return mantissa, digits, scale
}

// longDigits is how many digits always fit a long.
const longDigits = 18

func (n *Numeral) integer() (value int64, ok bool) {
	if n.isInteger() {
		value, ok = int64(n.mantissa), n.Fits(AsInt) != 0
	} else if mantissa, digits, scale := n.reduced(); scale >= 0 && digits+scale <= longDigits {
		value, ok = int64(mantissa*powersOfTen[scale]), true
	}
	if n.negative {
		value = -value
	}
	return value, ok
}

// NonFinite reads the words that programs write for NaN and the infinities.
func NonFinite(word []byte) (float64, bool) {
	if len(word) < len("inf") || len(word) > len("-infinity") || word[len(word)-1] < 'A' {
		return 0, false
	}
	value, err := strconv.ParseFloat(string(word), 64)
	return value, err == nil && (math.IsNaN(value) || math.IsInf(value, 0))
}

// ScanCell reads a whole cell with a decimal point or comma.
func (n *Numeral) ScanCell(cell []byte) bool {
	return n.Scan(cell, '.') && len(n.Text) == len(cell) || n.Scan(cell, ',') && len(n.Text) == len(cell)
}
