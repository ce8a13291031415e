package diff

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/parallel"
	"github.com/firn/firn/internal/rows/rowdiff"
)

// RowPresent is the kind of a [RowEvent] in the oldest version that was searched, if older ones were pruned or repeat the key.
const RowPresent ChangeKind = "present"

// RowLog is the life of one row.
type RowLog struct {
	Collection string `json:"collection"`
	// Key names the columns that the row was found by.
	Key []string `json:"key"`
	// Events is newest first. It is empty if no version has the row.
	Events []RowEvent `json:"events"`
	// PrunedBefore names the oldest version that was searched, if those before it were pruned.
	PrunedBefore string `json:"pruned_before,omitempty"`
	// RepeatedIn names the version at which the search ended, if several of its rows have the key.
	RepeatedIn string `json:"repeated_in,omitempty"`
}

// RowEvent is what one version did to a row.
type RowEvent struct {
	Kind ChangeKind `json:"change"`
	// Version is empty for what other engines have committed since the current one.
	Version string    `json:"version"`
	Time    time.Time `json:"time"`
	Author  string    `json:"author,omitempty"`
	Message string    `json:"message,omitempty"`
	// Asset is the file that the row was in.
	Asset string `json:"asset,omitempty"`
	// Cells has a changed row's changed columns, and otherwise all that are not null, under their present names.
	Cells []Cell `json:"values"`
}

// LogRow returns the history of the row that has these values in the key columns, going back through a view's ancestors. An
// empty key means the identifier fields.
//
// A stored row cannot change while its data file is in the table, so only the versions that wrote the row are opened.
func LogRow(ctx context.Context, v *history.View, key, values []string) (*RowLog, error) {
	if v.Table == nil {
		return nil, errNoEarlierRows
	}
	line := v.Line()
	f, err := newRowFinder(v, line, key, values)
	if err != nil {
		return nil, err
	}
	defer f.close()
	log := &RowLog{Collection: v.Collection, Key: f.names, Events: []RowEvent{}}
	var repeated *repeatedKeyError
	err = parallel.InOrder(ctx, runtime.GOMAXPROCS(0), func(submit func(parallel.Task[RowEvent]) error) error {
		err := f.eachWrite(ctx, func(w rowWrite) error {
			return submit(func() (RowEvent, error) { return eventOf(v, line, w) })
		})
		if errors.As(err, &repeated) {
			return nil
		}
		return err
	}, func(event RowEvent) error {
		if len(event.Cells) > 0 || event.Kind != RowChanged {
			log.Events = append(log.Events, event)
		}
		return nil
	})
	switch {
	case err == nil && repeated != nil && len(log.Events) == 0:
		return nil, repeated
	case repeated != nil:
		log.RepeatedIn = repeated.version
	case line.Pruned:
		log.PrunedBefore = line.States[len(line.States)-1].Version.Number
	}
	return log, err
}

// rowReader reads a row in one state, the first time that it is called. It is nil if the state lacks the row.
type rowReader func() (*rowState, error)

// rowWrite is a state that stored or deleted the row, with the row before and after it.
type rowWrite struct {
	state int
	rows  [2]rowReader
	// isOldest means that what came before the state is unknown.
	isOldest bool
}

// eachWrite visits the row's writes, newest first. It ends with a [repeatedKeyError] at a state in which the key is not unique.
func (f *rowFinder) eachWrite(ctx context.Context, visit func(rowWrite) error) error {
	readerOf := func(row *foundRow, state int) rowReader {
		if row == nil {
			return nil
		}
		return sync.OnceValues(func() (*rowState, error) { return row.read(ctx, f.line, state) })
	}
	row, err := f.find(ctx, 0)
	after, last := readerOf(row, 0), len(f.line.States)-1
	for state := 0; state <= last && err == nil; state++ {
		if row != nil && f.line.StateThatAdded(row.file) > state {
			// The state that added the row may have kept another with its key, which would pass for its earlier form.
			if state = f.line.StateThatAdded(row.file); !f.isUniqueIn(state) {
				_, err = f.find(ctx, state)
			}
			if isRepeated(err) {
				state--
			}
			after = readerOf(row, state)
		}
		if row = nil; state < last && err == nil {
			row, err = f.find(ctx, state+1)
		}
		before := readerOf(row, state+1)
		if (err == nil || isRepeated(err)) && (before != nil || after != nil) {
			err = cmp.Or(visit(rowWrite{state, [2]rowReader{before, after}, isRepeated(err) || state == last && f.line.Pruned}), err)
		}
		after = before
	}
	return err
}

// rowState is a row as one version has it.
type rowState struct {
	view  *history.View
	batch arrow.RecordBatch
	asset string
}

// eventOf says what a state did to the row.
func eventOf(now *history.View, line *history.Line, w rowWrite) (_ RowEvent, err error) {
	version := line.States[w.state].Version
	event := RowEvent{Kind: RowChanged, Version: version.Number, Time: version.Created, Author: version.Author, Message: version.Message}
	var states [2]*rowState
	for side, read := range w.rows {
		if read == nil {
			event.Kind = [2]ChangeKind{RowAdded, RowRemoved}[side]
			continue
		}
		if states[side], err = read(); err != nil {
			return event, err
		}
		event.Asset = states[side].asset
	}
	if w.isOldest {
		event.Kind = RowPresent
	}
	event.Cells, err = changedCells(now, states)
	return event, err
}

func (r *foundRow) read(ctx context.Context, line *history.Line, state int) (*rowState, error) {
	view, err := line.View(ctx, state)
	if err != nil {
		return nil, err
	}
	fields, s := view.ArrowSchema().Fields(), &rowState{view: view}
	only := make([]bool, r.group.Rows())
	only[r.place] = true
	withAsset := arrow.NewSchema(append(slices.Clone(fields), columns.ArrowField(history.AssetKeyField(view.Record.AssetField()))), nil)
	err = r.group.ReadTransient(ctx, withAsset, columns.Copying(only, func(batch arrow.RecordBatch) error {
		s.batch = array.NewRecordBatch(view.ArrowSchema(), batch.Columns()[:len(fields)], 1)
		s.asset = history.KeysByID(view.Assets)[batch.Column(len(fields)).(*array.String).Value(0)]
		return nil
	}))
	return s, err
}

// values returns the row's values for a [Cell], by column.
func (s *rowState) values() (map[string][]byte, error) {
	_, restore, err := source.Restore(s.batch.Schema())
	if err != nil {
		return nil, err
	}
	batch, err := restore(s.batch)
	values := map[string][]byte{}
	for i := 0; err == nil && i < int(batch.NumCols()); i++ {
		name := batch.ColumnName(i)
		values[name], err = valueOf(batch.Column(i), 0, s.view.Geo.Column(name) != nil)
	}
	return values, err
}

// changedCells compares two states of a row, of which one may be nil. A new column was null before.
func changedCells(now *history.View, states [2]*rowState) (cells []Cell, err error) {
	var values [2]map[string][]byte
	var fields [2][]arrow.Field
	shown := rowdiff.Before
	for side, s := range states {
		if s != nil {
			if values[side], err = s.values(); err != nil {
				return nil, err
			}
			fields[side], shown = s.batch.Schema().Fields(), rowdiff.Side(side)
		}
	}
	pairs := pairColumns(fields[rowdiff.Before], fields[rowdiff.After])
	for _, field := range fields[shown] {
		cell := Cell{Column: field.Name}
		if name, kept := now.Schema.FindColumnName(columns.FieldID(field)); kept {
			cell.Column = name
		}
		*cell.on(shown) = values[shown][field.Name]
		same := string(*cell.on(shown)) == "null"
		if at := slices.IndexFunc(pairs, func(p columnPair) bool { return p.name() == field.Name }); at >= 0 {
			cell.Old = values[rowdiff.Before][pairs[at].fields[rowdiff.Before].Name]
			if same, err = sameValue(pairs[at].withNewMembers(field), states); err != nil {
				return nil, err
			}
		} else if states[rowdiff.Before] != nil && states[rowdiff.After] != nil {
			cell.Old = []byte("null")
		}
		if !same {
			cells = append(cells, cell)
		}
	}
	return cells, nil
}

// sameValue compares a column of a row as a diff does.
func sameValue(pair columnPair, states [2]*rowState) (bool, error) {
	var keys [2]rowdiff.Key
	for side, s := range states {
		batch, err := columns.Conform(s.batch, arrow.NewSchema(pair.fields[side:side+1], nil), columns.ByID)
		if err != nil {
			return false, err
		}
		hashed, err := hashRows(batch, []columnPair{pair}, 0, rowdiff.Side(side))
		if err != nil {
			return false, err
		}
		keys[side] = hashed.Keys[0]
	}
	return keys[rowdiff.Before] == keys[rowdiff.After], nil
}

// withNewMembers makes a pair also compare the members that only the later field has, as null before.
func (p columnPair) withNewMembers(later arrow.Field) columnPair {
	if p.sameField && columns.Children(later.Type) != nil {
		p.fields[rowdiff.Before].Type, p.fields[rowdiff.After].Type = later.Type, later.Type
	}
	return p
}
