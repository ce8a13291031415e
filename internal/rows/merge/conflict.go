package merge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/delta"
)

// mostConflicts limits the number of conflicts, to bound the memory for their list.
const mostConflicts = 100_000

// Kind says how the two sides' edits conflict.
type Kind string

// The kinds of conflict.
const (
	ChangedTwice      Kind = "changed_twice"
	EditAgainstDelete Kind = "edit_against_delete"
	InsertedTwice     Kind = "inserted_twice"
	DroppedColumn     Kind = "dropped_column"
	// Unkeyed is a row without a key that both sides may have edited.
	Unkeyed Kind = "unkeyed"
	// WholeFile is an asset, or its name, that must be taken from one side.
	WholeFile Kind = "whole_file"
)

// Conflict is a row, a column or a file for which the user must choose a side.
type Conflict struct {
	// ID stays the same for as long as the conflicting values do.
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// Key is the row's key or number, with commas between its parts, or the name of the column or file. For a row without a key
	// or a number, it is the ID.
	Key string `json:"key"`
	// Missing names the sides that lack the row or column: base, ours or theirs.
	Missing []string `json:"missing"`
	// Cells holds the values in dispute.
	Cells []Cell `json:"cells"`
	// Rows counts the edits in a column that was dropped.
	Rows int `json:"rows,omitempty"`
	// Reason says why a whole file is in conflict, or why a row has no key.
	Reason string `json:"reason,omitempty"`
	// Edited means that the latest file of corrected rows has this row, with all the conflicting columns.
	Edited bool `json:"-"`
	// RowID stays the same for as long as both sides' whole rows do. A corrected row replaces every cell, so it is chosen by this id.
	RowID string `json:"-"`

	// rows holds the index of each side's row in the held batch.
	rows   []int
	number int64
}

// Cell is one column of a row on each side, as text. Nil is a null, and a geometry is WKT.
type Cell struct {
	Column string  `json:"column"`
	Base   *string `json:"base"`
	Ours   *string `json:"ours"`
	Theirs *string `json:"theirs"`
}

var sideNames = [...]string{Base: "base", Ours: "ours", Theirs: "theirs"}

func compareConflicts(a, b Conflict) int {
	return cmp.Or(len(a.Key)-len(b.Key), cmp.Compare(a.Key, b.Key))
}

func (m *Merge) note(ctx context.Context, h *held, conflict *Conflict) error {
	if conflict == nil {
		return nil
	}
	if m.Conflicts = append(m.Conflicts, *conflict); len(m.Conflicts) > mostConflicts {
		return unmergeable("over %d rows conflict", mostConflicts)
	}
	if !m.opts.KeepRows {
		return nil
	}
	var rows []mergedRow
	keys, sides := array.NewStringBuilder(memory.DefaultAllocator), array.NewStringBuilder(memory.DefaultAllocator)
	for side, name := range sideNames {
		if row := conflict.rows[m.opts.shown(side)]; row != none {
			rows = append(rows, mergedRow{slices.Repeat([]int{row}, len(m.columns)), conflict.number})
			keys.Append(conflict.Key)
			sides.Append(name)
		}
	}
	labels := []arrow.Array{keys.NewArray(), sides.NewArray()}
	batch, err := m.assemble(ctx, h, rows)
	if err != nil {
		return err
	}
	m.conflictRows = append(m.conflictRows, array.NewRecordBatch(m.labelled(batch.Schema()), append(labels, batch.Columns()...), batch.NumRows()))
	return nil
}

// labelled puts the columns that name a row's conflict and side before the others.
func (m *Merge) labelled(schema *arrow.Schema) *arrow.Schema {
	var fields []arrow.Field
	for _, name := range []string{"conflict", "side"} {
		fields = append(fields, arrow.Field{Name: sink.FreeFieldName(schema.Fields(), name, "firn_"), Type: arrow.BinaryTypes.String, Nullable: true})
	}
	return arrow.NewSchema(append(fields, schema.Fields()...), nil)
}

// ConflictRows returns each side's row for each conflict. Two columns in front name the conflict and the side.
func (m *Merge) ConflictRows() (*arrow.Schema, []arrow.RecordBatch) {
	return m.labelled(m.schema), m.conflictRows
}

// identified sets the conflict's ID from the rest of it.
func (c Conflict) identified() *Conflict {
	text, _ := json.Marshal(c) // strings always encode
	sum := sha256.Sum256(text)
	c.ID = hex.EncodeToString(sum[:6])
	c.Key = cmp.Or(c.Key, c.ID)
	return &c
}

func (m *Merge) columnConflict(c *column) *Conflict {
	return Conflict{Kind: DroppedColumn, Key: c.Name, Missing: []string{sideNames[m.opts.shown(opposite(c.keeper()))]}, Cells: []Cell{}}.identified()
}

func (m *Merge) listColumnConflicts() {
	for _, c := range m.columns {
		if conflict := m.columnConflict(c); c.edits > 0 && m.opts.Choices[conflict.ID] == Base {
			conflict.Rows = c.edits
			m.Conflicts = append(m.Conflicts, *conflict)
		}
	}
}

func (m *Merge) rowConflict(kind Kind, h *held, id delta.Hash, rows, disputed []int) *Conflict {
	last := len(rows) - 1
	c := Conflict{Kind: kind, Missing: []string{}, rows: rows, Edited: last > Theirs && rows[last] != none && !m.isByContent(id)}
	switch {
	case m.isByContent(id):
	case m.matching == byKey:
		c.Key = m.keyText(h.batch, slices.Max(rows[:Theirs+1]))
	default:
		c.number = int64(id[0])
		c.Key = strconv.FormatInt(c.number, 10)
		c.Edited = c.Edited && !m.taken[c.number] // in a copy of our file, that number is another row's
	}
	for side, name := range sideNames {
		if rows[m.opts.shown(side)] == none {
			c.Missing = append(c.Missing, name)
		}
	}
	for _, i := range disputed {
		text := func(side int) *string { return m.text(h.batch, i, rows[m.opts.shown(side)]) }
		c.Cells = append(c.Cells, Cell{m.columns[i].Name, text(Base), text(Ours), text(Theirs)})
		c.Edited = c.Edited && m.columns[i].in(last)
	}
	conflict := c.identified()
	conflict.RowID = m.rowID(conflict.ID, h, rows)
	return conflict
}

// rowID extends a conflict's id with all the values of our row and theirs.
func (m *Merge) rowID(id string, h *held, rows []int) string {
	parts := []any{id}
	for _, side := range []int{Ours, Theirs} {
		for i := range m.columns {
			parts = append(parts, h.cell(i, rows[side]))
		}
	}
	return digestOf(parts...)[:2*len(id)]
}

func (m *Merge) text(batch arrow.RecordBatch, column, row int) *string {
	values := batch.Column(column)
	if row == none || columns.IsNull(values, row) {
		return nil
	}
	if wkb, ok := values.(*array.Binary); ok && m.columns[column].Geometry {
		if text, err := geo.AppendWKT(nil, wkb.Value(row)); err == nil {
			return new(string(text))
		}
	}
	return new(string(columns.AppendText(nil, values, row)))
}

func (m *Merge) keyText(batch arrow.RecordBatch, row int) string {
	var parts []string
	for i, c := range m.columns {
		if c.isKey || c.Numbering {
			parts = append(parts, string(columns.AppendText(nil, batch.Column(i), row)))
		}
	}
	return strings.Join(parts, ",")
}
