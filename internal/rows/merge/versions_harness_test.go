package merge

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/query"
)

type tester interface {
	Helper()
	Cleanup(func())
	Context() context.Context
	Fatalf(string, ...any)
}

// branch is the collection "lots" on one branch of a catalog in memory.
type branch struct {
	tester
	*ingest.Writer
	dir string
}

func newMain(t tester, dir string) *branch {
	return &branch{t, ingest.NewWriter(&history.Tables{Catalog: lake.NewMemoryCatalog()}, ingest.Options{}), dir}
}

func (b *branch) ok(err error) {
	if b.Helper(); err != nil {
		b.Fatalf("%v", err)
	}
}

func (b *branch) equal(what string, got, want any) {
	if b.Helper(); fmt.Sprint(got) != fmt.Sprint(want) {
		b.Fatalf("%s:\ngot  %v\nwant %v", what, got, want)
	}
}

func (b *branch) fork(name string) *branch {
	_, err := b.CreateBranch(b.Context(), name)
	b.ok(err)
	return &branch{b.tester, ingest.NewWriter(b.On(name), ingest.Options{}), b.dir}
}

func (b *branch) head() *history.View {
	b.Helper()
	view, err := b.Open(b.Context(), "lots", "")
	b.ok(err)
	return view
}

func (b *branch) publish(p ingest.Publication) *ingest.Published {
	b.Helper()
	published, err := b.Publish(b.Context(), "lots", p)
	b.ok(err)
	return published
}

func (b *branch) text(key, content string) ingest.File {
	path := filepath.Join(b.dir, key)
	b.ok(os.WriteFile(path, []byte(content), 0o666))
	return ingest.File{Key: key, Path: path, New: true}
}

func (b *branch) add(files ...ingest.File) {
	b.Helper()
	b.publish(ingest.Publication{Files: files})
}

// change commits what stage does to the table.
func (b *branch) change(stage func(*lake.Txn) error) {
	b.Helper()
	txn, err := b.Begin(b.Context(), "lots")
	b.ok(err)
	b.ok(stage(txn))
	b.ok(lake.Commit(b.Context(), txn))
}

func (b *branch) request(source *history.View) VersionsRequest {
	base, release, err := openBase(b.Context(), b.Writer, b.head(), source)
	b.Cleanup(release)
	b.ok(err)
	return VersionsRequest{Base: base, Target: b.head(), Source: source}
}

// merge gives every conflict to one side, and commits. It lists the conflicts as asset:key, or for a row that is matched
// by content, as asset:id base/ours/theirs with its values in the column "id".
func (b *branch) merge(r VersionsRequest, winner int) (published *ingest.Published, conflicts []string) {
	b.Helper()
	r.Choices = map[string]map[string]int{}
	for range 10 {
		v, err := OfVersions(b.Context(), r)
		b.ok(err)
		for name, asset := range v.Conflicts() {
			if r.Choices[name] == nil {
				r.Choices[name] = map[string]int{}
			}
			for _, c := range asset.Conflicts {
				r.Choices[name][c.ID], conflicts = winner, append(conflicts, name+":"+subjectOf(c))
			}
		}
		if len(v.Conflicts()) == 0 {
			b.change(func(txn *lake.Txn) error {
				published, err = v.Stage(b.Context(), b.Writer, txn, ingest.Publication{Merges: r.Source.Version.SnapshotID})
				return err
			})
		}
		if v.Close(); published != nil {
			slices.Sort(conflicts)
			return published, conflicts
		}
	}
	b.Fatalf("the choices do not settle %v", conflicts)
	return nil, nil
}

func subjectOf(c Conflict) string {
	at := slices.IndexFunc(c.Cells, func(cell Cell) bool { return cell.Column == "id" })
	if c.Kind != Unkeyed || at < 0 {
		return c.Key
	}
	text := func(value *string) string { return *cmp.Or(value, new("-")) }
	return fmt.Sprintf("id %s/%s/%s", text(c.Cells[at].Base), text(c.Cells[at].Ours), text(c.Cells[at].Theirs))
}

// rows returns the rows of an asset, or of the table for "", without their nulls.
func (b *branch) rows(key string) (rows []map[string]string) {
	b.Helper()
	s, err := query.Select(b.Context(), b.head(), query.Query{Asset: key})
	b.ok(err)
	defer s.Close()
	b.ok(s.Read(b.Context(), func(batch arrow.RecordBatch) error {
		for i := range int(batch.NumRows()) {
			row := map[string]string{}
			for c, values := range batch.Columns() {
				if !columns.IsNull(values, i) {
					row[batch.ColumnName(c)] = string(columns.AppendText(nil, values, i))
				}
			}
			rows = append(rows, row)
		}
		return nil
	}))
	return rows
}

// listing is [branch.rows] as sorted text.
func (b *branch) listing(key string) string {
	var lines []string
	for _, row := range b.rows(key) {
		lines = append(lines, strings.TrimPrefix(fmt.Sprint(row), "map"))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// within counts the rows in a window.
func (b *branch) within(box ...float64) int64 {
	s, err := query.Select(b.Context(), b.head(), query.Query{BBox: box})
	b.ok(err)
	defer s.Close()
	rows, err := s.Count(b.Context())
	b.ok(err)
	return rows
}

func (b *branch) restored(key string) ingest.File {
	file := ingest.File{Key: key, Path: filepath.Join(b.dir, key), New: true}
	b.ok(os.RemoveAll(file.Path))
	_, err := query.Restore(b.Context(), b.head(), nil, key, file.Path, query.RestoreOptions{})
	b.ok(err)
	return file
}

// checkSound also checks that each asset is as its restored file says.
func (b *branch) checkSound() {
	b.Helper()
	problems, err := b.Verify(b.Context(), "lots", true)
	b.ok(err)
	b.equal("problems", problems, []history.Problem{})
	var files []ingest.File
	view := b.head()
	for _, key := range view.RowAssets() {
		if !view.Foreign {
			b.equal("rows of "+key, view.Assets[key].Rows, len(b.rows(key)))
		}
		files = append(files, b.restored(key))
	}
	again := b.publish(ingest.Publication{Files: files, DryRun: true})
	b.equal(fmt.Sprint("adding the restored files makes a version, with ", again.Rows, again.Differences), again.Created, false)
}

// spelling says how a sheet becomes a file.
type spelling struct {
	// names holds the columns that have been renamed, and numbers each row's fid in a GeoPackage.
	names   map[string]string
	numbers map[int]int
	// padded makes rows large enough for their files to get delete files.
	padded bool
	// labelled gives each row a text that no other has.
	labelled bool
}

func (b *branch) file(key string, s sheet, how spelling) ingest.File {
	b.Helper()
	shape := sink.Shape{Layer: "lots", Geo: &geo.Metadata{Primary: "geom", Columns: []geo.Column{{Name: "geom"}}}}
	var cells []func(id int, to array.Builder)
	add := func(name string, t arrow.DataType, cell func(int, array.Builder)) {
		shape.Fields, cells = append(shape.Fields, arrow.Field{Name: name, Type: t, Nullable: true}), append(cells, cell)
	}
	number := func(n int, to array.Builder) {
		if n == 0 {
			to.AppendNull()
		} else {
			b.ok(to.AppendValueFromString(strconv.Itoa(n)))
		}
	}
	reader := "Parquet"
	if how.numbers != nil {
		reader, shape.RowID = "GeoPackage", "fid"
		add("fid", arrow.PrimitiveTypes.Int64, func(id int, to array.Builder) { number(how.numbers[id], to) })
	}
	add("geom", arrow.BinaryTypes.Binary, func(id int, to array.Builder) {
		point := binary.LittleEndian.AppendUint64([]byte{1, 1, 0, 0, 0}, math.Float64bits(float64(id)))
		to.(*array.BinaryBuilder).Append(binary.LittleEndian.AppendUint64(point, math.Float64bits(float64(1+s.rows[id]["y"]))))
	})
	for _, name := range s.columns() {
		t := arrow.PrimitiveTypes.Int32
		if s.wide[name] {
			t = arrow.PrimitiveTypes.Int64
		}
		add(name+how.names[name], t, func(id int, to array.Builder) { number(s.rows[id][name], to) })
	}
	if how.labelled {
		add("label", arrow.BinaryTypes.String, func(id int, to array.Builder) { to.(*array.StringBuilder).Append(fmt.Sprint("lot ", id)) })
	}
	if how.padded {
		add("pad", arrow.BinaryTypes.Binary, func(id int, to array.Builder) {
			pad := make([]byte, 4<<10)
			_, _ = rand.NewChaCha8([32]byte{byte(id)}).Read(pad)
			to.(*array.BinaryBuilder).Append(pad)
		})
	}
	batch := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(shape.Fields, nil))
	for _, id := range slices.Sorted(maps.Keys(s.rows)) {
		for i, cell := range cells {
			cell(id, batch.Field(i))
		}
	}
	path := filepath.Join(b.dir, key)
	b.ok(os.RemoveAll(path))
	_, err := format.Restore(b.Context(), path, reader, shape, func(to sink.Sink) error {
		if len(s.rows) == 0 {
			return nil
		}
		return feed(to, batch.NewRecordBatch())
	}, nil)
	b.ok(err)
	return ingest.File{Key: key, Path: path, New: true}
}
