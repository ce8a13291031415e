package pyimport

import (
	"fmt"
	"slices"
	"strings"

	"github.com/firn/firn/internal/star"
)

const (
	pyarrow    = "pyarrow."
	types      = "pyiceberg.types."
	transforms = "pyiceberg.transforms."
	partitions = "pyiceberg.partitioning."
	sorting    = "pyiceberg.table.sorting."
	contracts  = "iceberg_ops.core.schema."
	schemaName = "pyiceberg.schema.Schema"
)

// A constructor converts a call of a library's class or function.
type constructor struct {
	// parameters are in Python's order. "a|b" has two names, and "*" first takes all the positional arguments.
	parameters string
	convert    func(c *converter, a arguments) string
}

// arguments holds a call's arguments by parameter name. A missing one is nil.
type arguments map[string]*expr

func constructors() map[string]constructor {
	all := map[string]constructor{
		types + "DecimalType":            template("precision scale", "decimal({},{})"),
		types + "FixedType":              template("length", "fixed[{}]"),
		transforms + "BucketTransform":   template("num_buckets", "bucket[{}]"),
		transforms + "TruncateTransform": template("width", "truncate[{}]"),
		types + "GeometryType":           {"crs", spatial("geometry")},
		types + "GeographyType":          {"crs algorithm", spatial("geography")},

		types + "NestedField": {"field_id|id name field_type|type required doc", (*converter).icebergField},
		types + "StructType":  {"*fields", func(c *converter, a arguments) string { return star.Call("struct_of", c.variadic(a["fields"])) }},
		schemaName:            {"*fields schema_id identifier_field_ids", (*converter).icebergSchema},
		types + "ListType": {"element_id element|element_type element_required", func(c *converter, a arguments) string {
			return star.Call("list_of", c.needed(a, "element"), "required = "+c.optional(a["element_required"], "True"))
		}},
		types + "MapType": {"key_id key_type value_id value_type value_required", func(c *converter, a arguments) string {
			return star.Call("map_of", c.needed(a, "key_type"), c.needed(a, "value_type"), "required = "+c.optional(a["value_required"], "True"))
		}},

		pyarrow + "field":      {"name type nullable metadata", (*converter).arrowField},
		pyarrow + "schema":     {"fields metadata", (*converter).arrowFields},
		pyarrow + "struct":     {"fields", func(c *converter, a arguments) string { return star.Call("struct_of", c.arrowFields(a)) }},
		pyarrow + "timestamp":  {"unit tz", (*converter).arrowTimestamp},
		pyarrow + "binary":     {"length", (*converter).arrowBinary},
		pyarrow + "dictionary": {"index_type value_type ordered", func(c *converter, a arguments) string { return c.needed(a, "value_type") }},
		pyarrow + "map_": {"key_type item_type keys_sorted", func(c *converter, a arguments) string {
			return star.Call("map_of", append(c.arrowMember(a, "key_type")[:1], c.arrowMember(a, "item_type")...)...)
		}},

		contracts + "ColumnSpec": {"name type required doc", func(c *converter, a arguments) string {
			return c.column(a, "type", a["required"], a["doc"])
		}},
		contracts + "SchemaContract": {"columns strict", func(c *converter, a arguments) string {
			return star.Call("contract", append([]string{c.needed(a, "columns")}, c.keyword("strict", a["strict"])...)...)
		}},
		contracts + "SchemaContract.from_yaml": {"path", (*converter).contractFile},
	}
	for _, name := range []string{"list_", "large_list"} {
		all[pyarrow+name] = constructor{"value_type list_size", func(c *converter, a arguments) string {
			return star.Call("list_of", c.arrowMember(a, "value_type")...)
		}}
	}
	for _, name := range []string{"decimal32", "decimal64", "decimal128", "decimal256"} {
		all[pyarrow+name] = template("precision scale", "decimal({},{})")
	}
	add := func(module, suffix, parameters string, texts map[string]string) {
		for text, names := range texts {
			for name := range strings.FieldsSeq(names) {
				all[module+name+suffix] = constructor{parameters, func(*converter, arguments) string { return star.Quote(text) }}
			}
		}
	}
	add(types, "Type", "", map[string]string{
		"boolean": "Boolean", "int": "Integer", "long": "Long", "float": "Float", "double": "Double", "string": "String",
		"binary": "Binary", "date": "Date", "time": "Time", "timestamp": "Timestamp", "timestamptz": "Timestamptz",
		"timestamp_ns": "TimestampNano", "timestamptz_ns": "TimestamptzNano", "uuid": "UUID", "unknown": "Unknown",
	})
	add(transforms, "Transform", "", map[string]string{
		"identity": "Identity", "year": "Year", "month": "Month", "day": "Day", "hour": "Hour", "void": "Void",
	})
	add(pyarrow, "", "unit", map[string]string{
		"boolean": "bool_", "int": "int8 int16 int32 uint8 uint16 uint32", "long": "int64 uint64", "float": "float32",
		"double": "float64", "string": "string utf8 large_string large_utf8 string_view", "binary": "large_binary binary_view",
		"date": "date32 date64", "time": "time32 time64", "uuid": "uuid",
	})
	return all
}

// libraryValue converts a library's constant, or returns "".
func libraryValue(name string) string {
	switch name {
	case sorting + "SortDirection.ASC":
		return `"asc"`
	case sorting + "SortDirection.DESC":
		return `"desc"`
	case sorting + "NullOrder.NULLS_FIRST":
		return `"nulls-first"`
	case sorting + "NullOrder.NULLS_LAST":
		return `"nulls-last"`
	case sorting + "UNSORTED_SORT_ORDER", partitions + "UNPARTITIONED_PARTITION_SPEC":
		return "[]"
	}
	return ""
}

func (c *converter) inLibrary(name string) bool {
	return c.library[name].convert != nil || slices.Contains(layoutClasses, name)
}

func (c *converter) construct(name string, call *expr) string {
	if c.needsTable(call) {
		reject("%s outside a call of create_table_if_not_exists", name)
	}
	constructor, known := c.library[name]
	if !known {
		reject("%s", name)
	}
	return constructor.convert(c, c.bind(call))
}

// bind matches a call's arguments with the parameters of the library's function.
func (c *converter) bind(call *expr) arguments {
	return bindTo(c.library[c.callee(call)].parameters, call.args[1:])
}

func bindTo(parameters string, args []*expr) arguments {
	parameters, variadic := strings.CutPrefix(parameters, "*")
	names, bound := strings.Fields(parameters), arguments{}
	for i, arg := range args {
		if arg.form == keywordForm {
			i = slices.IndexFunc(names, func(name string) bool { return slices.Contains(strings.Split(name, "|"), arg.text) })
			if i < 0 {
				reject("the argument %s", arg.text)
			}
			arg = arg.args[0]
		} else if variadic && arg.text != "**" {
			if bound[names[0]] == nil {
				bound[names[0]] = &expr{form: listForm}
			}
			bound[names[0]].args = append(bound[names[0]].args, arg)
			continue
		}
		if i >= len(names) || arg.form == starForm {
			reject("these arguments")
		}
		if name, _, _ := strings.Cut(names[i], "|"); !isNone(arg) {
			bound[name] = arg
		}
	}
	return bound
}

func (c *converter) needed(a arguments, name string) string {
	if a[name] == nil {
		reject("a call without its %s", name)
	}
	return c.expression(a[name])
}

func (c *converter) optional(e *expr, otherwise string) string {
	if e == nil {
		return otherwise
	}
	return c.expression(e)
}

// keyword gives one keyword argument, or none if it would be false or None.
func (c *converter) keyword(name string, e *expr) []string {
	if text := c.optional(e, "False"); text != "False" {
		return []string{name + " = " + text}
	}
	return nil
}

// variadic gives the arguments of a function such as Schema(*fields) as a list.
func (c *converter) variadic(list *expr) string {
	if list == nil || !slices.ContainsFunc(list.args, func(e *expr) bool { return e.form == starForm }) {
		return c.optional(list, "[]")
	}
	var parts []string
	for _, arg := range list.args {
		if arg.form == starForm {
			parts = append(parts, star.Call("list", c.expression(arg.args[0])))
		} else {
			parts = append(parts, star.List(c.expression(arg)))
		}
	}
	return "(" + strings.Join(parts, " + ") + ")"
}

// template converts a constructor of numbers to a string with a {} for each. The second may be left out, for 0.
func template(parameters, format string) constructor {
	return constructor{parameters, func(c *converter, a arguments) string {
		names := strings.Fields(parameters)
		values := []string{c.needed(a, names[0])}
		if len(names) > 1 {
			values = append(values, c.optional(a[names[1]], "0"))
		}
		text := format
		for _, value := range values {
			if strings.Trim(value, "0123456789") != "" {
				return star.Call(star.Quote(format)+".format", values...)
			}
			text = strings.Replace(text, "{}", value, 1)
		}
		return star.Quote(text)
	}}
}

func spatial(kind string) func(*converter, arguments) string {
	return func(c *converter, a arguments) string {
		switch crs := c.literal(a["crs"], "OGC:CRS84"); {
		case a["algorithm"] != nil:
			return star.Quote(fmt.Sprintf("%s(%s, %s)", kind, crs, c.literal(a["algorithm"], "")))
		case a["crs"] != nil:
			return star.Quote(fmt.Sprintf("%s(%s)", kind, crs))
		}
		return star.Quote(kind)
	}
}

// literal returns a string that is written out, or held by a variable.
func (c *converter) literal(e *expr, otherwise string) string {
	if e = c.resolve(e); e == nil {
		return otherwise
	}
	if e.form != stringForm {
		reject("a string that is not written out")
	}
	return e.text
}

func (c *converter) column(a arguments, typeName string, required, doc *expr) string {
	return star.Call("column", slices.Concat([]string{c.needed(a, "name"), c.needed(a, typeName)}, c.keyword("required", required), c.keyword("doc", doc))...)
}

func (c *converter) icebergField(a arguments) string {
	return c.column(a, "field_type", a["required"], a["doc"])
}

func (c *converter) icebergSchema(a arguments) string { return c.variadic(a["fields"]) }

func (c *converter) arrowField(a arguments) string {
	var doc *expr
	if metadata := c.resolve(a["metadata"]); metadata != nil {
		if metadata.form != dictForm {
			reject("field metadata that is not written out")
		}
		for _, entry := range metadata.args {
			if len(entry.args) == 2 && c.literal(entry.args[0], "") == "doc" {
				doc = entry.args[1]
			}
		}
	}
	return c.column(a, "type", negation(a["nullable"]), doc)
}

func negation(e *expr) *expr {
	switch {
	case e == nil || e.form == nameForm && e.text == "True":
		return nil
	case e.form == nameForm && e.text == "False":
		return same("True")
	}
	return same("not (%s)", e)
}

// arrowFields converts PyArrow's lists of fields and (name, type) pairs, and its dicts of types.
func (c *converter) arrowFields(a arguments) string {
	fields := a["fields"]
	if fields == nil || fields.form != listForm && fields.form != tupleForm && fields.form != dictForm {
		items := c.needed(a, "fields")
		if c.resolve(fields).form == dictForm {
			items += ".items()"
		}
		return `[column(*field) if type(field) == "tuple" else field for field in (` + items + ")]"
	}
	columns := make([]string, len(fields.args))
	for i, field := range fields.args {
		if pair := c.resolve(field); len(pair.args) == 2 && (pair.form == tupleForm || fields.form == dictForm) {
			columns[i] = star.Call("column", c.expressions(pair.args)...)
		} else {
			columns[i] = c.expression(field)
		}
	}
	return star.List(columns...)
}

// arrowMember gives the type of a list's or map's member, which may be written as a field, and whether it is required.
func (c *converter) arrowMember(a arguments, name string) []string {
	if field := c.resolve(a[name]); c.callee(field) == pyarrow+"field" {
		a = c.bind(field)
		return append([]string{c.needed(a, "type")}, c.keyword("required", negation(a["nullable"]))...)
	}
	return []string{c.needed(a, name)}
}

func (c *converter) arrowTimestamp(a arguments) string {
	if tz := c.resolve(a["tz"]); isNone(tz) || c.literal(tz, "") == "" {
		return `"timestamp"`
	}
	return `"timestamptz"`
}

func (c *converter) arrowBinary(a arguments) string {
	if c.optional(a["length"], "-1") == "-1" {
		return `"binary"`
	}
	return template("length", "fixed[{}]").convert(c, a)
}

func (c *converter) contractFile(a arguments) string {
	source, err := c.opts.Contract(c.literal(a["path"], ""))
	if err != nil {
		reject("a contract that cannot be read (%v)", err)
	}
	return source
}
