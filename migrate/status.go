package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Status is the state of one version.
type Status struct {
	Version     string `json:"version"`
	Description string `json:"description"`
	State       State  `json:"status"`
	// Path is empty for a version that history knows, but no file does.
	Path      string `json:"path,omitempty"`
	AppliedAt string `json:"applied_at,omitempty"`
	Error     string `json:"error,omitempty"`
	// Edited means that the file's upgrade is not the one that was applied.
	Edited bool `json:"edited,omitempty"`
	// OutOfOrder means that the version is not applied, although a later one is.
	OutOfOrder bool `json:"out_of_order,omitempty"`
	// Note explains a state that history alone would not give.
	Note string `json:"note,omitempty"`
}

// selectAll reads the files and their states.
func (r *Runner) selectAll(ctx context.Context) (*selection, error) {
	return r.begin(ctx, false, func(_ *versionStates, files []*migrationFile) ([]*migrationFile, error) { return files, nil })
}

// Status lists the files by ascending version, and then the versions that have no file. It runs
// no migration's code, and writes nothing.
func (r *Runner) Status(ctx context.Context) ([]Status, error) {
	t, err := r.selectAll(ctx)
	if err != nil {
		return nil, err
	}
	return t.states.statuses(t.files), nil
}

func (s *versionStates) statuses(files []*migrationFile) []Status {
	late, _ := s.outOfOrder(files)
	statuses := make([]Status, 0, len(files))
	for _, f := range files {
		status := s.status(f.Version)
		status.Description, status.Path, status.Edited, status.OutOfOrder = f.Description, f.Path, s.edited(f), indexOf(late, f.Version) >= 0
		statuses = append(statuses, status)
	}
	for _, version := range slices.Sorted(maps.Keys(s.latest)) {
		if indexOf(files, version) < 0 {
			statuses = append(statuses, s.status(version))
		}
	}
	return statuses
}

func (s *versionStates) status(version string) Status {
	last := s.latest[version]
	status := Status{Version: version, Description: last.Description, State: s.state(version), AppliedAt: last.AppliedAt, Error: last.Error}
	if s.partial() && s.intent.Row.Version == version {
		status.Note = s.intent.String()
	} else if tables := s.reverted[version]; len(tables) > 0 {
		status.AppliedAt, status.Note = "", "undone in "+strings.Join(tables, ", ")+" by a version rollback"
	}
	return status
}

// Stamp records as applied, without running them, the files up to a target that are not.
// An empty target means all. It returns the rows that it wrote.
func (r *Runner) Stamp(ctx context.Context, target string) ([]Entry, error) {
	return r.recordOnly(ctx, "stamp", func(s *versionStates, files []*migrationFile) ([]*migrationFile, error) {
		return s.notApplied(files, target)
	})
}

// Accept takes the edited files of these applied versions as what was applied. It runs nothing, and
// returns a row for each file that had been edited.
func (r *Runner) Accept(ctx context.Context, versions ...string) ([]Entry, error) {
	return r.recordOnly(ctx, "accept", func(s *versionStates, files []*migrationFile) (edited []*migrationFile, err error) {
		for _, version := range versions {
			through, err := upTo(files, version)
			if err != nil || version == "" {
				return nil, fmt.Errorf("%w: no migration is numbered %q; 'firn status' lists them", ErrUnknownTarget, version)
			}
			f := through[len(through)-1]
			if s.state(f.Version) != Applied {
				return nil, fmt.Errorf("%w: %s is not applied, so there is no edit to accept", ErrUnknownTarget, f.Version)
			}
			if s.edited(f) && !slices.Contains(edited, f) {
				edited = append(edited, f)
			}
		}
		return edited, nil
	})
}

func (r *Runner) recordOnly(ctx context.Context, action string, pick selector) ([]Entry, error) {
	t, err := r.begin(ctx, true, pick)
	if err != nil {
		return nil, err
	}
	defer t.end(ctx)
	entries := []Entry{}
	var change historyChange
	for _, f := range t.files {
		row := t.history.newRow(f, Applied, action)
		if action == "accept" {
			row.Undo = t.states.latest[f.Version].Undo
		}
		if in := t.states.intent; in != nil && in.Direction == Upgrade && in.Row.Version == f.Version {
			change.remove = []string{intentProperty(r.namespace)}
		}
		change.rows, entries = append(change.rows, row), append(entries, row.Entry)
	}
	if len(entries) == 0 {
		return entries, nil
	}
	if err := t.lease.record(ctx, change); err != nil {
		return nil, err
	}
	return entries, nil
}
