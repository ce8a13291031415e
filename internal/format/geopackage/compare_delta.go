package geopackage

import (
	"context"
	"errors"
	"slices"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/geo"
)

// errOtherRows means that a file does not hold the rows that a delta starts from. One that a program
// has renumbered has the same values under other ids.
var errOtherRows = errors.New("the delta does not fit the file")

// compareDelta compares the rows that a delta adds with those that it removes, and takes the rest for equal.
func (c *comparison) compareDelta(ctx context.Context, delta *sink.Delta) error {
	if err := c.findRemoved(ctx, delta); err != nil {
		return err
	}
	if err := delta.Added(c.missing); err != nil {
		return err
	}
	if c.count = delta.Rows; c.geometry != nil {
		c.extent = extentOf(c.geometry)
	}
	return c.checkNewIDs(ctx)
}

// findRemoved sets the rows to those of the file that the delta removes.
func (c *comparison) findRemoved(ctx context.Context, delta *sink.Delta) error {
	var removed []storedRow
	shape, uncounted, h := c.shape, *c.features, c.newHasher()
	shape.Key = nil // their order does not matter
	rows, err := sink.NewRows(ctx, shape, uncounted.encoder, func(row []byte) error {
		id, _ := feature(row).id()
		_, err := decodeRecord(h.row, feature(row).record())
		removed = append(removed, storedRow{hash: h.hash(id), keyHash: h.keyHash(), id: id})
		return err
	})
	if err != nil {
		return err
	}
	defer rows.Close()
	if err := delta.Removed(rows); err != nil || len(removed) == 0 {
		return err
	}
	var ids []int64
	keys := map[uint64]bool{}
	for _, row := range removed {
		if keys[row.keyHash] = true; c.idField >= 0 {
			ids = append(ids, row.id)
		}
	}
	slices.Sort(ids)
	candidates, err := c.hashRows(ctx, ids, keys)
	if err != nil {
		return err
	}
	wanted := newRowSet(removed)
	found := slices.DeleteFunc(candidates.all, func(row storedRow) bool { return !wanted.keep(row.hash) })
	if c.rows = newRowSet(found); len(found) < len(removed) {
		return errOtherRows
	}
	return nil
}

// checkNewIDs makes sure that no missing row has the id of one that the delta leaves in the file.
func (c *comparison) checkNewIDs(ctx context.Context) error {
	if c.idField < 0 {
		return nil
	}
	var ids []int64
	_, stale := c.splitIDs()
	err := c.missing.Flush(func(row []byte) error {
		if id, _ := feature(row).id(); !isAmong(stale, id) {
			ids = append(ids, id)
		}
		return nil
	})
	if err != nil || ids == nil {
		return err
	}
	slices.Sort(ids)
	taken, err := c.hashRows(ctx, ids, nil)
	if err == nil && len(taken.all) > 0 {
		return errOtherRows
	}
	return err
}

// extentOf is for a column whose types and box are those of its rows.
func extentOf(column *geo.Column) (extent sink.Extent) {
	box := geo.EmptyBox()
	if column.Box != nil {
		box = *column.Box
	}
	for kind := geo.Point; kind <= geo.GeometryCollection; kind++ {
		for _, t := range [...]geo.Type{kind, kind + 1000, kind + 2000, kind + 3000} { // plain, Z, M and ZM
			if slices.Contains(column.Types, t.String()) {
				extent.Add(geo.Shape{Type: t, Box: box})
			}
		}
	}
	return extent
}
