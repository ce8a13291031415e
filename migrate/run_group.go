package migrate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/firn/firn/internal/iceberg/lake"
)

// trimEvery is how many migrations are staged on a collection between two trims of its transaction.
const trimEvery = 8

// errOwnCommit takes a migration out of its group. Steps that rewrite files or change the catalog's list of tables
// return it.
var errOwnCommit = errors.New("this migration needs a commit of its own")

// nextGroup picks the next migrations to commit together, given how many are done. Each commit writes a table's whole
// metadata, which grows with every version of a collection. Making the groups larger as the run goes on keeps the
// total cost linear.
func (r *run) nextGroup(scripts []*script, done int) []*script {
	if r.dry || r.direction != Upgrade || !lake.Atomic(r.cat) || r.states.intent != nil {
		return nil
	}
	group := scripts[done:min(done+done/2, len(scripts))]
	if at := slices.IndexFunc(group, func(s *script) bool { return s.globals.Has(Upgrade.post()) }); at >= 0 {
		return group[:at]
	}
	return group
}

// inOneCommit applies as many of the leading migrations as it can in one transaction. It returns no error: the
// migration that it stopped at then runs alone, and either succeeds or reports the error itself.
func (r *run) inOneCommit(ctx context.Context, scripts []*script) (results []Result) {
	if len(scripts) < 2 {
		return nil
	}
	var txns []*lake.Txn
	discard := func() {
		for _, txn := range txns {
			txn.Abort(ctx)
		}
		r.tables = nil
	}
	var rows []row
	var records []*undoRecord
	for i, s := range scripts {
		started, session := time.Now(), r.newSession(ctx, s.migrationFile)
		session.grouped = true
		if r.stage(s, session) != nil { // its tables may hold half of it, so those before it are staged anew
			discard()
			return r.inOneCommit(ctx, scripts[:i])
		}
		r.keep(session)
		for _, txn := range session.txns() {
			if !slices.Contains(txns, txn) {
				txns = append(txns, txn)
			}
		}
		session.result.Duration = time.Since(started)
		records = append(records, session.undo)
		rows, results = append(rows, r.row(session, started)), append(results, *session.result)
	}
	defer discard()
	if r.lease.commit(ctx, historyChange{rows: rows}, txns...) != nil {
		return nil
	}
	for _, record := range records {
		r.expected.note(record.Tables, true)
	}
	return results
}
