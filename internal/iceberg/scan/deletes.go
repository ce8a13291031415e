package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/storage"
)

// deletedPathID is the reserved id of the file_path column of a position delete file.
const deletedPathID = 2147483546

// deleteIndex finds the delete files that apply to a data file, by the rules of the Iceberg spec.
type deleteIndex struct {
	byPath      map[string][]*deleteFile
	byPartition map[string][]*deleteFile
	global      []*deleteFile // equality deletes under an unpartitioned spec
	bytes       int64         // that all of them take once read
	merger      keyMerger
}

// deleteFile is read when a row group needs it, through the scan's [deleteCache].
type deleteFile struct {
	iceberg.DataFile
	sequence int64
	listed   iceberg.ManifestEntry
}

// deleted is what a delete file says.
type deleted struct {
	positions map[string]*dv.RoaringPositionBitmap // by data file
	keys      []rowKey                             // sorted
}

// rowKey is a hash of the columns that an equality delete compares.
type rowKey [2]uint64

func compareKeys(a, b rowKey) int {
	if a[0] != b[0] {
		return cmp.Compare(a[0], b[0])
	}
	return cmp.Compare(a[1], b[1])
}

func indexDeletes(s *Scan, entries []iceberg.ManifestEntry) *deleteIndex {
	index := &deleteIndex{byPath: map[string][]*deleteFile{}, byPartition: map[string][]*deleteFile{}}
	for _, entry := range entries {
		d := &deleteFile{DataFile: entry.DataFile(), sequence: entry.SequenceNum(), listed: entry}
		index.bytes += d.bytes()
		spec := s.meta.PartitionSpecByID(int(d.SpecID()))
		if path := d.onlyTarget(); path != "" {
			index.byPath[path] = append(index.byPath[path], d)
		} else if spec == nil || spec.IsUnpartitioned() {
			index.global = append(index.global, d)
		} else {
			index.byPartition[partitionKey(d)] = append(index.byPartition[partitionKey(d)], d)
		}
	}
	return index
}

func partitionKey(file iceberg.DataFile) string {
	values := file.Partition()
	for id, value := range values {
		if narrow, ok := value.(float32); ok { // the column may have been widened since
			values[id] = float64(narrow)
		}
	}
	return fmt.Sprintf("%d %#v", file.SpecID(), values)
}

func (d *deleteFile) byEquality() bool { return d.ContentType() == iceberg.EntryContentEqDeletes }
func (d *deleteFile) isVector() bool   { return d.FileFormat() == iceberg.PuffinFile }

// onlyTarget is the data file that holds all the deleted positions, if the manifest shows one.
func (d *deleteFile) onlyTarget() string {
	if path := d.ReferencedDataFile(); path != nil {
		return *path
	}
	if path := string(d.LowerBoundValues()[deletedPathID]); path == string(d.UpperBoundValues()[deletedPathID]) {
		return path
	}
	return ""
}

func (x *deleteIndex) of(entry iceberg.ManifestEntry) []*deleteFile {
	files := slices.Concat(x.byPath[entry.DataFile().FilePath()], x.global)
	if len(x.byPartition) > 0 {
		files = append(files, x.byPartition[partitionKey(entry.DataFile())]...)
	}
	files = slices.DeleteFunc(files, func(d *deleteFile) bool {
		return d.sequence < entry.SequenceNum() || d.byEquality() && d.sequence == entry.SequenceNum()
	})
	if slices.ContainsFunc(files, (*deleteFile).isVector) { // a vector includes all earlier position deletes
		files = slices.DeleteFunc(files, func(d *deleteFile) bool { return !d.byEquality() && !d.isVector() })
	}
	return files
}

// HasDeletes reports whether a delete file may take rows out of a data file.
func (s *Scan) HasDeletes(entry iceberg.ManifestEntry) bool { return len(s.deletes.of(entry)) > 0 }

// Identity names a data file together with its deletes. Files of equal identity, in any two
// snapshots of the table, hold the same rows.
func (s *Scan) Identity(entry iceberg.ManifestEntry) string {
	var names []string
	for _, d := range s.deletes.of(entry) {
		names = append(names, d.FilePath())
	}
	slices.Sort(names)
	return strings.Join(append(names, entry.DataFile().FilePath()), "\n")
}

// Live marks the stored rows of the group that are neither deleted nor hidden.
func (g *RowGroup) Live(ctx context.Context) ([]bool, error) {
	mask, err := g.file.liveMask(ctx)
	if err != nil {
		return nil, err
	}
	live := make([]bool, g.Rows())
	for i := range live {
		live[i] = bitutil.BitIsSet(mask, int(g.firstRow)+i)
	}
	if merged, err := g.dropByMergedKeys(ctx, live); merged || err != nil {
		return live, err
	}
	keys := map[string][]rowKey{} // of the group's rows, by the columns compared
	for _, d := range g.file.deletes {
		if !d.byEquality() {
			continue
		}
		gone, err := g.file.scan.cache.get(d, func() (*deleted, error) { return d.load(ctx, g.file.scan) })
		if err != nil {
			return nil, err
		}
		ids := fmt.Sprint(d.EqualityFieldIDs())
		if keys[ids] == nil {
			if keys[ids], err = g.appendKeys(ctx, nil, d.EqualityFieldIDs()); err != nil {
				return nil, err
			}
		}
		for i, key := range keys[ids] {
			if _, found := slices.BinarySearchFunc(gone.keys, key, compareKeys); found {
				live[i] = false
			}
		}
	}
	return live, nil
}

// liveMask has a bit for each row of the file, which is set unless it is deleted by position or hidden.
func (f *dataFile) liveMask(ctx context.Context) ([]byte, error) {
	f.maskOnce.Do(func() {
		var gone *Positions
		if gone, f.maskErr = f.scan.Deleted(ctx, f.entry); f.maskErr == nil {
			f.mask = gone.KeepMaskBytes(f.Count())
		}
	})
	return f.mask, f.maskErr
}

func (d *deleteFile) load(ctx context.Context, s *Scan) (*deleted, error) {
	if d.isVector() {
		positions, err := dv.ReadDV(storage.IO(ctx, s.store), d.DataFile)
		return &deleted{positions: map[string]*dv.RoaringPositionBitmap{d.onlyTarget(): positions}}, err
	}
	file, err := s.open(ctx, d.DataFile, iceberg.PositionalDeleteSchema)
	if err != nil {
		return nil, err
	}
	gone := &deleted{positions: map[string]*dv.RoaringPositionBitmap{}}
	if d.byEquality() {
		gone.keys = make([]rowKey, 0, d.Count())
	}
	for _, group := range file.rowGroups() {
		if d.byEquality() {
			gone.keys, err = group.appendKeys(ctx, gone.keys, d.EqualityFieldIDs())
		} else {
			err = gone.readPositions(ctx, group, d.onlyTarget())
		}
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(gone.keys, compareKeys)
	return gone, nil
}

// readPositions reads a row group of position deletes. If they all have a known target, it skips their paths, which are most of the work.
func (d *deleted) readPositions(ctx context.Context, group *RowGroup, target string) error {
	fields := columns.ArrowSchema(iceberg.PositionalDeleteSchema).Fields()
	if target != "" {
		fields = fields[1:]
	}
	return group.ReadTransient(ctx, arrow.NewSchema(fields, nil), func(batch arrow.RecordBatch) error {
		path, bitmap := target, d.positions[target]
		paths, _ := batch.Column(0).(*array.String)
		for i, position := range batch.Column(len(fields) - 1).(*array.Int64).Int64Values() {
			if paths != nil && paths.Value(i) != path {
				path, bitmap = paths.Value(i), d.positions[paths.Value(i)]
			}
			if bitmap == nil {
				bitmap = NewPositions()
				d.positions[strings.Clone(path)] = bitmap
			}
			bitmap.Set(uint64(position))
		}
		return nil
	})
}

// appendKeys hashes the given columns of each stored row. They may since have been dropped.
func (g *RowGroup) appendKeys(ctx context.Context, all []rowKey, ids []int) ([]rowKey, error) {
	var paths []columns.Path
	var fields []arrow.Field
	for i, id := range ids {
		var path columns.Path
		if _, schema := findField(g.file.scan.meta, id); schema != nil {
			path = columns.PathTo(columns.ArrowSchema(schema).Fields(), id)
		}
		if path == nil {
			return nil, fmt.Errorf("an equality delete uses field %d, which no schema of the table has", id)
		}
		path[0].Name = fmt.Sprint(i) // they may come from different schemas, and so share a name
		paths, fields = append(paths, path), append(fields, path[0])
	}
	err := g.ReadStored(ctx, arrow.NewSchema(fields, nil), func(batch arrow.RecordBatch) error {
		keys, hashes := make([]rowKey, batch.NumRows()), make([]uint64, batch.NumRows())
		for _, path := range paths {
			values, present := path.Values(batch)
			for half := range 2 {
				columns.Hash(values, uint64(half), hashes)
				for i, hash := range hashes {
					if !present[i] {
						hash = 1
					}
					keys[i][half] = columns.Mix(keys[i][half], hash)
				}
			}
		}
		all = append(all, keys...)
		return nil
	})
	return all, err
}
