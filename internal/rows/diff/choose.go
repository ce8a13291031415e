package diff

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/query"
	"github.com/firn/firn/internal/rows/rowdiff"
)

// findColumn finds a column by its name on either side. It returns its place among the pairs, or
// -1 if only one side has it.
func (d *Diff) findColumn(option, name string) (field arrow.Field, side rowdiff.Side, at int, err error) {
	side = rowdiff.After
	if field, err = columns.Find(d.sides[side].Fields(), name); err != nil {
		former, formerErr := columns.Find(d.sides[rowdiff.Before].Fields(), name)
		if formerErr != nil {
			return field, side, -1, fmt.Errorf("%w: %s: %w", query.ErrBadQuery, option, err)
		}
		field, side = former, rowdiff.Before
	}
	return field, side, slices.IndexFunc(d.pairs, func(p columnPair) bool { return p.fields[side].Name == field.Name }), nil
}

// chooseKey moves the key's columns to the front.
func (d *Diff) chooseKey() error {
	names := d.opts.Key
	if len(names) == 0 && !d.opts.NoKey {
		names = d.identifierNames()
	}
	for _, name := range names {
		field, side, at, err := d.findColumn("key", name)
		if err != nil {
			return err
		}
		if at < 0 {
			return fmt.Errorf("%w: key: column %s is not in %s; choose one that both sides have", query.ErrBadQuery, field.Name, d.nameOf(1-side))
		}
		if pair := d.pairs[at]; at >= len(d.Key) {
			d.pairs = slices.Insert(slices.Delete(d.pairs, at, at+1), len(d.Key), pair)
			d.Key = append(d.Key, pair.name())
		}
	}
	return nil
}

// identifierNames is the later side's identifier fields, or else the earlier's, if both sides have them.
func (d *Diff) identifierNames() (names []string) {
	ids := d.sides[rowdiff.After].View.Schema.IdentifierFieldIDs
	if len(ids) == 0 {
		ids = d.sides[rowdiff.Before].View.Schema.IdentifierFieldIDs
	}
	for _, id := range ids {
		at := slices.IndexFunc(d.pairs, func(p columnPair) bool { return columns.FieldID(p.fields[rowdiff.After]) == id })
		if at < 0 {
			return nil
		}
		names = append(names, d.pairs[at].name())
	}
	return names
}

// laterName returns the name that a column of either side has on the later side.
func (d *Diff) laterName(side rowdiff.Side, field arrow.Field) string {
	if pair := d.pairFor(side, field); pair != nil {
		return pair.name()
	}
	return field.Name
}

// chooseColumns removes the columns that are not to be compared, and their schema changes.
func (d *Diff) chooseColumns() error {
	named := map[string]map[string]bool{}
	for option, names := range map[string][]string{"columns": d.opts.Columns, "ignore": d.opts.Ignore} {
		named[option] = map[string]bool{}
		for _, name := range names {
			field, side, _, err := d.findColumn(option, name)
			if err != nil && option == "ignore" && d.opts.IgnoreUnknown {
				continue
			} else if err != nil {
				return err
			}
			named[option][d.laterName(side, field)] = true
		}
	}
	for _, name := range d.Key {
		if named["columns"][name] = true; named["ignore"][name] {
			return fmt.Errorf("%w: ignore: column %s is the key; name another with --key, or compare without one (--no-key)", query.ErrBadQuery, name)
		}
	}
	d.isChosen = func(name string) bool { return len(d.opts.Columns) == 0 || named["columns"][name] }
	isLeftOut := func(name string) bool { return named["ignore"][name] || !d.isChosen(name) }
	var compared []columnPair
	for i, pair := range d.pairs {
		// An add keeps what migrations and other engines put in columns that the files never had.
		isKept := i >= len(d.Key) && d.filed != nil && !slices.Contains(d.filed, columns.FieldID(pair.fields[rowdiff.After])) && !d.sides[rowdiff.Before].View.FromPortolan
		isNumbering := i >= len(d.Key) && pair.fields[rowdiff.Before].Name == d.opts.ignoresNumbering && len(d.pairs) > 1
		if isLeftOut(pair.name()) || isKept || isNumbering {
			d.leftOut = append(d.leftOut, pair)
		} else {
			compared = append(compared, pair)
		}
	}
	if d.pairs = compared; len(compared) == 0 && slices.ContainsFunc(d.leftOut, func(p columnPair) bool { return isLeftOut(p.name()) }) {
		return fmt.Errorf("%w: no column that both sides have is left to compare", query.ErrBadQuery)
	}
	fields := slices.Concat(d.sides[rowdiff.Before].Fields(), d.sides[rowdiff.After].Fields())
	d.Schema = slices.DeleteFunc(d.Schema, func(c ingest.SchemaChange) bool {
		at := slices.IndexFunc(fields, func(f arrow.Field) bool { return c.Column == f.Name })
		if at < 0 {
			at = slices.IndexFunc(fields, func(f arrow.Field) bool { return strings.HasPrefix(c.Column, f.Name+".") })
		}
		return at >= 0 && isLeftOut(d.laterName(rowdiff.Before, fields[at])) && isLeftOut(fields[at].Name)
	})
	return nil
}

// chooseRows prepares the filters for BBox and Where. The condition uses the later side's column names, and a column that a
// side lacks is null there.
func (d *Diff) chooseRows() error {
	for side, rows := range d.sides {
		if d.opts.BBox != nil {
			test, err := query.NewTester(rows.View, query.Query{BBox: d.opts.BBox, Native: d.opts.Native})
			if err != nil {
				return err
			}
			d.tests[side] = append(d.tests[side], test)
		}
		if d.opts.Where == "" {
			continue
		}
		var fields []iceberg.NestedField
		for _, from := range []rowdiff.Side{rowdiff.Side(side), rowdiff.Side(1 - side)} {
			for _, field := range d.sides[from].View.Schema.Fields() {
				field.Name, field.Required = d.laterName(from, arrow.Field{Name: field.Name}), false
				if !slices.ContainsFunc(fields, func(f iceberg.NestedField) bool { return f.Name == field.Name }) {
					fields = append(fields, field)
				}
			}
		}
		view := *rows.View
		view.Schema = iceberg.NewSchema(0, fields...)
		test, err := query.NewTester(&view, query.Query{Where: d.opts.Where})
		if err != nil {
			return err
		}
		d.tests[side] = append(d.tests[side], test)
	}
	return nil
}

// failing marks, among the kept rows of a part, those that fail a test. It is nil if there are no tests.
func (d *Diff) failing(ctx context.Context, side rowdiff.Side, p query.Part, keep []bool) (fails []bool, err error) {
	for _, test := range d.tests[side] {
		passes, err := test(ctx, p)
		if err != nil {
			return nil, err
		}
		if fails == nil {
			fails = make([]bool, p.RowCount())
		}
		at := 0
		for row, pass := range passes {
			if keep == nil || keep[row] {
				fails[at], at = fails[at] || !pass, at+1
			}
		}
	}
	return fails, nil
}
