package migrate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/firn/firn/internal/iceberg/lake"
)

// Migrate applies the pending migrations in order, up to a target of one to four digits. An empty target means all.
// It waits for any other runner to finish.
//
// It stops at the first migration that fails, which is recorded as failed and can be run again. It returns a result
// for each migration that it tried, even with an error.
func (r *Runner) Migrate(ctx context.Context, target string) ([]Result, error) {
	return r.upgrade(ctx, target, false)
}

// Plan is [Runner.Migrate] without the commits: each migration sees what the earlier ones would
// have done, and nothing is written.
func (r *Runner) Plan(ctx context.Context, target string) ([]Result, error) {
	return r.upgrade(ctx, target, true)
}

func (r *Runner) upgrade(ctx context.Context, target string, dry bool) ([]Result, error) {
	run := &run{Runner: r, direction: Upgrade, dry: dry}
	return run.runAll(ctx, func(s *versionStates, files []*migrationFile) ([]*migrationFile, error) {
		return s.toUpgrade(files, target)
	})
}

// RollbackOptions say how far [Runner.Rollback] goes. The zero value undoes one migration.
type RollbackOptions struct {
	// Steps is how many of the highest applied versions to undo.
	Steps int
	// Target, in place of Steps, is the version to go back to. "0" undoes all.
	Target string
	// AllowDataLoss permits dropping a table that holds rows, and restoring a column whose values are gone.
	AllowDataLoss bool
	// DryRun works out the steps, and writes nothing.
	DryRun bool
}

// Rollback undoes applied migrations, newest first. It stops at the first that fails, which stays applied.
func (r *Runner) Rollback(ctx context.Context, opts RollbackOptions) ([]Result, error) {
	if opts.Steps < 0 || opts.Steps > 0 && opts.Target != "" {
		return nil, fmt.Errorf("%w: give either a positive number of steps or a target", ErrUnknownTarget)
	}
	run := &run{Runner: r, direction: Downgrade, dry: opts.DryRun, allowDataLoss: opts.AllowDataLoss}
	return run.runAll(ctx, func(s *versionStates, files []*migrationFile) ([]*migrationFile, error) {
		return s.toDowngrade(files, opts)
	})
}

// run is one call of Migrate, Plan or Rollback.
type run struct {
	*Runner
	*selection
	direction          Direction
	dry, allowDataLoss bool
	// tables caches the last migration's tables, and in a dry run all staged tables, so that they are not loaded
	// again.
	tables map[string]*stagedTable
	// firstSchemas holds the id of the schema that the run found in each table. Another engine may be in the middle of a write under it.
	firstSchemas map[string]int
	expected     *expectations
	rewrites     rewrites
}

// start selects the run's files. If it may write, the caller must call end.
func (r *run) start(ctx context.Context, write bool, pick selector) (err error) {
	if r.selection, err = r.begin(ctx, write, pick); err == nil {
		r.firstSchemas, r.expected = map[string]int{}, r.expectations()
	}
	return err
}

// runAll runs the selected files, and then reports drift.
func (r *run) runAll(ctx context.Context, pick selector) ([]Result, error) {
	if err := r.start(ctx, !r.dry, pick); err != nil {
		return nil, err
	}
	results, err := r.inOrder(ctx)
	r.end(ctx)
	if r.onDrift == nil || results == nil || ctx.Err() != nil {
		return results, err
	}
	if !r.dry && err != nil {
		r.tables = nil
	}
	if drift, err := r.drift(ctx); err != nil { // the migrations stand all the same
		r.onNotice("could not look for drift: " + err.Error())
	} else {
		r.onDrift(drift)
	}
	return results, err
}

func (r *run) inOrder(ctx context.Context) (results []Result, err error) {
	scripts := make([]*script, len(r.files))
	for i, f := range r.files {
		if scripts[i], err = f.load(ctx); err != nil {
			return nil, err
		}
	}
	if err := r.checkDataLoss(ctx, scripts); err != nil {
		return nil, err
	}
	results = []Result{}
	for len(results) < len(scripts) {
		done := r.inOneCommit(ctx, r.nextGroup(scripts, len(results)))
		if len(done) == 0 {
			var result Result
			result, err = r.runOne(ctx, scripts[len(results)])
			result.Failed = err != nil
			done = []Result{result}
		}
		for _, result := range done {
			results = append(results, result)
			r.onResult(result)
		}
		if err != nil {
			return results, err
		}
	}
	return results, nil
}

// checkDataLoss refuses a rollback of several migrations before it starts. If it stopped midway instead, repeating
// the command with --allow-data-loss would roll back further than the user meant.
func (r *run) checkDataLoss(ctx context.Context, scripts []*script) error {
	if r.direction != Downgrade || r.dry || r.allowDataLoss || len(scripts) < 2 {
		return nil
	}
	preview := &run{Runner: r.Runner, selection: r.selection, direction: Downgrade, dry: true, firstSchemas: r.firstSchemas, expected: r.expectations()}
	for _, s := range scripts {
		if _, err := preview.runOne(ctx, s); errors.Is(err, ErrDataLoss) {
			return err
		} else if err != nil {
			break // the real run reports it, after undoing what it can
		}
	}
	return nil
}

// runOne runs one migration, and retries it whenever another writer changes one of its tables first.
func (r *run) runOne(ctx context.Context, s *script) (Result, error) {
	started := time.Now()
	var session *session
	attempt := func() (err error) {
		if session != nil {
			r.tables = nil
			if r.states.intent, err = r.lease.intent(ctx); err != nil {
				return err
			}
		}
		session = r.newSession(ctx, s.migrationFile)
		if err := r.stage(s, session); err != nil || r.dry {
			return err
		}
		return r.commit(ctx, session, started)
	}
	defer r.rewrites.discard(ctx)
	err := lake.Retry(ctx, func() error {
		// After a fill, a pause would only let the other writer add more files to rewrite.
		const atOnce = 20
		for n := 1; ; n++ {
			known := len(r.rewrites.files)
			if err := attempt(); !errors.Is(err, lake.ErrConflict) || len(r.rewrites.files) == known || n == atOnce {
				return err
			}
		}
	})
	result := session.result
	if err != nil {
		result.Versions = nil
		return *result, r.recordFailure(ctx, s.migrationFile, err, started)
	}
	r.keep(session)
	if _, ok := s.globals[r.direction.post()]; ok {
		if err := r.postHook(ctx, s, session); err != nil {
			outcome := "and changed nothing"
			if errors.Is(err, errHookCommit) {
				outcome = "and may have changed its tables"
			}
			session.warn("%s failed, %s: %v", r.direction.post(), outcome, err)
			if !r.dry {
				r.tables = nil
			}
		}
	}
	result.Duration = time.Since(started)
	return *result, nil
}

func (r *run) stage(s *script, session *session) error {
	if _, ok := s.globals[string(r.direction)]; !ok {
		return &FileError{Path: s.Path, Err: fmt.Errorf("there is no %s; add `def %[1]s(ctx):`", r.direction)}
	}
	return session.stage(s, r.direction.pre(), string(r.direction))
}

func (r *run) postHook(ctx context.Context, s *script, main *session) error {
	hook := r.newSession(ctx, s.migrationFile)
	hook.mark, hook.committed, hook.undo = main.mark, nil, &undoRecord{}
	hook.isHook = true
	err := hook.stage(s, r.direction.post())
	if err == nil && !r.dry {
		err = hook.commitTables()
		if err != nil && (!lake.Atomic(r.cat) || errors.Is(err, lake.ErrUnknownOutcome)) {
			err = fmt.Errorf("%w: %w", errHookCommit, err)
		}
	}
	main.result.Output = append(main.result.Output, hook.result.Output...)
	if err != nil {
		return err
	}
	main.result.Warnings = append(main.result.Warnings, hook.result.Warnings...)
	if len(hook.result.Versions) > 0 {
		versions := map[string]string{}
		maps.Copy(versions, main.result.Versions)
		maps.Copy(versions, hook.result.Versions)
		main.result.Versions = versions
	}
	r.keep(hook)
	for _, step := range hook.result.Steps {
		main.report(step)
	}
	if r.dry || len(hook.txns()) == 0 || len(hook.result.Steps) == 0 {
		return nil
	}
	// Write a second row, so that the hook's changes are not mistaken for drift.
	main.undo.merge(hook.undo)
	if err := r.lease.record(ctx, historyChange{rows: []row{r.row(main, time.Now())}}); err != nil {
		return fmt.Errorf("%w: %w", errHookCommit, err)
	}
	return nil
}

var errHookCommit = errors.New("it stopped while committing")

// keep caches this migration's tables for the next one.
func (r *run) keep(session *session) {
	if !session.uncommitted() || r.tables == nil {
		r.tables = map[string]*stagedTable{}
	}
	if !session.grouped {
		r.expected.note(session.undo.Tables, true)
	}
	for _, t := range session.tables {
		if session.uncommitted() || t.changed && !t.renamed() && !t.restored {
			r.tables[t.name] = t
		}
	}
}

func (r *run) row(session *session, started time.Time) row {
	status := Applied
	if r.direction == Downgrade {
		status = RolledBack
	}
	row := r.selection.history.newRow(session.file, status, string(r.direction))
	row.DurationMS, row.Undo = time.Since(started).Milliseconds(), session.undo.String()
	return row
}

// recordFailure records a failed upgrade in history. It records nothing if the upgrade may have been committed, if
// another runner has taken over, or if only drift stopped it.
func (r *run) recordFailure(ctx context.Context, f *migrationFile, err error, started time.Time) error {
	if !errors.As(err, new(*FileError)) {
		err = &FileError{Path: f.Path, Err: err}
	}
	if r.dry || r.direction == Downgrade || ctx.Err() != nil || len(r.states.reverted[f.Version]) > 0 ||
		errors.Is(err, ErrConcurrentRun) || errors.Is(err, ErrDrift) || errors.Is(err, lake.ErrUnknownOutcome) || errors.Is(err, errUnrecorded) {
		return err
	}
	failure := r.selection.history.newRow(f, Failed, string(Upgrade))
	failure.Error, failure.DurationMS = errorText(err), time.Since(started).Milliseconds()
	if recording := r.lease.record(ctx, historyChange{rows: []row{failure}}); recording != nil {
		return fmt.Errorf("%w (and the failure could not be recorded: %w)", err, recording)
	}
	return err
}

// newSession prepares an attempt. If an earlier attempt committed to only some tables, the new one resumes it.
func (r *run) newSession(ctx context.Context, f *migrationFile) *session {
	s := &session{
		run: r, ctx: ctx, file: f, undo: &undoRecord{},
		mark:   fmt.Sprintf("%s %s %s", f.Version, r.direction, rand.Text()[:12]),
		result: &Result{Version: f.Version, Description: f.Description, Path: f.Path, Direction: r.direction, Steps: []Step{}},
	}
	last := r.states.latest[f.Version]
	if r.direction == Downgrade {
		s.upgrade = last.undo()
	} else if reverted := r.states.reverted[f.Version]; len(reverted) > 0 {
		s.resume(last, last.undo().tablesExcept(reverted))
	}
	if in := r.states.intent; in != nil && in.Row.Version == f.Version && in.Direction == r.direction {
		s.resume(in.Row, in.made)
		if in.Row.Checksum == f.Checksum {
			s.mark, s.resumed = in.Mark, in
		}
	}
	return s
}
