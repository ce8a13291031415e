// Package layout turns rows into a collection's data files: it sorts each asset's rows along a
// space-filling curve, within a memory budget, derives their columns and partitions them.
package layout

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/firn/firn/internal/format/parquet/leaf"
	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/rows/delta"
)

// Sorter collects the rows of one commit. Rows may be added from many goroutines; then
// [Sorter.Write] is called once.
type Sorter struct {
	schema     *arrow.Schema
	stored     *schema.Schema
	geo        *geo.Metadata
	geometries []geometryColumn // the primary one first
	budget     int64
	// hashed means that rows are held with their hashes. Reserved is the part of the budget that is in other use.
	hashed   bool
	reserved int64
	// A row group has at most so many rows, and about so many bytes of records.
	groupRows, groupBytes int

	dictionaries      *leaf.Dictionaries
	packers, unpacked sync.Pool
	memory            slabs

	mu      sync.Mutex
	assets  map[string]*asset
	batches []leaf.Records
	// held has the running total of bytes in memory, for each batch.
	held   []int64
	taken  int64 // bytes of rows in all, held or spilled
	spills int
	spill  spillFile
}

// entry stands for one row while it is sorted.
type entry struct {
	position   uint64
	batch, row uint32
}

const (
	entryBytes = 16
	// nowhere is the position of rows with no geometry, after all others.
	nowhere = 1 << geo.CurveBits
)

// asset holds the rows of one asset: some in memory, and the rest in sorted runs on disk.
type asset struct {
	Summary
	// cells counts rows by the part of their position that is a geohash cell.
	cells   map[uint64]int64
	entries [][]entry // as they came
	sorted  []entry
	runs    []run
}

// NewSorter takes rows in a schema whose fields carry their ids. It holds about budget bytes of
// them in memory. Close it when done.
func NewSorter(fields *arrow.Schema, meta *geo.Metadata, budget int64) (*Sorter, error) {
	stored, err := pq.Schema(fields)
	if err != nil {
		return nil, err
	}
	s := &Sorter{
		schema: fields, stored: stored, geo: meta, geometries: geometryColumns(fields, meta), budget: budget,
		dictionaries: leaf.NewDictionaries(stored, budget/8), memory: slabs{largest: int(min(budget/16, 32<<20))}, assets: map[string]*asset{},
	}
	s.setGroupSize(1)
	s.packers.New = func() any {
		return &packer{shredder: leaf.NewShredder(fields, stored, s.dictionaries), hashColumn: newHashColumn(), boxColumn: newBoxColumn()}
	}
	return s, nil
}

// setGroupSize makes row groups so many times their usual size, as far as the budget allows.
func (s *Sorter) setGroupSize(times int) {
	rows, bytes := pq.GroupSize(s.schema)
	s.groupRows, s.groupBytes = min(times*rows, pq.MaxGroupRows), min(times*bytes, max(int(s.budget/16), 2<<20))
}

// NewTableSorter is [NewSorter] for the data files of a table, which keep the hashes of wide rows.
func NewTableSorter(fields *arrow.Schema, meta *geo.Metadata, budget int64) (*Sorter, error) {
	s, err := NewSorter(fields, meta, budget)
	if err == nil {
		s.hashed = true
	}
	return s, err
}

// Reserve leaves so many bytes of the budget to others, until it is called again.
func (s *Sorter) Reserve(bytes int64) { s.reserved = bytes }

// workers returns how many row groups of a size can be encoded at once in the memory that is left. Each takes several
// times its size: unpacked, as pages, and twice while waiting to be written.
func (s *Sorter) workers(groupBytes int) int {
	room := s.budget/4*5 - s.heldBytes()
	return min(max(int(room)/(6*groupBytes), 2), runtime.GOMAXPROCS(0))
}

func (s *Sorter) heldBytes() int64 {
	if len(s.held) == 0 {
		return 0
	}
	return s.held[len(s.held)-1]
}

func (s *Sorter) newCutter(emit func(*group) error) *cutter {
	return &cutter{rows: s.groupRows, bytes: s.groupBytes, emit: emit}
}

// Add copies rows of an input file, and refuses geometries that are malformed or off the earth.
func (s *Sorter) Add(ctx context.Context, key string, batch arrow.RecordBatch) error {
	return s.AddHashed(ctx, key, batch, nil)
}

// AddHashed is [Sorter.Add] for rows whose hashes are known.
func (s *Sorter) AddHashed(ctx context.Context, key string, batch arrow.RecordBatch, hashes []delta.Hash) error {
	p := s.newPacker(batch, hashes)
	defer s.packers.Put(p)
	found, entries := s.NewSummary(), everyRow(nil, batch)
	if err := s.locate(batch, entries, p.boxes, &found); err != nil {
		return err
	}
	return s.hold(ctx, p, batch, map[string]located{key: {entries, found}})
}

func everyRow(spare []entry, batch arrow.RecordBatch) []entry {
	entries := append(spare[:0], make([]entry, batch.NumRows())...)
	for row := range entries {
		entries[row].row = uint32(row)
	}
	return entries
}

func (s *Sorter) asset(key string) *asset {
	if s.assets[key] == nil {
		s.assets[key] = &asset{Summary: s.NewSummary(), cells: map[uint64]int64{}}
	}
	return s.assets[key]
}

// Schema is that of the rows that the sorter takes.
func (s *Sorter) Schema() *arrow.Schema { return s.schema }

// Carry takes rows that are in the table already, as they are. keyOf gives a row's asset, "" for
// none, and whether to keep the row.
func (s *Sorter) Carry(ctx context.Context, batch arrow.RecordBatch, keyOf func(row int) (string, bool)) error {
	byKey := map[string]located{}
	for row := range int(batch.NumRows()) {
		if key, keep := keyOf(row); keep {
			byKey[key] = located{entries: append(byKey[key].entries, entry{row: uint32(row)})}
		}
	}
	p := s.newPacker(batch, nil)
	defer s.packers.Put(p)
	for key, rows := range byKey {
		rows.found = s.NewSummary()
		_ = s.locate(batch, rows.entries, p.boxes, &rows.found) // another writer's bad geometry is kept, and sorts last
		byKey[key] = rows
	}
	return s.hold(ctx, p, batch, byKey)
}

type located struct {
	entries []entry
	found   Summary
}

func (s *Sorter) hold(ctx context.Context, p *packer, batch arrow.RecordBatch, byKey map[string]located) error {
	records, err := p.pack(batch, &s.memory)
	if err != nil {
		return err
	}
	size := int64(len(records.Data)+4*len(records.Offsets)) + 3*entryBytes*batch.NumRows() // sorting takes two more copies
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, rows := range byKey {
		a := s.asset(key)
		a.Merge(rows.found)
		for i := range rows.entries {
			rows.entries[i].batch = uint32(len(s.batches))
		}
		a.entries = append(a.entries, rows.entries)
	}
	s.batches, s.taken = append(s.batches, records), s.taken+int64(len(records.Data))
	if s.held = append(s.held, s.heldBytes()+size); s.heldBytes()+s.dictionaries.Size() > s.budget-s.reserved {
		return s.spillLatest(ctx)
	}
	return ctx.Err()
}

// Summary describes the rows that an asset has had so far.
func (s *Sorter) Summary(key string) Summary {
	if a := s.assets[key]; a != nil {
		return a.Summary
	}
	return s.NewSummary()
}

// Rows counts all the rows.
func (s *Sorter) Rows() (rows int64) {
	for _, a := range s.assets {
		rows += a.Rows
	}
	return rows
}

func (s *Sorter) keys() []string { return slices.Sorted(maps.Keys(s.assets)) }

// Close frees the rows.
func (s *Sorter) Close() {
	s.assets, s.batches, s.memory.free = nil, nil, nil
	s.spill.close()
}

// sortHeld puts in order each asset's rows in the batches from the given one on, and counts them
// in their cells.
func (s *Sorter) sortHeld(from int) {
	for _, a := range s.assets {
		first := slices.IndexFunc(a.entries, func(rows []entry) bool { return len(rows) > 0 && int(rows[0].batch) >= from })
		if first < 0 {
			continue
		}
		a.sorted, a.entries = radixSort(a.entries[first:]), slices.Delete(a.entries, first, len(a.entries))
		for rest := a.sorted; len(rest) > 0; {
			cell, rows := rest[0].position>>geo.CellShift, 1
			for rows < len(rest) && rest[rows].position>>geo.CellShift == cell {
				rows++
			}
			a.cells[cell] += int64(rows)
			rest = rest[rows:]
		}
	}
}
