package merge

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/ingest"
)

// do takes steps with semicolons between them: "a.csv=id,x 1,2" adds a file, whose lines have spaces between them,
// "rm a.csv" removes one, "mv a.csv b.csv" renames one, "key id" sets the key, and "insert {...}" and "delete {...}", by id, are another engine's.
func (b *branch) do(steps string) {
	b.Helper()
	for step := range strings.SplitSeq(steps, ";") {
		switch words := strings.Fields(step); {
		case len(words) == 0:
		case words[0] == "rm":
			b.publish(ingest.Publication{Remove: words[1:]})
		case words[0] == "key":
			b.publish(ingest.Publication{Key: words[1:]})
		case words[0] == "mv":
			file := b.restored(words[1])
			file.Key, file.Replaces = words[2], words[1]
			b.add(file)
		case words[0] == "insert", words[0] == "delete":
			b.writeOutside(words[1], words[0] == "delete")
		default:
			key, content, _ := strings.Cut(strings.Join(words, "\n")+"\n", "=")
			b.add(b.text(key, content))
		}
	}
}

func (b *branch) writeOutside(row string, deletes bool) {
	b.change(func(txn *lake.Txn) error { return b.stageOutside(txn, row, deletes) })
}

func (b *branch) stageOutside(txn *lake.Txn, row string, deletes bool) error {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns.ArrowSchema(txn.Metadata().CurrentSchema()), strings.NewReader("["+row+"]"))
	b.ok(err)
	w, err := txn.NewDataWriter(b.Context())
	b.ok(err)
	b.ok(w.Write(batch))
	file, err := w.Close(txn.Base().PartitionSpec(), nil, nil)
	b.ok(err)
	if deletes {
		id, _ := txn.Metadata().CurrentSchema().FindFieldByName("id")
		builder, err := iceberg.NewDataFileBuilder(txn.Base().PartitionSpec(), iceberg.EntryContentEqDeletes, file.FilePath(), iceberg.ParquetFile, nil, nil, nil, 1, file.FileSizeBytes())
		b.ok(err)
		file = builder.EqualityFieldIDs([]int{id.ID}).Build()
	}
	_, err = txn.AddSnapshot(b.Context(), lake.SnapshotChange{Add: []iceberg.DataFile{file}})
	return err
}

// contents gives each asset with its rows or its bytes, and then the number of rows that belong to none.
func (b *branch) contents() string {
	var all []string
	view := b.head()
	outside := view.Rows
	for _, key := range slices.Sorted(maps.Keys(view.Assets)) {
		var text strings.Builder
		if view.Assets[key].Format == "" {
			b.ok(view.CopyAsset(b.Context(), &text, key))
		} else {
			text.WriteString(b.listing(key))
			outside -= int64(len(b.rows(key)))
		}
		all = append(all, key+"="+strings.TrimSpace(text.String()))
	}
	if outside != 0 {
		all = append(all, fmt.Sprint("+", outside))
	}
	return strings.Join(all, " ")
}

func features(properties ...string) string {
	const start = `{"type":"Feature","geometry":null,"properties":`
	return `a.geojson={"type":"FeatureCollection","features":[` + start + strings.Join(properties, "},"+start) + "}]}"
}

func TestMergesOfFilesAndColumns(t *testing.T) {
	const keyed = "a.csv=id,v 1,p 2,q; key id"
	const twoFiles, move = keyed + "; b.csv=id,v 9,z", "a.csv=id,v 1,p; b.csv=id,v 9,z 2,q"
	for _, c := range []struct {
		name, base, one, other string
		// conflicts lists their keys. The outcome is ifOne or ifOther as that side wins them, and without any it is ifOne.
		conflicts, ifOne, ifOther, refusal string
	}{
		{name: "a rename and an edit", base: keyed, one: "mv a.csv b.csv", other: "a.csv=id,v 1,r 2,q", ifOne: "b.csv=[id:1 v:r][id:2 v:q]"},
		{name: "a rename and new bytes", base: "n.txt=1", one: "mv n.txt m.txt", other: "n.txt=2", ifOne: "m.txt=2"},
		{name: "bytes changed twice", base: "n.txt=1", one: "n.txt=2", other: "n.txt=3", conflicts: "n.txt", ifOne: "n.txt=2", ifOther: "n.txt=3"},
		{name: "the same bytes twice", base: "n.txt=1", one: "n.txt=2; m.txt=4", other: "n.txt=2; m.txt=4", ifOne: "m.txt=4 n.txt=2"},
		{name: "two new files of one name", base: keyed + "; rm a.csv", one: "n.txt=2", other: "n.txt=3", conflicts: "n.txt", ifOne: "n.txt=2", ifOther: "n.txt=3"},
		{name: "a removal on both sides", base: keyed + "; n.txt=1", one: "rm a.csv", other: "rm a.csv", ifOne: "n.txt=1"},
		{
			name: "an edit and a removal", base: keyed + "; n.txt=1", one: "rm a.csv", other: "a.csv=id,v 1,r 2,q",
			conflicts: "a.csv", ifOne: "n.txt=1", ifOther: "a.csv=[id:1 v:r][id:2 v:q] n.txt=1",
		},
		{
			name: "two renames", base: keyed, one: "mv a.csv b.csv; b.csv=id,v 1,r 2,q", other: "mv a.csv c.csv; c.csv=id,v 1,p 2,s",
			conflicts: "*", ifOne: "b.csv=[id:1 v:r][id:2 v:s]", ifOther: "c.csv=[id:1 v:r][id:2 v:s]",
		},
		{
			name: "a rename onto a new file", base: "n.txt=1", one: "mv n.txt m.txt", other: "m.txt=2",
			conflicts: "m.txt", ifOne: "m.txt=1", ifOther: "m.txt=2 n.txt=1",
		},
		{
			name: "one id for two assets", base: "n.txt=1", one: "a.csv=id,v 1,p; mv a.csv b.csv", other: "a.csv=id,v 2,q",
			ifOne: "a.csv=[id:2 v:q] b.csv=[id:1 v:p] n.txt=1",
		},
		{
			name: "two ids for one asset", base: "n.txt=1", one: "a.csv=id,v 1,p; mv a.csv b.csv", other: "b.csv=id,v 2,q",
			ifOne: "b.csv=[id:1 v:p][id:2 v:q] n.txt=1",
		},
		{name: "a column that became text", base: "a.csv=id,v 1,1 2,2; key id", one: "a.csv=id,v 1,p 2,2", other: "a.csv=id,v 1,1 2,3", ifOne: "a.csv=[id:1 v:p][id:2 v:3]"},
		{name: "a column that got its type", base: "a.csv=id,v,w 1,,p 2,,q; key id", one: "a.csv=id,v,w 1,5,p 2,,q", other: "a.csv=id,v,w 1,,r 2,,q", ifOne: "a.csv=[id:1 v:5 w:r][id:2 w:q]"},
		{
			name: "types that clash", base: keyed, one: "a.csv=id,v,w 1,p,1 2,q,2", other: "a.csv=id,v,w 1,p,true 2,q,false",
			conflicts: "a.csv", ifOne: "a.csv=[id:1 v:p w:1][id:2 v:q w:2]", ifOther: "a.csv=[id:1 v:p w:true][id:2 v:q w:false]",
		},
		{
			name: "a column dropped here and brought there", base: keyed, one: "a.csv=id 1 2", other: "b.csv=id,v 3,r",
			ifOne: "a.csv=[id:1][id:2] b.csv=[id:3 v:r]",
		},
		{name: "a key from one side", base: "a.csv=id,v,w 1,p,p", one: "key id; a.csv=id,v,w 1,q,p", other: "a.csv=id,v,w 1,p,r", ifOne: "a.csv=[id:1 v:q w:r]"},
		{name: "a key that the other side repeats", base: "a.csv=id,v 1,p", one: "key id", other: "b.csv=id,v 1,q", refusal: "id = 1 is in both a.csv and b.csv"},
		{name: "a key that the base lacks", base: "a.csv=v p q", one: "a.csv=id,v 1,p 2,q 3,r; key id", other: "a.csv=id,v 1,p 2,q 3,s; key id", refusal: "id = 3"},
		{name: "a key that the base repeats", base: "a.csv=id,v 1,p 1,q", one: "a.csv=id,v 1,p 2,q 3,r; key id", other: "a.csv=id,v 1,p 2,q 3,s; key id", refusal: "id = 3"},
		{name: "a key that the other side lacks", base: "a.csv=id,v 1,p", one: "key id", other: "b.csv=id,v ,q 3,r", refusal: "id is null in b.csv"},
		{name: "one key in two assets", base: keyed, one: "a.csv=id,v 1,p 2,q 3,r", other: "b.csv=id,v 3,s", refusal: "id = 3 is in both a.csv and b.csv"},
		{name: "the same rows under two names", base: "n.txt=1", one: "a.csv=id,v 1,p 2,q", other: "b.csv=id,v 1,p 2,q 3,r", refusal: "repeats rows of"},
		{name: "the same rows with another column", base: "n.txt=1", one: "a.csv=id,v 1,p 2,q", other: "b.csv=id,v,w 1,p,5 2,q,6", refusal: "repeats rows of"},
		{name: "a new file and the same rows appended", base: "a.csv=id,v 1,p", one: "a.csv=id,v 1,p 2,q 3,r", other: "b.csv=id,v 2,q 3,r", refusal: "repeats rows of"},
		{name: "the same rows appended to two files", base: "a.csv=id,v 1,p; b.csv=id,v 2,q", one: "a.csv=id,v 1,p 3,r 4,s", other: "b.csv=id,v 2,q 3,r 4,s", refusal: "repeats rows of"},
		{
			name: "a meant copy and an edit", base: "a.csv=id,v 1,p 2,q", one: "a.csv=id,v 1,p 2,q 3,r", other: "b.csv=id,v 1,p 2,q",
			ifOne: "a.csv=[id:1 v:p][id:2 v:q][id:3 v:r] b.csv=[id:1 v:p][id:2 v:q]",
		},
		{
			name: "two states of one new file", base: "n.txt=1", one: "a.csv=n,v a,1 b,2 c,3", other: "a.csv=n,v a,1 b,20 c,3",
			conflicts: "a.csv", ifOne: "a.csv=[n:a v:1][n:b v:2][n:c v:3] n.txt=1", ifOther: "a.csv=[n:a v:1][n:b v:20][n:c v:3] n.txt=1",
		},
		{name: "one new file that extends the other", base: "n.txt=1", one: "a.csv=n,v a,1", other: "a.csv=n,v a,1 b,2", ifOne: "a.csv=[n:a v:1][n:b v:2] n.txt=1"},
		{name: "a move and a delete", base: twoFiles, one: move, other: "a.csv=id,v 1,p", refusal: "moved row 2 from a.csv to b.csv, and the other deleted it"},
		{name: "a move and a new column", base: twoFiles, one: move, other: "a.csv=id,v,w 1,p,x 2,q,y", refusal: "gave it a value in column w"},
		{name: "an engine's row in place of a deleted one", base: keyed, one: `delete {"id":2}; insert {"id":2}`, other: "a.csv=id,v 1,p", refusal: "to the rows that another engine wrote"},
		{name: "a move on both sides", base: twoFiles, one: move, other: move + "; a.csv=id,v 1,r", ifOne: "a.csv=[id:1 v:r] b.csv=[id:2 v:q][id:9 v:z]"},
		{name: "a move and another row's new column", base: twoFiles, one: move, other: "a.csv=id,v,w 1,p,x 2,q,", ifOne: "a.csv=[id:1 v:p w:x] b.csv=[id:2 v:q][id:9 v:z]"},
		{
			name: "a move and the same value in a new column", base: twoFiles, one: "a.csv=id,v 1,p; b.csv=id,v,w 9,z, 2,q,y", other: "a.csv=id,v,w 1,p,x 2,q,y",
			ifOne: "a.csv=[id:1 v:p w:x] b.csv=[id:2 v:q w:y][id:9 v:z]",
		},
		{
			name: "numbers that became text", base: "a.csv=id,v,w 1,1.10,p 2,2.20,p 3,3.30,p 4,NA,p; key id",
			one: "a.csv=id,v,w 1,1.10,p 2,2.20,p 3,3.30,p 4,NA,p 5,tbc,p", other: "a.csv=id,v,w 1,1.10,q 2,2.25,p",
			ifOne: "a.csv=[id:1 v:1.10 w:q][id:2 v:2.25 w:p][id:5 v:tbc w:p]",
		},
		{
			name: "numbers that became text, without a key", base: "a.csv=n,v a,1.50 b,2.50", one: "a.csv=n,v a,1.50 b,2.50 c,3.50 d,tbc", other: "a.csv=n,v a,1.50 b,2.50 c,3.50",
			ifOne: "a.csv=[n:a v:1.50][n:b v:2.50][n:c v:3.50][n:d v:tbc]",
		},
		{
			name: "dates and booleans that became text", base: "a.csv=id,d,b 1,31.01.2024,TRUE 2,30.01.2024,FALSE; key id",
			one: "a.csv=id,d,b 1,31.01.2024,TRUE 2,30.01.2024,FALSE 3,soon,maybe", other: "a.csv=id,d,b 1,31.01.2024,TRUE",
			ifOne: "a.csv=[b:TRUE d:31.01.2024 id:1][b:maybe d:soon id:3]",
		},
		{
			name: "a number that became a code", base: "a.csv=id,v 1,7 2,8; key id", one: "a.csv=id,v 1,007 2,008", other: "a.csv=id,v 1,9 2,8",
			conflicts: "1", ifOne: "a.csv=[id:1 v:007][id:2 v:008]", ifOther: "a.csv=[id:1 v:9][id:2 v:008]",
		},
		{
			name: "new files with a column of their own each", base: "a.csv=n,x a,1", one: "b.csv=n,y a,3 b,4", other: "c.csv=n,z a,5 b,6",
			ifOne: "a.csv=[n:a x:1] b.csv=[n:a y:3][n:b y:4] c.csv=[n:a z:5][n:b z:6]",
		},
		{name: "new files with no column in common", base: "a.csv=x 1", one: "b.csv=y 2", other: "c.csv=z 3", ifOne: "a.csv=[x:1] b.csv=[y:2] c.csv=[z:3]"},
		{name: "appended rows with another column", base: "a.csv=id,v 1,p", one: "a.csv=id,v 1,p 2,q 3,r; c.csv=x 1", other: "b.csv=id,v,w 2,q,5 3,r,6", refusal: "repeats rows of"},
		{
			name: "dates with the day first that became text", base: "a.csv=id,d 1,25/01/2020 2,03/02/2020 3,N/A 4,04/02/2020; key id",
			one: "a.csv=id,d 1,25/01/2020 2,03/02/2020 3,N/A 4,04/02/2020 5,tbc", other: "a.csv=id,d 1,26/01/2020 4,04/02/2020",
			ifOne: "a.csv=[d:04/02/2020 id:4][d:2020-01-26 id:1][d:tbc id:5]",
		},
		{
			name: "dates with the month first that became text", base: "a.csv=id,d 1,01/25/2020 2,03/02/2020 3,04/02/2020; key id",
			one: "a.csv=id,d 2,03/02/2020 3,02/04/2020 4,tbc", other: "a.csv=id,d 1,01/25/2020",
			conflicts: "3", ifOne: "a.csv=[d:02/04/2020 id:3][d:tbc id:4]", ifOther: "a.csv=[d:tbc id:4]",
		},
		{name: "an infinity that became text", base: "a.csv=id,v 1,1.5 2,inf; key id", one: "a.csv=id,v 1,1.5 2,inf 3,tbc", other: "a.csv=id,v 1,1.5", ifOne: "a.csv=[id:1 v:1.5][id:3 v:tbc]"},
		{name: "two spellings of a number", base: "a.csv=n,v a,1.1 a,1.2", one: "a.csv=n,v a,1.1 a,1.2 a,1.10 a,1.11rc", other: "a.csv=n,v a,1.2", ifOne: "a.csv=[n:a v:1.10][n:a v:1.11rc][n:a v:1.2]"},
		{
			name: "two spellings of a number in different rows", base: "a.csv=n,v a,1.50 b,1.5", one: "a.csv=n,v a,1.50 b,1.5 c,tbc", other: "a.csv=n,v b,1.5",
			ifOne: "a.csv=[n:b v:1.5][n:c v:tbc]",
		},
		{
			name: "each side's own spelling", base: "a.csv=id,v 1,1.10 2,2.5; key id", one: "a.csv=id,v 1,1.10 2,2.5 3,x", other: "a.csv=id,v 1,1.1 2,2.5 4,y",
			conflicts: "1", ifOne: "a.csv=[id:1 v:1.10][id:2 v:2.5][id:3 v:x][id:4 v:y]", ifOther: "a.csv=[id:1 v:1.1][id:2 v:2.5][id:3 v:x][id:4 v:y]",
		},
		{
			name: "two spellings, and neither is plain", base: "a.csv=n,v a,1.10 a,1.2", one: "a.csv=n,v a,1.10 a,1.2 a,1.100 a,x", other: "a.csv=n,v a,1.2",
			conflicts: "a.csv", ifOne: "a.csv=[n:a v:1.100][n:a v:1.10][n:a v:1.2][n:a v:x]", ifOther: "a.csv=[n:a v:1.2]",
		},
		{
			name: "sites and their readings", base: "a.csv=n,v a,1; names.csv=n a", one: "a.csv=n,v a,1 x,1 y,2", other: "names.csv=n a x y",
			ifOne: "a.csv=[n:a v:1][n:x v:1][n:y v:2] names.csv=[n:a][n:x][n:y]",
		},
		{name: "two keys", base: "a.csv=id,v 1,p", one: "key id", other: "key v", refusal: "another key"},
		{
			name: "other engines' rows", base: keyed + `; insert {"id":7}; n.txt=1`, one: `insert {"id":8}; insert {"id":6}`, other: `insert {"id":9}; insert {"id":6}; a.csv=id,v 1,r`,
			ifOne: "a.csv=[id:1 v:r] n.txt=1 +4",
		},
		{
			name: "other engines' rows in conflict", base: keyed, one: `insert {"id":8,"v":"r"}`, other: `insert {"id":8,"v":"s"}`,
			conflicts: "8", ifOne: "a.csv=[id:1 v:p][id:2 v:q] +1", ifOther: "a.csv=[id:1 v:p][id:2 v:q] +1",
		},
		{name: "an equality delete", base: keyed, one: `delete {"id":1}`, other: "a.csv=id,v 1,p 2,r", ifOne: "a.csv=[id:2 v:r]"},
		{name: "an equality delete and a new file", base: keyed, one: `delete {"id":1}; delete {"id":3}`, other: "b.csv=id,v 3,r", ifOne: "a.csv=[id:2 v:q] b.csv=[id:3 v:r]"},
		{
			name: "an equality delete and an edit", base: keyed, one: `delete {"id":1}`, other: "a.csv=id,v 1,r 2,q",
			conflicts: "1", ifOne: "a.csv=[id:2 v:q]", ifOther: "a.csv=[id:1 v:r][id:2 v:q]",
		},
		{
			name: "members of a struct", base: features(`{"id":1,"s":{"a":1}}`, `{"id":2,"s":{"a":2}}`) + "; key id",
			one: features(`{"id":1,"s":{"a":1,"b":5}}`, `{"id":2,"s":{"a":2}}`), other: features(`{"id":1,"s":{"a":1}}`, `{"id":2,"s":{"a":2,"b":6,"c":[7]}}`),
			ifOne: `a.geojson=[id:1 s:{"a":1,"b":5,"c":null}][id:2 s:{"a":2,"b":6,"c":[7]}]`,
		},
		{
			name: "a dropped member of a struct", base: features(`{"id":1,"s":{"a":1,"b":1}}`, `{"id":2,"s":{"a":2,"b":2}}`) + "; key id",
			one: features(`{"id":1,"s":{"a":1}}`, `{"id":2,"s":{"a":2}}`), other: features(`{"id":1,"s":{"a":1,"b":1}}`, `{"id":2,"s":{"a":3,"b":2}}`),
			conflicts: "2", ifOne: `a.geojson=[id:1 s:{"a":1}][id:2 s:{"a":2}]`, ifOther: `a.geojson=[id:1 s:{"a":1}][id:2 s:{"a":3}]`,
		},
		{name: "geometry from both sides", base: "n.txt=1", one: "a.csv=lon,lat 1,2", other: "b.csv=lon,lat 3,4", ifOne: "*"},
	} {
		for way := range 4 {
			t.Run(fmt.Sprint(c.name, " ", way), func(t *testing.T) {
				one := newMain(t, t.TempDir())
				one.do(c.base)
				other := one.fork("other")
				if way%2 == 1 {
					one, other = other, one
				}
				one.do(c.one)
				other.do(c.other)
				r, winner, want := one.request(other.head()), Ours, c.ifOne
				if way >= 2 && c.conflicts != "" {
					winner, want = Theirs, c.ifOther
				} else if way >= 2 {
					one, r = other, other.request(one.head())
				}
				if c.refusal != "" {
					if _, err := OfVersions(t.Context(), r); !errors.Is(err, ErrUnmergeable) || !strings.Contains(err.Error(), c.refusal) {
						t.Fatalf("got %v, want a refusal with %q", err, c.refusal)
					}
					return
				}
				_, conflicts := one.merge(r, winner)
				if one.equal("conflicts", len(conflicts), count(c.conflicts != "")); c.conflicts != "*" && c.conflicts != "" {
					one.equal("conflict", conflicts[0][strings.LastIndex(conflicts[0], ":")+1:], c.conflicts)
				}
				if want != "*" {
					one.equal("contents", one.contents(), want)
				} else {
					one.equal("rows that a window finds", one.within(0, 0, 5, 5), 2)
				}
				one.checkSound()
			})
		}
	}
}

func numbered(rows int) (sheet, spelling) {
	s, how := sheet{map[int]map[string]int{}, map[string]string{"id": "id", "a": "a", "b": "b"}, nil}, spelling{numbers: map[int]int{}, padded: true}
	for id := 1; id <= rows; id++ {
		s.rows[id], how.numbers[id] = map[string]int{"id": id, "a": 1, "b": 1}, id
	}
	return s, how
}

func dataFiles(b *branch, view *history.View) (locations []string) {
	s, err := scan.New(b.Context(), view.Table, view.Snapshot)
	b.ok(err)
	for _, entry := range s.Files {
		locations = append(locations, entry.DataFile().FilePath())
	}
	return locations
}

// expire removes every snapshot that no tag or branch names, as other engines do.
func (b *branch) expire() {
	b.change(func(txn *lake.Txn) error {
		var ids []int64
		for _, snapshot := range txn.Base().Snapshots() {
			ids = append(ids, snapshot.SnapshotID)
		}
		for _, ref := range txn.Base().Refs() {
			ids = slices.DeleteFunc(ids, func(id int64) bool { return id == ref.SnapshotID })
		}
		return txn.RemoveSnapshots(ids)
	})
}

// forkOutside makes a branch as another engine does.
func (b *branch) forkOutside(name string) *branch {
	b.change(func(txn *lake.Txn) error { return txn.SetBranch(name, txn.Base().CurrentSnapshot().SnapshotID) })
	return &branch{b.tester, ingest.NewWriter(b.On(name), ingest.Options{}), b.dir}
}

func (b *branch) mergeBranch(name string) error {
	_, err := Branch(b.Context(), b.Writer, name, BranchOptions{})
	return err
}

func (b *branch) prune() {
	_, err := b.Prune(b.Context(), "lots", history.PruneOptions{Keep: 1})
	b.ok(err)
}

func TestAnotherEnginesRowThatBothSidesHadStaysDeleted(t *testing.T) {
	const insert = `insert {"id":7}`
	for name, share := range map[string]func(main *branch) *branch{
		"before the branch": func(main *branch) *branch {
			main.do(insert)
			return main.fork("other")
		},
		"before a branch of a branch": func(main *branch) *branch {
			first := main.fork("first")
			first.do(insert)
			other := first.fork("other")
			main.ok(main.mergeBranch("first"))
			return other
		},
		"merged from main": func(main *branch) *branch {
			other := main.fork("other")
			main.do(insert)
			other.ok(other.mergeBranch("main"))
			return other
		},
		"merged into main": func(main *branch) *branch {
			other := main.fork("other")
			other.do(insert)
			main.ok(main.mergeBranch("other"))
			return other
		},
	} {
		t.Run(name, func(t *testing.T) {
			main := newMain(t, t.TempDir())
			main.do("a.csv=id,v 1,p; key id")
			other := share(main)
			main.equal("shared", main.contents()+" and "+other.contents(), "a.csv=[id:1 v:p] +1 and a.csv=[id:1 v:p] +1")
			other.do(`a.csv=id,v 1,q; insert {"id":8}; insert {"id":9}`)
			main.do(`delete {"id":7}; n.txt=1; n.txt=2; rm n.txt`)
			main.expire()
			main.prune()
			main.ok(main.mergeBranch("other"))
			main.equal("rows", main.listing(""), "[id:1 v:q][id:8][id:9]")
			main.ok(main.DeleteBranch(t.Context(), "other", false))
		})
	}
}

func TestAnotherEnginesRowStaysDeletedInACollectionNewerThanTheBranch(t *testing.T) {
	main := newMain(t, t.TempDir())
	other := main.fork("other")
	main.do(`a.csv=id,v 1,p; key id; insert {"id":7}; insert {"id":8}`)
	other.do("a.csv=id,v 1,q")
	main.do(`delete {"id":7}`)
	main.expire()
	main.ok(main.mergeBranch("other"))
	main.equal("rows", main.listing(""), "[id:1 v:q][id:8]")
}

func TestAMergeThatStopsOrIsADryRunRecordsNoOutsideChanges(t *testing.T) {
	main := newMain(t, t.TempDir())
	main.do("a.csv=id,v 1,p; key id")
	other := main.fork("other")
	other.do(`a.csv=id,v 1,q; insert {"id":7}`)
	_, err := Branch(t.Context(), main.Writer, "other", BranchOptions{DryRun: true})
	main.ok(err)
	main.do("a.csv=id,v 1,r")
	main.equal("conflicts", errors.Is(main.mergeBranch("other"), ErrConflicts), true)
	main.equal("version", other.head().Version.Number, "other@1")
}

func TestAnotherEnginesBranchMergesOnlyIfItStartsAtAVersion(t *testing.T) {
	main := newMain(t, t.TempDir())
	main.do("a.csv=id,v 1,p; key id")
	main.forkOutside("clean").do(`insert {"id":5}`)
	main.do("n.txt=1; n.txt=2; rm n.txt")
	main.prune()
	main.ok(main.mergeBranch("clean"))
	main.equal("rows", main.listing(""), "[id:1 v:p][id:5]")

	main.do(`insert {"id":7}`)
	late := main.forkOutside("late")
	late.do(`insert {"id":8}`)
	main.do(`delete {"id":7}`)
	for range 2 {
		_, err := late.Publish(t.Context(), "lots", ingest.Publication{Files: []ingest.File{late.text("n.txt", "3")}})
		main.equal("the add is refused", errors.Is(err, history.ErrNoVersion), true)
		main.equal("the merge is refused", errors.Is(main.mergeBranch("late"), history.ErrNoVersion), true)
		main.equal("it is unmerged", errors.Is(main.DeleteBranch(t.Context(), "late", false), history.ErrUnmerged), true)
		main.expire()
	}
}

func TestAMergeWritesOnlyTheRowsThatBothSidesChanged(t *testing.T) {
	for _, formatVersion := range []int{2, 3} {
		main := newMain(t, t.TempDir())
		s, how := numbered(40)
		main.add(main.file("a.gpkg", s, how))
		main.change(func(txn *lake.Txn) error { return txn.Apply(table.NewUpgradeFormatVersionUpdate(formatVersion)) })
		other, edited := main.fork("other"), s.clone()
		for id := 1; id <= 6; id++ {
			s.rows[id]["a"], edited.rows[id+5]["b"] = 2, 3
		}
		main.add(main.file("a.gpkg", s, how))
		other.add(other.file("a.gpkg", edited, how))
		known := append(dataFiles(main, main.head()), dataFiles(main, other.head())...)
		published, _ := main.merge(main.request(other.head()), Ours)
		main.equal("counts", published.Rows, history.RowCounts{Changed: 6})
		main.equal("rows written", published.View.Snapshot.Summary.Properties["added-records"], 6+1)
		main.equal("new files", len(slices.DeleteFunc(dataFiles(main, main.head()), func(location string) bool { return slices.Contains(known, location) })), 1)
		main.checkSound()

		other.merge(other.request(main.head()), Ours)
		main.equal("files after merging back", slices.Sorted(slices.Values(dataFiles(main, other.head()))), slices.Sorted(slices.Values(dataFiles(main, main.head()))))
		main.equal("asset after merging back", history.JSONText(other.head().Assets), history.JSONText(main.head().Assets))
		main.equal("rows after merging back", other.listing("a.gpkg"), main.listing("a.gpkg"))
	}
}

func TestAnEditDoesNotLandOnTheRowThatTookItsNumber(t *testing.T) {
	for replaced, want := range map[int]string{8: "[a.gpkg:id 8/20/8]", 7: "[a.gpkg:7]"} {
		main := newMain(t, t.TempDir())
		s, how := numbered(8)
		how.labelled = true
		main.add(main.file("a.gpkg", s, how))
		other, edited := main.fork("other"), s.clone()
		edited.rows[replaced]["b"] = 2
		other.add(other.file("a.gpkg", edited, how))
		delete(s.rows, replaced)
		s.rows[20], how.numbers[20] = map[string]int{"id": 20, "a": 1, "b": 1}, replaced
		main.add(main.file("a.gpkg", s, how))
		_, conflicts := main.merge(main.request(other.head()), Ours)
		main.equal("conflicts", conflicts, want)
		main.equal("the edit is there", strings.Contains(main.listing("a.gpkg"), "b:2"), false)
	}
}

func TestARevertDoesNotLandOnTheRowThatFilledAGap(t *testing.T) {
	main := newMain(t, t.TempDir())
	s, how := numbered(8)
	how.labelled = true
	main.add(main.file("a.gpkg", s, how))
	s.rows[2]["b"], s.rows[3]["b"] = 2, 2
	main.add(main.file("a.gpkg", s, how))
	version := main.head().Version.Number
	delete(s.rows, 2)
	s.rows[20], how.numbers[20] = map[string]int{"id": 20, "a": 1, "b": 2}, 2
	main.add(main.file("a.gpkg", s, how))
	_, err := Revert(t.Context(), main.Writer, "lots", version, BranchOptions{})
	main.equal("conflicts", errors.Is(err, ErrConflicts), true)
	main.equal("rows with the edit", strings.Count(main.listing("a.gpkg"), "b:2"), 2)
}

func TestAValueThatPassesFromOneRowToAnotherDoesNotPairThem(t *testing.T) {
	main := newMain(t, t.TempDir())
	s, how := numbered(8)
	s.rows[1]["a"], s.rows[2]["a"] = 10, 11
	main.add(main.file("a.gpkg", s, how))
	other, edited := main.fork("other"), s.clone()
	edited.rows[1]["b"] = 2
	other.add(other.file("a.gpkg", edited, how))
	s.rows[1]["a"], s.rows[2]["a"], s.rows[1]["y"], s.rows[2]["y"] = 11, 12, 1, 1
	main.add(main.file("a.gpkg", s, how))
	_, conflicts := main.merge(main.request(other.head()), Ours)
	main.equal("conflicts", conflicts, "[]")
	main.equal("rows", len(main.rows("a.gpkg")), 8)
	main.equal("both edits", strings.Contains(main.listing("a.gpkg"), "a:11 b:2 fid:1 "), true)
}

func TestARowIsFollowedToItsNewNumber(t *testing.T) {
	for name, c := range map[string]struct {
		edit      func(s sheet)
		editsAll  bool // the side that renumbers
		conflicts []string
		rowsOfID  int
	}{
		"deleted":            {edit: func(s sheet) { delete(s.rows, 8) }},
		"edited":             {edit: func(s sheet) { s.rows[8]["b"] = 2 }, rowsOfID: 1},
		"deleted and edited": {edit: func(s sheet) { delete(s.rows, 8) }, editsAll: true, conflicts: []string{"a.gpkg:id 8/8/-"}},
	} {
		t.Run(name, func(t *testing.T) {
			main := newMain(t, t.TempDir())
			s, how := numbered(8)
			main.add(main.file("a.gpkg", s, how))
			other, edited := main.fork("other"), s.clone()
			c.edit(edited)
			other.add(other.file("a.gpkg", edited, how))
			delete(s.rows, 1)
			for id, row := range s.rows {
				how.numbers[id], row["a"] = id-1, 1+count(c.editsAll)
			}
			main.add(main.file("a.gpkg", s, how))
			_, conflicts := main.merge(main.request(other.head()), Theirs)
			main.equal("conflicts", conflicts, c.conflicts)
			main.equal("rows with id 8", strings.Count(main.listing("a.gpkg"), " id:8"), c.rowsOfID)
			main.equal("rows", len(main.rows("a.gpkg")), 6+c.rowsOfID)
		})
	}
}

func TestAnEditDoesNotLandOnTheRowThatKeptANumberInAnEarlierMerge(t *testing.T) {
	main := newMain(t, t.TempDir())
	s, how := numbered(8)
	how.labelled = true
	main.add(main.file("a.gpkg", s, how))
	other := main.fork("other")
	surveyed, surveyedHow := numbered(10)
	surveyedHow.labelled = true
	other.add(other.file("a.gpkg", surveyed, surveyedHow))
	s.rows[20], how.numbers[20] = map[string]int{"id": 20, "a": 1, "b": 1}, 9
	main.add(main.file("a.gpkg", s, how))
	main.merge(main.request(other.head()), Ours)

	s.rows[10], how.numbers[10] = surveyed.rows[10], 10 // row 9, which got the number 11, is gone
	main.add(main.file("a.gpkg", s, how))
	surveyed.rows[9]["b"] = 2
	other.add(other.file("a.gpkg", surveyed, surveyedHow))
	_, conflicts := main.merge(main.request(other.head()), Ours)
	main.equal("conflicts", conflicts, "[a.gpkg:id 9/-/9]")
	main.equal("the edit is there", strings.Contains(main.listing("a.gpkg"), "b:2"), false)
}

func TestOneInsertUnderTwoNumbersIsOneRow(t *testing.T) {
	main := newMain(t, t.TempDir())
	s, how := numbered(8)
	main.add(main.file("a.gpkg", s, how))
	other := main.fork("other")
	for b, numbers := range map[*branch]map[int]int{main: {20: 9, 21: 10}, other: {22: 9, 23: 10, 20: 11}} {
		s, how := numbered(8)
		for id, number := range numbers {
			s.rows[id], how.numbers[id] = map[string]int{"id": id}, number
		}
		b.add(b.file("a.gpkg", s, how))
	}
	published, _ := main.merge(main.request(other.head()), Ours)
	main.equal("counts", published.Rows, history.RowCounts{Added: 2})
	numbers := map[string]string{}
	for _, row := range main.rows("a.gpkg") {
		numbers[row["id"]] = row["fid"]
	}
	main.equal("numbers", []string{numbers["20"], numbers["21"], numbers["22"], numbers["23"]}, []int{9, 10, 12, 13})
}

func TestRowsOfABranchGetTheGridThatMainHasGrownInto(t *testing.T) {
	points := func(first, count int) string {
		var text strings.Builder
		for id := first; id < first+count; id++ {
			fmt.Fprintf(&text, "%d,%d,%d\n", id, id%5, id%7)
		}
		return "id,lon,lat\n" + text.String()
	}
	main := newMain(t, t.TempDir())
	main.add(main.text("a.csv", points(0, 10)))
	other := main.fork("other")
	other.add(other.text("a.csv", points(1, 11)), other.text("c.csv", points(20, 3)))
	main.add(main.text("b.csv", points(100, 100_000)))
	source := main.head()
	for b, r := range map[*branch]VersionsRequest{main: main.request(other.head()), other: other.request(source)} {
		b.merge(r, Ours)
		view := b.head()
		b.equal("grid and rows", []any{view.Record.Grid, view.Rows}, []any{source.Record.Grid, 100_014})
		s, err := scan.New(t.Context(), view.Table, view.Snapshot)
		b.ok(err)
		for _, entry := range s.Files {
			nulls, counted := entry.DataFile().NullValueCounts()[source.Derived.Geohash[3]]
			b.equal("every row has the new geohash", counted && nulls == 0, true)
		}
	}
}

func TestAMergeRefusesATargetThatHasMoved(t *testing.T) {
	main := newMain(t, t.TempDir())
	main.do("a.csv=id 1")
	other := main.fork("other")
	other.do("a.csv=id 1 2")
	v, err := OfVersions(t.Context(), main.request(other.head()))
	main.ok(err)
	defer v.Close()
	main.do("a.csv=id 1 3")
	txn, err := main.Begin(t.Context(), "lots")
	main.ok(err)
	if _, err := v.Stage(t.Context(), main.Writer, txn, ingest.Publication{}); !errors.Is(err, lake.ErrConflict) {
		t.Errorf("got %v, want a conflict", err)
	}
}

func TestARevertKeepsTheLaterChanges(t *testing.T) {
	const keyed = "a.csv=id,v,w 1,p,p 2,q,q; key id"
	for _, c := range []struct{ undone, later, want string }{
		{"a.csv=id,v,w 1,r,p 3,s,s", "a.csv=id,v,w 1,r,t 3,s,s 4,u,u", "a.csv=[id:1 v:p w:t][id:2 v:q w:q][id:4 v:u w:u]"},
		{"a.csv=id,v 1,p 2,q", "a.csv=id,v 1,r 2,q", "a.csv=[id:1 v:r w:p][id:2 v:q w:q]"},
		{"a.csv=id,v,w,x 1,p,p,1 2,q,q,2", "a.csv=id,v,w,x 1,r,p,1 2,q,q,2", "a.csv=[id:1 v:r w:p][id:2 v:q w:q]"},
		{"a.csv=id,v,w 1,1,p 2,2,q", "n.txt=1", "a.csv=[id:1 v:p w:p][id:2 v:q w:q] n.txt=1"},
		{"rm a.csv", "b.csv=id,v 3,r", "a.csv=[id:1 v:p w:p][id:2 v:q w:q] b.csv=[id:3 v:r]"},
		{"mv a.csv b.csv", "b.csv=id,v,w 1,r,p", "a.csv=[id:1 v:r w:p]"},
		{"n.txt=1", `insert {"id":9}`, "a.csv=[id:1 v:p w:p][id:2 v:q w:q] +1"},
		{`insert {"id":9}; a.csv=id,v,w 1,r,p 2,q,q`, "", "a.csv=[id:1 v:p w:p][id:2 v:q w:q] +1"},
		{`delete {"id":2}; n.txt=1`, "", "a.csv=[id:1 v:p w:p]"},
	} {
		t.Run(c.undone, func(t *testing.T) {
			main := newMain(t, t.TempDir())
			main.do(keyed + ";" + c.undone)
			undone := main.head().Version.Number
			main.do(c.later)
			for _, created := range []bool{true, false} {
				o, err := Revert(t.Context(), main.Writer, "lots", undone, BranchOptions{})
				main.ok(err)
				main.equal("a version is made", o.Published.Created, created)
				main.equal("contents", main.contents(), c.want)
			}
			main.checkSound()
		})
	}
}

func TestAColumnStaysForTheValuesThatAnotherEngineGaveAnAsset(t *testing.T) {
	for _, reverts := range []bool{false, true} {
		for note, want := range map[string]string{`"n"`: "[id:1][id:2 note:n]", "null": "[id:1][id:2]"} {
			main := newMain(t, t.TempDir())
			main.do("a.csv=id 1; b.csv=id 2; key id; a.csv=id,note 1,x")
			other, noted := main.fork("other"), main.head().Version.Number
			other.do("a.csv=id 1")
			main.do(`delete {"id":2}; insert {"id":2,"firn_asset":"b.csv","note":` + note + "}")
			if reverts {
				_, err := Revert(t.Context(), main.Writer, "lots", noted, BranchOptions{})
				main.ok(err)
			} else {
				main.ok(main.mergeBranch("other"))
			}
			main.equal("rows", main.listing(""), want)
			_, stays := main.head().Schema.FindFieldByName("note")
			main.equal("the column stays", stays, note != "null")
		}
	}
}

// addColumnOutside adds a text column to the table as another engine does, which then writes to every branch with it.
func (b *branch) addColumnOutside(name string) {
	b.change(func(txn *lake.Txn) error {
		was := txn.Base().CurrentSchema()
		added := iceberg.NestedField{ID: txn.Base().LastColumnID() + 1, Name: name, Type: iceberg.PrimitiveTypes.String}
		return txn.SetSchema(iceberg.NewSchemaWithIdentifiers(0, was.IdentifierFieldIDs, append(was.Fields(), added)...))
	})
}

// insertWithColumnsOfMain is another engine's insert on a branch.
func (b *branch) insertWithColumnsOfMain(row string) {
	b.change(func(txn *lake.Txn) error {
		b.ok(txn.SetSchema(lake.Unbranched(txn.Base()).CurrentSchema()))
		return b.stageOutside(txn, row, false)
	})
}

func TestABranchGainsTheColumnsThatAnotherEngineFillsOnIt(t *testing.T) {
	for _, edits := range [][2]string{{"a.csv=id,v 1,q", ""}, {"", "a.csv=id,v 1,q"}, {"", "a.csv=id,v 1,r; a.csv=id,v 1,q"}} {
		main := newMain(t, t.TempDir())
		main.do("a.csv=id,v 1,p; key id")
		other := main.fork("other")
		main.addColumnOutside("filled")
		main.addColumnOutside("empty")
		other.insertWithColumnsOfMain(`{"id":7,"filled":"x"}`)
		main.do(edits[0])
		other.do(edits[1])
		_, gained := other.head().Schema.FindFieldByName("empty")
		main.equal("the branch has a column without values", gained, false)
		main.ok(main.mergeBranch("other"))
		main.equal("rows", main.listing(""), "[filled:x id:7][id:1 v:q]")
		main.checkSound()
	}
}

func TestAnotherEnginesCommitLeavesABranchItsOwnColumns(t *testing.T) {
	main := newMain(t, t.TempDir())
	main.do("a.csv=id,v,dropped 1,p,p; key id")
	other := main.fork("other")
	other.do("a.csv=id,v,own 1,p,x")
	main.addColumnOutside("own")
	other.insertWithColumnsOfMain(`{"id":7,"dropped":"p","own":"y"}`)
	other.do("a.csv=id,v,own 1,q,x")
	other.equal("rows", other.listing(""), "[id:1 own:x v:q][id:7 own-2:y]")
	_, err := Revert(t.Context(), other.Writer, "lots", other.head().Version.Number, BranchOptions{})
	other.ok(err)
	other.equal("rows after a revert", other.listing(""), "[id:1 own:x v:p][id:7 own-2:y]")
}

func TestARevertKeepsTheSpellingOfNumbersThatBecameText(t *testing.T) {
	main := newMain(t, t.TempDir())
	main.do("a.csv=id,v 1,1.10 2,2.25 3,3.10; key id; a.csv=id,v 1,1.10 2,2.2x 3,3.10")
	typo := main.head().Version.Number
	main.do("a.csv=id,v 1,1.10 2,2.2x 3,3.100 4,4.1b")
	_, err := Revert(t.Context(), main.Writer, "lots", typo, BranchOptions{})
	main.ok(err)
	main.equal("rows", main.listing(""), "[id:1 v:1.10][id:2 v:2.25][id:3 v:3.100][id:4 v:4.1b]")
}

func TestARevertDoesNotBringBackAFileWhoseRowsWereAppendedToAnother(t *testing.T) {
	main := newMain(t, t.TempDir())
	main.do("a.csv=n a b; b.csv=n c d; rm b.csv")
	removal := main.head().Version.Number
	main.do("a.csv=n a b c d")
	_, err := Revert(t.Context(), main.Writer, "lots", removal, BranchOptions{})
	main.equal("it is refused", errors.Is(err, ErrUnmergeable), true)
}

func TestAMergeStopsIfAnotherEngineWroteToABranchWithAnotherIDForAColumn(t *testing.T) {
	const retype, extend = "a.csv=id,v 1,1.5", "b.csv=id,v 4,4"
	for _, c := range []struct{ onMain, onBranch, row, deleted string }{
		{onBranch: retype, row: `{"id":7,"v":77}`},
		{onBranch: retype, row: `{"id":7}`}, // as an engine copies a row of the branch
		{onMain: retype, onBranch: extend, row: `{"id":7,"v":7.5}`},
		{onMain: retype, onBranch: extend, row: `{"id":7}`},
		{onMain: retype, onBranch: extend, row: `{"id":7,"v":7.5}`, deleted: `{"id":7}`},
	} {
		main := newMain(t, t.TempDir())
		main.do("a.csv=id,v 1,1; key id")
		other := main.fork("other")
		other.do(c.onBranch)
		main.do(c.onMain + "; m.txt=1")
		other.insertWithColumnsOfMain(c.row)
		if c.deleted != "" {
			other.do("n.txt=1") // this version keeps the column that the branch gained
			other.change(func(txn *lake.Txn) error {
				other.ok(txn.SetSchema(lake.Unbranched(txn.Base()).CurrentSchema()))
				return other.stageOutside(txn, c.deleted, true)
			})
		}
		for _, err := range []error{main.mergeBranch("other"), other.mergeBranch("main")} {
			main.equal(fmt.Sprint(c, " is refused: ", err), errors.Is(err, ErrUnmergeable) && strings.Contains(err.Error(), "its column v "), true)
		}
	}
}

func TestAMergeStopsIfAnotherEngineBypassedAColumnThatWasAlsoRenamed(t *testing.T) {
	for _, c := range []struct{ retypes, renames int }{{0, 0}, {0, 1}, {1, 0}, {1, 1}} {
		main := newMain(t, t.TempDir())
		main.do("a.csv=id,v 1,1; key id")
		other := main.fork("other")
		other.do("n.txt=1")
		sides, values := []*branch{main, other}, []string{"1", "1"}
		sides[c.retypes].do("a.csv=id,v 1,1.5")
		values[c.retypes] = "1.5"
		renamer := sides[c.renames]
		renamer.publish(ingest.Publication{Files: []ingest.File{renamer.text("a.csv", "id,n\n1,"+values[c.renames]+"\n")}, Renames: map[string]string{"v": "n"}})
		other.insertWithColumnsOfMain(`{"id":7}`)
		err := main.mergeBranch("other")
		main.equal(fmt.Sprint(c, " is refused: ", err), errors.Is(err, ErrUnmergeable) && strings.Contains(err.Error(), "another engine wrote"), true)
	}
}

func TestAnotherEnginesWriteToABranchBeforeMainChangesATypeMerges(t *testing.T) {
	main := newMain(t, t.TempDir())
	main.do("a.csv=id,v 1,1; key id")
	main.fork("other").insertWithColumnsOfMain(`{"id":7,"v":77}`)
	main.do("a.csv=id,v 1,1.5")
	main.ok(main.mergeBranch("other"))
	main.equal("rows", main.listing(""), "[id:1 v:1.5][id:7 v:77.0]")
}
