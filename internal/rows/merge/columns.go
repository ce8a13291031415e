package merge

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/format/csv"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
)

// Column is a top-level column of a side. A nested value counts as a single cell.
type Column struct {
	arrow.Field
	// ID is the column's field id in the table. If it is zero or no other side has it, the column is matched by name.
	ID int
	// Untyped marks a column that has only nulls, and so may take any type.
	Untyped bool
	// Numbering marks the column that only numbers the rows, as a GeoPackage's fid does.
	Numbering bool
	Geometry  bool
	// NotInFile marks a column of the base that the asset's file never had. If our file lacks it too, that is not a drop.
	NotInFile bool
	// Renamed marks a column whose name is to replace the one that their side has.
	Renamed bool
	// pointRole is set by [opened.markPoint].
	pointRole source.Role
	parsing   csv.Parsing
	// readAsText marks a file's column that is text only because the collection's is.
	readAsText bool
}

// column is one column across the sides.
type column struct {
	Column
	// at holds the column's index in each side, or -1.
	at      []int
	isKey   bool
	dropped bool
	// edits counts the rows in which one side changed the column that the other dropped.
	edits int
	// mayBeRenamed means that the side which dropped the column also added one.
	mayBeRenamed bool
	// isParsed marks the sides on which a text column has another type.
	isParsed [3]bool
}

func (c *column) in(side int) bool { return c.at[side] >= 0 }

// isCommon reports whether all sides have the column, and it is part of a row's content.
func (c *column) isCommon() bool { return c.in(Base) && c.in(Ours) && c.in(Theirs) && !c.Numbering }

// keeper is the side that still has a dropped column.
func (c *column) keeper() int {
	if c.in(Ours) {
		return Ours
	}
	return Theirs
}

// alignColumns finds each column on every side, and decides which stay and how rows are matched.
func (m *Merge) alignColumns() error {
	for side := range m.sides {
		if side <= Theirs { // their columns come first, and give the order
			side = Theirs - side
		}
		if err := m.align(side); err != nil {
			return err
		}
	}
	m.columns = slices.DeleteFunc(m.columns, func(c *column) bool {
		c.isKey = slices.Contains(m.opts.Key, c.Name)
		c.Numbering = c.Numbering && !c.isKey && c.Type.ID() == arrow.INT64
		return !c.in(Ours) && !c.in(Theirs) || c.Numbering && len(m.opts.Key) > 0
	})
	for _, c := range m.columns {
		c.mayBeRenamed = slices.ContainsFunc(m.columns, func(other *column) bool {
			return !other.in(Base) && !other.in(c.keeper()) && !other.Numbering
		})
	}
	fields, keys := make([]arrow.Field, len(m.columns)), 0
	m.matching, m.number = byContent, -1
	for i, c := range m.columns {
		m.decideDrop(c)
		m.noteParsing(c)
		m.Differs = m.Differs || c.dropped == c.in(Theirs) || c.in(Theirs) && c.Name != m.sides[Theirs].Columns[c.at[Theirs]].Name
		if slices.ContainsFunc(m.columns[:i], func(other *column) bool { return other.Name == c.Name }) {
			return unmergeable("two different columns would be named %s", c.Name)
		}
		if fields[i] = c.Field; c.isKey && c.isCommon() {
			keys++
		}
		if c.Numbering {
			if m.number = i; c.in(Base) && c.in(Ours) && c.in(Theirs) {
				m.matching = byNumber
			}
		}
	}
	if keys > 0 && keys == len(m.opts.Key) {
		m.matching = byKey
	}
	if !slices.ContainsFunc(m.columns, (*column).isCommon) {
		return unmergeable("the two sides have no column left in common")
	}
	// Hashes depend on field ids, which the sides need not agree on.
	id := 0
	fields = columns.MapFields(fields, func(field arrow.Field) arrow.Field {
		id++
		return withFieldID(field, id)
	})
	for i, c := range m.columns {
		fields[i].Nullable = true
		c.Field = fields[i]
	}
	m.schema = arrow.NewSchema(fields, nil)
	return nil
}

func withFieldID(field arrow.Field, id int) arrow.Field {
	marks := field.Metadata.ToMap()
	marks[columns.FieldIDKey] = strconv.Itoa(id)
	field.Metadata = arrow.MetadataFrom(marks)
	return field
}

// align matches a side's columns with the columns found so far, first by id and then by name.
func (m *Merge) align(side int) error {
	own := m.sides[side].Columns
	found := make([]*column, len(own))
	for _, same := range []func(a, b Column) bool{
		func(a, b Column) bool { return a.ID != 0 && a.ID == b.ID },
		func(a, b Column) bool { return a.Name == b.Name },
	} {
		for i := range own {
			if at := slices.IndexFunc(m.columns, func(c *column) bool { return found[i] == nil && !c.in(side) && same(c.Column, own[i]) }); at >= 0 {
				found[i], m.columns[at].at[side] = m.columns[at], i
			}
		}
	}
	for i, c := range found {
		if c == nil {
			c = &column{Column: own[i], at: slices.Repeat([]int{-1}, len(m.sides))}
			c.at[side], m.columns = i, append(m.columns, c)
		} else if err := c.absorb(own[i]); err != nil {
			return err
		}
		if side == Ours && own[i].Renamed {
			c.Name = own[i].Name
		}
	}
	return nil
}

// decideDrop marks a column as dropped if either side dropped it, unless the user chose to keep it.
func (m *Merge) decideDrop(c *column) {
	if !c.in(Base) || c.Numbering || c.in(Ours) && c.in(Theirs) {
		return
	}
	choice, chosen := m.opts.Choices[m.columnConflict(c).ID]
	if chosen && m.opts.shown(choice) == c.keeper() || !c.in(Ours) && m.sides[Base].Columns[c.at[Base]].NotInFile {
		c.at[Base] = -1 // it counts as new on the side that has it
	} else {
		c.dropped = true
	}
}

// absorb widens the column so that it holds another side's values too.
func (c *column) absorb(other Column) error {
	c.Numbering, c.Geometry, c.ID = c.Numbering || other.Numbering, c.Geometry || other.Geometry, cmp.Or(c.ID, other.ID)
	c.pointRole = cmp.Or(c.pointRole, other.pointRole)
	switch {
	case other.Untyped:
	case c.Untyped:
		c.Type, c.Metadata, c.Untyped = other.Type, other.Metadata, false
	default:
		t := wider(c.Field, other.Field)
		if t == nil {
			return unmergeable("column %s is %s on one side and %s on another", c.Name, describeType(c.Field), describeType(other.Field))
		}
		c.Type = t
	}
	return nil
}

func sourceType(field arrow.Field) string {
	original, _ := field.Metadata.GetValue(source.TypeKey)
	return original
}

func describeType(field arrow.Field) string { return cmp.Or(sourceType(field), field.Type.String()) }

// wider returns a type that holds the values of two fields, or nil.
func wider(a, b arrow.Field) arrow.DataType {
	x, y := a.Type, b.Type
	isPlain := func(t arrow.DataType) bool { return arrow.IsInteger(t.ID()) || arrow.IsFloating(t.ID()) }
	hasText := func(t arrow.DataType) bool { return columns.Children(t) == nil && t.ID() != arrow.BINARY }
	switch {
	case sourceType(a) != sourceType(b) && (x.ID() != arrow.TIMESTAMP || y.ID() != arrow.TIMESTAMP): // the time units differ, and not just the time zones
	case arrow.TypeEqual(x, y):
		return x
	case arrow.IsInteger(x.ID()) && arrow.IsInteger(y.ID()):
		return arrow.PrimitiveTypes.Int64
	case isPlain(x) && isPlain(y):
		return arrow.PrimitiveTypes.Float64
	case x.ID() == arrow.STRING && hasText(y), y.ID() == arrow.STRING && hasText(x):
		return arrow.BinaryTypes.String
	case x.ID() != y.ID():
	case x.ID() == arrow.DECIMAL128:
		if p, q := x.(*arrow.Decimal128Type), y.(*arrow.Decimal128Type); p.Scale == q.Scale {
			return &arrow.Decimal128Type{Precision: max(p.Precision, q.Precision), Scale: p.Scale}
		}
	case columns.Children(x) != nil:
		return widerMembers(x, y)
	}
	return nil
}

// widerMembers is [wider] for nested types, of which one must have all the other's members.
func widerMembers(x, y arrow.DataType) arrow.DataType {
	if len(columns.Children(x)) < len(columns.Children(y)) {
		x, y = y, x
	}
	members := slices.Clone(columns.Children(x))
	for _, member := range columns.Children(y) {
		at := slices.IndexFunc(members, func(f arrow.Field) bool { return f.Name == member.Name })
		if at < 0 {
			return nil
		}
		// Only a top-level column can be converted to text.
		t := wider(members[at], member)
		if t == nil || t.ID() == arrow.STRING && members[at].Type.ID() != member.Type.ID() {
			return nil
		}
		members[at].Type = t
	}
	return columns.WithChildren(x, members)
}

// conform gives a side's batch every column of the merge, with nulls in those that the side lacks.
func (m *Merge) conform(side int, batch arrow.RecordBatch) (arrow.RecordBatch, error) {
	data := make([]arrow.ArrayData, len(m.columns))
	for i, c := range m.columns {
		if !c.in(side) {
			data[i] = columns.Nulls(c.Type, int(batch.NumRows())).Data()
			continue
		}
		values, err := convert(batch.Column(c.at[side]), c.Type)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", c.Name, err)
		}
		data[i] = values.Data()
	}
	return columns.NewBatch(m.schema, data, int(batch.NumRows())), nil
}

// convert is [columns.Convert], and also turns values into text and back.
func convert(values arrow.Array, to arrow.DataType) (arrow.Array, error) {
	texts, isText := values.(*array.String)
	switch {
	case !isText && to.ID() == arrow.STRING:
		return asText(values), nil
	case !isText || to.ID() == arrow.STRING || texts.NullN() == texts.Len():
		return columns.Convert(values, to)
	}
	parsed := array.NewBuilder(memory.DefaultAllocator, to)
	for i := range texts.Len() {
		if texts.IsNull(i) {
			parsed.AppendNull()
		} else if err := parsed.AppendValueFromString(texts.Value(i)); err != nil {
			return nil, fmt.Errorf("%q is not a value of type %s", texts.Value(i), to)
		}
	}
	return parsed.NewArray(), nil
}

func asText(values arrow.Array) arrow.Array {
	texts := array.NewStringBuilder(memory.DefaultAllocator)
	for i := range values.Len() {
		if columns.IsNull(values, i) {
			texts.AppendNull()
		} else {
			texts.Append(string(columns.AppendText(nil, values, i)))
		}
	}
	return texts.NewArray()
}
