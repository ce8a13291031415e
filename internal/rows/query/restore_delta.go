package query

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/scan"
)

// assetDelta is the rows of an asset that only one of two versions has.
type assetDelta struct {
	removed, added *Selection
	rows           int64
}

// openDelta returns nil if the versions have other columns or layers, or share too few data files for a delta to save work.
func openDelta(ctx context.Context, base, target *history.View, key string) (_ *assetDelta, err error) {
	asset := target.Assets[key]
	keys := base.RowAssets()
	at := slices.IndexFunc(keys, func(key string) bool { return base.Assets[key].ID == asset.ID })
	if at < 0 || base.Table == nil || base.Foreign || base.FromPortolan || base.Table.Metadata().TableUUID() != target.Table.Metadata().TableUUID() {
		return nil, nil
	}
	was := base.Assets[keys[at]]
	if was.ReadOptions != asset.ReadOptions || was.Dialect == nil || asset.Dialect == nil || was.Dialect.Layer != asset.Dialect.Layer {
		return nil, nil
	}
	d := &assetDelta{rows: asset.Rows}
	if d.removed, err = Select(ctx, base, Query{Asset: keys[at]}); err != nil {
		return nil, err
	}
	if d.added, err = Select(ctx, target, Query{Asset: key}); err != nil {
		d.removed.Close()
		return nil, err
	}
	if slices.EqualFunc(d.removed.fields, d.added.fields, arrow.Field.Equal) {
		err = scan.Subtract(ctx, d.removed.rows.Scan, d.added.rows.Scan)
		var removed int64
		if err == nil {
			removed, err = d.removed.rows.Scan.Count(ctx)
		}
		if err == nil && removed <= was.Rows/2 {
			return d, nil
		}
	}
	d.Close()
	return nil, err
}

func (d *assetDelta) Close() {
	d.removed.Close()
	d.added.Close()
}

func (d *assetDelta) inFields(ctx context.Context, fields []arrow.Field) *sink.Delta {
	feed := func(s *Selection) func(sink.Sink) error {
		return func(to sink.Sink) error {
			_, err := s.run(ctx, fields, to)
			return err
		}
	}
	return &sink.Delta{Removed: feed(d.removed), Added: feed(d.added), Rows: d.rows}
}
