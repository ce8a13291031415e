package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/project"
)

func newStatusCommand(a *app) *cobra.Command {
	var only string
	var offline bool
	cmd := &cobra.Command{
		Use:     "status",
		Aliases: []string{"current"},
		Short:   "Show what is not yet recorded or applied",
		GroupID: groupProject,
		Long: `Show how the working files differ from each collection's current version, and which
migrations are applied.

A file is "modified" only if it has edits that no version holds. One left by a rollback, or
overtaken by another folder's work, is shown with the version that it is from.`,
		Example: `  firn status
  firn status -c roads --json`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.runStatus(cmd.Context(), only, offline)
		},
	}
	cmd.Flags().StringVarP(&only, "collection", "c", "", "show only the collection of this `id`")
	cmd.Flags().BoolVar(&offline, "offline", false, "do not ask the remote")
	return a.migrationFlags(cmd)
}

func (a *app) runStatus(ctx context.Context, only string, offline bool) error {
	p, m, err := a.halves()
	if err != nil {
		return err
	}
	data := object{}
	var statuses []project.CollectionStatus
	if p != nil || only != "" {
		var id string
		if p, id, err = a.collection(only); err != nil {
			return err
		}
		if statuses, err = p.Status(ctx, id); err != nil {
			return err
		}
		if !offline {
			if err := p.AskRemote(ctx, statuses, project.RemoteOptions{}); err != nil && !errors.Is(err, project.ErrNoRemote) {
				a.warn("the remote was not compared (--offline skips it): " + err.Error())
			}
		}
		data["collections"] = statusData(statuses)
	}
	var printMigrations func(*render.Printer)
	if m != nil && only == "" {
		if printMigrations, err = a.migrationStatus(ctx, data); err != nil {
			return err
		}
	}
	return a.show(data, func(out *render.Printer) {
		if len(statuses) > 0 || printMigrations == nil {
			a.printStatuses(statuses)
		}
		if len(statuses) > 0 && printMigrations != nil {
			out.Printf("\n")
		}
		if printMigrations != nil {
			printMigrations(out)
		}
	})
}

func statusData(statuses []project.CollectionStatus) []object {
	collections := []object{}
	for _, s := range statuses {
		others := slices.DeleteFunc(slices.Clone(s.Files), func(f project.WorkingFile) bool { return f.State != project.OtherVersion })
		collections = append(collections, object{
			"collection": s.ID, "local_version": versionOrNull(s), "remote_version": orNull(s.RemoteVersion), "sync_state": cmp.Or(s.Sync, "unknown"),
			"modified_files": s.Paths(project.Modified), "untracked_files": s.Paths(project.Untracked), "deleted_files": s.Paths(project.Deleted),
			"other_version_files": orEmpty(others), "absent_files": s.Paths(project.Absent), "ignored_files": s.Paths(project.Ignored),
			"outside_commits": s.View != nil && s.View.Drifted,
		})
	}
	return collections
}

func versionOrNull(s project.CollectionStatus) any {
	if s.View == nil {
		return nil
	}
	return s.View.Version.Number
}

func (a *app) printStatuses(statuses []project.CollectionStatus) {
	if len(statuses) == 0 {
		a.out.Printf(noCollections)
	}
	seen := map[project.State]bool{}
	for _, s := range statuses {
		files := a.newFileList()
		for _, file := range s.Files {
			if file.State != project.Tracked && (file.State != project.Ignored || a.verbose) {
				files.add(stateLabel(file), file.Path, "")
				seen[file.State] = true
			}
		}
		a.printHeading(s)
		if files.count == 0 && !s.View.Drifted {
			a.out.Printf("  %s", render.Green.On("clean"))
		}
		if s.Sync != "" {
			a.out.Printf("  %s", syncLabel(s))
		}
		a.out.Printf("\n")
		if s.View != nil && s.View.Drifted {
			a.out.Printf("  another engine has changed the table since; 'firn version bump' records that\n")
		}
		files.print()
	}
	hints := render.Table{}
	if seen[project.Modified] || seen[project.Untracked] {
		hints.Row("firn add PATH", render.Dim.On("records a modified or untracked file"))
	}
	if seen[project.Deleted] {
		hints.Row("firn rm --force PATH", render.Dim.On("takes a deleted file's rows out"))
	}
	if seen[project.OtherVersion] || seen[project.Absent] {
		hints.Row("firn restore COLLECTION", render.Dim.On("brings the files to the current version"))
	}
	if delete(seen, project.Ignored); len(seen) > 0 {
		a.out.Printf("\n")
		a.out.Table(&hints)
	}
}

const noCollections = "No collections yet. Put data in a folder, and run 'firn add FOLDER'.\n"

// printHeading starts a collection's line, and leaves it open.
func (a *app) printHeading(s project.CollectionStatus) {
	if s.View == nil {
		a.out.Printf("%s  %s", render.Bold.On(s.ID), render.Dim.On("no version yet"))
	} else {
		a.out.Printf("%s %s  %s", render.Bold.On(s.ID), s.View.Version.Number, render.Dim.On(summary(s.View)))
	}
}

func stateLabel(file project.WorkingFile) render.Styled {
	switch file.State {
	case project.Tracked:
		return render.Green.On("tracked")
	case project.Modified, project.Untracked:
		return render.Yellow.On(string(file.State))
	case project.Deleted:
		return render.Red.On("deleted")
	case project.OtherVersion:
		return render.Dim.On("from version " + file.Version)
	case project.Absent:
		return render.Dim.On("not in this folder")
	}
	return render.Dim.On(string(file.State))
}
