package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/migrate"
)

func newHistoryCommand(a *app) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "history",
		GroupID: groupSchema,
		Short:   "List the migrations that the catalog has recorded",
		Long:    "List the namespace's migration history, as the catalog has it. No migration file is read.",
		Example: "  firn history\n  firn history --all --json",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			m, err := a.migrations()
			if err != nil {
				return err
			}
			runner, err := m.Runner(cmd.Context())
			if err != nil {
				return err
			}
			entries, err := runner.History(cmd.Context(), all)
			if err != nil {
				return err
			}
			return a.show(map[string]any{"namespace": m.Namespace, "history": entries}, func(out *render.Printer) {
				if len(entries) == 0 {
					out.Printf("No migration has run in %s.\n", m.Namespace)
					return
				}
				out.Table(historyTable(entries, all || a.verbose))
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
	var accept []string
	cmd := &cobra.Command{
		Use:     "stamp",
		GroupID: groupSchema,
		Short:   "Record migrations as applied without running them",
		Long: `Record migrations as applied, for tables that have their changes already. It runs nothing and
checks no table.

With --accept, take an applied migration's edited file as what was applied.`,
		Example: "  firn stamp --target 4\n  firn stamp --accept 2",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			runner, err := a.runner(cmd.Context())
			if err != nil {
				return err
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
			return a.show(map[string]any{"namespace": a.found.Namespace, "migrations": entries}, func(out *render.Printer) {
				for _, e := range entries {
					out.Printf("%s %s  %s\n", verb, render.Bold.On(e.Version), e.Description)
				}
				if len(entries) == 0 {
					out.Printf("%s in %s.\n", nothing, a.found.Namespace)
				}
			})
		},
	}
	versionFlag(cmd, &target, "stop after this `version` (default: stamp all)")
	cmd.Flags().StringSliceVar(&accept, "accept", nil, "accept the edits to this applied `version`")
	exclusive(cmd, "target", "accept")
	return a.migrationFlags(cmd)
}

// printMigrations is the migrations half of "firn status".
func printMigrations(out *render.Printer, namespace string, statuses []migrate.Status) {
	if len(statuses) == 0 {
		out.Printf("No migrations in %s yet; write one with 'firn revision'.\n", namespace)
		return
	}
	out.Printf("Migrations in %s:\n", namespace)
	table := &render.Table{Indent: "  "}
	for _, m := range statuses {
		marker, note := string(m.State), m.Note
		if m.State == migrate.Failed {
			marker = strings.ToUpper(marker)
		}
		switch {
		case m.Path == "":
			note = "its file is missing"
		case m.Edited:
			note = "edited since it was applied"
		case m.OutOfOrder:
			note = "out of order: a later one is applied"
		}
		marker = "[" + marker + strings.Repeat(" ", max(len(migrate.RolledBack)-len(marker), 0)) + "]"
		table.Row(stateStyle(m.State).On(marker), m.Version, m.Description, m.AppliedAt, render.Yellow.On(note))
	}
	out.Table(table)
}
