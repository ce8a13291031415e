package columns

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/extensions"
)

// AppendExactly parses text, and refuses whatever would be rounded, cut or guessed.
func AppendExactly(builder array.Builder, text string) (ok bool) {
	switch b := builder.(type) {
	case *array.StringBuilder:
		b.Append(text)
		return utf8.ValidString(text)
	case *array.BinaryBuilder:
		b.AppendString(text)
		return true
	case *array.FixedSizeBinaryBuilder:
		if ok = len(text) == b.Type().(*arrow.FixedSizeBinaryType).ByteWidth; ok {
			b.Append([]byte(text))
		}
	case *extensions.UUIDBuilder:
		return text != array.NullValueStr && b.AppendValueFromString(text) == nil
	case *array.BooleanBuilder:
		value, err := strconv.ParseBool(text)
		b.Append(value)
		return err == nil
	case *array.Int32Builder:
		value, whole := parseWhole(text)
		b.Append(int32(value))
		return whole && value == int64(int32(value))
	case *array.Int64Builder:
		value, whole := parseWhole(text)
		b.Append(value)
		return whole
	case *array.Float32Builder:
		value, exact := parseFloat(text, 32)
		b.Append(float32(value))
		return exact
	case *array.Float64Builder:
		value, exact := parseFloat(text, 64)
		b.Append(value)
		return exact
	case *array.Decimal128Builder:
		decimal := b.Type().(*arrow.Decimal128Type)
		unscaled := parseScaled(text, decimal.Scale)
		if ok = unscaled != nil && unscaled.CmpAbs(powerOfTen(decimal.Precision)) < 0; ok {
			b.Append(decimal128.FromBigInt(unscaled))
		}
	case *array.Date32Builder:
		moment, parsed := ParseMoment(text, false)
		b.Append(arrow.Date32FromTime(moment))
		return parsed && moment.Unix()%(24*60*60) == 0 && moment.Nanosecond() == 0
	case *array.TimestampBuilder:
		timestamp := b.Type().(*arrow.TimestampType)
		moment, parsed := ParseMoment(text, timestamp.TimeZone != "")
		value, err := arrow.TimestampFromTime(moment, timestamp.Unit)
		b.Append(value)
		return parsed && err == nil && value.ToTime(timestamp.Unit).Equal(moment)
	case *array.Time64Builder:
		moment, parsed := ParseMoment("1970-01-01T"+text, false)
		b.Append(arrow.Time64(moment.UnixMicro()))
		return parsed && moment.Nanosecond()%1000 == 0
	}
	return ok
}

// parseNumber refuses leading zeros, which a postcode or an account number would lose.
func parseNumber(text string) *big.Rat {
	digits := strings.TrimLeft(text, "+-")
	_, exponent, _ := strings.Cut(strings.ToLower(digits), "e")
	if strings.Trim(text, "0123456789+-.eE") != "" || len(exponent) > 4 || len(digits) > 1 && digits[0] == '0' && '0' <= digits[1] && digits[1] <= '9' ||
		strings.ContainsAny(text, "/_xXoObB") {
		return nil
	}
	number, _ := new(big.Rat).SetString(text)
	return number
}

func powerOfTen(n int32) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// parseScaled returns the number times ten to the scale, or nil unless that is whole.
func parseScaled(text string, scale int32) *big.Int {
	number := parseNumber(text)
	if number == nil || !number.Mul(number, new(big.Rat).SetInt(powerOfTen(scale))).IsInt() {
		return nil
	}
	return number.Num()
}

func parseWhole(text string) (int64, bool) {
	if value, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(value, 10) == text {
		return value, true
	}
	number := parseScaled(text, 0)
	if number == nil {
		return 0, false
	}
	return number.Int64(), number.IsInt64()
}

// parseFloat accepts a number that the float equals, or prints as in its own width or as a double: 0.1, but not 2^53+1.
func parseFloat(text string, bits int) (float64, bool) {
	value, err := strconv.ParseFloat(text, bits)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) || strconv.FormatFloat(value, 'f', -1, bits) == text {
		return value, err == nil
	}
	number := parseNumber(text)
	return value, number != nil && (number.Cmp(new(big.Rat).SetFloat64(value)) == 0 ||
		number.Cmp(parseNumber(strconv.FormatFloat(value, 'e', -1, bits))) == 0 || number.Cmp(parseNumber(strconv.FormatFloat(value, 'e', -1, 64))) == 0)
}

// ParseMoment reads an ISO 8601 date or time. A time zone is never assumed or dropped.
func ParseMoment(text string, zoned bool) (time.Time, bool) {
	layouts := []string{"2006-01-02T15:04:05", time.DateOnly, "2006-01-02T15:04"}
	if zoned {
		layouts = []string{time.RFC3339, "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00"}
	}
	for _, layout := range layouts {
		if moment, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return moment, true
		}
	}
	return time.Time{}, false
}
