package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/migrate"
)

// migrationStatus is the migrations half of "firn status". It adds to the data, and returns what prints it.
func (a *app) migrationStatus(ctx context.Context, data object) (func(*render.Printer), error) {
	runners, err := a.runners(ctx, true)
	if err != nil {
		return nil, err
	}
	var each []object
	var all [][]migrate.Status
	for _, runner := range runners {
		statuses, err := runner.Status(ctx)
		if err != nil {
			return nil, err
		}
		each, all = append(each, object{"namespace": runner.Namespace(), "migrations": statuses}), append(all, statuses)
	}
	maps.Copy(data, a.byNamespace(each))
	return func(out *render.Printer) {
		switch names := a.workspace.Namespaces; {
		case len(slices.Concat(all...)) == 0:
			out.Printf("No migrations in %s yet; write one with 'firn revision'.\n", strings.Join(names, ", "))
		case len(all) == 1:
			out.Printf("Migrations in %s:\n", names[0])
			out.Table(statusList(all[0]))
		default:
			out.Table(statusGrid(names, all))
		}
	}, nil
}

func statusList(statuses []migrate.Status) *render.Table {
	table := &render.Table{Indent: "  "}
	for _, m := range statuses {
		marker := string(m.State)
		if m.State == migrate.Failed {
			marker = strings.ToUpper(marker)
		}
		marker = "[" + marker + strings.Repeat(" ", max(len(migrate.RolledBack)-len(marker), 0)) + "]"
		table.Row(stateStyle(m.State).On(marker), m.Version, m.Description, m.AppliedAt, render.Yellow.On(statusNote(m)))
	}
	return table
}

// statusGrid has a row for each migration and a column for each namespace. Namespaces with folders of
// their own may give one number to different migrations.
func statusGrid(namespaces []string, all [][]migrate.Status) *render.Table {
	type migration struct{ version, description string }
	cells := map[migration][]any{}
	for i, statuses := range all {
		for _, m := range statuses {
			key, text := migration{m.Version, m.Description}, string(m.State)
			if cells[key] == nil {
				cells[key] = slices.Repeat([]any{"-"}, len(all))
			}
			if note := statusNote(m); note != "" {
				text += " (" + note + ")"
			}
			cells[key][i] = stateStyle(m.State).On(text)
		}
	}
	table := &render.Table{Header: append([]string{"VERSION", "DESCRIPTION"}, namespaces...)}
	inOrder := func(a, b migration) int { return strings.Compare(a.version+a.description, b.version+b.description) }
	for _, key := range slices.SortedFunc(maps.Keys(cells), inOrder) {
		table.Row(append([]any{key.version, key.description}, cells[key]...)...)
	}
	return table
}

func statusNote(m migrate.Status) string {
	switch {
	case m.Path == "":
		return "its file is missing"
	case m.Edited:
		return "edited since it was applied"
	case m.OutOfOrder:
		return "out of order: a later one is applied"
	}
	return m.Note
}
