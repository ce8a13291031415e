package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/catalog"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
)

// intent lists the commits that a run is about to make, on a catalog that cannot make them in one transaction. It is
// stored in a property of the history table until the migration's row is written.
type intent struct {
	Mark      string          `json:"mark"`
	Direction Direction       `json:"direction"`
	Row       row             `json:"row"`
	Commits   []plannedCommit `json:"commits"`

	made []string // the tables whose commit is known to be made
}

type plannedCommit struct {
	Table   string `json:"table"`
	Drops   string `json:"drops,omitempty"`    // the UUID of the table, if the commit drops it
	MovesTo string `json:"moves_to,omitempty"` // the name that the table gets after its commit
}

func intentProperty(namespace string) string { return "firn.unfinished." + namespace }

// markProperty is where a table notes the last migration that was committed to it.
func markProperty(namespace string) string { return properties.MigrationPrefix + namespace }

// versionStates holds the state of each version: what history says, corrected by what the tables say.
type versionStates struct {
	latest map[string]row
	// intent belongs to a run that crashed between its commits, or is making them now.
	intent *intent
	// reverted lists, by version, the tables that lack it because of a version rollback.
	reverted map[string][]string
}

func (s *versionStates) unrecorded() bool {
	return s.intent != nil && len(s.intent.made) == len(s.intent.Commits)
}
func (s *versionStates) partial() bool {
	return s.intent != nil && len(s.intent.made) > 0 && !s.unrecorded()
}

func (s *versionStates) state(version string) State {
	last, ok := s.latest[version]
	switch {
	case s.partial() && s.intent.Row.Version == version && s.intent.Direction == Upgrade:
		return Failed
	case !ok, len(s.reverted[version]) > 0:
		return Pending
	}
	return last.Status
}

// applied lists the applied versions in ascending order.
func (s *versionStates) applied() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.latest)), func(v string) bool { return s.state(v) != Applied })
}

// readStates works out each version's state. It writes nothing, so that status and plan can show how the next run
// will recover from a crash.
func (h *migrationLog) readStates(ctx context.Context) (*versionStates, error) {
	s := &versionStates{latest: maps.Clone(h.latest)}
	var err error
	if s.intent, err = h.readIntent(ctx); err != nil {
		return nil, err
	}
	if s.unrecorded() {
		s.latest[s.intent.Row.Version] = s.intent.Row
	}
	return s, s.applyVersionRollbacks(ctx, h)
}

func (h *migrationLog) readIntent(ctx context.Context) (*intent, error) {
	key := intentProperty(h.namespace)
	text := h.property(key)
	if text == "" {
		return nil, nil
	}
	in := new(intent)
	if err := json.Unmarshal([]byte(text), in); err != nil {
		return nil, fmt.Errorf("property %s of the history table: %w", key, err)
	}
	for _, commit := range in.Commits {
		tbl, err := lake.Load(ctx, h.cat, strings.Split(commit.Table, "."))
		if errors.Is(err, catalog.ErrNoSuchTable) && commit.MovesTo != "" {
			tbl, err = lake.Load(ctx, h.cat, strings.Split(commit.MovesTo, "."))
		}
		made := commit.Drops != ""
		switch {
		case errors.Is(err, catalog.ErrNoSuchTable):
		case err != nil:
			return nil, err
		case commit.Drops != "":
			made = tbl.Metadata().TableUUID().String() != commit.Drops
		default:
			made = tbl.Properties()[markProperty(h.namespace)] == in.Mark
		}
		if made {
			in.made = append(in.made, commit.Table)
		}
	}
	return in, nil
}

// unfinished returns an error if a migration is partly committed and is not the next one to run.
func (s *versionStates) unfinished(direction Direction, next []*migrationFile) error {
	if !s.partial() || s.intent.Direction == direction && len(next) > 0 && next[0].Version == s.intent.Row.Version {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrUnfinished, s.intent)
}

func (in *intent) String() string {
	command := "migrate"
	if in.Direction == Downgrade {
		command = "rollback"
	}
	return fmt.Sprintf("the %s of %s reached only %s; finish it with 'firn %s'", in.Direction, in.Row.Version, strings.Join(in.made, ", "), command)
}

func (s *versionStates) edited(f *migrationFile) bool {
	stored := s.latest[f.Version].Checksum
	return s.state(f.Version) == Applied && stored != "" && stored != f.Checksum
}

// outOfOrder lists the files that are not applied, although a later version is.
func (s *versionStates) outOfOrder(files []*migrationFile) (late []*migrationFile, newest string) {
	if applied := s.applied(); len(applied) > 0 {
		newest = applied[len(applied)-1]
	}
	for _, f := range files {
		if f.Version < newest && s.state(f.Version) != Applied && len(s.reverted[f.Version]) == 0 {
			late = append(late, f)
		}
	}
	return late, newest
}

func editedError(f *migrationFile) error {
	return &FileError{Path: f.Path, Err: fmt.Errorf(
		"%w; undo the edit and put it in a new migration, or accept it with 'firn stamp --accept %s'", ErrEdited, f.Version)}
}

func outOfOrderError(f *migrationFile, newest string) error {
	return &FileError{Path: f.Path, Err: fmt.Errorf(
		"%w: it is not applied, but %s is; give it a higher number, roll back to before it, or, if its changes are in place, run 'firn stamp --target %s'",
		ErrOutOfOrder, newest, f.Version)}
}

// upTo returns the files up to a target, which must be one of them. An empty target means all.
func upTo(files []*migrationFile, target string) ([]*migrationFile, error) {
	if target == "" {
		return files, nil
	}
	version, err := parseVersion(target)
	if err != nil {
		return nil, err
	}
	at := indexOf(files, version)
	if at < 0 {
		return nil, fmt.Errorf("%w: no migration is numbered %s; 'firn status' lists them", ErrUnknownTarget, version)
	}
	return files[:at+1], nil
}

func parseVersion(text string) (string, error) {
	if !isDigits(text) || len(text) > 4 {
		return "", fmt.Errorf("%w: %q is not a migration's number, which has one to four digits", ErrUnknownTarget, text)
	}
	return strings.Repeat("0", 4-len(text)) + text, nil
}

func indexOf(files []*migrationFile, version string) int {
	at, found := slices.BinarySearchFunc(files, version, func(f *migrationFile, v string) int { return strings.Compare(f.Version, v) })
	if !found {
		return -1
	}
	return at
}

// notApplied returns the files up to a target that are not applied.
func (s *versionStates) notApplied(files []*migrationFile, target string) ([]*migrationFile, error) {
	wanted, err := upTo(files, target)
	return slices.DeleteFunc(slices.Clone(wanted), func(f *migrationFile) bool { return s.state(f.Version) == Applied }), err
}

// toUpgrade returns what migrate runs next.
func (s *versionStates) toUpgrade(files []*migrationFile, target string) ([]*migrationFile, error) {
	next, err := s.notApplied(files, target)
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(files, s.edited); at >= 0 {
		return nil, editedError(files[at])
	}
	if late, newest := s.outOfOrder(next); len(late) > 0 {
		return nil, outOfOrderError(late[0], newest)
	}
	return next, s.unfinished(Upgrade, next)
}

// toDowngrade returns what rollback runs next, newest first.
func (s *versionStates) toDowngrade(files []*migrationFile, opts RollbackOptions) ([]*migrationFile, error) {
	versions := s.applied()
	if opts.Target == "" {
		steps := max(opts.Steps, 1)
		if s.unrecorded() && s.intent.Direction == Downgrade { // the command is being repeated after a crash
			steps--
		}
		versions = versions[max(len(versions)-steps, 0):]
	} else {
		target, err := parseVersion(opts.Target)
		if err != nil {
			return nil, err
		}
		if target != "0000" && s.state(target) != Applied {
			if _, err := upTo(files, target); err != nil {
				return nil, err
			}
		}
		versions = slices.DeleteFunc(versions, func(v string) bool { return v <= target && target != "0000" })
	}
	var next []*migrationFile
	for _, version := range slices.Backward(versions) {
		at := indexOf(files, version)
		if at < 0 {
			return nil, fmt.Errorf("%w: %s is applied, but no file has its number; put the file back to roll it back", ErrMissingFile, version)
		}
		if s.edited(files[at]) {
			return nil, editedError(files[at])
		}
		next = append(next, files[at])
	}
	return next, s.unfinished(Downgrade, next)
}
