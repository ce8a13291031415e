package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"
)

// The actions of history, besides the two directions.
const (
	actionStamp       = "stamp"
	actionAccept      = "accept"
	actionAcceptDrift = "accept-drift"
)

// Stamp records the pending migrations up to a target as applied, and changes no table. An empty target means all. It
// accepts drift in the columns and properties that those migrations name, and leaves other drift. It returns the rows
// that it wrote.
func (r *Runner) Stamp(ctx context.Context, target string) ([]Entry, error) {
	pick := func(s *versionStates, files []*migrationFile) ([]*migrationFile, error) {
		return s.notApplied(files, target)
	}
	return r.recordOnly(ctx, pick, func(run *run, f *migrationFile) (row, error) {
		row := run.selection.history.newRow(f, Applied, actionStamp)
		record, err := run.stamp(ctx, f)
		row.Undo = record.String()
		return row, err
	})
}

// stamp runs a file's upgrade with steps that only record the columns and properties that they name.
func (r *run) stamp(ctx context.Context, f *migrationFile) (*undoRecord, error) {
	s := &session{run: r, ctx: ctx, file: f, stamping: true, undo: &undoRecord{}, result: &Result{}}
	if script, err := f.load(ctx); err == nil {
		for _, function := range []string{Upgrade.pre(), string(Upgrade), Upgrade.post()} {
			_ = script.call(function, s) // a file that cannot run is what a stamp is often for
		}
	}
	for _, t := range s.tables {
		if len(t.effects) > 0 {
			t.acceptInto(s.undo, func(d Difference) bool {
				return slices.ContainsFunc(t.effects, func(e effect) bool { return e.collides(d, t.currentName(d)) })
			})
		}
	}
	r.expected.note(s.undo.Tables, true)
	return s.undo, ctx.Err()
}

// stampedAspects gives the aspect of each step that affects the whole table rather than a column.
var stampedAspects = map[string]Aspect{
	"create_table_if_not_exists": AspectTable, "drop_table_if_exists": AspectTable, "rename_table": AspectTable,
	"update_partition_spec": AspectPartitioning, "replace_sort_order": AspectSortOrder, "set_clustering_keys": AspectSortOrder,
	"set_identifier_fields": AspectIdentifiers, "upgrade_format": AspectFormat, "move_column": AspectOrder,
}

// noteNames replaces a step while stamping. It treats every string argument as a possible column or property name.
func (s *session) noteNames(table string, c call) (starlark.Value, error) {
	t, err := s.lookup(table)
	if err != nil {
		return nil, err
	}
	arguments := slices.Clone(c.args)
	for _, pair := range c.kwargs {
		arguments = append(arguments, pair[1])
	}
	var names []string
	for _, argument := range arguments {
		if text, err := toText(argument); err == nil {
			names = append(names, text)
		} else if texts, err := listOf(toText)(argument); err == nil { // a path, or the keys of properties
			names = append(append(names, texts...), strings.Join(texts, "."))
		}
	}
	aspect, whole := stampedAspects[c.name]
	switch {
	case whole && c.name == "rename_table" && len(names) == 1:
		if _, err := s.noteNames(names[0], call{name: c.name}); err != nil {
			return nil, err
		}
		fallthrough
	case whole:
		names = []string{""}
	case c.name == "set_compaction_target_size":
		aspect, names = AspectProperty, []string{targetSizeKey}
	case c.name == "set_snapshot_retention":
		aspect, names = AspectProperty, []string{minSnapshotsKey, maxSnapshotAgeKey}
	case strings.HasSuffix(c.name, "_properties"):
		aspect = AspectProperty
	default:
		aspect = AspectColumn
	}
	for _, name := range names {
		t.effects = append(t.effects, effect{aspect: aspect, name: name, changed: true})
	}
	return t.view(), nil
}

func (t *stagedTable) currentName(d Difference) string {
	if d.Aspect.ofColumn() && t.exists() {
		if name, ok := t.shape.Schema.FindColumnName(d.FieldID); ok {
			return name
		}
	}
	return d.Name
}

// acceptInto records the table's present state along with the drift that is not accepted. It returns the accepted
// drift.
func (t *stagedTable) acceptInto(record *undoRecord, accepts func(Difference) bool) (accepted []Difference) {
	t.record = &tableRecord{UUID: t.uuid()}
	for _, d := range t.drift {
		if accepts(d) {
			t.accept(d)
			accepted = append(accepted, d)
		} else {
			t.record.Drift = append(t.record.Drift, d)
		}
	}
	if t.exists() {
		t.record.Left = t.ids()
	}
	if t.exists() || len(t.record.Drift) == 0 {
		record.put(t.name, t.record)
	}
	return accepted
}

// Accept records the edited files of these applied versions as the applied ones. It runs nothing, and returns a row
// for each file that had been edited.
func (r *Runner) Accept(ctx context.Context, versions ...string) ([]Entry, error) {
	pick := func(s *versionStates, files []*migrationFile) (edited []*migrationFile, err error) {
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
	}
	return r.recordOnly(ctx, pick, func(run *run, f *migrationFile) (row, error) {
		row := run.selection.history.newRow(f, Applied, actionAccept)
		row.Undo = run.states.latest[f.Version].Undo
		return row, nil
	})
}

// AcceptDrift accepts changes that were made outside the migrations, and returns them. Each name is a table, or
// "table:name" for only one column, property or [Aspect] of the table.
func (r *Runner) AcceptDrift(ctx context.Context, names ...string) (accepted []Drift, err error) {
	// The new row repeats the latest status of a version, so that no status changes.
	pick := func(s *versionStates, _ []*migrationFile) ([]*migrationFile, error) {
		var newest row
		for _, row := range s.latest {
			if row.Status != Failed && row.AppliedAt > newest.AppliedAt {
				newest = row
			}
		}
		if newest.Version == "" {
			return nil, fmt.Errorf("%w: no migration has run in %s, so no table has drifted", ErrUnknownTarget, r.namespace)
		}
		return []*migrationFile{{Version: newest.Version, Description: newest.Description, Checksum: newest.Checksum}}, s.unfinished("", nil)
	}
	_, err = r.recordOnly(ctx, pick, func(run *run, f *migrationFile) (row, error) {
		last := run.states.latest[f.Version]
		row, record := run.selection.history.newRow(f, last.Status, actionAcceptDrift), last.undo()
		var err error
		record.Accepted, accepted, err = run.acceptDrift(ctx, names)
		row.Undo = record.String()
		return row, err
	})
	return accepted, err
}

func (r *run) acceptDrift(ctx context.Context, names []string) (map[string]*tableRecord, []Drift, error) {
	s := &session{run: r, ctx: ctx, stamping: true}
	parts := map[*stagedTable][]string{}
	named := func(d Difference, part string) bool {
		return part == "" || part == d.Name || d.Name == "" && part == string(d.Aspect) || d.Aspect == AspectName && part == d.Actual
	}
	for _, name := range names {
		table, part, _ := strings.Cut(name, ":")
		t, err := s.lookup(table)
		if err != nil {
			return nil, nil, err
		}
		if !slices.ContainsFunc(t.drift, func(d Difference) bool { return named(d, part) }) {
			return nil, nil, fmt.Errorf("%w: %s has not drifted; 'firn check' lists what has", ErrUnknownTarget, qualified(r.namespace, table)+name[len(table):])
		}
		parts[t] = append(parts[t], part)
	}
	var accepted []Drift
	record := new(undoRecord)
	for _, t := range s.tables {
		accepted = append(accepted, Drift{t.name, t.acceptInto(record, func(d Difference) bool {
			return slices.ContainsFunc(parts[t], func(part string) bool { return named(d, part) })
		})})
	}
	return record.Tables, accepted, nil
}

// recordOnly writes a row of history for each file that is picked, in one commit.
func (r *Runner) recordOnly(ctx context.Context, pick selector, rowOf func(*run, *migrationFile) (row, error)) ([]Entry, error) {
	run := &run{Runner: r}
	if err := run.start(ctx, true, pick); err != nil {
		return nil, err
	}
	defer run.end(ctx)
	entries := []Entry{}
	var change historyChange
	for _, f := range run.files {
		row, err := rowOf(run, f)
		if err != nil {
			return nil, err
		}
		if in := run.states.intent; in != nil && in.Direction == Upgrade && in.Row.Version == f.Version {
			change.remove = []string{intentProperty(r.namespace)}
		}
		change.rows, entries = append(change.rows, row), append(entries, row.Entry)
	}
	if len(entries) == 0 {
		return entries, nil
	}
	if err := run.lease.record(ctx, change); err != nil {
		return nil, err
	}
	return entries, nil
}
