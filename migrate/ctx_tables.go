package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"go.starlark.net/starlark"

	"github.com/firn/firn/change"
)

const onlyAdopted = "it was there before the upgrade"

const (
	formatVersionKey  = table.PropertyFormatVersion
	targetSizeKey     = table.WriteTargetFileSizeBytesKey
	minSnapshotsKey   = "history.expire.min-snapshots-to-keep"
	maxSnapshotAgeKey = "history.expire.max-snapshot-age-ms"
)

// tableDefinition holds the arguments of create_table_if_not_exists.
type tableDefinition struct {
	columns     []column
	partitions  []partitionField
	order       []sortField
	properties  propertyValues
	identifiers []columnName
}

// creation returns the change that makes the table, and the shape to apply it to.
func (d tableDefinition) creation() (create change.CreateTable, empty change.Shape, err error) {
	create.Properties = map[string]string{}
	for key, value := range d.properties.values {
		if value != nil {
			create.Properties[key] = *value
		}
	}
	empty.FormatVersion, err = strconv.Atoi(cmp.Or(create.Properties[formatVersionKey], "2"))
	if err != nil || empty.FormatVersion < 1 || empty.FormatVersion > 3 {
		return create, empty, errors.New("format-version is 1, 2 or 3")
	}
	if len(d.columns) == 0 {
		return create, empty, errors.New("it needs a column")
	}
	// Parsing gives the fields the distinct ids that a schema must have.
	numbered, err := change.ParseType(change.FormatType(&iceberg.StructType{FieldList: fieldsOf(d.columns)}))
	if err != nil {
		return create, empty, err
	}
	// The columns alone give the shape against which the other arguments' names are resolved.
	bare, _, err := empty.Apply(change.CreateTable{Schema: iceberg.NewSchema(0, numbered.(*iceberg.StructType).FieldList...)})
	if err == nil {
		bare, _, err = bare.Apply(change.SetIdentifierFields{Columns: pathsIn(bare, d.identifiers)})
	}
	if err != nil {
		return create, empty, err
	}
	create.Schema, create.SortOrder = bare.Schema, sortFieldsIn(bare, d.order)
	for _, field := range d.partitions {
		create.Partitioning = append(create.Partitioning, field.in(bare))
	}
	return create, empty, nil
}

func (s *session) createTable(name string, c call) (starlark.Value, error) {
	var d tableDefinition
	var location string
	var verify bool
	if err := c.unpack("schema", as(&d.columns, toColumns), "partition_spec??", as(&d.partitions, toPartitionFields),
		"sort_order??", as(&d.order, toSortFields), "properties??", as(&d.properties, s.toProperties), "location??", &location,
		"identifier_fields??", as(&d.identifiers, listOf(toColumnName)), "verify?", &verify); err != nil {
		return nil, err
	}
	t, err := s.lookup(name)
	if err != nil {
		return nil, err
	}
	if t.vacated {
		return nil, fmt.Errorf("this migration has renamed table %s; create another of that name in the next one", t.name)
	}
	if t.txn != nil && !t.exists() { // dropped a moment ago: this is another table
		t = &stagedTable{session: s, name: t.name}
		s.tables = append(s.tables, t)
	}
	if proceed, err := t.edit(); !proceed {
		return t.view(), err
	}
	if s.upgrade != nil && !t.exists() {
		switch undone := cmp.Or(s.upgrade.Tables[t.name], t.undoing); {
		case undone.DroppedAt != "":
			if restored, err := t.restoreTable(undone.DroppedAt); restored || err != nil {
				return t.view(), err
			}
		case undone.Left == nil && slices.Contains(undone.Unchanged, tableAbsence):
			t.skip("create table", goneBefore)
			t.committed = true // so its other steps are skipped too
			return t.view(), nil
		}
	}
	create, empty, err := d.creation()
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.name, err)
	}
	if t.exists() {
		described, _, err := empty.Apply(create)
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", t.name, err)
		}
		return t.view(), t.adopt(create, described, verify)
	}
	t.shape, t.location = empty, location
	if _, err = t.apply(create); err != nil {
		return nil, fmt.Errorf("table %s: %w", t.name, err)
	}
	for key := range t.shape.Properties {
		t.record.noteProperty(t.shape.Properties, key)
	}
	return t.view(), nil
}

func (t *stagedTable) updatePartitionSpec(c call) error {
	var add []partitionField
	var remove []string
	var ifNeeded bool
	if err := c.unpack("add_fields??", as(&add, toPartitionFields), "remove_fields??", as(&remove, listOf(toText)), "if_needed?", &ifNeeded); err != nil {
		return err
	}
	for _, name := range remove {
		removal := change.RemovePartitionField{PartitionField: change.PartitionField{Name: name}}
		if slices.ContainsFunc(add, func(f partitionField) bool { return f.Name == name }) {
			return fmt.Errorf("partition field %s is both added and removed; give the new field another name", name)
		}
		if slices.Contains(t.undoing.AdoptedPartitions, name) {
			t.skip(removal, onlyAdopted)
			continue
		}
		switch applied, err := t.apply(removal); {
		case err != nil:
			return err
		case applied == nil && !ifNeeded:
			return fmt.Errorf("there is no partition field %s; pass if_needed = True if it may be gone", name)
		case applied == nil:
			t.record.AbsentPartitions = append(t.record.AbsentPartitions, name)
		}
	}
	for _, field := range add {
		addition := change.AddPartitionField{PartitionField: field.in(t.shape)}
		if slices.Contains(t.undoing.AbsentPartitions, field.Name) {
			t.skip(addition, goneBefore)
			continue
		}
		switch applied, err := t.apply(addition); {
		case err != nil:
			return err
		case applied == nil && !ifNeeded:
			return fmt.Errorf("the table already has partition field %s; pass if_needed = True if it may be there", addition.PartitionField)
		case applied == nil:
			t.adoptPartition(addition.PartitionField)
		}
	}
	return nil
}

func (t *stagedTable) adoptPartition(field change.PartitionField) {
	source, _ := t.shape.Find(field.Source)
	for _, had := range t.found.Spec.Fields() {
		if had.SourceID() == source.ID && had.Transform.Equals(field.Transform) {
			t.record.AdoptedPartitions = append(t.record.AdoptedPartitions, had.Name)
		}
	}
}

func (t *stagedTable) replaceSortOrder(c call) error {
	var fields []sortField
	if err := c.unpack("sort_fields??", as(&fields, toSortFields)); err != nil {
		return err
	}
	return t.applyAll(change.SetSortOrder{Fields: sortFieldsIn(t.shape, fields)})
}

func (t *stagedTable) setClusteringKeys(c call) error {
	var names []columnName
	var direction table.SortDirection
	if err := c.unpack("columns", as(&names, listOf(toColumnName)), "direction?", as(&direction, textOf(change.ParseDirection))); err != nil {
		return err
	}
	if len(names) == 0 {
		return errors.New("set_clustering_keys needs a column; to clear the order, call replace_sort_order with []")
	}
	var order change.SetSortOrder
	for _, path := range pathsIn(t.shape, names) {
		order.Fields = append(order.Fields, change.SortField{Source: path, Direction: direction})
	}
	return t.applyAll(order)
}

func (t *stagedTable) setProperties(c call) error {
	var properties propertyValues
	if err := c.unpack("properties", as(&properties, t.toProperties)); err != nil {
		return err
	}
	for _, key := range properties.elsewhere {
		t.record.Unchanged = append(t.record.Unchanged, subject(change.SetProperty{Key: key}, t.direction))
		t.skip("set property "+key, "it has no value for "+t.namespace)
	}
	for _, key := range slices.Sorted(maps.Keys(properties.values)) {
		var c change.Change = change.RemoveProperty{Key: key}
		if value := properties.values[key]; value != nil {
			c = change.SetProperty{Key: key, Value: *value}
		}
		if err := t.applyAll(c); err != nil {
			return err
		}
	}
	return nil
}

func (t *stagedTable) setProperty(key, value string) error {
	return t.applyAll(change.SetProperty{Key: key, Value: value})
}

func (t *stagedTable) unsetProperties(c call) error {
	var keys []string
	if err := c.unpack("keys", as(&keys, listOf(toText))); err != nil {
		return err
	}
	for _, key := range keys {
		if err := t.applyAll(change.RemoveProperty{Key: key}); err != nil {
			return err
		}
	}
	return nil
}

// times parses a number and multiplies it, to convert it to a smaller unit.
func times(factor float64) func(starlark.Value) (string, error) {
	return func(v starlark.Value) (string, error) {
		number, ok := starlark.AsFloat(v)
		if scaled := math.Round(number * factor); ok && scaled >= 0 && scaled < math.MaxInt64 {
			return strconv.FormatInt(int64(scaled), 10), nil
		}
		return "", fmt.Errorf("got %s, want a number that is not negative", v)
	}
}

func (t *stagedTable) setTargetSize(c call) error {
	var bytes string
	if err := c.unpack("target_mb", as(&bytes, times(1<<20))); err != nil {
		return err
	}
	return t.setProperty(targetSizeKey, bytes)
}

func (t *stagedTable) setRetention(c call) error {
	var snapshots, millis string
	if err := c.unpack("min_snapshots??", as(&snapshots, times(1)), "max_age_hours??", as(&millis, times(3_600_000))); err != nil {
		return err
	}
	for _, pair := range [][2]string{{minSnapshotsKey, snapshots}, {maxSnapshotAgeKey, millis}} {
		if pair[1] == "" {
			continue
		}
		if t.txn != nil && strings.Contains(t.txn.Metadata().Location(), "--table-s3") {
			t.warn("S3 Tables expires snapshots by its own maintenance settings, and stops doing so for a table that sets %s", pair[0])
		}
		if err := t.setProperty(pair[0], pair[1]); err != nil {
			return err
		}
	}
	return nil
}
