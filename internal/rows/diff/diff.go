// Package diff reports what changed in a collection. It compares two versions, or a version and files. It also provides the
// log of versions, the history of one row, and blame.
package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/disk/spool"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/query"
	"github.com/firn/firn/internal/rows/rowdiff"
)

// Options adjust a comparison. With the zero value it only counts rows, and matches them by the table's
// identifier fields if there are any.
type Options struct {
	// Key names the columns that identify a row, which can then count as changed.
	Key []string
	// NoKey ignores the table's identifier fields.
	NoKey bool
	// Columns, if set, names the only columns to compare. Ignore names columns to leave out.
	Columns, Ignore []string
	// IgnoreUnknown lets Ignore name columns that neither side has.
	IgnoreUnknown bool
	// Where and BBox work as in a query. A difference is included if its old or its new row matches. Native means that BBox is
	// in the collection's own coordinates.
	Where  string
	BBox   []float64
	Native bool
	// Asset, if set, limits a comparison of two versions to the rows of the asset with that id.
	Asset string
	// OldValues makes [Diff.Write] also write each changed row as it was.
	OldValues bool
	// Contract gives the files of [CompareFiles] the types that they would get in an add. They need not conform to it.
	Contract *change.Contract
	// KeepRows allows [Diff.Read], [Diff.Examples] and [Diff.Write].
	KeepRows bool
	// Memory is the budget in bytes, past which work goes through temporary files. Zero is 1 GB.
	Memory int64
	// Progress, if set, is told of the rows read.
	Progress func(stage string, done, total int64)

	// newColumns also compares the columns that only the later side has, as null before.
	newColumns bool
	// ignoresNumbering names a column that only numbers the rows.
	ignoresNumbering string
}

// Diff is what differs between two states of a collection. Rows are compared in the columns that
// both have. Without a key, a row that changes counts as one removed and one added.
type Diff struct {
	Collection string `json:"collection"`
	// From and To are version numbers. To is [WorkingFiles] after [View.CompareFiles].
	From   string                `json:"from"`
	To     string                `json:"to"`
	Key    []string              `json:"key"`
	Schema []ingest.SchemaChange `json:"schema"`
	Rows   RowCounts             `json:"rows"`
	Assets AssetChanges          `json:"assets"`
	// Stats covers both sides. Rows that they share are not read.
	Stats   scan.Stats `json:"stats"`
	Notices []string   `json:"-"`

	opts    Options
	sides   [2]*query.RowSet
	pairs   []columnPair // the key first
	leftOut []columnPair
	// filed holds the ids of the fields that the working files have or had. It is set only when the later side is files.
	filed []int
	// isChosen reports whether a column, by its later name, is among those that the options ask for.
	isChosen func(name string) bool
	tests    [2][]query.Tester
	matcher  *rowdiff.Matcher
	parts    [2]int // how many the matcher was given
}

// WorkingFiles stands for files that no version has yet.
const WorkingFiles = "working files"

// RowCounts counts the rows that differ.
type RowCounts struct {
	Added   int64 `json:"added"`
	Removed int64 `json:"removed"`
	Changed int64 `json:"changed"`
	// Columns counts the changed rows by the columns that changed, under their later names.
	Columns map[string]int64 `json:"columns"`
}

// Compare finds what differs from this version to another of the same collection, older or newer.
// The caller must Close the result.
func Compare(ctx context.Context, v *history.View, to *history.View, opts Options) (*Diff, error) {
	return allowingForNumbering(v, opts, func(opts Options) (*Diff, error) { return compareVersions(ctx, v, to, opts) })
}

func compareVersions(ctx context.Context, v, to *history.View, opts Options) (*Diff, error) {
	d, err := newDiff(ctx, v, opts)
	if err != nil {
		return nil, err
	}
	d.To = to.Version.Number
	d.Assets = compareAssets(v.Assets, to.Assets)
	if d.sides[rowdiff.After], err = query.OpenTable(ctx, to); err == nil && opts.Asset != "" {
		keys := func(v *history.View) []string { return []string{history.KeysByID(v.Assets)[opts.Asset]} }
		err = cmp.Or(d.sides[rowdiff.Before].OnlyAssets(keys(v)), d.sides[rowdiff.After].OnlyAssets(keys(to)))
	}
	if err == nil {
		err = d.compare(ctx)
	}
	return d.orClose(err)
}

// AssetDiffers reports whether two states of a collection may have different rows for an asset, in the named columns or else in all
// of its own. It is false if another engine seems to have written all those rows again without the asset's id, because they are then still there.
func AssetDiffers(ctx context.Context, v, to *history.View, key string, names []string, memory int64) (bool, error) {
	if to.Derived.Asset == 0 || v != nil && v.Derived.Asset == 0 {
		return true, nil
	} else if v == nil { // a state that is gone may have had any rows
		lost, err := hasLostItsRows(ctx, to, key)
		return !lost, err
	}
	// The comparison leaves out a column that has gone, as after a rollback, and with it what other engines wrote there.
	has := func(view *history.View, id int) bool { _, ok := view.Schema.FindFieldByID(id); return ok }
	if mark, err := v.MarkOf(ctx, key); err != nil || slices.ContainsFunc(mark.Fields, func(id int) bool { return has(v, id) && !has(to, id) }) {
		return true, err
	}
	d := &Diff{Collection: v.Collection, opts: Options{NoKey: true, Columns: names, Memory: memory, newColumns: true}}
	defer d.Close()
	for side, whole := range [2]*history.View{rowdiff.Before: v, rowdiff.After: to} {
		view, err := whole.OfAsset(ctx, key)
		if err == nil {
			if whole == v && lostColumn(view, to) {
				return true, nil
			}
			if names != nil && view != whole { // the file may have gained a column of another asset
				view.Schema, view.Geo = whole.Schema, whole.Geo
			}
			d.sides[side], err = query.OpenTable(ctx, view)
		}
		if err != nil {
			return false, err
		}
		if err := d.sides[side].OnlyAssets([]string{key}); err != nil {
			return false, err
		}
	}
	if err := d.compare(ctx); err != nil || d.Rows.Added > 0 || d.Rows.Removed == 0 {
		return d.Rows.Added > 0, err
	}
	lost, err := hasLostItsRows(ctx, to, key)
	return !lost, err
}

// lostColumn reports whether a column of a view has gone, so that an add of its values would bring it back or put them into another.
// It leaves out the columns that a migration dropped, which an add ignores.
func lostColumn(v, to *history.View) bool {
	return !schematree.Of(v.Schema).Every(func(f *schematree.Field) bool {
		if _, stays := to.StoredSchema.FindFieldByID(f.ID); stays || f.Parent == nil {
			return true
		}
		return slices.ContainsFunc(to.Record.Dropped, func(c history.DroppedColumn) bool {
			return c.Name == f.Names()[0] && c.Parent == 0 || c.Name == f.Name && c.Parent == f.Parent.ID
		})
	})
}

// hasLostItsRows reports whether no row names an asset, while some may name none.
func hasLostItsRows(ctx context.Context, v *history.View, key string) (bool, error) {
	rows, err := query.Select(ctx, v, query.Query{Asset: key, Limit: 1})
	if err != nil {
		return false, err
	}
	defer rows.Close()
	if count, err := rows.Count(ctx); err != nil || count > 0 {
		return false, err
	}
	all, err := v.Listing.Scan(ctx, v)
	if err != nil {
		return false, err
	}
	defer all.Close()
	return slices.ContainsFunc(all.Files, func(entry iceberg.ManifestEntry) bool { return history.MayLackAsset(entry.DataFile(), v.Derived.Asset) }), nil
}

// CompareFiles finds what publishing these files, and removing these assets, would change. It
// reads no other asset. The caller must Close the result.
func CompareFiles(ctx context.Context, v *history.View, files []ingest.File, remove []string, opts Options) (*Diff, error) {
	return allowingForNumbering(v, opts, func(opts Options) (*Diff, error) { return compareFiles(ctx, v, files, remove, opts) })
}

func compareFiles(ctx context.Context, v *history.View, files []ingest.File, remove []string, opts Options) (*Diff, error) {
	d, err := newDiff(ctx, v, opts)
	if err != nil {
		return nil, err
	}
	next, after, leaving := v.Record.Clone(), maps.Clone(v.Assets), slices.Clone(remove)
	for _, key := range remove {
		delete(after, key)
	}
	for _, file := range files {
		delete(after, file.Replaces)
		leaving = append(leaving, file.Key, file.Predecessor())
	}
	for _, file := range files {
		asset := history.Asset{ID: v.Assets[file.Predecessor()].ID}
		if file.Replaces != "" { // only its checksum tells a rename from a replacement
			if asset.Checksum, err = history.ChecksumOf(ctx, file.Path); err != nil {
				return d.orClose(err)
			}
		}
		after[file.Key] = asset
	}
	for _, key := range leaving {
		delete(next.Assets, key)
	}
	d.To = WorkingFiles
	d.Assets = compareAssets(v.Assets, after)
	shape := change.ShapeOf(v.Table.Metadata())
	shape.Schema = v.StoredSchema
	rows, err := query.OpenFiles(ctx, v, shape, next, files, opts.Contract)
	if err != nil {
		return d.orClose(err)
	}
	if d.sides[rowdiff.After] = rows; opts.KeepRows {
		rows.Replay = new(spool.Batches)
	}
	for _, file := range files {
		d.filed = slices.Concat(d.filed, next.Assets[file.Key].Fields, v.Assets[file.Predecessor()].Fields)
	}
	if err = d.sides[rowdiff.Before].OnlyAssets(leaving); err == nil {
		err = d.compare(ctx)
	}
	return d.orClose(err)
}

var errNoEarlierRows = fmt.Errorf("%w: the file backend keeps no earlier rows to compare with; 'firn config set backend iceberg' starts keeping them", history.ErrUnsupported)

func newDiff(ctx context.Context, v *history.View, opts Options) (*Diff, error) {
	if v.Table == nil {
		return nil, errNoEarlierRows
	}
	before, err := query.OpenTable(ctx, v)
	return &Diff{Collection: v.Collection, From: v.Version.Number, Key: []string{}, opts: opts, sides: [2]*query.RowSet{before}}, err
}

func (d *Diff) orClose(err error) (*Diff, error) {
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Options returns those that the comparison was made with.
func (d *Diff) Options() Options { return d.opts }

// Close releases open and temporary files. The exported fields stay valid.
func (d *Diff) Close() {
	for _, side := range d.sides {
		if side != nil {
			side.Close()
		}
	}
	if d.matcher != nil {
		d.matcher.Close()
	}
}

func (d *Diff) compare(ctx context.Context) (err error) {
	before, after := d.sides[rowdiff.Before], d.sides[rowdiff.After]
	d.pairs, d.Notices = pairColumns(before.Fields(), after.Fields()), slices.Concat(before.Notices, after.Notices)
	for _, field := range after.Fields() {
		if d.opts.newColumns && d.pairFor(rowdiff.After, field) == nil {
			d.pairs = append(d.pairs, pairOf(field, field))
		}
	}
	if before.View.FromPortolan || after.Scan != nil && after.View.FromPortolan {
		d.Notices = append(d.Notices, "Portolan appends a file's rows again at each add, so the rows that it wrote may be counted more than once")
	}
	if d.Schema, err = schemaChanges(before.View, after.View); err != nil {
		return err
	}
	for _, step := range []func() error{d.chooseKey, d.chooseColumns, d.chooseRows} {
		if err := step(); err != nil {
			return err
		}
	}
	if err := d.skipSharedRows(ctx); err != nil {
		return err
	}
	counts, err := d.match(ctx)
	if repeated, ok := errors.AsType[*rowdiff.RepeatedKeyError](err); ok {
		return d.explain(ctx, repeated)
	}
	if err != nil {
		return err
	}
	d.Rows = RowCounts{counts.Added, counts.Removed, counts.Changed, map[string]int64{}}
	for i, count := range counts.Columns {
		if count > 0 {
			d.Rows.Columns[d.valuePairs()[i].name()] = count
		}
	}
	d.Stats = before.ScanStats().Plus(after.ScanStats())
	return nil
}

func (d *Diff) nameOf(side rowdiff.Side) string { return [2]string{d.From, d.To}[side] }

// valuePairs are the columns whose changes are counted.
func (d *Diff) valuePairs() []columnPair {
	if len(d.Key) == 0 {
		return nil
	}
	return d.pairs[len(d.Key):]
}

// skipSharedRows leaves each side with the rows that the other does not have at the same place in the same file.
func (d *Diff) skipSharedRows(ctx context.Context) error {
	before, after := d.sides[rowdiff.Before].Scan, d.sides[rowdiff.After].Scan
	// If a column was dropped and added again, the same file reads differently on the two sides.
	if after == nil || slices.ContainsFunc(d.pairs, func(p columnPair) bool { return !p.sameField }) {
		return nil
	}
	return scan.Subtract(ctx, before, after)
}

// liveRows is about how many rows a scan gives.
func liveRows(s *scan.Scan) (total int64) {
	for _, entry := range s.Files {
		rows, _ := s.LiveRows(entry)
		total += max(rows, 0)
	}
	return total
}

func (d *Diff) match(ctx context.Context) (rowdiff.Counts, error) {
	aligned, err := d.findAligned(ctx)
	if err != nil {
		return rowdiff.Counts{}, err
	}
	before, _ := d.sides[rowdiff.Before].Count()
	after, _ := d.sides[rowdiff.After].Count()
	d.matcher = rowdiff.New(before+after, len(d.valuePairs()), d.opts.KeepRows, ingest.Options{Memory: d.opts.Memory}.Budget())
	for side, offset := range []int64{0, before} {
		progress := func(_ string, done, _ int64) {
			if d.opts.Progress != nil {
				d.opts.Progress("Comparing", offset+done, before+after)
			}
		}
		side := rowdiff.Side(side)
		err := d.sides[side].Stream(ctx, progress, func(ctx context.Context, p query.Part, send func(query.Step) error) error {
			if err := send(func() error { d.parts[side] = p.Number + 1; return nil }); err != nil {
				return err
			}
			if done, err := aligned.hash(ctx, side, p, send); done || err != nil {
				return err
			}
			return d.hash(ctx, side, p, func(rows rowdiff.Rows, _ arrow.RecordBatch) error {
				return send(func() error { return d.matcher.Add(rows) })
			})
		})
		if err != nil {
			return rowdiff.Counts{}, err
		}
	}
	return d.matcher.Match(ctx)
}

func (d *Diff) hash(ctx context.Context, side rowdiff.Side, p query.Part, use func(rowdiff.Rows, arrow.RecordBatch) error) error {
	keep, err := d.sides[side].Keep(ctx, p)
	if err != nil {
		return err
	}
	unwanted, err := d.failing(ctx, side, p, keep)
	if err != nil {
		return err
	}
	firstRow := 0
	return d.readPairs(ctx, side, p, keep, func(batch arrow.RecordBatch) error {
		hashed, err := hashRows(batch, d.pairs, len(d.Key), side)
		if err != nil {
			return err
		}
		hashed.Part, hashed.FirstRow = p.Number, firstRow
		if unwanted != nil {
			hashed.Unwanted = unwanted[firstRow:]
		}
		firstRow += int(batch.NumRows())
		return use(hashed, batch)
	})
}

// explain reads until it finds the value of a repeated key.
func (d *Diff) explain(ctx context.Context, repeated *rowdiff.RepeatedKeyError) error {
	find := func(rows rowdiff.Rows, batch arrow.RecordBatch) error {
		row := slices.Index(rows.Keys, repeated.Key)
		if row < 0 {
			return nil
		}
		var terms []string
		for i, name := range d.Key {
			terms = append(terms, fmt.Sprintf("%s = %.80s", name, columns.AppendJSON(nil, batch.Column(i), row)))
		}
		return fmt.Errorf("%w: the key does not tell rows apart: %d rows of %s have %s. Add a column to the key, or compare without one (--no-key)",
			query.ErrBadQuery, repeated.Rows, d.nameOf(repeated.Side), strings.Join(terms, " and "))
	}
	return cmp.Or(d.sides[repeated.Side].Stream(ctx, nil, func(ctx context.Context, p query.Part, _ func(query.Step) error) error {
		return d.hash(ctx, repeated.Side, p, find)
	}), error(repeated))
}
