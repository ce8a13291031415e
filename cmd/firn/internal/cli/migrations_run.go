package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/firn/firn/change"
	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/migrate"
)

var errTooRisky = errors.New("too risky")

// migrationRun is one "plan", "migrate" or "rollback", over each chosen namespace.
type migrationRun struct {
	direction migrate.Direction
	dry       bool
	markdown  bool
	failOn    *change.Risk
	run       func(r *migrate.Runner, dry bool) ([]migrate.Result, error)
}

// namespaceRun is how a run went in one namespace.
type namespaceRun struct {
	namespace string
	results   []migrate.Result
	drift     []migrate.Drift
	err       error
}

func (m migrationRun) verbs() (verb, past string) {
	verb, past = "apply", "Applied"
	if m.direction == migrate.Downgrade {
		verb, past = "roll back", "Rolled back"
	}
	if m.dry {
		past = "Would " + verb
	}
	return verb, past
}

// runMigrations shows each migration as it ends, and sums up each namespace. Where a failure or a risk in one
// must stop the others, all are planned before any is changed.
func (a *app) runMigrations(ctx context.Context, m migrationRun) error {
	reduceGC()
	var current *namespaceRun
	var shown bool
	verb, past := m.verbs()
	runners, err := a.runners(ctx, true, migrate.WithProgress(a.progress.Update),
		migrate.WithDrift(func(drift []migrate.Drift) { current.drift = drift }),
		migrate.WithResults(func(result migrate.Result) {
			if a.progress.Clear(); shown && !a.json && !m.markdown {
				printResult(a.out, result, past, m.dry)
			}
			if shown && !m.markdown {
				a.warn(result.Warnings...)
			}
		}))
	if err != nil {
		return err
	}
	if p := a.workspace.Project; p != nil && !m.dry {
		if err := p.RequireMain("a migration"); err != nil {
			return err
		}
	}
	inEach := func(dry bool) (runs []*namespaceRun, err error) {
		for _, runner := range runners {
			current = &namespaceRun{namespace: runner.Namespace()}
			if shown && !a.json && !m.markdown && len(runners) > 1 {
				if len(runs) > 0 {
					a.out.Printf("\n")
				}
				a.out.Printf("%s\n", render.Bold.On("Namespace "+current.namespace))
			}
			current.results, current.err = m.run(runner, dry)
			if runs = append(runs, current); shown && !a.json && !m.markdown {
				current.printSummary(a.out, verb, past)
			}
			if current.err != nil && len(runners) > 1 {
				err = errors.Join(err, fmt.Errorf("namespace %s: %w", current.namespace, current.err))
			} else if current.err != nil {
				err = current.err
			}
			if err != nil && (!dry || ctx.Err() != nil) {
				break
			}
		}
		if dry && m.failOn != nil {
			err = errors.Join(err, tooRisky(runs, *m.failOn))
		}
		return runs, err
	}
	if !m.dry && (len(runners) > 1 || m.failOn != nil) {
		if _, err := inEach(true); err != nil {
			return fmt.Errorf("%w\nNothing was changed, because the plan does not pass", err)
		}
	}
	shown = true
	runs, err := inEach(m.dry)
	if len(runs) == 1 && runs[0].results == nil && !m.markdown {
		return err
	}
	var each []object
	var results []migrate.Result
	for _, run := range runs {
		data := object{"namespace": run.namespace, "dry_run": m.dry, "migrations": orEmpty(run.results), "drift": orEmpty(run.drift)}
		if run.err != nil {
			data["error"] = run.err.Error()
		}
		each, results = append(each, data), append(results, run.results...)
	}
	if !m.dry {
		err = errors.Join(err, a.workspace.UpdateSTAC(context.WithoutCancel(ctx), results))
	}
	return errors.Join(err, a.show(a.byNamespace(each), func(out *render.Printer) {
		if m.markdown {
			printMarkdownPlan(out, runs)
		}
	}))
}

func tooRisky(runs []*namespaceRun, limit change.Risk) error {
	var first string
	count := 0
	for _, run := range runs {
		for _, result := range run.results {
			for _, step := range result.Steps {
				if step.Risk < limit {
					continue
				}
				if count++; count == 1 {
					first = fmt.Sprintf("%s in %s, by migration %s", step.Description, step.Table, result.Version)
				}
			}
		}
	}
	if count == 0 {
		return nil
	}
	return fmt.Errorf("%w: --fail-on %s refuses %s, starting with: %s", errTooRisky, limit, render.Count(count, "step"), first)
}

func (r *namespaceRun) printSummary(out *render.Printer, verb, past string) {
	for _, drift := range r.drift {
		out.Printf("%s in %s, outside its migrations:\n", render.Yellow.On("Drift"), drift.Table)
		for _, difference := range drift.Differences {
			out.Printf("  %s\n", difference.String())
		}
	}
	switch {
	case r.err != nil:
	case len(r.results) == 0:
		out.Printf("Nothing to %s in %s.\n", verb, r.namespace)
	default:
		out.Printf("%s %s in %s.\n", past, render.Count(len(r.results), "migration"), r.namespace)
	}
}

func printResult(out *render.Printer, result migrate.Result, past string, dry bool) {
	if !result.Failed {
		out.Printf("%s %s  %s\n", past, render.Bold.On(result.Version), result.Description)
	} else if dry {
		out.Printf("%s %s  %s\n", render.Red.On("Would fail"), render.Bold.On(result.Version), result.Description)
	} else {
		out.Printf("%s %s  %s\n", render.Red.On("Failed"), render.Bold.On(result.Version), result.Description)
		result.Steps = nil
	}
	printSteps(out, result.Steps)
	for _, id := range slices.Sorted(maps.Keys(result.Versions)) {
		out.Printf("  collection %s: version %s\n", id, result.Versions[id])
	}
	for _, line := range result.Output {
		out.Printf("  > %s\n", line)
	}
}

// printSteps lists steps under their tables.
func printSteps(out *render.Printer, all []migrate.Step) {
	var tables []string
	steps := map[string]*render.Table{}
	for _, step := range all {
		if steps[step.Table] == nil {
			tables, steps[step.Table] = append(tables, step.Table), &render.Table{Indent: "    "}
		}
		steps[step.Table].Row(stepStyle(step).On(stepMark(step)), stepText(step))
	}
	for _, name := range tables {
		out.Printf("  %s\n", name)
		out.Table(steps[name])
	}
}

func stepMark(step migrate.Step) string {
	if step.Skipped != "" {
		return "no-op"
	}
	return step.Risk.String()
}

func stepText(step migrate.Step) string {
	switch {
	case step.Skipped != "":
		return step.Description + " (" + step.Skipped + ")"
	case step.RewrittenFiles > 0:
		return fmt.Sprintf("%s (rewrites %s in %s)", step.Description, humanize.Bytes(uint64(step.RewrittenBytes)), render.Count(step.RewrittenFiles, "file"))
	}
	return step.Description
}

func stepStyle(step migrate.Step) render.Style {
	switch {
	case step.Skipped != "":
		return render.Dim
	case step.Risk == change.Safe:
		return render.Green
	case step.Risk == change.Breaking:
		return render.Yellow
	}
	return render.Red
}
