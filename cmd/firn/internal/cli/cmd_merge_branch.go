package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/project"
)

func newMergeCommand(a *app) *cobra.Command {
	var opts project.MergeOptions
	cmd := &cobra.Command{
		Use:   "merge BRANCH",
		Short: "Bring a branch's changes to the current one",
		Long: `Merge the changes of a branch into the one that this folder is on, row by row and cell by cell.
Each collection that the branch changed gets one version, and its working files are brought up to date.

If the two sides contradict each other, nothing is committed. The conflicts are listed, and
Choose a side with 'firn resolve', which finishes the merge.`,
		GroupID: groupCommon,
		Example: `  firn switch main && firn merge survey-2027
  firn merge survey-2027 --dry-run`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := a.project()
			if err != nil {
				return err
			}
			merged, err := p.Merge(cmd.Context(), args[0], opts)
			return a.showMerged(merged, opts.DryRun, err)
		},
	}
	cmd.Flags().StringVarP(&opts.Message, "message", "m", "", "describe the versions that the merge makes")
	cmd.Flags().BoolVarP(&opts.DryRun, "dry-run", "n", false, "read and check everything, and write nothing")
	wholeRowsFlag(cmd.Flags(), &opts.WholeRows)
	return cmd
}

// showMerged shows what the merge of a branch did, and returns its error.
func (a *app) showMerged(m *project.BranchMerged, dryRun bool, err error) error {
	if m == nil {
		return a.stoppedBy(err)
	}
	data := object{"branch": m.Branch, "into": m.Into, "versions": a.versionsMade(m.Outcomes), "files": a.checkedOutData(m.Files), "dry_run": dryRun}
	return errors.Join(err, a.show(data, func(out *render.Printer) {
		if len(m.Outcomes) == 0 {
			out.Printf("%s already has all the changes of %s.\n", render.Bold.On(m.Into), render.Bold.On(m.Branch))
		}
		for _, o := range m.Outcomes {
			a.printOutcome(o, dryRun)
		}
		if len(m.Outcomes) > 0 && !dryRun && err == nil {
			out.Printf("Merged %s into %s.\n", render.Bold.On(m.Branch), render.Bold.On(m.Into))
		}
		a.printCheckedOut(m.Files)
	}))
}
