package diff

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/rows/query"
	"github.com/firn/firn/internal/rows/rowdiff"
)

// SampleUnchanged visits the primary geometries of a sample of unchanged rows. The sample has at most about most rows,
// spread evenly over the changed assets.
func (d *Diff) SampleUnchanged(ctx context.Context, most int, visit func(wkb []byte)) error {
	compared := d.sides[rowdiff.After]
	if !d.opts.KeepRows {
		return errRowsNotKept
	} else if compared.View.Geo == nil {
		return nil
	}
	fields, _ := compared.View.ArrowSchema().FieldsByName(compared.View.Geo.Primary)
	sets := []*query.RowSet{compared}
	if compared.Scan != nil {
		skipped, err := d.skippedRows(ctx)
		if err != nil {
			return err
		}
		defer skipped.Close()
		sets = append(sets, skipped)
	}
	total := -d.Rows.Added - d.Rows.Changed
	for _, rows := range sets {
		count, _ := rows.Count()
		total += count
	}
	stride := uint64(max(total, 0)/int64(most) + 1)
	for _, rows := range sets {
		err := rows.Stream(ctx, d.opts.Progress, func(ctx context.Context, p query.Part, send func(query.Step) error) error {
			keep, err := rows.Keep(ctx, p)
			if err != nil {
				return err
			}
			if keep == nil {
				keep = slices.Repeat([]bool{true}, int(p.RowCount()))
			}
			for row := range keep {
				keep[row] = keep[row] && columns.Mix(uint64(p.Number), uint64(row))%stride == 0
			}
			if rows == compared {
				marks, err := d.matcher.Marks(rowdiff.After, p.Number)
				if err != nil {
					return err
				}
				for _, mark := range marks {
					keep[mark.Row] = false
				}
			}
			return p.Read(ctx, fields, keep, func(batch arrow.RecordBatch) error {
				return send(func() error { visitGeometries(batch.Column(0).(*array.Binary), visit); return nil })
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func visitGeometries(geometries *array.Binary, visit func(wkb []byte)) {
	for row := range geometries.Len() {
		if geometries.IsValid(row) {
			visit(geometries.Value(row))
		}
	}
}

// skippedRows opens the rows of the changed assets that were not compared, because both versions share them.
func (d *Diff) skippedRows(ctx context.Context) (*query.RowSet, error) {
	compared := d.sides[rowdiff.After]
	rows, err := query.OpenTable(ctx, compared.View)
	if err != nil {
		return nil, err
	}
	keys := slices.Clone(d.Assets.Changed)
	for _, replaced := range d.Assets.Replaced {
		keys = append(keys, replaced.To)
	}
	if compared.View.Derived.Asset != 0 {
		err = rows.OnlyAssets(keys)
	}
	if err == nil {
		err = scan.Subtract(ctx, rows.Scan, compared.Scan.Of(slices.Clone(compared.Scan.Files)))
	}
	if err != nil {
		rows.Close()
		return nil, err
	}
	return rows, nil
}
