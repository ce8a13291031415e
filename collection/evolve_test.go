package collection_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/change"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/lake"
)

func (s *shelf) outcome(p *collection.Published, number string, differences ...string) {
	s.Helper()
	var got []string
	for _, d := range p.Differences {
		got = append(got, d.Text)
	}
	s.equal("version", p.View.Version.Number, number)
	s.equal("differences", got, differences)
}

func TestColumnChangesChooseTheVersionNumber(t *testing.T) {
	s := newShelf(t)
	id, wide := field("id", int32s), field("id", int64s)
	s.add(s.table("a.parquet", `[{"id": 1}]`, id))
	s.outcome(s.add(s.table("b.parquet", `[{"id": 2, "name": "x"}]`, wide, field("name", texts))),
		"1.1.0", "column id widened from int to long", "column name added (string)")
	s.outcome(s.add(s.table("c.parquet", `[{"id": 3}]`, id)), "1.2.0")
	s.outcome(s.add(s.table("b.parquet", `[{"id": 2, "name": 7}]`, wide, field("name", int64s))), "2.0.0", "column name retyped from string to long")
	s.equal("retyped", s.values("", "name"), "[7 null null]")
	s.outcome(s.publish(collection.Publication{Remove: []string{"b.parquet"}}), "3.0.0", "column name removed: no asset has it any more")
	s.equal("earlier", s.values("1.1.0", "name"), `["x" null]`)

	_, err := s.try(s.table("d.parquet", `[{"id": "four"}]`, field("id", texts)))
	s.fails(err, "d.parquet", "a.parquet", "string", "long")
	s.outcome(s.add(s.table("a.parquet", `[{"id": "1"}]`, field("id", texts)), s.table("c.parquet", `[{"id": "3"}]`, field("id", texts))),
		"4.0.0", "column id retyped from long to string")

	s.rollback("1.0.0")
	s.equal("restored", s.open("").Schema.Field(0).Type, "int")
	s.outcome(s.add(s.table("e.parquet", `[{"id": 5}]`, id)), "4.1.0")
	s.equal("rows", s.values("", "id"), "[1 5]")
}

func TestNestedColumnsEvolve(t *testing.T) {
	s := newShelf(t)
	tags := func(members ...arrow.Field) arrow.Field {
		return field("tags", arrow.ListOf(arrow.StructOf(members...)))
	}
	counts := field("counts", arrow.MapOf(texts, int32s))
	s.add(s.table("a.parquet", `[{"tags": [{"k": "a", "n": 1}, null], "counts": [{"key": "x", "value": 1}]}, {}]`, tags(field("k", texts), field("n", int32s)), counts))
	s.outcome(s.add(s.table("b.parquet", `[{"tags": [{"v": "b", "n": 2}]}]`, tags(field("v", texts), field("n", int64s)))),
		"1.1.0", "column tags.element.n widened from int to long", "column tags.element.v added (string)")
	s.equal("tags", s.values("", "tags"), `[[{"k":"a","n":1,"v":null},null] [{"k":null,"n":2,"v":"b"}] null]`)
	s.outcome(s.add(s.table("a.parquet", `[{"counts": [{"key": "x", "value": "one"}]}]`, field("counts", arrow.MapOf(texts, texts)))),
		"2.0.0", "column tags.element.k removed: no asset has it any more", "column counts retyped from map<string, int> to map<string, string>")
}

func TestAColumnOfNullsTakesItsTypeLater(t *testing.T) {
	s := newShelf(t)
	feature := func(key, value string) collection.File {
		return s.text(key, `{"type":"FeatureCollection","features":[{"type":"Feature","geometry":null,"properties":{"n":`+value+`}}]}`)
	}
	s.add(feature("a.geojson", "null"))
	s.outcome(s.add(feature("b.geojson", "5"), anew(feature("c.geojson", "null"))), "1.1.0", "column n, which was empty, now holds long")
	s.equal("typed", s.values("", "n"), "[5 null null]")
	s.outcome(s.publish(collection.Publication{Remove: []string{"b.geojson", "c.geojson"}}), "1.2.0")
}

func TestTheOnlyMemberOfAStructCanBeRetyped(t *testing.T) {
	s := newShelf(t)
	s.add(s.table("a.parquet", `[{"s": {"y": 1}}]`, field("s", arrow.StructOf(field("y", int64s)))))
	s.outcome(s.add(s.table("a.parquet", `[{"s": {"y": "one"}}]`, field("s", arrow.StructOf(field("y", texts))))),
		"2.0.0", "column s.y retyped from long to string")
	s.equal("values", []any{s.values("1.0.0", "s"), s.values("", "s")}, `[[{"y":1}] [{"y":"one"}]]`)
}

func TestAMemberCanBeRetypedBesideOneThatStays(t *testing.T) {
	s := newShelf(t)
	s.add(s.table("a.parquet", `[{"s": {"x": 1, "y": 2}}]`, field("s", arrow.StructOf(field("x", int64s), field("y", int64s)))))
	s.add(s.table("a.parquet", `[{"s": {"x": "one", "y": 2}}]`, field("s", arrow.StructOf(field("x", texts), field("y", int64s)))))
	s.equal("values", s.values("", "s"), `[{"y":2,"x":"one"}]`)
}

func TestEmptyListsTakeTheirTypeFromAnotherFile(t *testing.T) {
	s := newShelf(t)
	empty := s.table("a.parquet", `[{"l": []}]`, field("l", arrow.ListOf(arrow.Null)))
	filled := s.table("b.parquet", `[{"l": [1]}]`, field("l", arrow.ListOf(int64s)))
	s.add(empty)
	_, err := s.try(filled)
	s.fails(err, "a.parquet", "b.parquet", "no elements", "--force")
	s.publish(collection.Publication{Files: []collection.File{empty, filled}, Force: true})
	s.equal("values", s.values("", "l"), "[[1] []]")
}

func TestNanosecondsNeverBecomePlainNumbers(t *testing.T) {
	s := newShelf(t)
	s.add(s.table("a.parquet", `[{"n": 1}]`, field("n", int32s)))
	_, err := s.try(s.table("b.parquet", `[{"n": "2020-01-01T00:00:00.000000001"}]`, field("n", &arrow.TimestampType{Unit: arrow.Nanosecond})))
	s.fails(err, "a.parquet", "b.parquet", "timestamp[ns")
}

// geometries writes one row, with a point at (n, n) in each column gN.
func (s *shelf) geometries(key, primary string, numbers ...int) collection.File {
	var fields []arrow.Field
	row, declared := map[string][]byte{}, map[string]any{}
	for _, n := range numbers {
		name := fmt.Sprint("g", n)
		point, err := geo.ParseWKT(nil, fmt.Appendf(nil, "POINT (%d %d)", n, n))
		s.ok(err)
		fields, row[name] = append(fields, field(name, arrow.BinaryTypes.Binary)), point
		declared[name] = map[string]any{"encoding": "WKB", "geometry_types": []string{}}
	}
	rows, _ := json.Marshal([]any{row})
	meta, _ := json.Marshal(map[string]any{"version": "1.1.0", "primary_column": primary, "columns": declared})
	return s.parquet(key, string(rows), arrow.NewSchema(fields, new(arrow.NewMetadata([]string{"geo"}, []string{string(meta)}))))
}

func TestDerivedColumnsFollowThePrimaryGeometry(t *testing.T) {
	s := newShelf(t)
	s.add(s.geometries("a.parquet", "g1", 1, 50))
	s.outcome(s.add(s.geometries("a.parquet", "g50", 1, 50)), "2.0.0", "primary geometry changed from g1 to g50")
	s.equal("switched", s.values("", "bbox_xmin"), "[50.0]")

	s.add(s.geometries("b.parquet", "g1", 1))
	s.equal("kept", s.values("", "bbox_xmin"), "[50.0 null]")
	s.publish(collection.Publication{Remove: []string{"a.parquet"}})
	s.equal("promoted", s.values("", "bbox_xmin"), "[1.0]")
}

func TestAFileReplacesItsRowsAfterAnotherEngineDropsTheAssetColumn(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("a.csv", "id\n1\n"), s.text("b.csv", "id\n2\n"))
	txn := s.begin()
	s.ok(txn.SetSchema(s.open("").Schema))
	s.ok(lake.Commit(t.Context(), txn))
	s.add(s.text("a.csv", "id\n3\n"))
	s.equal("rows", []any{s.values("", "id"), s.values("", "firn_asset")}, `[[2 3] ["a.csv" "b.csv"]]`)
}

func TestRollbackLeavesNoMetricsForColumnsThatAreGone(t *testing.T) {
	s := newShelf(t)
	mode := func() string { return s.open("").Table.Properties()["write.metadata.metrics.column.bbox_xmin"] }
	s.add(s.text("a.csv", "id\n1\n"))
	s.add(s.points("b.csv", 2, 1, 1))
	s.rollback("1.0.0")
	s.equal("back", mode(), "")
	s.rollback("1.1.0")
	s.equal("forward", mode(), "full")
}

func TestAColumnsPropertiesFollowItsRenameAndARollback(t *testing.T) {
	const prefix = "write.metadata.metrics.column."
	s := newShelf(t)
	modes := func() []string {
		p := s.open("").Table.Properties()
		return []string{p[prefix+"name"], "/", p[prefix+"label"]}
	}
	s.add(s.text("a.csv", "id,name\n1,x\n"))
	txn := s.begin()
	s.ok(txn.SetProperties(map[string]string{prefix + "name": "counts"}))
	s.ok(lake.Commit(t.Context(), txn))
	s.publish(collection.Publication{Files: []collection.File{s.text("a.csv", "id,label\n1,x\n")}, Renames: map[string]string{"name": "label"}})
	s.equal("renamed", modes(), "[ / counts]")
	s.rollback("1.0.0")
	s.equal("back", modes(), "[counts / ]")
}

func TestGeometryMustAgreeAndItsChangesAreMajor(t *testing.T) {
	s := newShelf(t)
	shape := func(key, wkt, crs string) collection.File {
		file := s.text(key, "id,wkt\n1,\""+wkt+"\"\n")
		file.CRS = crs
		return file
	}
	s.add(shape("a.csv", "POINT (1 2)", ""))
	s.outcome(s.add(shape("a.csv", "MULTIPOINT (1 2, 3 4)", "EPSG:4326")), "1.1.0")
	_, err := s.try(shape("b.csv", "POINT (500000 5000000)", "EPSG:32632"))
	s.fails(err, "a.csv", "b.csv", "32632")
	s.equal("kind", s.add(shape("a.csv", "LINESTRING (1 2, 3 4)", "")).View.Version.Number, "2.0.0")
	s.equal("crs", s.add(shape("a.csv", "LINESTRING (500000 5000000, 500010 5000000)", "EPSG:32632")).View.Version.Number, "3.0.0")
	s.equal("geohash", s.values("", "geohash_4"), `["u0n2"]`)
	s.rollback("1.0.0")
	s.equal("restored", s.open("").Geo.PrimaryColumn().CRS.IsGeographic(), true)
}

func TestRenameHintsAndLetterCaseKeepAColumn(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("a.csv", "id,label\n1,x\n"), s.text("b.csv", "ID,label\n2,y\n"))
	renamed := []collection.File{s.text("a.csv", "id,name\n1,z\n")}
	_, err := s.Publish(t.Context(), "roads", collection.Publication{Files: renamed, Renames: map[string]string{"lable": "name"}})
	s.fails(err, "did you mean")
	s.outcome(s.publish(collection.Publication{Files: renamed, Renames: map[string]string{"label": "name"}}), "2.0.0", "column label renamed to name")
	s.outcome(s.add(s.text("c.csv", "id,label\n3,w\n")), "2.1.0")
	s.equal("values", []any{s.values("", "id"), s.values("", "name")}, `[[1 2 3] ["w" "y" "z"]]`)
}

func TestAContractIsEnforced(t *testing.T) {
	s := newShelf(t)
	contract, err := change.ParseContract([]byte("strict: true\ncolumns:\n- {name: id, type: long, required: true, nullable: false}\n- {name: name, type: string}\n"))
	s.ok(err)
	add := func(file collection.File) error {
		_, err := s.Publish(t.Context(), "roads", collection.Publication{Files: []collection.File{file}, Contract: contract})
		return err
	}
	s.ok(add(s.table("a.parquet", `[{"id": 1}]`, field("id", int32s))))
	s.equal("conformed", []any{s.open("").Schema.Field(0).Type, s.open("").Schema.Field(0).Required}, "[long true]")
	s.fails(add(s.table("b.parquet", `[{"id": 2, "extra": 1}]`, field("id", int64s), field("extra", int64s))), "b.parquet", "extra")
	s.fails(add(s.table("b.parquet", `[{"id": 2}, {}]`, field("id", int64s))), "b.parquet", "nulls")
	s.fails(add(s.table("b.parquet", `[{"name": "x"}]`, field("name", texts))), "b.parquet", "id")
}

func TestDerivedColumnsAreFilledWhenStoredBytesBecomeAGeometry(t *testing.T) {
	s := newShelf(t)
	point, err := geo.ParseWKT(nil, []byte("POINT (1 1)"))
	s.ok(err)
	rows, _ := json.Marshal([]any{map[string][]byte{"g1": point}})
	s.add(s.table("a.parquet", string(rows), field("g1", arrow.BinaryTypes.Binary)))
	s.add(s.geometries("a.parquet", "g1", 1))
	s.equal("boxes", s.values("", "bbox_xmin"), "[1.0]")
}

func TestACorrectedCRSMovesTheGeohashes(t *testing.T) {
	s := newShelf(t)
	file := s.text("a.csv", "id,wkt\n1,POINT (155000 463000)\n")
	file.CRS = "EPSG:3857"
	s.add(file)
	file.CRS = "EPSG:28992"
	s.add(file)
	s.equal("Amersfoort", s.values("", "geohash_4"), `["u17b"]`)
}
