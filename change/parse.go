package change

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/suggest"
)

// maxDepth bounds the nesting of a type.
const maxDepth = 100

var plainTypes = sync.OnceValue(func() map[string]iceberg.Type {
	types := map[string]iceberg.Type{}
	for t, spellings := range map[iceberg.Type]string{
		iceberg.BooleanType{}:       "bool",
		iceberg.Int32Type{}:         "integer smallint tinyint short byte int2 int4 int16 int32",
		iceberg.Int64Type{}:         "bigint int64",
		iceberg.Float32Type{}:       "real float4 float32",
		iceberg.Float64Type{}:       "float8 float64",
		iceberg.StringType{}:        "varchar nvarchar char nchar character text str utf8",
		iceberg.BinaryType{}:        "varbinary bytes bytea blob",
		iceberg.DateType{}:          "",
		iceberg.TimeType{}:          "",
		iceberg.TimestampType{}:     "datetime timestamp_ntz",
		iceberg.TimestampTzType{}:   "timestamp_tz timestamp_ltz",
		iceberg.TimestampNsType{}:   "",
		iceberg.TimestampTzNsType{}: "",
		iceberg.UUIDType{}:          "",
		iceberg.UnknownType{}:       "",
		iceberg.VariantType{}:       "",
	} {
		for _, name := range append(strings.Fields(spellings), t.String()) {
			types[name] = t
		}
	}
	return types
})

// ParseType reads a type in Iceberg's spelling ("long", "decimal(10,2)", "fixed[16]") or a usual SQL one ("bigint",
// "varchar(20)", "timestamp with time zone"), in any letter case. Nested types are written
//
//	struct<id: long not null, `full name`: string comment 'as typed'>
//	list<string>
//	map<string, double not null>
//
// Their field ids are distinct, but otherwise mean nothing.
func ParseType(text string) (iceberg.Type, error) {
	p := typeParser{rest: text}
	t, err := p.parse(0)
	if rest := strings.TrimSpace(p.rest); err == nil && rest != "" {
		err = fmt.Errorf("unexpected %.40q", rest)
	}
	if err != nil {
		return nil, fmt.Errorf("type %.80q: %w", text, err)
	}
	return t, nil
}

type typeParser struct {
	rest   string
	lastID int
}

func isWordRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

func (p *typeParser) word() string {
	start := strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	p.rest = strings.TrimLeftFunc(start, isWordRune)
	return start[:len(start)-len(p.rest)]
}

// words consumes the given keywords if they all come next.
func (p *typeParser) words(keywords ...string) bool {
	start := p.rest
	for _, keyword := range keywords {
		if !strings.EqualFold(p.word(), keyword) {
			p.rest = start
			return false
		}
	}
	return true
}

func (p *typeParser) mark(mark string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimLeftFunc(p.rest, unicode.IsSpace), mark)
	return found
}

// quoted reads text in quotes, where a doubled quote stands for itself.
func (p *typeParser) quoted(quote string) (string, bool) {
	if !p.mark(quote) {
		return "", false
	}
	var text strings.Builder
	for {
		part, rest, closed := strings.Cut(p.rest, quote)
		text.WriteString(part)
		var doubled bool
		if p.rest, doubled = strings.CutPrefix(rest, quote); !doubled {
			return text.String(), closed
		}
		text.WriteString(quote)
	}
}

// arguments reads "(a, b)" or "[a]" if one comes next.
func (p *typeParser) arguments() ([]string, error) {
	closer := ")"
	if !p.mark("(") {
		if closer = "]"; strings.HasPrefix(p.rest, "[]") || !p.mark("[") {
			return nil, nil
		}
	}
	inside, rest, closed := strings.Cut(p.rest, closer)
	if !closed {
		return nil, fmt.Errorf("missing %q", closer)
	}
	p.rest = rest
	args := strings.Split(inside, ",")
	for i, arg := range args {
		args[i] = strings.Trim(arg, " \t'\"")
	}
	return args, nil
}

func (p *typeParser) parse(depth int) (t iceberg.Type, err error) {
	switch name := strings.ToLower(p.word()); {
	case depth > maxDepth:
		return nil, fmt.Errorf("nested more than %d levels deep", maxDepth)
	case name == "struct":
		t, err = p.members(schematree.Struct, depth)
	case name == "list" || name == "array":
		t, err = p.members(schematree.List, depth)
	case name == "map":
		t, err = p.members(schematree.Map, depth)
	default:
		t, err = p.primitive(name)
	}
	if err == nil && p.mark("[]") {
		p.lastID++
		t = &iceberg.ListType{ElementID: p.lastID, Element: t}
	}
	return t, err
}

func (p *typeParser) members(k schematree.Kind, depth int) (iceberg.Type, error) {
	errForm := errors.New("write nested types as struct<name: type, ...>, list<type> or map<type, type>")
	if !p.mark("<") {
		return nil, errForm
	}
	var members []iceberg.NestedField
	names := map[string]bool{}
	for more := true; more; more = p.mark(",") {
		p.lastID++
		member := iceberg.NestedField{ID: p.lastID}
		if k == schematree.Struct {
			if member.Name = p.name(); member.Name == "" {
				return nil, errForm
			}
			if names[member.Name] {
				return nil, fmt.Errorf("field %s is listed twice", member.Name)
			}
			names[member.Name] = true
			p.mark(":")
		}
		member.Required = !p.words("optional") && p.words("required")
		var err error
		if member.Type, err = p.parse(depth + 1); err != nil {
			return nil, err
		}
		member.Required = p.words("not", "null") || member.Required
		if k == schematree.Struct && p.words("comment") {
			var ok bool
			if member.Doc, ok = p.quoted("'"); !ok {
				return nil, errors.New("put a comment in single quotes")
			}
		}
		members = append(members, member)
	}
	if !p.mark(">") || k == schematree.List && len(members) != 1 || k == schematree.Map && len(members) != 2 {
		return nil, errForm
	}
	return schematree.Nested(k, members), nil
}

func (p *typeParser) name() string {
	for _, quote := range []string{"`", `"`} {
		if name, ok := p.quoted(quote); ok {
			return name
		}
	}
	return p.word()
}

func (p *typeParser) primitive(name string) (iceberg.Type, error) {
	_ = name == "double" && p.words("precision") || name == "character" && p.words("varying")
	args, err := p.arguments()
	if err != nil {
		return nil, err
	}
	switch name {
	case "decimal", "numeric", "number":
		if n := numbers(append(args, "0")); len(n) >= 2 && len(n) <= 3 && n[0] >= 1 && n[0] <= 38 && n[1] <= n[0] {
			return iceberg.DecimalTypeOf(n[0], n[1]), nil
		}
		return nil, errors.New("write decimal(P,S), with a precision P of 1 to 38 and a scale S of 0 to P")
	case "fixed":
		if n := numbers(args); len(n) == 1 && n[0] >= 1 {
			return iceberg.FixedTypeOf(n[0]), nil
		}
		return nil, errors.New("write fixed[N], with a length N of 1 or more")
	case "geometry", "geography":
		return spatialType(name, args)
	case "int8":
		return nil, errors.New("int8 is 64 bits in SQL and 8 in Arrow; write long or int")
	case "timestamp":
		if p.words("with", "time", "zone") || p.words("with", "local", "time", "zone") {
			name = "timestamptz"
		}
		p.words("without", "time", "zone")
	}
	t, ok := plainTypes()[name]
	if !ok {
		known := append(slices.Sorted(maps.Keys(plainTypes())), "decimal", "fixed", "struct", "list", "map", "geometry", "geography")
		return nil, fmt.Errorf("no such Iceberg type%s", suggest.Hint(name, known))
	}
	if args != nil && !holdsSize(t, numbers(args)) {
		return nil, fmt.Errorf("%s cannot take (%s) in Iceberg", t, strings.Join(args, ","))
	}
	return t, nil
}

// holdsSize reports whether the Iceberg type can hold every value of the SQL type with the given size, as in
// varchar(20).
func holdsSize(t iceberg.Type, size []int) bool {
	switch t.(type) {
	case iceberg.StringType, iceberg.BinaryType:
		return len(size) == 1
	case iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType:
		return len(size) == 1 && size[0] <= 6
	}
	return false
}

// numbers is nil unless all the texts are whole numbers that fit an Iceberg int.
func numbers(texts []string) []int {
	var values []int
	for _, text := range texts {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 || n > math.MaxInt32 {
			return nil
		}
		values = append(values, n)
	}
	return values
}

func spatialType(name string, args []string) (iceberg.Type, error) {
	full := []string{iceberg.DefaultGeoCRS, "spherical"}
	copy(full, args)
	switch {
	case name == "geometry" && len(args) <= 1:
		return iceberg.GeometryTypeOf(full[0])
	case name == "geography" && len(args) <= 2:
		return iceberg.GeographyTypeOf(full[0], full[1])
	}
	return nil, errors.New("write geometry(crs) or geography(crs, algorithm)")
}

// ParseTransform reads a partition or sort transform: identity, year, month, day, hour, void, bucket[N] or
// truncate[W]. Letter case, round brackets and Spark's plurals ("days") make no difference.
func ParseTransform(text string) (iceberg.Transform, error) {
	p := typeParser{rest: text}
	name := strings.TrimSuffix(strings.ToLower(p.word()), "s")
	args, err := p.arguments()
	if err == nil && strings.TrimSpace(p.rest) == "" {
		switch n := numbers(args); {
		case args == nil && slices.Contains([]string{"identity", "year", "month", "day", "hour", "void"}, name):
			return iceberg.ParseTransform(name)
		case len(n) == 1 && n[0] > 0 && (name == "bucket" || name == "truncate"):
			return iceberg.ParseTransform(fmt.Sprintf("%s[%d]", name, n[0]))
		}
	}
	return nil, fmt.Errorf("transform %.80q: write identity, year, month, day, hour, void, bucket[N] or truncate[W]", text)
}

// ParseDirection reads "asc" or "desc", in any letter case or spelled out.
func ParseDirection(text string) (table.SortDirection, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "asc", "ascending":
		return table.SortASC, nil
	case "desc", "descending":
		return table.SortDESC, nil
	}
	return "", fmt.Errorf("direction %.80q: write asc or desc", text)
}

// ParseNullOrder reads "nulls-first" or "nulls-last", also as "NULLS FIRST" or just "first".
func ParseNullOrder(text string) (table.NullOrder, error) {
	switch strings.Trim(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "nulls"), " -_") {
	case "first":
		return table.NullsFirst, nil
	case "last":
		return table.NullsLast, nil
	}
	return "", fmt.Errorf("null order %.80q: write nulls-first or nulls-last", text)
}

// ParseOnError reads "fail" or "null", and reports whether a value that does not convert becomes null.
func ParseOnError(text string) (null bool, err error) {
	if text != "fail" && text != "null" {
		return false, fmt.Errorf("on_error %.80q: write fail or null", text)
	}
	return text == "null", nil
}
