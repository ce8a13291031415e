// Package tabletest draws random table contracts for property tests.
package tabletest

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"pgregory.net/rapid"

	"github.com/firn/firn/change"
)

var (
	primitives = []string{"int", "long", "float", "double", "string", "boolean", "date", "timestamptz", "decimal(9,2)", "binary"}
	widenings  = map[string]string{"int": "long", "float": "double", "decimal(9,2)": "decimal(12,2)"}
	transforms = []string{"identity", "bucket[4]", "truncate[2]", "day"}
	texts      = []string{"", "plain", `"quoted" \ 'text'`, "two\nlines # and more", "é 名 \u202e\u00a0\x1b😀", "no", " 007 "}
	names      = []string{"a", "b", "order id", "naïve", `q"x`, "key", "element", "no"}
)

// Check is rapid.Check with a fixed seed and number of cases. Given -rapid.seed, it leaves both to rapid's flags.
func Check(t *testing.T, cases int, property func(*rapid.T)) {
	t.Helper()
	if seed, checks := flag.Lookup("rapid.seed").Value, flag.Lookup("rapid.checks").Value; seed.String() == "0" {
		usual := checks.String()
		defer func() { _, _ = seed.Set("0"), checks.Set(usual) }()
		_, _ = seed.Set("1"), checks.Set(fmt.Sprint(cases))
	}
	rapid.Check(t, property)
}

// Pair draws a strict contract, a second one that evolves it, and the rename hints between them.
// Every column that the second requires is required by the first, so rows never stand in the way.
func Pair(t *rapid.T) (start, target *change.Contract, hints map[string]string) {
	d := &drawer{t: t, hints: map[string]string{}}
	d.widens = d.oneIn(4)
	start = &change.Contract{Strict: true, Columns: d.columns(0)}
	target = &change.Contract{Strict: true, Columns: d.evolve(start.Columns, nil, nil, 0)}
	d.layout(start, nil)
	d.layout(target, start)
	return start, target, d.hints
}

type drawer struct {
	t      *rapid.T
	serial int
	widens bool
	hints  map[string]string
}

func pick[T any](d *drawer, choices []T) T { return rapid.SampledFrom(choices).Draw(d.t, "choice") }

func (d *drawer) oneIn(n int) bool { return rapid.IntRange(1, n).Draw(d.t, "chance") == n }

func (d *drawer) name() string {
	d.serial++
	return fmt.Sprint(pick(d, names), d.serial)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (d *drawer) columns(depth int) []change.Column {
	columns := make([]change.Column, rapid.IntRange(1, 5-min(depth*2, 3)).Draw(d.t, "columns"))
	for i := range columns {
		columns[i] = d.column(d.name(), depth)
		columns[i].Doc = new(pick(d, texts))
	}
	return columns
}

func (d *drawer) column(name string, depth int) change.Column {
	column := change.Column{Name: name, Type: must(change.ParseType(pick(d, primitives))), Nullable: new(!d.oneIn(3))}
	if depth > 2 || !d.oneIn(3) {
		return column
	}
	switch pick(d, []string{"struct", "struct", "list", "map"}) {
	case "struct":
		column.Type, column.Members = &iceberg.StructType{}, d.columns(depth+1)
	case "list":
		column.Type, column.Members = &iceberg.ListType{}, []change.Column{d.column("element", depth+1)}
	case "map":
		key := change.Column{Name: "key", Type: iceberg.StringType{}}
		column.Type, column.Members = &iceberg.MapType{}, []change.Column{key, d.column("value", depth+1)}
		column.Members[1].Nullable = new(true) // iceberg-go cannot write rows to a map of required values
	}
	return column
}

// evolve drops, renames and adds the fields of one struct, whose path was from and is to.
func (d *drawer) evolve(columns []change.Column, from, to change.Path, depth int) (evolved []change.Column) {
	for _, column := range columns {
		if d.oneIn(5) {
			continue
		}
		was := append(slices.Clone(from), column.Name)
		if d.oneIn(4) {
			column.Name = d.name()
			d.hints[was.String()] = append(slices.Clone(to), column.Name).String()
		}
		if d.oneIn(4) {
			column.Doc = new(pick(d, texts))
		}
		evolved = append(evolved, d.alter(column, was, append(slices.Clone(to), column.Name), depth))
	}
	for len(evolved) == 0 || len(evolved) < 6 && d.oneIn(3) {
		added := d.column(d.name(), depth)
		added.Nullable = new(true)
		evolved = append(evolved, added)
	}
	return evolved
}

func (d *drawer) alter(column change.Column, from, to change.Path, depth int) change.Column {
	if d.oneIn(4) {
		column.Nullable = new(true)
	}
	switch column.Type.(type) {
	case *iceberg.StructType:
		column.Members = d.evolve(column.Members, from, to, depth+1)
	case *iceberg.ListType, *iceberg.MapType:
		column.Members = slices.Clone(column.Members)
		last := &column.Members[len(column.Members)-1]
		*last = d.alter(*last, append(from, last.Name), append(to, last.Name), depth+1)
	default:
		if wider, ok := widenings[change.FormatType(column.Type)]; ok && d.widens {
			column.Type = must(change.ParseType(wider))
		}
	}
	return column
}

// A source is a primitive column outside lists and maps.
type source struct {
	path     change.Path
	typ      iceberg.Type
	required bool
}

func sourcesOf(columns []change.Column, parent source) (sources []source) {
	for _, column := range columns {
		s := source{append(slices.Clone(parent.path), column.Name), column.Type, parent.required && !*column.Nullable}
		if _, isStruct := column.Type.(*iceberg.StructType); isStruct {
			sources = append(sources, sourcesOf(column.Members, s)...)
		} else if column.Members == nil {
			sources = append(sources, s)
		}
	}
	return sources
}

// layout fills in all of c but its columns. It keeps some of the partition fields of earlier.
func (d *drawer) layout(c, earlier *change.Contract) {
	c.IdentifierFields, c.Partitioning, c.SortOrder = []change.Path{}, []change.PartitionField{}, []change.SortField{}
	for _, s := range sourcesOf(c.Columns, source{required: true}) {
		if name := s.typ.String(); s.required && name != "float" && name != "double" && d.oneIn(2) {
			c.IdentifierFields = append(c.IdentifierFields, s.path)
		}
		transform := must(change.ParseTransform(pick(d, transforms)))
		if !transform.CanTransform(s.typ) {
			transform = iceberg.IdentityTransform{}
		}
		if d.oneIn(4) {
			c.SortOrder = append(c.SortOrder, change.SortField{
				Source: s.path, Transform: transform,
				Direction: pick(d, []table.SortDirection{table.SortASC, table.SortDESC}),
				NullOrder: pick(d, []table.NullOrder{table.NullsFirst, table.NullsLast}),
			})
		}
		kept := -1
		if earlier != nil {
			kept = slices.IndexFunc(earlier.Partitioning, func(f change.PartitionField) bool { return slices.Equal(f.Source, s.path) })
		}
		if kept >= 0 && d.oneIn(2) {
			c.Partitioning = append(c.Partitioning, earlier.Partitioning[kept])
		} else if d.oneIn(4) {
			field := change.PartitionField{Source: s.path, Transform: transform}
			if strings.ContainsAny(s.path.String(), `. "ï`) { // iceberg-go cannot write rows under such a partition name
				d.serial++
				field.Name = fmt.Sprint("part", d.serial)
			}
			if _, decimal := s.typ.(iceberg.DecimalType); decimal { // nor under two partition fields that are decimals
				field.Transform = iceberg.BucketTransform{NumBuckets: 2}
			}
			c.Partitioning = append(c.Partitioning, field)
		}
	}
	c.Properties = map[string]*string{}
	for _, key := range []string{"owner", `odd "key"`} {
		if c.Properties[key] = nil; d.oneIn(2) {
			c.Properties[key] = new(pick(d, texts))
		}
	}
}
