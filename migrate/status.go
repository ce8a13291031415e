package migrate

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// Status is the state of one version.
type Status struct {
	Version     string `json:"version"`
	Description string `json:"description"`
	State       State  `json:"status"`
	// Path is empty for a version that is in history but has no file.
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

func everyFile(_ *versionStates, files []*migrationFile) ([]*migrationFile, error) { return files, nil }

// Status lists the files by ascending version, and then the versions that have no file. It runs
// no migration's code, and writes nothing.
func (r *Runner) Status(ctx context.Context) ([]Status, error) {
	t, err := r.begin(ctx, false, everyFile)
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
