package change

import (
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/properties"

	"github.com/firn/firn/internal/iceberg/schematree"
)

// A Contract says what a table should look like. A nil section is left alone, and an empty one clears that part of
// the table.
type Contract struct {
	// Strict drops the columns that are not listed. It affects only columns.
	Strict bool
	// Ordered makes the order of the listed columns count.
	Ordered bool
	// RenamedFrom is the table's earlier name.
	RenamedFrom string
	// FormatVersion is the format of a table created from the contract. A table with a lower one is upgraded. Zero
	// leaves the format alone.
	FormatVersion    int
	Columns          []Column
	IdentifierFields []Path
	Partitioning     []PartitionField
	SortOrder        []SortField
	// Properties merge into the table's. A nil value removes the key.
	Properties map[string]*string
	// NamespaceProperties holds the properties whose values differ by namespace, by key and then by namespace. They
	// take effect only through [Contract.In].
	NamespaceProperties map[string]map[string]*string
}

// A Column describes one column in a contract.
type Column struct {
	Name string
	Type iceberg.Type
	// Required means that the column must be present, as in iceberg-ops. It says nothing about nulls.
	Required bool
	Nullable *bool   // nil leaves an existing column as it is, and makes a new one optional
	Doc      *string // nil leaves it as it is
	// Default is the write default, as text. Nil leaves it as it is, unless NoDefault is set.
	Default   *string
	NoDefault bool
	// RenamedFrom is the column's earlier name. It counts only while the table has that name and lacks this one.
	RenamedFrom string
	// Convert, if set, allows an existing column of any other primitive type to be rewritten as this type.
	Convert *Conversion
	// Members describes the fields of a struct, the element of a list, or the key and value of a map. Type then says
	// only which of the three this is. If Members is nil, Type's own members are used, and only the required flags
	// and docs that they set are enforced.
	Members []Column
}

// columnsOf describes fields as contract columns. If exact is set, optional fields must stay optional.
func columnsOf(fields []iceberg.NestedField, exact bool) []Column {
	var columns []Column
	for _, field := range fields {
		column := Column{Name: field.Name, Type: field.Type, Members: columnsOf(schematree.MembersOf(field.Type), exact)}
		if exact || field.Required {
			column.Nullable = new(!field.Required)
		}
		if field.Doc != "" {
			column.Doc = &field.Doc
		}
		if text := DefaultOf(field); text != nil {
			if _, err := parseDefault(*text, field.Type); err == nil {
				column.Default = text
			}
		}
		columns = append(columns, column)
	}
	return columns
}

// ContractOf returns a strict, ordered contract that exactly describes a table. It leaves out retired columns,
// credentials, Firn's own properties, and any section with a transform that Firn does not know.
//
// For a collection, pass the field ids of its derived columns as hidden. They are left out along with their metrics
// settings, and so are the partitioning and sort order, which Firn manages.
func ContractOf(s Shape, hidden ...int) (*Contract, error) {
	d := s.draft()
	derived := slices.ContainsFunc(hidden, func(id int) bool { return !d.retired[id] })
	maps.Copy(d.retired, setOf(hidden))
	c := &Contract{
		Strict:           true,
		Ordered:          true,
		FormatVersion:    s.FormatVersion,
		Columns:          columnsOf(d.root.Fields(d.retired), true),
		IdentifierFields: append([]Path{}, d.identifierPaths()...),
		Properties:       map[string]*string{},
	}
	partitions, err := namedPartitions(d.partitions, d.root)
	if err != nil {
		return nil, err
	}
	order, err := namedOrder(d.order, d.root)
	if err != nil {
		return nil, err
	}
	if !derived && !slices.ContainsFunc(partitions, func(f PartitionField) bool { return isUnknown(f.Transform) }) {
		c.Partitioning = append([]PartitionField{}, partitions...)
	}
	if !derived && !slices.ContainsFunc(order, func(f SortField) bool { return isUnknown(f.Transform) }) {
		c.SortOrder = append([]SortField{}, order...)
	}
	for key, value := range s.Properties {
		if !managed(key) && !properties.IsCredential(key) && checkKey(key) == nil && checkValue(key, value) == nil {
			c.Properties[key] = &value
		}
	}
	for _, n := range d.root.Members {
		if d.retired[n.ID] {
			delete(c.Properties, columnMetricsPrefix+n.Name)
		}
	}
	return c, nil
}

func isUnknown(t iceberg.Transform) bool {
	_, unknown := t.(iceberg.UnknownTransform)
	return unknown
}

// A targetTree is a target's columns as a tree, with what the target demands of each.
type targetTree struct {
	root    *node
	columns map[*node]Column
	strict  bool
	byID    bool
	// exact turns differences in nullability and docs into changes. Otherwise they are only notes.
	exact bool
}

func (c *Contract) targetTree() (*targetTree, error) {
	w := &targetTree{root: emptyTree(), columns: map[*node]Column{}, strict: c.Strict, exact: true}
	if err := w.grow(w.root, c.Columns); err != nil {
		return nil, err
	}
	w.root.Number(new(int))
	for _, path := range c.IdentifierFields { // Iceberg demands that they, and the structs above them, be required
		for n := w.root.Find(path, nil); n != nil && n.Parent != nil; n = n.Parent {
			column := w.columns[n]
			if column.Nullable != nil && *column.Nullable {
				return nil, fmt.Errorf("identifier field %s cannot be null, but column %s says nullable: true", path, pathOf(n))
			}
			column.Nullable, n.Required = new(false), true
			w.columns[n] = column
		}
	}
	return w, nil
}

func (w *targetTree) grow(parent *node, columns []Column) error {
	names := map[string]bool{}
	for _, column := range columns {
		n := &node{Parent: parent}
		n.Name, n.Type, n.Required = column.Name, column.Type, column.Nullable != nil && !*column.Nullable
		if column.Doc != nil {
			n.Doc = *column.Doc
		}
		if column.Members == nil {
			column.Members = columnsOf(schematree.MembersOf(column.Type), false)
		}
		switch count := len(column.Members); {
		case names[n.Name]:
			return fmt.Errorf("column %s is listed twice", pathOf(n))
		case column.Type == nil:
			return fmt.Errorf("column %s has no type", pathOf(n))
		case n.Kind() == schematree.List && count != 1, n.Kind() == schematree.Map && count != 2:
			return fmt.Errorf("column %s has %d members, which a %s cannot", pathOf(n), count, column.Type.Type())
		}
		names[n.Name], w.columns[n] = true, column
		parent.Members = append(parent.Members, n)
		if err := w.grow(n, column.Members); err != nil {
			return err
		}
	}
	return nil
}

func targetTreeOf(schema *iceberg.Schema, opts Options) (*targetTree, error) {
	w := &targetTree{root: emptyTree(), columns: map[*node]Column{}, strict: true, byID: !opts.ByName, exact: opts.Exact}
	if err := w.grow(w.root, columnsOf(schema.Fields(), true)); err != nil {
		return nil, err
	}
	copyIDs(w.root, schema.Fields())
	return w, nil
}

func copyIDs(parent *node, fields []iceberg.NestedField) {
	for i, n := range parent.Members {
		n.ID = fields[i].ID
		copyIDs(n, schematree.MembersOf(fields[i].Type))
	}
}
