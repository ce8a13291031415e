package collection_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/collection"
)

// dice makes nested types, their near relations, and values for them.
type dice struct{ *rand.Rand }

func (d dice) kind(depth int) arrow.DataType {
	switch n := d.IntN(8); {
	case depth == 0 || n < 3:
		return []arrow.DataType{int32s, int64s, texts, arrow.Null}[d.IntN(4)]
	case n < 5:
		return arrow.ListOf(d.kind(depth - 1))
	}
	return arrow.StructOf(field("x", d.kind(depth-1)), field("y", d.kind(depth-1)))
}

func (d dice) relative(t arrow.DataType) arrow.DataType {
	switch d.IntN(8) {
	case 0:
		return d.kind(1)
	case 1:
		return arrow.Null
	}
	switch t := t.(type) {
	case *arrow.ListType:
		return arrow.ListOf(d.relative(t.Elem()))
	case *arrow.StructType:
		var members []arrow.Field
		for _, i := range d.Perm(t.NumFields())[d.IntN(t.NumFields()):] {
			members = append(members, field(t.Field(i).Name, d.relative(t.Field(i).Type)))
		}
		return arrow.StructOf(members...)
	}
	return t
}

func (d dice) value(t arrow.DataType) any {
	switch t := t.(type) {
	case *arrow.NullType:
		return nil
	case *arrow.StringType:
		return "v"
	case *arrow.ListType:
		return []any{d.value(t.Elem())}[d.IntN(2):]
	case *arrow.StructType:
		members := map[string]any{}
		for _, member := range t.Fields() {
			members[member.Name] = d.value(member.Type)
		}
		return members
	}
	return d.IntN(99)
}

// canonical spells a value without its null members, which a file need not have had.
func canonical(value any) string {
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if value[name] != nil {
				parts = append(parts, name+":"+canonical(value[name]))
			}
		}
		return "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, element := range value {
			parts = append(parts, canonical(element))
		}
		return fmt.Sprint(parts)
	}
	return fmt.Sprint(value)
}

func TestValuesSurviveAnyRunOfNestedChanges(t *testing.T) {
	for seed := range uint64(15) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s, d := newShelf(t), dice{rand.New(rand.NewPCG(seed, 0))}
			base, keys := d.kind(3), []string{"a.parquet", "b.parquet", "c.parquet"}
			current, versions := map[string]string{}, map[string]map[string]string{}
			for range 8 {
				next, p := maps.Clone(current), collection.Publication{Force: true}
				chosen := d.Perm(3)[1+d.IntN(2):]
				switch n := d.IntN(6); {
				case n == 0 && len(versions) > 0:
					number := slices.Sorted(maps.Keys(versions))[d.IntN(len(versions))]
					s.rollback(number)
					next = maps.Clone(versions[number])
				case n == 1 && len(versions) > 0:
					p.Remove = keys[chosen[0]:][:1]
					delete(next, p.Remove[0])
				default:
					for _, i := range chosen {
						kind := d.relative(base)
						value := d.value(kind)
						rows, _ := json.Marshal([]any{map[string]any{"v": value}})
						t.Log(keys[i], kind)
						p.Files, next[keys[i]] = append(p.Files, anew(s.table(keys[i], string(rows), field("v", kind)))), canonical(value)
					}
				}
				published, err := s.Publish(t.Context(), "roads", p)
				if err != nil {
					s.fails(err, "here, but")
					continue
				}
				current, versions[published.View.Version.Number] = next, next
				var got []string
				for _, text := range s.values("", "v") {
					var value any
					s.ok(json.Unmarshal([]byte(text), &value))
					got = append(got, canonical(value))
				}
				s.equal("values", slices.Sorted(slices.Values(got)), slices.Sorted(maps.Values(current)))
			}
		})
	}
}
