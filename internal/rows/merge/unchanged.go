package merge

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/disk/spool"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/rows/delta"
)

// When a file is merged into a version, most rows are the same on all three sides. Such a row is at the
// same position in both versions, and the file has a row with its hash. The merge leaves these rows out of
// the comparison, so it reads the file only once.

// canLeaveOutUnchanged reports whether our file's columns match the table's closely enough for equal
// hashes to mean an unchanged row.
func (a *Asset) canLeaveOutUnchanged() bool {
	r := a.request
	if r.Base.Path != "" || r.Theirs.Path != "" || r.Ours.Path == "" || r.Theirs.View.Derived.Asset == 0 {
		return false
	}
	theirs := a.opened[Theirs].Columns
	for _, c := range a.opened[Base].Columns {
		if !slices.ContainsFunc(theirs, func(other Column) bool { return other.ID == c.ID && sameMembers(c.Field, other.Field) }) {
			return false
		}
	}
	return !slices.ContainsFunc(a.opened[Ours].Columns, func(c Column) bool {
		return slices.ContainsFunc(theirs, func(other Column) bool {
			return other.ID != c.ID && other.Name == c.Name || other.ID == c.ID && !sameMembers(c.Field, other.Field)
		})
	})
}

func sameMembers(a, b arrow.Field) bool {
	return columns.FieldID(a) == columns.FieldID(b) && slices.EqualFunc(columns.Children(a.Type), columns.Children(b.Type), sameMembers)
}

// leaveOutUnchanged narrows the sides to the rows that either changed. It returns the greatest row number
// among the unchanged rows.
func (a *Asset) leaveOutUnchanged(ctx context.Context, memory int64) (highest int64, err error) {
	var sides [3]*version
	for side, state := range map[int]State{Base: a.request.Base, Theirs: a.request.Theirs} {
		view, err := state.View.OfAsset(ctx, state.Key)
		if err == nil {
			sides[side], err = openVersion(ctx, view)
		}
		if err != nil {
			return 0, err
		}
		a.closers = append(a.closers, sides[side].scan.Close)
	}
	sides[Ours] = sides[Base]
	all, err := findRows(ctx, sides, true)
	if err != nil {
		return 0, err
	}
	theirs, id := sides[Theirs], a.opened[Theirs].asset.ID
	shared := all[Base][id].and(all[Theirs][id])
	if rows := shared.count(); rows == 0 || rows > min(memory/2/delta.BytesPerRow, delta.MaxRows) {
		return 0, nil
	}
	changed, err := a.matchFile(ctx, theirs, shared)
	if err != nil {
		return 0, err
	}
	shared = shared.without(changed)
	for _, side := range []int{Base, Theirs} {
		rows, p := all[side][id].without(shared), projection{stored: sides[side].Schema, wanted: arrow.NewSchema(a.opened[side].fields(), nil)}
		a.opened[side].Read = a.readOnce(func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
			return sides[side].read(ctx, rows, p, emit)
		})
	}
	if a.unchanged, err = theirs.scanOf(ctx, shared); err != nil {
		return 0, err
	}
	a.unchangedSchema = theirs.Schema
	if at := slices.IndexFunc(a.opened[Theirs].Columns, func(c Column) bool { return c.Numbering && c.Type.ID() == arrow.INT64 }); at >= 0 {
		err = a.unchanged.Read(ctx, iceberg.NewSchema(0, theirs.Schema.Field(at)), func(batch arrow.RecordBatch) error {
			highest = max(highest, highestIn(batch))
			return nil
		})
	}
	return highest, err
}

// matchFile compares our file with the given stored rows. It narrows our side to the rows that match none of them, and
// returns the stored rows that the file lacks.
func (a *Asset) matchFile(ctx context.Context, theirs *version, rows rowSet) (lacking rowSet, err error) {
	s, err := theirs.scanOf(ctx, rows)
	if err != nil {
		return nil, err
	}
	stored, err := delta.FindStored(ctx, s, theirs.StoredField(theirs.Derived.Asset), a.opened[Theirs].asset.ID)
	if err != nil {
		return nil, err
	}
	ours := a.opened[Ours]
	matcher, err := delta.NewMatcher(ctx, stored, delta.Rules{Schema: arrow.NewSchema(ours.fields(), nil)})
	if err != nil {
		return nil, err
	}
	var gone map[string]*scan.Positions
	ours.Read = a.readOnce(func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		d, err := matcher.Match(ctx, func(compare func(arrow.RecordBatch, []delta.Hash) error) error {
			return ours.transient(ctx, func(batch arrow.RecordBatch) error { return compare(batch, delta.Rows(batch)) })
		}, oneAtATime(emit))
		if matcher = nil; err == nil {
			gone = d.Gone
		}
		return err
	})
	if err := ours.Read(ctx, func(arrow.RecordBatch) error { return nil }); err != nil {
		return nil, err
	}
	lacking = rowSet{}
	for location, positions := range gone {
		lacking[location] = make([]byte, len(rows[location]))
		for position := range positions.Positions() {
			bitutil.SetBit(lacking[location], int(position))
		}
	}
	return lacking, nil
}

type reader = func(ctx context.Context, emit func(arrow.RecordBatch) error) error

// readOnce keeps the rows of a reader in a temporary file, for as long as the asset is open.
func (a *Asset) readOnce(read reader) reader {
	replay := &spool.Batches{}
	a.closers = append(a.closers, replay.Close)
	return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return replay.Each(func(emit func(arrow.RecordBatch) error) error { return read(ctx, emit) }, emit)
	}
}

func oneAtATime(emit func(arrow.RecordBatch) error) func(arrow.RecordBatch) error {
	var mu sync.Mutex
	return func(batch arrow.RecordBatch) error {
		mu.Lock()
		defer mu.Unlock()
		return emit(batch)
	}
}

// readAll passes emit the merged rows in a schema that has the merge's field ids. With atOnce, it calls emit from several goroutines.
func (a *Asset) readAll(ctx context.Context, schema *arrow.Schema, atOnce bool, emit func(arrow.RecordBatch) error) (err error) {
	shaped := func(batch arrow.RecordBatch) error {
		batch, err := columns.Conform(batch, schema, columns.ByID)
		if err != nil {
			return err
		}
		return emit(batch)
	}
	fromTheirs := func(batch arrow.RecordBatch) error {
		batch, err := a.conform(Theirs, batch)
		if err != nil {
			return err
		}
		return shaped(batch)
	}
	switch {
	case a.unchanged == nil:
	case atOnce:
		stored := columns.ArrowSchema(a.unchangedSchema)
		err = a.unchanged.EachGroup(ctx, func(ctx context.Context, g *scan.RowGroup) error { return g.Read(ctx, stored, fromTheirs) })
	default:
		err = a.unchanged.Read(ctx, a.unchangedSchema, fromTheirs)
	}
	if err != nil {
		return err
	}
	return a.Merge.Read(ctx, shaped)
}

// Read passes emit the merged rows, one batch at a time.
func (a *Asset) Read(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	return a.readAll(ctx, a.Schema(), false, emit)
}
