package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/firn/firn/migrate"
	"github.com/firn/firn/project"
)

// migrationCheckFlags gives "firn check" the flags of its migrations half.
func (a *app) migrationCheckFlags(cmd *cobra.Command) *cobra.Command {
	return a.migrationFlags(cmd)
}

// checkMigrations is the migrations half of "firn check". It adds its findings to the others.
func (a *app) checkMigrations(ctx context.Context, checked *project.Checked) error {
	runners, err := a.runners(ctx, true)
	if err != nil {
		return err
	}
	for _, runner := range runners {
		findings, err := runner.Check(ctx)
		if invalid, ok := errors.AsType[*migrate.FileError](err); ok {
			findings = []migrate.Finding{{Code: "migration-invalid", Subject: invalid.Path, Message: err.Error()}}
		} else if err != nil {
			return err
		}
		for _, f := range findings {
			checked.Findings = append(checked.Findings, project.Finding{Code: f.Code, Severity: project.Error, Object: f.Subject, Message: f.Message})
		}
	}
	return nil
}
