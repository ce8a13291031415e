package merge

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/format/csv"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/delta"
)

// mergeRows decides which stored rows of an asset stay, and makes the rows that neither side has.
func (v *Versions) mergeRows(ctx context.Context, a *tracked) error {
	changed := func(side int) bool {
		return a.moved[side] || !v.root.Every(func(f *field) bool { return v.keepsColumn(a, side, f) })
	}
	a.kept, a.whole = [3]rowSet{}, Base
	switch {
	case a.winner != Base:
		a.kept[a.winner], a.whole = a.rows[a.winner], a.winner
		return nil
	case len(a.rows[Ours])+len(a.rows[Theirs]) == 0, !changed(Ours):
		a.kept[Theirs], a.whole = a.rows[Theirs], Theirs
		return nil
	case !changed(Theirs):
		a.kept[Ours], a.whole = a.rows[Ours], Ours
		return nil
	}
	contested, err := v.findContested(ctx, a)
	if err != nil {
		return err
	}
	if contested != nil {
		for _, side := range []int{Ours, Theirs} {
			a.kept[side] = a.rows[side].without(a.rows[Base]).without(contested[side])
		}
		if done, err := v.compare(ctx, a, *contested, true); done || err != nil {
			return err
		}
		a.kept = [3]rowSet{}
	}
	_, err = v.compare(ctx, a, a.rows, false)
	return err
}

// hasColumn reports whether an asset's rows may have values in a field on a side.
func (v *Versions) hasColumn(a *tracked, side int, f *field) bool {
	listed := func(side int) bool {
		return f.State.of[side] != nil && slices.Contains(a.states[side].Fields, f.State.of[side].ID)
	}
	switch {
	case f == v.root:
		return true
	case side == Base && a.isAsset() && !a.has(Base):
		return v.hasColumn(a, Ours, f) && v.hasColumn(a, Theirs, f)
	case !f.State.readable[side]:
		return false
	case listed(side), !v.sides[side].owns(f.State.of[side].ID):
		return true
	case side == Base && v.isDroppedByFile(f): // such a drop removes only the values that came from files
		return false
	}
	return !listed(Base) && (v.sides[Ours].Foreign || v.sides[Theirs].Foreign)
}

// keepsColumn reports whether a side has a field for an asset just as the base does.
func (v *Versions) keepsColumn(a *tracked, side int, f *field) bool {
	had, has := v.hasColumn(a, Base, f), v.hasColumn(a, side, f)
	return had == has && (!has || f.State.of[Base] == nil || f.State.of[Base].ID == f.State.of[side].ID)
}

// isDroppedByFile reports whether a field left one side's table only because no asset there had it any more.
func (v *Versions) isDroppedByFile(f *field) bool {
	was := f.State.of[Base]
	if !isDropped(f) || !v.sides[Base].owns(was.ID) {
		return false
	}
	dropper := v.sides[opposite(f.State.from)]
	return !slices.Contains(dropper.Record.Dropped, history.DroppedColumn{Parent: was.Parent.ID, Name: was.Name})
}

// numbering returns the column that only numbers an asset's rows on a side, or nil.
func (v *Versions) numbering(a *tracked, side int) *field {
	f := v.fieldOf[side][a.states[side].Numbering]
	if f == nil || !f.Type.Equals(iceberg.PrimitiveTypes.Int64) || slices.Contains(v.key, f.ID) {
		return nil
	}
	return f
}

// identity returns the columns that tell an asset's rows apart, if any do.
func (v *Versions) identity(a *tracked) []*field {
	if number := v.numbering(a, Theirs); len(v.key) == 0 && number != nil && number == v.numbering(a, Ours) {
		return []*field{number}
	}
	return slices.DeleteFunc(slices.Clone(v.root.Members), func(f *field) bool { return !slices.Contains(v.key, f.ID) })
}

// findContested returns the rows that both sides removed, and the new rows that may conflict with those or with each other.
// It reads only their keys. It returns nil if positions and keys cannot show which rows only one side changed.
func (v *Versions) findContested(ctx context.Context, a *tracked) (*[3]rowSet, error) {
	identity := v.identity(a)
	if sound, err := v.canCompareByPosition(ctx, a, identity); !sound || err != nil {
		return nil, err
	}
	rows := [3]rowSet{a.rows[Base].without(a.rows[Ours]).without(a.rows[Theirs]), a.rows[Ours].without(a.rows[Base]), a.rows[Theirs].without(a.rows[Base])}
	var ids, sorted [3][]uint64
	for side := range rows {
		var err error
		if ids[side], err = v.sides[side].hashes(ctx, rows[side], v.project(side, identity, nil)); err != nil {
			return nil, err
		}
		sorted[side] = slices.Sorted(slices.Values(ids[side]))
	}
	for _, side := range []int{Ours, Theirs} { // a row that seems deleted may be among the new ones, under another number
		if len(v.key) == 0 && len(sorted[side]) > 0 && slices.ContainsFunc(ids[Base], func(id uint64) bool { return !among(sorted[side], id) }) {
			return nil, nil
		}
	}
	isCompetingInsert, err := v.competingInserts(ctx, a, rows, identity)
	if err != nil {
		return nil, err
	}
	spent, err := v.spentNumbers(ctx, a, rows[Ours], identity)
	if err != nil {
		return nil, err
	}
	for _, side := range []int{Ours, Theirs} {
		rows[side] = rows[side].filter(func(n int) bool {
			id := ids[side][n]
			return among(sorted[Base], id) || among(sorted[opposite(side)], id) || isCompetingInsert(id) || side == Ours && spent[n]
		})
	}
	return &rows, nil
}

func among(sorted []uint64, id uint64) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}

// except removes from some hashes those that are among the others, which it sorts.
func except(hashes, others []uint64) []uint64 {
	slices.Sort(others)
	return slices.DeleteFunc(hashes, func(id uint64) bool { return among(others, id) })
}

// canCompareByPosition reports whether all sides identify an asset's rows by the same columns, and read
// the same values from a stored row.
func (v *Versions) canCompareByPosition(ctx context.Context, a *tracked, identity []*field) (bool, error) {
	if len(identity) == 0 || len(identity) < len(v.key) || v.hasAllRows || v.request.comparesAll {
		return false, nil
	}
	for side := range v.sides {
		if !slices.Equal(v.keyOf(side), v.key) || len(v.key) == 0 && (v.numbering(a, side) != identity[0] || side != Base && v.trustIn(a, side) != trust{isChecked: true}) {
			return false, nil
		}
	}
	var gained []*field
	for f := range v.root.All() {
		for _, side := range []int{Ours, Theirs} {
			if v.keepsColumn(a, side, f) {
				continue
			} else if v.hasColumn(a, Base, f) {
				return false, nil
			}
			gained = append(gained, f)
		}
	}
	if len(gained) == 0 {
		return true, nil
	}
	// A dropped column that comes back reveals the values that the data files still hold.
	revealed, err := v.sides[Base].filesWith(ctx, a.rows[Base], func(g *scan.RowGroup) bool {
		return slices.ContainsFunc(gained, func(f *field) bool { return showsValues(g, f) })
	})
	return len(revealed) == 0, err
}

// showsValues reports whether a row group may have values under any id that a field has had.
func showsValues(g *scan.RowGroup, f *field) bool {
	return slices.ContainsFunc(f.State.of[:], func(of *schematree.Field) bool { return of != nil && mayHaveValues(g, of) })
}

// compare merges some of an asset's rows cell by cell. With onlyContested, it reports false if it turns
// out to need the other changed rows too.
func (v *Versions) compare(ctx context.Context, a *tracked, rows [3]rowSet, onlyContested bool) (done bool, err error) {
	if len(rows[Ours])+len(rows[Theirs]) == 0 {
		return true, nil
	}
	m, err := v.prepare(ctx, a, rows)
	if err != nil {
		return false, err
	}
	defer m.Close()
	if onlyContested && (m.usesContent() || len(m.replaced) > 0) {
		return false, nil
	}
	if err := v.checkDoubles(a, m.Merge); err != nil {
		return false, err
	}
	if len(m.Conflicts) > 0 {
		v.noteConflicts(v.name(a), m)
		return true, nil
	}
	for _, c := range m.columns {
		if f := v.root.Named(c.Name, nil); c.dropped {
			a.discarded = append(a.discarded, f.IDs()...)
		} else if v.hasColumn(a, Base, f) && !c.in(Base) {
			a.revived = append(a.revived, f.IDs()...)
		}
	}
	var untouched []bool
	if err := m.readUntouched(ctx, func(_ arrow.RecordBatch, some []bool) error { untouched = append(untouched, some...); return nil }); err != nil {
		return false, err
	}
	a.kept[Theirs], a.renumbered = a.kept[Theirs].or(rows[Theirs].filter(func(n int) bool { return untouched[n] })), m.Renumbered
	a.fresh = &freshRows{}
	err = a.fresh.Each(func(emit func(arrow.RecordBatch) error) error { return m.readCombined(ctx, emit) }, func(batch arrow.RecordBatch) error {
		for _, hash := range delta.Rows(batch) {
			a.fresh.count, a.fresh.sum = a.fresh.count+1, a.fresh.sum+hash[0]
		}
		return nil
	})
	a.byContent, a.reused, a.highest = m.matching == byContent, m.reused, m.highest
	a.vacated, a.moves = m.vacated(), m.moves
	return true, err
}

// prepare opens some of an asset's rows, and finds their conflicts.
func (v *Versions) prepare(ctx context.Context, a *tracked, rows [3]rowSet) (_ *Asset, err error) {
	m, opts := &Asset{}, v.options
	defer func() {
		if err != nil {
			m.Close()
		}
	}()
	opts.Choices = v.request.Choices[v.name(a)]
	for _, id := range v.key {
		if f := v.root.ByID(id); f == nil || f.Parent != v.root {
			return nil, unmergeable("its key is inside another column")
		}
		opts.Key = append(opts.Key, v.root.ByID(id).Name)
	}
	number := v.numbering(a, Theirs)
	if len(v.key) > 0 {
		number = cmp.Or(number, v.numbering(a, Ours))
	}
	for side := range v.sides {
		o := v.open(a, side, rows[side], number)
		o.Read, m.opened = m.readOnce(o.Read), append(m.opened, o)
	}
	if number != nil && len(v.key) == 0 {
		if opts.highest[Ours], err = v.highestNumber(ctx, a, number); err != nil {
			return nil, err
		}
		for _, side := range []int{Ours, Theirs} {
			opts.trust[side], opts.highest[side] = v.trustIn(a, side), max(opts.highest[side], a.states[side].Numbers.Highest)
		}
		for side := range v.sides {
			opts.allChanged[side] = v.open(a, side, a.rows[side], number).Read
		}
		opts.spent = a.spent()
		opts.wholeBase = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
			all, err := v.allRows(ctx)
			if err != nil {
				return err
			}
			return v.open(a, Base, all[Base][a.ids[Base]], number).Read(ctx, emit)
		}
	}
	r := Request{Base: State{View: v.sides[Base].View}, Theirs: State{View: v.sides[Theirs].View, Key: a.keys[Theirs]}, Publication: ingest.Publication{Contract: v.request.Contract}}
	for _, path := range v.request.Edited[v.name(a)] {
		o := &opened{}
		side := len(m.opened)
		m.opened = append(m.opened, o)
		if err := o.openFile(ctx, r, side, State{Path: path}, m.textColumns(r, side)); err != nil {
			return nil, err
		}
		v.fitCorrected(o)
	}
	if err := m.checkCRS(); err != nil {
		return nil, err
	}
	return m, m.prepare(ctx, opts)
}

// fitCorrected gives a file of corrected rows the ids and types of the merge. The merged types are settled by then, so a value
// that does not fit must be refused while the file is first read, before it has been chosen for any conflict.
func (v *Versions) fitCorrected(o *opened) {
	for i := range o.Columns {
		c := &o.Columns[i]
		c.ID = v.mergedID(Theirs, c.ID)
		if f := v.root.Named(c.Name, nil); f != nil && f.Kind() == schematree.Primitive {
			c.Type = columns.ArrowType(f.Type)
		}
	}
	read, schema := o.Read, arrow.NewSchema(o.fields(), nil)
	o.Read = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return read(ctx, func(batch arrow.RecordBatch) error {
			batch, err := conformByName(batch, schema)
			if err != nil {
				return fmt.Errorf("the corrected rows %w", err)
			}
			return emit(batch)
		})
	}
}

// open gives some rows of a side the columns of the merge.
func (v *Versions) open(a *tracked, side int, rows rowSet, number *field) *opened {
	fields := slices.DeleteFunc(slices.Clone(v.root.Members), func(f *field) bool { return !v.hasColumn(a, side, f) })
	p := v.project(side, fields, nil)
	record := &history.Record{Geometry: v.geometries(), Assets: map[string]history.Asset{"": {Extents: v.extents(a, side)}}}
	o := &opened{geo: record.GeoMetadata(iceberg.NewSchema(0, v.root.Fields(nil)...))}
	for i, f := range fields {
		c := Column{Field: p.wanted.Field(i), ID: f.ID, Numbering: f == number, Geometry: o.geo.Column(f.Name) != nil}
		if own := f.State.of[side]; own != nil && own.Kind() == schematree.Primitive {
			c.parsing = csv.ParsingOf(columns.ArrowType(own.Type), a.states[side].Dialect, own.Name)
		}
		o.Columns = append(o.Columns, c)
	}
	o.markPoint(a.states[side].Dialect, func(c Column) []string {
		if own := v.root.ByID(c.ID).State.of[side]; own != nil {
			return append(slices.Clip(v.sides[side].Record.FormerNames[own.ID]), own.Name)
		}
		return nil
	})
	o.Read = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return v.sides[side].read(ctx, rows, p, emit)
	}
	return o
}
