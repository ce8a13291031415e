package collection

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
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/rows/rowdiff"
)

// DiffOptions adjust a comparison. The zero value only counts, by the table's identifier fields
// if it has any.
type DiffOptions struct {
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
	From   string         `json:"from"`
	To     string         `json:"to"`
	Key    []string       `json:"key"`
	Schema []SchemaChange `json:"schema"`
	Rows   RowCounts      `json:"rows"`
	Assets AssetChanges   `json:"assets"`
	// Stats covers both sides. Files that they share are not read.
	Stats   scan.Stats `json:"stats"`
	Notices []string   `json:"-"`

	opts    DiffOptions
	sides   [2]*rowSet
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
func (v *View) Compare(ctx context.Context, to *View, opts DiffOptions) (*Diff, error) {
	d, err := v.newDiff(ctx, opts)
	if err != nil {
		return nil, err
	}
	d.To = to.Version.Number
	d.compareAssets(v.Assets, to.Assets, func(key string) bool { return v.Assets[key].Digest() != to.Assets[key].Digest() })
	if d.sides[rowdiff.After], err = to.openTable(ctx); err == nil {
		err = d.compare(ctx)
	}
	return d.orClose(err)
}

// CompareFiles finds what publishing these files, and removing these assets, would change. It
// reads no other asset. The caller must Close the result.
func (v *View) CompareFiles(ctx context.Context, files []File, remove []string, opts DiffOptions) (*Diff, error) {
	d, err := v.newDiff(ctx, opts)
	if err != nil {
		return nil, err
	}
	next, after, leaving := v.record.clone(), maps.Clone(v.Assets), slices.Clone(remove)
	for _, key := range remove {
		delete(after, key)
	}
	for _, file := range files {
		after[file.Key], leaving = Asset{}, append(leaving, file.Key)
	}
	for _, key := range leaving {
		delete(next.Assets, key)
	}
	d.To = WorkingFiles
	d.compareAssets(v.Assets, after, func(key string) bool { return after[key].SHA256 == "" })
	shape := change.ShapeOf(v.Table.Metadata())
	shape.Schema = v.stored
	rows, err := v.openFiles(ctx, shape, next, files, opts.Contract)
	if err != nil {
		return d.orClose(err)
	}
	if d.sides[rowdiff.After] = rows; opts.KeepRows {
		rows.replay = new(spool.Batches)
	}
	if err = d.sides[rowdiff.Before].onlyAssets(leaving); err == nil {
		err = d.compare(ctx)
	}
	return d.orClose(err)
}

func (v *View) newDiff(ctx context.Context, opts DiffOptions) (*Diff, error) {
	if v.Table == nil {
		return nil, fmt.Errorf("%w: the file backend keeps no earlier rows to compare with; 'firn config set backend iceberg' starts keeping them", ErrUnsupported)
	}
	before, err := v.openTable(ctx)
	return &Diff{Collection: v.Collection, From: v.Version.Number, Key: []string{}, opts: opts, sides: [2]*rowSet{before}}, err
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
			side.close()
		}
	}
	if d.matcher != nil {
		d.matcher.Close()
	}
}

func (d *Diff) compareAssets(before, after map[string]Asset, changed func(key string) bool) {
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
	d.pairs, d.Notices = pairColumns(before.fields(), after.fields()), slices.Concat(before.notices, after.notices)
	if before.view.FromPortolan || after.scan != nil && after.view.FromPortolan {
		d.Notices = append(d.Notices, "Portolan appends a file's rows again at each add, so the rows that it wrote may be counted more than once")
	}
	if d.Schema, err = schemaChanges(before.view, after.view); err != nil {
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
	d.Stats = before.stats().Plus(after.stats())
	return nil
}

// chooseKey moves the key's columns to the front.
func (d *Diff) chooseKey() error {
	names := d.opts.Key
	if len(names) == 0 && !d.opts.NoKey {
		names = d.identifierNames()
	}
	for _, name := range names {
		field, err := columns.Find(d.sides[rowdiff.After].fields(), name)
		side := rowdiff.After
		if former, formerErr := columns.Find(d.sides[rowdiff.Before].fields(), name); err != nil && formerErr == nil {
			field, side = former, rowdiff.Before
		} else if err != nil {
			return fmt.Errorf("%w: key: %w", ErrBadQuery, err)
		}
		at := slices.IndexFunc(d.pairs, func(p columnPair) bool { return p.fields[side].Name == field.Name })
		if at < 0 {
			return fmt.Errorf("%w: key: column %s is not in %s; choose one that both sides have", ErrBadQuery, field.Name, d.nameOf(1-side))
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
	ids := d.sides[rowdiff.After].view.Schema.IdentifierFieldIDs
	if len(ids) == 0 {
		ids = d.sides[rowdiff.Before].view.Schema.IdentifierFieldIDs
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
	before, after := d.sides[rowdiff.Before].scan, d.sides[rowdiff.After].scan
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
	twins, err := d.findTwins(ctx)
	if err != nil {
		return rowdiff.Counts{}, err
	}
	before, _ := d.sides[rowdiff.Before].count()
	after, _ := d.sides[rowdiff.After].count()
	d.matcher = rowdiff.New(before+after, len(d.valuePairs()), d.opts.KeepRows, Options{Memory: d.opts.Memory}.memory())
	for side, offset := range []int64{0, before} {
		progress := func(_ string, done, _ int64) {
			if d.opts.Progress != nil {
				d.opts.Progress("Comparing", offset+done, before+after)
			}
		}
		side := rowdiff.Side(side)
		err := d.sides[side].stream(ctx, progress, func(ctx context.Context, p part, send func(step) error) error {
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

func (d *Diff) hash(ctx context.Context, side rowdiff.Side, p part, use func(rowdiff.Rows, arrow.RecordBatch) error) error {
	keep, err := d.sides[side].keep(ctx, p)
	if err != nil {
		return err
	}
	firstRow := 0
	return p.read(ctx, fieldsOf(d.pairs, side), keep, func(batch arrow.RecordBatch) error {
		hashed, err := hashRows(batch, d.pairs, len(d.Key), side)
		if err != nil {
			return err
		}
		hashed.Part, hashed.FirstRow = p.number, firstRow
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
			ErrBadQuery, repeated.Rows, d.nameOf(repeated.Side), strings.Join(terms, " and "))
	}
	return cmp.Or(d.sides[repeated.Side].stream(ctx, nil, func(ctx context.Context, p part, _ func(step) error) error {
		return d.hash(ctx, repeated.Side, p, find)
	}), error(repeated))
}
