package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/fault"
)

// outcome is what a reloaded table shows of a commit.
type outcome int

const (
	unseen outcome = iota // it may yet be made
	landed
	lostRace // another commit got in first, so it never will be
)

// sendCommit sends a commit and finds out what became of it. Only one that met an unavailable server is
// sent again, once a reload has not shown it. Its guards let at most one of the copies through.
func sendCommit(ctx context.Context, txns []*Txn, send func(context.Context) error) error {
	if err := errors.Join(ctx.Err(), fault.At("catalog", dotted(txns[0].ident))); err != nil {
		return err
	}
	var doubt error
	uncancelled := context.WithoutCancel(ctx) // an interrupt must not leave the outcome open
	for wait := 100 * time.Millisecond; ; wait *= 2 {
		err := send(uncancelled)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, ErrUnavailable) && wait < 5*time.Second && ctx.Err() == nil:
			doubt = err
			time.Sleep(wait)
			if reloadOutcome(uncancelled, txns) == unseen {
				continue
			}
			return resolve(uncancelled, txns, err)
		case errors.Is(err, ErrUnknownOutcome):
			return resolve(uncancelled, txns, err)
		case doubt != nil:
			return resolve(uncancelled, txns, doubt)
		}
		// A gateway that repeats a commit makes it conflict with itself, and some servers refuse
		// a transaction after making part of it.
		_, exact := txns[0].cat.(*pointerCatalog)
		if exact || !slices.ContainsFunc(txns, func(t *Txn) bool { return t.snapshot != nil }) {
			return err
		}
		switch seen := reloadOutcome(uncancelled, txns); {
		case seen == landed:
			return nil
		case seen == unseen && errors.Is(err, ErrConflict):
			keepFiles(txns)
		case seen == lostRace && !errors.Is(err, ErrConflict): // Java answers a used sequence number with 400
			return fmt.Errorf("%w: %w", ErrConflict, err)
		}
		return err
	}
}

func keepFiles(txns []*Txn) {
	for _, t := range txns {
		t.written, t.inDoubt = nil, true
	}
}

// InDoubt reports whether a commit that failed may have been made all the same, so that no file
// that it names may be deleted. That can hold after [ErrConflict] too: a commit whose answer was
// lost seems to have lost the race once others have built on it and pruned its snapshot.
func (t *Txn) InDoubt() bool { return t.inDoubt }

// resolve reloads until it sees what became of a commit, or gives up. It leaves the files alone.
func resolve(ctx context.Context, txns []*Txn, cause error) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	keepFiles(txns)
	for wait := 100 * time.Millisecond; ; wait *= 2 {
		switch reloadOutcome(ctx, txns) {
		case landed:
			return nil
		case lostRace:
			return fmt.Errorf("%s: %w", dotted(txns[0].ident), ErrConflict)
		}
		if wait > 2*time.Second || ctx.Err() != nil {
			return cause
		}
		time.Sleep(wait)
	}
}

// reloadOutcome reloads each table. Those that show the commit keep their files from then on.
func reloadOutcome(ctx context.Context, txns []*Txn) outcome {
	all := landed
	for _, t := range txns {
		one := unseen
		tbl, err := Load(ctx, t.cat, t.ident)
		if err == nil {
			one = t.outcomeIn(tbl)
		} else if t.dropped && errors.Is(err, catalog.ErrNoSuchTable) {
			one = landed
		}
		if one == landed {
			t.written = nil
			t.setCommitted(tbl)
		} else if all != lostRace {
			all = one
		}
	}
	return all
}

func (t *Txn) outcomeIn(tbl *table.Table) outcome {
	meta := tbl.Metadata()
	_, exact := t.cat.(*pointerCatalog)
	logged := func(location string) bool {
		return slices.ContainsFunc(slices.Collect(meta.PreviousFiles()), func(e table.MetadataLogEntry) bool { return e.MetadataFile == location })
	}
	switch {
	case t.dropped:
		return unseen
	case meta.TableUUID() != t.staged.TableUUID():
		return lostRace
	case t.isNew && t.snapshot == nil, exact && (tbl.MetadataLocation() == t.next.MetadataLocation() || logged(t.next.MetadataLocation())):
		return landed
	case exact && logged(t.base.MetadataLocation()):
		return lostRace
	case t.snapshot == nil:
		if !exact && t.showsIn(meta) {
			return landed
		}
		return unseen
	}
	parent := orZero(orZero(meta.CurrentSnapshot()).ParentSnapshotID)
	if meta.SnapshotByID(*t.snapshot) != nil || parent == *t.snapshot {
		return landed
	}
	failed := func(r table.Requirement) bool { return r.Validate(meta) != nil }
	// A snapshot on another branch breaks no requirement, but takes the sequence number.
	sequenceTaken := len(t.Base().Snapshots()) > 0 && meta.LastSequenceNumber() > t.Base().LastSequenceNumber()
	if !Limits(t.cat).NoHistory && (sequenceTaken || slices.ContainsFunc(t.requirements(), failed)) {
		return lostRace
	}
	return unseen
}

// ignoredIn reports whether the table with which a catalog answered a commit shows no sign of it.
func (t *Txn) ignoredIn(meta table.Metadata, location string) bool {
	if t.snapshot != nil && !t.Limits().NoHistory {
		return meta.SnapshotByID(*t.snapshot) == nil
	}
	return !t.isNew && location != "" && location == t.base.MetadataLocation() && !t.showsIn(meta)
}

// showsIn reports whether a table has each change of a commit that adds no snapshot.
func (t *Txn) showsIn(meta table.Metadata) bool {
	base, staged := t.base.Metadata(), t.staged
	refs := func(m table.Metadata) map[string]int64 {
		ids := map[string]int64{}
		for name, ref := range m.Refs() {
			ids[name] = ref.SnapshotID
		}
		return ids
	}
	notExpired := func(s table.Snapshot) bool {
		return staged.SnapshotByID(s.SnapshotID) == nil && meta.SnapshotByID(s.SnapshotID) != nil
	}
	return meta.CurrentSchema().Equals(staged.CurrentSchema()) && meta.DefaultPartitionSpec() == staged.DefaultPartitionSpec() &&
		meta.DefaultSortOrder() == staged.DefaultSortOrder() && meta.Version() >= staged.Version() &&
		!slices.ContainsFunc(base.Snapshots(), notExpired) &&
		changesShow(base.Properties(), staged.Properties(), meta.Properties()) && changesShow(refs(base), refs(staged), refs(meta))
}

// changesShow ignores the entries that were left alone, which servers and other writers may change.
func changesShow[M ~map[string]V, V comparable](before, after, now M) bool {
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after)) {
		was, had := before[key]
		want, wanted := after[key]
		if got, has := now[key]; (had != wanted || was != want) && (has != wanted || got != want) {
			return false
		}
	}
	return true
}

// setCommitted sets what the commit made of the table, where the catalog's answer did not say. A reloaded
// table will do only if main has not moved since: the next commit must conflict with that move.
func (t *Txn) setCommitted(reloaded *table.Table) {
	if t.next != nil || t.dropped {
		return
	}
	if reloaded != nil && orZero(reloaded.CurrentSnapshot()).SnapshotID != orZero(t.staged.CurrentSnapshot()).SnapshotID {
		reloaded = nil
	}
	t.next = cmp.Or(reloaded, Showing(t.base, t.staged, t.cat))
}
