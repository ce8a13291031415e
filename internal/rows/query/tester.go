package query

import (
	"context"

	"github.com/firn/firn/internal/history"
)

// Tester marks the rows of a part that pass a test. Nil marks them all.
type Tester func(context.Context, Part) ([]bool, error)

// NewTester tests rows against the box and the condition of a query, as a view describes their columns.
func NewTester(v *history.View, q Query) (Tester, error) {
	s := &Selection{query: q, rows: &RowSet{View: v}}
	return s.rows.Keep, s.chooseRows()
}
