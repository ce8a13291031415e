package ingest

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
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
	"github.com/firn/firn/internal/rows/delta"
)

// existing tracks the data files of the current snapshot, and what a publication does to each. They are listed only
// when needed.
type existing struct {
	txn        *lake.Txn
	assetField int
	// leaving holds the ids of the assets that lose all their rows. Other removed rows are in scan.Hidden.
	leaving map[string]bool

	scan  *scan.Scan
	files []*dataFile
	// byAsset holds the files that have rows of one asset only, and mixed those that may have several.
	byAsset map[string][]*dataFile
	mixed   []*dataFile
}

type dataFile struct {
	iceberg.ManifestEntry
	// lower and upper bound the asset ids of its rows. An empty upper is unknown.
	lower, upper string
	fate         fate
}

// fate is what a publication does to a data file.
type fate int

const (
	kept      fate = iota // with a new delete file, if some of its rows are hidden
	rewritten             // the rows that stay go into new files
	dropped               // no row stays
)

func (f *dataFile) location() string { return f.DataFile().FilePath() }

func (f *dataFile) mayHold(id string) bool { return f.upper == "" || f.lower <= id && id <= f.upper }

func newExisting(txn *lake.Txn, assetField int) *existing {
	return &existing{txn: txn, assetField: assetField, leaving: map[string]bool{}, byAsset: map[string][]*dataFile{}}
}

func (x *existing) close() {
	if x.scan != nil {
		x.scan.Close()
	}
}

func (x *existing) list(ctx context.Context) error {
	snapshot := x.txn.Base().CurrentSnapshot()
	if x.scan != nil || snapshot == nil {
		return nil
	}
	store, err := x.txn.Store(ctx)
	if err != nil {
		return err
	}
	data, deletes, err := scan.Files(ctx, store, snapshot)
	if err != nil {
		return err
	}
	x.scan = scan.OfFiles(ctx, store, x.txn.Base(), data, deletes)
	x.scan.Hidden = map[string]*scan.Positions{}
	for _, entry := range data {
		stats := entry.DataFile()
		f := &dataFile{ManifestEntry: entry, lower: string(stats.LowerBoundValues()[x.assetField]), upper: string(stats.UpperBoundValues()[x.assetField])}
		x.files = append(x.files, f)
		switch nulls, counted := stats.NullValueCounts()[x.assetField]; {
		case counted && nulls == stats.Count():
		case counted && nulls == 0 && f.lower == f.upper && f.lower != "":
			x.byAsset[f.lower] = append(x.byAsset[f.lower], f)
		default:
			x.mixed = append(x.mixed, f)
		}
	}
	return nil
}

// mayHold lists the files that may have rows of an asset.
func (x *existing) mayHold(id string) []*dataFile {
	return append(slices.DeleteFunc(slices.Clone(x.mixed), func(f *dataFile) bool { return !f.mayHold(id) }), x.byAsset[id]...)
}

func entriesOf(files []*dataFile) []iceberg.ManifestEntry {
	entries := make([]iceberg.ManifestEntry, len(files))
	for i, f := range files {
		entries[i] = f.ManifestEntry
	}
	return entries
}

func (x *existing) withFate(fates ...fate) []*dataFile {
	return slices.DeleteFunc(slices.Clone(x.files), func(f *dataFile) bool { return !slices.Contains(fates, f.fate) })
}

// rowsOf finds an asset's rows.
func (x *existing) rowsOf(ctx context.Context, id string) (*delta.Stored, error) {
	if err := x.list(ctx); err != nil || x.scan == nil {
		return &delta.Stored{}, err
	}
	field, rows := columns.ArrowField(history.AssetKeyField(x.assetField)), x.scan.Of(entriesOf(x.mayHold(id)))
	rows.Possible = func(_ iceberg.DataFile, ranges columns.Ranges) bool {
		lower, _ := ranges(field).Min.(string)
		upper, _ := ranges(field).Max.(string)
		return (&dataFile{lower: lower, upper: upper}).mayHold(id)
	}
	return delta.FindStored(ctx, rows, field, id)
}

// basis returns a fingerprint of the data and delete files that hold the rows of an asset.
func (x *existing) basis(ctx context.Context, id string) (string, error) {
	err := x.list(ctx)
	var names []string
	for _, f := range x.mayHold(id) {
		names = append(names, x.scan.Identity(f))
	}
	slices.Sort(names)
	sum := sha256.Sum256([]byte(strings.Join(names, "\n\n")))
	return hex.EncodeToString(sum[:16]), err
}

// hide marks single rows as removed.
func (x *existing) hide(gone map[string]*scan.Positions) {
	for location, positions := range gone {
		if x.scan.Hidden[location] == nil {
			x.scan.Hidden[location] = scan.NewPositions()
		}
		x.scan.Hidden[location].Or(positions)
	}
}

// dropLeaving finds the files with rows of the assets in leaving. Statistics are enough for files that Firn wrote, but
// a file in which another engine has mixed assets must be read.
func (x *existing) dropLeaving(ctx context.Context) error {
	if len(x.leaving) == 0 {
		return nil
	}
	if err := x.list(ctx); err != nil {
		return err
	}
	suspects := map[*dataFile]bool{}
	for id := range x.leaving {
		for _, f := range x.mayHold(id) {
			suspects[f] = true
		}
		for _, f := range x.byAsset[id] {
			f.fate = dropped
		}
	}
	for _, f := range x.mixed {
		if !suspects[f] || f.fate != kept {
			continue
		}
		found := errors.New("found")
		err := x.read(ctx, []*dataFile{f}, nil, func(batch arrow.RecordBatch, assetOf func(int) string) error {
			for row := range int(batch.NumRows()) {
				if x.leaving[assetOf(row)] {
					return found
				}
			}
			return nil
		})
		if errors.Is(err, found) {
			f.fate = rewritten
		} else if err != nil {
			return err
		}
	}
	return nil
}

// setAll gives every file that is still kept another fate.
func (x *existing) setAll(ctx context.Context, to fate) error {
	err := x.list(ctx)
	for _, f := range x.withFate(kept) {
		f.fate = to
	}
	return err
}

func (x *existing) read(ctx context.Context, files []*dataFile, fields []iceberg.NestedField, emit history.AssetRows) error {
	if len(files) == 0 {
		return nil
	}
	return history.ReadWithAssets(ctx, x.scan.Of(entriesOf(files)), x.assetField, fields, emit)
}

// keptRows counts the rows that stay where they are. Other engines' deletes may make it too high.
func (x *existing) keptRows(ctx context.Context) (rows int64, err error) {
	snapshot := x.txn.Base().CurrentSnapshot()
	if total, known := lake.SummaryCount(snapshot, "total-records"); x.scan == nil && (known || snapshot == nil) {
		deleted, _ := lake.SummaryCount(snapshot, "total-position-deletes")
		return max(total-deleted, 0), nil
	}
	err = x.list(ctx)
	for _, f := range x.withFate(kept) {
		live, _ := x.scan.LiveRows(f)
		rows += live
	}
	return rows, err
}

// carry gives the sorter the remaining rows of files that are being rewritten. The fields are the sorter's columns,
// with the ids that they have in those files.
func (x *existing) carry(ctx context.Context, files []*dataFile, sorter *layout.Sorter, fields []iceberg.NestedField) error {
	return x.read(ctx, files, fields, func(batch arrow.RecordBatch, assetOf func(int) string) error {
		data := make([]arrow.Array, batch.NumCols())
		for i, values := range batch.Columns() {
			var err error
			if data[i], err = columns.Convert(values, sorter.Schema().Field(i).Type); err != nil {
				return err
			}
		}
		return sorter.Carry(ctx, array.NewRecordBatch(sorter.Schema(), data, batch.NumRows()), func(row int) (string, bool) {
			return assetOf(row), !x.leaving[assetOf(row)]
		})
	})
}

// checkReplaceable refuses to replace an asset whose rows another engine seems to have written
// again without their id, because the file's rows would then be there twice.
func (x *existing) checkReplaceable(ctx context.Context, in *Input) error {
	stored, err := x.rowsOf(ctx, in.ID)
	if err != nil || stored.Rows() > 0 || len(x.byAsset[in.ID]) > 0 ||
		!slices.ContainsFunc(x.files, func(f *dataFile) bool { return history.MayLackAsset(f.DataFile(), x.assetField) }) {
		return err
	}
	name, _ := x.txn.Base().CurrentSchema().FindColumnName(x.assetField)
	return fmt.Errorf("%w: %s: another engine has removed its rows and written rows without %s, so adding it may repeat them. "+
		"Delete those rows with that engine, or keep them with 'firn add --force'", history.ErrIncompatible, in.Key, name)
}
