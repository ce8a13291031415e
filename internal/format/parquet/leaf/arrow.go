package leaf

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// valuesOf returns a value for each slot of a primitive array, null ones too. They are a view
// of its memory or, where Parquet stores them otherwise, of converted.
func valuesOf(data arrow.ArrayData, column *schema.Column, converted *Values) (Values, error) {
	width, first, count := Width(column), data.Offset(), data.Len()
	buffer := func(i int) []byte {
		if data.Buffers()[i] == nil {
			return nil
		}
		return data.Buffers()[i].Bytes()
	}
	switch t := data.DataType().(type) {
	case *arrow.StringType, *arrow.BinaryType:
		return Values{Data: buffer(2), Offsets: arrow.GetData[int32](buffer(1))[first:][:count+1]}, nil
	case *arrow.BooleanType:
		bits := buffer(1)
		converted.Width, converted.Data = width, Resized(converted.Data, count)
		for i := range converted.Data {
			converted.Data[i] = bits[(first+i)/8] >> ((first + i) % 8) & 1
		}
		return *converted, nil
	case *arrow.Decimal128Type, *arrow.Decimal256Type: // cut to the size that the precision needs
		numbers, size := buffer(1), t.(arrow.FixedWidthDataType).Bytes()
		converted.Width, converted.Data = width, Resized(converted.Data, count*width)
		for i := range count {
			if copy(converted.At(i), numbers[(first+i)*size:]); column.PhysicalType() == parquet.Types.FixedLenByteArray {
				slices.Reverse(converted.At(i))
			}
		}
		return *converted, nil
	case arrow.FixedWidthDataType:
		if t.Bytes() == width {
			return Values{Width: width, Data: buffer(1)[first*width:][:count*width]}, nil
		}
	}
	return Values{}, fmt.Errorf("cannot encode values of type %s", data.DataType())
}
