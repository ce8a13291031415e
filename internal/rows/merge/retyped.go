package merge

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// checkRetypedColumns refuses to lose values that a side has only under a column's former id. A branch gives a column a new id
// with its new type, and other engines go on writing to it with the id that main has.
func (v *Versions) checkRetypedColumns(ctx context.Context) error {
	if v.request.keepsBase {
		return nil
	}
	for _, f := range v.root.Members {
		for _, side := range []int{Ours, Theirs} {
			was, is := f.State.of[Base], f.State.of[side]
			if was == nil || is == nil || was.ID == is.ID {
				continue
			}
			rows := rowSet{}
			for _, a := range v.assets {
				rows.add(a.rows[side].without(a.rows[Base]))
			}
			if hidden, err := v.sides[side].countHidden(ctx, rows, was, is); err != nil {
				return err
			} else if hidden > 0 {
				return unmergeable("column %s changed its type on a branch, and another engine then wrote values of the old type there, which would be lost (rows: %d). "+
					"Delete those rows from the branch with that engine, merge, and write them again", f.Path(), hidden)
			}
		}
	}
	return nil
}

// countHidden counts the rows that have a value in a field's former state, and none in its present one.
func (v *version) countHidden(ctx context.Context, rows rowSet, was, is *schematree.Field) (hidden int, err error) {
	if rows, err = v.filesWith(ctx, rows, func(g *scan.RowGroup) bool { return mayHaveValues(g, was) }); err != nil {
		return 0, err
	}
	old, own := was.Field(nil), is.Field(nil)
	old.Name, old.Required, own.Name, own.Required = "was", false, "is", false
	stored := iceberg.NewSchema(0, old, own)
	err = v.read(ctx, rows, projection{stored: stored, wanted: columns.ArrowSchema(stored)}, func(batch arrow.RecordBatch) error {
		for i := range int(batch.NumRows()) {
			if !columns.IsNull(batch.Column(0), i) && columns.IsNull(batch.Column(1), i) {
				hidden++
			}
		}
		return nil
	})
	return hidden, err
}
