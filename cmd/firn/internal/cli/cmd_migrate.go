package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/firn/firn/change"
	"github.com/firn/firn/migrate"
)

func newMigrateCommand(a *app) *cobra.Command {
	m := migrationRun{direction: migrate.Upgrade}
	var target string
	cmd := &cobra.Command{
		Use:     "migrate",
		GroupID: groupSchema,
		Short:   "Apply pending migrations",
		Long: `Apply the pending migrations in order.

Each migration is all or nothing. The command stops at the first one that fails, and is always safe
to run again. If another run is in progress, this one waits for it. With several namespaces, Firn
checks the plan for all of them before it changes any.`,
		Example: `  firn migrate
  firn --catalog sqlite --namespace sales migrate --target 3`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.upgrade(cmd.Context(), m, target)
		},
	}
	versionFlag(cmd, &target, "stop after this `version` (default: apply all)")
	failOnFlag(cmd, &m, "change nothing if a step is of this `risk` or worse")
	return a.migrationFlags(cmd)
}

func newPlanCommand(a *app) *cobra.Command {
	m := migrationRun{direction: migrate.Upgrade, dry: true}
	var target, format string
	cmd := &cobra.Command{
		Use:     "plan",
		GroupID: groupSchema,
		Short:   "Show what migrate would change",
		Long: `Show the changes that the pending migrations would make, each marked safe, breaking, destructive
or irreversible. This is a dry run of 'firn migrate': it fails for the same reasons, and writes nothing.`,
		Example: "  firn plan\n  firn plan --target 3 --json\n  firn --namespace dev,staging,prod plan --format markdown --fail-on destructive",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.json, m.markdown = a.json || format == "json", format == "markdown"
			if !slices.Contains([]string{"text", "markdown", "json"}, format) || a.json && m.markdown {
				return usagef("--format is one of text, markdown and json, and --json is the last of them")
			}
			return a.upgrade(cmd.Context(), m, target)
		},
	}
	versionFlag(cmd, &target, "stop after this `version` (default: plan all)")
	failOnFlag(cmd, &m, "exit 1 if a step is of this `risk` or worse")
	cmd.Flags().StringVar(&format, "format", "text", "`kind` of output: text, markdown for a pull request, or json")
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
			// Namespaces are seldom at the same version, so one step back is a different migration in each.
			if w, err := a.migrations(); err == nil && len(w.Namespaces) > 1 && (opts.Target == "" || a.migrationOptions.Namespace == "") {
				return usagef("to roll back several namespaces, name them with --namespace and give a --target; or name just one")
			}
			return a.runMigrations(cmd.Context(), migrationRun{
				direction: migrate.Downgrade, dry: opts.DryRun,
				run: func(r *migrate.Runner, dry bool) ([]migrate.Result, error) {
					opts.DryRun = dry
					return r.Rollback(cmd.Context(), opts)
				},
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

func failOnFlag(cmd *cobra.Command, m *migrationRun, usage string) {
	cmd.Flags().Func("fail-on", usage+": breaking, destructive or irreversible", func(name string) error {
		for risk := change.Breaking; risk <= change.Irreversible; risk++ {
			if risk.String() == name {
				m.failOn = &risk
				return nil
			}
		}
		return errors.New("give breaking, destructive or irreversible")
	})
}

func (a *app) upgrade(ctx context.Context, m migrationRun, target string) error {
	m.run = func(r *migrate.Runner, dry bool) ([]migrate.Result, error) {
		if dry {
			return r.Plan(ctx, target)
		}
		return r.Migrate(ctx, target)
	}
	return a.runMigrations(ctx, m)
}
