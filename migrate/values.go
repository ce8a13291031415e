package migrate

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"go.starlark.net/starlark"

	"github.com/firn/firn/change"
)

// maxTypeSize limits the number of fields in one type. Reusing nested types could otherwise make it grow
// exponentially.
const maxTypeSize, maxTypeDepth = 100_000, 100

// builtins are the names that a migration has besides Starlark's own.
var builtins = sync.OnceValue(func() starlark.StringDict {
	names := starlark.StringDict{}
	for name, f := range map[string]func(call) (starlark.Value, error){
		"column": newColumn, "struct_of": newStruct, "list_of": newList, "map_of": newMap,
		"sort_field": newSortField, "contract": newContract, "fail": fail, "range": boundedRange,
	} {
		names[name] = builtin(name, f)
	}
	names.Freeze()
	return names
})

// call is the arguments of a call from Starlark.
type call struct {
	name   string
	args   starlark.Tuple
	kwargs []starlark.Tuple
}

func (c call) unpack(pairs ...any) error {
	return starlark.UnpackArgs(c.name, c.args, c.kwargs, pairs...)
}

func builtin(name string, f func(call) (starlark.Value, error)) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		return f(call{name, args, kwargs})
	})
}

// fail is Starlark's fail, without "fail:" in front of the message.
func fail(c call) (starlark.Value, error) {
	var words []string
	for _, arg := range c.args {
		text, ok := starlark.AsString(arg)
		if !ok {
			text = arg.String()
		}
		words = append(words, text)
	}
	if len(words) == 0 {
		return nil, errors.New("fail was called")
	}
	return nil, errors.New(strings.Join(words, " "))
}

// boundedRange is Starlark's range with a limit on its length, because the budget cannot interrupt builtins such as
// list and max.
func boundedRange(c call) (starlark.Value, error) {
	numbers, err := starlark.Universe["range"].(*starlark.Builtin).CallInternal(nil, c.args, c.kwargs)
	if err == nil && uint(starlark.Len(numbers)) > maxRange {
		return nil, fmt.Errorf("a range may have %d numbers at most", maxRange)
	}
	return numbers, err
}

// opaque carries a Go value from one of the builtins to a ctx call.
type opaque[T any] struct {
	kind  string
	value T
}

func (o opaque[T]) String() string        { return "<" + o.kind + ">" }
func (o opaque[T]) Type() string          { return o.kind }
func (o opaque[T]) Freeze()               {}
func (o opaque[T]) Truth() starlark.Bool  { return true }
func (o opaque[T]) Hash() (uint32, error) { return 0, fmt.Errorf("unhashable: %s", o.kind) }

func unwrap[T any](v starlark.Value, want string) (T, error) {
	o, ok := v.(opaque[T])
	if !ok {
		return o.value, fmt.Errorf("got %s, want %s", v.Type(), want)
	}
	return o.value, nil
}

// parsed unpacks an argument through a function.
type parsed[T any] struct {
	into  *T
	parse func(starlark.Value) (T, error)
}

func (p parsed[T]) Unpack(v starlark.Value) (err error) {
	*p.into, err = p.parse(v)
	return err
}

func as[T any](into *T, parse func(starlark.Value) (T, error)) starlark.Unpacker {
	return parsed[T]{into, parse}
}

// listOf parses a list or tuple.
func listOf[T any](parse func(starlark.Value) (T, error)) func(starlark.Value) ([]T, error) {
	return func(v starlark.Value) ([]T, error) {
		items, ok := v.(starlark.Iterable)
		if !ok {
			return nil, fmt.Errorf("got %s, want a list", v.Type())
		}
		var list []T
		for item := range starlark.Elements(items) {
			value, err := parse(item)
			if err != nil {
				return nil, fmt.Errorf("item %d: %w", len(list)+1, err)
			}
			list = append(list, value)
		}
		return list, nil
	}
}

// textOf parses a string.
func textOf[T any](parse func(string) (T, error)) func(starlark.Value) (T, error) {
	return func(v starlark.Value) (value T, err error) {
		text, err := toText(v)
		if err != nil {
			return value, err
		}
		return parse(text)
	}
}

func toText(v starlark.Value) (string, error) {
	text, ok := v.(starlark.String)
	if !ok {
		return "", fmt.Errorf("got %s, want string", v.Type())
	}
	return string(text), nil
}

// toDoc distinguishes an empty doc from None.
func toDoc(v starlark.Value) (*string, error) {
	text, err := toText(v)
	return &text, err
}

// propertyValues are table properties as they apply to one namespace.
type propertyValues struct {
	values    map[string]*string // nil removes the key
	elsewhere []string           // keys that have values only for other namespaces
}

// toProperties reads a dict in which a value may be a dict by namespace.
func (s *session) toProperties(v starlark.Value) (propertyValues, error) {
	properties := propertyValues{values: map[string]*string{}}
	err := eachEntry(v, func(key string, v starlark.Value) (err error) {
		byNamespace := map[string]*string{}
		if _, differs := v.(*starlark.Dict); differs {
			err = eachEntry(v, func(namespace string, v starlark.Value) (err error) {
				if byNamespace[namespace] = nil; v != starlark.None {
					byNamespace[namespace], err = toPropertyValue(key, v)
				}
				return err
			})
		} else {
			byNamespace[change.OtherNamespaces], err = toPropertyValue(key, v)
		}
		if value, ok := change.ValueIn(byNamespace, s.namespace); ok {
			properties.values[key] = value
		} else {
			properties.elsewhere = append(properties.elsewhere, key)
		}
		return err
	})
	return properties, err
}

func toPropertyValue(key string, v starlark.Value) (*string, error) {
	switch v.(type) {
	case starlark.String, starlark.Int, starlark.Bool:
		text, err := scalarText(v)
		return &text, err
	}
	return nil, fmt.Errorf("property %s: got %s, want string", key, v.Type())
}

func eachEntry(v starlark.Value, visit func(key string, value starlark.Value) error) error {
	dict, ok := v.(*starlark.Dict)
	if !ok {
		return fmt.Errorf("got %s, want dict", v.Type())
	}
	for k, v := range dict.Entries() {
		key, err := toText(k)
		if err == nil {
			err = visit(key, v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func scalarText(value starlark.Value) (string, error) {
	switch value := value.(type) {
	case starlark.String:
		return string(value), nil
	case starlark.Bytes:
		return string(value), nil
	case starlark.Int, starlark.Float, starlark.Bool:
		return strings.ToLower(value.String()), nil
	}
	return "", errors.New("the value must be a string, bytes, a number or a boolean")
}

// columnName is a column as a file names it. It becomes a path once the table is known.
type columnName struct {
	dotted string
	parts  []string
}

func toColumnName(v starlark.Value) (name columnName, err error) {
	if text, ok := v.(starlark.String); ok {
		name.dotted = string(text)
	} else if name.parts, err = listOf(toText)(v); err != nil {
		return name, fmt.Errorf("got %s, want a column's name", v.Type())
	}
	if name.dotted == "" && len(name.parts) == 0 {
		err = errors.New("a column's name cannot be empty")
	}
	return name, err
}

func (n columnName) in(shape change.Shape) change.Path {
	if n.parts != nil {
		return n.parts
	}
	return shape.Resolve(n.dotted)
}

func pathsIn(shape change.Shape, names []columnName) []change.Path {
	paths := make([]change.Path, len(names))
	for i, name := range names {
		paths[i] = name.in(shape)
	}
	return paths
}

// sizedType is a type whose field ids mean nothing yet.
type sizedType struct {
	iceberg.Type
	size, depth int
}

func toType(v starlark.Value) (sizedType, error) {
	if text, ok := v.(starlark.String); ok {
		t, err := change.ParseType(string(text))
		return sizedType{t, 1 + strings.Count(string(text), ","), 0}, err
	}
	return unwrap[sizedType](v, `a type such as "long"`)
}

func nest(t iceberg.Type, members ...sizedType) (starlark.Value, error) {
	nested := sizedType{t, 1, 1}
	for _, member := range members {
		nested.size, nested.depth = nested.size+member.size, max(nested.depth, member.depth+1)
	}
	if nested.size > maxTypeSize || nested.depth > maxTypeDepth {
		return nil, fmt.Errorf("a type may have %d fields, nested %d deep", maxTypeSize, maxTypeDepth)
	}
	return opaque[sizedType]{"type", nested}, nil
}

type column struct {
	name     string
	typ      sizedType
	required bool
	doc      string
}

var toColumns = listOf(func(v starlark.Value) (column, error) { return unwrap[column](v, "column(...)") })

func newColumn(c call) (starlark.Value, error) {
	var col column
	err := c.unpack("name", &col.name, "type", as(&col.typ, toType), "required?", &col.required, "doc??", &col.doc)
	return opaque[column]{"column", col}, err
}

func fieldsOf(columns []column) []iceberg.NestedField {
	fields := make([]iceberg.NestedField, len(columns))
	for i, col := range columns {
		fields[i] = iceberg.NestedField{Name: col.name, Type: col.typ.Type, Required: col.required, Doc: col.doc}
	}
	return fields
}

func newStruct(c call) (starlark.Value, error) {
	var columns []column
	if err := c.unpack("columns", as(&columns, toColumns)); err != nil {
		return nil, err
	}
	members := make([]sizedType, len(columns))
	for i, col := range columns {
		members[i] = col.typ
	}
	return nest(&iceberg.StructType{FieldList: fieldsOf(columns)}, members...)
}

func newList(c call) (starlark.Value, error) {
	var element sizedType
	var required bool
	if err := c.unpack("element", as(&element, toType), "required?", &required); err != nil {
		return nil, err
	}
	return nest(&iceberg.ListType{Element: element.Type, ElementRequired: required}, element)
}

func newMap(c call) (starlark.Value, error) {
	var key, value sizedType
	var required bool
	if err := c.unpack("key", as(&key, toType), "value", as(&value, toType), "required?", &required); err != nil {
		return nil, err
	}
	return nest(&iceberg.MapType{KeyType: key.Type, ValueType: value.Type, ValueRequired: required}, key, value)
}

type sortField struct {
	column columnName
	change.SortField
}

func newSortField(c call) (starlark.Value, error) {
	var f sortField
	err := c.unpack("column", as(&f.column, toColumnName), "direction?", as(&f.Direction, textOf(change.ParseDirection)),
		"transform??", as(&f.Transform, textOf(change.ParseTransform)), "null_order??", as(&f.NullOrder, textOf(change.ParseNullOrder)))
	return opaque[sortField]{"sort_field", f}, err
}

var toSortFields = listOf(func(v starlark.Value) (f sortField, err error) {
	if pair, ok := tupleOf(v); ok && len(pair) == 2 {
		err = call{"sort field", pair, nil}.unpack("column", as(&f.column, toColumnName), "direction", as(&f.Direction, textOf(change.ParseDirection)))
		return f, err
	}
	return unwrap[sortField](v, "(column, direction) or sort_field(...)")
})

func sortFieldsIn(shape change.Shape, fields []sortField) []change.SortField {
	named := make([]change.SortField, len(fields))
	for i, f := range fields {
		named[i] = f.SortField
		named[i].Source = f.column.in(shape)
	}
	return named
}

type partitionField struct {
	source columnName
	change.PartitionField
}

var toPartitionFields = listOf(func(v starlark.Value) (f partitionField, err error) {
	triple, ok := tupleOf(v)
	if !ok {
		return f, fmt.Errorf("got %s, want (source column, transform, name)", v.Type())
	}
	err = call{"partition field", triple, nil}.unpack(
		"source", as(&f.source, toColumnName), "transform", as(&f.Transform, textOf(change.ParseTransform)), "name??", &f.Name)
	return f, err
})

func (f partitionField) in(shape change.Shape) change.PartitionField {
	f.Source = f.source.in(shape)
	return f.PartitionField
}

func tupleOf(v starlark.Value) (starlark.Tuple, bool) {
	items, err := listOf(func(item starlark.Value) (starlark.Value, error) { return item, nil })(v)
	return items, err == nil
}
