package maintain

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/storage"
)

// dropped holds what a migration's rollback needs to restore dropped columns: the files that have their values, and
// the last snapshot with each column. That snapshot distinguishes those files from later ones.
type dropped struct {
	names     map[int]string // by field id
	snapshots []int64
	files     map[string]bool // of those snapshots
	// untraced is set if some column's last snapshot is gone, so that only statistics show where its values are.
	untraced bool
}

// findDropped finds nothing in a table that no migration has changed.
func findDropped(meta table.Metadata) (d dropped) {
	if !properties.WasMigrated(meta.Properties()) {
		return d
	}
	d.names = map[int]string{}
	current, droppedFrom := meta.CurrentSchema(), map[int][]int{}
	for _, schema := range meta.Schemas() {
		fields, _ := iceberg.IndexByID(schema) // the table was loaded, so its schemas are valid
		for id := range fields {
			if _, kept := current.FindFieldByID(id); !kept {
				d.names[id], _ = schema.FindColumnName(id)
				droppedFrom[schema.ID] = append(droppedFrom[schema.ID], id)
			}
		}
	}
	untraced := maps.Clone(d.names)
	trace := func(snapshot *table.Snapshot) {
		if before := len(untraced); snapshot.SchemaID != nil {
			for _, id := range droppedFrom[*snapshot.SchemaID] {
				delete(untraced, id)
			}
			if len(untraced) < before {
				d.snapshots = append(d.snapshots, snapshot.SnapshotID)
			}
		}
	}
	for snapshot := range lake.Ancestry(meta, meta.CurrentSnapshot()) {
		trace(snapshot)
	}
	for _, snapshot := range slices.Backward(meta.Snapshots()) { // an earlier expiry may have cut the line above it
		trace(&snapshot)
	}
	d.untraced = len(untraced) > 0
	return d
}

func (d *dropped) listFiles(ctx context.Context, store storage.Store, meta table.Metadata) error {
	d.files = map[string]bool{}
	var snapshots []table.Snapshot
	for _, id := range d.snapshots {
		snapshots = append(snapshots, *meta.SnapshotByID(id))
	}
	return (&Walker{Store: store}).Walk(ctx, snapshots, func(_ *table.Snapshot, file File) error {
		d.files[file.Location] = true
		return file.Err
	})
}

// needs reports whether a data file must stay as it is.
func (d *dropped) needs(file iceberg.DataFile) bool {
	if d.files[file.FilePath()] || len(d.names) == 0 {
		return len(d.names) > 0
	}
	sizes := file.ColumnSizes()
	for id := range d.names { // a writer may have gone on with the old schema
		if sizes[id] > 0 {
			return true
		}
	}
	return len(sizes) == 0 && d.untraced
}

func (d *dropped) String() string {
	names := slices.Compact(slices.Sorted(maps.Values(d.names)))
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { // members go with their struct
		return slices.ContainsFunc(names, func(parent string) bool { return strings.HasPrefix(name, parent+".") })
	})
	return strings.Join(names, ", ")
}
