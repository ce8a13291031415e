package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/migrate"
)

func newHistoryCommand(a *app) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "history",
		GroupID: groupSchema,
		Short:   "List the migrations that have run",
		Long:    `List the migrations that the catalog has recorded for the namespace. This needs no migration files.`,
		Example: "  firn history\n  firn history --all --json",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			runners, err := a.runners(cmd.Context(), false)
			if err != nil {
				return err
			}
			var each []object
			histories := make([][]migrate.Entry, len(runners))
			for i, runner := range runners {
				if histories[i], err = runner.History(cmd.Context(), all); err != nil {
					return err
				}
				each = append(each, object{"namespace": runner.Namespace(), "history": histories[i]})
			}
			return a.show(a.byNamespace(each), func(out *render.Printer) {
				for i, entries := range histories {
					if len(entries) == 0 {
						out.Printf("No migration has run in %s.\n", runners[i].Namespace())
						continue
					}
					if len(runners) > 1 {
						out.Printf("%s\n", render.Bold.On(runners[i].Namespace()))
					}
					out.Table(historyTable(entries, all || a.verbose))
				}
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "list every attempt, stamp and rollback, oldest first, and who made it")
	return a.migrationFlags(cmd)
}

func historyTable(entries []migrate.Entry, detailed bool) *render.Table {
	const errorWidth = 80
	table := &render.Table{Header: []string{"VERSION", "STATUS", "APPLIED AT", "", "", "DESCRIPTION"}}
	if detailed {
		table.Header[3], table.Header[4] = "ACTION", "BY"
	}
	for _, e := range entries {
		reason := []rune(e.Error)
		if !detailed {
			e.Action, e.AppliedBy, reason = "", "", reason[:min(len(reason), errorWidth)]
		}
		table.Row(e.Version, stateStyle(e.Status).On(string(e.Status)), e.AppliedAt, e.Action, e.AppliedBy, e.Description)
		if len(reason) > 0 {
			table.Row("", "", "", "", "", render.Red.On(string(reason)))
		}
	}
	return table
}

func stateStyle(state migrate.State) render.Style {
	switch state {
	case migrate.Applied:
		return render.Green
	case migrate.Failed:
		return render.Red
	}
	return render.Yellow
}

func newStampCommand(a *app) *cobra.Command {
	var target string
	var accept, drift []string
	cmd := &cobra.Command{
		Use:     "stamp",
		GroupID: groupSchema,
		Short:   "Record migrations as applied without running them",
		Long: `Record migrations as applied without running them, for tables that already have their changes.
No table changes.

If you edited a migration after applying it, --accept records the edited file as the applied one.
If another tool changed a table, --accept-drift records that change as intended.`,
		Example: "  firn stamp --target 4\n  firn stamp --accept 2\n  firn stamp --accept-drift orders,customers:nickname",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if flags := cmd.Flags(); flags.Changed("accept-drift") && (len(drift) == 0 || flags.Changed("target") || flags.Changed("accept")) {
				return usagef("--accept-drift takes tables, and goes with neither --target nor --accept")
			}
			runner, err := a.soleRunner(cmd.Context(), true, false)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("accept-drift") {
				return a.acceptDrift(cmd.Context(), runner, drift)
			}
			var entries []migrate.Entry
			verb, nothing := "Stamped", "Nothing to stamp"
			if cmd.Flags().Changed("accept") {
				verb, nothing = "Accepted", "No edit to accept"
				entries, err = runner.Accept(cmd.Context(), accept...)
			} else {
				entries, err = runner.Stamp(cmd.Context(), target)
			}
			if err != nil {
				return err
			}
			return a.show(map[string]any{"namespace": runner.Namespace(), "migrations": entries}, func(out *render.Printer) {
				for _, e := range entries {
					out.Printf("%s %s  %s\n", verb, render.Bold.On(e.Version), e.Description)
				}
				if len(entries) == 0 {
					out.Printf("%s in %s.\n", nothing, runner.Namespace())
				}
			})
		},
	}
	versionFlag(cmd, &target, "stop after this `version` (default: stamp all)")
	cmd.Flags().StringSliceVar(&accept, "accept", nil, "accept the edits to this applied `version`")
	cmd.Flags().StringSliceVar(&drift, "accept-drift", nil, "accept the drift of this `table`, or with table:name that of one column or property")
	exclusive(cmd, "target", "accept")
	return a.migrationFlags(cmd)
}

func (a *app) acceptDrift(ctx context.Context, runner *migrate.Runner, names []string) error {
	accepted, err := runner.AcceptDrift(ctx, names...)
	if err != nil {
		return err
	}
	return a.show(object{"namespace": runner.Namespace(), "accepted": accepted}, func(out *render.Printer) {
		for _, drift := range accepted {
			out.Printf("Accepted in %s:\n", drift.Table)
			for _, difference := range drift.Differences {
				out.Printf("  %s\n", difference.String())
			}
		}
	})
}
