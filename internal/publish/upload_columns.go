package publish

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/collection"
)

// findColumnChanges says, by version number, what each version that the remote lacks did to the columns.
func (r *upload) findColumnChanges(ctx context.Context) (map[string][]string, error) {
	if r.View.Table == nil {
		return nil, nil
	}
	meta, changes := r.View.Table.Metadata(), map[string][]string{}
	line := slices.DeleteFunc(r.ancestors(), func(v collection.Version) bool { return meta.SnapshotByID(v.SnapshotID) == nil })
	schemaID := func(v collection.Version) int { return *cmp.Or(meta.SnapshotByID(v.SnapshotID).SchemaID, new(int)) }
	for i := 1; i < len(line); i++ {
		if schemaID(line[i-1]) == schemaID(line[i]) || !r.force && r.there.Log.Find(line[i].Number) >= 0 {
			continue
		}
		var schemas [2]*iceberg.Schema
		for j, v := range line[i-1 : i+1] {
			view, err := r.Tree.Backend.Open(ctx, r.ID, fmt.Sprint(v.SnapshotID))
			if err != nil {
				return nil, err
			}
			schemas[j] = cmp.Or(view.Schema, iceberg.NewSchema(0))
		}
		changes[line[i].Number] = columnChanges(schemas[0], schemas[1])
	}
	return changes, nil
}

// columnChanges matches columns by field id or else by name, because a column that changes its type may get a new id.
func columnChanges(before, after *iceberg.Schema) (changes []string) {
	left := slices.Clone(before.Fields())
	for _, now := range after.Fields() {
		i := slices.IndexFunc(left, func(was iceberg.NestedField) bool {
			_, remains := after.FindFieldByID(was.ID)
			return was.ID == now.ID || was.Name == now.Name && !remains
		})
		if i < 0 {
			changes = append(changes, now.Name+" added")
			continue
		}
		if left[i].Name != now.Name {
			changes = append(changes, left[i].Name+" renamed to "+now.Name)
		}
		if !left[i].Type.Equals(now.Type) {
			changes = append(changes, now.Name+" changed type")
		}
		left = slices.Delete(left, i, i+1)
	}
	for _, was := range left {
		changes = append(changes, was.Name+" removed")
	}
	return changes
}
