package where

import (
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal256"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
)

// wideDecimalOf returns the type of a decimal with more digits than Iceberg's 38, which a table
// holds as text. It is nil for any other field.
func wideDecimalOf(field arrow.Field) *arrow.Decimal256Type {
	wide, _ := source.OriginalType(field).(*arrow.Decimal256Type)
	return wide
}

// comparedType is the type whose order a field's values have.
func comparedType(field arrow.Field) arrow.DataType {
	if wide := wideDecimalOf(field); wide != nil {
		return wide
	}
	return field.Type
}

// ordered is [columns.Ordered], but reads wide decimals as numbers.
func ordered(path columns.Path, values arrow.Array) any {
	texts, isText := values.(*array.String)
	wide := wideDecimalOf(path.Leaf())
	if wide == nil || !isText {
		return columns.Ordered(values)
	}
	return func(i int) string {
		number, ok := new(big.Rat).SetString(texts.Value(i))
		if !ok {
			return ""
		}
		key, _ := orderedWide(number, wide)
		return key
	}
}

// orderedWide returns bytes that sort as the numbers do, and the offset that [literal] describes.
func orderedWide(number *big.Rat, t *arrow.Decimal256Type) (key string, offset int) {
	scale := new(big.Rat).SetInt(decimal256.GetScaleMultiplier(int(t.Scale)).BigInt())
	floor, offset := floorOf(number.Mul(number, scale), 256)
	floor.Add(floor, new(big.Int).Lsh(big.NewInt(1), 255))
	return string(floor.FillBytes(make([]byte, 32))), offset
}
