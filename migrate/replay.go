package migrate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
)

// Replay applies a namespace's migrations to an empty catalog in memory, rolls them back and applies them again. It
// then compares the tables with their contracts, which may be nil. It needs no credentials and touches no real
// catalog. An irreversible migration is not rolled back, but those before and after it are.
func Replay(ctx context.Context, fsys fs.FS, namespace string, contracts map[string]*change.Contract) ([]Finding, error) {
	cat := lake.NewMemoryCatalog()
	defer func() { _ = lake.Close(cat) }()
	r, err := New(cat, fsys, namespace)
	if err != nil {
		return nil, err
	}
	findings, err := r.replay(ctx)
	if failure, ok := errors.AsType[*FileError](err); ok && ctx.Err() == nil {
		return append(findings, Finding{Code: CodeReplay, Subject: failure.Path, Message: "on an empty catalog, " + err.Error()}), nil
	} else if err != nil {
		return nil, err
	}
	unmet, err := r.CheckContracts(ctx, contracts)
	return append(findings, unmet...), err
}

func (r *Runner) replay(ctx context.Context) (findings []Finding, err error) {
	planned, err := r.Plan(ctx, "")
	for floor := "0"; err == nil && len(planned) > 0; {
		reversible := slices.IndexFunc(planned, func(result Result) bool { return result.Risk == change.Irreversible })
		if reversible < 0 {
			reversible = len(planned)
		}
		top := planned[max(reversible-1, 0)]
		if reversible > 0 {
			var differences []string
			differences, err = r.upAndDown(ctx, floor, top.Version)
			for _, difference := range differences {
				findings = append(findings, Finding{Code: CodeReplayLeftover, Subject: top.Version, Warning: true,
					Message: fmt.Sprintf("after rolling back migrations %s to %s, %s", planned[0].Version, top.Version, difference)})
			}
		}
		if err == nil {
			_, err = r.Migrate(ctx, top.Version)
		}
		floor, planned = top.Version, planned[max(reversible, 1):]
	}
	return findings, err
}

// upAndDown applies the migrations after floor up to top, rolls them back, and reports what the rollback failed to
// restore.
func (r *Runner) upAndDown(ctx context.Context, floor, top string) (differences []string, err error) {
	before, err := r.tableStates(ctx)
	if err == nil {
		_, err = r.Migrate(ctx, top)
	}
	if err == nil {
		_, err = r.Rollback(ctx, RollbackOptions{Target: floor})
	}
	if err != nil {
		return nil, err
	}
	after, err := r.tableStates(ctx)
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		was, is := before[name], after[name]
		switch {
		case was == nil:
			differences = append(differences, "table "+name+" is still there")
		case is == nil:
			differences = append(differences, "table "+name+" is not back")
		default:
			found := append(is.columnDifferences(was, false),
				is.differencesIn(was, Difference{Aspect: AspectIdentifiers}, Difference{Aspect: AspectPartitioning}, Difference{Aspect: AspectSortOrder})...)
			if len(found) > 0 {
				differences = append(differences, "table "+name+" is not as it was: "+joinDifferences(found))
			}
		}
	}
	return differences, err
}

// tableStates describes the tables that the migrations have left.
func (r *Runner) tableStates(ctx context.Context) (map[string]*tableState, error) {
	run, err := r.preview(ctx)
	if err != nil {
		return nil, err
	}
	names, byName := run.ownTables(), map[string]*tableState{}
	states := make([]*tableState, len(names))
	err = run.visitTables(ctx, names, func(i int, t *stagedTable) error {
		states[i] = stateOf(t.shape, "", nil)
		return nil
	})
	for i, name := range names {
		byName[name] = states[i]
	}
	return byName, err
}
