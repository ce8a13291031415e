// Package merge combines two sets of edits to the same rows.
//
// It hashes the rows of all three sides, and holds in memory only those that our side touched. The
// other rows pass through from their side as they are.
//
// A merge of versions first compares where the rows are stored, and so reads only those that both sides changed.
package merge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/delta"
)

// ErrUnmergeable means that the sides differ in a way that choosing between rows cannot resolve.
var ErrUnmergeable = errors.New("cannot be merged")

// refusal is the reason for [ErrUnmergeable].
type refusal string

func (r refusal) Error() string { return fmt.Sprintf("%v: %s", ErrUnmergeable, string(r)) }

func (r refusal) Unwrap() error { return ErrUnmergeable }

func unmergeable(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// The indexes of the sides. Any further sides are files of corrected rows, which the user gave to resolve conflicts.
const (
	Base = iota
	Ours
	Theirs
)

func opposite(side int) int { return Ours + Theirs - side }

// Side is one state of some rows.
type Side struct {
	Columns []Column
	// Read passes emit the rows, one batch at a time, in any order. It is called several times.
	Read func(ctx context.Context, emit func(arrow.RecordBatch) error) error
}

// Numbers relates the automatic row ids of a file, such as a GeoPackage's fid, to those in the table.
type Numbers struct {
	// Moved maps the file's number for a row to the table's, where they differ.
	Moved map[int64]int64 `json:"moved,omitempty"`
	// Doubt covers the file's numbers that may not lead to their rows in the table.
	Doubt delta.Doubt `json:"doubt,omitempty"`
	// Table describes the table's numbers.
	Table delta.Numbers `json:"table,omitzero"`
}

// Options adjust a merge.
type Options struct {
	// Key names the columns that identify a row.
	Key []string
	// Numbers applies to the base and to our side.
	Numbers Numbers
	// WholeRows makes any two different edits of a row conflict.
	WholeRows bool
	// Choices holds the side that was chosen for each conflict, by the conflict's ID. A side of corrected rows goes by its RowID.
	Choices map[string]int
	// KeepRows keeps the rows of the conflicts, for [Merge.ConflictRows].
	KeepRows bool
	// Memory is the budget in bytes.
	Memory int64
	// Dialects say how the cells of a CSV were read as values, where the sides do not.
	Dialects []*source.Dialect
	// Dropped maps a name in their file to the base's, for each column that they renamed and our side dropped.
	Dropped map[string]string

	// keepsBase resolves conflicts in rows that have a key or a number by keeping the base's values.
	keepsBase bool
	// swapped means that ours and theirs are exchanged in the conflicts and choices that the user sees.
	swapped bool
	// trust says what is known of each side's numbers.
	trust [3]trust
	// highest holds the greatest number that each side has ever used, if that is known. lastUnchanged is the greatest among the
	// rows that all sides have, and that were left out of them.
	highest       [3]int64
	lastUnchanged int64
	// spent tests for the numbers that their side may have used for other rows than ours.
	spent func(number int64) bool
	// wholeBase reads the base with the rows that were left out of it, if any were.
	wholeBase reader
	// allChanged reads each side's rows that ours and theirs do not share, if the sides have only some of those.
	allChanged [3]reader
}

// shown converts between a side's internal index and the one that the user sees. It is its own inverse.
func (o Options) shown(side int) int {
	if o.swapped && (side == Ours || side == Theirs) {
		return opposite(side)
	}
	return side
}

// matching says how rows are matched between sides.
type matching int

const (
	byKey matching = iota
	byNumber
	byContent
)

// Merge is the outcome of [Prepare].
type Merge struct {
	// Conflicts lists the unresolved conflicts. The merged rows cannot be read while there are any.
	Conflicts []Conflict
	// Numbers applies to our side and the merged rows.
	Numbers Numbers
	// Renumbered counts the rows that our side inserted under a number which was taken.
	Renumbered int
	// Differs is false if the outcome is exactly their side.
	Differs bool

	opts    Options
	sides   []Side
	columns []*column
	// schema has every column, also those that were dropped.
	schema   *arrow.Schema
	matching matching
	index
	// doubtful holds the table's numbers of the base's rows that are matched by content although the others go by number.
	doubtful map[int64]bool
	// mayMove marks the sides on which a doubtful row may have another number than in the base.
	mayMove [3]bool
	// replaced holds the ids of the rows whose number may belong to a new row on a side. Their cells are not combined.
	replaced map[delta.Hash]bool
	// twins holds the ids that stand for rows with different texts on one side.
	twins map[delta.Hash]bool
	// surplus adjusts how many copies of a row there are, to follow the choices in a merge by content.
	surplus map[delta.Hash]int
	// only caches the held rows, if they all fit in memory at once.
	only *held
	// conflictRows is filled if the options ask for it.
	conflictRows []arrow.RecordBatch
}

// Prepare reads the sides, and finds the conflicts.
func Prepare(ctx context.Context, sides []Side, opts Options) (*Merge, error) {
	m := &Merge{opts: opts, sides: sides}
	if err := m.alignColumns(); err != nil {
		return nil, err
	}
	err := m.buildIndex(ctx)
	if err == nil && m.matching == byNumber {
		err = m.findDoubtful(ctx)
	}
	if errors.Is(err, errNoIdentity) {
		m.matching = byContent
		err = m.buildIndex(ctx)
	}
	if err == nil {
		err = m.settle(ctx)
	}
	if err == nil {
		err = m.eachPart(ctx, func(h *held) error { _, err := m.combine(ctx, h, true); return err })
	}
	if err != nil {
		return nil, err
	}
	m.listColumnConflicts()
	slices.SortStableFunc(m.Conflicts, compareConflicts)
	return m, nil
}

// settle decides which rows are held, and which numbers our side's new rows get.
func (m *Merge) settle(ctx context.Context) error {
	if m.matching == byNumber {
		m.numberInserts()
	} else if m.matching == byContent && m.number >= 0 {
		m.Numbers.Doubt, m.reused = delta.AllNumbers, delta.AllNumbers
	}
	m.markHeld()
	if !m.usesContent() {
		return nil
	}
	if err := m.findCompetingEdits(ctx); err != nil || m.matching == byContent {
		return err
	}
	return m.numberDoubtful(ctx)
}

// Columns returns those of the merged rows.
func (m *Merge) Columns() (kept []Column) {
	for _, c := range m.columns {
		if !c.dropped {
			kept = append(kept, c.Column)
		}
	}
	return kept
}

// Schema is that of the batches of [Merge.Read]. Its field ids are the merge's own.
func (m *Merge) Schema() *arrow.Schema {
	var fields []arrow.Field
	for _, c := range m.Columns() {
		fields = append(fields, c.Field)
	}
	return arrow.NewSchema(fields, nil)
}

// Read passes emit the merged rows, one batch at a time.
func (m *Merge) Read(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	if len(m.Conflicts) > 0 {
		return errors.New("the merge has conflicts")
	}
	schema := m.Schema()
	narrow := func(batch arrow.RecordBatch) error {
		batch, err := columns.Conform(batch, schema, columns.ByID)
		if err != nil {
			return err
		}
		return emit(batch)
	}
	err := m.readUntouched(ctx, func(batch arrow.RecordBatch, untouched []bool) error {
		return columns.Keeping(untouched, narrow)(batch)
	})
	if err != nil {
		return err
	}
	return m.readCombined(ctx, narrow)
}

// readUntouched passes emit their side's rows, and marks those that the outcome has as they are.
func (m *Merge) readUntouched(ctx context.Context, emit func(arrow.RecordBatch, []bool) error) error {
	return m.readSide(ctx, Theirs, func(batch arrow.RecordBatch, ids []delta.Hash) error {
		untouched := make([]bool, len(ids))
		for i, id := range ids {
			untouched[i] = !m.find(id).held
		}
		return emit(batch, untouched)
	})
}

// readCombined passes emit the other rows of the outcome. The dropped columns are there, and empty.
func (m *Merge) readCombined(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	return m.eachPart(ctx, func(h *held) error {
		rows, err := m.combine(ctx, h, false)
		if err != nil {
			return err
		}
		for rows := range slices.Chunk(rows, int(1+source.BatchBytes/m.rowBytes)) {
			batch, err := m.assemble(ctx, h, rows)
			if err == nil {
				err = emit(batch)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
