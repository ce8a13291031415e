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

// undoRecord describes each table before and after a migration. A downgrade uses the state before, and the drift
// check uses the state after.
type undoRecord struct {
	Tables map[string]*tableRecord `json:"tables,omitempty"`
	// Accepted holds the table states that an accept-drift row accepted. Its Tables repeat those of the previous row.
	Accepted map[string]*tableRecord `json:"accepted,omitempty"`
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
	// Unchanged lists the [subject] of each step that had nothing to change.
	Unchanged []string `json:"unchanged,omitempty"`
	// Earlier holds the values that the migration replaced, by [subject].
	Earlier     map[string]earlierValue `json:"earlier,omitempty"`
	RenamedFrom string                  `json:"renamed_from,omitempty"`
	DroppedAt   string                  `json:"dropped_at,omitempty"` // the last metadata file of a table that it dropped

	Left       *shapeIDs         `json:"left,omitempty"`       // nil if the table is gone
	Properties map[string]string `json:"properties,omitempty"` // the [digest] of each that it set, and "" if removed
	Values     map[string]string `json:"values,omitempty"`     // their [propertyText]
	// Drift lists the outside changes that still remained after this migration.
	Drift []Difference `json:"drift,omitempty"`
}

type droppedColumn struct {
	Path       change.Path         `json:"path"`
	Field      iceberg.NestedField `json:"field"`
	Position   int                 `json:"position"`
	Snapshot   int64               `json:"snapshot,omitempty"`    // the last that could hold values
	Rows       int64               `json:"rows,omitempty"`        // in its data files
	ReplacedBy int                 `json:"replaced_by,omitempty"` // the field id of what it was converted to
	// Properties holds the table properties that referred to the column or one of its members.
	Properties map[string]string `json:"properties,omitempty"`
}

type shapeIDs struct {
	Schema int `json:"schema"`
	Spec   int `json:"spec"`
	Order  int `json:"order"`
	// Firn 0.1.0 wrote none of these.
	Format   int    `json:"format,omitempty"`
	UUID     string `json:"uuid,omitempty"`
	Snapshot int64  `json:"snapshot,omitempty"`
	Version  string `json:"version,omitempty"` // of a collection that was given no new one
}

func idsOf(meta table.Metadata) *shapeIDs {
	return &shapeIDs{
		Schema: meta.CurrentSchema().ID, Spec: meta.DefaultPartitionSpec(), Order: meta.DefaultSortOrder(),
		Format: meta.Version(), UUID: meta.TableUUID().String(), Snapshot: meta.Ref().SnapshotID,
	}
}

// undo returns the row's record, which is empty if it has none that can be read.
func (r row) undo() *undoRecord {
	record := new(undoRecord)
	if json.Unmarshal([]byte(r.Undo), record) != nil {
		return new(undoRecord)
	}
	for _, records := range []map[string]*tableRecord{record.Tables, record.Accepted} {
		maps.DeleteFunc(records, func(_ string, t *tableRecord) bool { return t == nil })
	}
	return record
}

func (u *undoRecord) String() string {
	text, _ := json.Marshal(u) // holds nothing that cannot be marshalled
	return string(text)
}

func (u *undoRecord) put(name string, record *tableRecord) { u.Tables = with(u.Tables, name, record) }

func (u *undoRecord) tablesExcept(names []string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(u.Tables)), func(name string) bool { return slices.Contains(names, name) })
}

// merge adds the state that a later commit of the same migration left.
func (u *undoRecord) merge(later *undoRecord) {
	for name, next := range later.Tables {
		if record, ok := u.Tables[name]; ok {
			record.merge(next)
		} else {
			u.put(name, next)
		}
	}
}

func (t *tableRecord) merge(next *tableRecord) {
	t.Left, t.Drift, t.Dropped = next.Left, next.Drift, append(t.Dropped, next.Dropped...)
	t.Collection = t.Collection || next.Collection
	for key, value := range next.Properties {
		t.Properties, t.Values = with(t.Properties, key, value), with(t.Values, key, next.Values[key])
	}
}

// noteProperty records the value in props as the property's expected value.
func (t *tableRecord) noteProperty(props map[string]string, key string) {
	t.Properties, t.Values = with(t.Properties, key, digest(props, key)), with(t.Values, key, propertyText(props, key))
}

// propertyText returns the value that the record expects. For a property that Firn 0.1.0 set, only the digest is
// known.
func (t *tableRecord) propertyText(key string) string {
	if t.Values[key] == "" && t.Properties[key] != "" {
		return digestPrefix + t.Properties[key]
	}
	return t.Values[key]
}

// noteMoved records the properties that were renamed or removed along with a column.
func (t *tableRecord) noteMoved(before, after map[string]string) {
	for _, props := range []map[string]string{before, after} {
		for key := range props {
			if _, ok := properties.ColumnOf(key); ok && before[key] != after[key] {
				t.noteProperty(after, key)
			}
		}
	}
}

// digest returns a short hash of a property's value, which may be a secret. It is empty if the property is not set.
func digest(props map[string]string, key string) string {
	value, ok := props[key]
	if !ok {
		return ""
	}
	return digestOf(value)[:8]
}

func digestOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// subject names the thing that a change affects, such as "doc of amount". A change and its reverse have the same
// subject. It is empty for changes that [tableRecord] tracks in other fields.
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
	case change.SetDefault:
		return "default of " + c.Path.String()
	case change.MoveColumn:
		return "place of " + c.Path.String()
	case change.ConvertColumn:
		return "type of " + c.Path.String()
	case namespaceProperty:
		return "property " + c.Key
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
