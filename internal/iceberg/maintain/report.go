package maintain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/dustin/go-humanize"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
)

// Files is a number of files, and their size in all.
type Files struct {
	Count int   `json:"count"`
	Bytes int64 `json:"bytes"`
}

func (f *Files) add(size int64) { f.Count, f.Bytes = f.Count+1, f.Bytes+size }

// Report is the health of a table, and what maintenance would do to it, or did.
type Report struct {
	Table string `json:"table"`
	// Applied is false if the report only says what would be done.
	Applied    bool       `json:"applied"`
	Health     Health     `json:"health"`
	Expiry     Expiry     `json:"expiry"`
	Orphans    Files      `json:"orphans"`
	Compaction Compaction `json:"compaction"`
	// Notices say what is left alone, and why.
	Notices []string `json:"notices"`
	// Error is set if the maintenance stopped early.
	Error string `json:"error,omitempty"`
}

// Health describes a table as it was found. Its files are those of the current snapshot.
type Health struct {
	DataFiles Files `json:"data_files"`
	// SmallFiles are the data files under three quarters of the target size.
	SmallFiles  Files `json:"small_files"`
	DeleteFiles Files `json:"delete_files"`
	Manifests   Files `json:"manifests"`
	Snapshots   int   `json:"snapshots"`
}

// Expiry counts the snapshots that are past their retention, and the files that only they need.
type Expiry struct {
	Snapshots int `json:"snapshots"`
	// Refs lists the tags and branches that are past their retention.
	Refs  []string `json:"refs"`
	Files Files    `json:"files"`
}

// Compaction counts the files that are replaced. They stay on disk until their snapshots expire.
type Compaction struct {
	DataFiles   Files `json:"data_files"`
	DeleteFiles int   `json:"delete_files"`
	Manifests   int   `json:"manifests"`
	// Written are the new data files. Until they are written, they are an estimate.
	Written Files `json:"written"`
}

// Due reports whether there is, or was, anything to do.
func (r *Report) Due() bool {
	return r.Expiry.Snapshots+len(r.Expiry.Refs)+r.Expiry.Files.Count+r.Orphans.Count > 0 || r.Compaction != Compaction{}
}

func (p *plan) estimate() Compaction {
	c := Compaction{DeleteFiles: len(p.deletesGo), Manifests: len(p.merge)}
	for _, g := range p.groups {
		c.DataFiles.Count, c.DataFiles.Bytes = c.DataFiles.Count+len(g.files), c.DataFiles.Bytes+g.bytes
		c.Written.add(g.bytes)
	}
	return c
}

// note adds one commit.
func (c *Compaction) note(groups []*group, snapshot *table.Snapshot, manifests int) {
	for _, g := range groups {
		c.DataFiles.Count, c.DataFiles.Bytes = c.DataFiles.Count+len(g.files), c.DataFiles.Bytes+g.bytes
		for _, file := range g.written {
			c.Written.add(file.FileSizeBytes())
		}
	}
	deletes, _ := lake.SummaryCount(snapshot, "removed-delete-files")
	c.DeleteFiles, c.Manifests = c.DeleteFiles+int(deletes), c.Manifests+manifests
}

func (h *Health) count(file iceberg.DataFile, target int64) {
	size := file.FileSizeBytes()
	if file.ContentType() != iceberg.EntryContentData {
		h.DeleteFiles.add(*cmp.Or(file.ContentSizeInBytes(), &size)) // vectors share their files
	} else if h.DataFiles.add(size); isSmall(size, target) {
		h.SmallFiles.add(size)
	}
}

// sortOrderNotices warns of what maintenance cannot mend, since no catalog can remove a sort order.
func sortOrderNotices(meta table.Metadata) (notices []string) {
	for _, order := range meta.SortOrders() {
		for _, field := range order.Fields() {
			if _, ok := meta.CurrentSchema().FindFieldByID(field.SourceID()); !ok {
				return []string{fmt.Sprintf("the earlier sort order %d names a dropped column, which makes writes with Iceberg Java 1.11.0 fail; use another release of it", order.OrderID())}
			}
		}
	}
	return nil
}

// examine fills in the table's health, and reports whether the list of its files fits in memory.
func (j *job) examine(ctx context.Context, tbl *table.Table) (fits bool, err error) {
	store, err := storage.OfTable(ctx, tbl)
	if err != nil {
		return false, err
	}
	manifests, err := scan.ManifestFiles(ctx, store, tbl.CurrentSnapshot())
	if err != nil {
		return false, err
	}
	health, files := Health{Snapshots: len(tbl.Metadata().Snapshots())}, int64(0)
	for _, manifest := range manifests {
		health.Manifests.add(manifest.Length())
		files += int64(max(manifest.AddedDataFiles(), 0) + max(manifest.ExistingDataFiles(), 0))
	}
	const entryBytes, columnBytes = 1500, 300 // in memory; as much again is left for rows
	needed := 2 * files * (entryBytes + columnBytes*int64(min(tbl.Schema().HighestFieldID(), 200)))
	cache := j.manifests
	if fits = needed <= cmp.Or(j.Memory, 1e9); !fits {
		if cache = nil; j.does(Compact) {
			j.notice(fmt.Sprintf("compacting a table of %d files needs --memory %s", files, strings.ReplaceAll(humanize.Bytes(uint64(needed+needed/10)), " ", "")))
		}
	}
	atOnce := max(len(manifests), 1)
	if !fits {
		atOnce = 2
	}
	for batch := range slices.Chunk(manifests, atOnce) {
		read, err := cache.Read(ctx, store, batch)
		if err != nil {
			return false, err
		}
		for _, manifest := range read {
			for _, entry := range manifest.Entries {
				health.count(entry.DataFile(), j.target)
			}
		}
	}
	j.report.Health = health
	return fits, nil
}
