package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/internal/worktree"
	"github.com/firn/firn/project"
)

var errCheckFailed = errors.New("check failed")

func newCheckCommand(a *app) *cobra.Command {
	var opts project.CheckOptions
	var strict, dryRun bool
	cmd := &cobra.Command{
		Use:     "check [COLLECTION]",
		Short:   "Verify stored files, contracts, migrations and STAC",
		GroupID: groupProject,
		Long: `Check that every stored file exists, that tables match their migrations and contracts, and that
the STAC files match the tables. The command exits 1 if it finds an error, so it suits CI.
Each finding has a code that scripts can rely on.`,
		Example: `  firn check
  firn check roads --deep
  firn check --fix`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.Fix = opts.Fix && !dryRun
			checked, err := a.check(cmd.Context(), argument(args, 0), opts)
			if err != nil {
				return err
			}
			return a.showChecked(checked, strict)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.Deep, "deep", false, "read every stored file")
	flags.BoolVar(&opts.Fix, "fix", false, "rewrite STAC files that are missing or out of date")
	flags.BoolVar(&strict, "strict", false, "fail on warnings too")
	flags.BoolVarP(&dryRun, "dry-run", "n", false, "with --fix, change nothing")
	ignoreFlags(flags, "metadata", "geo-assets", "workers,w=")
	refuseFlags(flags, "no-data", "no-structural", "schema", "live", "url=", "remove-legacy", "force")
	return a.migrationCheckFlags(cmd)
}

// check checks one collection or, with no target, whichever of the project and the migrations exist.
func (a *app) check(ctx context.Context, target string, opts project.CheckOptions) (*project.Checked, error) {
	p, m, err := a.projectAndMigrations()
	if err == nil && p == nil && target != "" {
		_, err = a.project()
	}
	if err != nil {
		return nil, err
	}
	if target != "" && !(&worktree.Tree{Root: p.Root}).IsRoot(target) {
		opts.Collection, err = p.Collection(target)
		if err := cmp.Or(err, a.refuseMigrationFlags(target)); err != nil {
			return nil, err
		}
	}
	checked := &project.Checked{}
	if p != nil {
		if checked, err = p.Check(ctx, opts); err != nil {
			return nil, err
		}
	}
	if m != nil && opts.Collection == "" {
		err = a.checkMigrations(ctx, checked)
	}
	return checked, err
}

// findingData repeats the code under Portolan's name for it.
type findingData struct {
	project.Finding
	RuleID string `json:"rule_id"`
}

func (a *app) showChecked(checked *project.Checked, strict bool) error {
	findings, counts, fixable := []findingData{}, map[project.Severity]int{}, false
	for _, finding := range checked.Findings {
		findings, fixable = append(findings, findingData{finding, finding.Code}), fixable || finding.Fixable
		counts[finding.Severity]++
	}
	errs, warnings := counts[project.Error], counts[project.Warning]
	passed := errs == 0 && (!strict || warnings == 0)
	data := object{
		"passed": passed, "collections_checked": checked.Collections, "error_count": errs, "warning_count": warnings, "info_count": 0,
		"findings": findings, "fixed": orEmpty(checked.Fixed),
	}
	err := a.show(data, func(out *render.Printer) {
		printFinding := func(label render.Styled, f project.Finding) {
			out.Printf("%s %s  %s\n", label, render.Bold.On(f.Code), cmp.Or(f.Path, f.Object))
			out.Printf("  ")
			out.Lines(f.Message)
		}
		for _, finding := range checked.Fixed {
			printFinding(render.Green.On("fixed"), finding)
		}
		for _, finding := range checked.Findings {
			style := render.Red
			if finding.Severity == project.Warning {
				style = render.Yellow
			}
			printFinding(style.On(string(finding.Severity)), finding)
		}
		if passed && warnings > 0 {
			out.Printf("%s, with %s.\n", render.Green.On("OK"), render.Count(warnings, "warning"))
		} else if passed {
			out.Printf("%s: nothing is wrong.\n", render.Green.On("OK"))
		}
	})
	if passed || err != nil {
		return err
	}
	err = fmt.Errorf("%w: %s, %s", errCheckFailed, render.Count(errs, "error"), render.Count(warnings, "warning"))
	if fixable {
		return fmt.Errorf("%w; 'firn check --fix' rewrites the STAC", err)
	}
	return err
}
