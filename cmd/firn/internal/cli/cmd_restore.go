package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/project"
)

func newRestoreCommand(a *app) *cobra.Command {
	var opts project.RestoreOptions
	cmd := &cobra.Command{
		Use:   "restore COLLECTION",
		Short: "Write a version back into the working files",
		Long: `Write the current version, or another one, into a collection's working files. Each file keeps its
path and format. In a GeoPackage, only the tracked layer changes. No new version is made.

If a file has unrecorded edits, other people's changes are merged into it. If there is nothing to
merge, or the edits conflict, the file is left alone and the command exits 1.

--force discards unrecorded edits. It also deletes files that the version does not have, provided
that Firn can restore them from another version.`,
		GroupID: groupCommon,
		Example: `  firn restore roads
  firn restore roads --version 1.0.0
  firn restore roads --asset north.parquet --force`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, id, err := a.collection(args[0])
			if err != nil {
				return err
			}
			restored, err := p.Restore(cmd.Context(), id, opts)
			return a.showRestored(id, restored, opts.DryRun, err)
		},
	}
	cmd.Flags().StringVar(&opts.Version, "version", "", "take the files from this `version`, not the current one")
	a.asOfFlag(cmd, &opts.Version)
	cmd.Flags().StringArrayVar(&opts.Assets, "asset", nil, "restore only the asset with this `name`; repeatable")
	cmd.Flags().BoolVarP(&opts.Force, "force", "f", false, "discard unrecorded edits")
	cmd.Flags().BoolVarP(&opts.DryRun, "dry-run", "n", false, "say what would happen, and change nothing")
	wholeRowsFlag(cmd.Flags(), &opts.WholeRows)
	return cmd
}

// showRestored shows what a restore did, and returns its error.
func (a *app) showRestored(id string, restored *project.Restored, dryRun bool, err error) error {
	if restored == nil {
		return err
	}
	a.warn(restored.Notices...)
	conflicts := project.ConflictsIn(err)
	return cmp.Or(a.show(object{
		"collection": id, "version": restored.Version, "dry_run": dryRun,
		"restored": orEmpty(restored.Written), "unchanged": orEmpty(restored.Unchanged), "deleted": orEmpty(restored.Deleted),
		"edited": orEmpty(restored.Edited), "left": orEmpty(restored.Left), "merged": mergesData(restored.Merged), "conflicts": conflictsData(conflicts),
	}, func(out *render.Printer) {
		a.printRestored(id, restored, dryRun)
		a.printConflicts(conflicts, someConflicts)
	}), err)
}

func (a *app) printRestored(id string, r *project.Restored, dryRun bool) {
	switch {
	case len(r.Written)+len(r.Edited)+len(r.Deleted) == 0:
		a.out.Printf("The files of %s already hold version %s.\n", render.Bold.On(id), r.Version)
	case dryRun:
		a.out.Printf("Would restore %s of %s from version %s.\n", render.Count(len(r.Written), "file"), render.Bold.On(id), r.Version)
	default:
		a.out.Printf("Restored %s of %s from version %s.\n", render.Count(len(r.Written), "file"), render.Bold.On(id), r.Version)
	}
	list := a.newFileList()
	add := func(files []string, state render.Styled, remark string) {
		for _, file := range files {
			list.add(state, file, remark)
		}
	}
	add(r.Edited, render.Yellow.On("kept"), "has unrecorded edits")
	for _, file := range r.Written {
		if slices.ContainsFunc(r.Merged, func(m project.Merge) bool { return m.Path == file }) {
			list.add(render.Green.On("merged"), file, "keeps its unrecorded edits")
		} else {
			list.add(render.Green.On("restored"), file, "")
		}
	}
	add(r.Deleted, render.Red.On("deleted"), "")
	add(r.Left, render.Dim.On("left"), "belongs to another version")
	list.print()
	switch {
	case r.Version == r.Current || dryRun:
	case strings.Contains(r.Version, "@") && !strings.Contains(r.Current, "@"): // main cannot be rolled back to a branch's version
		a.out.Printf("The collection is still at %s.\n", r.Current)
	default:
		a.out.Printf("The collection is still at %s; 'firn version rollback %s %s' moves it too.\n", r.Current, id, r.Version)
	}
}
