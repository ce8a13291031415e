package migrate

import (
	"context"
	"fmt"
)

// selector picks the files that a command works on.
type selector func(*versionStates, []*migrationFile) ([]*migrationFile, error)

// selection holds the files that a command works on, the history that was used to choose them, and the lease.
type selection struct {
	history *migrationLog
	states  *versionStates
	files   []*migrationFile
	lease   *lease // nil if there is nothing to write
}

// begin selects files. If there are any, and it may write, it takes the lease, selects again, and
// records what a crashed run committed. The caller must call end.
func (r *Runner) begin(ctx context.Context, write bool, pick selector) (t *selection, err error) {
	all, err := discover(r.fsys, r.namespace)
	if err != nil {
		return nil, err
	}
	t = &selection{history: r.history()}
	look := func() (err error) {
		if t.states, err = t.history.readStates(ctx); err == nil {
			t.files, err = pick(t.states, all)
		}
		return err
	}
	if err := t.history.load(ctx); err != nil {
		return nil, err
	}
	if err := look(); err != nil || !write || len(t.files) == 0 && !t.states.unrecorded() {
		return t, err
	}
	if t.lease, err = acquire(ctx, t.history, func(who string) { r.onNotice("waiting for the run of " + who) }); err != nil {
		return nil, err
	}
	if err = look(); err == nil && t.states.unrecorded() {
		in := t.states.intent
		r.onNotice(fmt.Sprintf("an earlier run committed the %s of %s and stopped; recording it now", in.Direction, in.Row.Version))
		err = t.finish(ctx, in.Row)
	}
	if err != nil {
		t.end(ctx)
	}
	return t, err
}

func (t *selection) end(ctx context.Context) {
	if t.lease != nil {
		t.lease.release(ctx)
	}
}

// finish writes the history rows, and removes the intent.
func (t *selection) finish(ctx context.Context, rows ...row) error {
	t.states.intent = nil
	return t.lease.record(ctx, historyChange{rows: rows, remove: []string{intentProperty(t.history.namespace)}})
}
