package migrate

import (
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// Every metadata file repeats all the schemas, so the total size would grow with the square of the number of
// migrations. Old schemas are removed once spareSchemas of them, or spareColumns columns in all, can go. The newest
// keptSchemas always stay.
const keptSchemas, spareSchemas, spareColumns = 8, 16, 1000

// removableSchemas lists the schemas that nothing needs. A schema is needed if a snapshot uses it, or if it is the
// last in which some column had a given name and type.
func removableSchemas(meta table.Metadata, next *iceberg.Schema, inUse int) (ids []int) {
	schemas := meta.Schemas()
	spare := min(spareSchemas, 1+spareColumns/next.NumFields())
	if len(schemas) < keptSchemas+spare {
		return nil
	}
	slices.SortFunc(schemas, func(a, b *iceberg.Schema) int { return a.ID - b.ID })
	used := map[int]bool{meta.CurrentSchema().ID: true, inUse: true}
	for _, snapshot := range meta.Snapshots() {
		if snapshot.SchemaID != nil {
			used[*snapshot.SchemaID] = true
		}
	}
	for i, schema := range schemas[:len(schemas)-keptSchemas] {
		if !used[schema.ID] && !schema.Equals(next) && hasFieldsOf(schemas[i+1], schema) {
			ids = append(ids, schema.ID)
		}
	}
	if len(ids) < spare {
		return nil
	}
	return ids
}

func hasFieldsOf(schema, other *iceberg.Schema) bool {
	fields, err := iceberg.IndexByID(other)
	for id, then := range fields {
		now, ok := schema.FindFieldByID(id)
		_, nested := then.Type.(iceberg.NestedType)
		if !ok || now.Name != then.Name || !nested && !now.Type.Equals(then.Type) {
			return false
		}
	}
	return err == nil
}
