package collection_test

import (
	"testing"

	"github.com/firn/firn/change"
	"github.com/firn/firn/collection"
)

func (s *shelf) types() (types []string) {
	for _, f := range s.open("").Schema.Fields() {
		types = append(types, change.FormatType(f.Type))
	}
	return types
}

func (s *shelf) feature(key, properties string) collection.File {
	return s.text(key, `{"type":"Feature","geometry":null,"properties":`+properties+`}`)
}

func TestTextFilesAreReadAsTheCollectionHasThem(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("a.csv", "zip,size,at\n08001,1.5,2024-01-31 10:00:00\n"))
	s.outcome(s.add(s.text("b.csv", "ZIP,size,at\n28001,2,2024-02-01\n")), "1.1.0")
	s.equal("values", []any{s.values("", "zip"), s.values("", "size"), s.values("", "at")},
		`[["08001" "28001"] [1.5 2.0] ["2024-01-31T10:00:00" "2024-02-01T00:00:00"]]`)

	_, err := s.try(s.text("c.csv", "zip,size\n1,9007199254740993\n"))
	s.fails(err, "c.csv", "size") // a double would change it

	s.publish(collection.Publication{Remove: []string{"b.csv"}})
	s.outcome(s.add(s.text("a.csv", "zip,size,at\n1,2,2024-01-31\n")), "2.0.0", "column zip retyped from string to long")
}

func TestWholeNumbersStayWholeWhenSavedWithAPoint(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("a.csv", "id,n\n1,5\n"))
	s.outcome(s.add(s.text("a.csv", "id,n\n1,-50.0\n2,\n3,0.0\n4,1.2e+03\n")), "1.1.0")
	s.equal("values", s.values("", "n"), "[-50 0 1200 null]")
	s.outcome(s.add(s.text("a.csv", "id,n\n1,5.0\n2,0.10\n")), "2.0.0", "column n retyped from long to double")
}

func TestTextFilesAddedTogetherShareTheirTypes(t *testing.T) {
	s := newShelf(t)
	a, b := s.text("a.csv", "n,code\n1,7\n"), s.text("b.csv", "n,code\n1.5,true\n")
	s.add(a)
	_, err := s.try(b)
	s.fails(err, "b.csv", "a.csv", "--force")
	s.publish(collection.Publication{Files: []collection.File{a, b}, Force: true})
	s.equal("values", []any{s.values("", "n"), s.values("", "code")}, `[[1.0 1.5] ["7" "true"]]`)

	s = newShelf(t)
	plan := s.plan(s.feature("a.geojson", `{"n":1,"s":{"x":null,"l":[2]}}`), s.feature("b.geojson", `{"n":0.5,"s":{"x":3,"l":[0.5]}}`))
	_, err = s.commit(plan, s.stage(plan, "a.geojson"), s.stage(plan, "b.geojson"))
	s.ok(err)
	s.equal("types", s.types(), "[double struct<x: long, l: list<double>> binary]")
	s.equal("values", s.values("", "s"), `[{"x":3,"l":[0.5]} {"x":null,"l":[2.0]}]`)
	_, err = s.try(s.feature("c.geojson", `{"n":"1"}`))
	s.fails(err, "c.geojson", "string")
}

func TestAContractGivesTextFilesTheirTypes(t *testing.T) {
	s := newShelf(t)
	contract, err := change.ParseContract([]byte(`columns: [{name: n, type: int}, {name: price, type: "decimal(4,2)"}, {name: zip, type: string}]`))
	s.ok(err)
	add := func(rows string) error {
		_, err := s.Publish(t.Context(), "roads", collection.Publication{Files: []collection.File{s.text("a.csv", "n;price;zip\n"+rows)}, Contract: contract})
		return err
	}
	s.ok(add("2147483647;-0,05;28001\n-3;99;1\nNA;12,5000;2\n"))
	s.equal("types", s.types(), "[int decimal(4,2) string]")
	s.equal("values", []any{s.values("", "n"), s.values("", "price")}, "[[-3 2147483647 null] [-0.05 12.50 99.00]]")
	for _, row := range []string{"2147483648;1;1", "1.5;1;1", "1;100;1", "1;0.125;1", "1;NaN;1"} {
		s.fails(add(row), "contract")
	}
}

func TestTextFillsUUIDAndTimeColumns(t *testing.T) {
	const id = "f79c3e09-677c-4bbd-a479-3f349cb785e7"
	s := newShelf(t)
	contract, err := change.ParseContract([]byte(`columns: [{name: id, type: uuid}, {name: opens, type: time}]`))
	s.ok(err)
	add := func(file collection.File) error {
		_, err := s.Publish(t.Context(), "roads", collection.Publication{Files: []collection.File{file}, Contract: contract})
		return err
	}
	for _, row := range []string{"f79c3e09,09:30", id + ",24:00", id + ",09:30+01:00", "1,09:30"} {
		s.fails(add(s.text("a.csv", "id,opens\n"+row)), "contract")
	}
	s.ok(add(s.text("a.csv", "id,opens\nF79C3E09-677C-4BBD-A479-3F349CB785E7,9:30\nNA,23:59:59.25\n")))
	s.add(s.feature("b.geojson", `{"id":"`+id+`","opens":null}`)) // the table's types do as well
	s.equal("types", s.types(), "[uuid time binary]")
	s.equal("values", []any{s.values("", "id"), s.values("", "opens")}, `[["`+id+`" "`+id+`" null] ["09:30:00" "23:59:59.25" null]]`)

	s = newShelf(t)
	s.add(s.text("a.csv", "id,opens\n"+id+",09:30\n"))
	s.equal("unasked", s.types(), "[string string]")
}
