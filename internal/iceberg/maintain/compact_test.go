package maintain

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"pgregory.net/rapid"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/scan"
)

func TestUpkeepBesideAWriterChangesNoRow(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		format := rapid.IntRange(1, 3).Draw(t, "format")
		f := newFixture(t, "", map[string]string{
			"format-version": fmt.Sprint(format), table.MaxSnapshotAgeMsKey: "0",
			table.WriteTargetFileSizeBytesKey: rapid.SampledFrom([]string{"2000", "1000000"}).Draw(t, "target"),
		})
		defer lake.Close(f.cat)
		part, key := rapid.Int64Range(0, 1), rapid.Int64Range(0, 3)
		write := func(kind int) {
			switch {
			case kind == 1 && format > 1:
				f.deleteKey(part.Draw(t, "part"), key.Draw(t, "key"))
			case kind == 2 && format > 1 && len(f.model) > 0:
				f.deleteRow(rapid.SampledFrom(slices.Sorted(maps.Keys(f.model))).Draw(t, "row"))
			case kind == 3:
				f.setSchema(schemaOf(iceberg.PrimitiveTypes.Int64))
			case kind == 4:
				f.apply()
			default:
				f.append(part.Draw(t, "part"), rapid.SliceOfN(key, 1, 4).Draw(t, "keys")...)
			}
		}
		kind := rapid.SampledFrom([]int{0, 0, 0, 1, 1, 2, 2, 3, 4})
		for _, kind := range rapid.SliceOfN(kind, 3, 12).Draw(t, "before") {
			write(kind)
		}
		meanwhile := rapid.SliceOfN(kind, 0, 3).Draw(t, "meanwhile")
		f.run(Options{Apply: true, Progress: func(_ string, done, total int64) {
			for ; done == total && len(meanwhile) > 0; meanwhile = meanwhile[1:] {
				write(meanwhile[0])
			}
		}})
		f.check()
	})
}

func TestCompactionDoesWhatItsReportSaid(t *testing.T) {
	f := newFixture(t, "", nil)
	for i := range int64(6) {
		f.append(0, 1, 2+i)
		f.append(1, 1)
	}
	f.deleteKey(0, 1)
	f.setSchema(schemaOf(iceberg.PrimitiveTypes.Int64)) // the keys and partitions so far are ints
	f.append(0, 1)
	f.deleteKey(0, 2)
	f.deleteRow(6)

	location, planned := f.table().MetadataLocation(), f.run(Options{})
	f.equal(f.table().MetadataLocation(), location)
	f.equal([]int{planned.Health.DataFiles.Count, planned.Health.SmallFiles.Count, planned.Health.DeleteFiles.Count, planned.Health.Snapshots}, []int{13, 13, 3, 16})
	done := f.apply()
	planned.Compaction.Written.Bytes = done.Compaction.Written.Bytes
	f.equal(done.Compaction, planned.Compaction)
	f.check()

	f.equal(f.table().CurrentSnapshot().Summary.Operation, table.OpReplace)
	after := f.apply()
	f.equal([]any{after.Due(), after.Health.DataFiles.Count, after.Health.DeleteFiles.Count, len(f.model)}, []any{false, 2, 0, 11})
}

func TestKeysDeletedDuringCompactionCostNoRewrite(t *testing.T) {
	f, passes := newFixture(t, "", nil), 0
	f.appendFiles(5)
	f.run(Options{Apply: true, Progress: func(string, int64, int64) {
		passes++
		f.deleteKey(0, 1)
		f.append(0, 1)
	}})
	f.check()
	f.equal([]int{passes, f.run(Options{}).Health.DataFiles.Count}, []int{1, 2})
}

// lineage gives each row's id and the commit that last changed it, as stored or inherited.
func (f *fixture) lineage() map[string]string {
	s, err := readState(f.ctx, f.table(), nil)
	f.ok(err)
	rows, found := scan.OfFiles(f.ctx, s.store, s.meta, s.data, s.deletes), map[string]string{}
	defer rows.Close()
	f.ok((&plan{state: s}).read(f.ctx, rows, storedForm(s.meta).schema, func(batch arrow.RecordBatch) error {
		for i := range int(batch.NumRows()) {
			found[batch.Column(2).ValueStr(i)] = batch.Column(3).ValueStr(i) + "@" + batch.Column(4).ValueStr(i)
		}
		return nil
	}))
	return found
}

func TestRowsKeepTheirIDs(t *testing.T) {
	f := newFixture(t, "", map[string]string{"format-version": "3"})
	f.append(0, 1, 2, 3)
	f.append(0, 4, 5)
	for _, step := range []struct {
		deleted int64
		want    string
	}{{2, "map[1:0@1 3:2@1 4:3@2 5:4@2]"}, {4, "map[1:0@1 3:2@1 5:4@2]"}} {
		f.deleteRow(step.deleted)
		f.equal(f.apply().Compaction.Written.Count, 1)
		f.equal(f.lineage(), step.want)
	}
}

func TestManifestsAreMergedWhereNoFileIsRewritten(t *testing.T) {
	f := newFixture(t, "", nil)
	for part := range int64(6) {
		f.append(part, 1)
	}
	f.equal(f.apply().Compaction, Compaction{Manifests: 6})
	f.equal(f.run(Options{}).Health.Manifests.Count, 1)
	f.check()
}

func TestAMigrationsDroppedColumnKeepsItsValues(t *testing.T) {
	f := newFixture(t, "", map[string]string{properties.MigrationPrefix + "ns": "0001"})
	f.setSchema(schemaOf(iceberg.PrimitiveTypes.Int32, iceberg.NestedField{ID: 4, Name: "extra", Type: iceberg.PrimitiveTypes.String}))
	f.appendFiles(5)
	last := f.table().CurrentSnapshot().SnapshotID
	f.setSchema(schemaOf(iceberg.PrimitiveTypes.Int32))
	f.appendFiles(6)
	for _, rewritten := range []int{6, 0, 0} {
		f.expireAll()
		r := f.apply()
		f.equal([]any{r.Compaction.DataFiles.Count, noticed(r, "leaves out 5 of the files"), noticed(r, "(extra)")}, []any{rewritten, true, true})
		f.equal(f.table().SnapshotByID(last) != nil, true)
	}
	f.equal(f.run(Options{Apply: true, DiscardDropped: true}).Compaction.DataFiles.Count, 6)
	f.equal(f.table().SnapshotByID(last) == nil, true)
	f.check()
}

func TestAnEarlierSortOrderMayNameADroppedColumn(t *testing.T) {
	f := newFixture(t, "", nil)
	f.setSchema(schemaOf(iceberg.PrimitiveTypes.Int32, iceberg.NestedField{ID: 4, Name: "extra", Type: iceberg.PrimitiveTypes.String}))
	f.change(func(txn *lake.Txn) error {
		return txn.SetSortOrder(table.SortField{SourceIDs: []int{4}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst})
	})
	f.appendFiles(5)
	f.change(func(txn *lake.Txn) error {
		return errors.Join(txn.SetSortOrder(), txn.SetSchema(schemaOf(iceberg.PrimitiveTypes.Int32)))
	})
	f.expireAll()
	r := f.apply()
	f.equal([]any{r.Compaction.Written.Count, r.Expiry.Snapshots, noticed(r, "1.11")}, []any{1, 4, true})
	f.check()
}

func TestAListOfFilesBeyondTheBudgetIsNotHeld(t *testing.T) {
	f := newFixture(t, "", nil)
	f.appendFiles(5)
	r := f.run(Options{Apply: true, Memory: 1000})
	f.equal([]any{r.Health.DataFiles.Count, r.Due(), noticed(r, "needs --memory")}, []any{5, false, true})
}

func TestAStreamOfUpsertsIsCompacted(t *testing.T) {
	f := newFixture(t, "", nil)
	for i := range int64(24) { // enough equality delete files for a scan to merge them
		f.deleteKey(i%2, i%5)
		f.append(i%2, i%5, i%3)
	}
	f.equal(f.rowsAt(f.table().CurrentSnapshot()), f.model)
	done := f.apply().Compaction
	f.equal([]int{done.DataFiles.Count, done.DeleteFiles, done.Written.Count}, []int{24, 24, 2})
	f.equal(f.rowsAt(f.table().CurrentSnapshot()), f.model)
}
