package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
)

var (
	// ErrConflict means that the table changed after it was read, and nothing was committed.
	ErrConflict = table.ErrCommitFailed
	// ErrUnknownOutcome means that the catalog gave no answer, and the commit may yet appear.
	// Its files must not be deleted.
	ErrUnknownOutcome = errors.New("the catalog did not say whether the commit was made; look at the table before trying again")
	// ErrUnavailable is the unknown outcome of a catalog that said it could not serve just now.
	ErrUnavailable = fmt.Errorf("%w", ErrUnknownOutcome)
)

// Commit applies staged changes to tables of one catalog: together where the catalog can, and
// otherwise one table at a time, in the order given. Afterwards each Txn is based on the committed
// table and can be used again. After a failure it cannot: begin anew.
func Commit(ctx context.Context, txns ...*Txn) error {
	txns = slices.DeleteFunc(slices.Clone(txns), func(t *Txn) bool { return !t.Changed() })
	if len(txns) > 1 {
		if err := commitTogether(ctx, txns); !errors.Is(err, errors.ErrUnsupported) {
			return finishCommit(ctx, txns, err)
		}
	}
	for i, t := range txns {
		if err := finishCommit(ctx, txns[i:i+1], t.commitAlone(ctx)); err != nil {
			return finishCommit(ctx, txns[i+1:], err)
		}
	}
	return nil
}

// finishCommit tidies up after a commit. A Txn that may have been committed no longer owns any file.
func finishCommit(ctx context.Context, txns []*Txn, err error) error {
	ctx = context.WithoutCancel(ctx)
	for _, t := range txns {
		if err != nil {
			t.Abort(ctx)
		}
		t.written = nil
		t.release()
		if err == nil && !t.dropped {
			if t.branch != nil {
				t.branch.base = t.branch.staged
			}
			deleteOldMetadata(ctx, t)
			t.base, t.staged = t.next, t.next.Metadata()
			t.updates, t.refs, t.snapshot, t.next, t.isNew, t.inDoubt = nil, nil, nil, nil, false, false
		}
	}
	return err
}

func commitTogether(ctx context.Context, txns []*Txn) error {
	cat := txns[0].cat
	if Limits(cat).NoTransactions {
		return errors.ErrUnsupported
	}
	if pointers, ok := cat.(*pointerCatalog); ok {
		return pointers.commit(ctx, txns)
	}
	server, ok := cat.(catalog.TransactionalCatalog)
	if !ok || slices.ContainsFunc(txns, func(t *Txn) bool { return t.isNew || t.dropped }) {
		return errors.ErrUnsupported
	}
	var commits []table.TableCommit
	for _, t := range txns {
		commits = append(commits, table.TableCommit{Identifier: t.ident, Requirements: t.requirements(), Updates: t.updates})
	}
	return sendCommit(ctx, txns, func(ctx context.Context) error {
		if err := server.CommitTransaction(ctx, commits); err != nil {
			return err
		}
		for _, t := range txns {
			reloaded, _ := cat.LoadTable(ctx, t.ident)
			t.setCommitted(reloaded)
		}
		return nil
	})
}

func (t *Txn) commitAlone(ctx context.Context) error {
	if pointers, ok := t.cat.(*pointerCatalog); ok {
		return pointers.commit(ctx, []*Txn{t})
	}
	if err := t.place(ctx); err != nil {
		return err
	}
	requirements, updates := t.requirements(), t.updates
	if t.isNew {
		requirements, updates = []table.Requirement{table.AssertCreate()}, append(creationUpdates(t.base.Metadata()), updates...)
	} else if !t.Changed() { // placing it was all there was to do
		t.next = t.base
		return nil
	}
	return sendCommit(ctx, []*Txn{t}, func(ctx context.Context) error {
		if t.dropped {
			return t.classify(t.cat.DropTable(ctx, t.ident))
		}
		meta, location, err := t.cat.CommitTable(ctx, t.ident, requirements, updates)
		if err != nil {
			return t.classify(err)
		}
		if t.ignoredIn(meta, location) {
			return fmt.Errorf("table %s: %w: it answered with a table that lacks the change", dotted(t.ident), ErrUnknownOutcome)
		}
		t.next = table.New(t.ident, meta, location, t.base.FS, t.cat)
		return nil
	})
}

// classify takes an unexplained error from a catalog that the caller built for an unknown outcome.
// Errors from the catalogs of this package already say which they are.
func (t *Txn) classify(err error) error {
	_, ours := t.cat.(limited)
	switch {
	case err == nil:
		return nil
	case ours, errors.Is(err, ErrConflict):
		return fmt.Errorf("table %s: %w", dotted(t.ident), err)
	case strings.Contains(strings.ToLower(err.Error()), "requirement failed"): // iceberg-go has no sentinel for it
		return fmt.Errorf("%w: %w", ErrConflict, err)
	}
	return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
}

// requirements guard everything that a staged change may have been computed from.
func (t *Txn) requirements() []table.Requirement {
	base := t.base.Metadata()
	requirements := []table.Requirement{
		table.AssertTableUUID(base.TableUUID()),
		table.AssertCurrentSchemaID(base.CurrentSchema().ID),
		table.AssertLastAssignedFieldID(base.LastColumnID()),
		table.AssertDefaultSpecID(base.DefaultPartitionSpec()),
		table.AssertDefaultSortOrderID(base.DefaultSortOrder()),
	}
	if last := base.LastPartitionSpecID(); last != nil {
		requirements = append(requirements, table.AssertLastAssignedPartitionID(*last))
	}
	refs := maps.Collect(base.Refs())
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(t.refs, table.MainBranch)))) {
		var at *int64
		if ref, ok := refs[name]; ok {
			at = &ref.SnapshotID
		}
		requirements = append(requirements, table.AssertRefSnapshotID(name, at))
	}
	return requirements
}

// Overtaken turns a missing file into a conflict if the table has moved on since it was read:
// an expiry may then have deleted the file.
func Overtaken(ctx context.Context, cat catalog.Catalog, read *table.Table, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		if now, loadErr := Load(ctx, cat, read.Identifier()); loadErr == nil && now.MetadataLocation() != read.MetadataLocation() {
			return fmt.Errorf("%w: %w", ErrConflict, err)
		}
	}
	return err
}

// Retry runs attempt again, after a short random wait, for as long as it fails with
// [ErrConflict], up to 200 times. Each attempt must load the table anew.
func Retry(ctx context.Context, attempt func() error) error {
	const attempts, longestWait = 200, time.Second
	for n, wait := 1, 4*time.Millisecond; ; n, wait = n+1, min(wait*3/2, longestWait) {
		err := attempt()
		if !errors.Is(err, ErrConflict) {
			return err
		}
		if n == attempts {
			return fmt.Errorf("other writers got in first %d times in a row; try again when they are done: %w", n, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rand.N(wait)):
		}
	}
}
