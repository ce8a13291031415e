package scan

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/dv"
	"pgregory.net/rapid"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/metrics"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/rows/where"
)

// scanFixture is a table as any engine might have left it, with files made one by one.
type scanFixture struct {
	t             interface{ Fatal(...any) }
	meta          table.Metadata
	store         storage.Store
	data, deletes []iceberg.ManifestEntry
}

func newScanFixture(t interface{ Fatal(...any) }, dir, fields string, props map[string]string, partitions ...iceberg.PartitionField) *scanFixture {
	f := &scanFixture{t: t, store: storage.LocalStore{}}
	var schema iceberg.Schema
	f.check(json.Unmarshal([]byte(`{"type":"struct","schema-id":0,"fields":[`+fields+`]}`), &schema))
	builder, err := table.NewMetadataBuilder(3)
	f.check(err)
	spec := iceberg.NewPartitionSpecID(0, partitions...)
	for _, err := range []error{
		builder.SetLoc(storage.LocalLocation(dir)), builder.AddSchema(&schema), builder.SetCurrentSchemaID(-1),
		builder.AddPartitionSpec(&spec, true), builder.SetDefaultSpecID(-1),
		builder.AddSortOrder(&table.UnsortedSortOrder), builder.SetDefaultSortOrderID(-1), builder.SetProperties(props),
	} {
		f.check(err)
	}
	f.meta, err = builder.Build()
	f.check(err)
	return f
}

func (f *scanFixture) check(err error) {
	if err != nil {
		f.t.Fatal(err)
	}
}

// write adds a file with one row group for each JSON array of rows.
func (f *scanFixture) write(content iceberg.ManifestEntryContent, partition map[int]any, schema *arrow.Schema, groups ...string) *iceberg.DataFileBuilder {
	var out bytes.Buffer
	w, err := pqarrow.NewFileWriter(schema, &out, nil, pqarrow.DefaultWriterProps())
	f.check(err)
	for _, rows := range groups {
		batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
		f.check(err)
		f.check(w.Write(batch))
	}
	f.check(w.Close())
	footer, err := w.FileMetadata()
	f.check(err)
	location := storage.Join(f.meta.Location(), fmt.Sprint(len(f.data)+len(f.deletes), ".parquet"))
	f.check(storage.WriteFile(context.Background(), f.store, location, out.Bytes()))
	builder, err := iceberg.NewDataFileBuilder(f.meta.PartitionSpec(), content, location, iceberg.ParquetFile, partition, nil, nil, footer.NumRows, int64(out.Len()))
	f.check(err)
	if content == iceberg.EntryContentData {
		metrics.Measure(footer, f.meta).SetOn(builder)
	}
	return builder
}

func (f *scanFixture) add(sequence int64, file iceberg.DataFile) {
	entry := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, new(int64(1)), &sequence, &sequence, file)
	if file.ContentType() == iceberg.EntryContentData {
		f.data = append(f.data, entry)
	} else {
		f.deletes = append(f.deletes, entry)
	}
}

func (f *scanFixture) scan() *Scan {
	return OfFiles(context.Background(), f.store, f.meta, f.data, f.deletes)
}

// rows reads a scan as lines of text.
func (f *scanFixture) rows(scan *Scan, schema *iceberg.Schema) (rows []string) {
	defer scan.Close()
	f.check(scan.Read(context.Background(), schema, func(batch arrow.RecordBatch) error {
		for i := range int(batch.NumRows()) {
			rows = append(rows, string(columns.AppendJSON(nil, array.RecordToStructArray(batch), i)))
		}
		return nil
	}))
	return rows
}

func TestScanAppliesEveryKindOfDelete(t *testing.T) {
	type row struct {
		id, key, part int
		file          string
		position      int64
	}
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		f := newScanFixture(t, dir, `{"id":1,"name":"id","required":true,"type":"long"},{"id":2,"name":"key","required":false,"type":"long"},
			{"id":3,"name":"part","required":false,"type":"int"}`, nil,
			iceberg.PartitionField{SourceIDs: []int{3}, FieldID: 1000, Name: "part", Transform: iceberg.IdentityTransform{}})
		fields := columns.ArrowSchema(f.meta.CurrentSchema()).Fields()
		keyText := func(key int) string { return []string{"null", "0", "1"}[key] }
		var live []row
		gone, vectors, next := map[string][]int64{}, map[string]iceberg.DataFile{}, 0
		for sequence := range int64(rapid.IntRange(1, 5).Draw(t, "commits")) {
			part := rapid.IntRange(0, 1).Draw(t, "part")
			partition := map[int]any{1000: int32(part)}
			if key := rapid.IntRange(-2, 2).Draw(t, "deleted key"); key >= 0 {
				narrow := fields[1] // written before the column was widened
				narrow.Type = arrow.PrimitiveTypes.Int32
				file := f.write(iceberg.EntryContentEqDeletes, partition, arrow.NewSchema([]arrow.Field{narrow}, nil), `[{"key":`+keyText(key)+`}]`)
				f.add(sequence, file.EqualityFieldIDs([]int{2}).Build())
				live = slices.DeleteFunc(live, func(r row) bool { return r.key == key && r.part == part })
			}
			var groups []string
			first, position := len(live), int64(0)
			for _, keys := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 2), 1, 3), 1, 3).Draw(t, "keys") {
				var rows []string
				for _, key := range keys {
					rows = append(rows, fmt.Sprintf(`{"id":%d,"key":%s}`, next, keyText(key)))
					live = append(live, row{id: next, key: key, part: part, position: position})
					next, position = next+1, position+1
				}
				groups = append(groups, "["+strings.Join(rows, ",")+"]")
			}
			data := f.write(iceberg.EntryContentData, partition, arrow.NewSchema(fields[:2], nil), groups...).Build()
			f.add(sequence, data)
			for i := first; i < len(live); i++ {
				live[i].file = data.FilePath()
			}
			at := rapid.IntRange(0, len(live)-1).Draw(t, "deleted row")
			victim := live[at]
			partition, live = map[int]any{1000: int32(victim.part)}, slices.Delete(live, at, at+1)
			gone[victim.file] = append(gone[victim.file], victim.position)
			if vectors[victim.file] == nil && rapid.Bool().Draw(t, "as a file") {
				rows, _ := json.Marshal([]any{map[string]any{"file_path": victim.file, "pos": victim.position}})
				f.add(sequence, f.write(iceberg.EntryContentPosDeletes, partition, columns.ArrowSchema(iceberg.PositionalDeleteSchema), string(rows)).Build())
				continue
			}
			writer := dv.NewDVWriter(storage.IO(context.Background(), f.store), func(int32) *iceberg.PartitionSpec { return new(f.meta.PartitionSpec()) })
			f.check(writer.Add(victim.file, gone[victim.file], 0, partition))
			files, err := writer.Flush(context.Background(), storage.Join(f.meta.Location(), fmt.Sprint(sequence, ".puffin")))
			f.check(err)
			vectors[victim.file] = files[0]
		}
		for _, vector := range vectors {
			f.add(9, vector)
		}
		var want []string
		for _, r := range live {
			want = append(want, fmt.Sprintf(`{"id":%d,"part":%d}`, r.id, r.part))
		}
		schema := f.meta.CurrentSchema()
		scan := f.scan()
		if rapid.Bool().Draw(t, "with the least memory") {
			scan.cache.limit = 0
			for _, entry := range f.data {
				scan.cache.limit = max(scan.cache.limit, bytesOf(scan.deletes.of(entry)))
			}
		}
		if got := f.rows(scan, iceberg.NewSchema(0, schema.Field(0), schema.Field(2))); !slices.Equal(got, want) {
			t.Fatalf("got %v\nwant %v", got, want)
		}
		if held := bytesOf(slices.Collect(maps.Keys(scan.cache.reads))); held > scan.cache.limit {
			t.Fatalf("%d bytes of deletes are held, over %d", held, scan.cache.limit)
		}
	})
}

func TestScanRefusesTooManyDeletesWithoutReadingAnything(t *testing.T) {
	f := newScanFixture(t, t.TempDir(), `{"id":1,"name":"id","required":true,"type":"long"}`, nil)
	f.add(1, f.write(iceberg.EntryContentData, nil, columns.ArrowSchema(f.meta.CurrentSchema()), `[{"id":1}]`).Build())
	for _, name := range []string{"a.parquet", "b.parquet"} {
		file, err := iceberg.NewDataFileBuilder(f.meta.PartitionSpec(), iceberg.EntryContentEqDeletes, name, iceberg.ParquetFile, nil, nil, nil, 8_000_001, 1)
		f.check(err)
		f.add(2, file.EqualityFieldIDs([]int{1}).Build())
	}
	scan := f.scan()
	defer scan.Close()
	err := scan.Read(t.Context(), f.meta.CurrentSchema(), func(arrow.RecordBatch) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "over 256 MB") || scan.Stats().BytesRead > 0 {
		t.Fatalf("got %v after %d bytes", err, scan.Stats().BytesRead)
	}
}

func TestScanFindsColumnsThatAFileLacksOrNamesOtherwise(t *testing.T) {
	f := newScanFixture(t, t.TempDir(), `
		{"id":1,"name":"renamed","required":false,"type":"long"},
		{"id":2,"name":"tags","required":false,"type":{"type":"list","element-id":3,"element-required":false,"element":{"type":"struct","fields":[
			{"id":4,"name":"k","required":false,"type":"string"},{"id":5,"name":"n","required":false,"type":"int","initial-default":7}]}}},
		{"id":6,"name":"day","required":false,"type":"date","initial-default":"2020-02-03"},
		{"id":7,"name":"price","required":false,"type":"decimal(5,2)","initial-default":"-1.25"},
		{"id":8,"name":"ok","required":false,"type":"boolean","initial-default":true},
		{"id":9,"name":"at","required":false,"type":"timestamptz","initial-default":"2020-02-03T04:05:06+00:00"},
		{"id":10,"name":"f","required":false,"type":"float","initial-default":0.5},
		{"id":11,"name":"u","required":false,"type":"uuid","initial-default":"f79c3e09-677c-4bbd-a479-3f349cb785e7"},
		{"id":12,"name":"raw","required":false,"type":"binary","initial-default":"6869"},
		{"id":13,"name":"s","required":false,"type":"string","initial-default":"é"},
		{"id":14,"name":"none","required":false,"type":"string"}`,
		map[string]string{table.DefaultNameMappingKey: `[{"field-id":1,"names":["old","renamed"]},
			{"field-id":2,"names":["tags"],"fields":[{"field-id":3,"names":["element"],"fields":[{"field-id":4,"names":["key"]}]}]}]`})
	plain := arrow.NewSchema([]arrow.Field{
		{Name: "tags", Type: arrow.ListOf(arrow.StructOf(arrow.Field{Name: "key", Type: arrow.BinaryTypes.String}))},
		{Name: "none", Type: arrow.BinaryTypes.String},
		{Name: "old", Type: arrow.PrimitiveTypes.Int16},
	}, nil)
	f.add(1, f.write(iceberg.EntryContentData, nil, plain, `[{"old":5,"none":"unmapped","tags":[{"key":"a"}]}]`).Build())
	want := `{"renamed":5,"tags":[{"k":"a","n":7}],"day":"2020-02-03","price":-1.25,"ok":true,"at":"2020-02-03T04:05:06Z","f":0.5,` +
		`"u":"f79c3e09-677c-4bbd-a479-3f349cb785e7","raw":"aGk=","s":"é","none":null}`
	if got := f.rows(f.scan(), f.meta.CurrentSchema()); !slices.Equal(got, []string{want}) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

type countingStore struct {
	storage.Store
	requests *atomic.Int64
}

func (s countingStore) Open(ctx context.Context, location string) (storage.File, error) {
	file, err := s.Store.Open(ctx, location)
	return requestCounter{file, s.requests}, err
}

type requestCounter struct {
	storage.File
	requests *atomic.Int64
}

func (f requestCounter) ReadAt(p []byte, offset int64) (int, error) {
	f.requests.Add(1)
	return f.File.ReadAt(p, offset)
}

func TestScanSkipsByStatisticsAndReadsAnObjectInFewRequests(t *testing.T) {
	f := newScanFixture(t, filepath.Join(t.TempDir(), "a b"), `{"id":1,"name":"n","required":false,"type":"long"},
		{"id":2,"name":"price","required":false,"type":"decimal(5,2)"},{"id":3,"name":"at","required":false,"type":"timestamp"},
		{"id":4,"name":"noise","required":false,"type":"binary"}`, nil)
	noise := make([]byte, 2*footerGuess)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	schema := columns.ArrowSchema(f.meta.CurrentSchema())
	f.add(1, f.write(iceberg.EntryContentData, nil, schema,
		`[{"n":1,"price":"-3.00","at":"2020-01-01"}]`, `[{"n":2,"price":"3.00","at":"2021-01-01","noise":"`+base64.StdEncoding.EncodeToString(noise)+`"}]`).Build())
	f.add(1, f.write(iceberg.EntryContentData, nil, schema, `[{"n":9}]`).Build())
	for _, text := range []string{"n = 2", "price > -2.99", "at >= '2020-06-01'"} {
		condition, _, err := where.Parse(text, schema)
		f.check(err)
		store := countingStore{storage.LocalStore{}, new(atomic.Int64)}
		f.store = store
		scan := f.scan()
		scan.remote = true
		scan.Possible = func(_ iceberg.DataFile, ranges columns.Ranges) bool { return condition.Possible(ranges) }
		rows, stats := f.rows(scan, f.meta.CurrentSchema()), scan.Stats()
		if len(rows) != 1 || !strings.HasPrefix(rows[0], `{"n":2,`) || stats.FilesRead != 1 || stats.RowGroupsRead != 1 || store.requests.Load() != 2 {
			t.Errorf("%s: got %.40v with %+v in %d requests", text, rows, stats, store.requests.Load())
		}
	}
}

func TestScanNamesADamagedFile(t *testing.T) {
	f := newScanFixture(t, t.TempDir(), `{"id":1,"name":"n","required":false,"type":"long"}`, nil)
	file := f.write(iceberg.EntryContentData, nil, columns.ArrowSchema(f.meta.CurrentSchema()), `[{"n":1}]`).Build()
	f.add(1, file)
	f.check(storage.WriteFile(t.Context(), f.store, file.FilePath(), []byte("PAR1")))
	scan := f.scan()
	defer scan.Close()
	err := scan.Read(t.Context(), f.meta.CurrentSchema(), func(arrow.RecordBatch) error { return nil })
	if err == nil || !strings.Contains(err.Error(), file.FilePath()) {
		t.Errorf("got %v", err)
	}
}
