package change_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/change"
)

func TestContractDescribesAWholeTable(t *testing.T) {
	c := must(change.LoadContract("testdata/orders.yaml"))
	table := shapeOf("order_id: int, old: string", partitionBy("old", "identity", ""), sortBy("old"),
		change.SetProperty{Key: "obsolete", Value: "1"}, change.SetProperty{Key: "owner", Value: "me"})
	wantChanges(t, must(change.DiffTable(table, c, change.Options{})).Changes,
		"remove partition field old",
		"change column order_id from int to long",
		"add column amount decimal(10,2)",
		"add column created_at timestamptz",
		"add column items list<struct<sku: string not null>>",
		"add column tags map<string, string>",
		"make column order_id required",
		"identify rows by order_id",
		"sort by amount desc nulls-first",
		"drop column old (retired: it stays in the schema, because it was a partition source)",
		"add partition field created_at_day on day(created_at)",
		"add partition field shard on bucket[16](order_id)",
		"remove property obsolete",
		`set property write.target-file-size-bytes to "134217728"`)
}

func TestSectionsThatAContractLacksAreLeftAlone(t *testing.T) {
	table := shapeOf("id: long not null comment 'key'", identifyBy("id"), partitionBy("id", "identity", ""), sortBy("id"), change.SetProperty{Key: "a", Value: "1"})
	diff := func(yaml string) []change.Change {
		return must(change.DiffTable(table, contractOf(yaml), change.Options{})).Changes
	}
	wantChanges(t, diff("strict: true\ncolumns: [{name: id, type: long}]"))
	wantChanges(t, diff("sort_order: []"), "clear the sort order")
	wantChanges(t, diff("properties: {b: 1.50}"), `set property b to "1.50"`)
}

func TestContractAsPeopleTypeIt(t *testing.T) {
	const clean = "strict: true\ncolumns:\n- name: \"no\"\n  type: long\n  nullable: false\nsort_order:\n- {column: \"no\", transform: \"bucket[4]\", direction: desc}\n"
	want := string(must(contractOf(clean).YAML()))
	for name, text := range map[string]string{
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"document markers": "---\n" + clean + "---\n",
		"JSON":             string(must(json.Marshal(contractOf(clean)))),
		"other spellings":  "Strict: yes\nColumns:\n- {Name: no, TYPE: BigInt, nullable: Off}\nsort-order:\n- bucket(4, no) DESC NULLS LAST",
		"anchors":          "x-id: &id {type: long, nullable: true}\n" + strings.Replace(clean, "type: long", "<<: *id", 1),
	} {
		if got := string(must(contractOf(text).YAML())); got != want {
			t.Errorf("%s reads as\n%s", name, got)
		}
	}
}

func TestContractFaultsNameTheLineAndTheWayOut(t *testing.T) {
	const column = "columns:\n- name: a\n  type: int\n"
	bomb := "x-0: &l0 {type: int}\n"
	for i := range 40 {
		bomb += fmt.Sprintf("x-%d: &l%[1]d {type: map, key: *l%d, value: *l%[2]d}\n", i+1, i)
	}
	for text, want := range map[string]string{
		"":                                       "it is empty",
		"- a":                                    "line 1: a contract must be a mapping",
		"columns: [":                             "not valid YAML",
		"columns:\n\t- name: a":                  "line 2 is indented with a tab",
		"```yaml\n" + column:                     "Markdown fence on line 1",
		"strict:\u00a0true\n" + column:           "line 1 has a non-breaking space",
		"strict: true":                           "it has no columns",
		"columns: []":                            "at least one column",
		"colums: []":                             `line 1: unknown key "colums"; did you mean columns?`,
		column + "  nulable: true":               `line 4: unknown key "nulable"; did you mean nullable?`,
		column + "table: t":                      "a contract takes strict,",
		column + "  type: long":                  `line 4: key "type" is given twice`,
		column + "- {name: a, type: int}":        "line 4: column a is listed twice; see also line 2",
		column + "strict: 'true'":                "line 4: strict must be true or false",
		column + "strict:":                       "strict must be true or false",
		column + "  fields: []":                  "takes no fields",
		column + "sort_order:":                   "write [] for none",
		column + "partitioning: [week(a)]":       `transform "week"`,
		column + "partitioning: [bucket(4, a)]":  "put quotes round",
		column + "---\n" + column:                "line 5: a second document",
		column + "strict: true\nsort_order: [b]": "b is not among the columns",
		column + "  nullable: true\nidentifier_fields: [a]": "cannot be null",
		column + "properties: {firn.x: 1}":                  "Firn's own",
		column + "properties: {format-version: 2}":          "put format_version",
		"columns: [{name: a, type: decimal(9,2)}]":          "put quotes round",
		"columns: [{name: a}]":                              "column a has no type",
		"columns: [{name: '', type: int}]":                  "name is empty",
		"columns: [{name: a, type: struct}]":                "column a has no fields",
		"columns: &c [{name: a, type: struct, fields: *c}]": "levels deep",
		bomb + "columns: [{name: a, <<: *l40}]":             "limit",
		strings.Repeat("#", 5<<20):                          "limit of 4 MB",
	} {
		_, err := change.ParseContract([]byte(text))
		wantError(t, err, want)
	}
	_, err := change.LoadContract("contract_test.go")
	wantError(t, err, "contract contract_test.go")
}

func TestCheck(t *testing.T) {
	table := shapeOf("id: int not null comment 'x', note: string, extra: int, derived: int")
	c := contractOf(`
strict: true
columns:
- {name: id, type: long, doc: another}
- {name: note, type: string, nullable: false}
- {name: needed, type: int, required: true}
- {name: wished, type: int}
sort_order: [id]`)
	want := []string{
		"column extra is not in the strict contract", "column id is int, not long", "required column needed is missing",
		"column note should have nullable: false", "to match, the table would have to sort by id asc nulls-first",
	}
	if got := must(c.Check(table, 4)); !slices.Equal(got, want) {
		t.Errorf("violations = %q", got)
	}
	if got := must(must(change.ContractOf(table)).Check(table)); got != nil {
		t.Errorf("a table breaks its own contract: %q", got)
	}
}

func TestContractOfLeavesOutWhatIsFirnsOwn(t *testing.T) {
	table := shapeOf("id: long, geohash_3: string", partitionBy("geohash_3", "identity", ""))
	table.Properties = map[string]string{"firn.mark": "1", "portolake.version": "1.0.0", "write.metadata.metrics.column.geohash_3": "full", "owner": "me"}
	const want = "strict: true\nordered: true\nformat_version: 2\ncolumns:\n  - name: id\n    type: long\n    nullable: true\n" +
		"identifier_fields: []\nproperties:\n  owner: me\n"
	if got := string(must(must(change.ContractOf(table, 2)).YAML())); got != want {
		t.Error(got)
	}
}

func FuzzParseContract(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/orders.yaml")))
	table := shapeOf("order_id: int not null, items: list<struct<sku: string>>", identifyBy("order_id"), sortBy("order_id"))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := change.ParseContract(data)
		if err != nil {
			return
		}
		if diff, err := change.DiffTable(table, c, change.Options{}); err == nil && !slices.ContainsFunc(diff.Changes, isBlocked) {
			if _, _, err := table.Apply(diff.Changes...); err != nil {
				t.Errorf("a vetted diff does not apply: %v", err)
			}
		}
	})
}

func isBlocked(c change.Change) bool { return change.Obstacle(c) != "" }
