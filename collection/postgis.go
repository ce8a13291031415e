package collection

import (
	"cmp"
	"context"

	"github.com/firn/firn/internal/follow/postgis"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/storage"
)

// PostGISOptions adjust [View.ExportToPostGIS].
type PostGISOptions struct {
	// Table is the table's name as SQL spells it, with or without a schema. By default it is named like the collection.
	Table string
	// Replace allows a table of that name to be dropped.
	Replace bool
}

// ExportToPostGIS loads the rows that a query picks into a new table of the database at a postgresql:// address.
// It works in one transaction, so a failure leaves the database as it was.
func (v *View) ExportToPostGIS(ctx context.Context, address string, q Query, opts PostGISOptions) (*Written, error) {
	selection, err := v.Select(ctx, q)
	if err != nil {
		return nil, err
	}
	defer selection.Close()
	table := postgis.Table{
		Name: cmp.Or(opts.Table, `"`+postgis.TableName(v.Collection)+`"`), Replace: opts.Replace,
		Geo: selection.Geo(), Key: history.KeyNames(v.Schema), Read: selection.Read,
	}
	if table.Schema, err = selection.Schema(); err != nil {
		return nil, err
	}
	db, err := postgis.Connect(ctx, address, postgis.Typed)
	if err != nil {
		return nil, storage.Redact(err, map[string]string{"uri": address})
	}
	defer db.Close(ctx)
	loaded, err := db.Load(ctx, table)
	if err != nil {
		return nil, err
	}
	return &Written{Rows: loaded.Rows, Notices: append(selection.Notices(), loaded.Notices...)}, nil
}
