package diff

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/rows/query"
	"github.com/firn/firn/internal/rows/where"
)

// rowFinder looks for the row with a key in the states of a line, from the newest back. It
// searches each data file once, however many states have it.
type rowFinder struct {
	line          *history.Line
	names, values []string
	// isDeclared means that the key is the collection's own, which no two rows share.
	isDeclared bool

	// fields are the key's columns, and files the data files, of the state that was searched last.
	state  int
	fields []arrow.Field
	files  []iceberg.ManifestEntry

	found map[string][]*foundRow // by data file, deleted ones too
	scans []*scan.Scan           // which the found rows are read through
}

type foundRow struct {
	file  iceberg.ManifestEntry
	group *scan.RowGroup // of a scan without deletes
	place int            // in the group
	// deletedUntil is the index of the newest state in which the row may be live. It is known to be deleted in newer states.
	deletedUntil int
}

func newRowFinder(v *history.View, line *history.Line, key, values []string) (*rowFinder, error) {
	f := &rowFinder{line: line, values: values, state: -1, found: map[string][]*foundRow{}}
	if len(key) == 0 {
		for _, id := range v.Schema.IdentifierFieldIDs {
			name, _ := v.Schema.FindColumnName(id)
			key = append(key, name)
		}
	}
	if numbering := numberingOf(v); len(key) == 0 && numbering != "" {
		key = []string{numbering}
	}
	if len(key) == 0 {
		return nil, fmt.Errorf("%w: %s has no key; name the column that identifies a row with --key", query.ErrBadQuery, v.Collection)
	}
	for _, name := range key {
		field, err := columns.Find(v.ArrowSchema().Fields(), name)
		if err != nil {
			return nil, fmt.Errorf("%w: key: %w", query.ErrBadQuery, err)
		}
		f.names, f.fields = append(f.names, field.Name), append(f.fields, field)
	}
	f.isDeclared = len(f.fields) == len(v.Schema.IdentifierFieldIDs) &&
		!slices.ContainsFunc(f.fields, func(field arrow.Field) bool {
			return !slices.Contains(v.Schema.IdentifierFieldIDs, columns.FieldID(field))
		})
	if len(values) == 1 && len(key) > 1 {
		f.values = strings.Split(values[0], ",")
	}
	if len(f.values) != len(key) {
		return nil, fmt.Errorf("%w: the key is %s; give a value for each of its columns, with commas between them or each in its own --row", query.ErrBadQuery, strings.Join(f.names, ", "))
	}
	for i, field := range f.fields {
		if _, err := equals(field, f.values[i]); err != nil {
			return nil, fmt.Errorf("%w: row: %w", query.ErrBadQuery, err)
		}
	}
	return f, nil
}

func (f *rowFinder) close() {
	for _, s := range f.scans {
		s.Close()
	}
}

// equals is the condition that a column has a value, which is text as a user would type it.
func equals(field arrow.Field, value string) (where.Condition, error) {
	quoted := func(text, quote string) string { return quote + strings.ReplaceAll(text, quote, quote+quote) + quote }
	condition, _, err := where.Parse(quoted(field.Name, `"`)+" = "+quoted(value, "'"), arrow.NewSchema([]arrow.Field{field}, nil))
	return condition, err
}

// follow finds the key's columns in a state: by id, which survives a rename, or by name, which
// survives a retype. It returns no condition if no row there can have the key.
func (f *rowFinder) follow(state int) where.Condition {
	var all []where.Condition
	schema := f.line.States[state].Schema
	for i, known := range f.fields {
		field, ok := schema.FindFieldByID(columns.FieldID(known))
		if !ok {
			// The column may have been renamed in the states that were passed over.
			later, _ := f.line.States[max(state-1, 0)].Schema.FindColumnName(columns.FieldID(known))
			if field, ok = schema.FindFieldByName(later); !ok {
				return nil
			}
			clear(f.found)
			f.state = -1
		}
		f.fields[i] = columns.ArrowField(field)
		condition, err := equals(f.fields[i], f.values[i])
		if err != nil { // the column's type then could not hold the value
			return nil
		}
		all = append(all, condition)
	}
	return where.All(all...)
}

// find returns the row in a state, or nil. States must be asked for from the newest back.
func (f *rowFinder) find(ctx context.Context, state int) (*foundRow, error) {
	condition := f.follow(state)
	if condition == nil {
		f.state = -1
		return nil, nil
	}
	if err := f.moveTo(ctx, state, condition); err != nil {
		return nil, err
	}
	var rows []*foundRow
	newest := len(f.line.States)
	for _, entry := range f.files {
		for _, row := range f.found[entry.DataFile().FilePath()] {
			rows, newest, row.file = append(rows, row), min(newest, f.line.StateThatAdded(entry)), entry
		}
	}
	// If the key is unique, its older rows were deleted by the time that its newest row was added.
	isUnique := newest < len(f.line.States) && f.isUniqueIn(newest)
	rows = slices.DeleteFunc(rows, func(row *foundRow) bool {
		return row.deletedUntil > state || isUnique && f.line.StateThatAdded(row.file) > newest
	})
	if isUnique && len(rows) == 1 && rows[0].file.SnapshotID() == f.line.States[state].Snapshot.SnapshotID {
		return rows[0], nil // an add deletes none of the rows that it writes
	}
	live, err := f.liveIn(ctx, state, rows)
	for i := 0; err == nil && len(live) == 0 && i < len(rows); i++ {
		err = f.findDeletion(ctx, rows[i], state)
	}
	if err != nil {
		return nil, err
	}
	switch len(live) {
	case 0:
		return nil, nil
	case 1:
		return live[0], nil
	}
	version := f.line.States[state].Version.Number
	return nil, &repeatedKeyError{version: version, error: fmt.Errorf("%w: the key does not tell rows apart: %d rows of version %s have %s = %s. Add a column to the key",
		query.ErrBadQuery, len(live), version, strings.Join(f.names, ", "), strings.Join(f.values, ", "))}
}

// isUniqueIn reports whether the add that made a state has checked the key.
func (f *rowFinder) isUniqueIn(state int) bool {
	s := f.line.States[state]
	return f.isDeclared && s.Version.Rows != nil && slices.Equal(s.Schema.IdentifierFieldIDs, f.line.States[0].Schema.IdentifierFieldIDs)
}

// repeatedKeyError means that several rows of a version have the key.
type repeatedKeyError struct {
	error
	version string
}

func (e *repeatedKeyError) Unwrap() error { return e.error }

func isRepeated(err error) bool { return errors.As(err, new(*repeatedKeyError)) }

// moveTo lists and searches the data files of a state. If the newer states only added files, it reuses the last list.
func (f *rowFinder) moveTo(ctx context.Context, state int, condition where.Condition) error {
	from := f.state
	if f.state = state; from >= 0 && f.line.OnlyAddedFiles(state, from) {
		f.files = slices.DeleteFunc(f.files, func(entry iceberg.ManifestEntry) bool { return f.line.StateThatAdded(entry) < state })
		return nil
	}
	s, err := f.line.ScanStored(ctx, state)
	if err != nil {
		return err
	}
	f.scans, f.files = append(f.scans, s), s.Files
	defer s.Close() // it opens files again as it needs them
	return f.search(ctx, s, condition)
}

// liveIn returns those of some rows that a state has not deleted.
func (f *rowFinder) liveIn(ctx context.Context, state int, rows []*foundRow) (live []*foundRow, err error) {
	if len(rows) == 0 {
		return nil, nil
	}
	s, err := f.line.Scan(ctx, state)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	for _, row := range rows {
		mask, err := s.LiveMask(ctx, row.file)
		if err != nil {
			return nil, err
		}
		if bitutil.BitIsSet(mask, int(row.group.FirstRow())+row.place) {
			live = append(live, row)
		}
	}
	return live, nil
}

// findDeletion uses binary search to find the state that deleted a row, which must be deleted in the given state.
func (f *rowFinder) findDeletion(ctx context.Context, row *foundRow, state int) (err error) {
	row.deletedUntil = state + 1 + sort.Search(f.line.StateThatAdded(row.file)-state, func(back int) bool {
		var live []*foundRow
		if err == nil {
			live, err = f.liveIn(ctx, state+1+back, []*foundRow{row})
		}
		return len(live) > 0
	})
	return err
}

// search reads the key's columns of the files that have not been searched.
func (f *rowFinder) search(ctx context.Context, s *scan.Scan, condition where.Condition) error {
	unsearched := s.Of(slices.DeleteFunc(slices.Clone(s.Files), func(entry iceberg.ManifestEntry) bool {
		rows, searched := f.found[entry.DataFile().FilePath()]
		f.found[entry.DataFile().FilePath()] = rows
		return searched
	}))
	unsearched.Possible = func(_ iceberg.DataFile, ranges columns.Ranges) bool { return condition.Possible(ranges) }
	var mu sync.Mutex
	return unsearched.EachGroup(ctx, func(ctx context.Context, g *scan.RowGroup) error {
		place := 0
		return g.ReadStored(ctx, arrow.NewSchema(f.fields, nil), func(batch arrow.RecordBatch) error {
			matches := condition.Test(batch)
			mu.Lock()
			defer mu.Unlock()
			for i, matches := range matches {
				if matches {
					f.found[g.File().FilePath()] = append(f.found[g.File().FilePath()], &foundRow{group: g, place: place + i})
				}
			}
			place += len(matches)
			return nil
		})
	})
}
