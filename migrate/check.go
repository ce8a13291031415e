package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/firn/firn/change"
)

// The codes of a [Finding].
const (
	CodePending        = "migration-pending"
	CodeFailed         = "migration-failed"
	CodeEdited         = "migration-edited"
	CodeOutOfOrder     = "migration-out-of-order"
	CodeMissing        = "migration-missing"
	CodeDrift          = "table-drift"
	CodeContract       = "contract-unmet"
	CodeReplay         = "replay-failed"
	CodeReplayLeftover = "replay-leftover"
)

// Finding is one way in which the files, the history and the tables disagree.
type Finding struct {
	Code    string `json:"code"`
	Subject string `json:"subject"` // a version or a table
	Message string `json:"message"`
	// Warning marks a finding that need not fail a check.
	Warning bool `json:"warning,omitempty"`
	// Differences is set for a table that has drifted. Steps is set for a table that needs a migration to match its
	// contract.
	Differences []Difference `json:"differences,omitempty"`
	Steps       []Step       `json:"steps,omitempty"`
}

// Check finds migrations that are pending, failed, edited, out of order or missing, and tables that have drifted. It
// writes nothing.
func (r *Runner) Check(ctx context.Context) ([]Finding, error) { return r.CheckContracts(ctx, nil) }

// CheckContracts is like [Runner.Check], but also reports each table that would not match its contract even after the
// pending migrations. The contracts are keyed by table name.
func (r *Runner) CheckContracts(ctx context.Context, contracts map[string]*change.Contract) ([]Finding, error) {
	run, err := r.preview(ctx)
	if err != nil {
		return nil, err
	}
	findings := []Finding{}
	for _, status := range run.states.statuses(run.files) {
		if code, message := status.finding(); code != "" {
			findings = append(findings, Finding{Code: code, Subject: status.Version,
				Message: fmt.Sprintf("migration %s (%s) %s", status.Version, status.Description, message)})
		}
	}
	if len(contracts) > 0 && run.stagePending(ctx) != nil { // it is a finding already, and plan says why it would fail
		run.tables, run.expected = nil, run.expectations()
	}
	covered := map[string]string{}
	for name := range contracts {
		covered[qualified(r.namespace, name)] = name
	}
	names := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(run.ownTables(), maps.Keys(covered)))))
	byTable := make([][]Finding, len(names))
	err = run.visitTables(ctx, names, func(i int, t *stagedTable) (err error) {
		if name, ok := covered[t.name]; ok {
			byTable[i], err = t.unmet(name, contracts[name], covered)
		}
		if drift := (Drift{t.name, t.drift}); len(t.drift) > 0 {
			byTable[i] = slices.Insert(byTable[i], 0, Finding{Code: CodeDrift, Subject: t.name, Differences: t.drift, Message: drift.String() + "; " + drift.advice()})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return append(findings, slices.Concat(byTable...)...), nil
}

func (s Status) finding() (code, message string) {
	switch {
	case s.Path == "" && s.State == Applied:
		return CodeMissing, "is applied, but its file is gone; put the file back"
	case s.Path == "":
		return "", ""
	case s.Note != "" && s.State != Pending:
		return CodeFailed, "is partly committed: " + s.Note
	case s.Edited:
		return CodeEdited, "was edited after it was applied; undo the edit, or run 'firn stamp --accept " + s.Version + "'"
	case s.State == Failed:
		return CodeFailed, "failed: " + s.Error
	case s.OutOfOrder:
		return CodeOutOfOrder, "is not applied, but a later one is; give it a higher number"
	case s.State != Applied:
		return CodePending, "is pending; run 'firn migrate'"
	}
	return "", ""
}

// unmet is the finding about a table that needs a migration to match its contract.
func (t *stagedTable) unmet(name string, contract *change.Contract, covered map[string]string) ([]Finding, error) {
	comparison, err := t.compareContract(name, contract, covered, false)
	if errors.As(err, new(*TargetError)) {
		return []Finding{{Code: CodeContract, Subject: t.name, Message: err.Error()}}, nil
	} else if err != nil {
		return nil, err
	}
	steps := comparison.Steps(t.namespace)
	if len(steps) == 0 {
		return nil, nil
	}
	texts := make([]string, len(steps))
	for i, step := range steps {
		texts[i] = step.Description
	}
	return []Finding{{Code: CodeContract, Subject: t.name, Steps: steps, Message: fmt.Sprintf(
		"the contract of %s needs a migration, to %s; write it with 'firn revision --autogenerate'", t.name, strings.Join(texts, "; "))}}, nil
}
