package cli

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/firn/firn/change"
	"github.com/firn/firn/migrate"
	"github.com/firn/firn/project"
)

// migrationCheckFlags gives "firn check" the flags of its migrations half.
func (a *app) migrationCheckFlags(cmd *cobra.Command) *cobra.Command {
	a.contractsFlag(cmd, "fail if a contract in this `folder` needs a migration")
	cmd.Flags().BoolVar(&a.replay, "replay", false, "run every migration up, down and up on a scratch catalog, in place of the real one")
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		flags := cmd.Flags()
		if len(args) > 0 && (a.replay || flags.Changed("contracts")) {
			return usagef("--contracts and --replay cover whole namespaces; leave out %s", args[0])
		}
		if a.replay && (flags.Changed("deep") || flags.Changed("fix")) {
			return usagef("--replay opens no catalog, so --deep and --fix do not go with it")
		}
		return nil
	}
	return a.migrationFlags(cmd)
}

// contractsFlag adds --contracts. An empty value, as from an unset variable, must not turn the check off.
func (a *app) contractsFlag(cmd *cobra.Command, usage string) {
	cmd.Flags().Func("contracts", usage+" (default: contracts_dir in the config)", func(dir string) error {
		if a.migrationOptions.Contracts = dir; dir == "" {
			return errors.New("name a folder")
		}
		return nil
	})
}

// migrationDetails is what a finding about migrations has besides its message.
type migrationDetails struct {
	Namespace   string               `json:"namespace"`
	Differences []migrate.Difference `json:"differences,omitempty"`
	Steps       []migrate.Step       `json:"steps,omitempty"`
}

// checkMigrations is the migrations half of "firn check". It adds its findings to the others.
func (a *app) checkMigrations(ctx context.Context, checked *project.Checked) (err error) {
	reduceGC()
	w := a.workspace
	var contracts map[string]*change.Contract
	if w.Contracts != "" {
		contracts, err = change.LoadContracts(w.Contracts)
		if invalid, ok := errors.AsType[*change.ContractError](err); ok {
			checked.Findings = append(checked.Findings, project.Finding{Code: "contract-invalid", Severity: project.Error, Object: shortPath(invalid.File), Message: err.Error()})
		} else if err != nil {
			return usageError{err}
		}
	}
	namespaces := w.Namespaces
	var runners []*migrate.Runner
	if !a.replay {
		runners, err = a.runners(ctx, true)
	} else if err = w.RequireDir(); len(namespaces) == 0 {
		namespaces = []string{"default"}
	}
	if err != nil {
		return err
	}
	for i, namespace := range namespaces {
		var findings []migrate.Finding
		if a.replay {
			findings, err = migrate.Replay(ctx, os.DirFS(w.Dir), namespace, contracts)
		} else {
			findings, err = runners[i].CheckContracts(ctx, contracts)
		}
		if invalid, ok := errors.AsType[*migrate.FileError](err); ok {
			findings = []migrate.Finding{{Code: "migration-invalid", Subject: invalid.Path, Message: err.Error()}}
		} else if err != nil {
			return err
		}
		for _, f := range findings {
			finding := project.Finding{
				Code: f.Code, Severity: project.Error, Object: f.Subject, Message: f.Message,
				Details: &migrationDetails{namespace, f.Differences, f.Steps},
			}
			if f.Warning {
				finding.Severity = project.Warning
			}
			if len(namespaces) > 1 && !slices.Contains([]string{migrate.CodeDrift, migrate.CodeContract}, f.Code) { // those findings already name their tables in full
				finding.Message = "in " + namespace + ": " + f.Message
			}
			checked.Findings = append(checked.Findings, finding)
		}
	}
	return nil
}
