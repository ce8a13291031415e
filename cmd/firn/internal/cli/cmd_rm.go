package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/project"
)

func newRemoveCommand(a *app) *cobra.Command {
	var opts project.RemoveOptions
	var force, keep bool
	cmd := &cobra.Command{
		Use:     "rm PATH...",
		Short:   "Remove files and their rows from a collection",
		GroupID: groupData,
		Long: `Make a new version without these files and their rows. Earlier versions still have them.

Pass --keep to leave the files on disk and list them in .firnignore, or --force to delete them.
A file with unrecorded edits is never deleted.`,
		Example: `  firn rm --keep roads/2019.parquet
  firn rm --force roads/2019.parquet -m "Superseded"
  firn rm --dry-run roads`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !force && !keep && !opts.DryRun {
				return errors.New("say what becomes of the file: --force deletes it, --keep leaves it on disk, and --dry-run only shows the result")
			}
			p, err := a.project()
			if err != nil {
				return err
			}
			opts.Delete = force && !keep
			result, err := p.Remove(cmd.Context(), args, opts)
			if result == nil || err != nil && len(result.Collections) == 0 {
				return err
			}
			data := object{
				"removed": orEmpty(result.Files), "skipped": orEmpty(result.Skipped), "kept_on_disk": keep, "dry_run": opts.DryRun,
				"versions": a.versionsMade(result.Collections),
			}
			return errors.Join(err, a.show(data, func(out *render.Printer) {
				for _, o := range result.Collections {
					if o.Created {
						a.printOutcome(o, opts.DryRun)
					}
				}
				for _, file := range result.Skipped {
					out.Printf("%s is not tracked, and is left alone.\n", file)
				}
				switch {
				case opts.DryRun || len(result.Files) == 0 || err != nil:
				case opts.Delete:
					out.Printf("Deleted %s.\n", render.Some(result.Files, 3))
				default:
					out.Printf("Kept %s on disk, ignored.\n", render.Some(result.Files, 3))
				}
			}))
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&force, "force", "f", false, "delete the working files too")
	flags.BoolVar(&keep, "keep", false, "leave the working files on disk")
	flags.BoolVar(&opts.Outdated, "outdated", false, "also remove files that someone else has changed or added since you last restored")
	flags.BoolVarP(&opts.DryRun, "dry-run", "n", false, "show the result, and change nothing")
	flags.StringVarP(&opts.Message, "message", "m", "", "say why (default \"Removed FILE\")")
	return cmd
}
