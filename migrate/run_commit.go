package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/firn/firn/internal/iceberg/lake"
)

var errUnrecorded = errors.New("history was not written")

func (r *run) commit(ctx context.Context, session *session, started time.Time) error {
	defer session.abort()
	done, key := r.row(session, started), intentProperty(r.namespace)
	commits := session.plannedCommits()
	if lake.Atomic(r.cat) || len(commits) == 0 {
		r.states.intent = nil
		txns := session.atomicTxns()
		err := r.lease.commit(ctx, historyChange{rows: []row{done}, remove: []string{key}}, txns...)
		if err == nil || slices.ContainsFunc(txns, (*lake.Txn).InDoubt) {
			session.keepRewrites()
		}
		return err
	}
	// Announcing the commits also proves that the lease is still held.
	announced, err := json.Marshal(intent{Mark: session.mark, Direction: r.direction, Row: done, Commits: commits})
	if err != nil {
		return err
	}
	if err := r.lease.record(ctx, historyChange{set: map[string]string{key: string(announced)}}); err != nil {
		return err
	}
	if err := session.commitTables(); err != nil {
		return err
	}
	done.Undo = session.undo.String()
	if err := r.finish(context.WithoutCancel(ctx), done); err != nil {
		return fmt.Errorf("%w: the tables are changed, and the next run will record that: %w", errUnrecorded, err)
	}
	return nil
}

func (s *session) keepRewrites() {
	for _, file := range s.rewritten {
		file.sent = true
	}
}

// atomicTxns returns the transactions for a catalog that commits them all at once, renames included.
func (s *session) atomicTxns() []*lake.Txn {
	txns := s.txns()
	for _, t := range s.tables {
		if t.renamed() {
			txns = append(txns, t.txn.MoveTo(t.identifier()))
		}
	}
	return txns
}

// commitTables commits the tables without the history row. If that takes several requests, a table is renamed only
// after its changes and its marker are committed, so that the next run can tell how far this one got.
func (s *session) commitTables() error {
	s.keepRewrites()
	if lake.Atomic(s.cat) {
		return lake.Commit(s.ctx, s.atomicTxns()...)
	}
	for _, t := range s.tables {
		if t.restored {
			if err := t.txn.Register(s.ctx); err != nil {
				return err
			}
		}
	}
	if err := lake.Commit(s.ctx, s.txns()...); err != nil {
		return err
	}
	for _, t := range s.tables {
		if t.changed && t.exists() && !t.committed { // only now are the ids of a new table known
			s.undo.Tables[t.name].Left = t.ids()
		}
		if t.renamed() {
			if err := t.txn.Rename(s.ctx, t.identifier()); err != nil {
				return fmt.Errorf("%w: the next run finds out whether the table was renamed, and finishes: %w", errUnrecorded, err)
			}
		}
	}
	return nil
}

// plannedCommits lists the commits to announce, including those of an earlier attempt that this one resumes.
func (s *session) plannedCommits() []plannedCommit {
	var commits []plannedCommit
	for _, t := range s.tables {
		switch {
		case t.renamed():
			commits = append(commits, plannedCommit{Table: t.record.RenamedFrom, MovesTo: t.name}, plannedCommit{Table: t.name})
		case t.txn == nil || !t.txn.Changed():
		case t.exists():
			commits = append(commits, plannedCommit{Table: t.name})
		default:
			commits = append(commits, plannedCommit{Table: t.name, Drops: t.uuid()})
		}
	}
	if s.resumed != nil && len(commits) > 0 {
		made := slices.DeleteFunc(slices.Clone(s.resumed.Commits), func(c plannedCommit) bool {
			return !slices.Contains(s.resumed.made, c.Table) || slices.Contains(commits, c)
		})
		commits = append(made, commits...)
	}
	return commits
}
