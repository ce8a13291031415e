package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
)

// step is a ctx method that works on an existing table. The table has already been removed from its arguments.
type step func(*stagedTable, call) error

func steps() map[string]step {
	return map[string]step{
		"add_column":                 (*stagedTable).addColumn,
		"enforce_column":             (*stagedTable).enforceColumn,
		"enforce_rename":             (*stagedTable).enforceRename,
		"delete_column":              (*stagedTable).deleteColumn,
		"restore_column":             (*stagedTable).restoreColumn,
		"set_nullable":               (*stagedTable).setNullable,
		"set_column_doc":             (*stagedTable).setColumnDoc,
		"set_identifier_fields":      (*stagedTable).setIdentifierFields,
		"move_column":                (*stagedTable).moveColumn,
		"set_default":                (*stagedTable).setDefault,
		"convert_column":             (*stagedTable).convertColumn,
		"upgrade_format":             (*stagedTable).upgradeFormat,
		"fill_column":                (*stagedTable).fillColumn,
		"update_partition_spec":      (*stagedTable).updatePartitionSpec,
		"replace_sort_order":         (*stagedTable).replaceSortOrder,
		"set_clustering_keys":        (*stagedTable).setClusteringKeys,
		"set_table_properties":       (*stagedTable).setProperties,
		"unset_table_properties":     (*stagedTable).unsetProperties,
		"set_compaction_target_size": (*stagedTable).setTargetSize,
		"set_snapshot_retention":     (*stagedTable).setRetention,
	}
}

// value returns the ctx that a migration's functions are given.
func (s *session) value() starlark.Value {
	loadTable := s.method("load_table", s.loadTable)
	members := starlark.StringDict{
		"namespace":   starlark.String(s.namespace),
		"version":     starlark.String(s.file.Version),
		"description": starlark.String(s.file.Description),
		"qualified": builtin("qualified", func(c call) (starlark.Value, error) {
			var name string
			err := c.unpack("table_name", &name)
			return starlark.String(qualified(s.namespace, name)), err
		}),
		"load_table":                 loadTable,
		"get_helper":                 s.method("get_helper", s.helper),
		"create_table_if_not_exists": s.onTable("create_table_if_not_exists", s.createTable),
		"drop_table_if_exists":       s.onTable("drop_table_if_exists", s.dropTable),
		"rename_table":               s.onTable("rename_table", s.renameTable),
		"catalog": object("catalog", starlark.StringDict{
			"type":         starlark.String(s.cat.CatalogType()),
			"load_table":   loadTable,
			"table_exists": s.method("table_exists", s.tableExists),
			"list_tables":  s.method("list_tables", s.tablesIn),
		}),
	}
	for name, step := range steps() {
		members[name] = s.onTable(name, func(table string, c call) (starlark.Value, error) { return s.take(step, table, c) })
	}
	return object("ctx", members)
}

func object(name string, members starlark.StringDict) *starlarkstruct.Module {
	return &starlarkstruct.Module{Name: name, Members: members}
}

func (s *session) method(name string, f func(call) (starlark.Value, error)) starlark.Value {
	return builtin(name, func(c call) (starlark.Value, error) {
		if err := s.budget.spend(); err != nil {
			return nil, err
		}
		return f(c)
	})
}

// onTable makes a method that changes the table which is its first argument.
func (s *session) onTable(name string, f func(table string, c call) (starlark.Value, error)) starlark.Value {
	if s.stamping {
		f = s.noteNames
	}
	return s.method(name, func(c call) (starlark.Value, error) {
		table, rest, err := c.takeTable()
		if err != nil {
			return nil, err
		}
		return f(table, rest)
	})
}

// takeTable splits off the first parameter, which iceberg-ops calls identifier.
func (c call) takeTable() (name string, rest call, err error) {
	first := call{name: c.name}
	if len(c.args) > 0 {
		first.args, c.args = c.args[:1], c.args[1:]
	} else if at := slices.IndexFunc(c.kwargs, func(pair starlark.Tuple) bool { return pair[0] == starlark.String("identifier") }); at >= 0 {
		first.kwargs, c.kwargs = c.kwargs[at:at+1], slices.Concat(c.kwargs[:at], c.kwargs[at+1:])
	}
	err = first.unpack("identifier", &name)
	return name, c, err
}

func (s *session) take(step step, table string, c call) (starlark.Value, error) {
	t, err := s.existing(table)
	if err != nil {
		return nil, err
	}
	proceed, err := t.edit()
	if proceed {
		err = step(t, c)
	}
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.name, err)
	}
	return starlark.None, nil
}

// namedBy returns the table named by a call's only argument.
func (s *session) namedBy(c call) (*stagedTable, error) {
	var name string
	if err := c.unpack("identifier", &name); err != nil {
		return nil, err
	}
	return s.existing(name)
}

func (s *session) loadTable(c call) (starlark.Value, error) {
	t, err := s.namedBy(c)
	if err != nil {
		return nil, err
	}
	return t.view(), nil
}

func (s *session) tableExists(c call) (starlark.Value, error) {
	var name string
	if err := c.unpack("identifier", &name); err != nil {
		return nil, err
	}
	t, err := s.lookup(name)
	return starlark.Bool(err == nil && t.exists()), err
}

func (s *session) tablesIn(c call) (starlark.Value, error) {
	namespace := s.namespace
	if err := c.unpack("namespace?", &namespace); err != nil {
		return nil, err
	}
	names, err := s.listTables(namespace)
	return listValue(names, func(name string) starlark.Value { return starlark.String(namespace + "." + name) }), err
}

func (s *session) helper(c call) (starlark.Value, error) {
	t, err := s.namedBy(c)
	if err != nil {
		return nil, err
	}
	members := starlark.StringDict{
		"table":              t.view(),
		"get_iceberg_schema": t.getter("get_iceberg_schema", t.columnsValue),
		"get_arrow_schema":   t.getter("get_arrow_schema", t.columnsValue),
	}
	for _, method := range []string{"enforce_column", "enforce_rename"} {
		members[method] = s.method(method, func(c call) (starlark.Value, error) {
			if s.stamping {
				return s.noteNames(t.name, c)
			}
			return s.take(steps()[method], t.name, c)
		})
	}
	return object("helper", members), nil
}

// tableView is a read-only view of a table. It reflects steps that are staged after it was created.
type tableView struct {
	*starlarkstruct.Module
	table *stagedTable
}

func (t *stagedTable) view() starlark.Value {
	properties := starlark.NewDict(len(t.shape.Properties))
	for _, key := range slices.Sorted(maps.Keys(t.shape.Properties)) {
		_ = properties.SetKey(starlark.String(key), starlark.String(t.shape.Properties[key])) // strings hash
	}
	properties.Freeze()
	return tableView{object("table", starlark.StringDict{
		"format_version": starlark.MakeInt(t.shape.FormatVersion),
		"properties":     properties,
		"name":           t.getter("name", func() (starlark.Value, error) { return starlark.String(t.name), nil }),
		"location": t.getter("location", func() (starlark.Value, error) {
			if t.txn == nil {
				return starlark.String(t.location), nil
			}
			return starlark.String(t.txn.Metadata().Location()), nil
		}),
		"schema":           t.getter("schema", t.columnsValue),
		"spec":             t.getter("spec", t.specValue),
		"sort_order":       t.getter("sort_order", t.orderValue),
		"current_snapshot": t.getter("current_snapshot", t.snapshotValue),
		"row_count": t.getter("row_count", func() (starlark.Value, error) {
			rows, err := t.rowCount()
			return starlark.MakeInt64(rows), err
		}),
	}), t}
}

func (t *stagedTable) getter(name string, get func() (starlark.Value, error)) starlark.Value {
	return t.method(name, func(c call) (starlark.Value, error) {
		if !t.exists() {
			return nil, fmt.Errorf("table %s has been dropped", t.name)
		}
		if err := c.unpack(); err != nil {
			return nil, err
		}
		return get()
	})
}

func listValue[T any](items []T, convert func(T) starlark.Value) starlark.Value {
	values := make([]starlark.Value, len(items))
	for i, item := range items {
		values[i] = convert(item)
	}
	return starlark.NewList(values)
}

func (t *stagedTable) columnsValue() (starlark.Value, error) {
	hidden := t.hidden()
	fields := slices.DeleteFunc(t.shape.Schema.Fields(), func(f iceberg.NestedField) bool { return slices.Contains(hidden, f.ID) })
	return listValue(fields, func(f iceberg.NestedField) starlark.Value {
		return starlarkstruct.FromStringDict(starlark.String("column"), starlark.StringDict{
			"name": starlark.String(f.Name), "type": starlark.String(change.FormatType(f.Type)),
			"required": starlark.Bool(f.Required), "doc": starlark.String(f.Doc), "field_id": starlark.MakeInt(f.ID),
		})
	}), nil
}

func (t *stagedTable) specValue() (starlark.Value, error) {
	var fields []starlark.Value
	for _, f := range t.shape.Spec.Fields() {
		source, _ := t.shape.Schema.FindColumnName(f.SourceID())
		fields = append(fields, starlark.Tuple{starlark.String(source), starlark.String(f.Transform.String()), starlark.String(f.Name)})
	}
	return starlark.NewList(fields), nil
}

func (t *stagedTable) orderValue() (starlark.Value, error) {
	var fields []starlark.Value
	for _, f := range lake.SortFields(t.shape.SortOrder) {
		source, _ := t.shape.Schema.FindColumnName(f.SourceID())
		fields = append(fields, starlark.Tuple{starlark.String(source), starlark.String(strings.ToLower(string(f.Direction)))})
	}
	return starlark.NewList(fields), nil
}

func (t *stagedTable) snapshotValue() (starlark.Value, error) {
	snapshot := t.snapshot()
	if snapshot == nil {
		return starlark.None, nil
	}
	summary := starlark.NewDict(0)
	if snapshot.Summary != nil {
		for _, key := range slices.Sorted(maps.Keys(snapshot.Summary.Properties)) {
			_ = summary.SetKey(starlark.String(key), starlark.String(snapshot.Summary.Properties[key])) // strings hash
		}
	}
	return object("snapshot", starlark.StringDict{"snapshot_id": starlark.MakeInt64(snapshot.SnapshotID), "summary": summary}), nil
}
