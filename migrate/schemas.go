package migrate

import (
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// Each schema is stored whole in every metadata file, so a table's metadata would grow with the
// square of its migrations. Once it has spareSchemas too many, or spareColumns in them, all but the keptSchemas newest go.
const keptSchemas, spareSchemas, spareColumns = 8, 16, 1000

// spentSchemas lists the schemas that nothing needs: no snapshot was written under them, and none
// is the last to have had a column, under that name and as that type.
func spentSchemas(meta table.Metadata, next *iceberg.Schema, inUse int) (ids []int) {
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
