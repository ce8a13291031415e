package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/maintain"
	"github.com/firn/firn/internal/iceberg/scan"
)

// fullFile is the number of rows at which a history file stops growing. Smaller files are rewritten with each new
// row, so the table always has few files.
const fullFile = 256

// historyColumn ties a column to a field of a row: a *string or an *int64.
type historyColumn struct {
	name     string
	required bool
	field    func(*row) any
}

// historyColumns starts with the six of iceberg-ops, in its order.
func historyColumns() []historyColumn {
	return []historyColumn{
		{"version", true, func(r *row) any { return &r.Version }},
		{"namespace", true, func(r *row) any { return &r.Namespace }},
		{"description", false, func(r *row) any { return &r.Description }},
		{"applied_at", true, func(r *row) any { return &r.AppliedAt }},
		{"status", true, func(r *row) any { return (*string)(&r.Status) }},
		{"error", false, func(r *row) any { return &r.Error }},
		{"action", false, func(r *row) any { return &r.Action }},
		{"checksum", false, func(r *row) any { return &r.Checksum }},
		{"applied_by", false, func(r *row) any { return &r.AppliedBy }},
		{"duration_ms", false, func(r *row) any { return &r.DurationMS }},
		{"undo", false, func(r *row) any { return &r.Undo }},
	}
}

func historySchema() *iceberg.Schema {
	var fields []iceberg.NestedField
	for i, c := range historyColumns() {
		field := iceberg.NestedField{ID: i + 1, Name: c.name, Required: c.required, Type: iceberg.PrimitiveTypes.String}
		if _, ok := c.field(new(row)).(*int64); ok {
			field.Type = iceberg.PrimitiveTypes.Int64
		}
		fields = append(fields, field)
	}
	return iceberg.NewSchema(0, fields...)
}

func (h *migrationLog) tableProperties() map[string]string {
	props := map[string]string{
		"write.metadata.metrics.column.version":   "full",
		"write.metadata.metrics.column.namespace": "full",
		"commit.retry.num-retries":                "20",
		"commit.retry.max-wait-ms":                "5000",
	}
	maps.Copy(props, lake.MetadataCleanup(h.cat, 10))
	return props
}

// readRows returns the rows of the files that pass (nil: all).
func readRows(ctx context.Context, tbl *table.Table, pass func(iceberg.DataFile) bool) ([]row, error) {
	scan, err := scan.New(ctx, tbl, tbl.CurrentSnapshot())
	if err != nil {
		return nil, err
	}
	defer scan.Close()
	scan.Files = slices.DeleteFunc(scan.Files, func(e iceberg.ManifestEntry) bool { return pass != nil && !pass(e.DataFile()) })
	var rows []row
	schema, stored := columns.ArrowSchema(historySchema()), historyColumns()
	err = scan.Read(ctx, tbl.Schema(), func(batch arrow.RecordBatch) error {
		batch, err := columns.Conform(batch, schema, columns.ByName)
		if err != nil {
			return err
		}
		for i := range int(batch.NumRows()) {
			var r row
			for j, c := range stored {
				if batch.Column(j).IsNull(i) {
					continue
				}
				switch field := c.field(&r).(type) {
				case *string:
					*field = batch.Column(j).(*array.String).Value(i)
				case *int64:
					*field = batch.Column(j).(*array.Int64).Value(i)
				}
			}
			rows = append(rows, r)
		}
		return nil
	})
	return rows, err
}

func writeRows(ctx context.Context, txn *lake.Txn, rows []row) (iceberg.DataFile, error) {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, columns.ArrowSchema(historySchema()))
	for j, c := range historyColumns() {
		for i := range rows {
			switch field := c.field(&rows[i]).(type) {
			case *string:
				if *field == "" && !c.required {
					builder.Field(j).AppendNull()
				} else {
					builder.Field(j).(*array.StringBuilder).Append(*field)
				}
			case *int64:
				if rows[i].Action == "" {
					builder.Field(j).AppendNull()
				} else {
					builder.Field(j).(*array.Int64Builder).Append(*field)
				}
			}
		}
	}
	batch, err := columns.Conform(builder.NewRecordBatch(), columns.ArrowSchema(txn.Metadata().CurrentSchema()), columns.ByName)
	if err != nil {
		return nil, err
	}
	w, err := txn.NewDataWriter(ctx)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	if err := w.Write(batch); err != nil {
		return nil, err
	}
	spec, err := txn.AddSpec()
	if err != nil {
		return nil, err
	}
	return w.Close(spec, nil, nil)
}

// tail holds the history files that are not full, and their rows from all namespaces.
type tail struct {
	files []string
	rows  []row
}

func (h *migrationLog) readTail(ctx context.Context, txn *lake.Txn) (*tail, error) {
	t := new(tail)
	if h.tail != nil {
		return h.tail, nil
	}
	if txn.Metadata().CurrentSchema().NumFields() > len(historyColumns()) {
		return t, nil // rewriting would lose the values of someone's own columns
	}
	store, err := txn.Store(ctx)
	if err != nil {
		return nil, err
	}
	entries, _, err := scan.Files(ctx, store, txn.Metadata().CurrentSnapshot())
	if err != nil {
		return nil, err
	}
	small := func(file iceberg.DataFile) bool { return file.Count() < fullFile }
	for _, entry := range entries {
		if small(entry.DataFile()) {
			t.files = append(t.files, entry.DataFile().FilePath())
		}
	}
	if len(t.files) > 0 {
		t.rows, err = readRows(ctx, txn.Table(), small)
	}
	return t, err
}

// begin creates the history table, or adds Firn's columns to one that iceberg-ops created.
func (h *migrationLog) begin(ctx context.Context) (*lake.Txn, error) {
	if h.table == nil {
		return lake.Create(ctx, h.cat, h.ident, lake.Definition{Schema: historySchema(), Properties: h.tableProperties()})
	}
	txn := lake.On(h.cat, h.table)
	var additions []change.Change
	for _, field := range historySchema().Fields() {
		if _, ok := h.table.Schema().FindFieldByName(field.Name); !ok {
			additions = append(additions, change.AddColumn{Path: change.Path{field.Name}, Type: field.Type})
		}
	}
	if len(additions) == 0 {
		return txn, nil
	}
	shape, _, err := change.ShapeOf(txn.Metadata()).Apply(additions...)
	if err != nil {
		return nil, err
	}
	properties := h.tableProperties()
	maps.Copy(properties, shape.Properties)
	if err := txn.SetProperties(properties); err != nil {
		return nil, err
	}
	return txn, txn.SetSchema(shape.Schema)
}

// commit adds one snapshot to the history table, in one commit with the other tables.
func (h *migrationLog) commit(ctx context.Context, c historyChange, with []*lake.Txn) error {
	txn, err := h.begin(ctx)
	if err != nil {
		return fmt.Errorf("table %s: %w", strings.Join(h.ident, "."), err)
	}
	defer txn.Abort(ctx)
	snapshot, nextTail := lake.SnapshotChange{Summary: map[string]string{ownSnapshot: "true"}}, h.tail
	if len(c.rows) > 0 {
		old, err := h.readTail(ctx, txn)
		if err != nil {
			return h.conflictIfMoved(ctx, err)
		}
		rows := slices.Concat(old.rows, c.rows)
		file, err := writeRows(ctx, txn, rows)
		if err != nil {
			return err
		}
		snapshot.Add, snapshot.Remove, nextTail = []iceberg.DataFile{file}, old.files, new(tail)
		if len(rows) < fullFile && txn.Metadata().CurrentSchema().NumFields() == len(historyColumns()) {
			nextTail = &tail{[]string{file.FilePath()}, rows}
		}
	}
	if _, err := txn.AddSnapshot(ctx, snapshot); err != nil {
		return h.conflictIfMoved(ctx, err)
	}
	if err := txn.SetProperties(c.set, c.remove...); err != nil {
		return err
	}
	expired, neighbours := expiring(txn.Metadata())
	if err := txn.RemoveSnapshots(snapshotIDs(expired)); err != nil {
		return err
	}
	if err := lake.Commit(ctx, append(slices.Clone(with), txn)...); err != nil {
		return err
	}
	h.table, h.tail = txn.Table(), nextTail
	h.note(c.rows...)
	_ = maintain.DeleteExpired(ctx, txn, expired, neighbours) // the commit stands; what is left only takes room
	return nil
}

// conflictIfMoved turns a read error into a conflict if the table has changed, because a later runner may have
// expired the file.
func (h *migrationLog) conflictIfMoved(ctx context.Context, err error) error {
	if now, _ := lake.Load(ctx, h.cat, h.ident); now != nil && h.table != nil && now.MetadataLocation() != h.table.MetadataLocation() {
		return fmt.Errorf("%w: %w", lake.ErrConflict, err)
	}
	return err
}
