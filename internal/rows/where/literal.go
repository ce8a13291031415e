package where

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/google/uuid"

	"github.com/firn/firn/internal/iceberg/columns"
)

var wholeNumber = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + numberPattern + `$`) })

// literal converts a token to the nearest value that a column can hold, in [columns.Ordered] form.
// The offset is 0 if that is exact, 1 if the token is above it and -1 if below: 2.5 is (2, 1) among integers.
func literal(column columns.Path, t token) (value any, offset int, err error) {
	field := column.Leaf()
	if t.is("NULL") {
		return nil, 0, t.errorf("nothing compares with NULL; write %s IS NULL or IS NOT NULL", field.Name)
	}
	mismatch := func(holds string) (any, int, error) {
		return nil, 0, t.errorf("column %s holds %s, so it cannot be compared with %s", field.Name, holds, t)
	}
	compared := comparedType(field)
	switch id := compared.ID(); {
	case id == arrow.NULL:
		return int64(0), 0, nil
	case id == arrow.BOOL:
		if truth, err := strconv.ParseBool(strings.ToLower(t.value)); err == nil && truth {
			return int64(1), 0, nil
		} else if err == nil {
			return int64(0), 0, nil
		}
		return mismatch("true or false")
	case columns.IsNumber(compared) || id == arrow.DECIMAL256:
		if !wholeNumber().MatchString(t.value) {
			return mismatch("numbers")
		}
		value, offset = numberAs(compared, t.value)
		return value, offset, nil
	case id == arrow.DATE32 || id == arrow.TIMESTAMP || id == arrow.TIME64:
		ticks, ok := ticksOf(field.Type, t.value)
		if !ok {
			return mismatch(map[arrow.Type]string{
				arrow.DATE32:    "dates such as '2024-12-31'",
				arrow.TIMESTAMP: "times such as '2024-12-31 23:59:00'",
				arrow.TIME64:    "times of day such as '23:59:00'",
			}[id])
		}
		floor, offset := floorOf(ticks, 64)
		return floor.Int64(), offset, nil
	case id == arrow.EXTENSION:
		parsed, err := uuid.Parse(t.value)
		if err != nil {
			return mismatch("UUIDs")
		}
		return string(parsed[:]), 0, nil
	case len(columns.Children(field.Type)) > 0:
		return mismatch("nested values")
	case t.kind != text:
		return nil, 0, t.errorf("column %s holds text; write '%s' in single quotes", field.Name, t)
	default:
		return t.value, 0, nil
	}
}

func numberAs(t arrow.DataType, digits string) (value any, offset int) {
	if arrow.IsFloating(t.ID()) {
		// Rounding as the column did makes 0.1 equal the stored 0.1. An overflow gives infinity.
		rounded, _ := strconv.ParseFloat(digits, t.(arrow.FixedWidthDataType).BitWidth())
		if math.IsInf(rounded, 0) {
			return rounded, -int(math.Copysign(1, rounded))
		}
		return rounded, 0
	}
	exact, _ := new(big.Rat).SetString(digits)
	if wide, ok := t.(*arrow.Decimal256Type); ok {
		return orderedWide(exact, wide)
	}
	if decimal, ok := t.(*arrow.Decimal128Type); ok {
		scale := new(big.Rat).SetInt(decimal128.GetScaleMultiplier(int(decimal.Scale)).BigInt())
		floor, offset := floorOf(exact.Mul(exact, scale), 128)
		return columns.OrderedDecimal(decimal128.New(new(big.Int).Rsh(floor, 64).Int64(),
			floor.And(floor, new(big.Int).SetUint64(math.MaxUint64)).Uint64())), offset
	}
	floor, offset := floorOf(exact, 64)
	return floor.Int64(), offset
}

// floorOf rounds down, into the range of a signed integer of so many bits.
func floorOf(exact *big.Rat, bits uint) (floor *big.Int, offset int) {
	floor = new(big.Int).Div(exact.Num(), exact.Denom())
	if floor.BitLen() >= int(bits) {
		limit := new(big.Int).Lsh(big.NewInt(-1), bits-1)
		if floor.Sign() > 0 {
			limit.Not(limit)
		}
		floor = limit
	}
	return floor, exact.Cmp(new(big.Rat).SetInt(floor))
}

// ticksOf reads an ISO 8601 moment in the unit of a column. Without a zone it is UTC.
func ticksOf(t arrow.DataType, value string) (*big.Rat, bool) {
	value = strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(value), "/", "-"))
	unit := 24 * time.Hour
	if timed, ok := t.(arrow.TemporalWithUnit); ok {
		unit = timed.TimeUnit().Multiplier()
	}
	if t.ID() == arrow.TIME64 {
		value = "1970-01-01T" + value
	}
	value = strings.ReplaceAll(strings.Replace(strings.TrimSuffix(value, " UTC"), " ", "T", 1), " ", "")
	for _, clock := range []string{"", "T15:04:05", "T15:04"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if moment, err := time.Parse("2006-1-2"+clock+zone, value); err == nil {
				ticks := new(big.Rat).Add(big.NewRat(moment.Unix(), 1), big.NewRat(int64(moment.Nanosecond()), int64(time.Second)))
				return ticks.Mul(ticks, big.NewRat(int64(time.Second), int64(unit))), true
			}
		}
	}
	return nil, false
}
