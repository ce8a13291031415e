package cli

import (
	"context"
	"strings"

	"github.com/firn/firn/change"
	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/migrate"
)

// reviseFromContracts writes one migration for a folder of contracts. It compares the first namespace, and of
// the others only the properties that differ by namespace.
func (a *app) reviseFromContracts(ctx context.Context, o revisionOptions) error {
	w := a.workspace
	contracts, err := change.LoadContracts(w.Contracts)
	if err != nil {
		return usageError{err}
	}
	runners, err := a.runners(ctx, true)
	if err != nil {
		return err
	}
	namespace := runners[0].Namespace()
	compared, err := runners[0].CompareContracts(ctx, contracts, o.drop...)
	if err != nil {
		return err
	}
	varying := map[string]*change.Contract{}
	for name, contract := range contracts {
		if len(contract.NamespaceProperties) > 0 {
			varying[name] = contract
		}
	}
	for _, runner := range runners[1:] {
		if len(varying) == 0 {
			break
		}
		other, err := runner.CompareContracts(ctx, varying)
		if err != nil {
			return err
		}
		compared.AddPropertiesOf(other)
	}

	report := &contractsReport{Revision: &migrate.Revision{}, Namespace: namespace, Steps: []migrate.Step{}, Uncovered: compared.Uncovered}
	if len(compared.Tables) > 0 {
		if report.Revision, err = migrate.NewRevision(w.Dir, namespace, o.message, compared.Tables...); err != nil {
			return err
		}
	}
	for _, c := range compared.Tables {
		report.Steps = append(report.Steps, c.Steps(namespace)...)
		for _, path := range c.Kept {
			report.Kept = append(report.Kept, c.Table+"."+path.String())
		}
		for _, note := range c.Notes {
			report.Notes = append(report.Notes, c.Table+": "+note)
		}
		for _, hint := range c.Suggestions {
			old := hint.Old[strings.LastIndex(hint.Old, ".")+1:]
			report.Suggestions = append(report.Suggestions, c.Table+": give column "+hint.New+" the key renamed_from: "+old)
		}
	}
	return a.show(report, func(out *render.Printer) { report.print(out, len(contracts)) })
}

// contractsReport is the result of a revision from a folder of contracts. Its path is empty if no file was needed.
type contractsReport struct {
	*migrate.Revision
	Namespace   string         `json:"namespace"`
	Steps       []migrate.Step `json:"steps"`
	Uncovered   []string       `json:"tables_without_contract,omitempty"`
	Kept        []string       `json:"kept_columns,omitempty"`
	Notes       []string       `json:"notes,omitempty"`
	Suggestions []string       `json:"suggested_renames,omitempty"`
}

func (r *contractsReport) print(out *render.Printer, contracts int) {
	if out.Printf("Compared %s with %s. ", render.Count(contracts, "contract"), r.Namespace); r.Path == "" {
		out.Printf("No differences, so no file was written.\n")
	} else {
		out.Printf("Wrote %s, with %s:\n", shortPath(r.Path), render.Count(len(r.Steps), "step"))
	}
	printSteps(out, r.Steps)
	if len(r.Uncovered) > 0 {
		out.Printf("Left alone, having no contract: %s. To drop one, pass --drop TABLE.\n", strings.Join(r.Uncovered, ", "))
	}
	printSection(out, "These columns are not in their contracts, and stay. To rename one, use renamed_from; to drop it, set strict: true:", r.Kept)
	printRevisionNotes(out, r.Revision, r.Notes)
	printSection(out, "This looks like a rename. To keep the values, delete the file, edit the contract and run this again:", r.Suggestions)
}
