package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
)

// The codes of a [Finding].
const (
	CodePending    = "migration-pending"
	CodeFailed     = "migration-failed"
	CodeEdited     = "migration-edited"
	CodeOutOfOrder = "migration-out-of-order"
	CodeMissing    = "migration-missing"
	CodeDrift      = "table-drift"
)

// Finding is one way in which the files, the history and the tables disagree.
type Finding struct {
	Code    string `json:"code"`
	Subject string `json:"subject"` // a version or a table
	Message string `json:"message"`
}

// Check finds migrations that are pending, failed, edited, out of order or missing, and tables that
// are no longer as the last migration to work on them left them. It writes nothing.
func (r *Runner) Check(ctx context.Context) ([]Finding, error) {
	t, err := r.selectAll(ctx)
	if err != nil {
		return nil, err
	}
	findings := []Finding{}
	for _, status := range t.states.statuses(t.files) {
		if code, message := status.finding(); code != "" {
			findings = append(findings, Finding{code, status.Version, fmt.Sprintf("migration %s (%s) %s", status.Version, status.Description, message)})
		}
	}
	expected, err := t.expectations(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(expected.Tables)) {
		differences, err := r.drift(ctx, name, expected.Tables[name])
		if err != nil {
			return nil, err
		}
		if len(differences) > 0 {
			findings = append(findings, Finding{CodeDrift, name, fmt.Sprintf(
				"table %s was changed outside its migrations (%s); undo that, or put it in a migration", name, strings.Join(differences, "; "))})
		}
	}
	return findings, nil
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

// expectations folds history into what each of this namespace's tables should be like. Another
// namespace's migrations may have had the last word on one. A stamp, or a row from iceberg-ops,
// stands for changes that nobody recorded, so nothing is known from before it.
func (t *selection) expectations(ctx context.Context) (*undoRecord, error) {
	h, expected := t.history, &undoRecord{}
	if h.table == nil {
		return expected, nil
	}
	rows, err := readRows(ctx, h.table, nil, func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	if t.states.unrecorded() {
		rows = append(rows, t.states.intent.Row)
	}
	slices.SortStableFunc(rows, func(a, b row) int { return strings.Compare(a.AppliedAt, b.AppliedAt) })
	for _, row := range rows {
		switch {
		case row.Status == Failed, row.Action == "accept":
		case row.Undo == "" && row.Namespace == h.namespace:
			expected = &undoRecord{}
		default:
			record := row.undo()
			for name, table := range record.Tables {
				if table.Left == nil || table.UUID == "" { // dropped or made anew
					if _, known := expected.Tables[name]; known {
						expected.put(name, &tableRecord{})
					}
				}
			}
			maps.DeleteFunc(record.Tables, func(name string, _ *tableRecord) bool {
				return row.Namespace != h.namespace && expected.Tables[name] == nil
			})
			expected.follow(record)
		}
	}
	if t.states.partial() {
		maps.DeleteFunc(expected.Tables, func(name string, _ *tableRecord) bool { return slices.Contains(t.states.intent.made, name) })
	}
	return expected, nil
}

func (r *Runner) drift(ctx context.Context, name string, expected *tableRecord) ([]string, error) {
	if expected.Left == nil {
		return nil, nil
	}
	tbl, err := lake.Load(ctx, r.cat, strings.Split(name, "."))
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return []string{"it is gone"}, nil
	} else if err != nil {
		return nil, err
	}
	versioned, err := history.MigratingOf(ctx, tbl)
	if err != nil {
		return nil, err
	}
	meta := tbl.Metadata()
	var differences []string
	if versioned == nil {
		differences = shapeDrift(meta, *expected.Left)
	} else { // adds change a collection too, so its current version has the last word
		differences = versioned.Outside()
	}
	for _, key := range slices.Sorted(maps.Keys(expected.Properties)) {
		if digest(meta.Properties(), key) != expected.Properties[key] {
			differences = append(differences, "property "+key+" differs")
		}
	}
	return differences, nil
}

func shapeDrift(meta table.Metadata, left shapeIDs) (differences []string) {
	now := idsOf(meta)
	if now.Schema != left.Schema {
		differences = schemaDrift(meta, left.Schema)
	}
	if now.Spec != left.Spec {
		differences = append(differences, "its partitioning differs")
	}
	if now.Order != left.Order {
		differences = append(differences, "its sort order differs")
	}
	return differences
}

func schemaDrift(meta table.Metadata, id int) (differences []string) {
	for _, schema := range meta.Schemas() {
		if schema.ID != id {
			continue
		}
		if schema.Equals(meta.CurrentSchema()) {
			return nil
		}
		diff, err := change.DiffSchema(change.Shape{Schema: schema}, meta.CurrentSchema(), change.Options{Exact: true, AllowDots: true})
		if err != nil || len(diff.Changes) == 0 {
			break
		}
		for _, c := range diff.Changes {
			differences = append(differences, c.String())
		}
		return differences
	}
	return []string{"its schema differs"}
}
