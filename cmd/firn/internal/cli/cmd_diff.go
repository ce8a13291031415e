package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/cmd/firn/internal/render/diffpage"
	"github.com/firn/firn/collection"
)

const (
	// smallDiff is the most rows that a terminal shows the values of, and markdownRows how many of each kind Markdown does.
	smallDiff    = 20
	markdownRows = 5
)

// comparing is the flags of diff.
type comparing struct {
	collection.DiffOptions
	to         output
	bbox       string
	asOf       moment
	isMarkdown bool
}

func newDiffCommand(a *app) *cobra.Command {
	var c comparing
	cmd := &cobra.Command{
		Use:   "diff [COLLECTION [FROM [TO]]]",
		Short: "Show which rows and columns changed",
		Long: `Show what changed in columns and rows between two versions. TO defaults to the current version.
With no versions, it compares the current one with the working files, and with no collection it
does so for the whole project.

With --key, or the collection's own key, rows are added, removed or changed. Without a key they
are only added or removed. Rows are compared in the columns that both sides have. On a terminal,
or with -v, a small diff shows the values too.

-o writes the rows that differ, with a column _change; an .html file is a map that works offline.
--format markdown writes a summary for a pull request.

` + anyTableHelp + ` With none, it shows the last commit.`,
		GroupID: groupCommon,
		Example: `  firn diff
  firn diff roads 1.0.0 1.2.0 --key id --ignore updated_at
  firn diff roads --as-of 2026-03-31 --where "lanes > 2" -o changes.html
  firn diff roads 1.0.0 --old-values -o changes.parquet
  firn diff --format markdown`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := c.check(a, cmd, args); err != nil {
				return err
			}
			if _, err := a.table(cmd.Context(), argument(args, 0)); err != nil {
				return err
			}
			if len(args) == 0 {
				return c.runOnProject(cmd.Context(), a)
			}
			return c.run(cmd.Context(), a, args)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVarP(&c.Key, "key", "k", nil, "the `column` that identifies a row, or several")
	flags.BoolVar(&c.NoKey, "no-key", false, "compare whole rows, even if the collection has a key")
	flags.StringSliceVar(&c.Columns, "columns", nil, "compare only the columns with these `names`")
	flags.StringSliceVar(&c.Ignore, "ignore", nil, "do not compare the columns with these `names`")
	flags.StringVar(&c.Where, "where", "", "only rows that meet this `condition`, before or after")
	flags.StringVar(&c.bbox, "bbox", "", "only features whose bounding box intersects `xmin,ymin,xmax,ymax`, before or after")
	flags.BoolVar(&c.Native, "native", false, "--bbox is in the collection's own coordinates")
	flags.Var(&c.asOf, "as-of", "compare from the version that was current at this `date` or time, in UTC")
	flags.BoolVar(&c.OldValues, "old-values", false, "in a file, also write each changed row as it was")
	exclusive(cmd, "key", "no-key")
	c.to.addFlags(flags, formatNames(formatHTML)+", markdown")
	return a.catalogFlags(cmd)
}

func (c *comparing) check(a *app, cmd *cobra.Command, args []string) (err error) {
	given := cmd.Flags().Changed
	c.Key, c.Columns, c.Ignore = trimmed(c.Key), trimmed(c.Columns), trimmed(c.Ignore)
	c.isMarkdown = c.to.format == "markdown" || c.to.format == "md" || c.to.format == "" && strings.EqualFold(filepath.Ext(c.to.path), ".md")
	if !c.isMarkdown {
		err = c.to.resolve(a, formatHTML)
	}
	if err == nil && given("bbox") {
		c.BBox, err = parseBox(c.bbox)
	}
	c.KeepRows = c.to.Format != "" || c.isMarkdown || c.showsValues(a)
	switch particular := slices.IndexFunc([]string{"key", "columns", "where", "bbox"}, given); {
	case err != nil:
		return err
	case len(args) == 0 && (particular >= 0 || c.to.Format != ""):
		return usagef("name a COLLECTION; --key, --columns, --where, --bbox and files of rows are for one at a time")
	case given("as-of") && len(args) > 1:
		return usagef("give FROM or --as-of, not both")
	case given("where") && strings.TrimSpace(c.Where) == "":
		return usagef("--where is empty")
	case c.OldValues && c.to.Format == "" && !c.isMarkdown:
		return usagef("--old-values is for a file of rows; name one with -o")
	}
	return nil
}

func (c *comparing) showsValues(a *app) bool {
	return !a.json && c.to.Format == "" && (a.verbose || render.IsTerminal(a.stdout))
}

// compare makes one comparison. The caller must Close it.
func (c *comparing) compare(ctx context.Context, a *app, id, from, to string, opts collection.DiffOptions) (d shownDiff, err error) {
	if a.loadedTable != nil {
		d.Diff, err = a.compareTable(ctx, a.loadedTable, from, to, opts)
	} else {
		d.Diff, err = a.opened.Diff(ctx, id, from, to, opts)
	}
	if err != nil {
		return d, err
	}
	a.warn(d.Notices...)
	if c.isMarkdown {
		d.examples, err = d.Examples(ctx, markdownRows)
	} else if c.showsValues(a) && d.differingRows() <= smallDiff {
		d.examples, err = d.Examples(ctx, smallDiff)
	}
	if err != nil {
		d.Close()
	}
	return d, err
}

func (c *comparing) run(ctx context.Context, a *app, args []string) (err error) {
	id, from := args[0], argument(args, 1)
	if a.loadedTable == nil {
		_, id, err = a.collection(id)
	}
	if err == nil && !c.asOf.IsZero() {
		from, err = a.versionAt(ctx, args[0], c.asOf)
	}
	if err != nil {
		return err
	}
	d, err := c.compare(ctx, a, id, from, argument(args, 2), c.DiffOptions)
	if err != nil {
		return err
	}
	defer d.Close()
	if c.to.Format != "" {
		if err := c.to.write(ctx, a, d.Collection, func(w io.Writer) error { return a.writeDiff(ctx, w, d.Diff, c.to) }); err != nil || c.to.toStdout() {
			return err
		}
	}
	defer a.printStats(d.Stats)
	return c.show(ctx, a, []shownDiff{d}, struct {
		*collection.Diff
		Output string `json:"output,omitempty"`
	}{d.Diff, c.to.path})
}

// runOnProject shows every collection that differs. A column named by --ignore need not be in all of them.
func (c *comparing) runOnProject(ctx context.Context, a *app) error {
	p, err := a.project()
	if err != nil {
		return err
	}
	backend, err := p.Backend(ctx)
	if err != nil {
		return err
	}
	ids, err := backend.Collections(ctx)
	if err != nil {
		return err
	}
	var shown []shownDiff
	diffs, opts := []*collection.Diff{}, c.DiffOptions
	opts.IgnoreUnknown = true
	for _, id := range ids {
		from := ""
		if !c.asOf.IsZero() {
			version, err := p.VersionAt(ctx, id, c.asOf.Time)
			if from = version.Number; errors.Is(err, collection.ErrNoVersion) {
				a.warn("left out " + id + ": " + err.Error())
				continue
			} else if err != nil {
				return err
			}
		}
		d, err := c.compare(ctx, a, id, from, "", opts)
		if err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
		if d.Close(); !d.isEmpty() {
			shown, diffs = append(shown, d), append(diffs, d.Diff)
		}
	}
	return c.show(ctx, a, shown, object{"collections": diffs})
}

func (c *comparing) show(ctx context.Context, a *app, diffs []shownDiff, data any) error {
	if c.isMarkdown {
		a.progress.Clear()
		err := c.to.write(ctx, a, "", func(w io.Writer) error { _, err := io.WriteString(w, a.markdown(diffs)); return err })
		if err != nil || c.to.toStdout() {
			return err
		}
	}
	return a.show(data, func(out *render.Printer) {
		if len(diffs) == 0 {
			out.Printf("No differences.\n")
		}
		for i, d := range diffs {
			if i > 0 {
				out.Printf("\n")
			}
			if c.isMarkdown {
				d.examples = nil
			}
			a.printDiff(d)
		}
		if !c.to.toStdout() {
			out.Printf("Wrote %s.\n", render.Bold.On(c.to.path))
		}
	})
}

func (a *app) writeDiff(ctx context.Context, w io.Writer, diff *collection.Diff, to output) error {
	if to.Format != formatHTML {
		written, err := diff.Write(ctx, w, to.WriteOptions)
		if err == nil {
			a.warn(written.Notices...)
		}
		return err
	}
	if a.loadedTable != nil {
		return diffpage.Write(ctx, w, diff, nil)
	}
	backend, err := a.opened.Backend(ctx)
	if err != nil {
		return err
	}
	versions, _ := backend.Versions(ctx, diff.Collection) // some catalogs keep no history, and the page works without it
	return diffpage.Write(ctx, w, diff, versions)
}
