package ingest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/layout"
	"github.com/firn/firn/internal/rows/delta"
)

// mapping says, in field ids, where a file's columns go and how its rows are matched with the stored ones. It is part
// of a plan's JSON.
type mapping struct {
	// Fields holds the file's name for each field that it has values in.
	Fields map[int]string `json:"fields"`
	// Kept, Filled, Identity, Numbering and Geometry are those of [delta.Rules].
	Kept      []int        `json:"kept,omitempty"`
	Filled    []delta.Fill `json:"filled,omitempty"`
	Identity  []int        `json:"identity,omitempty"`
	Numbering int          `json:"numbering,omitempty"`
	Geometry  []int        `json:"geometry,omitempty"`
	// Restored holds those of Filled whose values a restore wrote into the file.
	Restored []delta.Fill `json:"restored,omitempty"`
	// Numbered is the id of the file's numbering even if the stored rows lack it, and Numbers describes theirs.
	Numbered int           `json:"numbered,omitempty"`
	Numbers  delta.Numbers `json:"numbers,omitzero"`
	// Brought holds the columns that a new file brings to a table that has others.
	Brought []int `json:"brought,omitempty"`
}

// keepsValues reports whether the stored rows may have values that the file lacks.
func (m mapping) keepsValues() bool { return len(m.Kept)+len(m.Filled) > 0 }

func fillsWithout(fills, others []delta.Fill) (rest []delta.Fill) {
	for _, fill := range fills {
		if !slices.Contains(others, fill) {
			rest = append(rest, fill)
		}
	}
	return rest
}

func (e *evolution) mappingOf(b *Binding) mapping {
	m := mapping{Fields: b.FieldNames(), Identity: e.Shape.Schema.IdentifierFieldIDs}
	inFile := map[int]bool{}
	for _, c := range slices.AppendSeq(slices.Clone(b.untyped), maps.Keys(b.names)) {
		inFile[c.ID] = true
	}
	fills := slices.DeleteFunc(slices.Clone(b.earlier.Filled), func(fill delta.Fill) bool { return !inFile[fill.Field] })
	if lacked := b.Origin.Lacks(fills); e.forced && !e.pulled {
		m.Filled = lacked
	} else if !e.pulled && len(fills) > 0 {
		m.Filled, m.Restored = fills, fillsWithout(fills, lacked)
	}
	had := delta.Set(b.earlier.Fields...)
	var common []int
	var visit func(within *column)
	visit = func(within *column) {
		for _, c := range within.Members {
			_, has := b.names[c]
			switch {
			case has && c.IsStruct():
				visit(c)
			case has && c == b.numbering:
			case has && had[c.ID] && !slices.Contains(b.earlier.Untyped, c.ID):
				common = append(common, c.ID)
			case has, c.State.isNew, slices.Contains(b.untyped, c):
			// Only migrations and other engines give a row values that its file never had.
			case c == b.leftOut, !e.pulled && !had[c.ID] && (!e.owned[c.ID] || e.record.Foreign):
				m.Kept = append(m.Kept, c.ID)
			}
		}
	}
	visit(e.root)
	known := map[*column]bool{}
	for _, old := range e.byID {
		known[latest(old)] = true
	}
	for _, c := range e.root.Members {
		if _, has := b.names[c]; has && !known[c] && b.isNew() && len(known) > 0 {
			m.Brought = append(m.Brought, c.ID)
		}
	}
	if b.numbering != nil {
		m.Numbered = b.numbering.ID
	}
	switch {
	case len(m.Identity) > 0:
	case b.numbering != nil && had[b.numbering.ID]:
		m.Numbering, m.Numbers, m.Identity = b.numbering.ID, b.earlier.RowNumbers(), common
		m.Geometry = slices.DeleteFunc(slices.Clone(common), func(id int) bool {
			return !slices.ContainsFunc(e.record.Geometry, func(g history.GeometryField) bool { return g.ID == id })
		})
	case slices.ContainsFunc(slices.Collect(maps.Keys(m.Fields)), func(id int) bool { return !had[id] || slices.Contains(b.earlier.Untyped, id) }):
		m.Identity = common // rows that only gain a column are the same rows
	}
	return m
}

// fileRows is what reading a file found.
type fileRows struct {
	summary RowSummary
	// sketch samples the rows. Narrow does too, without the columns that the file adds to the table.
	sketch, narrow delta.Sketch
	// edit says which of an asset's stored rows are removed. The others stay in their files.
	edit *edit
	// counts is nil if the rows were not compared with the stored ones.
	counts *history.RowCounts
	// fills is [delta.Delta.Fills]. Emptied means that the file has lost values of [mapping.Restored].
	fills   []delta.Fill
	emptied bool
	lost    lostValues
	// numbers has no spans unless the file was compared with the stored rows.
	numbers delta.Numbers
}

// lostValues counts the removed rows that had values which only the table had. It is part of a stage's JSON.
type lostValues struct {
	Rows int64 `json:"rows"`
	// Unpaired means that the file has new rows, and that nothing tells those from edited ones.
	Unpaired bool `json:"unpaired,omitempty"`
}

// edit says which of an asset's stored rows go. The others stay where they are.
type edit struct {
	// basis is the result of [existing.basis] when the rows were compared.
	basis string
	gone  map[string]*scan.Positions
}

// reader hands the rows of files that must be written to a sorter.
type reader struct {
	sorter   *layout.Sorter
	files    *existing
	budget   int64
	key      []int
	progress func(rows int64)
	// keys, if set, is given the keys of those rows.
	keys *delta.Keys
	// force writes all of the rows again, unless that would lose values that only the table has.
	force   bool
	notices []string
}

var spareHashes = sync.Pool{New: func() any { return new([]delta.Hash) }}

// matchShare is the part of the memory budget, in hundredths, that matching one asset's rows may take.
const matchShare = 40

// read compares a file with the stored rows of its asset, if there are any, and gives the sorter those that differ.
func (r *reader) read(ctx context.Context, in *Input, m mapping, hasRows bool) (found fileRows, err error) {
	rules := delta.Rules{
		Schema: r.sorter.Schema(), Kept: delta.Set(m.Kept...), Filled: m.Filled,
		Identity: delta.Set(m.Identity...), Numbering: m.Numbering, Geometry: delta.Set(m.Geometry...), Numbers: m.Numbers,
	}
	takeAll := !hasRows || r.force && !m.keepsValues()
	var matcher *delta.Matcher
	if hasRows {
		if matcher, err = r.matcher(ctx, in, rules, takeAll); err != nil {
			return found, err
		}
	}
	takeAll = takeAll || matcher == nil
	var mu sync.Mutex
	sketches, summary, source := newFileSketches(r.sorter, m), r.sorter.NewSummary(), in.Source.ReadTransient
	if matcher != nil && in.Source.TransientDictionaries {
		source = in.Source.Read // the matcher takes only plain arrays
	}
	read := func(compare func(arrow.RecordBatch, []delta.Hash) error) error {
		return in.EachBatch(ctx, source, rules.Schema, m.Fields, func(batch arrow.RecordBatch) error {
			if err := r.checkRequired(batch); err != nil {
				return err
			}
			r.progress(batch.NumRows())
			highest := highestIn(batch, m.Numbered)
			mu.Lock()
			found.numbers.Highest = max(found.numbers.Highest, highest)
			mu.Unlock()
			spare := spareHashes.Get().(*[]delta.Hash)
			defer spareHashes.Put(spare)
			hashes := rules.HashesWithout(*spare, batch, sketches.geometries)
			*spare = hashes
			sketches.add(hashes, batch)
			delta.Include(hashes, batch, sketches.geometries)
			if err := compare(batch, hashes); err != nil {
				return err
			}
			if takeAll {
				return r.take(ctx, in, batch, rules.Whole(batch, hashes))
			}
			some, err := r.sorter.Measure(batch)
			mu.Lock()
			defer mu.Unlock()
			summary.Merge(some)
			return err
		})
	}
	var taken rowSum
	if matcher == nil {
		err = read(func(arrow.RecordBatch, []delta.Hash) error { return nil })
	} else {
		err = r.match(ctx, in, matcher, read, takeAll, &taken, &found)
	}
	if err == nil && found.fills != nil && m.Restored != nil {
		// The fills that the file was restored with must make no difference to the rows that are written.
		var needed rowSum
		rules.Filled = fillsWithout(m.Filled, m.Restored)
		found.fills, err = r.tryMatch(ctx, in, m.Fields, rules, &needed)
		found.emptied = needed.Load() != taken.Load()
	}
	if takeAll {
		summary = r.sorter.Summary(in.ID)
	}
	found.summary, found.sketch, found.narrow = summarize(summary, rules.Schema), sketches.whole.Sketch(), sketches.narrow.Sketch()
	return found, err
}

// rowSum is a fingerprint of some rows, in any order.
type rowSum struct{ atomic.Uint64 }

func (s *rowSum) add(hashes []delta.Hash) {
	sum := uint64(len(hashes)) // a row of nulls hashes to zero
	for _, hash := range hashes {
		sum += hash[0]
	}
	s.Add(sum)
}

// tryMatch sums up the rows that other rules would write, and returns their [delta.Delta.Fills].
func (r *reader) tryMatch(ctx context.Context, in *Input, fields map[int]string, rules delta.Rules, taken *rowSum) ([]delta.Fill, error) {
	matcher, err := r.matcher(ctx, in, rules, false)
	if err != nil {
		return nil, err
	}
	defer r.sorter.Reserve(0)
	d, err := matcher.Match(ctx, func(compare func(arrow.RecordBatch, []delta.Hash) error) error {
		return in.EachBatch(ctx, in.Source.Read, rules.Schema, fields, func(batch arrow.RecordBatch) error {
			return compare(batch, rules.Hashes(batch))
		})
	}, func(batch arrow.RecordBatch) error {
		taken.add(delta.Rows(batch))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return d.Fills, nil
}

// highestIn returns the greatest value in the column of longs that has an id, or zero if there is none.
func highestIn(batch arrow.RecordBatch, id int) int64 {
	for i, values := range batch.Columns() {
		if numbers, ok := values.(*array.Int64); ok && id != 0 && numbers.Len() > 0 && columns.FieldID(batch.Schema().Field(i)) == id {
			return slices.Max(numbers.Int64Values())
		}
	}
	return 0
}

// matcher returns nil where the asset's rows need not, or cannot, be compared with the file's.
func (r *reader) matcher(ctx context.Context, in *Input, rules delta.Rules, onlyCounts bool) (*delta.Matcher, error) {
	if onlyCounts && rules.Numbering == 0 { // even the same file may have other numbers than its stored rows
		if same, err := in.Matches(in.earlier); same || err != nil {
			return nil, err
		}
	}
	stored, err := r.files.rowsOf(ctx, in.ID)
	var matcher *delta.Matcher
	most := min(r.budget/100*matchShare/delta.BytesPerRow, delta.MaxRows)
	switch {
	case err != nil:
	case stored.Rows() <= most:
		r.sorter.Reserve(stored.Rows() * delta.BytesPerRow)
		matcher, err = delta.NewMatcher(ctx, stored, rules)
	case len(rules.Kept)+len(rules.Filled) > 0:
		return nil, fmt.Errorf("%s: the table has values for its rows that it lacks, and this memory budget can match only %d of its %d rows; raise --memory", in.Key, most, stored.Rows())
	default:
		r.notices = append(r.notices, fmt.Sprintf("%s was stored whole, because this memory budget can match only %d of its %d rows; raise --memory to store only what changed", in.Key, most, stored.Rows()))
	}
	if err != nil && onlyCounts { // so that --force can replace damaged data files
		return nil, ctx.Err()
	}
	return matcher, err
}

func (r *reader) match(ctx context.Context, in *Input, matcher *delta.Matcher, read delta.Reader, onlyCounts bool, taken *rowSum, found *fileRows) error {
	defer r.sorter.Reserve(0)
	d, err := matcher.Match(ctx, read, func(batch arrow.RecordBatch) error {
		if onlyCounts {
			return nil
		}
		hashes := delta.Rows(batch)
		taken.add(hashes)
		if err := r.take(ctx, in, batch, hashes); err != nil {
			return fmt.Errorf("%s: %w", in.Path, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	found.fills, found.counts = d.Fills, &history.RowCounts{Added: d.Added, Removed: d.Removed, Changed: d.Changed}
	if d.Numbers.Spans != nil {
		if found.numbers = d.Numbers; in.numbers != nil && !d.Renumbered {
			found.numbers = *in.numbers
		}
	}
	if onlyCounts {
		return nil
	}
	found.edit = &edit{gone: d.Gone}
	if found.edit.basis, err = r.files.basis(ctx, in.ID); err != nil {
		return err
	}
	if len(matcher.Kept)+len(matcher.Filled) > 0 {
		found.lost.Unpaired = d.Added > 0 && len(r.key) == 0 && (matcher.Numbering == 0 || d.Renumbered)
		found.lost.Rows, err = matcher.RemovedWithValues(ctx)
	}
	return err
}

func (r *reader) take(ctx context.Context, in *Input, batch arrow.RecordBatch, hashes []delta.Hash) error {
	if r.keys != nil {
		if err := r.keys.Add(batch, func(int) delta.Owner { return delta.Owner{Asset: in.ID} }); err != nil {
			return err
		}
	}
	return r.sorter.AddHashed(ctx, in.ID, batch, hashes)
}

func (r *reader) checkRequired(batch arrow.RecordBatch) error {
	err := columns.CheckRequired(batch)
	for i := 0; err != nil && i < len(r.key); i++ {
		path := columns.PathTo(batch.Schema().Fields(), r.key[i])
		if _, present := path.Values(batch); slices.Contains(present, false) {
			return fmt.Errorf("%w: some rows have no %s, which is the collection's key. Give each a value, or choose another key with --key", history.ErrIncompatible, path.Leaf().Name)
		}
	}
	return err
}
