package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/maintain"
)

func newMaintainCommand(a *app) *cobra.Command {
	var opts maintain.Options
	var all bool
	var only []string
	cmd := a.catalogFlags(&cobra.Command{
		Use:     "maintain [TABLE...]",
		Short:   "Compact and clean up any Iceberg table",
		GroupID: groupProject,
		Long: `Report each table's small files, delete files, manifests, old snapshots and orphan files.

With --apply, expire old snapshots, delete orphan files and compact the rest, following the table's
own properties. No row changes, and other writers can keep working. A collection keeps every version.

Give each TABLE as namespace.table, or by its name alone if a namespace is chosen.`,
		Example: `  firn maintain --all
  firn maintain sales.orders --apply
  firn maintain --all --catalog-name prod --only expire,orphans --apply`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, names []string) error {
			for _, task := range only {
				opts.Only = append(opts.Only, maintain.Task(task))
			}
			if all == (len(names) > 0) {
				return usagef("name the tables, or pass --all")
			}
			if cmd.Flags().Changed("orphan-age") {
				opts.OrphanAge = max(opts.OrphanAge, 1) // zero would mean the default
			}
			if err := opts.Check(); err != nil {
				return usageError{err}
			}
			cat, tables, err := a.tablesToMaintain(cmd.Context(), names)
			if err != nil {
				return err
			}
			opts.Memory, opts.Progress = int64(a.memory), a.progress.Update
			reports, err := maintain.Run(cmd.Context(), cat, tables, opts)
			return errors.Join(err, a.show(object{"tables": orEmpty(reports)}, func(out *render.Printer) { printUpkeep(out, reports, opts.Apply) }))
		},
	})
	flags := cmd.Flags()
	flags.BoolVar(&all, "all", false, "take every table of the chosen namespaces, or else of the catalog")
	flags.BoolVar(&opts.Apply, "apply", false, "do the work")
	flags.StringSliceVar(&only, "only", nil, "limit it to some `tasks`: expire, orphans, compact")
	flags.DurationVar(&opts.OrphanAge, "orphan-age", maintain.DefaultOrphanAge, "how old a file that no snapshot names must be; at least 24h")
	flags.BoolVar(&opts.DiscardDropped, "discard-dropped", false, "give up the values of dropped columns, which a migration's rollback would bring back")
	return cmd
}

// tablesToMaintain finds every named table before any is changed. No names mean all tables.
func (a *app) tablesToMaintain(ctx context.Context, names []string) (cat catalog.Catalog, tables []table.Identifier, err error) {
	w, err := a.migrations()
	if err != nil {
		return nil, nil, err
	}
	if cat, err = w.Connect(ctx); err != nil {
		return nil, nil, err
	}
	for _, name := range names {
		found, err := a.findTables(ctx, name)
		if err != nil {
			return nil, nil, err
		}
		for _, tbl := range found {
			tables = append(tables, tbl.Identifier())
		}
	}
	if len(names) > 0 {
		return cat, tables, nil
	}
	var namespaces []table.Identifier
	if w.NamespacesChosen {
		for _, name := range w.Namespaces {
			if exists, err := cat.CheckNamespaceExists(ctx, strings.Split(name, ".")); err != nil {
				return nil, nil, err
			} else if !exists {
				return nil, nil, fmt.Errorf("%s: %w", name, catalog.ErrNoSuchNamespace)
			}
			namespaces = append(namespaces, strings.Split(name, "."))
		}
	}
	tables, err = lake.Tables(ctx, cat, namespaces...)
	return cat, tables, err
}

func printUpkeep(out *render.Printer, reports []*maintain.Report, applied bool) {
	if len(reports) == 0 {
		out.Printf("There are no tables.\n")
		return
	}
	health := &render.Table{Header: []string{"TABLE", "DATA FILES", "SIZE", "SMALL", "DELETE FILES", "MANIFESTS", "SNAPSHOTS"}, Right: []int{1, 2, 3, 4, 5, 6}}
	for _, r := range reports {
		h, n := r.Health, render.Number[int]
		health.Row(r.Table, n(h.DataFiles.Count), render.Bytes(h.DataFiles.Bytes), n(h.SmallFiles.Count), n(h.DeleteFiles.Count), n(h.Manifests.Count), n(h.Snapshots))
	}
	out.Table(health)
	due, failed := false, false
	for _, r := range reports {
		due, failed = due || r.Due(), failed || r.Error != ""
		if !r.Due() && len(r.Notices) == 0 {
			continue
		}
		out.Printf("\n%s\n", render.Bold.On(r.Table))
		for _, line := range upkeepLines(r) {
			out.Printf("  %s\n", line)
		}
		for _, notice := range r.Notices {
			out.Printf("  %s %s\n", render.Yellow.On("Note:"), notice)
		}
	}
	if due && !applied {
		out.Printf("\nNothing was changed. Pass --apply to do this.\n")
	} else if !due && !failed {
		out.Printf("\nNothing to do.\n")
	}
}

func upkeepLines(r *maintain.Report) (lines []string) {
	add := func(count int, toDo, done, what string) {
		if r.Applied {
			toDo = done
		}
		if count > 0 {
			lines = append(lines, toDo+" "+what)
		}
	}
	files := func(f maintain.Files, noun string) string {
		return fmt.Sprintf("%s (%s)", render.Count(f.Count, noun), render.Bytes(f.Bytes))
	}
	e, c := r.Expiry, r.Compaction
	add(len(e.Refs), "Expire", "Expired", "the tags or branches "+render.Some(e.Refs, 10))
	add(e.Snapshots, "Expire", "Expired", render.Count(e.Snapshots, "snapshot"))
	add(e.Files.Count, "Delete", "Deleted", files(e.Files, "file")+" of expired snapshots")
	add(r.Orphans.Count, "Delete", "Deleted", files(r.Orphans, "orphan file"))
	into := render.Number(c.Written.Count)
	if r.Applied {
		into = files(c.Written, "file")
	}
	add(c.DataFiles.Count, "Compact", "Compacted", files(c.DataFiles, "data file")+" into "+into)
	add(c.DeleteFiles, "Retire", "Retired", render.Count(c.DeleteFiles, "delete file"))
	add(c.Manifests, "Merge", "Merged", render.Count(c.Manifests, "manifest"))
	return lines
}
