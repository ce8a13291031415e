package where_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"pgregory.net/rapid"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/where"
)

func sample(t testing.TB) arrow.RecordBatch {
	p := iceberg.PrimitiveTypes
	schema := columns.ArrowSchema(iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "n", Type: p.Int64},
		iceberg.NestedField{ID: 2, Name: "Name", Type: p.String},
		iceberg.NestedField{ID: 3, Name: "f", Type: p.Float32},
		iceberg.NestedField{ID: 4, Name: "day", Type: p.Date},
		iceberg.NestedField{ID: 5, Name: "at", Type: p.TimestampTz},
		iceberg.NestedField{ID: 6, Name: "price", Type: iceberg.DecimalTypeOf(9, 2)},
		iceberg.NestedField{ID: 7, Name: "open", Type: p.Bool},
		iceberg.NestedField{ID: 8, Name: "s", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{{ID: 9, Name: "x", Type: p.Int32}}}},
		iceberg.NestedField{ID: 10, Name: "addr:city name", Type: p.String},
		iceberg.NestedField{ID: 11, Name: "u", Type: p.UUID},
	))
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[
		{"n":1,"Name":"O'Hare","f":0.1,"day":"2020-01-01","at":"2020-01-01T12:00:00Z","price":"-1.50","open":true,"s":{"x":1}},
		{"n":2,"Name":"50% Å","f":"NaN","day":"2020-01-02","at":"2020-01-02T00:00:00Z","price":"2.25","open":false,"s":{},"addr:city name":"Oslo"},
		{"n":3,"Name":"oslo","f":7,"u":"f79c3e09-677c-4bbd-a479-3f349cb785e7"},
		{}]`))
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

func TestConditionsPassTheRowsThatSQLWould(t *testing.T) {
	batch := sample(t)
	for text, want := range map[string]string{
		`n = 2`: "1", `n <> 2`: "02", `not n == 2`: "02", `2 < n`: "2", `n>=2`: "12", `n = '2'`: "1",
		`n < 2.5`: "01", `n >= 2.5`: "2", `n = 2.5`: "", `n != 2.5`: "012", `n > -1e30`: "012", `n < 1e30`: "012",
		`n in (1, 3, 2.5)`: "02", `n not in (1)`: "12", `n between 2 and 3 and f > 0`: "2", `n not between 2 and 2`: "02",
		`name = 'O''Hare'`: "0", `NAME ilike 'O%'`: "02", `name like '50\% _'`: "1", `name not like '%o'`: "01",
		`f = 0.1`: "0", `not f > 1`: "0", `f is nan`: "1", `f not in (7)`: "0", `f > n`: "2", `n = s.x`: "0",
		`day = '2020/1/2'`: "1", `day < timestamp '2020-01-02 00:00:01'`: "01", `at > date '2020-01-01'`: "01",
		`at = '2020-01-01T14:00+02:00'`: "0", `price < 0`: "0", `price > 2.249`: "1", `price in (-1.5)`: "0", `price > -1e50`: "01",
		`open`: "0", `not open`: "1", `open = FALSE`: "1", `open is not true`: "123",
		`s.x is null`: "123", `s is not null`: "01", `"addr:city name" = 'Oslo'`: "1",
		`u = 'F79C3E09-677C-4BBD-A479-3F349CB785E7'`: "2", `n = 1 or n = 2 and open`: "0", `not (n = 1 or open)`: "1",
	} {
		condition, _, err := where.Parse(text, batch.Schema())
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		got := ""
		for i, pass := range condition.Test(batch) {
			if pass {
				got += fmt.Sprint(i)
			}
		}
		if got != want {
			t.Errorf("%s passes rows %q, want %q", text, got, want)
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	schema := sample(t).Schema()
	for text, want := range map[string]string{
		`nome = 'x'`:              `at character 1: no column is named "nome"; there are n, Name,`,
		`name = Oslo`:             `at character 8: no column is named "Oslo"; if it is text, put it in single quotes: 'Oslo'`,
		`name = "Oslo"`:           `single quotes: 'Oslo'`,
		`name = 5`:                `write '5' in single quotes`,
		`name = ‘a’`:              `curly quote`,
		`name = 'a`:               `never closed`,
		`n = 'a'`:                 `holds numbers`,
		`n = null`:                `n IS NULL`,
		`day > '01/02/2020'`:      `dates such as`,
		`n = 1 n = 2`:             `expected AND, OR or the end, found n`,
		`(n = 1`:                  `expected ), found the end`,
		`n >`:                     `expected a column or a value`,
		`n like 'a'`:              `LIKE needs text`,
		`lower(name) = 'a'`:       `function`,
		`n = name`:                `do not compare`,
		`'name' = 'a'`:            `both values`,
		strings.Repeat("(", 9999): `nest more than`,
	} {
		_, _, err := where.Parse(text, schema)
		if _, ok := errors.AsType[*where.Error](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", text, err, want)
		}
	}
}

// A model gives SQL's three values as 0 (false), 1 (unknown) and 2 (true).
type model func(n *int64) int

func drawCondition(t *rapid.T, depth int) (string, model) {
	bound := float64(rapid.IntRange(-6, 6).Draw(t, "bound")) / 2
	leaf := func(text string, pass func(n float64) bool) (string, model) {
		return fmt.Sprintf(text, bound), func(n *int64) int {
			if n == nil {
				return 1
			} else if pass(float64(*n)) {
				return 2
			}
			return 0
		}
	}
	kind := rapid.IntRange(0, 5+3*min(depth, 1)).Draw(t, "kind")
	switch kind {
	case 0:
		return leaf("n < %v", func(n float64) bool { return n < bound })
	case 1:
		return leaf("%v <= n", func(n float64) bool { return bound <= n })
	case 2:
		return leaf("n = %v", func(n float64) bool { return n == bound })
	case 3:
		return leaf("n in (%v, 1)", func(n float64) bool { return n == bound || n == 1 })
	case 4:
		return leaf("n not between -1 and %v", func(n float64) bool { return n < -1 || n > bound })
	case 5:
		return "n is null", func(n *int64) int { return map[bool]int{true: 2}[n == nil] }
	}
	a, first := drawCondition(t, depth-1)
	if kind == 6 {
		return "not " + a, func(n *int64) int { return 2 - first(n) }
	}
	b, second := drawCondition(t, depth-1)
	if kind == 7 {
		return "(" + a + " and " + b + ")", func(n *int64) int { return min(first(n), second(n)) }
	}
	return "(" + a + " or " + b + ")", func(n *int64) int { return max(first(n), second(n)) }
}

func TestRowsFollowTheModelAndStatisticsNeverHideOne(t *testing.T) {
	schema := arrow.NewSchema(sample(t).Schema().Fields()[:1], nil)
	rapid.Check(t, func(t *rapid.T) {
		text, want := drawCondition(t, 3)
		rows := rapid.SliceOfN(rapid.Ptr(rapid.Int64Range(-3, 3), true), 1, 4).Draw(t, "rows")
		builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
		var present []int64
		for _, n := range rows {
			if n == nil {
				builder.Field(0).AppendNull()
				continue
			}
			builder.Field(0).(*array.Int64Builder).Append(*n)
			present = append(present, *n)
		}
		stats := columns.Range{NoNulls: len(present) == len(rows), AllNull: len(present) == 0}
		if !stats.AllNull {
			stats.Min, stats.Max = slices.Min(present), slices.Max(present)
		}
		condition, _, err := where.Parse(text, schema)
		if err != nil {
			t.Fatal(text, err)
		}
		for i, pass := range condition.Test(builder.NewRecordBatch()) {
			if pass != (want(rows[i]) == 2) || pass && !condition.Possible(func(arrow.Field) columns.Range { return stats }) {
				t.Fatalf("%s: row %d passes: %v, with %+v", text, i, pass, stats)
			}
		}
	})
}

func TestStatisticsRuleRowsOut(t *testing.T) {
	ranges := func(field arrow.Field) columns.Range {
		return map[int]columns.Range{1: {Min: int64(5), Max: int64(9), NoNulls: true}, 2: {Min: "bb", Max: "dd"}, 3: {AllNull: true}}[columns.FieldID(field)]
	}
	for text, want := range map[string]bool{
		`n < 5`: false, `n <= 5`: true, `n > 9`: false, `n in (4, 10)`: false, `n is null`: false, `f != 1`: false,
		`name like 'a%'`: false, `name like 'b%'`: true, `name like 'de%'`: false, `name ilike 'B%'`: true, `n = 1 or open`: true,
	} {
		condition, _, err := where.Parse(text, sample(t).Schema())
		if err != nil || condition.Possible(ranges) != want {
			t.Errorf("%s: want %v (%v)", text, want, err)
		}
	}
}

func textBatch(meta arrow.Metadata, values []*string) arrow.RecordBatch {
	rows := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "v", Type: arrow.BinaryTypes.String, Nullable: true, Metadata: meta}}, nil))
	for _, value := range values {
		if value == nil {
			rows.Field(0).AppendNull()
		} else {
			rows.Field(0).(*array.StringBuilder).Append(*value)
		}
	}
	return rows.NewRecordBatch()
}

func TestWideDecimalsCompareAsNumbers(t *testing.T) {
	batch := textBatch(arrow.MetadataFrom(map[string]string{source.TypeKey: "decimal256(50, 2)"}),
		[]*string{new("9.00"), new("100.00"), new("-20.50"), new("1" + strings.Repeat("0", 45) + ".01"), nil})
	textBounds := func(arrow.Field) columns.Range { return columns.Range{Min: "-20.50", Max: "9.00"} }
	for text, want := range map[string][]bool{
		"v > 50": {false, true, false, true, false}, "v > '50'": {false, true, false, true, false}, "v < -20.499": {false, false, true, false, false},
		"v in (9, 1e45)": {true, false, false, false, false}, "v > 1e45": {false, false, false, true, false}, "v < 1e99": {true, true, true, true, false},
	} {
		condition, _, err := where.Parse(text, batch.Schema())
		if err != nil {
			t.Fatal(err)
		}
		if got := condition.Test(batch); !slices.Equal(got, want) || !condition.Possible(textBounds) {
			t.Errorf("%s passes %v, want %v, or is ruled out by the bounds of its text", text, got, want)
		}
	}
}

func TestLikeAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Ptr(rapid.StringMatching("[abé]{0,5}"), true), 1, 20).Draw(t, "values")
		pattern, not := rapid.StringMatching("[abé%%_]{0,5}").Draw(t, "pattern"), rapid.SampledFrom([]string{"", "not"}).Draw(t, "not")
		batch := textBatch(arrow.Metadata{}, values).NewSlice(1, int64(len(values)))
		condition, _, err := where.Parse(fmt.Sprintf("v %s like '%s'", not, pattern), batch.Schema())
		if err != nil {
			t.Fatal(err)
		}
		model := regexp.MustCompile("^" + strings.NewReplacer("%", ".*", "_", ".").Replace(pattern) + "$")
		for i, got := range condition.Test(batch) {
			if value := values[i+1]; got != (value != nil && model.MatchString(*value) == (not == "")) {
				t.Fatalf("row %d passes: %v", i, got)
			}
		}
	})
}
