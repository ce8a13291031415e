package worktree

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format/source"
)

// ErrOvertaken marks a [collection.ErrChangedElsewhere] in which the asset changed after the draft was made.
var ErrOvertaken = errors.New("meanwhile; run the command again")

// Commit makes a version of each draft. It checks all the drafts before it commits the first.
func (t *Tree) Commit(ctx context.Context, drafts []*Draft) ([]Outcome, error) {
	var problems []error
	for _, d := range drafts {
		problems = append(problems, d.Prepare())
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	if err := t.DryRunAll(ctx, drafts); err != nil {
		return nil, err
	}
	var outcomes []Outcome
	for i, d := range drafts {
		err := d.Publish(ctx)
		if err == nil {
			outcomes = append(outcomes, d.Outcome)
			err = d.Finish(ctx)
		} else {
			err = d.allProblems(ctx, err)
		}
		if err != nil {
			return outcomes, partialFailure(outcomes, drafts[i:], err)
		}
	}
	return outcomes, nil
}

// DryRunAll checks the drafts, and reports the problems of all of them. It skips the first draft unless another has a
// problem, because committing the first one checks it anyway.
func (t *Tree) DryRunAll(ctx context.Context, drafts []*Draft) error {
	drafts = slices.DeleteFunc(slices.Clone(drafts), (*Draft).isEmpty)
	ids, problems := make([]string, len(drafts)), make([]error, len(drafts))
	for i, d := range slices.Backward(drafts) {
		ids[i] = d.ID
		if len(drafts) > 1 && (i > 0 && !d.Publication.DryRun || errors.Join(problems...) != nil) {
			if _, err := d.DryRun(ctx, d.Publication); err != nil {
				problems[i] = d.allProblems(ctx, err)
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return errors.Join(append(problems, t.Backend.CheckDistinct(ids))...)
}

// DryRun checks a publication of the draft's collection, and writes nothing.
func (d *Draft) DryRun(ctx context.Context, p collection.Publication) (*collection.Published, error) {
	if err := d.NoteOrigins(ctx); err != nil { // p shares the draft's files
		return nil, err
	}
	p.DryRun = true
	return d.Tree.Backend.Publish(ctx, d.ID, p)
}

// allProblems finds the errors of further files after one file has failed. It repeats a dry run without
// the files that failed.
func (d *Draft) allProblems(ctx context.Context, first error) error {
	const most = 10
	rest, problems := d.Publication, []error{}
	for err := first; err != nil; {
		repeat, repeats := errors.AsType[*collection.RepeatError](err)
		unreadable, isUnreadable := errors.AsType[*source.Error](err)
		at := slices.IndexFunc(rest.Files, func(file collection.File) bool {
			return repeats && file.Key == repeat.File || isUnreadable && file.Path == unreadable.Path
		})
		if at >= 0 || len(problems) == 0 {
			problems = append(problems, d.Explain(err))
		}
		if at < 0 || len(rest.Files) == 1 || len(problems) == most {
			break
		}
		rest.Files, rest.Base = slices.Delete(slices.Clone(rest.Files), at, at+1), nil
		_, err = d.DryRun(ctx, rest)
	}
	return errors.Join(problems...)
}

// Explain adds advice on what to do next to an error from the backend.
func (d *Draft) Explain(err error) error {
	repeat, repeats := errors.AsType[*collection.RepeatError](err)
	switch {
	case errors.Is(err, collection.ErrChangedElsewhere) && !errors.Is(err, collection.ErrStalePlan):
		return fmt.Errorf("%s: %w %w", d.Dir, err, ErrOvertaken)
	case !repeats:
		return err
	}
	_, tracked := d.View.Assets[repeat.Of]
	other := Quote(d.Name(WorkingPath(d.View, repeat.Of)))
	advice := "If it takes that file's place, add it with --replace " + other
	switch {
	case !tracked:
		advice = "Add only one of them"
	case d.files[repeat.File].Key != "":
		advice = fmt.Sprintf("If the rows have moved, add both files at once, or first run 'firn rm --force %s'", other)
	}
	if repeat.Key == "" {
		advice += "; if it really is more rows, pass --new"
	}
	return fmt.Errorf("%s: %w. %s", d.Dir, err, advice)
}

// PartialError is a failure of work on several collections, which are committed one at a time.
type PartialError struct {
	// Made names the collections that got a version.
	Made []string
	// Failed is the collection that Err is about. It is also in Made if its commit succeeded but its folder was not updated.
	Failed string
	// Untried names the later collections that were to get a version.
	Untried []string
	Err     error
}

func (e *PartialError) Error() string {
	text := fmt.Sprintf("stopped at %s: %v\nGot a version: %s", e.Failed, e.Err, strings.Join(e.Made, ", "))
	if len(e.Untried) > 0 {
		text += "\nNot tried: " + strings.Join(e.Untried, ", ")
	}
	return text + "\nRun the command again to finish."
}

func (e *PartialError) Unwrap() error { return e.Err }

// partialFailure returns the error for a run that failed at left[0], saying which collections got a version.
func partialFailure(done []Outcome, left []*Draft, err error) error {
	partial := &PartialError{Failed: left[0].ID, Err: err}
	for _, o := range done {
		if o.Created {
			partial.Made = append(partial.Made, o.Collection)
		}
	}
	for _, d := range left[1:] {
		if !d.isEmpty() {
			partial.Untried = append(partial.Untried, d.ID)
		}
	}
	// If no other collection is affected, return the plain error.
	if left[0].Publication.DryRun || len(partial.Made) == 0 || len(done) == 1 && done[0].Collection == partial.Failed && len(partial.Untried) == 0 {
		return err
	}
	return partial
}
