package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
)

func newLogCommand(a *app) *cobra.Command {
	var limit int
	var key, row []string
	var version string
	cmd := &cobra.Command{
		Use:   "log [COLLECTION]",
		Short: "Show who changed what, and when",
		Long: `Show versions and rollbacks, newest first, each with its author, time, message, row counts and
schema changes. Without a collection it shows those of the whole project.

--row follows one row through the current version's ancestors, with its old and new values, even
if it is gone. It finds the row by the collection's key, or by the columns that --key names.

` + anyTableHelp + ` The log is then that of its commits.`,
		GroupID: groupCommon,
		Example: `  firn log
  firn log parcels --limit 5
  firn log parcels --row 1042
  firn log parcels --key district,number --row north,17`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch tbl, err := a.table(cmd.Context(), argument(args, 0)); {
			case cmd.Flags().Changed("limit") && limit < 1:
				return usagef("--limit must be at least 1")
			case err != nil:
				return err
			case tbl != nil && (row != nil || key != nil):
				return usagef("--row and --key need the versions of a collection; for a table, use 'firn diff' with --where")
			case tbl != nil:
				return a.showTableLog(cmd.Context(), args[0], version, limit)
			case row == nil && (key != nil || version != ""):
				return usagef("--key, --version and --as-of go with --row")
			case row != nil && len(args) == 0:
				return usagef("--row needs a COLLECTION")
			case row != nil:
				return a.logRow(cmd.Context(), args[0], version, trimmed(key), row, limit)
			}
			p, id, err := a.collection(argument(args, 0))
			if err != nil {
				return err
			}
			entries, err := p.Log(cmd.Context(), id, limit)
			if err != nil {
				return err
			}
			branch, err := p.Branch()
			if err != nil {
				return err
			}
			return a.show(object{"branch": branch, "entries": orEmpty(entries)}, func(out *render.Printer) {
				if a.printBranch(branch); len(entries) == 0 {
					out.Printf("There are no versions yet; 'firn add' makes the first.\n")
				}
				for i, entry := range entries {
					if i > 0 {
						out.Printf("\n")
					}
					a.printLogEntry(entry, id == "")
				}
			})
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&limit, "limit", 0, "at most the `N` newest entries")
	flags.StringArrayVar(&row, "row", nil, "follow the row whose key has this `value`; repeat it, or use commas, for a key of several columns")
	flags.StringSliceVarP(&key, "key", "k", nil, "the `column` that identifies a row, or several")
	flags.StringVar(&version, "version", "", "follow the row back from this `version`, not the current one")
	a.asOfFlag(cmd, &version)
	return a.catalogFlags(cmd)
}

// printLogHeading starts an entry of either log.
func (a *app) printLogHeading(title string, when time.Time, author string, marks ...render.Styled) {
	a.out.Printf("%s  %s", render.Yellow.On(title), render.Dim.On(render.Time(when)+" UTC"))
	if author != "" {
		a.out.Printf("  %s", author)
	}
	for _, mark := range marks {
		a.out.Printf("  %s", mark)
	}
	a.out.Printf("\n")
}

func (a *app) printMessage(message string) {
	for line := range strings.Lines(strings.TrimSpace(message)) {
		a.out.Printf("  %s\n", strings.TrimRight(line, "\r\n"))
	}
}

func (a *app) printLogEntry(e collection.LogEntry, withCollection bool) {
	title := e.Version
	if e.Kind == "rollback" {
		title = "rollback to " + e.Version + " from " + e.Previous
	}
	if withCollection {
		title = e.Collection + " " + title
	}
	var marks []render.Styled
	if e.Breaking {
		marks = append(marks, render.Red.On("[BREAKING]"))
	}
	if e.Current {
		marks = append(marks, render.Green.On("(current)"))
	}
	a.printLogHeading(title, e.Time, e.Author, marks...)
	a.printMessage(e.Message)
	facts := factSheet{table: render.Table{Indent: "  "}}
	facts.add("Merges", &e.Merged)
	if e.Rows != nil {
		facts.add("Rows", new(rowCountsText(e.Rows.Added, e.Rows.Removed, e.Rows.Changed)))
	}
	listed := 3
	if a.verbose {
		listed = len(e.Files)
	}
	facts.add("Files", new(render.Some(e.Files, listed)))
	for i, change := range e.Schema {
		facts.add([]string{"Schema", ""}[min(i, 1)], &change.Text)
	}
	if a.out.Table(&facts.table); e.Pruned {
		a.out.Printf("  %s\n", render.Dim.On("The history before this version was pruned."))
	}
}

// rowCountsText is "3 added, 1 changed".
func rowCountsText(added, removed, changed int64) string {
	return cmp.Or(countsText([]int64{added, removed, changed}, "added", "removed", "changed"), "none changed")
}

func (a *app) logRow(ctx context.Context, idOrPath, version string, key, values []string, limit int) error {
	p, id, err := a.collection(idOrPath)
	if err != nil {
		return err
	}
	view, err := p.View(ctx, id, version)
	if err != nil {
		return err
	}
	log, err := view.LogRow(ctx, key, values)
	if err != nil {
		return err
	}
	row := strings.Join(log.Key, ", ") + " = " + strings.Join(values, ", ")
	if len(log.Events) == 0 {
		pruned := ""
		if log.PrunedBefore != "" {
			pruned = ", though the history before " + log.PrunedBefore + " was pruned"
		}
		return fmt.Errorf("no row has %s in %s %s or its ancestors%s", row, id, view.Version.Number, pruned)
	}
	if limit > 0 {
		log.Events = log.Events[:min(len(log.Events), limit)]
	}
	return a.show(log, func(out *render.Printer) {
		out.Printf("%s  %s\n", render.Bold.On(id), row)
		for _, e := range log.Events {
			out.Printf("\n")
			a.printLogHeading(cmp.Or(e.Version, "since "+view.Version.Number+", by another engine"), e.Time, e.Author)
			a.printMessage(e.Message)
			out.Printf("  %s", changeLabel(e.Kind))
			if e.Asset != "" {
				out.Printf(" %s", render.Dim.On("in "+e.Asset))
			}
			out.Printf("\n")
			a.printCells("    ", e.Cells)
		}
		if log.PrunedBefore != "" {
			out.Printf("\n%s\n", render.Dim.On("The history before "+log.PrunedBefore+" was pruned."))
		}
		if log.RepeatedIn != "" {
			out.Printf("\n%s\n", render.Dim.On("The history ends here, because several rows of "+log.RepeatedIn+" have "+row+". To go further back, name more columns with --key."))
		}
	})
}
