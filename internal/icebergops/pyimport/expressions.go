package pyimport

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/firn/firn/internal/star"
)

// The names below mean the same in a Python migration and a Starlark one.
var (
	builtins = []string{
		"True", "False", "None", "abs", "all", "any", "bool", "dict", "enumerate", "float", "int", "len", "list", "max", "min",
		"print", "range", "repr", "reversed", "set", "sorted", "str", "tuple", "zip",
	}
	ctxMethods = []string{
		"add_column", "create_table_if_not_exists", "delete_column", "drop_table_if_exists", "enforce_column", "enforce_rename",
		"get_helper", "load_table", "qualified", "replace_sort_order", "set_clustering_keys", "set_compaction_target_size",
		"set_snapshot_retention", "set_table_properties", "unset_table_properties", "update_partition_spec",
	}
	attributes = []string{
		"namespace", "version", "description", "catalog", "table_exists", // of ctx and its catalog
		"table", "get_arrow_schema", "get_iceberg_schema", // of a helper
		"current_snapshot", "snapshot_id", "summary", "format_version", "location", "properties", "schema", // of a table
		"name", "required", "doc", "field_id", // of a column
		"enforce", "validate", // of a contract
		"endswith", "format", "get", "items", "join", "keys", "lower", "removeprefix", "removesuffix", "replace", "split",
		"startswith", "strip", "upper", "values",
	}
	// Tables and schemas have methods of these names too, so they are converted only on a known list or dict.
	mutators = []string{"append", "extend", "insert", "pop", "setdefault", "update"}
)

func (c *converter) expressions(exprs []*expr) []string {
	texts := make([]string, len(exprs))
	for i, e := range exprs {
		texts[i] = c.expression(e)
	}
	return texts
}

func (c *converter) expression(e *expr) string {
	switch e.form {
	case nameForm, attrForm:
		return c.reference(e)
	case numberForm:
		return number(e.text)
	case stringForm:
		return star.Quote(e.text)
	case formatForm:
		return star.Call(star.Quote(e.text)+".format", c.expressions(e.args)...)
	case callForm:
		return c.call(e)
	case keywordForm:
		return e.text + " = " + c.expression(e.args[0])
	case starForm:
		return e.text + c.expression(e.args[0])
	case listForm:
		return star.List(c.expressions(e.args)...)
	case tupleForm:
		return star.Tuple(c.expressions(e.args)...)
	case dictForm:
		return star.Dict(c.expressions(e.args)...)
	case parenForm:
		return "(" + c.expression(e.args[0]) + ")"
	case compareForm:
		return c.comparison(e)
	case powerForm:
		return c.power(e)
	case loopForm:
		return c.comprehension(e)
	}
	args := make([]any, len(e.args))
	for i, arg := range e.args {
		args[i] = c.expression(arg)
	}
	return fmt.Sprintf(e.text, args...)
}

func number(text string) string {
	if n, ok := new(big.Int).SetString(text, 0); ok {
		return n.String()
	}
	text = strings.ReplaceAll(text, "_", "")
	if _, err := strconv.ParseFloat(text, 64); err != nil {
		reject("the number %s", text)
	}
	return text
}

func (c *converter) power(e *expr) string {
	base, exponent := c.integer(e.args[0]), c.integer(e.args[1])
	if exponent > 64 {
		reject("so great a power")
	}
	return new(big.Int).Exp(big.NewInt(base), big.NewInt(exponent), nil).String()
}

func (c *converter) comparison(e *expr) string {
	operator, right := e.text, c.expression(e.args[1])
	if identity, ok := map[string]string{"is": "==", "is not": "!="}[operator]; ok {
		if operator = identity; right != "None" && right != "True" && right != "False" {
			reject("a test of identity")
		}
	}
	return c.expression(e.args[0]) + " " + operator + " " + right
}

func (c *converter) comprehension(e *expr) string {
	outer := c.scope
	c.scope = outer.inner()
	defer func() { c.scope = outer }()
	var clauses string
	for _, clause := range e.args[1:] {
		if clause.form == forForm {
			items := c.expression(clause.args[1])
			clauses += " for " + c.target(clause.args[0]) + " in " + items
		} else {
			clauses += " " + c.expression(clause)
		}
	}
	return e.text[:1] + c.expression(e.args[0]) + clauses + e.text[1:]
}

func (c *converter) reference(e *expr) string {
	if name := c.imported(e); name != "" {
		value := libraryValue(name)
		if value == "" {
			reject("%s", name)
		}
		return value
	}
	switch b, bound := c.binding(e); {
	case b.name != "":
		return b.name
	case b.lost != "":
		reject("a use of %s, because %s", e.text, b.lost)
	case bound:
		reject("this use of %s", e.text)
	case e.form == attrForm:
		return c.attribute(e)
	case !slices.Contains(builtins, e.text) && (e.text != "..." || !c.inComment):
		reject("the name %s", e.text)
	}
	return e.text
}

func (c *converter) attribute(e *expr) string {
	owner, known := c.expression(e.args[0]), c.resolve(e.args[0])
	isSchema := known.form == callForm && known.args[0].form == attrForm && strings.HasSuffix(known.args[0].text, "schema")
	switch {
	case isSchema && e.text == "fields": // a schema is a list of columns here
		return owner
	case isSchema && (e.text == "names" || e.text == "column_names"):
		return "[field.name for field in " + owner + "]"
	case slices.Contains(mutators, e.text) && (known.form == listForm || known.form == dictForm):
	case !slices.Contains(ctxMethods, e.text) && !slices.Contains(attributes, e.text):
		reject("the attribute .%s", e.text)
	}
	return owner + "." + e.text
}

func (c *converter) call(e *expr) string {
	if name := c.callee(e); name != "" {
		return c.construct(name, e)
	}
	function, args := e.args[0], slices.Clone(e.args[1:])
	if at := slices.IndexFunc(args, func(arg *expr) bool { return arg.form == starForm }); at >= 0 {
		// Starlark wants keyword arguments before *args.
		rank := func(arg *expr) int { return map[form]int{keywordForm: -1}[arg.form] }
		slices.SortStableFunc(args[at:], func(a, b *expr) int { return rank(a) - rank(b) })
	}
	if b, _ := c.binding(function); b.function {
		for i, arg := range args {
			if arg.form == keywordForm {
				args[i] = &expr{keywordForm, variable(arg.text), arg.args}
			}
		}
	} else if function.form == attrForm && slices.Contains(ctxMethods, function.text) {
		args = slices.DeleteFunc(args, func(arg *expr) bool { return arg.form == keywordForm && isNone(arg.args[0]) })
		if function.text == "create_table_if_not_exists" {
			return star.Call(c.expression(function), c.creation(args)...)
		}
	}
	return star.Call(c.expression(function), c.expressions(args)...)
}

func isNone(e *expr) bool { return e == nil || e.form == nameForm && e.text == "None" }

// integer returns a whole number that is written out, or held by a variable.
func (c *converter) integer(e *expr) int64 {
	if e = c.resolve(e); e != nil && e.form == numberForm {
		if n, err := strconv.ParseInt(e.text, 0, 64); err == nil {
			return n
		}
	}
	reject("a number that is not written out")
	return 0
}
