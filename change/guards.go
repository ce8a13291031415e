package change

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/suggest"
)

func (d *draft) find(path Path) *node {
	if len(path) == 0 {
		return nil
	}
	return d.root.Find(path, d.retired)
}

// column is like find, but fails if the column does not exist.
func (d *draft) column(path Path) (*node, error) {
	if n := d.find(path); n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("there is no column %s%s", path, d.hint(path))
}

// source is like column, for a column that is to partition, sort or identify rows.
func (d *draft) source(path Path) (*node, error) {
	n, err := d.column(path)
	switch {
	case err != nil:
		return nil, err
	case n.Kind() != schematree.Primitive:
		return nil, fmt.Errorf("column %s is not of a primitive type", path)
	case n.IsRepeated():
		return nil, fmt.Errorf("column %s is inside a list or map", path)
	}
	return n, nil
}

func (d *draft) hint(path Path) string { return hintAmong(d.root, path.String(), d.retired) }

func hintAmong(root *node, name string, hidden map[int]bool) string {
	var names []string
	for n := range root.All() {
		if n.Parent != nil && !hidden[n.ID] {
			names = append(names, pathOf(n).String())
		}
	}
	return suggest.Hint(name, names)
}

// parentOf returns the struct that holds, or would hold, the column at path.
func (d *draft) parentOf(path Path) (*node, error) {
	if len(path) == 0 {
		return nil, errors.New("a column needs a name")
	}
	if len(path) == 1 {
		return d.root, nil
	}
	parent, err := d.column(path[:len(path)-1])
	switch {
	case err != nil:
		return nil, err
	case parent.Kind() != schematree.Struct:
		return nil, fmt.Errorf("column %s is not a struct", pathOf(parent))
	case parent.InMapKey():
		return nil, errMapKey
	}
	return parent, nil
}

func checkStructField(n *node) error {
	if n.InMapKey() {
		return errMapKey
	}
	if n.Parent.Kind() != schematree.Struct {
		return fmt.Errorf("it is part of the type of %s, and no column of its own", pathOf(n.Parent))
	}
	return nil
}

func (d *draft) usedBy(n *node) []string {
	var users []string
	if n.HoldsAny(d.identifiers) {
		users = append(users, "the identifier fields")
	}
	for _, field := range d.partitions {
		if !isVoid(field.Transform) && n.HoldsAny(field.SourceIDs) {
			users = append(users, "partition field "+field.Name)
		}
	}
	for _, field := range d.order {
		if n.HoldsAny(field.SourceIDs) {
			return append(users, "the sort order")
		}
	}
	return users
}

// checkNew vets the type of a column that is about to be added.
func (d *draft) checkNew(top *node) error {
	for n := range top.All() {
		if n.Kind() == schematree.Primitive && n.Type == nil {
			return fmt.Errorf("column %s has no type", pathOf(n))
		}
		if err := checkFormat(n.Type, d.base.FormatVersion); n.Kind() == schematree.Primitive && err != nil {
			return err
		}
		if n.Kind() == schematree.Struct && len(n.Members) == 0 {
			return errors.New("neither a table nor a struct can be empty")
		}
		seen := map[string]string{}
		for _, child := range n.Members {
			if child.Name == "" {
				return errors.New("a column needs a name")
			}
			if first, ok := seen[d.fold(child.Name)]; ok {
				return fmt.Errorf("columns %s and %s have the same name, letter case aside", first, child.Name)
			}
			seen[d.fold(child.Name)] = child.Name
		}
	}
	return nil
}

func (d *draft) fold(name string) string {
	if d.base.CaseSensitive {
		return name
	}
	return strings.ToLower(name)
}

// claimName gives n a name if nothing else needs it. A retired sibling that has it is renamed out of the way.
func (d *draft) claimName(n *node, name string) (err error) {
	if name == "" {
		return errors.New("a column needs a name")
	}
	old := n.Name
	n.Name = name
	defer func() {
		if err != nil {
			n.Name = old
		}
	}()
	for member := range n.All() {
		for field := range d.everyPartitionField() {
			if field.Name == pathOf(member).String() && !mayShareName(field, member) {
				return fmt.Errorf("the table has or had a partition field named %s, and engines refuse a column that takes that name; choose another", field.Name)
			}
		}
	}
	if other := d.findSameDottedName(n); other != nil {
		return fmt.Errorf("engines could not tell it from column %s; choose another name", pathOf(other))
	}
	var retired []*node
	for _, sibling := range n.Parent.Members {
		switch {
		case sibling == n || !strings.EqualFold(sibling.Name, name) || d.fold(sibling.Name) != d.fold(name):
		case d.retired[sibling.ID]:
			retired = append(retired, sibling)
		default:
			return fmt.Errorf("column %s differs only in letter case, and Spark cannot read a table with both; rename that one instead", pathOf(sibling))
		}
	}
	for _, sibling := range retired {
		sibling.Name = fmt.Sprintf("%s__retired_%d", sibling.Name, sibling.ID)
	}
	return nil
}

// findSameDottedName finds another column whose dotted name equals that of n or one of its members. For example, a
// column called "a.b" clashes with the field b of a struct a.
func (d *draft) findSameDottedName(n *node) *node {
	dotted := func(top *node) bool { return !top.Every(func(m *node) bool { return !strings.Contains(m.Name, ".") }) }
	if !dotted(n) && !dotted(d.root) {
		return nil
	}
	names := map[string]*node{}
	for member := range n.All() {
		names[pathOf(member).String()] = member
	}
	for other := range d.root.All() {
		if member := names[pathOf(other).String()]; member != nil && !slices.Equal(pathOf(member), pathOf(other)) {
			return other
		}
	}
	return nil
}

// partitionHasName reports whether a current or past partition field has the name of n or one of its members.
func (d *draft) partitionHasName(n *node) bool {
	for member := range n.All() {
		for field := range d.everyPartitionField() {
			if field.Name == pathOf(member).String() {
				return true
			}
		}
	}
	return false
}
