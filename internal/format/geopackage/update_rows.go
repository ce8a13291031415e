package geopackage

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/firn/firn/internal/format/source"
)

// statement runs with some arguments. It returns the id of the last row inserted, and how many rows it changed.
type statement func(args ...any) (id, changed int64)

// prepare compiles a statement when it is first run.
func (s *session) prepare(format string, parts ...any) statement {
	var prepared *sql.Stmt // the transaction closes it
	return func(args ...any) (id, changed int64) {
		if s.err == nil && prepared == nil {
			prepared, s.err = s.tx.PrepareContext(s.ctx, fmt.Sprintf(format, parts...))
		}
		var result sql.Result
		if s.err == nil {
			result, s.err = prepared.ExecContext(s.ctx, args...)
		}
		if s.err == nil {
			id, _ = result.LastInsertId() // SQLite always knows both
			changed, _ = result.RowsAffected()
		}
		return id, changed
	}
}

// rowEditor changes the rows of a layer together with their boxes in its index.
type rowEditor struct {
	*comparison
	// Each of these takes the id, then the geometry if there is one, and then the attributes.
	insertRow, updateRow, updateIfSameShape statement
	deleteRow, putBox, deleteBox            statement

	values []source.Datum
	args   []any
}

func (c *comparison) newRowEditor(s *session) *rowEditor {
	names := []string{cmp.Or(c.id, "_rowid_")}
	if c.geometry != nil {
		names = append(names, c.geometry.Name)
	}
	for _, a := range c.attributes {
		if at := slices.IndexFunc(c.renames, func(names [2]string) bool { return names[1] == a.Name }); at >= 0 {
			a.Name = c.renames[at][0]
		}
		names = append(names, a.Name)
	}
	var settings []string
	for i, name := range names {
		if names[i] = identifier(name); i > 0 {
			settings = append(settings, fmt.Sprintf("%s = ?%d", names[i], i+1))
		}
	}
	table, nothing := identifier(c.name), func(...any) (_, _ int64) { return 0, 0 }
	// ABORT overrides a constraint that would skip or replace a row.
	update := fmt.Sprintf("UPDATE OR ABORT %s SET %s WHERE _rowid_ = ?1", table, strings.Join(settings, ", "))
	e := &rowEditor{
		comparison: c, values: c.newHasher().row, args: make([]any, len(names)),
		insertRow: s.prepare("INSERT OR ABORT INTO %s (%s) VALUES (?%s)", table, strings.Join(names, ", "), strings.Repeat(", ?", len(names)-1)),
		updateRow: s.prepare("%s", update), deleteRow: s.prepare("DELETE FROM %s WHERE _rowid_ = ?", table),
		updateIfSameShape: nothing, putBox: nothing, deleteBox: nothing,
	}
	if c.geometry != nil && s.hasTable(c.rtreeName()) {
		e.updateIfSameShape = s.prepare("%s AND %s IS ?2", update, names[1])
		e.putBox = s.prepare("INSERT OR REPLACE INTO %s VALUES (?, ?, ?, ?, ?)", identifier(c.rtreeName()))
		e.deleteBox = s.prepare("DELETE FROM %s WHERE id = ?", identifier(c.rtreeName()))
	}
	return e
}

func (e *rowEditor) argsOf(id *int64, row feature) []any {
	_, _ = decodeRecord(e.values, row.record()) // it was just encoded
	for i, v := range e.values[len(e.values)-len(e.args)+1:] {
		e.args[i+1] = sqlValue(v)
	}
	e.args[0] = id
	return e.args
}

func (e *rowEditor) insert(id *int64, row feature) {
	number, _ := e.insertRow(e.argsOf(id, row)...)
	if box := readBox(row.box()); !box.IsEmpty() {
		e.putBox(number, box.XMin, box.XMax, box.YMin, box.YMax)
	}
}

// update leaves the index alone if it can, since moving a box costs several times what changing a row does.
func (e *rowEditor) update(id int64, row feature) {
	args := e.argsOf(&id, row)
	if _, changed := e.updateIfSameShape(args...); changed > 0 {
		return
	}
	e.updateRow(args...)
	if box := readBox(row.box()); box.IsEmpty() {
		e.deleteBox(id)
	} else {
		e.putBox(id, box.XMin, box.XMax, box.YMin, box.YMax)
	}
}

func (e *rowEditor) delete(ctx context.Context, s *session, ids []int64) {
	for _, id := range ids {
		if s.err = cmp.Or(s.err, ctx.Err()); s.err != nil {
			return
		}
		e.deleteRow(id)
		e.deleteBox(id)
	}
}

// splitIDs returns the sorted ids of the compared rows that stay, and those of the others.
func (c *comparison) splitIDs() (kept, stale []int64) {
	for _, row := range c.rows.all {
		if row.kept != 0 {
			kept = append(kept, row.id)
		} else {
			stale = append(stale, row.id)
		}
	}
	slices.Sort(kept)
	slices.Sort(stale)
	return kept, stale
}

func isAmong(sorted []int64, id int64) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}

// editRows takes out the stale rows, alters the columns and puts in the missing rows.
func (c *comparison) editRows(ctx context.Context, s *session) {
	e := c.newRowEditor(s)
	kept, stale := c.splitIDs()
	// Two rows could not swap the values of a unique column one at a time.
	if c.changesLayer() || s.texts(`SELECT name FROM pragma_index_list(?) WHERE "unique"`, c.name) != nil {
		e.delete(ctx, s, stale)
		stale = nil
	}
	c.alterColumns(s)
	var updated []int64
	err := c.putNumbered(ctx, c.missing, c.numbering(kept), func(id *int64, row feature) error {
		if id != nil && isAmong(stale, *id) {
			e.update(*id, row)
			updated = append(updated, *id)
		} else {
			e.insert(id, row)
		}
		return s.err
	})
	s.err = cmp.Or(s.err, err)
	slices.Sort(updated)
	e.delete(ctx, s, slices.DeleteFunc(stale, func(id int64) bool { return isAmong(updated, id) }))
}

// numbering returns a function that finds a missing row its id: its own, or that of the stale row with its key.
func (c *comparison) numbering(kept []int64) func(feature) (int64, bool) {
	freed := map[uint64]int64{}
	for _, row := range c.rows.all {
		if row.kept == 0 && c.key != nil {
			freed[row.keyHash] = row.id
		}
	}
	h := c.newHasher()
	var last *int64
	return func(row feature) (int64, bool) {
		if id, has := row.id(); has {
			repeated := last != nil && *last == id
			last = &id
			return id, !repeated && !isAmong(kept, id)
		}
		_, _ = decodeRecord(h.row, row.record()) // it was just encoded
		id, found := freed[h.keyHash()]
		delete(freed, h.keyHash())
		return id, found
	}
}

// sqlValue is the reverse of [sqlDatum].
func sqlValue(v source.Datum) any {
	switch v.Kind {
	case source.IntegerDatum:
		return v.Integer
	case source.RealDatum:
		return v.Real
	case source.TextDatum:
		return string(v.Bytes)
	case source.BlobDatum:
		return v.Bytes
	}
	return nil
}
