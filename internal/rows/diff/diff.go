// Package diff compares two versions of a collection, or a version with files.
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
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/query"
	"github.com/firn/firn/internal/rows/rowdiff"
)

// Options adjust a comparison. The zero value only counts, by the table's identifier fields
// if it has any.
type Options struct {
	// Key names the columns that identify a row, which can then count as changed.
	Key []string
	// NoKey ignores the table's identifier fields.
	NoKey bool
	// Contract gives the files of [View.CompareFiles] the types that it would in an add. They need not fit it.
	Contract *change.Contract
	// KeepRows allows [Diff.Read] and [Diff.Write].
	KeepRows bool
	// Memory is the budget in bytes, past which work goes through temporary files. Zero is 1 GB.
	Memory int64
	// Progress, if set, is told of the rows read.
	Progress func(stage string, done, total int64)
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
	// Stats covers both sides. Files that they share are not read.
	Stats   scan.Stats `json:"stats"`
	Notices []string   `json:"-"`

	opts    Options
	sides   [2]*query.RowSet
	pairs   []columnPair // the key first
	matcher *rowdiff.Matcher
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

// AssetChanges lists the keys of the assets that differ.
type AssetChanges struct {
	Added   []string `json:"added"`
	Removed []string `json:"removed"`
	Changed []string `json:"changed"`
}

// Compare finds what differs from this version to another of the same collection, older or newer.
// The caller must Close the result.
func Compare(ctx context.Context, v *history.View, to *history.View, opts Options) (*Diff, error) {
	d, err := newDiff(ctx, v, opts)
	if err != nil {
		return nil, err
	}
	d.To = to.Version.Number
	d.compareAssets(v.Assets, to.Assets, func(key string) bool { return v.Assets[key].Digest() != to.Assets[key].Digest() })
	if d.sides[rowdiff.After], err = query.OpenTable(ctx, to); err == nil {
		err = d.compare(ctx)
	}
	return d.orClose(err)
}

// CompareFiles finds what publishing these files, and removing these assets, would change. It
// reads no other asset. The caller must Close the result.
func CompareFiles(ctx context.Context, v *history.View, files []ingest.File, remove []string, opts Options) (*Diff, error) {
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
		after[file.Key] = history.Asset{ID: v.Assets[file.Predecessor()].ID}
	}
	for _, key := range leaving {
		delete(next.Assets, key)
	}
	d.To = WorkingFiles
	d.compareAssets(v.Assets, after, func(key string) bool { return after[key].SHA256 == "" })
	shape := change.ShapeOf(v.Table.Metadata())
	shape.Schema = v.StoredSchema
	rows, err := query.OpenFiles(ctx, v, shape, next, files, opts.Contract)
	if err != nil {
		return d.orClose(err)
	}
	if d.sides[rowdiff.After] = rows; opts.KeepRows {
		rows.Replay = new(spool.Batches)
	}
	if err = d.sides[rowdiff.Before].OnlyAssets(leaving); err == nil {
		err = d.compare(ctx)
	}
	return d.orClose(err)
}

func newDiff(ctx context.Context, v *history.View, opts Options) (*Diff, error) {
	if v.Table == nil {
		return nil, fmt.Errorf("%w: the file backend keeps no earlier rows to compare with; 'firn config set backend iceberg' starts keeping them", history.ErrUnsupported)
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

func (d *Diff) compareAssets(before, after map[string]history.Asset, changed func(key string) bool) {
	d.Assets = AssetChanges{[]string{}, []string{}, []string{}}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if _, had := before[key]; !had {
			d.Assets.Added = append(d.Assets.Added, key)
		} else if changed(key) {
			d.Assets.Changed = append(d.Assets.Changed, key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, has := after[key]; !has {
			d.Assets.Removed = append(d.Assets.Removed, key)
		}
	}
}

func (d *Diff) compare(ctx context.Context) (err error) {
	before, after := d.sides[rowdiff.Before], d.sides[rowdiff.After]
	d.pairs, d.Notices = pairColumns(before.Fields(), after.Fields()), slices.Concat(before.Notices, after.Notices)
	if before.View.FromPortolan || after.Scan != nil && after.View.FromPortolan {
		d.Notices = append(d.Notices, "Portolan appends a file's rows again at each add, so the rows that it wrote may be counted more than once")
	}
	if d.Schema, err = schemaChanges(before.View, after.View); err != nil {
		return err
	}
	if err := d.chooseKey(); err != nil {
		return err
	}
	d.skipSharedFiles()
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

// chooseKey moves the key's columns to the front.
func (d *Diff) chooseKey() error {
	names := d.opts.Key
	if len(names) == 0 && !d.opts.NoKey {
		names = d.identifierNames()
	}
	for _, name := range names {
		field, err := columns.Find(d.sides[rowdiff.After].Fields(), name)
		side := rowdiff.After
		if former, formerErr := columns.Find(d.sides[rowdiff.Before].Fields(), name); err != nil && formerErr == nil {
			field, side = former, rowdiff.Before
		} else if err != nil {
			return fmt.Errorf("%w: key: %w", query.ErrBadQuery, err)
		}
		at := slices.IndexFunc(d.pairs, func(p columnPair) bool { return p.fields[side].Name == field.Name })
		if at < 0 {
			return fmt.Errorf("%w: key: column %s is not in %s; choose one that both sides have", query.ErrBadQuery, field.Name, d.nameOf(1-side))
		}
		if pair := d.pairs[at]; at >= len(d.Key) {
			d.pairs = slices.Insert(slices.Delete(d.pairs, at, at+1), len(d.Key), pair)
			d.Key = append(d.Key, pair.name())
		}
	}
	return nil
}

// identifierNames is the later side's identifier fields, or else the earlier's, if both sides have them.
func (d *Diff) identifierNames() (names []string) {
	ids := d.sides[rowdiff.After].View.Schema.IdentifierFieldIDs
	if len(ids) == 0 {
		ids = d.sides[rowdiff.Before].View.Schema.IdentifierFieldIDs
	}
	for _, id := range ids {
		at := slices.IndexFunc(d.pairs, func(p columnPair) bool { return columns.FieldID(p.fields[rowdiff.After]) == id })
		if at < 0 {
			return nil
		}
		names = append(names, d.pairs[at].name())
	}
	return names
}

func (d *Diff) nameOf(side rowdiff.Side) string { return [2]string{d.From, d.To}[side] }

// valuePairs are the columns whose changes are counted.
func (d *Diff) valuePairs() []columnPair {
	if len(d.Key) == 0 {
		return nil
	}
	return d.pairs[len(d.Key):]
}

func (d *Diff) skipSharedFiles() {
	before, after := d.sides[rowdiff.Before].Scan, d.sides[rowdiff.After].Scan
	// A column that was dropped and added again has other values in the very same file.
	if after == nil || slices.ContainsFunc(d.pairs, func(p columnPair) bool { return !p.sameField }) {
		return
	}
	seen := map[string]int{}
	for _, scan := range []*scan.Scan{before, after} {
		for _, entry := range scan.Files {
			seen[scan.Identity(entry)]++
		}
	}
	for _, scan := range []*scan.Scan{before, after} {
		scan.Files = slices.DeleteFunc(scan.Files, func(entry iceberg.ManifestEntry) bool { return seen[scan.Identity(entry)] == 2 })
	}
}

func (d *Diff) match(ctx context.Context) (rowdiff.Counts, error) {
	twins, err := d.findAligned(ctx)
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
			if done, err := twins.hash(ctx, side, p, send); done || err != nil {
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
	firstRow := 0
	return p.Read(ctx, fieldsOf(d.pairs, side), keep, func(batch arrow.RecordBatch) error {
		hashed, err := hashRows(batch, d.pairs, len(d.Key), side)
		if err != nil {
			return err
		}
		hashed.Part, hashed.FirstRow = p.Number, firstRow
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
