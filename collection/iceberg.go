package collection

import (
	"context"
	"iter"

	"github.com/apache/iceberg-go/catalog"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/ingest"
)

// Iceberg is the [Backend] that keeps each collection in an Iceberg table.
type Iceberg struct {
	tables *history.Tables
	writer *ingest.Writer
	opts   Options
	owns   bool // whether Close closes the catalog
}

// NewIceberg builds a backend round any catalog, which stays the caller's to close.
func NewIceberg(cat catalog.Catalog, opts Options) *Iceberg {
	tables := &history.Tables{Catalog: cat, Copies: opts.StoreProperties}
	return &Iceberg{tables: tables, writer: ingest.NewWriter(tables, opts), opts: opts}
}

// Name is "iceberg".
func (b *Iceberg) Name() string { return "iceberg" }

// Catalog returns the catalog that holds the tables.
func (b *Iceberg) Catalog() catalog.Catalog { return b.tables.Catalog }

// Close closes the catalog if [Get] opened it.
func (b *Iceberg) Close() error {
	if b.owns {
		return lake.Close(b.tables.Catalog)
	}
	return nil
}

// Collections lists the tables of the namespace that have a version.
func (b *Iceberg) Collections(ctx context.Context) ([]string, error) {
	return b.tables.Collections(ctx)
}

// CheckDistinct refuses collections of which two would share a table.
func (b *Iceberg) CheckDistinct(ids []string) error { return b.tables.CheckDistinct(ids) }

// Versions loads the table once, and reads nothing else.
func (b *Iceberg) Versions(ctx context.Context, id string) ([]Version, error) {
	return b.tables.Versions(ctx, id)
}

// Open also takes the name of a branch, and a snapshot id, which tells apart the repeated numbers of Portolan's tables.
func (b *Iceberg) Open(ctx context.Context, id, version string) (*View, error) {
	return viewOrError(b.tables.Open(ctx, id, version))
}

// Publish reads every file to its end before it writes anything, and recomputes the version from
// the table's new state whenever another writer gets in first.
func (b *Iceberg) Publish(ctx context.Context, id string, p Publication) (*Published, error) {
	return publishedOrError(b.writer.Publish(ctx, id, p))
}

// Rollback restores the version's schema, partitioning and sort order in the same commit.
func (b *Iceberg) Rollback(ctx context.Context, id, version string, opts RollbackOptions) (*Version, error) {
	return b.tables.Rollback(ctx, id, version, opts)
}

// Prune also clears the files of runs that died before their commit. If it is interrupted,
// running it again finishes the job.
func (b *Iceberg) Prune(ctx context.Context, id string, opts PruneOptions) (*Pruned, error) {
	return b.tables.Prune(ctx, id, opts)
}

// Verify checks that every file of every kept version is there and has its recorded size. With
// deep it also reads them all.
func (b *Iceberg) Verify(ctx context.Context, id string, deep bool) ([]Problem, error) {
	return b.tables.Verify(ctx, id, deep)
}

// Repair writes again what is lost of the table's _firn folder: the records of versions from the
// table, and the copies of assets without rows from any of the local files that has their checksum.
func (b *Iceberg) Repair(ctx context.Context, id string, localFiles iter.Seq[string]) (*Repaired, error) {
	return b.tables.Repair(ctx, id, localFiles)
}

// Plan looks at the files of a publication, which may be on an object store, and at its renames
// and contract. It changes nothing, except that it creates a new collection's table, empty.
func (b *Iceberg) Plan(ctx context.Context, id string, p Publication) (*Plan, error) {
	return b.writer.Plan(ctx, id, p)
}

// Stage turns the plan's files with these keys, or all of them, into data files. It commits
// nothing, so it can be repeated: prune clears what no commit takes within a day.
func (b *Iceberg) Stage(ctx context.Context, plan *Plan, keys []string, progress func(stage string, done, total int64)) (*Stage, error) {
	return b.writer.Stage(ctx, plan, keys, progress)
}

// Commit makes one version of a plan's stages, or none if a file is not staged or the plan no
// longer fits. The publication gives all but the files and renames, which are the plan's.
func (b *Iceberg) Commit(ctx context.Context, plan *Plan, stages []*Stage, p Publication) (*Published, error) {
	return publishedOrError(b.writer.Commit(ctx, plan, stages, p))
}
