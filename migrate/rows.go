package migrate

import (
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/scan"
)

// snapshot is the staged table's current one, or nil.
func (t *stagedTable) snapshot() *table.Snapshot {
	if t.txn == nil || t.head != nil {
		return t.head
	}
	return t.txn.Metadata().CurrentSnapshot()
}

func (t *stagedTable) files(snapshot *table.Snapshot) (data, deletes []iceberg.ManifestEntry, err error) {
	if snapshot == nil {
		return nil, nil, nil
	}
	defer t.budget.pause()()
	store, err := t.txn.Store(t.ctx)
	if err != nil {
		return nil, nil, err
	}
	return scan.Files(t.ctx, store, snapshot)
}

// scan calls use with a scan of the given files, if there are any.
func (t *stagedTable) scan(data, deletes []iceberg.ManifestEntry, use func(*scan.Scan) error) error {
	if len(data) == 0 {
		return nil
	}
	store, err := t.txn.Store(t.ctx)
	if err != nil {
		return err
	}
	scan := scan.OfFiles(t.ctx, store, t.txn.Metadata(), data, deletes)
	defer scan.Close()
	return use(scan)
}

// readRows calls emit with the rows of the given files.
func (t *stagedTable) readRows(data, deletes []iceberg.ManifestEntry, schema *iceberg.Schema, emit func(arrow.RecordBatch) error) error {
	if len(t.dryFills) > 0 {
		schema, emit = replaying(t.dryFills, schema, emit)
	}
	return t.scan(data, deletes, func(scan *scan.Scan) error { return scan.Read(t.ctx, schema, emit) })
}

func pathsOf(files []iceberg.ManifestEntry) map[string]bool {
	paths := make(map[string]bool, len(files))
	for _, entry := range files {
		paths[entry.DataFile().FilePath()] = true
	}
	return paths
}

// storedRows counts the rows in a snapshot's data files, deleted or not.
func (t *stagedTable) storedRows(snapshot *table.Snapshot) (int64, error) {
	data, _, err := t.files(snapshot)
	return scan.StoredRows(data), err
}

func (t *stagedTable) rowCount() (int64, error) {
	defer t.budget.pause()()
	data, deletes, err := t.files(t.snapshot())
	if err != nil || len(deletes) == 0 {
		return scan.StoredRows(data), err
	}
	var rows int64
	err = t.scan(data, deletes, func(s *scan.Scan) (err error) { rows, err = s.Count(t.ctx); return err })
	return rows, err
}

// mayHoldNulls leaves out the files whose statistics show a primitive field to have no nulls.
func mayHoldNulls(files []iceberg.ManifestEntry, id int) []iceberg.ManifestEntry {
	return slices.DeleteFunc(slices.Clone(files), func(entry iceberg.ManifestEntry) bool {
		nulls, counted := entry.DataFile().NullValueCounts()[id]
		return counted && nulls == 0
	})
}

// hasNulls reports whether a field is null anywhere that its parent is not.
func (t *stagedTable) hasNulls(path change.Path, field iceberg.NestedField) (bool, error) {
	defer t.budget.pause()()
	data, deletes, err := t.files(t.snapshot())
	if err != nil {
		return false, err
	}
	if len(path) == 1 { // writers disagree on what a null count means inside a list or map
		data = mayHoldNulls(data, field.ID)
	}
	top, _ := t.shape.Find(path[:1])
	found := errors.New("a null")
	err = t.readRows(data, deletes, iceberg.NewSchema(0, top), func(batch arrow.RecordBatch) error {
		if nullAt(batch.Column(0), 0, int(batch.NumRows()), path[1:]) {
			return found
		}
		return nil
	})
	if errors.Is(err, found) {
		return true, nil
	}
	return false, err
}

// fileWithout finds a data file that has a field's parent, but not the field. Engines refuse to read
// such a file once the field is required, even if none of its rows would have a null there.
func (t *stagedTable) fileWithout(path change.Path, field iceberg.NestedField) (location string, err error) {
	defer t.budget.pause()()
	data, _, err := t.files(t.snapshot())
	if err != nil || field.InitialDefault != nil {
		return "", err
	}
	parent, nested := t.shape.Find(path[:len(path)-1])
	data = slices.DeleteFunc(data, func(entry iceberg.ManifestEntry) bool {
		file := entry.DataFile()
		if replaced, holds, _ := t.afterDryFills(file, field.ID); replaced {
			if _, hasParent, _ := t.afterDryFills(file, parent.ID); !holds && (!nested || hasParent) {
				location = file.FilePath()
			}
			return true
		}
		partitions := t.txn.Metadata().PartitionSpecByID(int(file.SpecID())).FieldsBySourceID(field.ID)
		return file.ValueCounts()[field.ID] > 0 ||
			slices.ContainsFunc(partitions, func(f iceberg.PartitionField) bool { return f.Transform.Equals(iceberg.IdentityTransform{}) })
	})
	err = t.scan(data, nil, func(rows *scan.Scan) error {
		return rows.RowGroups(t.ctx, func(group *scan.RowGroup) error {
			if !group.HasField(field.ID) && (!nested || group.HasField(parent.ID)) {
				location = group.File().FilePath()
			}
			return nil
		})
	})
	return location, err
}

// checkNoDeletesBy fails if an equality delete file uses the field, because Spark looks it up in the current schema.
func (t *stagedTable) checkNoDeletesBy(field iceberg.NestedField) error {
	if len(t.dryFills) > 0 { // a fill leaves no delete file
		return nil
	}
	_, deletes, err := t.files(t.snapshot())
	members := iceberg.NewSchema(0, field)
	for _, entry := range deletes {
		for _, id := range entry.DataFile().EqualityFieldIDs() {
			if _, used := members.FindFieldByID(id); used {
				return errors.New("the table's delete files name rows by it; apply and remove them first, by compacting the table with an engine")
			}
		}
	}
	return err
}

// nullAt looks for a null at a path below the values from start to end.
func nullAt(values arrow.Array, start, end int, path change.Path) bool {
	var child arrow.Array
	switch values := values.(type) {
	case *array.Struct:
		if len(path) > 0 {
			at, _ := values.DataType().(*arrow.StructType).FieldIdx(path[0])
			child = values.Field(at)
		}
	case *array.Map:
		child = values.Items()
	case *array.List:
		child = values.ListValues()
	}
	for i := start; i < end; i++ {
		if null := values.IsNull(i); null || len(path) == 0 {
			if null && len(path) == 0 {
				return true
			}
			continue
		}
		from, to := int64(i), int64(i+1)
		if list, ok := values.(array.ListLike); ok {
			from, to = list.ValueOffsets(i)
		}
		if nullAt(child, int(from), int(to), path[1:]) {
			return true
		}
	}
	return false
}

// traceDrop finds the last snapshot that had a column, for drops that no undo record describes.
func (t *stagedTable) traceDrop(dropped *droppedColumn) (err error) {
	meta := t.txn.Metadata()
	had := map[int]bool{}
	for _, schema := range meta.Schemas() {
		_, had[schema.ID] = schema.FindFieldByID(dropped.Field.ID)
	}
	for s := t.snapshot(); s != nil; s = meta.SnapshotByID(*s.ParentSnapshotID) {
		if s.SchemaID != nil && had[*s.SchemaID] {
			dropped.Snapshot = s.SnapshotID
			dropped.Rows, err = t.storedRows(s)
			break
		}
		if s.ParentSnapshotID == nil {
			break
		}
	}
	return err
}

// sinceDrop reports whether files have been written without a dropped column, and at most how many rows were
// rewritten without their values for it. Rows that were only deleted or only added do not count as lost.
func (t *stagedTable) sinceDrop(dropped droppedColumn) (lost int64, newer bool, err error) {
	now, deletes, err := t.files(t.snapshot())
	if err != nil || len(now) == 0 {
		return 0, false, err
	}
	store, err := t.txn.Store(t.ctx)
	if err != nil {
		return 0, false, err
	}
	rows := scan.OfFiles(t.ctx, store, t.txn.Metadata(), now, deletes)
	defer rows.Close()
	snapshot := t.txn.Metadata().SnapshotByID(dropped.Snapshot)
	then, _, err := t.files(snapshot)
	if err != nil {
		return 0, false, err
	}
	old := pathsOf(then)
	members, err := iceberg.IndexByID(iceberg.NewSchema(0, dropped.Field))
	if err != nil {
		return 0, false, err
	}
	var kept, written int64
	for _, entry := range now {
		file := entry.DataFile()
		holds := old[file.FilePath()]
		if snapshot == nil { // expired, so only the statistics can tell
			for id := range members {
				holds = holds || file.ColumnSizes()[id] > 0
			}
		}
		live, _ := rows.LiveRows(entry) // an edited row is deleted here, and written without the column elsewhere
		if _, _, intact := t.afterDryFills(file, dropped.Field.ID); holds && intact {
			kept += live
		} else {
			written += live
		}
	}
	if _, retired := t.shape.Schema.FindFieldByID(dropped.Field.ID); retired { // still in the schema, so every writer has kept it
		return 0, written > 0 || snapshot == nil, nil
	}
	return max(min(dropped.Rows-kept, written), 0), written > 0, nil
}
