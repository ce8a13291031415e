package ingest

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
)

// agreeOnTypes chooses column types for CSV and GeoJSON files, which declare none. It takes the type from the
// contract, the table or the other files, provided that no value changes.
func (e *evolution) agreeOnTypes(inputs []*Input, contract *change.Contract) {
	inputs = slices.DeleteFunc(slices.Clone(inputs), func(in *Input) bool { return in.Source == nil })
	if !slices.ContainsFunc(inputs, func(in *Input) bool { return source.GuessesTypes(in.Source.Format) }) {
		return
	}
	known := e.columnsByName()
	leaves, alike := make([][]*source.Leaf, len(inputs)), map[string][]*source.Leaf{}
	for i, in := range inputs {
		leaves[i] = in.Source.Leaves()
		same, _, _ := e.chooseNaming(in, e.root, in.Source.Schema.Fields()) // fitting the file reports the error
		for _, leaf := range leaves[i] {
			path := strings.Join(leaf.Path, ".")
			if c := same[leaf.Path[0]]; c != nil {
				path = c.Name + strings.TrimPrefix(path, leaf.Path[0])
			}
			if c := known.find(path); c != nil {
				path = c.Path()
			}
			if leaf.Type.ID() != arrow.NULL {
				alike[path] = append(alike[path], leaf)
			}
		}
	}
	demanded := map[string]arrow.DataType{}
	if contract != nil {
		NoteDemands(demanded, "", contract.Columns)
	}
	for path, group := range alike {
		wanted := []arrow.DataType{demanded[path], e.typeToKeep(known.find(path))}
		for _, leaf := range group {
			if !slices.ContainsFunc(wanted, func(t arrow.DataType) bool { return arrow.TypeEqual(t, leaf.Type) }) {
				wanted = append(wanted, leaf.Type)
			}
		}
		readAsFirstOf(group, append(wanted, arrow.BinaryTypes.String))
	}
	for i, in := range inputs {
		if source.GuessesTypes(in.Source.Format) {
			in.Source.ReadAs(leaves[i])
		}
	}
}

// ReadAs makes a file read its columns as the given types, which are keyed by dotted path, provided that no value
// changes.
func ReadAs(s *source.Source, types map[string]arrow.DataType) {
	if !source.GuessesTypes(s.Format) {
		return
	}
	leaves := s.Leaves()
	for i, leaf := range leaves {
		readAsFirstOf(leaves[i:i+1], []arrow.DataType{types[strings.Join(leaf.Path, ".")]})
	}
	s.ReadAs(leaves)
}

// readAsFirstOf gives the leaves the first type that all allow, if there is one.
func readAsFirstOf(leaves []*source.Leaf, types []arrow.DataType) {
	for _, t := range types {
		if t != nil && !slices.ContainsFunc(leaves, func(leaf *source.Leaf) bool { return !leaf.Allows(t) }) {
			for _, leaf := range leaves {
				leaf.Type = t
			}
			return
		}
	}
}

// typeToKeep returns the type that new files should read a column as. A text column need not stay text: if a user
// removes the one stray word from a column of numbers, they must become numbers.
func (e *evolution) typeToKeep(c *column) arrow.DataType {
	if c == nil || c.State.sourceType != "" {
		return nil
	}
	t := columns.ArrowType(c.Type)
	if t.ID() == arrow.STRING && c.State.holder == "" && e.mayChange(c) {
		return nil
	}
	return t
}

// NoteDemands records the types that a contract gives its columns, by dotted path.
func NoteDemands(types map[string]arrow.DataType, prefix string, demands []change.Column) {
	for _, demand := range demands {
		types[prefix+demand.Name] = columns.ArrowType(demand.Type)
		NoteDemands(types, prefix+demand.Name+".", demand.Members)
	}
}

// columnNames finds a column by its dotted path, a former name, or another letter case.
type columnNames struct{ exact, others map[string]*column }

func (e *evolution) columnsByName() columnNames {
	names := columnNames{map[string]*column{}, map[string]*column{}}
	e.root.Walk(func(c *column) {
		names.exact[c.Path()] = c
		for _, name := range append([]string{c.Name}, e.record.FormerNames[c.ID]...) {
			if names.others[strings.ToLower(c.Parent.MemberPath(name))] = c; len(name) > source.ShortNameBytes {
				names.others[strings.ToLower(c.Parent.MemberPath(source.ShortName(name, c.ID)))] = c
			}
		}
	})
	return names
}

func (n columnNames) find(path string) *column {
	if c := n.exact[path]; c != nil {
		return c
	}
	return n.others[strings.ToLower(path)]
}
