package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	"github.com/spf13/cobra"

	"github.com/firn/firn/change"
	"github.com/firn/firn/cmd/firn/internal/arrowschema"
	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/migrate"
)

type revisionOptions struct {
	message              string
	autogenerate, create bool
	table, yaml, arrow   string
	hints, drop          []string
}

func newRevisionCommand(a *app) *cobra.Command {
	var o revisionOptions
	cmd := &cobra.Command{
		Use:     "revision -m MESSAGE",
		GroupID: groupSchema,
		Short:   "Write the next migration, from contracts or by hand",
		Long: `Write the next numbered migration file. No table changes until you run 'firn migrate'.

With --autogenerate, Firn compares the tables with a folder of contracts, and writes the steps that
make them match, along with the steps that undo those. It can also compare a single table with a
contract or an Arrow schema. Without --autogenerate, the file is a template for you to fill in.`,
		Example: `  firn revision -m "add currency"
  firn revision -m baseline --autogenerate --contracts contracts/
  firn revision -m "align orders" --autogenerate --target-table orders \
    --target-schema-yaml contracts/orders.yaml --rename-hint amount:order_amount
  firn revision -m "create trips" --autogenerate --create --target-table trips \
    --target-schema-arrow trips.parquet`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("message") {
				return usagef(`describe the migration with -m, as in -m "add currency"`)
			}
			return a.runRevision(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.message, "message", "m", "", "the migration's `description`, which also names the file")
	flags.BoolVar(&o.autogenerate, "autogenerate", false, "compare a live table with a target, and write the steps between them")
	flags.BoolFunc("no-autogenerate", "write a skeleton (the default)", func(value string) error {
		off, err := strconv.ParseBool(value)
		o.autogenerate = o.autogenerate && !off
		return err
	})
	a.contractsFlag(cmd, "compare every table that has a contract in this `folder`")
	flags.StringSliceVar(&o.drop, "drop", nil, "with a folder of contracts, drop this `table`, which has none")
	flags.StringVar(&o.table, "target-table", "", "the `table` to compare")
	flags.StringVar(&o.yaml, "target-schema-yaml", "", "the contract `file` to compare it with")
	flags.StringVar(&o.arrow, "target-schema-arrow", "", "or an Arrow `schema`: a Parquet or Arrow IPC file, or module:attribute")
	flags.StringArrayVar(&o.hints, "rename-hint", nil, "a column that was renamed, as `old:new`; may be repeated")
	flags.BoolVar(&o.create, "create", false, "if the table does not exist, write the step that creates it")
	return a.migrationFlags(cmd)
}

// target reads what the table is to be compared with.
func (o revisionOptions) target(ctx context.Context) (target migrate.Target, err error) {
	switch {
	case o.table == "":
		return target, errors.New("--autogenerate needs --target-table, or a folder of contracts: pass --contracts, or set contracts_dir in iceberg-ops.yaml")
	case (o.yaml == "") == (o.arrow == ""):
		return target, errors.New("--autogenerate needs exactly one of --target-schema-yaml and --target-schema-arrow")
	}
	target = migrate.Target{Table: o.table, Create: o.create}
	if target.RenameHints, err = change.ParseRenameHints(o.hints); err != nil {
		return target, err
	}
	if o.yaml != "" {
		target.Contract, err = change.LoadContract(o.yaml)
	} else {
		target.Arrow, err = arrowschema.Load(ctx, o.arrow)
	}
	return target, err
}

func (a *app) runRevision(ctx context.Context, o revisionOptions) error {
	single, folder := o.table+o.yaml+o.arrow != "" || o.hints != nil || o.create, a.migrationOptions.Contracts != "" || o.drop != nil
	switch {
	case !o.autogenerate && (single || folder):
		return usagef("add --autogenerate to write the steps from a contract or schema; without it, revision writes an empty migration and takes only -m")
	case single && folder:
		return usagef("--contracts and --drop are for a folder of contracts, and go with none of the flags for one table; declare a rename there with renamed_from")
	}
	m, err := a.migrations()
	if err != nil {
		return err
	}
	if err := m.RequireDir(); err != nil {
		return err
	}
	if o.autogenerate && !single && m.Contracts != "" {
		return a.reviseFromContracts(ctx, o)
	}
	var namespace string // an empty migration needs no namespace
	if len(m.Namespaces) > 0 {
		namespace = m.Namespaces[0]
	}
	var comparison *migrate.Comparison
	if o.autogenerate {
		if comparison, err = a.compare(ctx, o); err != nil {
			return err
		}
	}
	revision, err := migrate.NewRevision(m.Dir, namespace, o.message, comparison)
	if err != nil {
		return err
	}
	report := newRevisionReport(revision, comparison, namespace)
	return a.show(report, report.print)
}

func (a *app) compare(ctx context.Context, o revisionOptions) (*migrate.Comparison, error) {
	target, err := o.target(ctx)
	if err != nil {
		return nil, usageError{err}
	}
	runner, err := a.soleRunner(ctx, true, true)
	if err != nil {
		return nil, err
	}
	statuses, err := runner.Status(ctx)
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(statuses, func(s migrate.Status) bool { return s.Path != "" && s.State != migrate.Applied }); at >= 0 {
		a.warn("migration " + statuses[at].Version + " is not applied, so the table does not show its changes yet, and the new file may repeat them")
	}
	if strings.Contains(o.table, ".") {
		a.warn("the name " + o.table + " has its own namespace, so the migration will change that table whatever --namespace says")
	}
	comparison, err := runner.Compare(ctx, target)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		err = fmt.Errorf("%w; to write the step that creates it, add --create", err)
	}
	return comparison, err
}

// revisionReport is the result of the revision command.
type revisionReport struct {
	*migrate.Revision
	Table       string         `json:"table,omitempty"`
	Steps       []migrate.Step `json:"steps,omitzero"`
	Kept        []string       `json:"kept_columns,omitempty"`
	Notes       []string       `json:"notes,omitempty"`
	Suggestions []string       `json:"suggested_hints,omitempty"`
}

func newRevisionReport(revision *migrate.Revision, comparison *migrate.Comparison, namespace string) *revisionReport {
	r := &revisionReport{Revision: revision}
	if comparison == nil {
		return r
	}
	r.Table, r.Steps, r.Notes = strings.Join(migrate.Qualify(namespace, comparison.Table), "."), comparison.Steps(namespace), comparison.Notes
	for _, path := range comparison.Kept {
		r.Kept = append(r.Kept, path.String())
	}
	for _, hint := range comparison.Suggestions {
		r.Suggestions = append(r.Suggestions, hint.String())
	}
	return r
}

func (r *revisionReport) print(out *render.Printer) {
	switch path := shortPath(r.Path); {
	case r.Steps == nil:
		out.Printf("Wrote %s. Fill in its steps, then run 'firn plan'.\n", path)
	case len(r.Steps) == 0:
		out.Printf("No differences in %s. Wrote %s, which does nothing.\n", r.Table, path)
	default:
		out.Printf("Compared %s. Wrote %s, with %s:\n", r.Table, path, render.Count(len(r.Steps), "step"))
		steps := &render.Table{Indent: "  "}
		for _, step := range r.Steps {
			steps.Row(stepStyle(step).On(step.Risk.String()), step.Description)
		}
		out.Table(steps)
	}
	if r.Kept != nil {
		out.Printf("Kept, because the contract is not strict: %s\n", strings.Join(r.Kept, ", "))
	}
	printRevisionNotes(out, r.Revision, r.Notes)
	if r.Suggestions != nil {
		out.Printf("%s To keep the values, delete the file and run this again with:\n", render.Yellow.On("This looks like a rename."))
	}
	for _, hint := range r.Suggestions {
		out.Printf("  --rename-hint %s\n", shellWord(hint))
	}
}

func printRevisionNotes(out *render.Printer, revision *migrate.Revision, notes []string) {
	printSection(out, "Left alone:", notes)
	printSection(out, "The upgrade is blocked until you edit it:", revision.UpgradeBlocked)
	printSection(out, "The downgrade is blocked:", revision.DowngradeBlocked)
}

func printSection(out *render.Printer, heading string, lines []string) {
	if len(lines) > 0 {
		out.Printf("%s\n", render.Yellow.On(heading))
	}
	for _, line := range lines {
		out.Printf("  %s\n", line)
	}
}

// shellWord quotes text, if it needs that to be pasted into a shell.
func shellWord(text string) string {
	if strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789_.:-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
