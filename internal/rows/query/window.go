package query

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/where"
)

// window is the filter of a bounding box.
type window struct {
	geometry arrow.Field
	// boxes cover the window in the collection's coordinates. Unless exact, they cover more, and
	// matches then tests each geometry.
	boxes   []geo.Box
	exact   bool
	matches func(wkb []byte) (bool, error)
	// derived tests the derived box columns against boxes, in the files that trusts accepts. Those columns
	// may be rounded outwards, so a row is only sure to meet boxes if it passes certain too.
	derived conditionFilter
	certain where.Condition
	trusts  func(iceberg.DataFile) bool
}

func newWindow(rows *RowSet, numbers []float64, native bool) (*window, error) {
	v := rows.View
	column := v.Geo.PrimaryColumn()
	if column == nil {
		return nil, fmt.Errorf("%s has no geometry", v.Collection)
	}
	box, err := checkBox(numbers, native)
	if err != nil {
		return nil, err
	}
	field, _ := v.Schema.FindFieldByName(column.Name)
	w := &window{geometry: columns.ArrowField(field), boxes: []geo.Box{box}, exact: true}
	if native {
		w.matches = func(wkb []byte) (bool, error) {
			bounds, err := geo.Bounds(wkb, column.IsSpherical())
			return bounds.Intersects(box), err
		}
	} else if lonLat, known := column.Filter(box); known {
		w.boxes, w.matches, w.exact = lonLat.Boxes, lonLat.Matches, column.CRS.Equal(geo.CRS{}) && !column.IsSpherical()
	} else {
		return nil, fmt.Errorf("longitude and latitude cannot be placed in the collection's CRS (%s); give the box in its own coordinates, with --native", column.CRS)
	}
	w.useDerived(v)
	return w, nil
}

func checkBox(numbers []float64, native bool) (geo.Box, error) {
	if len(numbers) != 4 || slices.ContainsFunc(numbers, func(n float64) bool { return math.IsNaN(n) || math.IsInf(n, 0) }) {
		return geo.Box{}, errors.New("give four numbers: xmin,ymin,xmax,ymax")
	}
	box := geo.Box{XMin: numbers[0], YMin: numbers[1], XMax: numbers[2], YMax: numbers[3]}
	switch {
	case box.YMin > box.YMax || native && box.XMin > box.XMax:
		return box, errors.New("a minimum is above its maximum; the order is xmin,ymin,xmax,ymax")
	case native:
		return box, nil
	case box.YMin < -90 || box.YMax > 90 || max(math.Abs(box.XMin), math.Abs(box.XMax)) > 360:
		return box, errors.New("these are not degrees, with longitude first; for the collection's own coordinates add --native")
	case box.XMax-box.XMin >= 360:
		box.XMin, box.XMax = -180, 180
	default: // web maps give 170 to 190 for a view across the antimeridian
		box.XMin, box.XMax = math.Remainder(box.XMin, 360), math.Remainder(box.XMax, 360)
	}
	return box, nil
}

func (w *window) useDerived(v *history.View) {
	w.trusts = func(iceberg.DataFile) bool { return false }
	if v.Table == nil || slices.Contains(v.Derived.Box[:], 0) || v.Record.DerivedIsStale() {
		return
	}
	sides := make([]arrow.Field, len(v.Derived.Box))
	for i, id := range v.Derived.Box {
		sides[i] = v.StoredField(id)
	}
	meets := func(box geo.Box) where.Condition {
		return where.All(
			where.AtMost(sides[0], box.XMax), where.AtMost(sides[1], box.YMax),
			where.AtLeast(sides[2], box.XMin), where.AtLeast(sides[3], box.YMin))
	}
	var possible, certain []where.Condition
	for _, box := range w.boxes {
		possible, certain = append(possible, meets(box)), append(certain, meets(box.RoundedIn()))
	}
	w.derived, w.certain = conditionFilter{where.Any(possible...), sides}, where.Any(certain...)
	// Another engine leaves the box null in a row that it adds, and stale in one that it updates.
	w.trusts = func(file iceberg.DataFile) bool { return !v.Foreign || history.IsOwnFile(file) }
}

func (w *window) possible(file iceberg.DataFile, ranges columns.Ranges) bool {
	return !w.trusts(file) || w.derived.Possible(ranges)
}

// narrowByBoxes also reports whether the derived box columns decide every row, so that no geometry need be read.
func (w *window) narrowByBoxes(ctx context.Context, p Part, keep []bool) (pass []bool, decided bool, err error) {
	pass, decided = make([]bool, 0, p.RowCount()), true
	err = p.ReadTransient(ctx, w.derived.fields, nil, func(batch arrow.RecordBatch) error {
		certain := w.certain.Test(batch)
		for i, meets := range w.derived.Test(batch) {
			meets = meets && (keep == nil || keep[len(pass)])
			pass, decided = append(pass, meets), decided && (!meets || w.exact && certain[i])
		}
		return nil
	})
	return pass, decided, err
}

func (w *window) narrow(ctx context.Context, p Part, keep []bool) (pass []bool, err error) {
	if p.Group != nil && w.trusts(p.Group.File()) {
		var decided bool
		if keep, decided, err = w.narrowByBoxes(ctx, p, keep); err != nil || decided {
			return keep, err
		}
	}
	pass = make([]bool, 0, p.RowCount())
	err = p.ReadTransient(ctx, []arrow.Field{w.geometry}, nil, func(batch arrow.RecordBatch) error {
		geometries := batch.Column(0).(*array.Binary)
		for i := range geometries.Len() {
			meets := geometries.IsValid(i) && (keep == nil || keep[len(pass)])
			if meets {
				if meets, err = w.matches(geometries.Value(i)); err != nil {
					return fmt.Errorf("column %s: %w", w.geometry.Name, err)
				}
			}
			pass = append(pass, meets)
		}
		return nil
	})
	return pass, err
}
