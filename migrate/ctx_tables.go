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

func (s *session) createTable(c call) (starlark.Value, error) {
	var (
		name, location string
		columns        []column
		partitions     []partitionField
		order          []sortField
		properties     map[string]string
		identifiers    []columnName
	)
	if err := c.unpack("identifier", &name, "schema", as(&columns, toColumns), "partition_spec??", as(&partitions, toPartitionFields),
		"sort_order??", as(&order, toSortFields), "properties??", as(&properties, toProperties), "location??", &location,
		"identifier_fields??", as(&identifiers, listOf(toColumnName))); err != nil {
		return nil, err
	}
	t, err := s.lookup(name)
	if err != nil {
		return nil, err
	}
	if t.txn != nil && !t.exists() { // dropped a moment ago: this is another table
		t = &stagedTable{session: s, name: t.name}
		s.tables = append(s.tables, t)
	}
	if proceed, err := t.edit(); !proceed {
		return t.view(), err
	}
	if t.exists() {
		t.record.Adopted = t.found.Schema != nil
		t.skip("create table", "it exists, and is adopted as it is")
		return t.view(), nil
	}

	format, err := strconv.Atoi(cmp.Or(properties[table.PropertyFormatVersion], "2"))
	if err != nil || format < 1 || format > 3 {
		return nil, fmt.Errorf("table %s: format-version is 1, 2 or 3", t.name)
	}
	if len(columns) == 0 {
		return nil, fmt.Errorf("table %s: it needs a column", t.name)
	}
	// Parsing gives the fields the distinct ids that a schema must have.
	numbered, err := change.ParseType(change.FormatType(&iceberg.StructType{FieldList: fieldsOf(columns)}))
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.name, err)
	}
	// The columns alone give the shape against which the other arguments' names are resolved.
	create := change.CreateTable{Schema: iceberg.NewSchema(0, numbered.(*iceberg.StructType).FieldList...)}
	bare, _, err := change.Shape{FormatVersion: format}.Apply(create)
	if err == nil {
		bare, _, err = bare.Apply(change.SetIdentifierFields{Columns: pathsIn(bare, identifiers)})
	}
	if err == nil {
		create.Schema, create.SortOrder, create.Properties = bare.Schema, sortFieldsIn(bare, order), properties
		for _, field := range partitions {
			create.Partitioning = append(create.Partitioning, field.in(bare))
		}
		t.shape, t.location = change.Shape{FormatVersion: format}, location
		_, err = t.apply(create)
	}
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.name, err)
	}
	for key := range t.shape.Properties {
		t.record.noteProperty(key, digest(t.shape.Properties, key))
	}
	return t.view(), nil
}

func (s *session) dropTable(c call) (starlark.Value, error) {
	var name string
	if err := c.unpack("identifier", &name); err != nil {
		return nil, err
	}
	t, err := s.lookup(name)
	if err != nil {
		return nil, err
	}
	if proceed, err := t.edit(); !proceed {
		return starlark.None, err
	}
	const description = "drop table"
	switch {
	case !t.exists():
		t.skip(description, "it does not exist")
	case t.undone().Adopted:
		t.skip(description, onlyAdopted)
	case s.grouped:
		return nil, errOwnCommit
	case t.collection != nil:
		return nil, fmt.Errorf("table %s holds a collection and all its versions, which a migration cannot drop", t.name)
	default:
		rows, err := t.rowCount()
		if err != nil {
			return nil, err
		}
		if rows == 0 {
			t.did(description, change.Destructive)
		} else {
			t.did(description, change.Irreversible)
			s.losses = append(s.losses, fmt.Sprintf("table %s is dropped with the %d rows in it", t.name, rows))
		}
		if t.shape = (change.Shape{}); t.txn != nil {
			t.txn.Drop()
		}
	}
	return starlark.None, nil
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
		if slices.Contains(t.undone().AdoptedPartitions, name) {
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
		if slices.Contains(t.undone().AbsentPartitions, field.Name) {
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
	var properties map[string]string
	if err := c.unpack("properties", as(&properties, toProperties)); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		if err := t.setProperty(key, properties[key]); err != nil {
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

// times parses a number, and gives it in a smaller unit.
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
	return t.setProperty(table.WriteTargetFileSizeBytesKey, bytes)
}

func (t *stagedTable) setRetention(c call) error {
	var snapshots, millis string
	if err := c.unpack("min_snapshots??", as(&snapshots, times(1)), "max_age_hours??", as(&millis, times(3_600_000))); err != nil {
		return err
	}
	for _, pair := range [][2]string{{"history.expire.min-snapshots-to-keep", snapshots}, {"history.expire.max-snapshot-age-ms", millis}} {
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
