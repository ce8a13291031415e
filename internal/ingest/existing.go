package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/layout"
)

// existing sorts the files of the current snapshot by what a publication does to them.
type existing struct {
	txn *lake.Txn
	// leaving holds the ids of the assets whose rows go.
	leaving    []string
	assetField int

	listed bool
	// Dropped files hold only rows that go. Rewritten ones are replaced by files of their other rows.
	kept, dropped, rewritten, deletes []iceberg.ManifestEntry
}

func (x *existing) list(ctx context.Context) error {
	snapshot := x.txn.Base().CurrentSnapshot()
	if x.listed || snapshot == nil {
		return nil
	}
	store, err := x.txn.Store(ctx)
	if err != nil {
		return err
	}
	x.kept, x.deletes, err = scan.Files(ctx, store, snapshot)
	x.listed = true
	return err
}

func (x *existing) scan(ctx context.Context, files []iceberg.ManifestEntry, schema *iceberg.Schema, emit func(arrow.RecordBatch) error) error {
	store, err := x.txn.Store(ctx)
	if err != nil {
		return err
	}
	scan := scan.OfFiles(ctx, store, x.txn.Base(), files, x.deletes)
	defer scan.Close()
	return scan.Read(ctx, schema, emit)
}

func (x *existing) isLeaving(key string) bool {
	_, found := slices.BinarySearch(x.leaving, key)
	return found
}

// findLeaving finds the files with rows that go. Statistics settle it for the files that Firn
// wrote; those that another engine has mixed are read.
func (x *existing) findLeaving(ctx context.Context) error {
	if len(x.leaving) == 0 {
		return nil
	}
	if err := x.list(ctx); err != nil {
		return err
	}
	slices.Sort(x.leaving)
	all := x.kept
	x.kept = nil
	for _, entry := range all {
		file := entry.DataFile()
		lower, upper := x.assetBounds(file)
		nulls, counted := file.NullValueCounts()[x.assetField]
		first, _ := slices.BinarySearch(x.leaving, lower)
		to := &x.kept
		switch {
		case counted && nulls == file.Count():
		case upper != "" && (first == len(x.leaving) || x.leaving[first] > upper):
		case counted && nulls == 0 && lower == upper && lower != "":
			to = &x.dropped
		default:
			if mixed, err := x.holdsLeaving(ctx, entry); err != nil {
				return err
			} else if mixed {
				to = &x.rewritten
			}
		}
		*to = append(*to, entry)
	}
	return nil
}

func (x *existing) assetBounds(file iceberg.DataFile) (lower, upper string) {
	return string(file.LowerBoundValues()[x.assetField]), string(file.UpperBoundValues()[x.assetField])
}

func (x *existing) holdsLeaving(ctx context.Context, file iceberg.ManifestEntry) (bool, error) {
	found := errors.New("found")
	err := x.scan(ctx, []iceberg.ManifestEntry{file}, iceberg.NewSchema(0, history.AssetKeyField(x.assetField)), func(batch arrow.RecordBatch) error {
		keys := batch.Column(0).(*array.String)
		for row := range keys.Len() {
			if keys.IsValid(row) && x.isLeaving(keys.Value(row)) {
				return found
			}
		}
		return nil
	})
	if errors.Is(err, found) {
		return true, nil
	}
	return false, err
}

// dropAll lets no row stay.
func (x *existing) dropAll(ctx context.Context) error {
	err := x.list(ctx)
	x.dropped, x.kept = append(x.dropped, x.kept...), nil
	return err
}

// keptRows counts the rows of the files that stay as they are, deleted ones included.
func (x *existing) keptRows(ctx context.Context) (rows int64, err error) {
	if total, known := lake.SummaryCount(x.txn.Base().CurrentSnapshot(), "total-records"); known && !x.listed {
		return total, nil
	}
	err = x.list(ctx)
	for _, entry := range x.kept {
		rows += entry.DataFile().Count()
	}
	return rows, err
}

// carry hands the rows of some files that stay to the sorter, with their deletes applied.
func (x *existing) carry(ctx context.Context, files []iceberg.ManifestEntry, sorter *layout.Sorter, user *iceberg.Schema) error {
	if len(files) == 0 {
		return nil
	}
	schema, last := columns.ArrowSchema(user), user.NumFields()
	return x.scan(ctx, files, iceberg.NewSchema(0, append(user.Fields(), history.AssetKeyField(x.assetField))...), func(batch arrow.RecordBatch) error {
		keys, key := batch.Column(last).(*array.String), ""
		return sorter.Carry(ctx, array.NewRecordBatch(schema, batch.Columns()[:last], batch.NumRows()), func(row int) (string, bool) {
			if keys.IsNull(row) {
				return "", true
			}
			if keys.Value(row) != key {
				key = strings.Clone(keys.Value(row)) // a copy, or the key would pin the batch
			}
			return key, !x.isLeaving(key)
		})
	})
}

// carryAll carries the files that would have stayed as they are.
func (x *existing) carryAll(ctx context.Context, sorter *layout.Sorter, user *iceberg.Schema) error {
	if err := x.list(ctx); err != nil {
		return err
	}
	files := x.kept
	x.rewritten, x.kept = append(x.rewritten, files...), nil
	return x.carry(ctx, files, sorter, user)
}

// removed lists the data files that leave the table.
func (x *existing) removed() (locations []string) {
	for _, entry := range slices.Concat(x.dropped, x.rewritten) {
		locations = append(locations, entry.DataFile().FilePath())
	}
	return locations
}

// checkReplaceable refuses to replace an asset whose rows another engine seems to have written
// again without their key, because the file's rows would then be there twice.
func (x *existing) checkReplaceable(key string) error {
	mayHold := func(entry iceberg.ManifestEntry) bool {
		lower, upper := x.assetBounds(entry.DataFile())
		return upper == "" || lower <= key && key <= upper
	}
	if slices.ContainsFunc(x.dropped, mayHold) || slices.ContainsFunc(x.rewritten, mayHold) ||
		!slices.ContainsFunc(x.kept, func(entry iceberg.ManifestEntry) bool { return history.MayLackAsset(entry.DataFile(), x.assetField) }) {
		return nil
	}
	name, _ := x.txn.Base().CurrentSchema().FindColumnName(x.assetField)
	return fmt.Errorf("%w: %s: another engine has removed its rows and written rows without %s, so adding it may repeat them. "+
		"Delete those rows with that engine, or keep them with 'firn add --force'", history.ErrIncompatible, key, name)
}
