package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// An Aspect is a part of a table's definition that can drift, such as a column's type or the sort order.
type Aspect string

// The aspects of a column, and then those of a whole table.
const (
	AspectColumn   Aspect = "column" // whether it is there
	AspectName     Aspect = "name"
	AspectType     Aspect = "type"
	AspectNullable Aspect = "nullable"
	AspectDoc      Aspect = "doc"
	AspectDefault  Aspect = "default"

	AspectTable        Aspect = "table"  // its UUID
	AspectSchema       Aspect = "schema" // where the expected one is no longer in the table's metadata
	AspectOrder        Aspect = "column_order"
	AspectIdentifiers  Aspect = "identifier_fields"
	AspectPartitioning Aspect = "partitioning"
	AspectSortOrder    Aspect = "sort_order"
	AspectFormat       Aspect = "format_version"
	AspectProperty     Aspect = "property"
)

var columnAspects = []Aspect{AspectName, AspectType, AspectNullable, AspectDoc, AspectDefault}

func (a Aspect) ofColumn() bool { return a == AspectColumn || slices.Contains(columnAspects, a) }

// A Difference is one thing that was changed outside a table's migrations.
type Difference struct {
	Aspect Aspect `json:"aspect"`
	// Name is the name of the column or property, if the difference concerns one.
	Name string `json:"name,omitempty"`
	// FieldID is zero for a column that is known only by its name.
	FieldID int `json:"field_id,omitempty"`
	// Expected and Actual are empty for what is absent. A credential's value is given as a digest.
	Expected string `json:"expected"`
	Actual   string `json:"actual"`
}

const digestPrefix = "sha256:"

func (d Difference) String() string {
	quoted := func(value string) string {
		if value == "" {
			return "none"
		}
		return strconv.Quote(value)
	}
	switch what := strings.ReplaceAll(string(d.Aspect), "_", " "); {
	case d.Aspect == AspectTable && d.Actual == "":
		return "the table is gone"
	case d.Aspect == AspectTable:
		return fmt.Sprintf("the table was dropped and made again: its UUID is %s, not %s", d.Actual, d.Expected)
	case d.Aspect == AspectSchema:
		return "the schema was changed, and the earlier one has been removed from the table's metadata"
	case d.Aspect == AspectColumn && d.Actual == "":
		return fmt.Sprintf("column %s (%s) is missing", d.Name, d.Expected)
	case d.Aspect == AspectColumn:
		return fmt.Sprintf("column %s (%s) is extra", d.Name, d.Actual)
	case d.Aspect == AspectName:
		return fmt.Sprintf("column %s is named %s", d.Expected, d.Actual)
	case d.Aspect == AspectType:
		return fmt.Sprintf("column %s is %s, not %s", d.Name, d.Actual, d.Expected)
	case d.Aspect == AspectNullable && d.Actual == "true":
		return fmt.Sprintf("column %s is optional, not required", d.Name)
	case d.Aspect == AspectNullable:
		return fmt.Sprintf("column %s is required, not optional", d.Name)
	case d.Aspect.ofColumn():
		return fmt.Sprintf("the %s of column %s is %s, not %s", what, d.Name, quoted(d.Actual), quoted(d.Expected))
	case d.Aspect == AspectProperty:
		return fmt.Sprintf("property %s is %s, not %s", d.Name, quoted(d.Actual), quoted(d.Expected))
	default:
		return fmt.Sprintf("%s: %s, not %s", what, cmp.Or(d.Actual, "none"), cmp.Or(d.Expected, "none"))
	}
}

func joinDifferences(differences []Difference) string {
	texts := make([]string, len(differences))
	for i, d := range differences {
		texts[i] = d.String()
	}
	return strings.Join(texts, "; ")
}

// about reports whether two differences concern the same aspect of the same column or property.
func (d Difference) about(other Difference) bool {
	if d.FieldID != 0 && other.FieldID != 0 {
		return d.Aspect == other.Aspect && d.FieldID == other.FieldID
	}
	return d.Aspect == other.Aspect && d.Name == other.Name
}

// tableState looks up the value of each aspect of a table. The zero value is a table that does not exist.
type tableState struct {
	change.Shape
	uuid   string
	fields []*schematree.Field // the visible ones, parents first
	byID   map[int]*schematree.Field
	byName map[string]*schematree.Field
}

func stateOf(shape change.Shape, uuid string, hidden []int) *tableState {
	if shape.Schema == nil {
		return &tableState{}
	}
	s := &tableState{Shape: shape, uuid: uuid, byID: map[int]*schematree.Field{}, byName: map[string]*schematree.Field{}}
	schematree.Of(shape.Schema, slices.Concat(hidden, properties.Retired(shape.Properties))...).Walk(func(f *schematree.Field) {
		s.fields, s.byID[f.ID], s.byName[f.Path()] = append(s.fields, f), f, f
	})
	return s
}

func (s *tableState) column(d Difference) *schematree.Field {
	if d.FieldID != 0 {
		return s.byID[d.FieldID]
	}
	return s.byName[d.Name]
}

// valueOf returns this state's value for the aspect that d concerns. If d's column or table is gone, ok is false for
// every aspect except its existence.
func (s *tableState) valueOf(d Difference) (value string, ok bool) {
	f := s.column(d)
	switch {
	case s.Schema == nil:
		return "", d.Aspect == AspectTable
	case d.Aspect.ofColumn() && f == nil:
		return "", d.Aspect == AspectColumn
	}
	var terms []string
	switch d.Aspect {
	case AspectColumn:
		value = change.FormatType(f.Field(nil).Type)
	case AspectName:
		value = f.Name
	case AspectType:
		if value = change.FormatType(f.Type); f.Kind() != schematree.Primitive { // its members speak for themselves
			value = f.Type.Type()
		}
	case AspectNullable:
		value = strconv.FormatBool(!f.Required)
	case AspectDoc:
		value = f.Doc
	case AspectDefault:
		value = *cmp.Or(change.DefaultOf(f.NestedField), new(""))
	case AspectTable:
		value = s.uuid
	case AspectSchema:
		value = d.Actual
	case AspectFormat:
		value = strconv.Itoa(s.FormatVersion)
	case AspectProperty:
		value = propertyText(s.Properties, d.Name)
	case AspectOrder:
		listed := strings.Split(d.Expected, ", ")
		for _, f := range s.fields {
			if slices.Contains(listed, f.Path()) {
				terms = append(terms, f.Path())
			}
		}
	case AspectIdentifiers:
		for _, id := range s.Schema.IdentifierFieldIDs {
			terms = append(terms, s.path(id).String())
		}
		slices.Sort(terms)
	case AspectPartitioning:
		for _, f := range s.Spec.Fields() {
			if !f.Transform.Equals(iceberg.VoidTransform{}) {
				terms = append(terms, change.PartitionField{Source: s.path(f.SourceID()), Transform: f.Transform, Name: f.Name}.String())
			}
		}
		slices.Sort(terms)
	case AspectSortOrder:
		for _, f := range lake.SortFields(s.SortOrder) {
			terms = append(terms, change.SortField{Source: s.path(f.SourceID()), Transform: f.Transform, Direction: f.Direction, NullOrder: f.NullOrder}.String())
		}
	}
	return value + strings.Join(terms, ", "), true
}

func (s *tableState) path(id int) change.Path {
	if f := s.byID[id]; f != nil {
		return f.Names()
	}
	return change.Path{"field " + strconv.Itoa(id)}
}

// propertyText returns a property's value in a form that is safe to store and print. A credential becomes a digest.
func propertyText(props map[string]string, key string) string {
	if _, ok := props[key]; ok && (properties.IsCredential(key) || props[key] == "") {
		return digestPrefix + digest(props, key)
	}
	return props[key]
}

// remaining returns the differences that this state still has, with their actual values brought up to date.
func (s *tableState) remaining(differences []Difference) (left []Difference) {
	for _, d := range differences {
		var ok bool
		switch d.Actual, ok = s.valueOf(d); {
		case !ok, d.Actual == d.Expected:
		case d.Aspect == AspectColumn && d.Actual != "" && d.Expected != "":
		case d.Aspect == AspectProperty && d.Expected == digestPrefix+digest(s.Properties, d.Name):
		default:
			left = append(left, d)
		}
	}
	return left
}

// columnDifferences lists how the columns differ from the expected ones, which match by field id or else by name.
func (s *tableState) columnDifferences(expected *tableState, byID bool) []Difference {
	var candidates []Difference
	add := func(aspect Aspect, f *schematree.Field) {
		d := Difference{Aspect: aspect, Name: f.Path()}
		if byID {
			d.FieldID = f.ID
		}
		d.Expected, _ = expected.valueOf(d)
		if now := s.column(d); now != nil && aspect != AspectColumn {
			d.FieldID = now.ID
		}
		candidates = append(candidates, d)
	}
	in := func(state *tableState, f *schematree.Field) *schematree.Field {
		if byID {
			return state.byID[f.ID]
		}
		return state.byName[f.Path()]
	}
	var order []string
	for _, f := range expected.fields {
		if now := in(s, f); now != nil {
			order = append(order, now.Path())
			for _, aspect := range columnAspects {
				add(aspect, f)
			}
		} else if f.Parent.Parent == nil || in(s, f.Parent) != nil {
			add(AspectColumn, f)
		}
	}
	for _, f := range s.fields {
		if in(expected, f) == nil && (f.Parent.Parent == nil || in(expected, f.Parent) != nil) {
			add(AspectColumn, f)
		}
	}
	if byID {
		candidates = append(candidates, Difference{Aspect: AspectOrder, Expected: strings.Join(order, ", ")})
	}
	return s.remaining(candidates)
}

// differencesIn compares the given table-level aspects or properties with the expected state.
func (s *tableState) differencesIn(expected *tableState, about ...Difference) []Difference {
	for i := range about {
		about[i].Expected, _ = expected.valueOf(about[i])
	}
	return s.remaining(about)
}
