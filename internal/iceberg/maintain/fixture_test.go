package maintain

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/dv"
	"github.com/google/uuid"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// row has a key, which may repeat, a partition, and a serial number, which does not.
type row struct{ key, part, serial int64 }

// fixture is a table partitioned by part, with a model of the rows that it should have.
type fixture struct {
	failer
	ctx    context.Context
	cat    catalog.Catalog
	ident  table.Identifier
	model  map[int64]row // by serial
	serial int64
}

func schemaOf(number iceberg.Type, more ...iceberg.NestedField) *iceberg.Schema {
	return iceberg.NewSchema(0, append([]iceberg.NestedField{
		{ID: 1, Name: "key", Type: number}, {ID: 2, Name: "part", Type: number}, {ID: 3, Name: "serial", Type: iceberg.PrimitiveTypes.Int64},
	}, more...)...)
}

// newFixture keeps its files in memory, or else in a folder.
func newFixture(t failer, folder string, props map[string]string) *fixture {
	f := &fixture{failer: t, ctx: context.Background(), cat: lake.NewMemoryCatalog()}
	if folder != "" {
		var err error
		f.cat, err = lake.OpenSQLite(f.ctx, "local", filepath.Join(folder, "catalog.db"), folder)
		f.ok(err)
	}
	return f.beside("t", "", props)
}

// beside makes another table in the same catalog.
func (f *fixture) beside(name, location string, props map[string]string) *fixture {
	other := &fixture{failer: f.failer, ctx: f.ctx, cat: f.cat, ident: table.Identifier{"ns", name}, model: map[int64]row{}}
	spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "part", Transform: iceberg.IdentityTransform{}})
	txn, err := lake.Create(f.ctx, f.cat, other.ident, lake.Definition{Schema: schemaOf(iceberg.PrimitiveTypes.Int32), Spec: &spec, Properties: props, Location: location})
	f.ok(err)
	f.ok(lake.Commit(f.ctx, txn))
	return other
}

func (f *fixture) ok(err error) {
	if f.Helper(); err != nil {
		f.Fatalf("%v", err)
	}
}

func (f *fixture) equal(got, want any) {
	if f.Helper(); fmt.Sprint(got) != fmt.Sprint(want) {
		f.Fatalf("got %+v, want %+v", got, want)
	}
}

func (f *fixture) table() *table.Table {
	tbl, err := lake.Load(f.ctx, f.cat, f.ident)
	f.ok(err)
	return tbl
}

func (f *fixture) change(stage func(*lake.Txn) error) {
	f.Helper()
	txn := lake.On(f.cat, f.table())
	f.ok(stage(txn))
	f.ok(lake.Commit(f.ctx, txn))
}

func (f *fixture) commit(files func(*lake.Txn) []iceberg.DataFile) {
	f.change(func(txn *lake.Txn) error {
		_, err := txn.AddSnapshot(f.ctx, lake.SnapshotChange{Add: files(txn)})
		return err
	})
}

// write makes a Parquet file in one partition, from rows as JSON.
func (f *fixture) write(txn *lake.Txn, schema *iceberg.Schema, part int64, rows []string) iceberg.DataFile {
	store, err := txn.Store(f.ctx)
	f.ok(err)
	w, err := lake.NewDataWriter(f.ctx, store, stored{txn.Metadata(), schema}, lake.DataLocation(txn.Metadata(), uuid.NewString()+".parquet"))
	f.ok(err)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns.ArrowSchema(schema), strings.NewReader("["+strings.Join(rows, ",")+"]"))
	f.ok(err)
	f.ok(w.Write(batch))
	var value any = part
	if txn.Metadata().CurrentSchema().Field(1).Type.Equals(iceberg.PrimitiveTypes.Int32) {
		value = int32(part)
	}
	file, err := w.Close(txn.Metadata().PartitionSpec(), map[int]any{1000: value}, nil)
	f.ok(err)
	return file
}

func (f *fixture) retyped(txn *lake.Txn, file iceberg.DataFile, content iceberg.ManifestEntryContent) *iceberg.DataFileBuilder {
	builder, err := iceberg.NewDataFileBuilder(txn.Metadata().PartitionSpec(), content, file.FilePath(), iceberg.ParquetFile, file.Partition(), nil, nil, file.Count(), file.FileSizeBytes())
	f.ok(err)
	return builder
}

// append commits one file.
func (f *fixture) append(part int64, keys ...int64) {
	var rows []string
	for _, key := range keys {
		f.serial++
		f.model[f.serial] = row{key, part, f.serial}
		rows = append(rows, fmt.Sprintf(`{"key": %d, "part": %d, "serial": %d, "extra": "x"}`, key, part, f.serial))
	}
	f.commit(func(txn *lake.Txn) []iceberg.DataFile {
		return []iceberg.DataFile{f.write(txn, txn.Metadata().CurrentSchema(), part, rows)}
	})
}

func (f *fixture) appendFiles(n int) {
	for i := range n {
		f.append(0, int64(i))
	}
}

// deleteKey commits an equality delete, which applies only in its partition.
func (f *fixture) deleteKey(part, key int64) {
	maps.DeleteFunc(f.model, func(_ int64, r row) bool { return r.part == part && r.key == key })
	f.commit(func(txn *lake.Txn) []iceberg.DataFile {
		file := f.write(txn, iceberg.NewSchema(0, txn.Metadata().CurrentSchema().Field(0)), part, []string{fmt.Sprintf(`{"key": %d}`, key)})
		return []iceberg.DataFile{f.retyped(txn, file, iceberg.EntryContentEqDeletes).EqualityFieldIDs([]int{1}).Build()}
	})
}

// deleteRow commits a delete by position: a vector on format 3, and else a file without bounds.
func (f *fixture) deleteRow(serial int64) {
	part := f.model[serial].part
	delete(f.model, serial)
	rows, err := scan.New(f.ctx, f.table(), f.table().CurrentSnapshot())
	f.ok(err)
	defer rows.Close()
	f.ok(rows.RowGroups(f.ctx, func(group *scan.RowGroup) error {
		return group.ReadStored(f.ctx, columns.ArrowSchema(iceberg.NewSchema(0, schemaOf(iceberg.PrimitiveTypes.Int64).Field(2))), func(batch arrow.RecordBatch) error {
			serials := batch.Column(0).(*array.Int64).Int64Values()
			at := slices.Index(serials, serial)
			if at < 0 {
				return nil
			}
			f.commit(func(txn *lake.Txn) []iceberg.DataFile {
				if txn.Metadata().Version() < 3 {
					file := f.write(txn, iceberg.PositionalDeleteSchema, part, []string{fmt.Sprintf(`{"file_path": %q, "pos": %d}`, group.File().FilePath(), at)})
					return []iceberg.DataFile{f.retyped(txn, file, iceberg.EntryContentPosDeletes).Build()}
				}
				gone := dv.NewRoaringPositionBitmap()
				for i, other := range serials {
					if _, live := f.model[other]; !live {
						gone.Set(uint64(i))
					}
				}
				vector, err := txn.WriteDeletes(f.ctx, group.File(), gone)
				f.ok(err)
				return []iceberg.DataFile{vector}
			})
			return nil
		})
	}))
}

func (f *fixture) setSchema(schema *iceberg.Schema) {
	f.change(func(txn *lake.Txn) error { return txn.SetSchema(schema) })
}

func (f *fixture) set(key, value string) {
	f.change(func(txn *lake.Txn) error { return txn.SetProperties(map[string]string{key: value}) })
}

func (f *fixture) rowsAt(snapshot *table.Snapshot) map[int64]row {
	found := map[int64]row{}
	rows, err := scan.New(f.ctx, f.table(), snapshot)
	f.ok(err)
	defer rows.Close()
	f.ok(rows.Read(f.ctx, schemaOf(iceberg.PrimitiveTypes.Int64), func(batch arrow.RecordBatch) error {
		for i := range int(batch.NumRows()) {
			value := func(column int) int64 { return batch.Column(column).(*array.Int64).Value(i) }
			if _, repeated := found[value(2)]; repeated {
				return fmt.Errorf("row %d is there twice", value(2))
			}
			found[value(2)] = row{value(0), value(1), value(2)}
		}
		return nil
	}))
	return found
}

// check opens the files of every snapshot, and compares the current one's rows with the model.
func (f *fixture) check() {
	f.Helper()
	store, err := storage.OfTable(f.ctx, f.table())
	f.ok(err)
	for _, snapshot := range f.table().Metadata().Snapshots() {
		data, deletes, err := scan.Files(f.ctx, store, &snapshot)
		f.ok(err)
		for _, entry := range slices.Concat(data, deletes) {
			_, err := storage.ReadFile(f.ctx, store, entry.DataFile().FilePath())
			f.ok(err)
		}
	}
	f.equal(f.rowsAt(f.table().CurrentSnapshot()), f.model)
}

func (f *fixture) run(opts Options) *Report {
	f.Helper()
	reports, err := Run(f.ctx, f.cat, []table.Identifier{f.ident}, opts)
	f.ok(err)
	return reports[0]
}

func (f *fixture) apply(only ...Task) *Report { return f.run(Options{Apply: true, Only: only}) }

func (f *fixture) path(name string) string {
	folder, _ := storage.LocalPath(f.table().Location())
	return filepath.Join(folder, name)
}

func (f *fixture) plant(name string) {
	f.ok(errors.Join(os.MkdirAll(filepath.Dir(f.path(name)), 0o777), os.WriteFile(f.path(name), []byte("x"), 0o666)))
}

func (f *fixture) has(name string) bool {
	_, err := os.Stat(f.path(name))
	return err == nil
}

// age makes every file in the table's folder four days old.
func (f *fixture) age() {
	then := time.Now().Add(-96 * time.Hour)
	f.ok(filepath.WalkDir(f.path("."), func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chtimes(path, then, then))
	}))
}

// expireAll lets every snapshot but the last expire.
func (f *fixture) expireAll() {
	f.set(table.MaxSnapshotAgeMsKey, "0")
	time.Sleep(time.Until(time.UnixMilli(f.table().CurrentSnapshot().TimestampMs + 2)))
}

func noticed(r *Report, text string) bool {
	return strings.Contains(strings.Join(r.Notices, "\n"), text)
}
