package change_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/change"
)

func diffWith(table change.Shape, yaml string) (*change.Diff, error) {
	contract, err := change.ParseContract([]byte(yaml))
	if err != nil {
		return nil, err
	}
	// What a contract says survives being written out.
	return change.DiffTable(table, must(change.ParseContract(must(contract.YAML()))).In("prod"), change.Options{})
}

func TestContractsThatEvolveATable(t *testing.T) {
	for yaml, want := range map[string]string{
		"columns: [{name: c, type: long, renamed_from: b}, {name: b, type: string, renamed_from: a}]": "[rename column b to c rename column a to b]",
		"columns: [{name: c, type: string, renamed_from: a}, {name: a, type: int}]":                   "[rename column a to c add column a int]",
		"columns: [{name: a, type: string, renamed_from: gone}]":                                      "[]",
		"columns: [{name: b, type: long, renamed_from: a}]":                                           "the table has both",
		"columns: [{name: a, type: long, renamed_from: b}, {name: b, type: string, renamed_from: a}]": "swap names",
		"columns: [{name: a, type: date, convert: {format: '%Y%m%d', on_error: null}}]":               `[convert column a from string to date as "%Y%m%d", with null for a bad value]`,
		"columns: [{name: a, type: date, convert: {on_error: skip}}]":                                 "write fail or null",
		"format_version: 3\ncolumns: [{name: c, type: 'decimal(4,2)', default: 1.5}]":                 `[upgrade to table format 3 add column c decimal(4,2) set the default of column c to "1.5"]`,
		"columns: [{name: c, type: 'decimal(4,2)', default: 1.555}]":                                  "is not a default",
		"columns: [{name: b, type: long, default: 9007199254740993}]":                                 "is not a default",
		"columns: [{name: b, type: long, default: null}]":                                             "[]",
		"properties: {x: {prod: p, '*': o}, y: {'*': o}, z: {dev: d}}":                                `[set property x to "p" set property y to "o"]`,
	} {
		table := shapeOf("a: string, b: long")
		diff, err := diffWith(table, yaml)
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %s", yaml, err, want)
			}
			continue
		}
		if got := fmt.Sprint(diff.Changes); got != want {
			t.Errorf("%s: got %s, want %s", yaml, got, want)
		}
		after, _, err := table.Apply(diff.Changes...)
		if again := must(diffWith(must(after, err), yaml)); len(again.Changes) > 0 {
			t.Errorf("%s: once applied, it still needs %s", yaml, again.Changes)
		}
	}
}

func TestMovesReachAnyOrderAndReverseExactly(t *testing.T) {
	random, table := rand.New(rand.NewPCG(1, 2)), shapeOf("a: int, b: int, c: int, d: int, e: int, f: int")
	for range 200 {
		names, yaml := strings.Split("abcdef", ""), "ordered: true\ncolumns:\n"
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			yaml += "  - {name: " + name + ", type: int}\n"
		}
		shape, applied, err := table.Apply(must(diffWith(table, yaml)).Changes...)
		for i, field := range must(shape, err).Schema.Fields() {
			if field.Name != names[i] {
				t.Fatalf("%s gave %s, not %s", applied, shape.Schema, names)
			}
		}
		for _, c := range slices.Backward(applied) {
			shape, _, _ = shape.Apply(must(change.Reverse(c)))
		}
		if !shape.Schema.Equals(table.Schema) {
			t.Fatalf("reversing %s gave %s", applied, shape.Schema)
		}
	}
}
