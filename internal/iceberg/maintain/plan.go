package maintain

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
)

// minSmallFiles is how many small files are worth a rewrite, as in Spark.
const minSmallFiles = 5

// state is the current snapshot of a table, with its files listed.
type state struct {
	table         *table.Table
	meta          table.Metadata
	store         storage.Store
	manifests     []iceberg.ManifestFile
	data, deletes []iceberg.ManifestEntry
	index         *scan.Scan // it reads nothing, and only matches deletes to data files
}

func readState(ctx context.Context, tbl *table.Table, cache lake.ManifestCache) (s *state, err error) {
	s = &state{table: tbl, meta: tbl.Metadata()}
	if s.store, err = storage.OfTable(ctx, tbl); err != nil {
		return nil, err
	}
	if s.manifests, err = scan.ManifestFiles(ctx, s.store, tbl.CurrentSnapshot()); err != nil {
		return nil, err
	}
	manifests, err := cache.Read(ctx, s.store, s.manifests)
	if err != nil {
		return nil, err
	}
	for _, manifest := range manifests {
		if manifest.File.ManifestContent() == iceberg.ManifestContentDeletes {
			s.deletes = append(s.deletes, manifest.Entries...)
		} else {
			s.data = append(s.data, manifest.Entries...)
		}
	}
	s.index = scan.OfFiles(ctx, s.store, s.meta, nil, s.deletes)
	return s, nil
}

// deletesOf leaves out the position delete files whose bounds show that they name other files.
func (s *state) deletesOf(entry iceberg.ManifestEntry) []iceberg.ManifestEntry {
	const pathField = 2147483546
	location := []byte(entry.DataFile().FilePath())
	return slices.DeleteFunc(s.index.Deletes(entry), func(d iceberg.ManifestEntry) bool {
		if byEquality(d) || scan.DeleteTarget(d.DataFile()) != "" {
			return false
		}
		lower, upper := d.DataFile().LowerBoundValues()[pathField], d.DataFile().UpperBoundValues()[pathField]
		return upper != nil && (bytes.Compare(location, lower) < 0 || bytes.Compare(location, upper) > 0)
	})
}

func byEquality(entry iceberg.ManifestEntry) bool {
	return entry.DataFile().ContentType() == iceberg.EntryContentEqDeletes
}

// group is some data files of one partition, to be rewritten together.
type group struct {
	files   []iceberg.ManifestEntry
	bytes   int64
	written []iceberg.DataFile
}

// plan is what a compaction of one state would do.
type plan struct {
	*state
	target    int64 // the size of a data file
	groups    []*group
	deletesGo []iceberg.ManifestEntry
	merge     []iceberg.ManifestFile
	notices   []string
}

func isSmall(size, target int64) bool { return size < target/4*3 }

// worthApplying is false for a single delete file that removes under a tenth of a data file's rows, which costs
// readers little.
func worthApplying(file iceberg.DataFile, deletes []iceberg.ManifestEntry) bool {
	if len(deletes) != 1 {
		return len(deletes) > 1
	}
	return scan.DeleteTarget(deletes[0].DataFile()) == "" || deletes[0].DataFile().Count()*10 >= file.Count()
}

// planCompaction packs the small files of each partition, and those with deletes, in the order that they were added.
func planCompaction(s *state, target int64, keep *dropped) *plan {
	p := &plan{state: s, target: target, merge: lake.SmallManifests(s.meta, s.manifests)}
	partitions, deleted, held := map[string][]iceberg.ManifestEntry{}, map[iceberg.ManifestEntry]bool{}, map[string]int{}
	obstacles := newObstacles(s.meta, keep)
	for _, entry := range s.data {
		file, deletes := entry.DataFile(), s.deletesOf(entry)
		if deleted[entry] = worthApplying(file, deletes); !deleted[entry] && !isSmall(file.FileSizeBytes(), target) {
			continue
		}
		if why := obstacles.to(file, deletes); why != "" {
			held[why]++
			continue
		}
		key := scan.PartitionKey(file)
		partitions[key] = append(partitions[key], entry)
	}
	rewritten := map[iceberg.ManifestEntry]bool{}
	for _, key := range slices.Sorted(maps.Keys(partitions)) {
		for _, g := range pack(partitions[key], target) {
			if len(g.files) >= minSmallFiles || len(g.files) > 1 && !isSmall(g.bytes, target) ||
				slices.ContainsFunc(g.files, func(e iceberg.ManifestEntry) bool { return deleted[e] }) {
				p.groups = append(p.groups, g)
				for _, entry := range g.files {
					rewritten[entry] = true
				}
			}
		}
	}
	staying := slices.DeleteFunc(slices.Clone(s.data), func(e iceberg.ManifestEntry) bool { return rewritten[e] })
	p.deletesGo = scan.UnusedDeletes(s.meta, staying, s.deletes)
	for _, why := range slices.Sorted(maps.Keys(held)) {
		p.notices = append(p.notices, fmt.Sprintf("compaction leaves out %d of the files, because %s", held[why], why))
	}
	return p
}

func pack(files []iceberg.ManifestEntry, target int64) (groups []*group) {
	slices.SortStableFunc(files, func(a, b iceberg.ManifestEntry) int { return cmp.Compare(a.SequenceNum(), b.SequenceNum()) })
	var g *group
	for _, entry := range files {
		size := entry.DataFile().FileSizeBytes()
		if g == nil || g.bytes+size > target {
			g = &group{}
			groups = append(groups, g)
		}
		g.files, g.bytes = append(g.files, entry), g.bytes+size
	}
	return groups
}

func (p *plan) isEmpty() bool { return len(p.groups)+len(p.deletesGo)+len(p.merge) == 0 }

// obstacles say why a file cannot be rewritten.
type obstacles struct {
	toAll  string
	bySpec map[int32]string
	keep   *dropped
}

func newObstacles(meta table.Metadata, keep *dropped) obstacles {
	o := obstacles{bySpec: map[int32]string{}, keep: keep}
	schema := meta.CurrentSchema()
	fields, _ := iceberg.IndexByID(schema) // the table was loaded, so its schema is valid
	for _, id := range slices.Sorted(maps.Keys(fields)) {
		switch fields[id].Type.(type) {
		case iceberg.VariantType, iceberg.GeometryType, iceberg.GeographyType, iceberg.UnknownType:
			o.toAll = fmt.Sprintf("Firn cannot write the %s column %s", fields[id].Type, fields[id].Name)
		}
	}
	for _, spec := range meta.PartitionSpecs() {
		if err := lake.CheckWritable(spec, schema); err != nil {
			o.bySpec[int32(spec.ID())] = err.Error()
		}
	}
	return o
}

func (o obstacles) to(file iceberg.DataFile, deletes []iceberg.ManifestEntry) string {
	if why := cmp.Or(o.toAll, o.bySpec[file.SpecID()], unreadable(file)); why != "" {
		return why
	}
	for _, entry := range deletes {
		if why := unreadable(entry.DataFile()); why != "" {
			return why
		}
	}
	if o.keep.needs(file) {
		return fmt.Sprintf("a migration's rollback needs them to bring back what was dropped (%s); --discard-dropped gives that up", o.keep)
	}
	return ""
}

func unreadable(file iceberg.DataFile) string {
	switch format := file.FileFormat(); {
	case len(file.KeyMetadata()) > 0:
		return "Firn cannot read encrypted files"
	case format != iceberg.ParquetFile && format != iceberg.PuffinFile:
		return fmt.Sprintf("Firn cannot read %s files", format)
	}
	return ""
}
