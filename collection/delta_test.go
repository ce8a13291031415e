package collection_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
)

// sheet is a model of one file: its rows, as text by column.
type sheet []map[string]string

// sheets is a model of a collection.
type sheets struct {
	columns []string
	files   map[string]sheet
}

func (m sheets) clone() sheets {
	m.columns, m.files = slices.Clone(m.columns), maps.Clone(m.files)
	for key, rows := range m.files {
		m.files[key] = slices.Clone(rows)
	}
	return m
}

func (m sheets) line(row map[string]string) string {
	cells := make([]string, len(m.columns))
	for i, name := range m.columns {
		cells[i] = row[name]
	}
	return strings.Join(cells, ",")
}

func (m sheets) lines(keys ...string) (lines []string) {
	for _, key := range keys {
		for _, row := range m.files[key] {
			lines = append(lines, m.line(row))
		}
	}
	return lines
}

// lines reads a version back through an export.
func (s *shelf) lines(version string, names []string) (lines []string) {
	s.Helper()
	var out strings.Builder
	_, err := s.open(version).Export(s.Context(), &out, collection.Query{Columns: names}, collection.WriteOptions{Format: collection.CSV})
	s.ok(err)
	return slices.Sorted(slices.Values(strings.Fields(out.String())[1:]))
}

// deleteFiles counts a snapshot's delete files, and checks that no data file has two.
func (s *shelf) deleteFiles() (dataFiles, deleteFiles int) {
	s.Helper()
	view := s.open("")
	rows, err := scan.New(s.Context(), view.Table, view.Snapshot)
	s.ok(err)
	defer rows.Close()
	for _, entry := range rows.Files {
		own, only := rows.OwnDeletes(entry)
		if deleteFiles += len(own); len(own) > 1 || !only {
			s.Errorf("%s has the delete files %v", entry.DataFile().FilePath(), own)
		}
	}
	s.equal("delete files", view.Snapshot.Summary.Properties["total-delete-files"], deleteFiles)
	return len(rows.Files), deleteFiles
}

func (s *shelf) alter(stage func(*lake.Txn) error) {
	txn := s.begin()
	s.ok(errors.Join(stage(txn), lake.Commit(s.Context(), txn)))
}

func noise(r *rand.Rand, words int) string {
	text := "x"
	for range words {
		text += fmt.Sprintf("%016x", r.Uint64())
	}
	return text
}

func TestAnyRunOfEditsKeepsEveryVersionsRows(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s, r, keys := newShelf(t), rand.New(rand.NewPCG(seed, 1)), []string{"a.csv", "b.csv"}
			keyed, words, lastID := seed%3 == 0, []int{4, 14}[seed%2], 0 // wide rows have their hashes stored
			fresh := func() map[string]string {
				lastID++
				return map[string]string{"id": fmt.Sprint(lastID), "text": noise(r, words), "extra": noise(r, 1)}
			}
			model, versions, sawDeletes := sheets{[]string{"id", "text"}, map[string]sheet{}}, map[string]sheets{}, false
			for step := range 16 {
				before, p := model, collection.Publication{}
				model = model.clone()
				touched := keys[r.IntN(2):][:1]
				switch n := r.IntN(12); {
				case step == 0:
					for touched = keys; lastID < 1400; {
						model.files[keys[lastID%2]] = append(model.files[keys[lastID%2]], fresh())
					}
					if keyed {
						p.Key = []string{"id"}
					}
				case n == 0:
					number := slices.Sorted(maps.Keys(versions))[r.IntN(len(versions))]
					_, err := s.Rollback(t.Context(), "roads", number, collection.RollbackOptions{Force: true})
					s.ok(err)
					model = versions[number]
					continue
				case n == 1:
					pruned, err := s.Prune(t.Context(), "roads", collection.PruneOptions{Keep: 2})
					s.ok(err)
					for _, version := range pruned.Versions {
						delete(versions, version.Number)
					}
					continue
				case n == 2:
					s.commitOutside(func(batch arrow.RecordBatch) arrow.RecordBatch { return batch })
					continue
				case n == 3 && len(model.columns) == 2:
					model.columns, touched = append(model.columns, "extra"), keys
				case n == 3:
					model.columns, touched = model.columns[:2], keys
				default:
					p.Force = n == 4
					rows := model.files[touched[0]]
					for range []int{1, 5, 150}[r.IntN(3)] {
						switch at := r.IntN(len(rows)); r.IntN(4) {
						case 0:
							rows = slices.Delete(rows, at, at+1)
						case 1:
							if rows = append(rows, fresh()); !keyed {
								rows = append(rows, rows[at])
							}
						default:
							rows[at] = maps.Clone(rows[at])
							rows[at]["text"] = noise(r, words)
						}
					}
					r.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
					model.files[touched[0]] = rows
				}
				for _, key := range touched {
					p.Files = append(p.Files, s.text(key, strings.Join(append([]string{strings.Join(model.columns, ",")}, model.lines(key)...), "\n")))
				}
				published := s.publishOneOfThreeWays(r.IntN(3), p)
				if versions[published.View.Version.Number] = model; len(model.columns) == len(before.columns) {
					s.equal("counts", []any{published.Rows, *published.View.Version.Rows}, slices.Repeat([]any{model.countsSince(before, keyed)}, 2))
				}
				if s.equal("rows", published.View.Rows, len(model.lines(keys...))); step == 0 && seed == 4 {
					s.alter(func(txn *lake.Txn) error { return txn.Apply(table.NewUpgradeFormatVersionUpdate(3)) })
				}
				_, deletes := s.deleteFiles()
				sawDeletes = sawDeletes || deletes > 0
			}
			for number, model := range versions {
				s.equal("rows of "+number, slices.Equal(s.lines(number, model.columns), slices.Sorted(slices.Values(model.lines(keys...)))), true)
			}
			s.equal("saw delete files", sawDeletes, true)
		})
	}
}

func (s *shelf) publishOneOfThreeWays(way int, p collection.Publication) *collection.Published {
	s.Helper()
	switch way {
	case 0:
		plan, err := s.Plan(s.Context(), "roads", p)
		plan = sent(s, plan, err)
		published, err := s.commit(plan, s.stage(plan))
		s.ok(err)
		return published
	case 1:
		p.DryRun = true
		dry := s.publish(p)
		p.DryRun = false
		published := s.publish(p)
		s.equal("dry run", []any{dry.Rows, dry.View.Rows}, []any{published.Rows, published.View.Rows})
		return published
	}
	return s.publish(p)
}

func (m sheets) countsSince(before sheets, keyed bool) (counts history.RowCounts) {
	for key := range m.files {
		surplus := map[string]int64{}
		for _, line := range m.lines(key) {
			surplus[line]++
		}
		for _, line := range before.lines(key) {
			surplus[line]--
		}
		seen := map[string]bool{}
		for line, n := range surplus {
			id, _, _ := strings.Cut(line, ",")
			if counts.Added, counts.Removed = counts.Added+max(n, 0), counts.Removed+max(-n, 0); keyed && seen[id] {
				counts.Added, counts.Removed, counts.Changed = counts.Added-1, counts.Removed-1, counts.Changed+1
			}
			seen[id] = true
		}
	}
	return counts
}

// ledger writes a file of so many rows that do not compress, of which the first few are edited.
func (s *shelf) ledger(rows, edited int) collection.File {
	r, lines := rand.New(rand.NewPCG(1, 1)), []string{"id,edited,text"}
	for id := range rows {
		lines = append(lines, fmt.Sprintf("%d,%t,%s", id, id < edited, noise(r, 12)))
	}
	return s.text("a.csv", strings.Join(lines, "\n"))
}

func (s *shelf) storedBytes() (total int64) {
	for path, size := range s.stored() {
		if !strings.HasSuffix(path, ".metadata.json") {
			total += size
		}
	}
	return total
}

func TestAVersionCostsWhatChanged(t *testing.T) {
	s := newShelf(t)
	s.add(s.ledger(3000, 0))
	whole := s.storedBytes()
	s.add(s.ledger(3000, 1))
	if grown := s.storedBytes() - whole; grown > whole/10 {
		t.Errorf("one cell took %d bytes, beside %d for all", grown, whole)
	}
	for edited := 20; edited <= 800; edited += 20 {
		s.add(s.ledger(3000, edited))
		view := s.open("")
		stored, _ := lake.SummaryCount(view.Snapshot, "total-records")
		if files, _ := s.deleteFiles(); files > 12 || stored > 3000*5/4 || view.Rows != 3000 {
			t.Fatalf("after %d edits, %d rows are stored as %d in %d files", edited, view.Rows, stored, files)
		}
	}
	s.publish(collection.Publication{Files: []collection.File{s.ledger(3000, 800)}, Force: true})
	files, deletes := s.deleteFiles()
	s.equal("forced", []any{files, deletes, *s.open("").Version.Rows}, "[1 0 {0 0 0}]")
	_, err := s.Prune(t.Context(), "roads", collection.PruneOptions{Keep: 1})
	s.ok(err)
	if left := s.storedBytes(); left > whole*11/10 {
		t.Errorf("prune left %d bytes, beside %d for one version", left, whole)
	}
}

func TestAnExportThatCopiesPagesLeavesDeletedRowsOut(t *testing.T) {
	s, r := newShelf(t), rand.New(rand.NewPCG(1, 1))
	kindOf := func(id int) any {
		if id == 700 {
			return "withdrawn"
		}
		return []any{"house", "barn", nil}[id%3]
	}
	var rows []map[string]any
	for id := range 3000 { // in two row groups
		blob := make([]byte, 800+r.IntN(50))
		for i := range blob {
			blob[i] = byte(r.Uint32())
		}
		rows = append(rows, map[string]any{"blob": blob, "id": id, "kind": kindOf(id), "tags": slices.Repeat([]any{id % 3, nil}, id%4)})
	}
	for _, gone := range [][]int{nil, {0}, {2998, 700, 699, 1}} {
		for _, at := range gone {
			rows = slices.Delete(rows, at, at+1)
		}
		text, _ := json.Marshal(rows)
		view := s.add(s.table("a.parquet", string(text), field("blob", arrow.BinaryTypes.Binary), field("id", int64s),
			field("kind", arrow.BinaryTypes.String), field("tags", arrow.ListOf(int64s)))).View
		var out bytes.Buffer
		written, err := view.Export(t.Context(), &out, collection.Query{}, collection.WriteOptions{})
		s.ok(err)
		got, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(out.Bytes()), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
		s.ok(err)
		s.equal("rows", []any{written.Rows, got.NumRows()}, []any{len(rows), len(rows)})
		want := map[string][]byte{}
		for _, row := range rows {
			want[fmt.Sprint(row["id"])] = row["blob"].([]byte)
		}
		for batches := array.NewTableReader(got, 1); batches.Next(); {
			blob, id := batches.RecordBatch().Column(0).(*array.Binary).Value(0), batches.RecordBatch().Column(1).ValueStr(0)
			if !bytes.Equal(blob, want[id]) {
				t.Fatalf("the row with id %s has another's blob", id)
			}
			delete(want, id)
		}
		s.equal("a deleted row's value is nowhere in the file", bytes.Contains(out.Bytes(), []byte("withdrawn")), len(gone) < 2)
		s.equal("checksums and values", s.add(s.text("a.parquet", out.String())).Created, false)
	}
}

func TestAnEditLeavesTheFingerprintsOfOtherAssets(t *testing.T) {
	s := newShelf(t)
	same := func(a, b *collection.View, key string) bool {
		first, err := a.Fingerprint(t.Context(), key)
		s.ok(err)
		second, err := b.Fingerprint(t.Context(), key)
		s.ok(err)
		return first == second
	}
	before := s.add(s.ledger(1000, 0), s.text("b.csv", "id\n-1\n")).View
	after := s.add(s.ledger(999, 0)).View
	s.equal("same", []bool{same(before, after, "b.csv"), same(before, after, "")}, "[true false]")
}

func TestCopyOnWriteMakesNoDeleteFiles(t *testing.T) {
	s := newShelf(t)
	s.add(s.ledger(1000, 0))
	s.alter(func(txn *lake.Txn) error {
		return txn.SetProperties(map[string]string{"write.update.mode": "copy-on-write"})
	})
	s.equal("counts", s.add(s.ledger(1000, 2)).Rows, "{2 2 0}")
	files, deletes := s.deleteFiles()
	s.equal("files", []any{files, deletes, s.open("").Rows}, "[1 0 1000]")
}

func TestAnAssetBeyondTheBudgetIsStoredWhole(t *testing.T) {
	s := newShelf(t, collection.Options{Memory: 50_000})
	s.add(s.ledger(1000, 0))
	published := s.add(s.ledger(1000, 1))
	s.equal("notice", strings.Contains(fmt.Sprint(published.Notices), "raise --memory"), true)
	s.equal("rows", published.View.Rows, 1000)
}

func TestForceMendsLostDataFiles(t *testing.T) {
	s := newShelf(t)
	s.add(s.ledger(100, 0))
	saved := map[string][]byte{}
	for path := range s.stored() {
		if strings.HasSuffix(path, ".parquet") {
			saved[path], _ = os.ReadFile(path)
			s.ok(os.Remove(path))
		}
	}
	s.publish(collection.Publication{Files: []collection.File{s.ledger(100, 1)}, Force: true})
	s.equal("rows", len(s.values("", "id")), 100)
	for path, data := range saved {
		s.ok(os.WriteFile(path, data, 0o666))
	}
}

func TestAStageIsOfTheRowsThatItFound(t *testing.T) {
	s := newShelf(t)
	s.add(s.ledger(1000, 0))
	plan := s.plan(s.ledger(1000, 3))
	stage := s.stage(plan)
	if text, _ := json.Marshal(stage); stage.Assets["a.csv"].Files[0].Size > 5000 || len(text) > 10_000 {
		t.Errorf("staged %s", text)
	}
	s.commitOutside(func(batch arrow.RecordBatch) arrow.RecordBatch {
		rest, err := columns.Concatenate([]arrow.RecordBatch{batch.NewSlice(1, batch.NumRows()), batch.NewSlice(0, 1)})
		s.ok(err)
		return rest
	})
	_, err := s.commit(plan, stage)
	s.equal("stale", errors.Is(err, collection.ErrStalePlan), true)
}
