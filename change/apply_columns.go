package change

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
)

var errMapKey = errors.New("the key of a map cannot change")

func (c AddColumn) apply(d *draft) (Change, error) {
	if n := d.find(c.Path); n != nil {
		if have := n.Field(d.retired).Type; !Equivalent(have, c.Type) {
			return nil, fmt.Errorf("it exists already, as %s", FormatType(have))
		}
		return nil, nil
	}
	parent, err := d.parentOf(c.Path)
	if err != nil {
		return nil, err
	}
	name := c.Path.Leaf()
	// A partition field's name is tied to one field id permanently, so only the same column can have that name again.
	if n := parent.Named(name, nil); n != nil && d.partitionHasName(n) && Equivalent(n.Field(d.retired).Type, c.Type) {
		delete(d.retired, n.ID)
		n.Doc, c.Revived = c.Doc, true
		return c, nil
	}
	n := nodeOf(iceberg.NestedField{Name: name, Type: c.Type, Doc: c.Doc}, parent)
	if err := d.checkNew(n); err != nil {
		return nil, err
	}
	if err := d.claimName(n, name); err != nil {
		return nil, err
	}
	d.lastColumnID++
	n.ID = d.lastColumnID
	n.Number(&d.lastColumnID)
	parent.Members = append(parent.Members, n)
	return c, nil
}

func (c DropColumn) apply(d *draft) (Change, error) {
	n := d.find(c.Path)
	if n == nil {
		return nil, nil
	}
	if err := checkStructField(n); err != nil {
		return nil, err
	}
	if c.UsedBy = d.usedBy(n); len(c.UsedBy) > 0 {
		return nil, errors.New(Obstacle(c))
	}
	refills := func(later Change) bool {
		add, isAdd := later.(AddColumn)
		return isAdd && slices.Equal(add.Path, c.Path.Sibling(add.Path.Leaf()))
	}
	if len(n.Parent.Visible(d.retired)) == 1 && !slices.ContainsFunc(d.following, refills) {
		return nil, errors.New("it is the last column there, and neither a table nor a struct can be empty")
	}
	c.Field, c.Position, c.Retired = n.Field(nil), n.Position(), d.everPartitionedBy(n)
	if c.Retired {
		d.retired[n.ID], n.Required = true, false
	} else {
		n.Detach()
	}
	return c, nil
}

func (c RestoreColumn) apply(d *draft) (Change, error) {
	parent, err := d.parentOf(c.Path)
	if err != nil {
		return nil, err
	}
	if c.Field.Type == nil || c.Field.ID < 1 || c.Field.ID > d.lastColumnID {
		return nil, errors.New("the table never had that field")
	}
	name := c.Path.Leaf()
	if n := parent.Named(name, d.retired); n != nil {
		if n.ID != c.Field.ID {
			return nil, errors.New("another column has taken its name; rename or drop that one first")
		}
		return nil, nil
	}
	if n := d.root.ByID(c.Field.ID); n != nil && d.retired[n.ID] && n.Parent == parent {
		if err := d.claimName(n, name); err != nil {
			return nil, err
		}
		delete(d.retired, n.ID)
		n.Required = c.Field.Required
		return c, nil
	}
	n := nodeOf(c.Field, parent)
	for member := range n.All() {
		if live := d.root.ByID(member.ID); live != nil {
			return nil, fmt.Errorf("field id %d is in use by column %s", member.ID, pathOf(live))
		}
		d.widenAsBefore(member)
	}
	if err := d.claimName(n, name); err != nil {
		return nil, err
	}
	parent.Members = slices.Insert(parent.Members, min(max(c.Position, 0), len(parent.Members)), n)
	return c, nil
}

// widenAsBefore gives a restored field the widest type that it ever had, since files may hold that.
func (d *draft) widenAsBefore(n *node) {
	for _, schema := range d.base.Schemas {
		if then, ok := schema.FindTypeByID(n.ID); ok && Promotes(n.Type, then) {
			n.Type = then
		}
	}
}

func (c RenameColumn) apply(d *draft) (Change, error) {
	if len(c.Path) == 0 || c.Path.Leaf() == c.NewName {
		return nil, nil
	}
	n, other := d.find(c.Path), d.find(c.Path.Sibling(c.NewName))
	switch {
	case n == nil && other == nil:
		return nil, fmt.Errorf("neither column exists%s", d.hint(c.Path))
	case n == nil:
		return nil, nil
	case other != nil:
		return nil, errors.New("both columns exist; drop one of them or rename it to something else first")
	}
	if err := checkStructField(n); err != nil {
		return nil, err
	}
	return c, d.claimName(n, c.NewName)
}

func (c ChangeType) apply(d *draft) (Change, error) {
	n, err := d.column(c.Path)
	if err != nil {
		return nil, err
	}
	if c.From = n.Field(d.retired).Type; Equivalent(c.From, c.To) {
		return nil, nil
	}
	if n.InMapKey() {
		return nil, errMapKey
	}
	if reason := Obstacle(c); reason != "" {
		return nil, fmt.Errorf("it is %s, and %s", FormatType(c.From), reason)
	}
	n.Type = c.To
	return c, nil
}

func (c SetNullable) apply(d *draft) (Change, error) {
	n, err := d.column(c.Path)
	if err != nil || n.Required != c.Nullable {
		return nil, err
	}
	switch _, unknown := n.Type.(iceberg.UnknownType); {
	case n.InMapKey():
		return nil, errMapKey
	case c.Nullable && n.HoldsAny(d.identifiers):
		return nil, errors.New("it is used by the identifier fields; change them first")
	case unknown:
		return nil, errors.New("a column of type unknown is always null")
	}
	n.Required = !c.Nullable
	return c, nil
}

func (c SetDoc) apply(d *draft) (Change, error) {
	n, err := d.column(c.Path)
	if err != nil || n.Doc == c.Doc {
		return nil, err
	}
	if err := checkStructField(n); err != nil {
		return nil, err
	}
	c.Old, n.Doc = n.Doc, c.Doc
	return c, nil
}

func (c SetIdentifierFields) apply(d *draft) (Change, error) {
	var ids []int
	for _, path := range c.Columns {
		n, err := d.source(path)
		if err != nil {
			return nil, err
		}
		switch n.Type.(type) {
		case iceberg.Float32Type, iceberg.Float64Type:
			return nil, fmt.Errorf("column %s is a floating-point number", path)
		}
		for above := n; above.Parent != nil; above = above.Parent {
			if !above.Required {
				return nil, fmt.Errorf("column %s is optional; make it required first", pathOf(above))
			}
		}
		ids = append(ids, n.ID)
	}
	slices.Sort(ids)
	if ids = slices.Compact(ids); slices.Equal(ids, slices.Sorted(slices.Values(d.identifiers))) {
		return nil, nil
	}
	c.Old, d.identifiers = d.identifierPaths(), ids
	return c, nil
}

func (d *draft) identifierPaths() []Path {
	var paths []Path
	for _, id := range d.identifiers {
		if n := d.root.ByID(id); n != nil {
			paths = append(paths, pathOf(n))
		}
	}
	return paths
}
