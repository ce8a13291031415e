package history

import (
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

func TestAnAssetWithoutNamesHasNoOriginAfterARename(t *testing.T) {
	r := (&Record{Assets: map[string]Asset{"a.csv": {Format: "CSV", Fields: []int{1, 2}}}}).Clone()
	r.NoteRename(1, "name", "old_name")
	v := r.ToView("places", iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "old_name", Type: iceberg.PrimitiveTypes.String},
		iceberg.NestedField{ID: 2, Name: "name", Type: iceberg.PrimitiveTypes.String}))
	v.Table = new(table.Table)
	if origin := v.AddedOrigin("a.csv"); origin != (Origin{}) {
		t.Errorf("the origin is %v", origin)
	}
}
