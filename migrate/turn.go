package migrate

import (
	"context"
	"fmt"
)

// selector picks the files that a command works on.
type selector func(*standing, []*migrationFile) ([]*migrationFile, error)

// turn is a runner's view of history, and when it has something to write, its lease.
type turn struct {
	history  *migrationLog
	standing *standing
	files    []*migrationFile
	lease    *lease // nil if there is nothing to write
}

// begin selects files. If there are any, and it may write, it takes the lease, selects again, and
// records what a crashed run committed. The caller must call end.
func (r *Runner) begin(ctx context.Context, write bool, pick selector) (t *turn, err error) {
	all, err := discover(r.fsys, r.namespace)
	if err != nil {
		return nil, err
	}
	t = &turn{history: r.history()}
	look := func() (err error) {
		if t.standing, err = t.history.review(ctx); err == nil {
			t.files, err = pick(t.standing, all)
		}
		return err
	}
	if err := t.history.load(ctx); err != nil {
		return nil, err
	}
	if err := look(); err != nil || !write || len(t.files) == 0 && !t.standing.unrecorded() {
		return t, err
	}
	if t.lease, err = acquire(ctx, t.history, func(who string) { r.onNotice("waiting for the run of " + who) }); err != nil {
		return nil, err
	}
	if err = look(); err == nil && t.standing.unrecorded() {
		in := t.standing.intent
		r.onNotice(fmt.Sprintf("an earlier run committed the %s of %s and stopped; recording it now", in.Direction, in.Row.Version))
		err = t.finish(ctx, in.Row)
	}
	if err != nil {
		t.end(ctx)
	}
	return t, err
}

func (t *turn) end(ctx context.Context) {
	if t.lease != nil {
		t.lease.release(ctx)
	}
}

// finish records rows, and withdraws the intent.
func (t *turn) finish(ctx context.Context, rows ...row) error {
	t.standing.intent = nil
	return t.lease.record(ctx, historyChange{rows: rows, remove: []string{intentProperty(t.history.namespace)}})
}
