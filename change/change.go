// Package change describes changes to the shape of an Iceberg table as values.
//
// A [Shape] is a table's schema, partitioning, sort order and properties. The differs ([DiffSchema], [DiffSpec],
// [DiffSortOrder], [DiffProperties], and [DiffTable] for all four) compare a shape with a target and list the
// changes between them. [Shape.Apply] works out the shape that changes lead to, and refuses any that would leave a
// table that other engines cannot read or append to. Nothing here touches a catalog or a table's files.
package change

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/properties"
)

// A Change is one step that changes a table's shape. The types in this package are its only implementations. Applying
// a change that the table already has does nothing.
//
// Fields marked "found" describe the state before the change. Callers leave them empty. The differs and [Shape.Apply]
// fill them in, so that [Reverse] can undo the change.
type Change interface {
	fmt.Stringer
	// Risk classifies the change.
	Risk() Risk
	// apply returns the change as it took effect, or nil if the table already had it.
	apply(*draft) (Change, error)
}

// Risk says what a change can cost. Greater values are worse.
type Risk int

const (
	// Safe changes leave existing readers and writers working.
	Safe Risk = iota
	// Breaking changes can fail an existing reader or writer, but lose nothing.
	Breaking
	// Destructive changes take data out of view.
	Destructive
	// Irreversible changes cannot be undone.
	Irreversible
)

func (r Risk) String() string {
	return [...]string{"safe", "breaking", "destructive", "irreversible"}[r]
}

// MarshalText gives the risk's name.
func (r Risk) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// A Path names a column, outermost name first. The members of lists and maps are "element", "key" and "value".
type Path []string

func (p Path) String() string { return strings.Join(p, ".") }

// Leaf is the last name of the path.
func (p Path) Leaf() string { return p[len(p)-1] }

// Sibling is the path of name within the same parent.
func (p Path) Sibling(name string) Path { return p[:len(p)-1].child(name) }

func (p Path) child(name string) Path { return append(p[:len(p):len(p)], name) }

// CreateTable creates a table. It does nothing if the shape already has a schema.
type CreateTable struct {
	Schema       *iceberg.Schema // its field ids are assigned afresh
	Partitioning []PartitionField
	SortOrder    []SortField
	Properties   map[string]string
}

// AddColumn adds an optional column with new field ids. It does nothing if the column exists with an equivalent type.
type AddColumn struct {
	Path Path
	Type iceberg.Type
	Doc  string
	// Revived (found) is set if a retired column was restored with its values instead, because an old partition field
	// ties the name to that column.
	Revived bool
}

// DropColumn removes a column, or retires it if the table was ever partitioned by it.
type DropColumn struct {
	Path     Path
	Field    iceberg.NestedField // found
	Position int                 // found: its index among its siblings
	Retired  bool                // found
	UsedBy   []string            // found: what forbids the drop
}

// RestoreColumn brings back a dropped or retired column under its old field id, and so with its data.
// It is required again only if Field says so, which the caller must allow only when no rows were written since.
type RestoreColumn struct {
	Path     Path
	Field    iceberg.NestedField
	Position int
}

// RenameColumn renames a column within its parent. It does nothing if only the new name exists.
type RenameColumn struct {
	Path    Path
	NewName string
}

// ChangeType gives a column another type. Only a promotion (see [Promotes]) can be applied.
type ChangeType struct {
	Path Path
	From iceberg.Type // found
	To   iceberg.Type
}

// SetNullable makes a column optional or required. Before making one required, the caller must check the rows.
type SetNullable struct {
	Path     Path
	Nullable bool
}

// SetDoc replaces a column's doc.
type SetDoc struct {
	Path Path
	Doc  string
	Old  string // found
}

// SetIdentifierFields replaces the columns that identify a row.
type SetIdentifierFields struct {
	Columns []Path
	Old     []Path // found
}

// AddPartitionField partitions new data by one more field.
type AddPartitionField struct{ PartitionField }

// RemovePartitionField stops partitioning new data by the field called Name. Its other fields are "found" fields: see
// [Change].
type RemovePartitionField struct{ PartitionField }

// SetSortOrder replaces the sort order. No fields means unsorted.
type SetSortOrder struct {
	Fields []SortField
	Old    []SortField // found
}

// SetProperty writes a table property.
type SetProperty struct {
	Key, Value string
	Old        *string // found; nil if the key was absent
}

// RemoveProperty removes a table property.
type RemoveProperty struct {
	Key string
	Old *string // found
}

// Blocked takes the place, in a list of changes, of one that cannot be applied. See [Shape.Vet].
type Blocked struct {
	Change
	Reason string
}

func (CreateTable) Risk() Risk          { return Safe }
func (AddColumn) Risk() Risk            { return Safe }
func (DropColumn) Risk() Risk           { return Destructive }
func (RestoreColumn) Risk() Risk        { return Safe }
func (RenameColumn) Risk() Risk         { return Breaking }
func (ChangeType) Risk() Risk           { return Irreversible }
func (SetDoc) Risk() Risk               { return Safe }
func (SetIdentifierFields) Risk() Risk  { return Breaking }
func (AddPartitionField) Risk() Risk    { return Safe }
func (RemovePartitionField) Risk() Risk { return Safe }
func (SetSortOrder) Risk() Risk         { return Safe }
func (SetProperty) Risk() Risk          { return Safe }
func (RemoveProperty) Risk() Risk       { return Safe }

func (c SetNullable) Risk() Risk {
	if c.Nullable {
		return Safe
	}
	return Breaking
}

func (c CreateTable) String() string {
	return "create table with columns " + joinAs(c.Schema.Fields(), func(f iceberg.NestedField) string { return f.Name })
}

func (c AddColumn) String() string {
	text := fmt.Sprintf("add column %s %s", c.Path, FormatType(c.Type))
	if c.Revived {
		text += " (revives the retired column of that name, with its values)"
	}
	return text
}

func (c DropColumn) String() string {
	if c.Retired {
		return fmt.Sprintf("drop column %s (retired: it stays in the schema, because it was a partition source)", c.Path)
	}
	return fmt.Sprintf("drop column %s", c.Path)
}

func (c RestoreColumn) String() string {
	return fmt.Sprintf("restore column %s (field id %d)", c.Path, c.Field.ID)
}

func (c RenameColumn) String() string {
	return fmt.Sprintf("rename column %s to %s", c.Path, c.Path.Sibling(c.NewName))
}

func (c ChangeType) String() string {
	if c.From == nil {
		return fmt.Sprintf("change column %s to %s", c.Path, FormatType(c.To))
	}
	return fmt.Sprintf("change column %s from %s to %s", c.Path, FormatType(c.From), FormatType(c.To))
}

func (c SetNullable) String() string {
	if c.Nullable {
		return fmt.Sprintf("make column %s optional", c.Path)
	}
	return fmt.Sprintf("make column %s required", c.Path)
}

func (c SetDoc) String() string {
	if c.Doc == "" {
		return fmt.Sprintf("remove the doc of column %s", c.Path)
	}
	return fmt.Sprintf("set the doc of column %s to %q", c.Path, c.Doc)
}

func (c SetIdentifierFields) String() string {
	if len(c.Columns) == 0 {
		return "clear the identifier fields"
	}
	return "identify rows by " + joinAs(c.Columns, Path.String)
}

func (c AddPartitionField) String() string { return "add partition field " + c.PartitionField.String() }

func (c RemovePartitionField) String() string { return "remove partition field " + c.Name }

func (c SetSortOrder) String() string {
	if len(c.Fields) == 0 {
		return "clear the sort order"
	}
	return "sort by " + joinAs(c.Fields, SortField.String)
}

func (c SetProperty) String() string {
	if properties.IsCredential(c.Key) {
		return fmt.Sprintf("set property %s to ****", c.Key)
	}
	return fmt.Sprintf("set property %s to %s", c.Key, strconv.Quote(c.Value))
}

func (c RemoveProperty) String() string { return "remove property " + c.Key }

func joinAs[T any](items []T, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, ", ")
}

// Obstacle says why a change cannot be applied, as far as the change itself shows. It is empty if none is known.
func Obstacle(c Change) string {
	switch c := c.(type) {
	case Blocked:
		return c.Reason
	case DropColumn:
		if len(c.UsedBy) > 0 {
			return "it is used by " + strings.Join(c.UsedBy, " and ") + "; change that first"
		}
	case ChangeType:
		if c.From != nil && !Promotes(c.From, c.To) {
			return "Iceberg only widens int to long, float to double, and a decimal's precision; " +
				"to rewrite its values as the new type, use convert_column, or convert in the contract"
		}
	}
	return ""
}

// Reverse returns the change that undoes c, whose found fields must be filled in. The error says why there is none.
// A [CreateTable] has none here, because dropping a table is no change of shape.
func Reverse(c Change) (Change, error) {
	switch c := c.(type) {
	case Blocked:
		return Reverse(c.Change)
	case AddColumn:
		return DropColumn{Path: c.Path}, nil
	case DropColumn:
		return RestoreColumn{Path: c.Path, Field: c.Field, Position: c.Position}, nil
	case RestoreColumn:
		return DropColumn{Path: c.Path}, nil
	case RenameColumn:
		return RenameColumn{Path: c.Path.Sibling(c.NewName), NewName: c.Path.Leaf()}, nil
	case ChangeType:
		return nil, errors.New("a type cannot be narrowed again once files hold the new one")
	case ConvertColumn:
		return ConvertColumn{Path: c.Path, From: c.To, To: c.From, Conversion: Conversion{Format: c.Format}}, nil
	case MoveColumn:
		return MoveColumn{Path: c.Path, After: c.OldAfter, OldAfter: c.After}, nil
	case SetDefault:
		return SetDefault{Path: c.Path, Value: c.Old, Old: c.Value}, nil
	case UpgradeFormat:
		return nil, errors.New("there is no way back to an earlier format")
	case SetNullable:
		return SetNullable{Path: c.Path, Nullable: !c.Nullable}, nil
	case SetDoc:
		return SetDoc{Path: c.Path, Doc: c.Old, Old: c.Doc}, nil
	case SetIdentifierFields:
		return SetIdentifierFields{Columns: c.Old, Old: c.Columns}, nil
	case AddPartitionField:
		return RemovePartitionField(c), nil
	case RemovePartitionField:
		if c.Transform == nil {
			return nil, errors.New("its source and transform are not known")
		}
		return AddPartitionField(c), nil
	case SetSortOrder:
		return SetSortOrder{Fields: c.Old, Old: c.Fields}, nil
	case SetProperty:
		if c.Old == nil {
			return RemoveProperty{Key: c.Key, Old: &c.Value}, nil
		}
		return putBack(SetProperty{Key: c.Key, Value: *c.Old, Old: &c.Value})
	case RemoveProperty:
		if c.Old == nil {
			return nil, errors.New("its earlier value is not known")
		}
		return putBack(SetProperty{Key: c.Key, Value: *c.Old})
	}
	return nil, errors.New("no change of shape undoes it")
}

func putBack(c SetProperty) (Change, error) {
	if properties.IsCredential(c.Key) {
		return nil, errors.New("its earlier value is a credential, which does not belong in a migration")
	}
	return c, nil
}

// A RefusedError says that a change cannot be applied, and why.
type RefusedError struct {
	Change Change
	Reason string
}

func (e *RefusedError) Error() string { return fmt.Sprintf("cannot %s: %s", e.Change, e.Reason) }
