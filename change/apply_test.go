package change_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"pgregory.net/rapid"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/testkit/tabletest"
)

func TestApplyRefusesWhatWouldBreakATable(t *testing.T) {
	table := shapeOf("id: long not null, ts: timestamp, n: int, x: double not null, region: string, s: struct<only: int>, "+
		"l: list<struct<v: int>>, m: map<int, int>",
		identifyBy("id"), partitionBy("ts", "day", ""), sortBy("n"), partitionBy("region", "identity", "area"))
	table = after(table, unpartition("area"))
	for _, test := range []struct {
		change change.Change
		want   string
	}{
		{drop("ts"), "used by partition field ts_day"},
		{drop("n"), "used by the sort order"},
		{drop("id"), "used by the identifier fields"},
		{drop("s.only"), "last column"},
		{drop("l.element"), "no column of its own"},
		{add("ts_day", "date"), "partition field named ts_day"},
		{add("area", "string"), "partition field named area"},
		{rename("x", "area"), "partition field named area"},
		{add("REGION", "string"), "differs only in letter case"},
		{add("n", "string"), "exists already, as int"},
		{add("n.a", "string"), "not a struct"},
		{add("t", "list<timestamp_ns>"), "needs table format 3"},
		{change.AddColumn{Path: change.Path{"s.only"}, Type: typeOf("int")}, "could not tell it from column s.only"},
		{rename("regoin", "zone"), "neither column exists; did you mean region?"},
		{rename("n", "x"), "both columns exist"},
		{change.ChangeType{Path: path("n"), To: typeOf("string")}, "only widens"},
		{change.ChangeType{Path: path("id"), To: typeOf("int")}, "only widens"},
		{change.ChangeType{Path: path("region"), To: typeOf("binary")}, "only widens"},
		{change.ChangeType{Path: path("m.key"), To: typeOf("long")}, "key of a map"},
		{change.SetNullable{Path: path("id"), Nullable: true}, "identifier fields"},
		{identifyBy("n"), "make it required first"},
		{identifyBy("x"), "floating-point"},
		{partitionBy("l.element.v", "identity", ""), "inside a list or map"},
		{partitionBy("n", "day", ""), "day does not apply"},
		{partitionBy("n", "bucket[2]", "region"), "a column is named region"},
		{partitionBy("ts", "hour", "ts_day"), "another partition field has that name"},
		{sortBy("s"), "not of a primitive type"},
		{change.RestoreColumn{Path: path("z"), Field: iceberg.NestedField{ID: 1, Type: typeOf("long")}}, "in use by column id"},
		{change.RestoreColumn{Path: path("z"), Field: iceberg.NestedField{ID: 99, Type: typeOf("long")}}, "never had"},
		{change.SetProperty{Key: properties.RetiredKey, Value: "1"}, "Firn's own"},
		{change.SetProperty{Key: "format-version", Value: "3"}, "reserved"},
		{change.SetProperty{Key: "write.target-file-size-bytes", Value: "128MB"}, "whole number"},
		{change.SetProperty{Key: "write.metadata.metrics.default", Value: "all"}, "must be one of"},
	} {
		t.Run(test.change.String(), func(t *testing.T) {
			_, _, err := table.Apply(test.change)
			if wantError(t, err, test.want); !errors.As(err, new(*change.RefusedError)) {
				t.Errorf("error is a %T", err)
			}
		})
	}
}

func TestFieldIDsAreNeverReused(t *testing.T) {
	table := after(shapeOf("a: int, b: list<int>", drop("b")), add("b", "list<int>"))
	if b, _ := table.Find(path("b")); b.ID != 4 || table.LastColumnID != 5 {
		t.Errorf("b has id %d, and the last id is %d; want 4 and 5", b.ID, table.LastColumnID)
	}
}

func TestFormerPartitionSourceIsRetired(t *testing.T) {
	start := shapeOf("id: long, ts: timestamp not null, region: string", partitionBy("ts", "day", ""), partitionBy("region", "identity", ""))
	table := after(start, unpartition("ts_day"), unpartition("region"), drop("ts"), drop("region"))
	if got := properties.Retired(table.Properties); !slices.Equal(got, []int{2, 3}) || columnsOf(table) != "id: long, ts: timestamp, region: string" {
		t.Fatalf("retired %v in %s", got, columnsOf(table))
	}
	wantChanges(t, must(change.DiffSchema(table, listing(true, "id: long"), change.Options{})).Changes)

	t.Run("a new column takes its name", func(t *testing.T) {
		if got := columnsOf(after(table, add("ts", "string"))); got != "id: long, ts__retired_2: timestamp, region: string, ts: string" {
			t.Error(got)
		}
	})
	t.Run("unless a partition field ties the name to it", func(t *testing.T) {
		_, applied, _ := table.Apply(add("region", "string"))
		wantChanges(t, applied, "add column region string (revives the retired column of that name, with its values)")
		_, _, err := table.Apply(add("region", "int"))
		wantError(t, err, "partition field named region")
	})
	t.Run("it can be restored", func(t *testing.T) {
		restore, _ := table.Former(path("ts"))
		if ts, _ := after(table, restore).Find(path("ts")); ts.ID != 2 || ts.Required {
			t.Errorf("restored %v", ts)
		}
	})
}

func TestRestoredColumnHasItsWidestType(t *testing.T) {
	start := shapeOf("a: int, b: int")
	b, _ := start.Find(path("b"))
	table := after(after(start, change.ChangeType{Path: path("b"), To: typeOf("long")}), drop("b"))
	if got := columnsOf(after(table, change.RestoreColumn{Path: path("b"), Field: b})); got != "b: long, a: int" {
		t.Error(got)
	}
}

func TestFormatOneKeepsPartitionPositions(t *testing.T) {
	start := shapeOf("a: int, b: int")
	start.FormatVersion = 1
	start = after(start, partitionBy("a", "bucket[2]", "p"), partitionBy("b", "identity", ""))
	removed := after(start, unpartition("p"))
	if field := removed.Spec.Field(0); field.Transform.String() != "void" || field.FieldID != 1000 {
		t.Errorf("after the removal: %s", removed.Spec)
	}
	if back := after(removed, partitionBy("a", "bucket[2]", "p")); !back.Spec.Equals(start.Spec) {
		t.Errorf("put back: %s", back.Spec)
	}
	other := after(removed, partitionBy("a", "bucket[8]", "p")).Spec
	if other.Field(0).Name != "p_1000" || other.Field(2).FieldID != 1002 {
		t.Errorf("under the same name: %s", other)
	}
}

func TestNameMappingLearnsNewNames(t *testing.T) {
	const key = "schema.name-mapping.default"
	table := shapeOf("a: int, gone: int", change.SetProperty{Key: key, Value: `[{"names":["a"],"field-id":1},{"names":["gone"],"field-id":2}]`})
	table = after(table, rename("a", "b"), add("c", "int"), drop("gone"), add("gone", "int"))
	if got, want := table.Properties[key], `[{"names":["a","b"],"field-id":1},{"names":["gone"],"field-id":2},{"names":["c"],"field-id":3}]`; got != want {
		t.Errorf("mapping = %s\nwant %s", got, want)
	}
}

func TestRisks(t *testing.T) {
	for want, c := range map[change.Risk]change.Change{
		change.Safe: add("a", "int"), change.Breaking: rename("a", "b"), change.Destructive: drop("a"), change.Irreversible: change.ChangeType{},
	} {
		if got := c.Risk(); got != want {
			t.Errorf("%T is %s, want %s", c, got, want)
		}
	}
}

func TestDiffReachesTheTargetAndReversesToTheStart(t *testing.T) {
	tabletest.Check(t, 500, func(t *rapid.T) {
		first, target, hints := tabletest.Pair(t)
		empty := change.Shape{FormatVersion: rapid.IntRange(1, 3).Draw(t, "format")}
		start := after(empty, must(change.DiffTable(empty, first, change.Options{})).Changes...)
		matches := func(s change.Shape, c *change.Contract) {
			if left := must(change.DiffTable(s, c, change.Options{})).Changes; len(left) > 0 {
				t.Fatalf("still differs: %v", left)
			}
		}
		changes := must(change.DiffTable(start, target, change.Options{RenameHints: hints})).Changes
		end := after(start, changes...)
		matches(end, target)
		matches(end, must(change.ParseContract(must(must(change.ContractOf(end)).YAML()))))

		for _, c := range slices.Backward(changes) {
			reverse, err := change.Reverse(c)
			if _, widened := c.(change.ChangeType); widened {
				return
			}
			end = after(end, must(reverse, err))
		}
		matches(end, first)
		for _, field := range start.Schema.Fields() {
			if back, _ := end.Find(change.Path{field.Name}); !back.Equals(field) {
				t.Fatalf("%v came back as %v", field, back)
			}
		}
		matches(after(end, changes...), target)
	})
}
