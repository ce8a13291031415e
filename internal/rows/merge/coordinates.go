package merge

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/delta"
)

// A CSV file may have its points as two columns of coordinates. Those and the geometry made from them merge as one cell,
// because the file cannot hold a row in which they disagree.

// markPoint finds the columns of such a point. The dialect may know them by their former names.
func (o *opened) markPoint(dialect *source.Dialect, formerNames func(Column) []string) {
	for _, role := range []source.Role{source.RoleX, source.RoleY} {
		name := dialect.ColumnWith(role).Name
		at := slices.IndexFunc(o.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
		if at < 0 {
			at = slices.IndexFunc(o.Columns, func(c Column) bool { return slices.Contains(formerNames(c), name) })
		}
		point := slices.IndexFunc(o.Columns, func(c Column) bool { return c.Geometry })
		if at >= 0 && point >= 0 {
			o.Columns[at].pointRole, o.Columns[point].pointRole = role, source.RoleGeometry
		}
	}
}

// isOfPoint reports whether both sides have the column as a part of such a point.
func (c *column) isOfPoint() bool { return c.pointRole != "" && c.in(Ours) && c.in(Theirs) }

// wholeCell is like [held.cell], but hashes all of a point for each of its columns.
func (m *Merge) wholeCell(h *held, column, row int) (sum delta.Hash) {
	if !m.columns[column].isOfPoint() {
		return h.cell(column, row)
	}
	for i, c := range m.columns {
		if cell := h.cell(i, row); c.isOfPoint() {
			sum[0], sum[1] = sum[0]+cell[0], sum[1]+cell[1]
		}
	}
	return sum
}

// checkCorrectedPoint refuses a corrected row whose coordinates and geometry disagree, since either may be the one that is meant.
func (m *Merge) checkCorrectedPoint(side int, batch arrow.RecordBatch, row int) error {
	at, given := map[source.Role]int{}, 0
	for i, c := range m.columns {
		if c.isOfPoint() {
			if at[c.pointRole] = i; c.in(side) {
				given++
			}
		}
	}
	if len(at) < 3 || given == 0 {
		return nil
	}
	x, y, point := at[source.RoleX], at[source.RoleY], at[source.RoleGeometry]
	shapes, isBinary := batch.Column(point).(*array.Binary)
	if given == len(at) && isBinary && isPointAt(shapes.Value(row), batch.Column(x), batch.Column(y), row) {
		return nil
	}
	return fmt.Errorf("the corrected row %s must have the same point in %s and %s as in %s, or none of those columns",
		m.keyText(batch, row), m.columns[x].Name, m.columns[y].Name, m.columns[point].Name)
}

// isPointAt reports whether WKB is the point at a row's coordinates, or is empty where the row lacks one.
func isPointAt(wkb []byte, xs, ys arrow.Array, row int) bool {
	x, xErr := strconv.ParseFloat(string(columns.AppendText(nil, xs, row)), 64)
	y, yErr := strconv.ParseFloat(string(columns.AppendText(nil, ys, row)), 64)
	if xErr != nil || yErr != nil || math.IsNaN(x) || math.IsNaN(y) {
		return len(wkb) == 0
	}
	return bytes.Equal(wkb, geo.AppendPoint(nil, x, y))
}
