package columns_test

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/columns"
)

func schemaOf(t *testing.T, fields string) *arrow.Schema {
	t.Helper()
	var schema iceberg.Schema
	if err := schema.UnmarshalJSON([]byte(`{"type":"struct","schema-id":0,"fields":[` + fields + `]}`)); err != nil {
		t.Fatal(err)
	}
	return columns.ArrowSchema(&schema)
}

func batchOf(t *testing.T, schema *arrow.Schema, rows string) arrow.RecordBatch {
	t.Helper()
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

func TestConformFollowsIDsAtEveryDepth(t *testing.T) {
	before := schemaOf(t, `
		{"id":1,"name":"a","required":false,"type":"int"},
		{"id":2,"name":"gone","required":false,"type":"string"},
		{"id":3,"name":"l","required":false,"type":{"type":"list","element-id":4,"element-required":false,"element":
			{"type":"struct","fields":[{"id":5,"name":"x","required":false,"type":"float"}]}}},
		{"id":6,"name":"m","required":false,"type":{"type":"map","key-id":7,"key":"string","value-id":8,"value-required":false,"value":"int"}},
		{"id":11,"name":"s","required":false,"type":{"type":"struct","fields":[{"id":12,"name":"d","required":false,"type":"decimal(4,1)"}]}}`)
	after := schemaOf(t, `
		{"id":6,"name":"m","required":false,"type":{"type":"map","key-id":7,"key":"string","value-id":8,"value-required":false,"value":"long"}},
		{"id":9,"name":"gone","required":false,"type":"uuid"},
		{"id":1,"name":"b","required":false,"type":"long"},
		{"id":3,"name":"l","required":false,"type":{"type":"list","element-id":4,"element-required":false,"element":
			{"type":"struct","fields":[{"id":10,"name":"x","required":false,"type":"date"},{"id":5,"name":"y","required":false,"type":"double"}]}}},
		{"id":11,"name":"s","required":false,"type":{"type":"struct","fields":[
			{"id":13,"name":"n","required":false,"type":"int"},{"id":12,"name":"d","required":false,"type":"decimal(9,1)"}]}}`)
	batch := batchOf(t, before, `[
		{"a":1,"l":[{"x":9}],"s":{"d":"0.1"}},
		{"a":2,"gone":"g","l":[{"x":0.5},null],"m":[{"key":"k","value":3}],"s":{"d":"1.5"}},
		{}]`)
	got, err := columns.Conform(batch.NewSlice(1, 3), after, columns.ByID)
	if err != nil {
		t.Fatal(err)
	}
	want := batchOf(t, after, `[{"b":2,"l":[{"y":0.5},null],"m":[{"key":"k","value":3}],"s":{"d":"1.5"}},{}]`)
	if !array.RecordEqual(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestConformNeverChangesAValue(t *testing.T) {
	for _, c := range []struct{ from, to, value, want string }{
		{"long", "int", "7", "7"},
		{"long", "int", "3000000000", ""},
		{"int", "double", "7", "7"},
		{"long", "double", "9007199254740993", ""},
		{"double", "float", "0.5", "0.5"},
		{"double", "float", "0.1", ""},
		{"double", "long", "1.5", ""},
		{"int", "string", "1", ""},
		{"int", "string", "null", "null"},
		{"date", "timestamp", `"2020-01-02"`, `"2020-01-02T00:00:00"`},
		{"string", "binary", `"a"`, `"YQ=="`},
	} {
		field := func(t string) string { return `{"id":1,"name":"v","required":false,"type":"` + t + `"}` }
		target := schemaOf(t, field(c.to))
		got, err := columns.Conform(batchOf(t, schemaOf(t, field(c.from)), `[{"v":`+c.value+`}]`), target, columns.ByName)
		switch {
		case c.want == "":
			if err == nil || !strings.Contains(err.Error(), `column "v"`) {
				t.Errorf("%v: got %v, %v, want an error naming the column", c, got, err)
			}
		case err != nil || !array.RecordEqual(got, batchOf(t, target, `[{"v":`+c.want+`}]`)):
			t.Errorf("%v: got %v, %v", c, got, err)
		}
	}
}
