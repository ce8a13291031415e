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

// readings is a set of ways to read a value. A column is read in a way that fits all of its values, or else as text.
type readings uint16

const (
	asBool readings = 1 << iota
	asInt
	asDecimal
	asFloat
	asString     // JSON
	asList       // JSON
	asStruct     // JSON
	asCommaFloat // CSV
	asDayFirst   // CSV
	asMonthFirst // CSV
	asWKT        // CSV
	asHexWKB     // CSV
)

// first returns the reading to prefer, or 0 if r is empty.
func (r readings) first() readings { return r & -r }

func (r readings) scalarType() arrow.DataType {
	switch r {
	case asBool:
		return arrow.FixedWidthTypes.Boolean
	case asInt:
		return arrow.PrimitiveTypes.Int64
	case asDecimal:
		return &arrow.Decimal128Type{Precision: decimal128.MaxPrecision}
	case asFloat, asCommaFloat:
		return arrow.PrimitiveTypes.Float64
	}
	return arrow.BinaryTypes.String
}

// numeral is a number as it is written: mantissa * 10^scale.
type numeral struct {
	text     []byte
	mantissa uint64 // meaningful up to 19 digits
	digits   int    // from the first that is not zero
	scale    int
	decimals int // digits after the point
	negative bool
	exponent bool
	padded   bool // with zeros in front, as codes are
}

// scan reads the number at the start of text, and reports whether there is one.
func (n *numeral) scan(text []byte, point byte) bool {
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
	for ; i < len(text) && isDigit(text[i]); i++ {
		mantissa = mantissa*10 + uint64(text[i]-'0')
	}
	whole, decimals := i-start, 0
	padded := zeros > 0 && whole > 1
	if i+1 < len(text) && text[i] == point && isDigit(text[i+1]) {
		i++
		start = i
		if zeros == whole {
			for ; i < len(text) && text[i] == '0'; i++ {
				zeros++
			}
		}
		for ; i < len(text) && isDigit(text[i]); i++ {
			mantissa = mantissa*10 + uint64(text[i]-'0')
		}
		decimals = i - start
	}
	n.mantissa, n.digits, n.scale, n.decimals = mantissa, whole+decimals-zeros, -decimals, decimals
	n.negative, n.padded, n.exponent = negative, padded, false
	if i < len(text) && text[i]|0x20 == 'e' {
		i += n.scanExponent(text[i:])
	}
	n.text = text[:i]
	return whole+decimals > 0
}

func (n *numeral) scanExponent(text []byte) (length int) {
	i, sign, power := 1, 1, 0
	if i < len(text) && (text[i] == '-' || text[i] == '+') {
		if text[i] == '-' {
			sign = -1
		}
		i++
	}
	for ; i < len(text) && isDigit(text[i]); i++ {
		power = min(power*10+int(text[i]-'0'), math.MaxInt32/16)
		n.exponent, length = true, i+1
	}
	n.scale += sign * power
	return length
}

func isDigit(c byte) bool { return c-'0' < 10 }

func (n *numeral) isInteger() bool { return n.decimals == 0 && !n.exponent }

// fits returns those of the wanted readings that keep the number's value.
func (n *numeral) fits(wanted readings) (r readings) {
	if n.padded {
		return 0
	}
	if n.isInteger() && n.digits <= decimal128.MaxPrecision {
		r = asDecimal
		if n.digits <= 19 && (n.mantissa <= math.MaxInt64 || n.negative && n.mantissa == 1<<63) {
			r |= asInt
		}
	}
	if wanted&asFloat != 0 && n.isFloat() {
		r |= asFloat
	}
	return r & wanted
}

// isFloat reports whether a double holds all that the number says. A fraction of up to 17 digits
// is how programs print one; anything longer must come back digit for digit.
func (n *numeral) isFloat() bool {
	if n.digits == 0 || n.digits <= 17 && n.digits+n.scale <= 15 && n.scale > -300 {
		return true
	}
	value := math.Abs(n.float())
	if value == 0 || math.IsInf(value, 0) || n.digits > 800 {
		return false
	}
	written := significantDigits(n.text)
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
		if isDigit(c) && (c != '0' || len(digits) > 0) {
			digits = append(digits, c)
		}
	}
	return digits
}

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19}

// float returns the nearest double. Coordinates are most of a file, and scan already has their digits.
func (n *numeral) float() float64 {
	if n.digits > 19 || n.scale > 0 || -n.scale >= len(powersOfTen) {
		value, _ := strconv.ParseFloat(string(bytes.Replace(n.text, []byte{','}, []byte{'.'}, 1)), 64) // out of range is infinite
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

// appendTo adds the number to a column of a type that it fits, and reports whether b is one.
func (n *numeral) appendTo(b array.Builder) bool {
	switch b := b.(type) {
	case *array.Float64Builder:
		b.Append(n.float())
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
		value, _ := new(big.Int).SetString("0"+string(significantDigits(n.text)[:digits])+strings.Repeat("0", zeros), 10)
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
func (n *numeral) reduced() (mantissa uint64, digits, scale int) {
	if n.digits == 0 {
		return 0, 0, 0
	}
	mantissa, digits, scale = n.mantissa, n.digits, n.scale
	for digits <= 19 && scale < 0 && mantissa%10 == 0 {
		mantissa, digits, scale = mantissa/10, digits-1, scale+1
	}
	return mantissa, digits, scale
}

// longDigits is how many digits always fit a long.
const longDigits = 18

func (n *numeral) integer() (value int64, ok bool) {
	if n.isInteger() {
		value, ok = int64(n.mantissa), n.fits(asInt) != 0
	} else if mantissa, digits, scale := n.reduced(); scale >= 0 && digits+scale <= longDigits {
		value, ok = int64(mantissa*powersOfTen[scale]), true
	}
	if n.negative {
		value = -value
	}
	return value, ok
}

// nonFinite reads the words that programs write for NaN and the infinities.
func nonFinite(word []byte) (float64, bool) {
	if len(word) < len("inf") || len(word) > len("-infinity") || word[len(word)-1] < 'A' {
		return 0, false
	}
	value, err := strconv.ParseFloat(string(word), 64)
	return value, err == nil && (math.IsNaN(value) || math.IsInf(value, 0))
}
