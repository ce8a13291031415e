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

// NewIceberg returns a backend on any catalog. The caller remains responsible for closing the catalog.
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

// CheckDistinct fails if two of the collections would share a table.
func (b *Iceberg) CheckDistinct(ids []string) error { return b.tables.CheckDistinct(ids) }

// Versions lists a collection's versions, oldest first. It reads only the table's metadata.
func (b *Iceberg) Versions(ctx context.Context, id string) ([]Version, error) {
	return b.tables.Versions(ctx, id)
}

// Open returns a version to read. Besides a number, it accepts a branch name or a snapshot id. The id is needed in tables
// written by Portolan, which may repeat a number.
func (b *Iceberg) Open(ctx context.Context, id, version string) (*View, error) {
	return viewOrError(b.tables.Open(ctx, id, version))
}

// Publish makes one version. It reads every file to its end before it writes anything. If another writer commits first, it
// computes the version again from the table's new state.
func (b *Iceberg) Publish(ctx context.Context, id string, p Publication) (*Published, error) {
	return publishedOrError(b.writer.Publish(ctx, id, p))
}

// Rollback makes a kept version the current one. The same commit restores its schema, partitioning and sort order.
func (b *Iceberg) Rollback(ctx context.Context, id, version string, opts RollbackOptions) (*Version, error) {
	return b.tables.Rollback(ctx, id, version, opts)
}

// Prune forgets old versions and deletes the files that only they used. It also deletes the files of writers that died
// before their commit. If it is interrupted, running it again finishes the job.
func (b *Iceberg) Prune(ctx context.Context, id string, opts PruneOptions) (*Pruned, error) {
	return b.tables.Prune(ctx, id, opts)
}

// Verify checks that every file of every kept version is there and has its recorded size. With
// deep it also reads them all.
func (b *Iceberg) Verify(ctx context.Context, id string, deep bool) ([]Problem, error) {
	return b.tables.Verify(ctx, id, deep)
}

// Repair rewrites the files that are missing from the table's _firn folder. It rebuilds version records from the table. It
// restores the stored copy of an asset from any local file that has the same checksum.
func (b *Iceberg) Repair(ctx context.Context, id string, localFiles iter.Seq[string]) (*Repaired, error) {
	return b.tables.Repair(ctx, id, localFiles)
}

// Plan chooses the columns and layout for a publication, from its files, renames and contract. The files may be on an object
// store. It changes nothing, except that it creates an empty table for a new collection.
func (b *Iceberg) Plan(ctx context.Context, id string, p Publication) (*Plan, error) {
	return b.writer.Plan(ctx, id, p)
}

// Stage writes data files for the plan's files that have these keys, or for all of them if keys is empty. It commits
// nothing, so it can be repeated. A prune deletes staged files that are still uncommitted after a day.
func (b *Iceberg) Stage(ctx context.Context, plan *Plan, keys []string, progress func(stage string, done, total int64)) (*Stage, error) {
	return b.writer.Stage(ctx, plan, keys, progress)
}

// Commit makes one version from a plan's stages. It fails if a file has not been staged, or if the plan no longer fits the
// table. The files and renames come from the plan, and everything else comes from p.
func (b *Iceberg) Commit(ctx context.Context, plan *Plan, stages []*Stage, p Publication) (*Published, error) {
	return publishedOrError(b.writer.Commit(ctx, plan, stages, p))
}
