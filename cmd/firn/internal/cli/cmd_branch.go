package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/project"
)

func newSwitchCommand(a *app) *cobra.Command {
	var create bool
	cmd := &cobra.Command{
		Use:        "switch BRANCH",
		SuggestFor: []string{"checkout"},
		Short:      "Start a branch, or go to one",
		Long: `Put this folder on a branch. Later adds go to that branch, and readers of main do not see them
until you merge it.

The working files that differ on the branch are rewritten in their own formats. If a file has
unrecorded edits, nothing changes. With -c the branch starts where you are, and your edits come along.`,
		GroupID: groupCommon,
		Example: `  firn switch -c survey-2027
  firn switch main`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := a.project()
			if err != nil {
				return err
			}
			previous, err := p.Branch()
			if err != nil {
				return err
			}
			var files []project.CheckedOut
			if create {
				var notices []string
				notices, err = p.CreateBranch(cmd.Context(), args[0])
				a.warn(notices...)
			} else {
				files, err = p.Switch(cmd.Context(), args[0])
			}
			if err != nil {
				return err
			}
			return a.show(object{"branch": args[0], "previous_branch": previous, "created": create, "files": a.checkedOutData(files)}, func(out *render.Printer) {
				switch name := render.Bold.On(args[0]); {
				case create:
					out.Printf("Switched to the new branch %s.\n", name)
				case previous == args[0]:
					out.Printf("This folder is already on %s.\n", name)
				default:
					out.Printf("Switched to %s.\n", name)
				}
				a.printCheckedOut(files)
			})
		},
	}
	cmd.Flags().BoolVarP(&create, "create", "c", false, "make the branch, starting from the current one")
	return cmd
}

// checkedOutData returns the JSON data of the checkouts, and prints their notices.
func (a *app) checkedOutData(all []project.CheckedOut) []object {
	data, told := []object{}, map[string]bool{}
	for _, c := range all {
		for _, notice := range c.Notices {
			if !told[notice] { // each layer of a file has its notices
				told[notice] = true
				a.warn(notice)
			}
		}
		data = append(data, object{"collection": c.Collection, "written": orEmpty(c.Written), "deleted": orEmpty(c.Deleted), "left": orEmpty(c.Left)})
	}
	return data
}

func (a *app) printCheckedOut(all []project.CheckedOut) {
	list, listed := a.newFileList(), map[[2]string]bool{}
	for _, c := range all {
		add := func(files []string, state render.Styled, remark string) {
			for _, file := range files {
				if line := [2]string{c.Path(file), remark}; !listed[line] { // a multi-layer file appears in several collections, so list it once
					listed[line] = true
					list.add(state, c.Path(file), remark)
				}
			}
		}
		add(c.Written, render.Green.On("updated"), "")
		add(c.Deleted, render.Red.On("deleted"), "")
		add(c.Left, render.Dim.On("left"), "is not in "+c.Collection+" on this branch, but may hold more than Firn stores")
	}
	list.print()
}

func newBranchCommand(a *app) *cobra.Command {
	var remove, force bool
	cmd := &cobra.Command{
		Use:   "branch [--delete BRANCH...]",
		Short: "List or delete branches",
		Long: `List the branches, with the collections in which each has changes that main lacks.

--delete removes branches that have been merged. The versions of a deleted branch stay until the next
'firn version prune'. 'firn switch -c' makes a branch.`,
		GroupID: groupData,
		Example: `  firn branch
  firn branch --delete survey-2027`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, names []string) error {
			switch {
			case !remove && len(names) > 0:
				return usagef("'firn switch -c %s' makes a branch, and 'firn branch --delete %[1]s' deletes one", names[0])
			case remove && len(names) == 0:
				return usagef("name the BRANCH to delete")
			case force && !remove:
				return usagef("--force goes with --delete")
			}
			p, err := a.project()
			if err != nil {
				return err
			}
			if !remove {
				return a.listBranches(cmd, p)
			}
			deleted := []string{}
			for _, name := range names {
				if failure := p.DeleteBranch(cmd.Context(), name, force); failure != nil {
					err = errors.Join(err, failure)
				} else {
					deleted = append(deleted, name)
				}
			}
			if len(deleted) == 0 {
				return err
			}
			return errors.Join(err, a.show(object{"deleted": deleted}, func(out *render.Printer) {
				for _, name := range deleted {
					out.Printf("Deleted the branch %s.\n", render.Bold.On(name))
				}
			}))
		},
	}
	cmd.Flags().BoolVarP(&remove, "delete", "d", false, "delete the named branches")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "delete a branch even if it has work that is not merged")
	return cmd
}

func (a *app) listBranches(cmd *cobra.Command, p *project.Project) error {
	branches, err := p.Branches(cmd.Context())
	if err != nil {
		return err
	}
	current, err := p.Branch()
	if err != nil {
		return err
	}
	return a.show(object{"current": current, "branches": branches}, func(out *render.Printer) {
		table := &render.Table{Header: []string{"", "BRANCH", "UPDATED (UTC)", "BY", "NOT MERGED"}}
		for _, b := range branches {
			var mark, name any = "", b.Name
			if b.Name == current {
				mark, name = render.Green.On("*"), render.Green.On(b.Name)
			}
			updated := ""
			if !b.Updated.IsZero() {
				updated = render.Time(b.Updated)
			}
			author, _, _ := strings.Cut(b.Author, " <")
			table.Row(mark, name, updated, author, render.Some(b.Unmerged, 4))
		}
		out.Table(table)
	})
}

// printBranch says which branch the folder is on, unless that is main.
func (a *app) printBranch(branch string) {
	if branch != project.Main && branch != "" {
		a.out.Printf("On the branch %s.\n\n", render.Green.On(branch))
	}
}
