package cli

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/cmd/firn/internal/render/diffpage"
	"github.com/firn/firn/collection"
)

func newDiffCommand(a *app) *cobra.Command {
	var opts collection.DiffOptions
	var to output
	cmd := &cobra.Command{
		Use:   "diff COLLECTION [FROM [TO]]",
		Short: "Show what changed in columns and rows",
		Long: `Show what changed in columns and rows between two versions. TO defaults to the current version.
With no versions, it compares the current one with the working files.

With --key, or the table's identifier fields, rows are added, removed or changed. Without a key
they are only added or removed. Rows are compared in the columns that both sides have.

-o writes the rows that differ, with a column _change; an .html file is a map that works offline.`,
		GroupID: groupRead,
		Example: `  firn diff roads
  firn diff roads 1.0.0 1.2.0 --key id
  firn diff roads 1.0.0 --key id -o changes.html
  firn diff roads 1.0.0 --key id -o changes.parquet`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := to.resolve(a, formatHTML); err != nil {
				return err
			}
			p, id, err := a.collection(args[0])
			if err != nil {
				return err
			}
			opts.Key, opts.KeepRows = trimmed(opts.Key), to.Format != ""
			diff, err := p.Diff(cmd.Context(), id, argument(args, 1), argument(args, 2), opts)
			if err != nil {
				return err
			}
			defer diff.Close()
			a.warn(diff.Notices...)
			if opts.KeepRows {
				if err := to.write(cmd.Context(), a, diff.Collection, func(w io.Writer) error { return a.writeDiff(cmd.Context(), w, diff, to) }); err != nil || to.toStdout() {
					return err
				}
			}
			defer a.printStats(diff.Stats)
			return a.show(struct {
				*collection.Diff
				Output string `json:"output,omitempty"`
			}{diff, to.path}, func(out *render.Printer) {
				if a.printDiff(diff); opts.KeepRows {
					out.Printf("Wrote %s.\n", render.Bold.On(to.path))
				}
			})
		},
	}
	cmd.Flags().StringSliceVarP(&opts.Key, "key", "k", nil, "the `column` that identifies a row, or several")
	cmd.Flags().BoolVar(&opts.NoKey, "no-key", false, "compare whole rows, even if the table has identifier fields")
	exclusive(cmd, "key", "no-key")
	to.addFlags(cmd.Flags(), formatNames(formatHTML))
	return cmd
}

func (a *app) writeDiff(ctx context.Context, w io.Writer, diff *collection.Diff, to output) error {
	if to.Format != formatHTML {
		written, err := diff.Write(ctx, w, to.WriteOptions)
		if err == nil {
			a.warn(written.Notices...)
		}
		return err
	}
	backend, err := a.opened.Backend(ctx)
	if err != nil {
		return err
	}
	versions, _ := backend.Versions(ctx, diff.Collection) // some catalogs keep none, and the page does without
	return diffpage.Write(ctx, w, diff, versions)
}

func (a *app) printDiff(d *collection.Diff) {
	out, rows := a.out, d.Rows
	out.Printf("%s  %s → %s\n", render.Bold.On(d.Collection), d.From, d.To)
	assets := len(d.Assets.Added) + len(d.Assets.Removed) + len(d.Assets.Changed)
	if assets+len(d.Schema) == 0 && rows.Added+rows.Removed+rows.Changed == 0 {
		out.Printf("No differences.\n")
		return
	}
	if assets > 0 {
		out.Printf("\nFiles\n")
		list := a.newFileList()
		for i, keys := range [][]string{d.Assets.Added, d.Assets.Removed, d.Assets.Changed} {
			for _, key := range keys {
				list.add([]render.Styled{render.Green.On("added"), render.Red.On("removed"), render.Yellow.On("changed")}[i], key, "")
			}
		}
		list.print()
	}
	if len(d.Schema) > 0 {
		out.Printf("\nSchema\n")
	}
	for _, c := range d.Schema {
		if c.Breaking {
			out.Printf("  %s  %s\n", c.Text, render.Red.On("[BREAKING]"))
		} else {
			out.Printf("  %s\n", c.Text)
		}
	}
	if rows.Added+rows.Removed+rows.Changed == 0 {
		out.Printf("\nNo rows differ.\n")
		return
	}
	table := &render.Table{Indent: "  ", Right: []int{0}}
	table.Row(render.Green.On(render.Number(rows.Added)), "added")
	table.Row(render.Red.On(render.Number(rows.Removed)), "removed")
	if len(d.Key) == 0 {
		out.Printf("\nRows, by content\n")
		if out.Table(table); rows.Added > 0 && rows.Removed > 0 {
			out.Printf("%s\n", render.Dim.On("A changed row counts as both; --key COLUMN tells them apart."))
		}
		return
	}
	table.Row(render.Yellow.On(render.Number(rows.Changed)), "changed")
	for _, name := range slices.SortedFunc(maps.Keys(rows.Columns), func(x, y string) int {
		return cmp.Or(cmp.Compare(rows.Columns[y], rows.Columns[x]), cmp.Compare(x, y))
	}) {
		table.Row(render.Dim.On(render.Number(rows.Columns[name])), render.Dim.On("  in "+name))
	}
	out.Printf("\nRows, by %s\n", strings.Join(d.Key, " and "))
	out.Table(table)
}
