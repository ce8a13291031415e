package collection_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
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
	_, err := view.RestoreAsset(t.Context(), "a.csv", s.path("back.csv"), collection.RestoreOptions{})
	s.ok(err)
	back, err := os.ReadFile(s.path("back.csv"))
	s.ok(err)
	s.equal("restored in its encoding", strings.Contains(string(back), "Ch\xe2teau"), true)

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

func TestADatasetOfSeveralFilesIsOneAssetAndComesBackWhole(t *testing.T) {
	if _, err := exec.LookPath("ogr2ogr"); err != nil {
		t.Skip("GDAL is not installed")
	}
	for key, driver := range map[string]string{"a.gdb": "OpenFileGDB", "a.tab": "MapInfo File"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			s := newShelf(t)
			file := collection.File{Key: key, Path: s.path(key)}
			save := func(rows string) collection.Checksum {
				s.ok(os.RemoveAll(file.Path))
				from := s.text("wells.csv", "WKT,n\n"+rows).Path
				if out, err := exec.CommandContext(t.Context(), "ogr2ogr", "-f", driver, "-a_srs", "EPSG:4326", "-nlt", "POINT", file.Path, from).CombinedOutput(); err != nil {
					t.Skipf("this GDAL does not write %s: %s", key, out)
				}
				sum, err := collection.ChecksumOf(t.Context(), file.Path)
				s.ok(err)
				return sum
			}
			first := save("POINT (2 41),1\n")
			s.equal("digest", s.add(file).View.Assets[key].Digest(), first.Digest())
			s.equal("a version for the same files", s.add(file).Created, false)
			save("POINT (2 41),1\nPOINT (3 42),2\n")
			s.equal("rows", s.add(file).View.Rows, 2)

			_, err := s.open("1.0.0").RestoreAsset(t.Context(), key, file.Path, collection.RestoreOptions{})
			s.ok(err)
			restored, err := collection.ChecksumOf(t.Context(), file.Path)
			s.ok(err)
			s.equal("restored digest", restored.Digest(), first.Digest())
			problems, err := s.Verify(t.Context(), "roads", true)
			s.ok(err)
			s.equal("problems", len(problems), 0)
		})
	}
}
