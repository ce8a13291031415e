package change

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// SetDefault sets the value that writers store in a column when they are given none. It needs table format 3, and
// changes no existing row.
type SetDefault struct {
	Path  Path
	Value *string // as text; nil removes the default
	Old   *string // found
}

func (SetDefault) Risk() Risk { return Safe }

func (c SetDefault) String() string {
	if c.Value == nil {
		return fmt.Sprintf("remove the default of column %s", c.Path)
	}
	return fmt.Sprintf("set the default of column %s to %q", c.Path, *c.Value)
}

// DefaultOf returns a field's write default as text, or nil if it has none.
func DefaultOf(field iceberg.NestedField) *string {
	switch value := field.WriteDefault.(type) {
	case nil:
		return nil
	case float64:
		return new(strconv.FormatFloat(value, 'f', -1, 64))
	}
	return new(fmt.Sprint(field.WriteDefault))
}

func (c SetDefault) apply(d *draft) (Change, error) {
	n, err := d.column(c.Path)
	if err == nil {
		err = checkStructField(n)
	}
	if err != nil {
		return nil, err
	}
	var value, old any
	if c.Old = DefaultOf(n.NestedField); c.Old != nil {
		if old, err = parseDefault(*c.Old, n.Type); err != nil { // of a type that only other engines set
			old = *c.Old
		}
	}
	if c.Value != nil {
		if value, err = parseDefault(*c.Value, n.Type); err != nil {
			return nil, err
		}
	}
	switch version := d.base.FormatVersion; {
	case value == old:
		return nil, nil
	case value != nil && (version == 1 || version == 2):
		return nil, fmt.Errorf("defaults need table format 3, and the table has format %d", version)
	}
	n.WriteDefault = value
	return c, nil
}

// parseDefault gives a value as Iceberg's JSON holds it, and refuses one that would be rounded.
func parseDefault(text string, t iceberg.Type) (value any, err error) {
	moment := func(layout, stored string) {
		var parsed time.Time
		if parsed, err = time.Parse(layout, strings.Replace(text, " ", "T", 1)); parsed.Nanosecond()%1000 != 0 {
			err = strconv.ErrRange
		}
		value = parsed.UTC().Format(stored)
	}
	const timestamp = "2006-01-02T15:04:05"
	switch t := t.(type) {
	case iceberg.StringType:
		value = text
	case iceberg.BooleanType:
		value, err = strconv.ParseBool(text)
	case iceberg.Int32Type, iceberg.Int64Type:
		bits := 54 // metadata is read with doubles for numbers
		if t.Equals(iceberg.Int32Type{}) {
			bits = 32
		}
		var whole int64
		whole, err = strconv.ParseInt(text, 10, bits)
		value = float64(whole)
	case iceberg.Float32Type, iceberg.Float64Type:
		var number float64
		if number, err = strconv.ParseFloat(text, 64); math.IsNaN(number) || math.IsInf(number, 0) {
			err = strconv.ErrRange
		}
		value = number
	case iceberg.DecimalType:
		value, err = parseDecimal(text, t)
	case iceberg.DateType:
		moment(time.DateOnly, time.DateOnly)
	case iceberg.TimeType:
		moment(time.TimeOnly, time.TimeOnly+".000000")
	case iceberg.TimestampType:
		moment(timestamp, timestamp+".000000")
	case iceberg.TimestampTzType:
		moment(time.RFC3339, timestamp+".000000-07:00")
	case iceberg.UUIDType:
		var id uuid.UUID
		id, err = uuid.Parse(text)
		value = id.String()
	default:
		return nil, errors.New("Firn sets no default for type " + FormatType(t))
	}
	if err != nil {
		return nil, fmt.Errorf("%.60q is not a default that %s can have", text, FormatType(t))
	}
	return value, nil
}

func parseDecimal(text string, t iceberg.DecimalType) (string, error) {
	if strings.Trim(text, "0123456789+-.") != "" || strings.ContainsAny(text, "eEpPxX/_") {
		return "", strconv.ErrSyntax
	}
	number, ok := new(big.Rat).SetString(text)
	if !ok {
		return "", strconv.ErrSyntax
	}
	exact := number.FloatString(t.Scale())
	digits := strings.TrimLeft(strings.Replace(exact, ".", "", 1), "-0")
	if places, _ := number.FloatPrec(); places > t.Scale() || len(digits) > t.Precision() {
		return "", strconv.ErrRange
	}
	return exact, nil
}
