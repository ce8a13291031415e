package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/project"
)

func newVersionCommand(a *app) *cobra.Command {
	return parent(&cobra.Command{
		Use:     "version",
		Short:   "List, roll back, revert, prune and number a collection's versions",
		GroupID: groupData,
		Example: `  firn version list roads
  firn version rollback roads 1.0.0
  firn version prune roads --keep 5`,
	}, newVersionListCommand(a), newVersionCurrentCommand(a), newVersionRollbackCommand(a), newVersionRevertCommand(a), newVersionPruneCommand(a), newVersionBumpCommand(a))
}

// backend opens the project's backend, and resolves the collection that a command names.
func (a *app) backend(cmd *cobra.Command, idOrPath string) (collection.Backend, string, error) {
	p, id, err := a.collection(idOrPath)
	if err != nil {
		return nil, "", err
	}
	backend, err := p.Backend(cmd.Context())
	return backend, id, err
}

func newVersionListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list COLLECTION",
		Short: "List a collection's versions, oldest first",
		Long: `List a collection's versions, oldest first. A star marks the current one.

To read a version from another engine, use its number as an Iceberg tag. DuckDB needs the
snapshot id instead.`,
		Example: "  firn version list roads\n  firn version list roads --json",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			backend, id, err := a.backend(cmd, args[0])
			if err != nil {
				return err
			}
			versions, err := backend.Versions(cmd.Context(), id)
			if err != nil {
				return err
			}
			entries := make([]object, len(versions))
			for i, v := range versions {
				entries[i] = versionData(v)
			}
			return a.show(object{"collection": id, "versions": entries}, func(out *render.Printer) {
				if len(versions) == 0 {
					out.Printf("%s has no versions.\n", id)
				} else {
					out.Table(versionTable(versions))
				}
			})
		},
	}
}

func versionData(v collection.Version) object {
	return object{
		"version": v.Number, "created": v.Created, "breaking": v.Breaking, "message": orNull(v.Message), "author": orNull(v.Author),
		"assets": v.AssetCount, "changes": orEmpty(v.Changes), "current": v.Current, "snapshot_id": orNull(snapshotText(v)),
	}
}

// snapshotText returns the snapshot id as a string. JSON output uses that too, because JavaScript would round the number.
func snapshotText(v collection.Version) string {
	if v.SnapshotID == 0 {
		return ""
	}
	return strconv.FormatInt(v.SnapshotID, 10)
}

func versionTable(versions []collection.Version) *render.Table {
	table := &render.Table{Header: []string{"  VERSION", "CREATED (UTC)", "", "CHANGED", "MESSAGE"}}
	if slices.ContainsFunc(versions, func(v collection.Version) bool { return v.SnapshotID != 0 }) {
		table.Header[2] = "SNAPSHOT"
	}
	for _, v := range versions {
		var number any = "  " + v.Number
		if v.Current {
			number = render.Green.On("* " + v.Number)
		}
		message, _, _ := strings.Cut(v.Message, "\n")
		if v.Breaking {
			message = "[BREAKING] " + message
		}
		table.Row(number, render.Time(v.Created), render.Dim.On(snapshotText(v)), render.Some(v.Changes, 2), message)
	}
	return table
}

func newVersionCurrentCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "current COLLECTION",
		Short:   "Show a collection's current version",
		Example: "  firn version current roads",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, id, err := a.collection(args[0])
			if err != nil {
				return err
			}
			view, err := p.Current(cmd.Context(), id)
			if err != nil {
				return err
			}
			v := view.Version
			data := versionData(v)
			data["collection"], data["rows"] = id, view.Rows
			return a.show(data, func(out *render.Printer) {
				out.Printf("%s %s", render.Bold.On(id), render.Bold.On(v.Number))
				if v.Breaking {
					out.Printf(" %s", render.Red.On("[BREAKING]"))
				}
				out.Printf("  %s\n", render.Dim.On(summary(view)))
				facts := factSheet{table: render.Table{Indent: "  "}}
				facts.add("Created", new(render.Time(v.Created)+" UTC"))
				facts.add("Author", &v.Author)
				facts.add("Snapshot", new(snapshotText(v)))
				facts.add("Changed", new(render.Some(v.Changes, 5)))
				facts.add("Message", &v.Message)
				out.Table(&facts.table)
			})
		},
	}
}

func newVersionRollbackCommand(a *app) *cobra.Command {
	var opts collection.RollbackOptions
	cmd := &cobra.Command{
		Use:   "rollback COLLECTION VERSION",
		Short: "Make another version the current one",
		Long: `Make an older or newer version the current one, including its columns, CRS and STAC.

No data is copied and no version is lost. Your working files do not change until you run
'firn restore'.`,
		Example: "  firn version rollback roads 1.0.0",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, id, err := a.collection(args[0])
			if err != nil {
				return err
			}
			result, err := p.Rollback(cmd.Context(), id, args[1], opts)
			if err != nil {
				return err
			}
			v := result.Version
			data := object{"collection": id, "restored_version": v.Number, "previous_version": result.Previous, "created": v.Created}
			return a.show(data, func(out *render.Printer) {
				if result.Previous == v.Number {
					out.Printf("%s is at %s.\n", render.Bold.On(id), render.Bold.On(v.Number))
				} else {
					out.Printf("%s is now at %s, and was at %s.\n", render.Bold.On(id), render.Bold.On(v.Number), result.Previous)
				}
				files := a.newFileList()
				for _, file := range result.OutOfStep {
					files.add(stateLabel(file), file.Path, "")
				}
				files.print()
				if len(result.OutOfStep) > 0 {
					out.Printf("The working files are untouched; 'firn restore %s' brings them to %s.\n", id, v.Number)
				}
			})
		},
	}
	cmd.Flags().BoolVarP(&opts.Force, "force", "f", false, "go across a migration, which is then pending again, or discard other engines' commits")
	return cmd
}

func newVersionPruneCommand(a *app) *cobra.Command {
	var opts collection.PruneOptions
	cmd := &cobra.Command{
		Use:   "prune COLLECTION",
		Short: "Delete old versions, and the files that only they use",
		Long: `Delete old versions, and the stored files that only they use. This cannot be undone.

Firn keeps the N newest versions, the current version and the N-1 that led to it, and any snapshot
that one of your own tags or branches needs. Working files are not touched.`,
		Example: "  firn version prune roads --keep 5 --dry-run\n  firn version prune roads --keep 5",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if opts.Keep < 1 {
				return usagef("--keep must be at least 1")
			}
			backend, id, err := a.backend(cmd, args[0])
			if err != nil {
				return err
			}
			pruned, err := backend.Prune(cmd.Context(), id, opts)
			if errors.Is(err, collection.ErrNoCollection) {
				pruned, err = &collection.Pruned{}, nil
			}
			if err != nil {
				return err
			}
			a.warn(pruned.Notices...)
			versions, numbers := []object{}, []string{}
			for _, v := range pruned.Versions {
				versions, numbers = append(versions, object{"version": v.Number, "created": v.Created}), append(numbers, v.Number)
			}
			data := object{"collection": id, "pruned": versions, "kept": pruned.Kept, "dry_run": opts.DryRun, "files_deleted": pruned.Files, "bytes_freed": pruned.Bytes}
			return a.show(data, func(out *render.Printer) {
				prune, free := "Pruned", "Freed"
				if opts.DryRun {
					prune, free = "Would prune", "Would free"
				}
				if pruned.Kept == 0 {
					out.Printf("%s has no versions.\n", id)
				} else if len(numbers) == 0 {
					out.Printf("Nothing to prune: %s keeps its %s.\n", render.Bold.On(id), render.Count(pruned.Kept, "version"))
				} else {
					out.Printf("%s %s of %s (%s), keeping %d.\n", prune, render.Count(len(numbers), "version"), render.Bold.On(id), render.Some(numbers, 10), pruned.Kept)
				}
				if len(numbers)+pruned.Files > 0 {
					out.Printf("%s %s in %s.\n", free, render.Bytes(pruned.Bytes), render.Count(pruned.Files, "file"))
				}
			})
		},
	}
	cmd.Flags().IntVarP(&opts.Keep, "keep", "k", 5, "keep `N` versions")
	cmd.Flags().BoolVarP(&opts.DryRun, "dry-run", "n", false, "say what would go, and delete nothing")
	return cmd
}

func newVersionBumpCommand(a *app) *cobra.Command {
	var opts project.BumpOptions
	var yes bool
	cmd := &cobra.Command{
		Use:   "bump COLLECTION VERSION",
		Short: "Record edits under a version number that you choose",
		Long: `Make the version VERSION from a collection's modified, renamed and deleted files, and from any
commits that other engines have made to its table. Untracked files are not included, and neither
are files that hold another version.`,
		Example: `  firn version bump roads 2.0.0 -m "New survey" --breaking --yes`,
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, id, err := a.collection(args[0])
			if err != nil {
				return err
			}
			if !yes && !a.json && render.IsTerminal(a.stdin) {
				opts.Confirm = func(modified, deleted []string) error {
					return a.confirmBump(cmd.Context(), args[1], modified, deleted)
				}
			}
			result, err := p.Bump(cmd.Context(), id, args[1], opts)
			if err != nil {
				return err
			}
			a.warn(result.Notices...)
			data := object{
				"collection": id, "version": result.View.Version.Number, "previous_version": cmp.Or(result.Previous, result.View.Version.Number),
				"created": result.Created, "breaking": result.Created && result.View.Version.Breaking, "message": orNull(opts.Message),
				"modified_files": orEmpty(result.Modified), "deleted_files": orEmpty(result.Deleted), "differences": orEmpty(result.Differences),
			}
			return a.show(data, func(*render.Printer) { a.printOutcome(result.Outcome, false) })
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&opts.Message, "message", "m", "", "say what changed")
	flags.StringVar(&opts.Message, "notes", "", "") // Portolan's name for it
	flags.Lookup("notes").Hidden = true
	flags.BoolVar(&opts.Breaking, "breaking", false, "mark the version as breaking")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask first, as it does on a terminal")
	return cmd
}

func (a *app) confirmBump(ctx context.Context, number string, modified, deleted []string) error {
	for _, file := range modified {
		a.log.Printf("  modified  %s\n", file)
	}
	for _, file := range deleted {
		a.log.Printf("  deleted   %s\n", file)
	}
	a.log.Printf("Record these as %s? [y/N] ", number)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case said := <-answer:
		if said != "y" && said != "yes" {
			return errors.New("cancelled; nothing was changed")
		}
		return nil
	}
}
