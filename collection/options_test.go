package collection_test

import (
	"fmt"
	"testing"

	"github.com/firn/firn/collection"
)

func TestReadOptionsAreRememberedAfterAnEdit(t *testing.T) {
	s := newShelf(t)
	town := func(name string) collection.File {
		return s.text("a.csv", "town,wkt\n"+name+",\"CIRCULARSTRING (430000 4580000, 430001 4580001, 430002 4580000)\"\n")
	}
	first := town("B\xe9zier")
	first.CRS, first.Encoding, first.Linearize = "EPSG:25831", "windows-1252", true
	s.add(first)
	s.equal("a version for the same file", s.add(town("B\xe9zier")).Created, false)
	view := s.add(town("Ch\xe2teau")).View
	s.equal("CRS", view.Geo.PrimaryColumn().CRS.Code(), "EPSG:25831")
	s.equal("rows", s.exported(view, collection.Query{Columns: []string{"town"}}, collection.WriteOptions{Format: collection.CSV}), "town\nChâteau\n")

	plan, err := s.Plan(t.Context(), "roads", collection.Publication{Files: []collection.File{town("S\xe8te")}})
	s.ok(err)
	s.equal("planned options", plan.Files[0].ReadOptions(), first.ReadOptions())
}

func TestARememberedCRSHoldsOnlyWhileTheFileDeclaresTheSame(t *testing.T) {
	s := newShelf(t)
	declaring := func(srid, x int) collection.File {
		return s.text("a.csv", fmt.Sprintf("wkt\nSRID=%d;POINT (%d 45)\n", srid, x))
	}
	first := declaring(3857, 1)
	first.CRS = "EPSG:25831"
	s.add(first)
	s.equal("override", s.add(declaring(3857, 2)).View.Assets["a.csv"].CRSOverride, "EPSG:25831")
	_, err := s.try(declaring(4326, 3))
	s.fails(err, "a.csv", "EPSG:25831", "EPSG:4326", "--crs")
	s.equal("override of a file that declares it", s.add(declaring(25831, 4)).View.Assets["a.csv"].CRSOverride, "")
}

func TestAnAssetKeptAsBytesStaysSoUntilItsRowsAreAskedFor(t *testing.T) {
	s := newShelf(t)
	rowsOf := func(file collection.File) int64 { return s.add(file).View.Assets["a.csv"].Rows }
	file := s.text("a.csv", "n\n1\n")
	file.NoRows = true
	s.equal("rows", rowsOf(file), 0)
	edited := s.text("a.csv", "n\n1\n2\n")
	s.equal("rows after an edit", rowsOf(edited), 0)
	s.equal("remembered", s.open("").Assets["a.csv"].NoRows, true)
	edited.Rows = true
	s.equal("rows on request", rowsOf(edited), 2)
	s.equal("rows after another edit", rowsOf(s.text("a.csv", "n\n1\n2\n3\n")), 3)
	s.equal("rows once more as bytes", rowsOf(file), 0)
}
