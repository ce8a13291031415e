package diff

import (
	"cmp"
	"context"
	"math/bits"
	"reflect"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/disk/spool"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/rows/delta"
	"github.com/firn/firn/internal/rows/rowdiff"
)

// tracer finds the state in which each row got its values. That is the state that wrote the row's data file, unless the row
// was only copied from a file that the state removed.
type tracer struct {
	line   *history.Line
	memory int64

	mu     sync.Mutex
	traced map[string]origins // by data file
}

// origins holds the state that each row of a data file comes from, by position, or one state for all rows. The index after
// the oldest state stands for pruned history.
type origins struct {
	all  uint32
	each []uint32
}

func (o origins) at(position int64) uint32 {
	if o.each == nil {
		return o.all
	}
	return o.each[position]
}

func (t *tracer) trace(ctx context.Context, file iceberg.ManifestEntry) (origins, error) {
	location := file.DataFile().FilePath()
	if known, ok := t.traced[location]; ok {
		return known, nil
	}
	state := t.line.StateThatAdded(file)
	switch isLast := state == len(t.line.States)-1; {
	case t.holdsOnlyChanges(state, file), isLast && !t.line.Pruned:
		t.traced[location] = origins{all: uint32(state)}
	case isLast:
		t.traced[location] = origins{all: uint32(state + 1)}
	default:
		if err := t.traceState(ctx, state); err != nil {
			return origins{}, err
		}
		if _, ok := t.traced[location]; !ok { // another engine took the file out and put it back
			t.traced[location] = origins{all: uint32(state)}
		}
	}
	return t.traced[location], nil
}

// holdsOnlyChanges reports whether a version wrote the file and copied no unchanged rows, so that all the
// file's rows come from that version.
func (t *tracer) holdsOnlyChanges(state int, file iceberg.ManifestEntry) bool {
	s := t.line.States[state]
	written, _ := lake.SummaryCount(s.Snapshot, "added-records")
	return s.Version.Rows != nil && written == s.Version.Rows.Added+s.Version.Rows.Changed && file.SnapshotID() == s.Snapshot.SnapshotID && !t.changesSchema(state)
}

// changesSchema reports whether a state has other columns than the one before it. If it retyped one, it rewrote rows whose values are the same.
func (t *tracer) changesSchema(state int) bool {
	return state+1 < len(t.line.States) && !reflect.DeepEqual(t.line.States[state].Snapshot.SchemaID, t.line.States[state+1].Snapshot.SchemaID)
}

// traceState traces all the files that a state added, by matching their rows with those that it took out.
func (t *tracer) traceState(ctx context.Context, state int) error {
	var sides [2]*scan.Scan
	for side := range sides {
		s, err := t.line.Scan(ctx, state+1-side)
		if err != nil {
			return err
		}
		defer s.Close()
		sides[side] = s
	}
	before, after := sides[0], sides[1]
	stays := map[string]bool{}
	for _, entry := range after.Files {
		stays[entry.DataFile().FilePath()] = true
	}
	// An add never deletes a row by position only to write it again, though other engines do.
	if t.line.States[state].Version.Rows != nil && t.line.IsOneCommit(state) && !t.changesSchema(state) {
		before.Files = slices.DeleteFunc(before.Files, func(entry iceberg.ManifestEntry) bool { return stays[entry.DataFile().FilePath()] })
	}
	if err := scan.Subtract(ctx, before, after); err != nil {
		return err
	}
	after.Files = slices.DeleteFunc(after.Files, func(entry iceberg.ManifestEntry) bool { return t.line.StateThatAdded(entry) != state })
	earlier := map[string]origins{}
	for _, entry := range before.Files {
		from, err := t.trace(ctx, entry)
		if err != nil {
			return err
		}
		if earlier[entry.DataFile().FilePath()] = from; !stays[entry.DataFile().FilePath()] {
			delete(t.traced, entry.DataFile().FilePath()) // no later state has it
		}
	}
	compared, err := t.comparedColumns(ctx, state)
	if err != nil {
		return err
	}
	later, err := t.carryOver(ctx, sides, compared, earlier, uint32(state))
	for i := 0; err == nil && i < len(later); i++ {
		t.traced[after.Files[i].DataFile().FilePath()] = origins{each: later[i]}
	}
	return err
}

// comparedColumns are the columns of a state, by which its rows are matched with those of the state before.
type comparedColumns struct {
	// retyped columns have another field id on each side, so they are compared as a diff compares them.
	retyped []columnPair
	others  []arrow.Field
}

func (t *tracer) comparedColumns(ctx context.Context, state int) (c comparedColumns, err error) {
	view, err := t.line.View(ctx, state)
	if err != nil {
		return c, err
	}
	if c.others = view.ArrowSchema().Fields(); !t.changesSchema(state) {
		return c, nil
	}
	before, err := t.line.View(ctx, state+1)
	if err != nil {
		return c, err
	}
	for _, pair := range pairColumns(before.ArrowSchema().Fields(), c.others) {
		if after := pair.fields[rowdiff.After]; !pair.sameField && columns.Children(after.Type) == nil {
			c.retyped, c.others = append(c.retyped, pair), delta.Without(c.others, map[int]bool{columns.FieldID(after): true})
		}
	}
	return c, nil
}

// hash hashes every stored row of a group.
func (c comparedColumns) hash(ctx context.Context, g *scan.RowGroup, side rowdiff.Side) ([]delta.Hash, error) {
	hashes, err := delta.GroupHashes(ctx, g, c.others)
	if err != nil || c.retyped == nil {
		return hashes, err
	}
	rest := hashes
	return hashes, g.ReadStored(ctx, arrow.NewSchema(fieldsOf(c.retyped, side), nil), func(batch arrow.RecordBatch) error {
		rows, err := hashRows(batch, c.retyped, 0, side)
		for i, key := range rows.Keys {
			rest[i] = delta.Hash{rest[i][0] + key[0], rest[i][1] + key[1]}
		}
		rest = rest[len(rows.Keys):]
		return err
	})
}

// carryOver returns the origins of the rows in each file of the later scan: that of an equal row of
// the earlier scan, or else the given state. Hashes go to buckets, so memory is bounded.
func (t *tracer) carryOver(ctx context.Context, sides [2]*scan.Scan, compared comparedColumns, earlier map[string]origins, state uint32) ([][]uint32, error) {
	const rowsPerBucket, mostBuckets, laterBit, fileShift = 16 << 10, 8 << 10, 1 << 63, 40
	later, numbers := make([][]uint32, len(sides[1].Files)), map[string]uint64{}
	for i, entry := range sides[1].Files {
		later[i], numbers[entry.DataFile().FilePath()] = slices.Repeat([]uint32{state}, int(entry.DataFile().Count())), uint64(i)
	}
	if len(sides[0].Files) == 0 {
		return later, nil
	}
	rows := liveRows(sides[0]) + liveRows(sides[1])
	count := 1 << bits.Len64(uint64(min(rows/rowsPerBucket, mostBuckets-1)))
	// A record is a hash, and then an earlier row's origin, or a later row's file and position.
	buckets := spool.NewBuckets(3, t.memory/8)
	defer buckets.Close()
	buckets.Expect(count, rows)
	var mu sync.Mutex
	for side, s := range sides {
		err := s.EachGroup(ctx, func(ctx context.Context, g *scan.RowGroup) error {
			live, err := g.Live(ctx)
			if err != nil || !slices.Contains(live, true) {
				return err
			}
			hashes, err := compared.hash(ctx, g, rowdiff.Side(side))
			from, file := earlier[g.File().FilePath()], numbers[g.File().FilePath()]
			mu.Lock()
			defer mu.Unlock()
			for i := 0; err == nil && i < len(hashes); i++ {
				position := g.FirstRow() + int64(i)
				record := [3]uint64{hashes[i][0], hashes[i][1], laterBit | file<<fileShift | uint64(position)}
				if side == 0 {
					record[2] = uint64(from.at(position))
				}
				if live[i] {
					err = buckets.Add(int(record[0])&(count-1), record[:])
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	var waiting originsByHash
	for bucket := range count {
		waiting.reset()
		err := buckets.Each(bucket, func(record []uint64) {
			if record[2]&laterBit == 0 {
				waiting.add(delta.Hash(record), uint32(record[2]))
			} else if origin, ok := waiting.take(delta.Hash(record)); ok {
				later[record[2]&^laterBit>>fileShift][record[2]&(1<<fileShift-1)] = origin
			}
		})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	return later, nil
}

// originsByHash holds the origins of earlier rows until equal later rows claim them. Among duplicates, the
// oldest is claimed first.
type originsByHash struct {
	one     map[delta.Hash]uint32
	repeats map[delta.Hash][]uint32
	sorted  bool
}

func (o *originsByHash) reset() {
	if o.one == nil {
		o.one, o.repeats = map[delta.Hash]uint32{}, map[delta.Hash][]uint32{}
	}
	clear(o.one)
	clear(o.repeats)
	o.sorted = false
}

func (o *originsByHash) add(hash delta.Hash, origin uint32) {
	if first, repeated := o.one[hash]; repeated {
		o.repeats[hash], origin = append(o.repeats[hash], max(first, origin)), min(first, origin)
	}
	o.one[hash] = origin
}

func (o *originsByHash) take(hash delta.Hash) (uint32, bool) {
	if !o.sorted {
		for _, origins := range o.repeats {
			slices.Sort(origins)
		}
		o.sorted = true
	}
	if origins := o.repeats[hash]; len(origins) > 0 {
		o.repeats[hash] = origins[:len(origins)-1]
		return origins[len(origins)-1], true
	}
	origin, ok := o.one[hash]
	delete(o.one, hash)
	return origin, ok
}
