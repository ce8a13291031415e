package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"

	"github.com/spf13/cobra"

	"github.com/firn/firn/change"
	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/project"
)

func newStageCommand(a *app) *cobra.Command {
	var planning bool
	var opts project.AddOptions
	var hints []string
	cmd := &cobra.Command{
		Use:     "stage PLAN [KEY...]",
		Short:   "Spread a large add over many machines",
		GroupID: groupShare,
		Long: `Spread an add over many machines. Each of the first two steps prints JSON for the next one.

  firn stage --plan COLLECTION FILE...   decides the columns and layout, and prints the plan
  firn stage PLAN [KEY...]               writes data files for some or all of the plan's files
  firn commit PLAN STAGE...              makes one version from the staged files

Files may be local or on an object store. If PyIceberg's settings name the catalog, the second step
needs no project folder. It commits nothing, so it is safe to repeat.`,
		Example: `  firn stage --plan buildings s3://raw/part-0.parquet s3://raw/part-1.parquet > plan.json
  firn stage plan.json part-0.parquet > stage-0.json
  firn stage plan.json part-1.parquet > stage-1.json
  firn commit plan.json stage-*.json -m "October release"`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if opts.Renames, err = change.ParseRenameHints(hints); err != nil {
				return usageError{err}
			}
			var result any
			switch {
			case planning && len(args) < 2:
				return usagef("--plan takes a collection and its files")
			case planning:
				result, err = runPlan(cmd, a, args[0], args[1:], opts)
			case !reflect.DeepEqual(opts, project.AddOptions{Renames: opts.Renames}) || len(hints) > 0:
				return usagef("the flags that say what the files are go with --plan")
			default:
				result, err = runStage(cmd, a, args[0], args[1:])
			}
			if err != nil {
				return err
			}
			shown := a.show(result, func(*render.Printer) { err = json.NewEncoder(a.stdout).Encode(result) })
			return errors.Join(shown, err)
		},
	}
	cmd.Flags().BoolVar(&planning, "plan", false, "make a plan; the arguments are then COLLECTION FILE...")
	readingFlags(cmd.Flags(), &opts, &hints)
	return cmd
}

func runPlan(cmd *cobra.Command, a *app, name string, paths []string, opts project.AddOptions) (*collection.Plan, error) {
	p, id, err := a.collection(name)
	if err != nil {
		return nil, err
	}
	return p.Plan(cmd.Context(), id, paths, opts)
}

func runStage(cmd *cobra.Command, a *app, planFile string, keys []string) (*collection.Stage, error) {
	plan, err := readPlan(a, planFile)
	if err != nil {
		return nil, err
	}
	var stager *collection.Iceberg
	p, err := a.project()
	if err == nil {
		stager, err = p.Stager(cmd.Context())
	} else if errors.Is(err, project.ErrNoProject) && a.catalog == "" {
		var backend collection.Backend
		if backend, err = collection.Get(cmd.Context(), project.Iceberg, ".", collection.Options{Memory: int64(a.memory)}); err == nil {
			defer backend.Close()
			stager = backend.(*collection.Iceberg)
		}
	}
	if err != nil {
		return nil, err
	}
	stage, err := stager.Stage(cmd.Context(), plan, keys, a.progress.Update)
	if errors.Is(err, collection.ErrNoCollection) {
		err = fmt.Errorf("%w in this catalog; give the planner's project with --catalog, or its PyIceberg settings", err)
	}
	return stage, err
}

func newCommitCommand(a *app) *cobra.Command {
	var opts project.AddOptions
	cmd := &cobra.Command{
		Use:     "commit PLAN STAGE...",
		Short:   "Make one version from the output of 'firn stage'",
		GroupID: groupShare,
		Long: `Make one version from the data files that 'firn stage' wrote. To record ordinary edits, use 'firn add'.

No version is made if one of the plan's files was not staged, or if the plan no longer fits the table.
A file that was staged twice counts once. A STAGE file may hold the output of many stages, and - reads
standard input.`,
		Example: `  firn commit plan.json stage-*.json -m "October release"
  firn stage plan.json | firn commit plan.json -`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 { // the user probably expects it to work like 'git commit'
				return usagef("missing PLAN; commit finishes what 'firn stage' began, and 'firn add' records files by itself")
			}
			return arguments(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			plan, err := readPlan(a, args[0])
			if err != nil {
				return err
			}
			var stages []*collection.Stage
			for _, file := range args[1:] {
				some, err := readPrinted[collection.Stage](a, file, "stage")
				if err != nil {
					return err
				}
				stages = append(stages, some...)
			}
			p, err := a.project()
			if err != nil {
				return err
			}
			outcome, err := p.Commit(cmd.Context(), plan, stages, opts)
			if outcome == nil {
				return err
			}
			data := object{"versions": a.versionsMade([]project.Outcome{*outcome}), "skipped": orEmpty(outcome.Unchanged), "dry_run": opts.DryRun}
			return errors.Join(err, a.show(data, func(*render.Printer) { a.printOutcome(*outcome, opts.DryRun) }))
		},
	}
	versionFlags(cmd.Flags(), &opts)
	return cmd
}

func readPlan(a *app, file string) (*collection.Plan, error) {
	plans, err := readPrinted[collection.Plan](a, file, "plan")
	if err == nil && (len(plans) != 1 || len(plans[0].Files) == 0) {
		err = usagef("%s is not a plan; make one with 'firn stage --plan'", file)
	}
	if err != nil {
		return nil, err
	}
	return plans[0], nil
}

// readPrinted reads what 'firn stage' printed, with or without --json.
func readPrinted[T any](a *app, file, what string) (values []*T, err error) {
	in := a.stdin
	if file != "-" {
		f, err := os.Open(file)
		if err != nil {
			return nil, usageError{err}
		}
		defer f.Close()
		in = f
	}
	for decoder := json.NewDecoder(in); ; {
		var text json.RawMessage
		if err = decoder.Decode(&text); errors.Is(err, io.EOF) {
			return values, nil
		}
		var wrapped struct{ Data json.RawMessage }
		if json.Unmarshal(text, &wrapped) == nil && wrapped.Data != nil {
			text = wrapped.Data
		}
		value := new(T)
		if err == nil {
			err = json.Unmarshal(text, value)
		}
		if err != nil {
			return nil, usagef("%s is not a %s as 'firn stage' prints it: %v", file, what, err)
		}
		values = append(values, value)
	}
}
