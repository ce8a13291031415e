package collection

import (
	"slices"

	"github.com/apache/iceberg-go"
)

// column is a field of a schema that is being fitted to files.
type column struct {
	// NestedField's Type tells only the kind of a nested column; members has the rest.
	iceberg.NestedField
	members []*column
	parent  *column
	// isNew marks a column that the table does not have yet, whose ID is provisional.
	isNew bool
	// holder is an asset of the next version that has values in the column, and present is set if
	// any has the column at all.
	holder  string
	present bool
	// untyped marks a new column that has had only nulls so far.
	untyped    bool
	sourceType string
	geometry   *geometryField
	// successor takes the column's place after an incompatible retype.
	successor *column
}

// columnTree returns a schema as a struct column, without the hidden fields.
func columnTree(schema *iceberg.Schema, hidden []int) *column {
	var build func(field iceberg.NestedField, parent *column) *column
	build = func(field iceberg.NestedField, parent *column) *column {
		c := &column{NestedField: field, parent: parent}
		if nested, ok := field.Type.(iceberg.NestedType); ok {
			for _, member := range nested.Fields() {
				if !slices.Contains(hidden, member.ID) {
					c.members = append(c.members, build(member, c))
				}
			}
		}
		return c
	}
	return build(iceberg.NestedField{Type: &iceberg.StructType{FieldList: schema.Fields()}}, nil)
}

// visibleSchema is a schema without the hidden fields.
func visibleSchema(schema *iceberg.Schema, hidden []int) *iceberg.Schema {
	return iceberg.NewSchemaWithIdentifiers(schema.ID, schema.IdentifierFieldIDs, columnTree(schema, hidden).fields()...)
}

func (c *column) isStruct() bool {
	_, ok := c.Type.(*iceberg.StructType)
	return ok
}

func (c *column) fields() []iceberg.NestedField {
	fields := make([]iceberg.NestedField, len(c.members))
	for i, member := range c.members {
		fields[i] = member.field()
	}
	return fields
}

func (c *column) field() iceberg.NestedField {
	field, members := c.NestedField, c.fields()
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

// path is the column's dotted name.
func (c *column) path() string {
	if c.parent == nil {
		return ""
	}
	return c.parent.memberPath(c.Name)
}

func (c *column) memberPath(name string) string {
	if c.parent == nil {
		return name
	}
	return c.path() + "." + name
}

func (c *column) member(match func(*column) bool) *column {
	if i := slices.IndexFunc(c.members, match); i >= 0 {
		return c.members[i]
	}
	return nil
}

// walk visits every column below c, parents first.
func (c *column) walk(visit func(*column)) {
	for _, member := range c.members {
		visit(member)
		member.walk(visit)
	}
}

// ids lists the column's id and those of all below it.
func (c *column) ids() []int {
	ids := []int{c.ID}
	c.walk(func(member *column) { ids = append(ids, member.ID) })
	return ids
}

// replaceWith gives the column's place to one of another type, and returns that.
func (c *column) replaceWith(next *column) *column {
	next.Doc, next.present, c.successor = c.Doc, c.present, next
	c.parent.members[slices.Index(c.parent.members, c)] = next
	return next
}

// holdsNoElements reports whether the column is a list or map whose values have never had a type.
func (c *column) holdsNoElements() bool {
	if c.isStruct() || len(c.members) == 0 {
		return false
	}
	values := c.members[len(c.members)-1]
	return values.holder == "" || values.holdsNoElements()
}

// latest follows the retypes of a column.
func (c *column) latest() *column {
	for c.successor != nil {
		c = c.successor
	}
	return c
}

// adopt takes the ids and types that the table gave to the columns below c.
func (c *column) adopt(fields []iceberg.NestedField) {
	byName := make(map[string]iceberg.NestedField, len(fields))
	for _, field := range fields {
		byName[field.Name] = field
	}
	for _, member := range c.members {
		member.NestedField = byName[member.Name]
		if nested, ok := member.Type.(iceberg.NestedType); ok {
			member.adopt(nested.Fields())
		}
	}
}
