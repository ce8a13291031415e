package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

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
		Short:   "Show unrecorded edits and pending migrations",
		GroupID: groupCommon,
		Long: `Show how the working files differ from each collection's current version, and which
migrations are applied.

Unchanged files are not listed. A file that holds a version other than the current one, as it
does after a rollback, is shown with that version. Pass -v to list every file.`,
		Example: `  firn status
  firn status -c roads --json`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.runStatus(cmd.Context(), only, offline)
		},
	}
	cmd.Flags().StringVarP(&only, "collection", "c", "", "show only the collection with this `id`")
	cmd.Flags().BoolVar(&offline, "offline", false, "do not ask the remote")
	return a.migrationFlags(cmd)
}

func (a *app) runStatus(ctx context.Context, only string, offline bool) error {
	if err := a.refuseMigrationFlags(only); err != nil {
		return err
	}
	p, m, err := a.projectAndMigrations()
	if err != nil {
		return err
	}
	data := object{}
	var statuses []project.CollectionStatus
	var branch string
	var unresolved []string
	if p != nil || only != "" {
		var id string
		if p, id, err = a.collection(only); err != nil {
			return err
		}
		if statuses, err = p.Status(ctx, id); err != nil {
			return err
		}
		if branch, err = p.Branch(); err != nil {
			return err
		}
		if !offline && branch == project.Main {
			if err := p.AskRemote(ctx, statuses, project.RemoteOptions{}); err != nil && !errors.Is(err, project.ErrNoRemote) {
				a.warn("the remote was not compared (--offline skips it): " + err.Error())
			}
		}
		unresolved = p.Unresolved()
		data["unresolved"] = orEmpty(unresolved)
		data["branch"], data["collections"], data["other_files"] = branch, statusData(statuses), looseFiles(statuses)
	}
	var printMigrations func(*render.Printer)
	if m != nil && only == "" {
		if printMigrations, err = a.migrationStatus(ctx, data); err != nil {
			return err
		}
	}
	return a.show(data, func(out *render.Printer) {
		if a.printBranch(branch); len(statuses) > 0 || printMigrations == nil {
			a.printStatuses(statuses, unresolved)
		}
		if len(statuses) > 0 && printMigrations != nil {
			out.Printf("\n")
		}
		if printMigrations != nil {
			printMigrations(out)
		}
	})
}

func isLoose(s project.CollectionStatus) bool { return s.ID == "" }

// looseFiles are those in no collection.
func looseFiles(statuses []project.CollectionStatus) []project.WorkingFile {
	if at := slices.IndexFunc(statuses, isLoose); at >= 0 {
		return statuses[at].Files
	}
	return []project.WorkingFile{}
}

func statusData(statuses []project.CollectionStatus) []object {
	collections := []object{}
	for _, s := range slices.DeleteFunc(slices.Clone(statuses), isLoose) {
		in := func(state project.State) []project.WorkingFile {
			return orEmpty(slices.DeleteFunc(slices.Clone(s.Files), func(f project.WorkingFile) bool { return f.State != state }))
		}
		collections = append(collections, object{
			"collection": s.ID, "folder": s.Dir, "local_version": versionOrNull(s), "remote_version": orNull(s.RemoteVersion), "sync_state": cmp.Or(s.Sync, "unknown"),
			"modified_files": s.Paths(project.Modified, project.Conflict), "untracked_files": s.Paths(project.Untracked), "deleted_files": s.Paths(project.Deleted),
			"renamed_files": in(project.Renamed), "conflict_files": in(project.Conflict), "other_version_files": in(project.OtherVersion),
			"absent_files": s.Paths(project.Absent), "followed_files": in(project.Followed), "ignored_files": s.Paths(project.Ignored),
			"outside_commits": s.View != nil && s.View.Drifted, "history_elsewhere": s.HistoryElsewhere,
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

// listedIgnored is how many of a collection's ignored data files are listed. Each replaced delivery leaves one.
const listedIgnored = 3

func (a *app) printStatuses(statuses []project.CollectionStatus, unresolved []string) {
	if len(statuses) == 0 || isLoose(statuses[0]) {
		a.out.Printf(noCollections)
	}
	var advice []nextStep
	if len(unresolved) > 0 {
		a.out.Printf("A command stopped at conflicts in %s.\n\n", render.Some(unresolved, 4))
		advice = []nextStep{{"firn conflicts", "lists the conflicts"}, {"firn resolve", "takes --ours or --theirs for them, and finishes that command"}}
	}
	for _, s := range statuses {
		files, clean := a.newFileList(), s.View != nil && !s.View.Drifted && !s.HistoryElsewhere
		ignored := 0
		for _, file := range s.Files {
			if file.State == project.Ignored && file.IsData && !a.verbose {
				if ignored++; ignored > listedIgnored {
					continue
				}
			}
			quiet := file.State == project.Tracked || file.State == project.Ignored
			if clean = clean && (quiet || file.State == project.Followed); !quiet || file.State == project.Ignored && (file.IsData || a.verbose) {
				files.add(stateLabel(file), file.Path, remarkOn(file))
			}
			if step, ok := adviceFor(s, file); ok && !slices.Contains(advice, step) {
				advice = append(advice, step)
			}
		}
		if ignored > listedIgnored {
			files.add(render.Dim.On("ignored"), render.Count(ignored-listedIgnored, "more file"), "-v lists them")
		}
		if isLoose(s) && files.count == 0 {
			continue
		}
		if a.printHeading(s); clean {
			a.out.Printf("  %s", render.Green.On("clean"))
		}
		if s.Sync != "" {
			a.out.Printf("  %s", syncLabel(s))
		}
		a.out.Printf("\n")
		if s.HistoryElsewhere {
			a.out.Printf("  its history is not in this project's catalog\n")
		}
		if s.View != nil && s.View.Drifted {
			recorder := "'firn version bump'"
			if s.View.Branch != project.Main {
				recorder = "the next version"
			}
			a.out.Printf("  another engine has changed the table since; %s records that\n", recorder)
		}
		files.print()
	}
	hints := render.Table{}
	for _, step := range advice {
		hints.Row(step.command, render.Dim.On(step.effect))
	}
	if len(advice) > 0 {
		a.out.Printf("\n")
		a.out.Table(&hints)
	}
}

// nextStep is a command, and what it does about a file's state.
type nextStep struct{ command, effect string }

func adviceFor(s project.CollectionStatus, file project.WorkingFile) (nextStep, bool) {
	switch state := file.State; {
	case state == project.Tracked || state == project.Ignored || state == project.Followed:
		return nextStep{}, false
	case s.HistoryElsewhere:
		return nextStep{"firn add --new-history PATH", "starts again here, if you cannot reach the catalog that has the history"}, true
	case isLoose(s):
		return nextStep{"firn add FOLDER", "makes a collection of a folder; move a file into one, or list it in .firnignore"}, true
	case len(file.NewLayers) > 0:
		return nextStep{"firn add PATH --layer NAME", "says which layer of a file is the collection's"}, true
	case (state == project.Deleted || state == project.Untracked) && file.IsData && file.Layer == "" && hasData(s, project.Deleted) && hasData(s, project.Untracked):
		return nextStep{"firn add NEW --replace OLD", "lets a new file take a deleted one's place, and keep its history; --new adds it as more rows"}, true
	case state == project.Deleted && file.Layer != "":
		return nextStep{"firn rm --force FOLDER", "takes the rows of a deleted layer out of the collection in that folder"}, true
	case state == project.Deleted:
		return nextStep{"firn rm --force PATH", "takes a deleted file's rows out"}, true
	case state == project.Conflict && file.Version == "" && file.Key != "":
		return nextStep{"firn add PATH --base VERSION", "says which version a file in conflict is an edit of; --force publishes it over the collection's"}, true
	case state == project.Conflict:
		return nextStep{"firn add PATH", "merges a file in conflict with the collection's own changes to it; --force publishes it over them"}, true
	case state == project.OtherVersion && file.Key == "" && strings.Contains(file.Version, "@"):
		return nextStep{"firn switch BRANCH", "goes to the branch that a file is from"}, true
	case state == project.OtherVersion && file.Key == "" && file.Layer != "": // rm would take the file's other layers out
		return nextStep{"edit .firnignore", "ignores a file whose layer only another version has"}, true
	case state == project.OtherVersion && file.Key == "":
		return nextStep{"firn rm --keep PATH", "ignores a file that only another version has"}, true
	case state == project.OtherVersion || state == project.Absent:
		return nextStep{"firn restore COLLECTION", "brings the files to the current version"}, true
	}
	return nextStep{"firn add PATH", "records a modified, renamed or untracked file"}, true
}

func hasData(s project.CollectionStatus, state project.State) bool {
	return slices.ContainsFunc(s.Files, func(file project.WorkingFile) bool { return file.IsData && file.State == state })
}

const noCollections = "No collections yet. Put data in a folder, and run 'firn add FOLDER'.\n"

// printHeading starts a collection's line, and leaves it open.
func (a *app) printHeading(s project.CollectionStatus) {
	switch {
	case isLoose(s):
		a.out.Printf("%s", render.Bold.On("In no collection"))
		return
	case s.OnOtherBranches:
		a.out.Printf("%s  %s", render.Bold.On(s.ID), render.Dim.On("not on this branch"))
	case s.View == nil:
		a.out.Printf("%s  %s", render.Bold.On(s.ID), render.Dim.On("no version yet"))
	default:
		a.out.Printf("%s %s  %s", render.Bold.On(s.ID), s.View.Version.Number, render.Dim.On(summary(s.View)))
	}
	if s.Dir != s.ID {
		a.out.Printf("  %s", render.Dim.On("in "+s.Dir+"/"))
	}
}

func stateLabel(file project.WorkingFile) render.Styled {
	switch file.State {
	case project.Tracked:
		return render.Green.On("tracked")
	case project.Modified, project.Renamed, project.Untracked:
		return render.Yellow.On(string(file.State))
	case project.Deleted, project.Conflict:
		return render.Red.On(string(file.State))
	case project.OtherVersion:
		if file.Merged {
			return render.Yellow.On("behind")
		}
		return render.Dim.On("from version " + cmp.Or(file.Version, "unknown"))
	case project.Absent:
		return render.Dim.On("not in this folder")
	}
	return render.Dim.On(string(file.State))
}

func remarkOn(file project.WorkingFile) string {
	switch {
	case len(file.NewLayers) > 0:
		return "new layers: " + strings.Join(file.NewLayers, ", ")
	case file.Merged:
		return "lacks the changes that it was merged with"
	case file.State == project.Followed:
		return "from " + file.From
	case file.Layer != "" && file.From == "":
		return "layer " + file.Layer
	case file.From != "":
		return "was " + file.From
	case file.State == project.Conflict && file.Version != "":
		return "edited from version " + file.Version
	}
	return file.Reason
}
