package migrate

import (
	"fmt"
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
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/ncruces/go-strftime"
	"go.starlark.net/starlark"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/columns"
)

// constantOf returns a Starlark value as an array of length one.
func constantOf(value starlark.Value, to iceberg.Type) (arrow.Array, error) {
	text, err := scalarText(value)
	if err != nil {
		return nil, err
	}
	builder := array.NewBuilder(memory.DefaultAllocator, columns.ArrowType(to))
	if !appendExactly(builder, text) {
		return nil, notHeld(text, to)
	}
	return builder.NewArray(), nil
}

// reparse converts the source's values by formatting and parsing them. Values that are not needed become null.
func (f fill) reparse(values arrow.Array, wanted func(row int) bool) (arrow.Array, error) {
	to := f.target.Type
	builder := array.NewBuilder(memory.DefaultAllocator, columns.ArrowType(to))
	builder.Reserve(values.Len())
	raw, isBytes := values.(interface{ Value(int) []byte })
	converted := make([]bool, values.Len())
	var text []byte
	for i := range values.Len() {
		if wanted(i) && !columns.IsNull(values, i) {
			if isBytes {
				text = append(text[:0], raw.Value(i)...)
			} else {
				text = columns.AppendText(text[:0], values, i)
			}
			formatted, ok := f.reformat(string(text))
			switch converted[i] = ok && appendExactly(builder, formatted); {
			case converted[i]:
			case f.NullOnError:
				f.rejected.Add(1)
			case f.converts:
				return nil, fmt.Errorf(`%w; correct such values first, or pass on_error = "null"`, notHeld(string(text), to))
			default:
				return nil, notHeld(string(text), to)
			}
		}
		if builder.Len() == i {
			builder.AppendNull()
		}
	}
	return nullUnless(builder.NewArray(), converted), nil
}

// reformat turns text in the conversion's format into ISO 8601, or for a string column the other way.
func (f fill) reformat(text string) (string, bool) {
	if f.Format == "" {
		return text, true
	}
	if f.target.Type.Equals(iceberg.StringType{}) {
		if f.source.Type.Equals(iceberg.TimeType{}) {
			text = "1970-01-01T" + text
		}
		moment, ok := parseMoment(text, isZoned(f.source.Type))
		return strftime.Format(f.Format, moment), ok
	}
	layout := "2006-01-02T15:04:05.999999999"
	if isZoned(f.target.Type) {
		layout = time.RFC3339Nano
	} else if f.target.Type.Equals(iceberg.TimeType{}) {
		layout = "15:04:05.999999999"
	}
	moment, err := strftime.Parse(f.Format, text)
	return moment.Format(layout), err == nil
}

func isZoned(t iceberg.Type) bool {
	return t.Equals(iceberg.TimestampTzType{}) || t.Equals(iceberg.TimestampTzNsType{})
}

func notHeld(text string, to iceberg.Type) error {
	return fmt.Errorf("%s cannot hold %.60q exactly", change.FormatType(to), text)
}

// appendExactly parses text, and refuses whatever would be rounded, cut or guessed.
func appendExactly(builder array.Builder, text string) (ok bool) {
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
		moment, parsed := parseMoment(text, false)
		b.Append(arrow.Date32FromTime(moment))
		return parsed && moment.Unix()%(24*60*60) == 0 && moment.Nanosecond() == 0
	case *array.TimestampBuilder:
		timestamp := b.Type().(*arrow.TimestampType)
		moment, parsed := parseMoment(text, timestamp.TimeZone != "")
		value, err := arrow.TimestampFromTime(moment, timestamp.Unit)
		b.Append(value)
		return parsed && err == nil && value.ToTime(timestamp.Unit).Equal(moment)
	case *array.Time64Builder:
		moment, parsed := parseMoment("1970-01-01T"+text, false)
		b.Append(arrow.Time64(moment.UnixMicro()))
		return parsed && moment.Nanosecond()%1000 == 0
	}
	return ok
}

// parseNumber refuses leading zeros, which a postcode or an account number would lose.
func parseNumber(text string) *big.Rat {
	digits := strings.TrimLeft(text, "+-")
	_, exponent, _ := strings.Cut(strings.ToLower(digits), "e")
	if strings.Trim(text, "0123456789+-.eE") != "" || len(exponent) > 4 || len(digits) > 1 && digits[0] == '0' && isDigits(digits[1:2]) ||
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

// parseFloat accepts a number that the float equals, or prints as: 0.1, but not 2^53+1.
func parseFloat(text string, bits int) (float64, bool) {
	value, err := strconv.ParseFloat(text, bits)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) || strconv.FormatFloat(value, 'f', -1, bits) == text {
		return value, err == nil
	}
	number := parseNumber(text)
	return value, number != nil && (number.Cmp(new(big.Rat).SetFloat64(value)) == 0 ||
		number.Cmp(parseNumber(strconv.FormatFloat(value, 'e', -1, bits))) == 0)
}

// parseMoment reads an ISO 8601 date or time. A time zone is never assumed or dropped.
func parseMoment(text string, zoned bool) (time.Time, bool) {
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
