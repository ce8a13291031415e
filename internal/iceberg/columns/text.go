package columns

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// AppendText appends a value as a CSV cell holds it: nothing for null, ISO 8601 for times,
// base64 for bytes and JSON for nested values.
func AppendText(dst []byte, values arrow.Array, i int) []byte {
	if IsNull(values, i) {
		return dst
	}
	switch values := values.(type) {
	case *array.String:
		return append(dst, values.Value(i)...)
	case *array.Int32:
		return strconv.AppendInt(dst, int64(values.Value(i)), 10)
	case *array.Int64:
		return strconv.AppendInt(dst, values.Value(i), 10)
	case *array.Float32:
		return appendFloat(dst, float64(values.Value(i)), 32)
	case *array.Float64:
		return appendFloat(dst, values.Value(i), 64)
	case *array.Decimal128:
		return appendDecimal(dst, values.Value(i).BigInt().String(), int(values.DataType().(*arrow.Decimal128Type).Scale))
	case *array.Binary:
		return base64.StdEncoding.AppendEncode(dst, values.Value(i))
	case *array.Timestamp:
		t := values.DataType().(*arrow.TimestampType)
		layout := time.RFC3339Nano
		if t.TimeZone == "" {
			layout = "2006-01-02T15:04:05.999999999"
		}
		return values.Value(i).ToTime(t.Unit).UTC().AppendFormat(dst, layout)
	case *array.Time64:
		clock := values.Value(i).ToTime(values.DataType().(*arrow.Time64Type).Unit)
		if clock.Equal(time.Unix(24*60*60, 0)) { // the end of the day, which DuckDB and PostgreSQL allow
			return append(dst, "24:00:00"...)
		}
		return clock.AppendFormat(dst, "15:04:05.999999999")
	case *array.Dictionary:
		return AppendText(dst, values.Dictionary(), values.GetValueIndex(i))
	case *array.Struct, array.ListLike:
		return AppendJSON(dst, values, i)
	default:
		return append(dst, values.ValueStr(i)...)
	}
}

// AppendJSON appends a value as JSON. NaN and the infinities, which JSON lacks, become null.
func AppendJSON(dst []byte, values arrow.Array, i int) []byte {
	return appendJSON(dst, values, i, false)
}

// AppendJSON5 is [AppendJSON] with JSON5's words NaN, Infinity and -Infinity.
func AppendJSON5(dst []byte, values arrow.Array, i int) []byte {
	return appendJSON(dst, values, i, true)
}

func appendJSON(dst []byte, values arrow.Array, i int, nonFinite bool) []byte {
	if IsNull(values, i) {
		return append(dst, "null"...)
	}
	switch values := values.(type) {
	case *array.String:
		return AppendJSONString(dst, values.Value(i))
	case *array.Dictionary:
		return appendJSON(dst, values.Dictionary(), values.GetValueIndex(i), nonFinite)
	case *array.Struct:
		dst = append(dst, '{')
		for f := range values.NumField() {
			dst = AppendJSONString(AppendComma(dst), values.DataType().(*arrow.StructType).Field(f).Name)
			dst = appendJSON(append(dst, ':'), values.Field(f), i, nonFinite)
		}
		return append(dst, '}')
	case *array.Map:
		dst = append(dst, '{')
		for at, end := values.ValueOffsets(i); at < end; at++ {
			dst = AppendJSONString(AppendComma(dst), string(AppendText(nil, values.Keys(), int(at))))
			dst = appendJSON(append(dst, ':'), values.Items(), int(at), nonFinite)
		}
		return append(dst, '}')
	case array.ListLike:
		dst = append(dst, '[')
		for at, end := values.ValueOffsets(i); at < end; at++ {
			dst = appendJSON(AppendComma(dst), values.ListValues(), int(at), nonFinite)
		}
		return append(dst, ']')
	}
	start := len(dst)
	dst = AppendText(dst, values, i)
	switch id := values.DataType().ID(); {
	case arrow.IsFloating(id) && bytes.ContainsAny(dst[start:], "NI"):
		if !nonFinite {
			return append(dst[:start], "null"...)
		}
		return append(dst[:start], strings.NewReplacer("+", "", "Inf", "Infinity").Replace(string(dst[start:]))...)
	case IsNumber(values.DataType()) || id == arrow.BOOL:
		return dst
	default:
		return AppendJSONString(dst[:start], string(dst[start:]))
	}
}

// IsNumber reports whether a type holds integers, floats or decimals.
func IsNumber(t arrow.DataType) bool {
	return arrow.IsInteger(t.ID()) || arrow.IsFloating(t.ID()) || arrow.IsDecimal(t.ID())
}

// AppendComma appends the comma that goes before a JSON member, unless it is the first.
func AppendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

// AppendJSONString appends text as a JSON string, which is also safe inside an HTML script.
func AppendJSONString(dst []byte, text string) []byte {
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			quoted, _ := json.Marshal(text) // strings always marshal
			return append(dst, quoted...)
		}
	}
	return append(append(append(dst, '"'), text...), '"')
}

// appendFloat keeps the point in whole numbers, so that readers which guess types guess right.
func appendFloat(dst []byte, value float64, bits int) []byte {
	size := math.Abs(value)
	if size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.AppendFloat(dst, value, 'g', -1, bits)
	}
	dst = strconv.AppendFloat(dst, value, 'f', -1, bits)
	if value == math.Trunc(value) {
		dst = append(dst, ".0"...)
	}
	return dst
}

// appendDecimal places the point exactly; Arrow's own text goes through a binary float.
func appendDecimal(dst []byte, unscaled string, scale int) []byte {
	digits, negative := strings.CutPrefix(unscaled, "-")
	if negative {
		dst = append(dst, '-')
	}
	if scale <= 0 {
		return append(dst, digits+strings.Repeat("0", -scale)...)
	}
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	point := len(digits) - scale
	return append(dst, digits[:point]+"."+digits[point:]...)
}
