package ingest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
)

// Binding says where the columns of one file go in the table.
type Binding struct {
	*Input
	// names holds the file's name for each column that it has values in, and untyped the rest.
	names   map[*column]string
	untyped []*column
	// header holds the file's name for every column that it has, and dropped its top-level names that were left out.
	header  map[*column]string
	dropped []string
	// numbering is the column that only numbers the file's rows. If the table has a key, it is not stored. Then spare is
	// its name in the file, and leftOut is the table's column of that name, if there is one.
	numbering, leftOut *column
	spare              string
}

func (b *Binding) refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s: %s", history.ErrIncompatible, b.Key, fmt.Sprintf(format, args...))
}

// fitMembers finds or makes a place in a struct for each of a file's fields.
func (e *evolution) fitMembers(b *Binding, into *column, fields []arrow.Field) error {
	byName, moved, err := e.chooseNaming(b.Input, into, fields)
	if err != nil {
		return b.refuse("%v", err)
	} else if !moved {
		byName = e.namesakes(into, fields) // alias finds the rest, and may rename their columns
	}
	for _, field := range fields {
		c := byName[field.Name]
		if into == e.root && field.Name == b.spare {
			b.leftOut = c
			continue
		}
		if other := into.Named(field.Name, nil); c != nil && other != nil && other != c {
			e.notice("%s: its column %s goes into the collection's %s, because it has been renamed", b.Key, other.Path(), c.Path())
		}
		if c == nil {
			if e.pulled && into.Named(field.Name, nil) == nil {
				e.record.Dropped = slices.DeleteFunc(e.record.Dropped, func(c history.DroppedColumn) bool { return c.Parent == into.ID && c.Name == field.Name })
			} else if e.wasDropped(into, field.Name) {
				e.notice("%s: column %s was left out, because a migration dropped it", b.Key, into.MemberPath(field.Name))
				if into == e.root {
					b.dropped = append(b.dropped, field.Name)
				}
				continue
			}
			c = e.alias(b, into, field.Name, byName)
		}
		if c == nil {
			if c, err = e.newColumn(into, field.Name, field.Type); err != nil {
				return b.refuse("%v", err)
			}
			into.Members = append(into.Members, c)
		}
		if err := e.fitColumn(b, c, field); err != nil {
			return err
		}
	}
	for _, member := range into.Members {
		if _, has := b.names[member]; member.Required && !has {
			if member.HoldsAny(e.Shape.Schema.IdentifierFieldIDs) {
				return b.refuse("it has no values in column %s, which is the collection's key. Add them, or choose another key with --key", member.Path())
			}
			return b.refuse("it has no values in column %s, which the table requires", member.Path())
		}
	}
	return nil
}

// wasDropped reports whether a migration dropped the member of a struct that a file knows by a name.
func (e *evolution) wasDropped(from *column, name string) bool {
	return slices.ContainsFunc(e.record.Dropped, func(c history.DroppedColumn) bool {
		id := source.ShortNameID(name, c.Name)
		return c.Parent == from.ID && (c.Name == name || id > 0 && id <= e.Shape.LastColumnID && e.columnOf(id) == nil)
	})
}

// isKnownAs reports whether a column had a name before, or has it in a restored Shapefile.
func (e *evolution) isKnownAs(c *column, name string) bool {
	isShort := func(long string) bool {
		id := source.ShortNameID(name, long)
		return id == c.ID || id > 0 && e.columnOf(id) == c // a conversion gives the column another id
	}
	former := e.record.FormerNames[c.ID]
	return slices.Contains(former, name) || isShort(c.Name) || slices.ContainsFunc(former, isShort)
}

// namesakes matches a file's fields with the members of a struct by name. A file that still uses a column's former
// name was written before the rename. If another column had the new name at that time, the file means that other
// column.
func (e *evolution) namesakes(into *column, fields []arrow.Field) map[string]*column {
	given, byName := make(map[string]bool, len(fields)), make(map[string]*column, len(fields))
	for _, field := range fields {
		given[field.Name] = true
	}
	var renamed []*column
	for _, c := range into.Members {
		if given[c.Name] {
			byName[c.Name] = c
		}
		if len(e.record.FormerNames[c.ID]) > 0 && !e.copied {
			renamed = append(renamed, c)
		}
	}
	// vacated holds the names whose earlier columns are dropped, or that the file has under no later name.
	vacated := map[string]bool{}
	for _, dropped := range e.record.Dropped {
		vacated[dropped.Name] = vacated[dropped.Name] || dropped.Parent == into.ID
	}
	for range renamed {
		for _, c := range renamed {
			if !given[c.Name] || vacated[c.Name] {
				for _, name := range e.record.FormerNames[c.ID] {
					vacated[name] = true
				}
			}
		}
	}
	for range renamed {
		for _, c := range renamed {
			if vacated[c.Name] && slices.ContainsFunc(e.record.FormerNames[c.ID], func(name string) bool { return given[name] && byName[name] == nil }) {
				delete(byName, c.Name)
			}
		}
	}
	return byName
}

// alias finds the column that a file knows by another name: a former one, another letter case,
// or its own name for the primary geometry.
func (e *evolution) alias(b *Binding, into *column, name string, byName map[string]*column) *column {
	placed := naming{columns: byName}.placed()
	free := func(c *column) bool {
		_, taken := b.names[c]
		return !taken && !placed[c]
	}
	switch c := into.Member(func(c *column) bool { return free(c) && e.isKnownAs(c, name) }); {
	case c == nil:
	case !e.copied || c.Required:
		return c
	case !c.State.present && e.mayChange(c):
		e.record.NoteRename(c.ID, c.Name, name)
		c.Name = name
		return c
	}
	c := into.Member(func(c *column) bool { return strings.EqualFold(c.Name, name) && free(c) })
	if c == nil && into == e.root && b.Source.Geo != nil && b.Source.Geo.Primary == name && e.primary != nil && free(e.primary) {
		c = e.primary
	}
	switch {
	case c == nil:
	case c.State.present || !e.mayChange(c):
		e.notice("%s: its column %s goes into the collection's %s", b.Key, into.MemberPath(name), c.Path())
	default:
		c.Name = name
	}
	return c
}

// mayChange reports whether an add may drop, rename or retype a column.
func (e *evolution) mayChange(c *column) bool {
	return c.State.isNew || !c.Required && (e.owned[c.ID] || e.whole)
}

// newColumn makes a column of a type. A struct's members come when a file is fitted to it.
func (e *evolution) newColumn(parent *column, name string, t arrow.DataType) (*column, error) {
	e.lastID++
	c := &column{NestedField: iceberg.NestedField{ID: e.lastID, Name: name}, Parent: parent, State: fitting{isNew: true}}
	var members []string
	switch t.ID() {
	case arrow.NULL:
		c.Type, c.State.untyped = iceberg.PrimitiveTypes.String, true
	case arrow.STRUCT:
		c.Type = &iceberg.StructType{}
	case arrow.LIST:
		c.Type, members = &iceberg.ListType{}, []string{"element"}
	case arrow.MAP:
		c.Type, members = &iceberg.MapType{}, []string{"key", "value"}
	default:
		var err error
		c.Type, err = PrimitiveOf(name, t)
		return c, err
	}
	for i, name := range members {
		member, err := e.newColumn(c, name, columns.Children(t)[i].Type)
		if err != nil {
			return nil, err
		}
		c.Members = append(c.Members, member)
	}
	return c, nil
}

// PrimitiveOf returns the Iceberg type that stores a column of a primitive Arrow type.
func PrimitiveOf(name string, t arrow.DataType) (iceberg.Type, error) {
	schema, err := change.SchemaFromArrow(arrow.NewSchema([]arrow.Field{{Name: name, Type: t}}, nil))
	if err != nil {
		return nil, err
	}
	return schema.Field(0).Type, nil
}

// takes reports whether the column, widened if necessary, can hold the values of a field unchanged.
func takes(c *column, field arrow.Field) bool {
	if field.Type.ID() == arrow.NULL {
		return true
	}
	if c.State.untyped {
		return !c.Parent.IsStruct() // the elements of empty lists get their type in fill
	}
	switch c.Type.(type) {
	case *iceberg.StructType:
		return field.Type.ID() == arrow.STRUCT
	case *iceberg.ListType:
		return field.Type.ID() == arrow.LIST && takes(c.Members[0], columns.Children(field.Type)[0])
	case *iceberg.MapType:
		members := columns.Children(field.Type)
		return field.Type.ID() == arrow.MAP && takes(c.Members[0], members[0]) && takes(c.Members[1], members[1])
	case iceberg.Int32Type, iceberg.Int64Type, iceberg.StringType:
		// Here the source type is a unit, which the values cannot be read without.
		if SourceTypeOf(field) != c.State.sourceType && (c.State.holder != "" || !c.State.isNew) {
			return false
		}
	}
	t, err := PrimitiveOf(field.Name, field.Type)
	return err == nil && (t.Equals(c.Type) || change.Promotes(t, c.Type) || change.Promotes(c.Type, t))
}

// SourceTypeOf names the type that a field had in its file, if Iceberg lacks that.
func SourceTypeOf(field arrow.Field) string {
	original, _ := field.Metadata.GetValue(source.TypeKey)
	return original
}

// fitColumn puts a file's field into a named column. It retypes the column if no other asset has values in it.
func (e *evolution) fitColumn(b *Binding, c *column, field arrow.Field) error {
	c, field = e.fitPrecision(c, field)
	heldHere := func(earlier *Binding) bool { return earlier.Key == c.State.holder }
	if !takes(c, field) && holdsNoElements(c) && e.mayChange(c) && slices.ContainsFunc(e.Bindings, heldHere) {
		e.forgetElementType(c)
	}
	if !takes(c, field) {
		next, err := e.newColumn(c.Parent, c.Name, field.Type)
		if err != nil {
			return b.refuse("%v", err)
		}
		is, was := describeType(next, SourceTypeOf(field)), describeType(c, c.State.sourceType)
		switch {
		case c.HoldsAny(e.Shape.Schema.IdentifierFieldIDs):
			return b.refuse("column %s is %s here, but %s in the collection, whose key it is. Convert the column, or clear the key with --no-key", c.Path(), is, was)
		case c.State.holder == history.OutsideRows:
			return b.refuse("column %s is %s here, but %s in %s. Convert the column, or give it another name", c.Path(), is, was, c.State.holder)
		case c.State.holder != "" && holdsNoElements(c) && next.Type.Type() == c.Type.Type():
			return b.refuse("column %s is %s here, but was stored as %s for %s, which has no elements in it. Add both files together, with --force", c.Path(), is, was, c.State.holder)
		case c.State.holder != "" && e.mayChange(c) && source.GuessesTypes(e.record.Assets[c.State.holder].Format):
			return b.refuse("column %s is %s here, but was read as %s from %s. If it takes that file's place, add it with --replace. "+
				"Otherwise add their folder with --force, which looks for a type that fits all its files", c.Path(), is, was, c.State.holder)
		case c.State.holder != "":
			return b.refuse("column %s is %s here, but %s in %s. Give it one type in both files, and add them together", c.Path(), is, was, c.State.holder)
		case !e.mayChange(c):
			return b.refuse("column %s is %s here, but %s in the table, where a migration or another engine set it. Convert the column, or change the table with a migration", c.Path(), is, was)
		}
		c = replaceColumn(c, next)
	}
	if c.Parent == e.root && field.Type.ID() != arrow.NULL {
		if err := e.fitGeometry(b, c, b.Source.Geo.Column(field.Name)); err != nil {
			return err
		}
	}
	if c.Parent == e.root && field.Name == b.Source.Numbering && c.Type.Equals(iceberg.PrimitiveTypes.Int64) {
		b.numbering = c
	}
	return e.fill(b, c, field)
}

// forgetElementType makes a list or map without elements a new column, whose elements can take any type.
func (e *evolution) forgetElementType(c *column) {
	e.lastID++
	c.ID, c.State.isNew = e.lastID, true
	if c.State.holder == "" {
		c.Type, c.Members, c.State.untyped = iceberg.PrimitiveTypes.String, nil, true
	}
	for _, member := range c.Members {
		e.forgetElementType(member)
	}
}

func describeType(c *column, sourceType string) string {
	switch {
	case sourceType != "":
		return sourceType
	case c.IsStruct():
		return "a struct"
	}
	return change.FormatType(c.Field(nil).Type)
}

// fill records that a file has values in a column, and widens the column to hold them.
func (e *evolution) fill(b *Binding, c *column, field arrow.Field) error {
	c.State.present, b.header[c] = true, field.Name
	if field.Type.ID() == arrow.NULL {
		b.untyped = append(b.untyped, c)
		return nil
	}
	if b.names[c] = field.Name; c.State.holder == "" {
		c.State.holder, c.State.sourceType = b.Key, SourceTypeOf(field)
	} else if c.State.sourceType != SourceTypeOf(field) {
		c.State.sourceType = "" // time zones differ, and UTC is right for them all
	}
	members := columns.Children(field.Type)
	if c.IsStruct() {
		return e.fitMembers(b, c, members)
	}
	for i, member := range c.Members {
		if member.State.untyped && members[i].Type.ID() != arrow.NULL {
			typed, err := e.newColumn(c, member.Name, members[i].Type)
			if err != nil {
				return b.refuse("%v", err)
			}
			member = replaceColumn(member, typed)
		}
		if err := e.fill(b, member, members[i]); err != nil {
			return err
		}
	}
	if t, err := PrimitiveOf(field.Name, field.Type); err == nil && change.Promotes(c.Type, t) {
		c.Type = t
	}
	return nil
}

// fitGeometry checks that a file agrees with the other assets on whether a column is geometry, and on its CRS.
// Declared is nil if the file's column is not geometry.
func (e *evolution) fitGeometry(b *Binding, c *column, declared *geo.Column) error {
	var given *history.GeometryField
	if declared != nil {
		given = &history.GeometryField{CRS: declared.CRS, Edges: declared.Edges, Epoch: declared.Epoch}
	}
	switch {
	case c.State.holder == "":
		c.State.geometry = given
	case (c.State.geometry == nil) != (given == nil):
		return b.refuse("column %s is geometry in only one of it and %s. Rename the column in one of them", c.Path(), c.State.holder)
	case given != nil && !given.Agrees(*c.State.geometry):
		return b.refuse("column %s is in %s here, but in %s in %s. Reproject one of them, or put it in a collection of its own; if a file's CRS is only mislabelled, pass --crs",
			c.Path(), given, c.State.geometry, c.State.holder)
	}
	// A file chooses the primary geometry unless another asset has values in the present one.
	if given != nil && declared.Name == b.Source.Geo.Primary &&
		(e.primary == nil || e.primary.State.geometry == nil || e.primary.State.holder == "" || e.primary.State.holder == b.Key) {
		e.primary = c
	}
	return nil
}
