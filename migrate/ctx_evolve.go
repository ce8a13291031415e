package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/ncruces/go-strftime"
	"go.starlark.net/starlark"

	"github.com/firn/firn/change"
)

func (t *stagedTable) moveColumn(c call) error {
	var name columnName
	var after string
	var first bool
	if err := c.unpack("name", as(&name, toColumnName), "after??", &after, "first?", &first); err != nil {
		return err
	}
	if first == (after != "") {
		return errors.New("move_column takes either after or first = True")
	}
	path := name.in(t.shape)
	return t.applyAll(change.MoveColumn{Path: path, After: strings.TrimPrefix(after, path.Sibling("").String())})
}

func (t *stagedTable) setDefault(c call) error {
	var name columnName
	var value starlark.Value
	if err := c.unpack("name", as(&name, toColumnName), "value", &value); err != nil {
		return err
	}
	set := change.SetDefault{Path: name.in(t.shape)}
	if value != starlark.None {
		text, err := scalarText(value)
		if err != nil {
			return err
		}
		set.Value = &text
	}
	return t.applyAll(set)
}

func (t *stagedTable) upgradeFormat(c call) error {
	var upgrade change.UpgradeFormat
	if err := c.unpack("version", &upgrade.Version); err != nil {
		return err
	}
	return t.applyAll(upgrade)
}

// convertColumn changes a column's type by rewriting the data files. The new files also keep the old column, which is
// no longer in the schema. A downgrade can then restore every original value, and has to convert only rows that were
// written since.
func (t *stagedTable) convertColumn(c call) error {
	var name columnName
	var typ sizedType
	var convert change.ConvertColumn
	if err := c.unpack("name", as(&name, toColumnName), "field_type", as(&typ, toType), "format??", &convert.Format,
		"on_error??", as(&convert.NullOnError, textOf(change.ParseOnError))); err != nil {
		return err
	}
	old, err := t.member(name)
	if err != nil {
		return err
	}
	convert.Path, convert.To = old.path, typ.Type
	dropped := t.undoing.Dropped
	if at := slices.IndexFunc(dropped, func(d droppedColumn) bool { return d.ReplacedBy == old.ID && d.Field.Type.Equals(convert.To) }); at >= 0 {
		convert.FieldID = dropped[at].Field.ID
	}
	applied, err := t.apply(convert)
	if applied == nil {
		return err
	}
	if err := t.rewriteConverted(old, convert); err != nil {
		return fmt.Errorf("cannot %s: %w", applied, err)
	}
	if !old.Required {
		return nil
	}
	return t.require(old.path)
}

func (t *stagedTable) rewriteConverted(old member, convert change.ConvertColumn) error {
	if err := cmp.Or(t.protectValues(old.NestedField), checkFormat(convert.Format, old.Type, convert.To)); err != nil {
		return err
	}
	err := t.onBranches(func() error {
		if rows, err := t.storedRows(t.snapshot()); rows == 0 {
			return err
		}
		return errors.New("the column would be empty")
	})
	if err != nil {
		return err
	}
	final, step := t.shape, len(t.result.Steps)-1
	kept := change.RestoreColumn{Path: old.path.Sibling(old.Name + "__before_conversion"), Field: old.NestedField, Position: len(t.siblings(old.path))}
	kept.Field.Required = false
	if t.shape, _, err = final.Apply(kept); err != nil {
		return err
	}
	f := fill{Conversion: convert.Conversion, converts: true, rejected: new(atomic.Int64)}
	f.target, _ = t.member(columnName{parts: old.path})
	f.source, _ = t.member(columnName{parts: kept.Path})
	rewritten, err := t.fill(f)
	if err != nil {
		return err
	}
	erased := slices.DeleteFunc(t.droppedValuesIn(rewritten), func(name string) bool { return name == old.path.String() || name == kept.Path.String() })
	t.shape = final
	t.noteRewrite(step, old.path, rewritten, erased)
	if rejected := f.rejected.Load(); rejected > 0 {
		t.warn("%d of the values in column %s of %s do not convert, and become null", rejected, old.path, t.name)
	}
	t.record.Dropped = append(t.record.Dropped, droppedColumn{Path: kept.Path, Field: old.NestedField, ReplacedBy: f.target.ID})
	if text := change.DefaultOf(old.NestedField); text != nil {
		t.warn("column %s of %s loses its default, %q; give it one of the new type with set_default", old.path, t.name, *text)
	}
	return nil
}

// checkFormat refuses a format that does not suit a conversion. A time zone is never assumed or dropped.
func checkFormat(format string, from, to iceberg.Type) error {
	if format == "" {
		return nil
	}
	temporal := from
	if from.Equals(iceberg.StringType{}) {
		temporal = to
	} else if !to.Equals(iceberg.StringType{}) {
		temporal = nil
	}
	layout, err := strftime.Layout(format)
	zoned, dated := strings.Contains(layout, "-07"), strings.Contains(layout, "06")
	switch temporal.(type) {
	case iceberg.TimestampTzType, iceberg.TimestampTzNsType:
		zoned = !zoned
	case iceberg.TimeType:
		dated = !dated
	case iceberg.DateType, iceberg.TimestampType, iceberg.TimestampNsType:
	default:
		return errors.New("a format goes only between a string and a date, time or timestamp")
	}
	switch {
	case err != nil:
		return fmt.Errorf("format %q: %w", format, err)
	case zoned || strings.Contains(layout, "MST"):
		return errors.New("the format must have %z for a timestamptz, and no zone for another type")
	case !dated:
		return errors.New("the format must have a year, such as %Y, unless it is for a time of day")
	}
	return nil
}
