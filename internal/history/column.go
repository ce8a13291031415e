package history

import (
	"slices"

	"github.com/apache/iceberg-go"
)

// Column is a field of a schema that is being fitted to files.
type Column struct {
	// NestedField's Type tells only the kind of a nested column; members has the rest.
	iceberg.NestedField
	Members []*Column
	Parent  *Column
	// IsNew marks a column that the table does not have yet, whose ID is provisional.
	IsNew bool
	// Holder is an asset of the next version that has values in the column, and present is set if
	// any has the column at all.
	Holder  string
	Present bool
	// Untyped marks a new column that has had only nulls so far.
	Untyped    bool
	SourceType string
	Geometry   *GeometryField
	// successor takes the column's place after an incompatible retype.
	successor *Column
}

// ColumnTree returns a schema as a struct column, without the hidden fields.
func ColumnTree(schema *iceberg.Schema, hidden []int) *Column {
	var build func(field iceberg.NestedField, parent *Column) *Column
	build = func(field iceberg.NestedField, parent *Column) *Column {
		c := &Column{NestedField: field, Parent: parent}
		if nested, ok := field.Type.(iceberg.NestedType); ok {
			for _, member := range nested.Fields() {
				if !slices.Contains(hidden, member.ID) {
					c.Members = append(c.Members, build(member, c))
				}
			}
		}
		return c
	}
	return build(iceberg.NestedField{Type: &iceberg.StructType{FieldList: schema.Fields()}}, nil)
}

// VisibleSchema is a schema without the hidden fields.
func VisibleSchema(schema *iceberg.Schema, hidden []int) *iceberg.Schema {
	return iceberg.NewSchemaWithIdentifiers(schema.ID, schema.IdentifierFieldIDs, ColumnTree(schema, hidden).Fields()...)
}

func (c *Column) IsStruct() bool {
	_, ok := c.Type.(*iceberg.StructType)
	return ok
}

func (c *Column) Fields() []iceberg.NestedField {
	fields := make([]iceberg.NestedField, len(c.Members))
	for i, member := range c.Members {
		fields[i] = member.AsField()
	}
	return fields
}

func (c *Column) AsField() iceberg.NestedField {
	field, members := c.NestedField, c.Fields()
	switch c.Type.(type) {
	case *iceberg.StructType:
		field.Type = &iceberg.StructType{FieldList: members}
	case *iceberg.ListType:
		field.Type = &iceberg.ListType{ElementID: members[0].ID, Element: members[0].Type, ElementRequired: members[0].Required}
	case *iceberg.MapType:
		field.Type = &iceberg.MapType{
			KeyID: members[0].ID, KeyType: members[0].Type,
			ValueID: members[1].ID, ValueType: members[1].Type, ValueRequired: members[1].Required,
		}
	}
	return field
}

// Path is the column's dotted name.
func (c *Column) Path() string {
	if c.Parent == nil {
		return ""
	}
	return c.Parent.MemberPath(c.Name)
}

func (c *Column) MemberPath(name string) string {
	if c.Parent == nil {
		return name
	}
	return c.Path() + "." + name
}

func (c *Column) Member(match func(*Column) bool) *Column {
	if i := slices.IndexFunc(c.Members, match); i >= 0 {
		return c.Members[i]
	}
	return nil
}

// Walk visits every column below c, parents first.
func (c *Column) Walk(visit func(*Column)) {
	for _, member := range c.Members {
		visit(member)
		member.Walk(visit)
	}
}

// ids lists the column's id and those of all below it.
func (c *Column) ids() []int {
	ids := []int{c.ID}
	c.Walk(func(member *Column) { ids = append(ids, member.ID) })
	return ids
}

// ReplaceWith gives the column's place to one of another type, and returns that.
func (c *Column) ReplaceWith(next *Column) *Column {
	next.Doc, next.Present, c.successor = c.Doc, c.Present, next
	c.Parent.Members[slices.Index(c.Parent.Members, c)] = next
	return next
}

// HoldsNoElements reports whether the column is a list or map whose values have never had a type.
func (c *Column) HoldsNoElements() bool {
	if c.IsStruct() || len(c.Members) == 0 {
		return false
	}
	values := c.Members[len(c.Members)-1]
	return values.Holder == "" || values.HoldsNoElements()
}

// Latest follows the retypes of a column.
func (c *Column) Latest() *Column {
	for c.successor != nil {
		c = c.successor
	}
	return c
}

// Adopt takes the ids and types that the table gave to the columns below c.
func (c *Column) Adopt(fields []iceberg.NestedField) {
	byName := make(map[string]iceberg.NestedField, len(fields))
	for _, field := range fields {
		byName[field.Name] = field
	}
	for _, member := range c.Members {
		member.NestedField = byName[member.Name]
		if nested, ok := member.Type.(iceberg.NestedType); ok {
			member.Adopt(nested.Fields())
		}
	}
}
