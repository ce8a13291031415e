// Package maintain keeps any Iceberg table healthy: it expires snapshots, deletes the files that nothing
// needs, and compacts small files, deletes and manifests. It is also the one place that knows which
// files a table needs.
package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
)

// Task is one kind of maintenance.
type Task string

// The kinds of maintenance, in the order that they are done.
const (
	Expire  Task = "expire"
	Orphans Task = "orphans"
	Compact Task = "compact"
)

// DefaultOrphanAge is Spark's.
const DefaultOrphanAge = 72 * time.Hour

// ErrOptions means that the [Options] are not valid.
var ErrOptions = errors.New("invalid options")

// Options adjust maintenance. The zero value reports on all of it, and changes nothing.
type Options struct {
	// Apply does the work.
	Apply bool
	// Only limits the work to some tasks.
	Only []Task
	// OrphanAge is how old a file that no snapshot names must be to be deleted: by default three
	// days, and at least one. It must be longer than any writer takes to commit.
	OrphanAge time.Duration
	// DiscardDropped gives up the values of dropped columns, which a migration's rollback would bring back.
	DiscardDropped bool
	// Memory is the budget in bytes, by default 1 GB. A table whose list of files does not fit it is not compacted.
	Memory int64
	// Progress, if set, is called with the number of bytes that a compaction has done.
	Progress func(label string, done, total int64)
}

// Check fails with [ErrOptions].
func (o Options) Check() error {
	for _, task := range o.Only {
		if task != Expire && task != Orphans && task != Compact {
			return fmt.Errorf("%w: there is no task %q; choose from %s, %s and %s", ErrOptions, task, Expire, Orphans, Compact)
		}
	}
	if o.OrphanAge != 0 && o.OrphanAge < LeastOrphanAge {
		return fmt.Errorf("%w: an orphan must be at least 24h old, since a younger file may be a running writer's", ErrOptions)
	}
	return nil
}

func (o Options) does(task Task) bool { return len(o.Only) == 0 || slices.Contains(o.Only, task) }

// Run reports on each table in turn and, with Apply, maintains it. It carries on past a table that fails,
// whose report then says what was done before that, and returns the errors joined.
func Run(ctx context.Context, cat catalog.Catalog, tables []table.Identifier, opts Options) (reports []*Report, err error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	folders := sync.OnceValues(func() (folders, error) { return readFolders(ctx, cat) })
	for _, ident := range tables {
		j := &job{Options: opts, cat: cat, ident: ident, folders: folders, manifests: lake.ManifestCache{}}
		j.report = &Report{Table: strings.Join(ident, "."), Applied: opts.Apply, Expiry: Expiry{Refs: []string{}}, Notices: []string{}}
		if failure := j.run(ctx); failure != nil {
			j.report.Error = failure.Error()
			err = errors.Join(err, fmt.Errorf("table %s: %w", j.report.Table, failure))
		}
		if reports = append(reports, j.report); ctx.Err() != nil {
			break
		}
	}
	return reports, err
}

// job is the maintenance of one table.
type job struct {
	Options
	cat       catalog.Catalog
	ident     table.Identifier
	folders   func() (folders, error)
	manifests lake.ManifestCache
	target    int64
	report    *Report
}

func (j *job) notice(notices ...string) {
	for _, notice := range notices {
		if !slices.Contains(j.report.Notices, notice) {
			j.report.Notices = append(j.report.Notices, notice)
		}
	}
}

// withTable runs work on the table, and on a fresh one after each conflict.
func (j *job) withTable(ctx context.Context, work func(*table.Table) error) error {
	return lake.Retry(ctx, func() error {
		tbl, err := lake.Load(ctx, j.cat, j.ident)
		if err != nil {
			return err
		}
		return lake.Overtaken(ctx, j.cat, tbl, work(tbl))
	})
}

// run expires snapshots before it compacts, so that this run does not delete files that readers are still using.
func (j *job) run(ctx context.Context) error {
	var managed string
	var fits bool
	err := j.withTable(ctx, func(tbl *table.Table) (err error) {
		if j.target, err = positive(tbl.Metadata(), table.WriteTargetFileSizeBytesKey, table.WriteTargetFileSizeBytesDefault); err != nil {
			return err
		}
		j.notice(sortOrderNotices(tbl.Metadata())...)
		managed = whoManages(tbl)
		fits, err = j.examine(ctx, tbl)
		return err
	})
	if err != nil {
		return err
	}
	if managed != "" {
		j.notice(managed)
		if !j.does(Orphans) {
			return nil
		}
		j.Only = []Task{Orphans}
	}
	if j.does(Expire) || j.does(Orphans) {
		if err := j.clean(ctx); err != nil {
			return err
		}
	}
	if !j.does(Compact) || !fits {
		return nil
	}
	return j.compactAll(ctx)
}

// whoManages returns the reason that this package must leave a table's snapshots and files alone, if there is one.
func whoManages(tbl *table.Table) string {
	isVersion := func(s table.Snapshot) bool {
		return s.Summary != nil && s.Summary.Properties[properties.VersionKey]+s.Summary.Properties[properties.BranchVersionKey] != ""
	}
	_, isHistory := tbl.Schema().FindFieldByName("applied_at")
	switch {
	case slices.ContainsFunc(tbl.Metadata().Snapshots(), isVersion):
		return "this is a collection, so only orphans are removed: 'firn add' compacts it, and 'firn version prune' deletes versions"
	case isHistory && catalog.TableNameFromIdent(tbl.Identifier()) == "migration_history":
		return "this is the history of migrations, so only orphans are removed: migrations compact and expire it as they run"
	}
	return ""
}

func (j *job) dropped(meta table.Metadata) *dropped {
	if j.DiscardDropped {
		return &dropped{}
	}
	return new(findDropped(meta))
}

// clean commits the expiry before it looks at any file, so that it rarely conflicts with the writers of a busy table.
// If it crashes after that, a later run removes the freed files as orphans.
func (j *job) clean(ctx context.Context) error {
	var before *table.Table
	var after table.Metadata
	err := j.withTable(ctx, func(tbl *table.Table) error {
		txn := lake.On(j.cat, tbl)
		e, err := j.planExpiry(tbl.Metadata())
		if err == nil {
			err = e.stage(txn)
		}
		if before, after = tbl, txn.Metadata(); err == nil && j.Apply {
			err = lake.Commit(ctx, txn)
		}
		if err == nil {
			j.report.Expiry.Snapshots, j.report.Expiry.Refs = len(e.snapshots), append([]string{}, e.refs...)
		}
		return err
	})
	if err != nil {
		return err
	}
	var opts SweepOptions
	if j.does(Orphans) {
		opts.OrphanAge = cmp.Or(j.OrphanAge, DefaultOrphanAge)
	}
	sweep, err := PlanSweep(ctx, j.cat, before, after, opts)
	if err != nil {
		return err
	}
	if j.notice(sweep.Notices...); sweep.Expired().Count+sweep.Orphans().Count == 0 {
		return nil
	}
	folders, err := j.folders()
	if err != nil {
		return fmt.Errorf("look for tables that share its folder: %w", err)
	}
	if other := folders.sharing(before); other != "" {
		j.notice("no file is deleted, because table " + other + " uses this folder too")
		return nil
	}
	if j.Apply {
		if err := sweep.Delete(ctx, j.cat); err != nil {
			return err
		}
	}
	j.report.Expiry.Files, j.report.Orphans = sweep.Expired(), sweep.Orphans()
	return nil
}

func (j *job) planExpiry(meta table.Metadata) (expiry, error) {
	switch {
	case !j.does(Expire), lake.Limits(j.cat).NoHistory:
		return expiry{}, nil
	case !gcEnabled(meta):
		j.notice("no snapshot expires, because the table has gc.enabled=false")
		return expiry{}, nil
	}
	return planExpiry(meta, time.Now(), j.dropped(meta).snapshots)
}

// compactAll compacts the table. If other writers change some files meanwhile, it plans again for those, a few times.
func (j *job) compactAll(ctx context.Context) error {
	const rounds = 3
	for range rounds {
		overtaken := 0
		var outrun error // the commit has had its retries, so the work is not done again
		err := j.withTable(ctx, func(tbl *table.Table) error {
			s, err := readState(ctx, tbl, j.manifests)
			if err != nil {
				return err
			}
			keep := j.dropped(s.meta)
			if err := keep.listFiles(ctx, s.store, s.meta); err != nil {
				return err
			}
			p := planCompaction(s, j.target, keep)
			if j.notice(p.notices...); !j.Apply {
				j.report.Compaction = p.estimate()
			} else if !p.isEmpty() {
				if overtaken, err = j.compact(ctx, p); errors.Is(err, lake.ErrConflict) {
					outrun, err = err, nil
				}
			}
			return err
		})
		if err = cmp.Or(err, outrun); err != nil || overtaken == 0 {
			return err
		}
	}
	j.notice("some files are not compacted, because other writers kept deleting from them or rewriting them; run this again")
	return nil
}
