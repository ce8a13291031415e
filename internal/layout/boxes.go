package layout

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/parquet/leaf"
	"github.com/firn/firn/internal/geo"
)

// The last column of a record has the box of the primary geometry. It is null
// where that has no size: measuring a point again is cheaper than carrying its box.
const boxBytes = 4 * 8

func newBoxColumn() leaf.Column {
	return leaf.Column{Literal: 1, Literals: leaf.Values{Width: boxBytes}}
}

func setBoxes(c *leaf.Column, boxes []geo.Box) {
	c.Reset()
	for _, box := range boxes {
		if box.XMin >= box.XMax && box.YMin >= box.YMax {
			c.Tags = append(c.Tags, 0)
			continue
		}
		var to []byte
		c.Tags = append(c.Tags, c.Literal)
		c.Literals.Data, to = leaf.Extend(c.Literals.Data, boxBytes)
		*(*[4]float64)(arrow.GetData[float64](to)) = [4]float64{box.XMin, box.YMin, box.XMax, box.YMax}
	}
}

// fillBoxes makes the four derived columns. They are null where a geometry is null, empty or malformed.
func fillBoxes(sides [4]*leaf.Column, carried, geometries *leaf.Column, spherical, round bool) {
	rows := len(geometries.Tags)
	var numbers [4][]float64
	for i, side := range sides {
		side.Tags, side.Literals.Data = leaf.Resized(side.Tags, rows), leaf.Resized(side.Literals.Data, 8*rows)
		numbers[i] = arrow.GetData[float64](side.Literals.Data)
	}
	boxes, next, found := arrow.GetData[float64](carried.Literals.Data), 0, 0
	for row, tag := range geometries.Tags {
		if sides[0].Tags[row] = 0; tag != geometries.Literal {
			continue
		}
		var box geo.Box
		var err error
		if carried.Tags[row] == carried.Literal {
			box, boxes = geo.Box{XMin: boxes[0], YMin: boxes[1], XMax: boxes[2], YMax: boxes[3]}, boxes[4:]
		} else {
			box, err = geo.Bounds(geometries.Literals.At(next), spherical)
		}
		if next++; err == nil && !box.IsEmpty() {
			if round {
				box = box.RoundedOut()
			}
			numbers[0][found], numbers[1][found], numbers[2][found], numbers[3][found] = box.XMin, box.YMin, box.XMax, box.YMax
			sides[0].Tags[row], found = sides[0].Literal, found+1
		}
	}
	for _, side := range sides {
		copy(side.Tags, sides[0].Tags)
		side.Literals.Data = side.Literals.Data[:8*found]
	}
}
