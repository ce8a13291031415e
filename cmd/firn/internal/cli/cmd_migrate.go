package cli

import (
	"context"
	"errors"
	"maps"
	"os"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/firn/firn/change"
	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/migrate"
)

func newMigrateCommand(a *app) *cobra.Command {
	var target string
	cmd := &cobra.Command{
		Use:     "migrate",
		GroupID: groupSchema,
		Short:   "Apply pending migrations",
		Long: `Apply the migrations that are not applied yet, in order.

A migration is all or nothing. The run stops at the first that fails, and can always be
repeated. If another run is at work, this one waits for it.`,
		Example: `  firn migrate
  firn --catalog sqlite --namespace sales migrate --target 3`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.runMigrations(cmd.Context(), migrate.Upgrade, false, func(r *migrate.Runner) ([]migrate.Result, error) {
				return r.Migrate(cmd.Context(), target)
			})
		},
	}
	versionFlag(cmd, &target, "stop after this `version` (default: apply all)")
	return a.migrationFlags(cmd)
}

func newPlanCommand(a *app) *cobra.Command {
	var target string
	cmd := &cobra.Command{
		Use:     "plan",
		GroupID: groupSchema,
		Short:   "Show what migrate would change",
		Long: `Run the pending migrations against staged copies of their tables, and show each change,
marked safe, breaking, destructive or irreversible. It fails where migrate would, and writes nothing.`,
		Example: "  firn plan\n  firn plan --target 3 --json",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.runMigrations(cmd.Context(), migrate.Upgrade, true, func(r *migrate.Runner) ([]migrate.Result, error) {
				return r.Plan(cmd.Context(), target)
			})
		},
	}
	versionFlag(cmd, &target, "stop after this `version` (default: plan all)")
	return a.migrationFlags(cmd)
}

func newRollbackCommand(a *app) *cobra.Command {
	var opts migrate.RollbackOptions
	cmd := &cobra.Command{
		Use:     "rollback",
		GroupID: groupSchema,
		Short:   "Undo applied migrations",
		Long: `Undo the newest applied migrations by running their downgrades.

To move a collection to another version, use 'firn version rollback'.`,
		Example: `  firn rollback
  firn rollback --target 2 --dry-run
  firn rollback --target 0 --allow-data-loss`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usagef("rollback undoes migrations, and takes --steps or --target; to roll a collection back, run 'firn version rollback %s VERSION'", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Steps < 1 {
				return usagef("--steps must be at least 1")
			}
			if opts.Target != "" {
				opts.Steps = 0
			}
			return a.runMigrations(cmd.Context(), migrate.Downgrade, opts.DryRun, func(r *migrate.Runner) ([]migrate.Result, error) {
				return r.Rollback(cmd.Context(), opts)
			})
		},
	}
	cmd.Flags().IntVar(&opts.Steps, "steps", 1, "undo this `number` of migrations")
	versionFlag(cmd, &opts.Target, "undo every migration after this `version`; 0 undoes all")
	cmd.Flags().BoolVarP(&opts.DryRun, "dry-run", "n", false, "show the changes, and write nothing")
	cmd.Flags().BoolVar(&opts.AllowDataLoss, "allow-data-loss", false, "go ahead even if rows or a column's values would be lost")
	exclusive(cmd, "steps", "target")
	return a.migrationFlags(cmd)
}

// versionFlag adds --target. An empty value, as from an unset variable, must not mean "all".
func versionFlag(cmd *cobra.Command, target *string, usage string) {
	cmd.Flags().Func("target", usage, func(value string) error {
		if *target = value; value == "" {
			return errors.New("give a migration's number")
		}
		return nil
	})
}

// runMigrations shows each migration as it ends, and then sums up.
func (a *app) runMigrations(ctx context.Context, direction migrate.Direction, dry bool, run func(*migrate.Runner) ([]migrate.Result, error)) error {
	if os.Getenv("GOGC") == "" { // many commits on a small heap would spend a fifth of their time collecting
		debug.SetGCPercent(400)
	}
	verb, past := "apply", "Applied"
	if direction == migrate.Downgrade {
		verb, past = "roll back", "Rolled back"
	}
	if dry {
		past = "Would " + verb
	}
	runners, err := a.runners(ctx, true, migrate.WithResults(func(result migrate.Result) {
		if !a.json {
			printResult(a.out, result, past, dry)
		}
		a.warn(result.Warnings...)
	}))
	if err != nil {
		return err
	}
	if len(runners) > 1 {
		return usagef("give --namespace one name")
	}
	runner := runners[0]
	results, err := run(runner)
	if results == nil {
		return err
	}
	if !dry {
		err = errors.Join(err, a.workspace.UpdateSTAC(context.WithoutCancel(ctx), results))
	}
	data := map[string]any{"namespace": runner.Namespace(), "dry_run": dry, "migrations": results}
	return errors.Join(err, a.show(data, func(out *render.Printer) {
		switch {
		case err != nil:
		case len(results) == 0:
			out.Printf("Nothing to %s in %s.\n", verb, runner.Namespace())
		default:
			out.Printf("%s %s in %s.\n", past, render.Count(len(results), "migration"), runner.Namespace())
		}
	}))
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
	var tables []string
	steps := map[string]*render.Table{}
	for _, step := range result.Steps {
		if steps[step.Table] == nil {
			tables, steps[step.Table] = append(tables, step.Table), &render.Table{Indent: "    "}
		}
		if step.Skipped != "" {
			steps[step.Table].Row(render.Dim.On("no-op"), step.Description+" ("+step.Skipped+")")
		} else {
			steps[step.Table].Row(riskStyle(step.Risk).On(step.Risk.String()), step.Description)
		}
	}
	for _, name := range tables {
		out.Printf("  %s\n", name)
		out.Table(steps[name])
	}
	for _, id := range slices.Sorted(maps.Keys(result.Versions)) {
		out.Printf("  collection %s: version %s\n", id, result.Versions[id])
	}
	for _, line := range result.Output {
		out.Printf("  > %s\n", line)
	}
}

func riskStyle(risk change.Risk) render.Style {
	switch risk {
	case change.Safe:
		return render.Green
	case change.Breaking:
		return render.Yellow
	}
	return render.Red
}
