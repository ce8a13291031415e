package pyimport

import (
	"slices"
	"strings"

	"github.com/firn/firn/internal/star"
)

// PyIceberg's partition specs, sort orders and identifier fields name their columns by field id, and Firn's by name.
// So they are converted only where they meet their schema, in the call that creates a table.

var layoutClasses = []string{partitions + "PartitionSpec", partitions + "PartitionField", sorting + "SortOrder", sorting + "SortField"}

func (c *converter) needsTable(e *expr) bool {
	name := c.callee(e)
	return slices.Contains(layoutClasses, name) || name == schemaName && c.bind(e)["identifier_field_ids"] != nil
}

// creation converts the arguments of create_table_if_not_exists.
func (c *converter) creation(args []*expr) []string {
	a := bindTo("identifier schema partition_spec sort_order properties location", args)
	schema := c.resolve(a["schema"])
	names := map[int64]string{}
	source := func(id *expr) string {
		if len(names) == 0 {
			c.nameFields(schema, "", names, 0)
		}
		name, ok := names[c.integer(id)]
		if !ok {
			reject("field id %d, which is not written out in the table's Schema", c.integer(id))
		}
		return star.Quote(name)
	}

	texts := []string{c.needed(a, "identifier")}
	if c.callee(schema) == schemaName && c.needsTable(schema) {
		fields := c.bind(schema)
		texts = append(texts, c.icebergSchema(fields), "identifier_fields = "+c.each(fields["identifier_field_ids"], source))
	} else {
		texts = append(texts, c.needed(a, "schema"))
	}
	texts = append(texts, c.layout(a, "partition_spec", partitions+"PartitionSpec", func(field *expr) string {
		f := c.arguments(field, partitions+"PartitionField", "source_id field_id transform name")
		return star.Tuple(source(f["source_id"]), c.needed(f, "transform"), c.needed(f, "name"))
	})...)
	texts = append(texts, c.layout(a, "sort_order", sorting+"SortOrder", func(field *expr) string {
		f := c.arguments(field, sorting+"SortField", "source_id transform direction null_order")
		return star.Call("sort_field", slices.Concat([]string{source(f["source_id"])},
			c.keyword("direction", f["direction"]), c.keyword("transform", f["transform"]), c.keyword("null_order", f["null_order"]))...)
	})...)
	return slices.Concat(texts, c.keyword("properties", a["properties"]), c.keyword("location", a["location"]))
}

// layout converts the argument that holds a PartitionSpec or SortOrder.
func (c *converter) layout(a arguments, name, class string, field func(*expr) string) []string {
	value := c.resolve(a[name])
	if isNone(value) || libraryValue(c.imported(value)) != "" {
		return nil
	}
	fields := c.arguments(value, class, "*fields spec_id order_id")["fields"]
	if fields == nil {
		return nil
	}
	return []string{name + " = " + c.each(fields, field)}
}

// arguments binds those of e, which must be a call of class.
func (c *converter) arguments(e *expr, class, parameters string) arguments {
	if e = c.resolve(e); c.callee(e) != class {
		reject("a %s that is not written out", class[strings.LastIndexByte(class, '.')+1:])
	}
	return bindTo(parameters, e.args[1:])
}

// each converts the items of a list that is written in place. One in a variable might have changed since.
func (c *converter) each(list *expr, convert func(*expr) string) string {
	if list.form != listForm && list.form != tupleForm {
		reject("a list that is not written out")
	}
	texts := make([]string, len(list.args))
	for i, item := range list.args {
		texts[i] = convert(item)
	}
	return star.List(texts...)
}

// nameFields collects the dotted names of the fields of a Schema or StructType, by id.
func (c *converter) nameFields(e *expr, prefix string, names map[int64]string, depth int) {
	if name := c.callee(e); name != schemaName && name != types+"StructType" || depth > maxDepth || c.bind(e)["fields"] == nil {
		return
	}
	for _, field := range c.bind(e)["fields"].args {
		if field = c.resolve(field); c.callee(field) != types+"NestedField" {
			continue
		}
		a := c.bind(field)
		id, name := c.integer(a["field_id"]), prefix+c.literal(a["name"], "")
		if _, repeated := names[id]; repeated {
			reject("a Schema that uses field id %d twice", id)
		}
		names[id] = name
		c.nameFields(c.resolve(a["field_type"]), name+".", names, depth+1)
	}
}
