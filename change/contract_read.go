package change

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"go.yaml.in/yaml/v3"
)

const (
	maxContractBytes = 4 << 20
	maxContractKeys  = 200_000 // once aliases are expanded
)

// A ContractError says what is wrong with a contract, and where.
type ContractError struct {
	File   string // empty if the contract came from memory
	Line   int    // 0 if the fault is in no one line
	Reason string
}

func (e *ContractError) Error() string {
	where := strings.TrimSpace("contract " + e.File)
	if e.Line > 0 {
		where += fmt.Sprintf(", line %d", e.Line)
	}
	return where + ": " + e.Reason
}

// LoadContract reads a contract file. See [ParseContract].
func LoadContract(path string) (*Contract, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the contract: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxContractBytes+1))
	if err != nil {
		return nil, err
	}
	c, err := ParseContract(data)
	if fault, ok := errors.AsType[*ContractError](err); ok {
		fault.File = path
	}
	return c, err
}

// ParseContract reads a contract from YAML, as docs/contracts.md describes it. The error is a [*ContractError].
func ParseContract(data []byte) (*Contract, error) {
	if len(data) > maxContractBytes {
		return nil, &ContractError{Reason: fmt.Sprintf("it is larger than the limit of %d MB", maxContractBytes>>20)}
	}
	var top *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, syntaxError(err, string(data))
		}
		if content := document.Content[0]; top == nil && !isNull(content) {
			top = content
		} else if !isNull(content) {
			return nil, &ContractError{Line: content.Line, Reason: "a second document starts here; keep one table to a file"}
		}
	}
	if top == nil {
		return nil, &ContractError{Reason: "it is empty; list the table's columns under columns:"}
	}
	var r contractReader
	c := r.contract(top)
	if r.err != nil {
		return nil, r.err
	}
	return c, nil
}

// A contractReader keeps the first error that it meets, and reads nothing after that.
type contractReader struct {
	err  *ContractError
	keys int
}

func (r *contractReader) fail(at *yaml.Node, format string, args ...any) {
	if r.err == nil {
		r.err = &ContractError{Line: at.Line, Reason: fmt.Sprintf(format, args...)}
	}
}

func (r *contractReader) contract(top *yaml.Node) *Contract {
	keys := r.mapping(top, "a contract", "strict", "ordered", "renamed_from", "format_version", "columns", "identifier_fields", "partitioning", "sort_order", "properties")
	c := &Contract{Columns: r.columns(keys["columns"], "columns", 0)}
	if strict := r.boolean(keys["strict"], "strict"); strict != nil {
		c.Strict = *strict
	}
	if ordered := r.boolean(keys["ordered"], "ordered"); ordered != nil {
		c.Ordered = *ordered
	}
	if at := keys["renamed_from"]; at != nil {
		c.RenamedFrom = r.text(at, "renamed_from")
	}
	if at := keys["format_version"]; at != nil {
		if c.FormatVersion = slices.Index([]string{"1", "2", "3"}, at.Value) + 1; c.FormatVersion == 0 {
			r.fail(at, "format_version must be 1, 2 or 3")
		}
	}
	if keys["columns"] == nil && (keys["strict"] != nil || len(keys) == 0) {
		r.fail(top, "it has no columns; list them under columns:")
	}
	if r.err != nil {
		return nil
	}
	w, err := c.targetTree()
	if err != nil {
		r.fail(top, "%v", err)
		return nil
	}
	path := func(at *yaml.Node, name string) Path {
		path := Path(w.root.Split(name, nil))
		if c.Strict && w.root.Find(path, nil) == nil {
			r.fail(at, "%s is not among the columns%s", name, hintAmong(w.root, name, nil))
		}
		return path
	}
	c.IdentifierFields = listOf(r, keys["identifier_fields"], "identifier_fields", func(n *yaml.Node) Path {
		return path(n, r.text(n, "an identifier field"))
	})
	c.Partitioning = listOf(r, keys["partitioning"], "partitioning", func(n *yaml.Node) PartitionField {
		return r.partitionField(n, path)
	})
	c.SortOrder = listOf(r, keys["sort_order"], "sort_order", func(n *yaml.Node) SortField { return r.sortField(n, path) })
	r.properties(c, keys["properties"])
	if len(c.IdentifierFields) > 0 {
		if _, err := c.targetTree(); err != nil {
			r.fail(keys["identifier_fields"], "%v", err)
		}
	}
	return c
}

func (r *contractReader) columns(list *yaml.Node, what string, depth int) []Column {
	lines := map[string]int{}
	columns := listOf(r, list, what, func(n *yaml.Node) Column {
		column := r.column(n, "", depth)
		if line, repeated := lines[column.Name]; repeated {
			r.fail(n, "column %s is listed twice; see also line %d", column.Name, line)
		}
		lines[column.Name] = n.Line
		return column
	})
	if list != nil && len(columns) == 0 {
		r.fail(list, "%s must list at least one column", what)
	}
	return columns
}

// column reads a column or, given its fixed name, a member of a list or map.
func (r *contractReader) column(n *yaml.Node, member string, depth int) Column {
	if depth > maxDepth {
		r.fail(n, "columns are nested more than %d levels deep", maxDepth)
	}
	column := Column{Name: member}
	keys := map[string]*yaml.Node{"type": n}
	if member == "" {
		keys = r.mapping(n, "a column", "name", "type", "required", "nullable", "doc", "default", "renamed_from", "convert", "fields", "element", "key", "value")
		column.Name = r.text(r.needed(n, keys, "name", "a column"), "a column's name")
	} else if n.Kind != yaml.ScalarNode {
		keys = r.mapping(n, member, "type", "nullable", "fields", "element", "key", "value")
	}
	if required := r.boolean(keys["required"], "required"); required != nil {
		column.Required = *required
	}
	column.Nullable = r.boolean(keys["nullable"], "nullable")
	if doc := keys["doc"]; doc != nil && !isNull(doc) {
		column.Doc = new(r.scalar(doc, "doc"))
	}

	what := "column " + column.Name
	typeNode := r.needed(n, keys, "type", what)
	text := r.text(typeNode, "the type of "+what)
	var memberKeys []string
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "struct":
		column.Type, memberKeys = &iceberg.StructType{}, []string{"fields"}
	case "list", "array":
		column.Type, memberKeys = &iceberg.ListType{}, []string{"element"}
	case "map":
		column.Type, memberKeys = &iceberg.MapType{}, []string{"key", "value"}
	default:
		column.Type = parsed(r, typeNode, text, ParseType)
	}
	for _, key := range []string{"fields", "element", "key", "value"} {
		switch wanted := slices.Contains(memberKeys, key); {
		case r.err != nil:
		case !wanted && keys[key] != nil:
			r.fail(keys[key], "%s is of type %s, which takes no %s", what, text, key)
		case wanted && key == "fields":
			column.Members = r.columns(r.needed(n, keys, key, what), key, depth+1)
		case wanted:
			column.Members = append(column.Members, r.column(r.needed(n, keys, key, what), key, depth+1))
		}
	}
	r.evolution(&column, keys)
	if member == "key" && column.Nullable != nil && *column.Nullable {
		r.fail(n, "the key of a map cannot be null")
	}
	return column
}

// evolution reads a column's default, and the keys that say how an existing column becomes this one.
func (r *contractReader) evolution(column *Column, keys map[string]*yaml.Node) {
	if at := keys["default"]; at != nil && r.err == nil {
		if column.NoDefault = isNull(at); !column.NoDefault {
			column.Default = new(r.scalar(at, "default"))
			parsed(r, at, at.Value, func(text string) (any, error) { return parseDefault(text, column.Type) })
		}
	}
	if at := keys["renamed_from"]; at != nil {
		column.RenamedFrom = r.text(at, "renamed_from")
	}
	switch at := keys["convert"]; {
	case at == nil:
	case at.Kind == yaml.ScalarNode:
		if *r.boolean(at, "convert") {
			column.Convert = &Conversion{}
		}
	default:
		column.Convert = &Conversion{}
		options := r.mapping(at, "convert", "format", "on_error")
		if format := options["format"]; format != nil {
			column.Convert.Format = r.text(format, "format")
		}
		if choice := options["on_error"]; choice != nil {
			column.Convert.NullOnError = parsed(r, choice, choice.Value, ParseOnError)
		}
	}
}

type pathReader func(at *yaml.Node, name string) Path

func (r *contractReader) partitionField(n *yaml.Node, path pathReader) (field PartitionField) {
	if n.Kind == yaml.ScalarNode {
		field.Source, field.Transform = r.term(n, r.text(n, "a partition field"), path)
		return field
	}
	keys := r.mapping(n, "a partition field", "column", "transform", "name")
	field.Source, field.Transform = r.transformed(n, keys, path)
	if keys["name"] != nil {
		field.Name = r.text(keys["name"], "a partition field's name")
	}
	return field
}

func (r *contractReader) sortField(n *yaml.Node, path pathReader) (field SortField) {
	if n.Kind == yaml.ScalarNode { // as in SQL: "day(ts) desc nulls last"
		words := strings.Fields(r.text(n, "a sort field"))
		for take := 2; take >= 1 && field.NullOrder == ""; take-- {
			if at := len(words) - take; at > 0 && strings.HasPrefix(strings.ToLower(words[at]), "nulls") {
				field.NullOrder, words = parsed(r, n, strings.Join(words[at:], " "), ParseNullOrder), words[:at]
			}
		}
		if last := len(words) - 1; last > 0 {
			if direction, err := ParseDirection(words[last]); err == nil {
				field.Direction, words = direction, words[:last]
			}
		}
		field.Source, field.Transform = r.term(n, strings.Join(words, " "), path)
		return field.Complete()
	}
	keys := r.mapping(n, "a sort field", "column", "transform", "direction", "null_order")
	field.Source, field.Transform = r.transformed(n, keys, path)
	if at := keys["direction"]; at != nil {
		field.Direction = parsed(r, at, r.text(at, "direction"), ParseDirection)
	}
	if at := keys["null_order"]; at != nil {
		field.NullOrder = parsed(r, at, r.text(at, "null_order"), ParseNullOrder)
	}
	return field.Complete()
}

func (r *contractReader) transformed(n *yaml.Node, keys map[string]*yaml.Node, path pathReader) (Path, iceberg.Transform) {
	column := r.needed(n, keys, "column", "this field")
	source := path(column, r.text(column, "column"))
	if at := keys["transform"]; at != nil {
		return source, parsed(r, at, r.text(at, "transform"), ParseTransform)
	}
	return source, iceberg.IdentityTransform{}
}

// term reads "region", "day(ts)", "bucket[16](id)" or Spark's "bucket(16, id)".
func (r *contractReader) term(n *yaml.Node, text string, path pathReader) (Path, iceberg.Transform) {
	transform, inside, called := strings.Cut(text, "(")
	if !called {
		return path(n, text), iceberg.IdentityTransform{}
	}
	column, closed := strings.CutSuffix(inside, ")")
	if !closed {
		r.fail(n, "%q lacks its closing bracket%s", text, commaAdvice)
	}
	if size, rest, sized := strings.Cut(column, ","); sized {
		transform, column = transform+"["+size+"]", rest
	}
	return path(n, strings.TrimSpace(column)), parsed(r, n, transform, ParseTransform)
}

func (r *contractReader) properties(c *Contract, n *yaml.Node) {
	if n == nil {
		return
	}
	asTyped := func(key string) string { return key }
	c.Properties = map[string]*string{}
	r.entries(n, "properties", asTyped, func(key, value *yaml.Node) {
		if value.Kind != yaml.MappingNode {
			c.Properties[key.Value] = r.property(key, value)
			return
		}
		if c.NamespaceProperties == nil {
			c.NamespaceProperties = map[string]map[string]*string{}
		}
		values := map[string]*string{}
		r.entries(value, "property "+key.Value, asTyped, func(namespace, value *yaml.Node) { values[namespace.Value] = r.property(key, value) })
		c.NamespaceProperties[key.Value] = values
	})
}

func (r *contractReader) property(key, value *yaml.Node) (text *string) {
	err := checkKey(key.Value)
	if !isNull(value) {
		text = new(r.scalar(value, "property "+key.Value))
		err = errors.Join(err, checkValue(key.Value, value.Value))
	}
	if key.Value == table.PropertyFormatVersion {
		r.fail(key, "the format is no property; put format_version at the top of the contract")
	} else if err != nil {
		r.fail(key, "property %s: %v", key.Value, err)
	}
	return text
}
