package collection_test

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/columns"
)

func (s *shelf) keyed(key string, files ...collection.File) (*collection.Published, error) {
	return s.Publish(s.Context(), "roads", collection.Publication{Files: files, Key: strings.Split(key, ",")})
}

func (s *shelf) repeats(err error, want collection.RepeatError) {
	s.Helper()
	if got, ok := errors.AsType[*collection.RepeatError](err); !ok || *got != want {
		s.Errorf("got error %v, want %v", err, &want)
	}
}

// layer writes a GeoPackage whose layer has the columns fid, code and name, from rows in SQL.
func (s *shelf) layer(key, rows string) collection.File {
	s.Helper()
	_ = os.Remove(s.path(key))
	db, err := sql.Open("sqlite", s.path(key))
	s.ok(err)
	_, err = db.Exec(`PRAGMA synchronous=OFF; CREATE TABLE gpkg_contents (table_name TEXT, data_type TEXT); INSERT INTO gpkg_contents VALUES ('t', 'attributes');
		CREATE TABLE t (fid INTEGER PRIMARY KEY, code TEXT, name TEXT); INSERT INTO t VALUES ` + rows)
	s.ok(errors.Join(err, db.Close()))
	return collection.File{Key: key, Path: s.path(key)}
}

func TestAKeyIsDeclaredKeptAndCleared(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("a.csv", "id,zone,size\n1,x,0.5\n2,x,1.5\n"), s.text("b.csv", "id,size\n3,2.5\n"))
	_, err := s.keyed("zone")
	s.fails(err, `zone = "x" is in a.csv more than once`, "zone is null in b.csv")
	_, err = s.keyed("size")
	s.fails(err, "size is double")
	_, err = s.keyed("nothing")
	s.fails(err, "id, zone, size")

	declared, err := s.keyed("ID")
	s.ok(err)
	s.outcome(declared, "1.1.0", "key set to id")
	s.equal("identifier", []any{len(declared.View.Schema.IdentifierFieldIDs), declared.View.Schema.Field(0).Required}, "[1 true]")
	again, err := s.keyed("id")
	s.ok(err)
	s.equal("declared twice", again.Created, false)

	_, err = s.try(s.text("b.csv", "id,size\n3,2.5\n2,7\n"))
	s.fails(err, "id = 2 is in both a.csv and b.csv")
	_, err = s.try(s.text("b.csv", "id,size\n3,2.5\n3,2.5\n"))
	s.fails(err, "id = 3 is in b.csv more than once")
	_, err = s.try(s.text("b.csv", "id,size\n3,2.5\n,7\n"))
	s.fails(err, "b.csv", "no id")
	_, err = s.try(anew(s.text("c.csv", "id,size\n9,1\n1,7\n")))
	s.repeats(err, collection.RepeatError{File: "c.csv", Of: "a.csv", Key: "id = 1"})
	plan := s.plan(s.text("c.csv", "id,size\n3,7\n"))
	_, err = s.commit(plan, s.stage(plan))
	s.repeats(err, collection.RepeatError{File: "c.csv", Of: "b.csv", Key: "id = 3"})

	moved := s.add(s.text("a.csv", "id,zone,size\n1,y,0.5\n"), s.text("b.csv", "id,size\n3,2.5\n2,1.5\n"))
	s.equal("counts", moved.Rows, "{1 1 1}")
	s.outcome(s.publish(collection.Publication{NoKey: true}), "1.3.0", "key cleared")
	s.add(s.text("b.csv", "id,size\n1,3\n,4\n"))
	s.equal("ids", s.values("", "id"), "[1 1 null]")
}

func TestADeepCheckFindsKeysThatAnotherEngineRepeated(t *testing.T) {
	s := newShelf(t)
	_, err := s.keyed("id", s.text("a.csv", "id,n\n1,5\n2,5\n"))
	s.ok(err)
	s.commitOutside(func(batch arrow.RecordBatch) arrow.RecordBatch {
		twice, err := columns.Concatenate([]arrow.RecordBatch{batch, batch.NewSlice(0, 1)})
		s.ok(err)
		return twice
	})
	s.add(s.text("b.csv", "id,n\n3,5\n")) // is not to blame
	problems, err := s.Verify(t.Context(), "roads", true)
	s.ok(err)
	if len(problems) != 1 || problems[0].Kind != collection.BadKey || !strings.Contains(problems[0].Text, "id = 1 is in a.csv more than once") {
		t.Errorf("got %v", problems)
	}
}

func TestAKeyNeedsIceberg(t *testing.T) {
	s := newShelf(t)
	_, err := collection.NewFiles(s.root).Publish(t.Context(), "roads", collection.Publication{Files: []collection.File{s.text("a.csv", "id\n1\n")}, Key: []string{"id"}})
	s.equal("unsupported", errors.Is(err, collection.ErrUnsupported), true)
}

func TestAFidIsOnlyAFilesNumbering(t *testing.T) {
	s := newShelf(t)
	s.add(s.layer("p.gpkg", `(1,'a','x'), (2,'b','x'), (3,'c','x')`))
	s.equal("an edit", s.add(s.layer("p.gpkg", `(1,'a','x'), (2,'b','y'), (3,'c','x')`)).Rows, "{0 0 1}")
	renumbered := s.add(s.layer("p.gpkg", `(1,'c','x'), (2,'a','x'), (7,'b','y')`))
	s.equal("renumbered", []any{renumbered.Created, renumbered.Skipped}, "[false [p.gpkg]]")
	s.equal("renumbered and edited", s.add(s.layer("p.gpkg", `(1,'b','y'), (2,'c','x'), (3,'d','x')`)).Rows, "{1 1 0}")
	s.equal("numbers stay distinct", s.values("", "fid"), "[2 3 4]")
	_, err := s.try(s.layer("q.gpkg", `(11,'b','y'), (12,'c','x'), (13,'e','x')`))
	s.repeats(err, collection.RepeatError{File: "q.gpkg", Of: "p.gpkg"})

	keyed, err := s.keyed("code")
	s.ok(err)
	s.equal("beside a key", names(keyed.View.Schema), "[code name]")
	s.equal("by the key", s.add(s.layer("p.gpkg", `(5,'b','z'), (6,'c','x'), (7,'d','x')`)).Rows, "{0 0 1}")
	s.equal("columns", names(s.open("").Schema), "[code name]")
	keyed, err = s.keyed("fid", s.layer("p.gpkg", `(5,'b','z'), (6,'c','x'), (8,'d','x')`))
	s.ok(err)
	s.equal("as the key", []any{names(keyed.View.Schema), s.values("", "fid")}, "[[code name fid] [5 6 8]]")
}

func TestTheLastNumberIsCheckedAmongScatteredEdits(t *testing.T) {
	s := newShelf(t)
	spans := func(lastCode, edit string) int {
		var rows strings.Builder
		for fid := 1; fid < 190_000; fid++ { // in more row groups than are sampled
			fmt.Fprintf(&rows, "(%d,'c%[1]d','%s'),", fid, map[bool]string{true: edit}[fid%5000 == 0])
		}
		fmt.Fprintf(&rows, "(190000,'%s','%s')", lastCode, edit)
		return len(s.add(s.layer("p.gpkg", rows.String())).View.Assets["p.gpkg"].Numbers.Spans)
	}
	s.equal("spans at first, after an edit of the last row, and after its replacement", []int{spans("a", "x"), spans("a", "y"), spans("b", "z")}, "[1 1 2]")
}

func TestANewFileMayNotRepeatAnother(t *testing.T) {
	s := newShelf(t)
	csv := func(key string, first, count int) collection.File {
		text := "id,name\n"
		for id := first; id < first+count; id++ {
			text += fmt.Sprintf("%d,n%d\n", id, id)
		}
		return s.text(key, text)
	}
	_, err := s.try(csv("a.csv", 0, 500), csv("b.csv", 20, 500))
	s.repeats(err, collection.RepeatError{File: "b.csv", Of: "a.csv"})
	s.add(csv("a.csv", 0, 500), csv("few.csv", 480, 300))
	_, err = s.try(csv("all.csv", -5000, 5450))
	s.repeats(err, collection.RepeatError{File: "all.csv", Of: "a.csv"})
	s.add(anew(csv("all.csv", -5000, 5450)))

	s = newShelf(t)
	s.add(s.table("a.parquet", `[{"id": 1, "name": "n1"}, {"id": 2, "name": "n2"}]`, field("id", int32s), field("name", texts)))
	wider := s.table("b.parquet", `[{"name": "n2", "id": 2}, {"name": "n1", "id": 1}]`, field("name", texts), field("id", int64s))
	for _, file := range []collection.File{wider, csv("b.csv", 1, 2), s.text("more.csv", "id,name,size\n1,n1,5\n2,n2,6\n")} {
		_, err = s.try(file)
		s.repeats(err, collection.RepeatError{File: file.Key, Of: "a.parquet"})
	}
	wider.Replaces = "a.parquet"
	replaced := s.add(wider)
	s.equal("replaced by equal rows", []any{replaced.Created, replaced.Rows, s.values("", "id")}, "[true {0 0 0} [1 2]]")
}

func TestASaveThatChangesNoRowMakesNoVersion(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("a.csv", "id,name\n1,x\n2,y\n2,y\n"))
	before, file := s.stored(), s.text("a.csv", "name,id\r\ny,2\r\n\"x\",1\r\ny,2\r\n")
	resaved := s.add(file)
	sum, err := collection.ChecksumOf(t.Context(), file.Path)
	s.ok(err)
	s.equal("resaved", []any{resaved.Created, resaved.Skipped, resaved.Checksums["a.csv"], s.stored()}, []any{false, "[a.csv]", sum, before})
	beside := s.add(file, s.text("b.csv", "id\n7\n"))
	s.equal("beside a change", []any{beside.View.Version.Changes, beside.Skipped, beside.Rows}, "[[b.csv] [a.csv] {1 0 0}]")
	s.equal("one of two equal rows", s.add(s.text("a.csv", "id,name\n1,x\n2,y\n")).Rows, "{0 1 0}")
	s.equal("an empty column", s.add(s.text("a.csv", "id,name,note\n1,x,\n2,y,\n")).Created, true)
}

func TestTimesOfEitherPrecisionShareACollection(t *testing.T) {
	at := func(s *shelf, key, fraction string) collection.File {
		return s.table(key, `[{"at": "1970-01-01T00:00:01.`+fraction+`"}]`, field("at", &arrow.TimestampType{Unit: arrow.Nanosecond}))
	}
	for name, order := range map[string][][]string{"coarse first": {{"a"}, {"b"}}, "fine first": {{"b"}, {"a"}}, "together": {{"a", "b"}}, "together, fine first": {{"b", "a"}}} {
		s := newShelf(t)
		for _, keys := range order {
			var files []collection.File
			for _, key := range keys {
				files = append(files, at(s, key+".parquet", map[string]string{"a": "5", "b": "000000007"}[key]))
			}
			s.add(files...)
		}
		s.equal(name, s.values("", "at"), "[1000000007 1500000000]")
		s.outcome(s.add(at(s, "a.parquet", "25"), at(s, "b.parquet", "000000008")), s.open("").Version.Number)
		s.equal(name, s.values("", "at"), "[1000000008 1250000000]")
	}
}
