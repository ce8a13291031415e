package change

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/schematree"
)

// MoveColumn puts a column straight after a sibling, or first if After is empty.
type MoveColumn struct {
	Path     Path
	After    string
	OldAfter string // found
}

// UpgradeFormat raises a table's format version. It does nothing if the table has that version or a later one.
type UpgradeFormat struct{ Version int }

// A Conversion says how a column's values become those of another type.
type Conversion struct {
	// Format, in strftime's notation, is how dates and times are written as text. Empty means ISO 8601.
	Format string
	// NullOnError stores a null for a value that the type cannot hold exactly, which is otherwise an error.
	NullOnError bool
}

// ConvertColumn replaces a column with an optional column of another type, with the same name and position. The new
// column has a different field id, so the caller must rewrite the data files to give it values.
type ConvertColumn struct {
	Path Path
	From iceberg.Type // found
	To   iceberg.Type
	Conversion
	// FieldID, if set, is the id of a column that this one replaced earlier. That column is restored.
	FieldID int
}

func (MoveColumn) Risk() Risk    { return Breaking } // engines insert by position
func (UpgradeFormat) Risk() Risk { return Irreversible }

func (c ConvertColumn) Risk() Risk {
	if c.NullOnError {
		return Destructive
	}
	return Breaking
}

func (c MoveColumn) String() string {
	if c.After == "" {
		return fmt.Sprintf("move column %s to the front", c.Path)
	}
	return fmt.Sprintf("move column %s after %s", c.Path, c.After)
}

func (c UpgradeFormat) String() string { return fmt.Sprintf("upgrade to table format %d", c.Version) }

func (c ConvertColumn) String() string {
	text := "convert column " + c.Path.String()
	if c.From != nil {
		text += " from " + FormatType(c.From)
	}
	if text += " to " + FormatType(c.To); c.Format != "" {
		text += fmt.Sprintf(" as %q", c.Format)
	}
	if c.NullOnError {
		text += ", with null for a bad value"
	}
	return text
}

func (c MoveColumn) apply(d *draft) (Change, error) {
	n, err := d.column(c.Path)
	if err == nil {
		err = checkStructField(n)
	}
	if err != nil {
		return nil, err
	}
	siblings := n.Parent.Visible(d.retired)
	if c.OldAfter = ""; siblings[0] != n {
		c.OldAfter = siblings[slices.Index(siblings, n)-1].Name
	}
	if c.OldAfter == c.After {
		return nil, nil
	}
	var after *node
	if c.After != "" {
		if after, err = d.column(c.Path.Sibling(c.After)); err != nil {
			return nil, err
		} else if after == n {
			return nil, errors.New("a column cannot follow itself")
		}
	}
	n.Detach()
	n.Parent.Members = slices.Insert(n.Parent.Members, slices.Index(n.Parent.Members, after)+1, n)
	return c, nil
}

func (c UpgradeFormat) apply(d *draft) (Change, error) {
	if c.Version < 1 || c.Version > 3 {
		return nil, errors.New("the formats are 1, 2 and 3")
	}
	if c.Version <= d.base.FormatVersion {
		return nil, nil
	}
	d.base.FormatVersion = c.Version
	return c, nil
}

func (c ConvertColumn) apply(d *draft) (Change, error) {
	old, err := d.source(c.Path)
	if err != nil {
		return nil, err
	}
	if c.From = old.Type; c.From.Equals(c.To) {
		return nil, nil
	}
	if schematree.KindOf(c.To) != schematree.Primitive {
		return nil, errors.New("only primitive types convert")
	}
	if err := checkFormat(c.To, d.base.FormatVersion); err != nil {
		return nil, err
	}
	if users := d.usedBy(old); len(users) > 0 {
		return nil, errors.New(Obstacle(DropColumn{UsedBy: users}))
	}
	n := nodeOf(iceberg.NestedField{ID: c.FieldID, Name: old.Name, Type: c.To, Doc: old.Doc}, old.Parent)
	if n.ID == 0 {
		n.ID = d.lastColumnID + 1
	}
	d.retired[old.ID] = true // so that it gives up its name
	if err := d.claimName(n, n.Name); err != nil {
		delete(d.retired, old.ID)
		return nil, err
	}
	if retired := d.root.ByID(n.ID); retired != nil {
		retired.Detach()
		delete(d.retired, n.ID)
	}
	d.lastColumnID, old.Required = max(d.lastColumnID, n.ID), false
	old.Parent.Members = slices.Insert(old.Parent.Members, old.Position(), n)
	if !d.everPartitionedBy(old) {
		delete(d.retired, old.ID)
		old.Detach()
	}
	return c, nil
}

func (d *draft) everPartitionedBy(n *node) bool {
	for field := range d.everyPartitionField() {
		if n.HoldsAny(field.SourceIDs) {
			return true
		}
	}
	return false
}
