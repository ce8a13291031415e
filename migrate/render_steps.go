package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/star"
)

// renderStep writes a change as a ctx call that does nothing if the table already has the change.
func renderStep(c change.Change) (renderedStep, error) {
	const ifNeeded = "if_needed = True"
	var call string
	switch c := c.(type) {
	case change.Blocked:
		return renderStep(c.Change)
	case change.CreateTable:
		call = renderCreate(c)
	case change.AddColumn:
		call = tableCall("enforce_column", append([]string{renderPath(c.Path), star.Type(c.Type)}, star.Doc(c.Doc)...)...)
	case change.ChangeType:
		call = tableCall("enforce_column", renderPath(c.Path), star.Type(c.To))
	case change.DropColumn:
		call = tableCall("delete_column", renderPath(c.Path), ifNeeded)
	case change.RestoreColumn:
		call = tableCall("restore_column", renderPath(c.Path))
	case change.RenameColumn:
		call = tableCall("enforce_rename", renderPath(c.Path), renderPath(c.Path.Sibling(c.NewName)))
	case change.SetNullable:
		call = tableCall("set_nullable", renderPath(c.Path), star.Bool(c.Nullable))
	case change.SetDoc:
		call = tableCall("set_column_doc", renderPath(c.Path), star.Quote(c.Doc))
	case change.SetDefault:
		call = tableCall("set_default", renderPath(c.Path), renderOptional(c.Value))
	case change.MoveColumn:
		if call = tableCall("move_column", renderPath(c.Path), "first = True"); c.After != "" {
			call = tableCall("move_column", renderPath(c.Path), "after = "+star.Quote(c.After))
		}
	case change.ConvertColumn:
		args := []string{renderPath(c.Path), star.Type(c.To)}
		if c.Format != "" {
			args = append(args, "format = "+star.Quote(c.Format))
		}
		if c.NullOnError {
			args = append(args, `on_error = "null"`)
		}
		call = tableCall("convert_column", args...)
	case change.UpgradeFormat:
		call = tableCall("upgrade_format", strconv.Itoa(c.Version))
	case namespaceProperty:
		var entries []string
		for _, namespace := range slices.Sorted(maps.Keys(c.values)) {
			entries = append(entries, star.Quote(namespace)+": "+renderOptional(c.values[namespace]))
		}
		call = tableCall("set_table_properties", star.Dict(star.Quote(c.Key)+": "+star.Dict(entries...)))
	case change.SetIdentifierFields:
		call = tableCall("set_identifier_fields", star.ListOf(c.Columns, renderPath))
	case change.AddPartitionField:
		call = tableCall("update_partition_spec", "add_fields = "+star.List(renderPartitionField(c.PartitionField)), ifNeeded)
	case change.RemovePartitionField:
		call = tableCall("update_partition_spec", "remove_fields = "+star.List(star.Quote(c.Name)), ifNeeded)
	case change.SetSortOrder:
		call = tableCall("replace_sort_order", "sort_fields = "+star.ListOf(c.Fields, renderSortField))
	case change.SetProperty:
		call = tableCall("set_table_properties", renderProperties(map[string]string{c.Key: c.Value}))
	case change.RemoveProperty:
		call = tableCall("unset_table_properties", star.List(star.Quote(c.Key)))
	default:
		return renderedStep{}, fmt.Errorf("no ctx call makes a change of type %T", c)
	}
	return renderedStep{call: call}, nil
}

func tableCall(method string, args ...string) string {
	return star.Call("ctx."+method, append([]string{"target_table"}, args...)...)
}

func renderOptional(text *string) string {
	if text == nil {
		return "None"
	}
	return star.Quote(*text)
}

func renderCreate(c change.CreateTable, more ...string) string {
	args := []string{star.ListOf(c.Schema.Fields(), star.Column)}
	if len(c.Schema.IdentifierFieldIDs) > 0 {
		args = append(args, "identifier_fields = "+star.ListOf(c.Schema.IdentifierFieldIDs, func(id int) string {
			name, _ := c.Schema.FindColumnName(id)
			return star.Quote(name)
		}))
	}
	if len(c.Partitioning) > 0 {
		args = append(args, "partition_spec = "+star.ListOf(c.Partitioning, renderPartitionField))
	}
	if len(c.SortOrder) > 0 {
		args = append(args, "sort_order = "+star.ListOf(c.SortOrder, renderSortField))
	}
	if len(c.Properties) > 0 {
		args = append(args, "properties = "+renderProperties(c.Properties))
	}
	return tableCall("create_table_if_not_exists", append(args, more...)...)
}

func renderPath(path change.Path) string {
	if slices.ContainsFunc(path, func(name string) bool { return strings.Contains(name, ".") }) {
		return star.ListOf(path, star.Quote)
	}
	return star.Quote(path.String())
}

func renderPartitionField(f change.PartitionField) string {
	transform, name := "identity", "None"
	if f.Transform != nil {
		transform = f.Transform.String()
	}
	if f.Name != "" {
		name = star.Quote(f.Name)
	}
	return star.Tuple(renderPath(f.Source), star.Quote(transform), name)
}

func renderSortField(f change.SortField) string {
	f = f.Complete()
	usual := change.SortField{Direction: f.Direction}.Complete()
	args := []string{renderPath(f.Source), star.Quote(string(f.Direction))}
	if !f.Transform.Equals(usual.Transform) {
		args = append(args, "transform = "+star.Quote(f.Transform.String()))
	}
	if f.NullOrder != usual.NullOrder {
		args = append(args, "null_order = "+star.Quote(string(f.NullOrder)))
	}
	if len(args) == 2 {
		return star.Tuple(args...)
	}
	return star.Call("sort_field", args...)
}

func renderProperties(properties map[string]string) string {
	var entries []string
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		entries = append(entries, star.Quote(key)+": "+star.Quote(properties[key]))
	}
	return star.Dict(entries...)
}
