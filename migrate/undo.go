package migrate

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/properties"
)

// undoRecord is what a migration found in each table that it worked on, and what it left there.
// A downgrade reads the first, and the check for drift the second.
type undoRecord struct {
	Tables map[string]*tableRecord `json:"tables,omitempty"`
}

type tableRecord struct {
	UUID string `json:"uuid,omitempty"` // of the table as it was found
	// Collection is set if the migration made a version of a collection.
	Collection bool `json:"collection,omitempty"`

	Adopted           bool            `json:"adopted,omitempty"`
	AdoptedColumns    []int           `json:"adopted_columns,omitempty"`
	AdoptedPartitions []string        `json:"adopted_partitions,omitempty"`
	AbsentColumns     []change.Path   `json:"absent_columns,omitempty"`
	AbsentPartitions  []string        `json:"absent_partitions,omitempty"`
	Dropped           []droppedColumn `json:"dropped,omitempty"`
	// Unchanged names, as [subject] does, what the migration found to be as it wanted already.
	Unchanged []string `json:"unchanged,omitempty"`

	Left       *shapeIDs         `json:"left,omitempty"`       // nil if the table is gone
	Properties map[string]string `json:"properties,omitempty"` // the [digest] of each that it set, and "" if removed
}

type droppedColumn struct {
	Path     change.Path         `json:"path"`
	Field    iceberg.NestedField `json:"field"`
	Position int                 `json:"position"`
	Snapshot int64               `json:"snapshot,omitempty"` // the last that could hold values
	Rows     int64               `json:"rows,omitempty"`     // in its data files
	// Properties are those of the table that named it or a member of it.
	Properties map[string]string `json:"properties,omitempty"`
}

type shapeIDs struct {
	Schema int `json:"schema"`
	Spec   int `json:"spec"`
	Order  int `json:"order"`
}

func idsOf(meta table.Metadata) *shapeIDs {
	return &shapeIDs{meta.CurrentSchema().ID, meta.DefaultPartitionSpec(), meta.DefaultSortOrder()}
}

// undo returns the row's record, which is empty if it has none that can be read.
func (r row) undo() *undoRecord {
	record := new(undoRecord)
	if json.Unmarshal([]byte(r.Undo), record) != nil {
		return new(undoRecord)
	}
	maps.DeleteFunc(record.Tables, func(_ string, t *tableRecord) bool { return t == nil })
	return record
}

func (u *undoRecord) String() string {
	text, _ := json.Marshal(u) // holds nothing that cannot be marshalled
	return string(text)
}

func (u *undoRecord) put(name string, record *tableRecord) {
	if u.Tables == nil {
		u.Tables = map[string]*tableRecord{}
	}
	u.Tables[name] = record
}

func (u *undoRecord) tablesExcept(names []string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(u.Tables)), func(name string) bool { return slices.Contains(names, name) })
}

// follow notes what a later commit of the same migration left.
func (u *undoRecord) follow(later *undoRecord) {
	for name, next := range later.Tables {
		record, ok := u.Tables[name]
		if !ok {
			u.put(name, next)
			continue
		}
		record.Left, record.Dropped = next.Left, append(record.Dropped, next.Dropped...)
		record.Collection = record.Collection || next.Collection
		for key, value := range next.Properties {
			record.noteProperty(key, value)
		}
	}
}

func (t *tableRecord) noteProperty(key, digest string) {
	if t.Properties == nil {
		t.Properties = map[string]string{}
	}
	t.Properties[key] = digest
}

// noteMoved notes the properties that went with a renamed or dropped column.
func (t *tableRecord) noteMoved(before, after map[string]string) {
	for _, props := range []map[string]string{before, after} {
		for key := range props {
			if _, ok := properties.ColumnOf(key); ok && before[key] != after[key] {
				t.noteProperty(key, digest(after, key))
			}
		}
	}
}

// digest stands for a property's value, which may be a secret. It is empty if there is none.
func digest(props map[string]string, key string) string {
	value, ok := props[key]
	if !ok {
		return ""
	}
	sum := sha256.Sum256([]byte(value))
	return hex.EncodeToString(sum[:4])
}

// subject names what a change is about, alike for the change and its reverse. It is empty for
// changes whose adoption is recorded in other ways.
func subject(c change.Change, direction Direction) string {
	switch c := c.(type) {
	case change.RenameColumn:
		if direction == Upgrade {
			return "name of " + c.Path.Sibling(c.NewName).String()
		}
		return "name of " + c.Path.String()
	case change.SetNullable:
		return "nullability of " + c.Path.String()
	case change.SetDoc:
		return "doc of " + c.Path.String()
	case change.SetProperty:
		return "property " + c.Key
	case change.RemoveProperty:
		return "property " + c.Key
	case change.SetSortOrder:
		return "sort order"
	case change.SetIdentifierFields:
		return "identifier fields"
	}
	return ""
}
