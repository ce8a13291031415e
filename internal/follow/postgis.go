package follow

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/follow/postgis"
)

func (f *fetch) postGIS(ctx context.Context) error {
	db, err := postgis.Connect(ctx, f.Source.URL, postgis.Recorded)
	if err != nil {
		return err
	}
	defer db.Close(ctx)
	table := f.Source.Layer
	if table == "" && f.Source.Query == "" {
		table = postgis.TableName(f.Current.Collection)
	}
	rows, err := db.Select(ctx, table, f.Source.Query)
	if err != nil {
		return err
	}
	f.Fetched.Key = rows.Key
	err = f.writeTable(rows.Schema.Fields(), rows.Geo, func(emit func(arrow.RecordBatch) error) error {
		var done int64
		return rows.Read(ctx, func(batch arrow.RecordBatch) error {
			done += batch.NumRows()
			f.progress(done, 0)
			return emit(batch)
		})
	})
	f.Notices = rows.Notices
	return err
}
