package collection_test

import (
	"errors"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
)

// disown has another engine write all the rows again, without their asset.
func (s *shelf) disown() {
	s.commitOutside(func(batch arrow.RecordBatch) arrow.RecordBatch {
		batch, err := batch.SetColumn(int(batch.NumCols())-1, columns.Nulls(texts, int(batch.NumRows())))
		s.ok(err)
		return batch
	})
}

func TestAnAddKeepsTheValuesOfAnotherEnginesRows(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("a.csv", "id,size,empty\n1,5,\n"))
	s.disown()
	s.outcome(s.publish(collection.Publication{Remove: []string{"a.csv"}, Files: []collection.File{s.text("b.csv", "id,name\n2,x\n")}}),
		"2.0.0", "column empty removed: no asset has it any more", "column name added (string)")
	s.equal("sizes", s.values("", "size"), "[5 null]")
	_, err := s.try(s.text("b.csv", "id,name\ntwo,x\n"))
	s.fails(err, "b.csv", "id", "another engine")
}

func TestRowsThatLostTheirAssetAreNotRepeated(t *testing.T) {
	s := newShelf(t)
	s.add(s.points("a.csv", 1, 2, 1))
	s.disown()
	edited := s.points("a.csv", 1, 3, 1)
	_, err := s.try(edited)
	s.fails(err, "a.csv", "firn_asset", "--force")
	s.publish(collection.Publication{Files: []collection.File{edited}, Force: true})
	s.add(s.points("a.csv", 7, 1, 1))
	s.equal("ids", s.values("", "id"), "[1 2 7]")
}

func TestARollbackDoesNotDiscardAnotherEnginesRowsUnasked(t *testing.T) {
	s := withVersions(t, 2)
	s.disown()
	_, err := s.Rollback(t.Context(), "roads", "1.0.0", collection.RollbackOptions{})
	s.equal("refused", errors.Is(err, collection.ErrOutsideChanges), true)
	s.equal("unchanged", s.open("").Drifted, true)
	_, err = s.Rollback(t.Context(), "roads", "1.1.0", collection.RollbackOptions{Force: true})
	s.ok(err)
	s.equal("undone", s.open("").Drifted, false)
}

func TestFilesFollowAColumnThatAnotherEngineRenamed(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("a.csv", "id,name\n1,x\n"))
	txn := s.begin()
	fields := txn.Metadata().CurrentSchema().Fields()
	fields[1].Name = "label"
	s.ok(errors.Join(txn.SetSchema(iceberg.NewSchema(0, fields...)), lake.Commit(t.Context(), txn)))
	s.add(s.text("b.csv", "id,name\n2,y\n"))
	s.add(s.text("a.csv", "id,name\n1,z\n"))
	s.equal("columns", names(s.open("").Schema), "[id label]")
	s.equal("labels", s.values("", "label"), `["y" "z"]`)
}
