package where

import (
	"cmp"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/iceberg/columns"
)

// All passes the rows that every part passes.
func All(parts ...Condition) Condition { return junction{all: true, parts: parts} }

// Any passes the rows that some part passes.
func Any(parts ...Condition) Condition { return junction{parts: parts} }

// AtLeast passes the rows whose value in a column of floats is bound or more.
func AtLeast(column arrow.Field, bound float64) Condition {
	return compareTo(columns.Path{column}, above|equal, bound)
}

// AtMost passes the rows whose value in a column of floats is bound or less.
func AtMost(column arrow.Field, bound float64) Condition {
	return compareTo(columns.Path{column}, below|equal, bound)
}

// OneOf passes the rows whose value in a column of text is among the values.
func OneOf(column arrow.Field, values ...string) Condition {
	return membership[string]{path: columns.Path{column}, sorted: slices.Sorted(slices.Values(values))}
}

type junction struct {
	all   bool
	parts []Condition
}

func (j junction) Test(batch arrow.RecordBatch) []bool {
	pass := slices.Repeat([]bool{j.all}, int(batch.NumRows()))
	for _, part := range j.parts {
		for i, ok := range part.Test(batch) {
			if ok != j.all {
				pass[i] = ok
			}
		}
	}
	return pass
}

func (j junction) Possible(ranges columns.Ranges) bool {
	return j.all != slices.ContainsFunc(j.parts, func(part Condition) bool { return part.Possible(ranges) != j.all })
}

// signs is a set of outcomes of comparing one value with another.
type signs uint8

const (
	below signs = 1 << iota
	equal
	above
)

var operators = map[string]signs{
	"=": equal, "==": equal, "!=": below | above, "<>": below | above,
	"<": below, "<=": below | equal, ">": above, ">=": above | equal,
}

// signOf is empty when a or b is NaN.
func signOf[T cmp.Ordered](a, b T) signs {
	switch {
	case a < b:
		return below
	case a > b:
		return above
	case a == b:
		return equal
	default:
		return 0
	}
}

func (s signs) negated(not bool) signs {
	if not {
		return s ^ (below | equal | above)
	}
	return s
}

func (s signs) mirrored() signs { return s&equal | s&below<<2 | s&above>>2 }

// around turns a comparison with a literal into one with its nearest value; see [literal].
func (s signs) around(offset int) signs {
	switch {
	case offset > 0:
		return s&^equal | s&below<<1
	case offset < 0:
		return s&^equal | s&above>>1
	default:
		return s
	}
}

// test passes the present values of a column that satisfy pass.
func test[T cmp.Ordered](path columns.Path, batch arrow.RecordBatch, pass func(T) bool) []bool {
	values, result := path.Values(batch)
	read, _ := ordered(path, values).(func(int) T) // nil only when no value is present
	for i, present := range result {
		result[i] = present && pass(read(i))
	}
	return result
}

// mayHold reports whether a column may have a value that compares with another in an allowed way.
func mayHold[T cmp.Ordered](r columns.Range, allowed signs, other T) bool {
	possible := below | equal | above
	if least, ok := r.Min.(T); ok {
		possible &^= signOf(least, other) - 1
	}
	if most, ok := r.Max.(T); ok {
		possible &= signOf(most, other)<<1 - 1
	}
	return !r.AllNull && possible&allowed != 0
}

func rangeOf(path columns.Path, ranges columns.Ranges) columns.Range {
	r := ranges(path.Leaf())
	if wideDecimalOf(path.Leaf()) != nil {
		r.Min, r.Max = nil, nil // they bound its text
	}
	return r
}

type comparison[T cmp.Ordered] struct {
	path    columns.Path
	allowed signs
	value   T
}

func compareTo(path columns.Path, allowed signs, value any) Condition {
	switch value := value.(type) {
	case int64:
		return comparison[int64]{path, allowed, value}
	case float64:
		return comparison[float64]{path, allowed, value}
	default:
		return comparison[string]{path, allowed, value.(string)}
	}
}

func (c comparison[T]) Test(batch arrow.RecordBatch) []bool {
	return test(c.path, batch, func(value T) bool { return signOf(value, c.value)&c.allowed != 0 })
}

func (c comparison[T]) Possible(ranges columns.Ranges) bool {
	return mayHold(rangeOf(c.path, ranges), c.allowed, c.value)
}

type membership[T cmp.Ordered] struct {
	path   columns.Path
	sorted []T
	not    bool
}

func oneOf(path columns.Path, values []any, not bool) Condition {
	switch columns.Ordered(columns.Nulls(path.Leaf().Type, 0)).(type) {
	case func(int) float64:
		return newMembership[float64](path, values, not)
	case func(int) string:
		return newMembership[string](path, values, not)
	default:
		return newMembership[int64](path, values, not)
	}
}

func newMembership[T cmp.Ordered](path columns.Path, values []any, not bool) Condition {
	m := membership[T]{path: path, not: not}
	for _, value := range values {
		m.sorted = append(m.sorted, value.(T))
	}
	slices.Sort(m.sorted)
	return m
}

func (m membership[T]) Test(batch arrow.RecordBatch) []bool {
	return test(m.path, batch, func(value T) bool {
		_, found := slices.BinarySearch(m.sorted, value)
		isNaN := signOf(value, value) == 0
		return found != m.not && !isNaN
	})
}

func (m membership[T]) Possible(ranges columns.Ranges) bool {
	r := rangeOf(m.path, ranges)
	if m.not {
		return !r.AllNull
	}
	return slices.ContainsFunc(m.sorted, func(value T) bool { return mayHold(r, equal, value) })
}

type columnPair struct {
	left, right columns.Path
	allowed     signs
}

func compareColumns(left, right operand, allowed signs) (Condition, error) {
	a, b := comparedType(left.path.Leaf()), comparedType(right.path.Leaf())
	plainNumber := func(t arrow.DataType) bool { return columns.IsNumber(t) && !arrow.IsDecimal(t.ID()) }
	alike := arrow.TypeEqual(a, b) && columns.Children(a) == nil || plainNumber(a) && plainNumber(b)
	if !alike {
		return nil, left.errorf("columns %s and %s hold %s and %s, which do not compare", left.token, right.token, a, b)
	}
	return columnPair{left.path, right.path, allowed}, nil
}

func (c columnPair) Test(batch arrow.RecordBatch) []bool {
	left, pass := c.left.Values(batch)
	right, present := c.right.Values(batch)
	a, b := ordered(c.left, left), ordered(c.right, right)
	sign := cmp.Or(rowComparer[int64](a, b), rowComparer[string](a, b), rowComparer[float64](asFloats(a), asFloats(b)))
	for i := range pass {
		pass[i] = pass[i] && present[i] && (*sign)(i)&c.allowed != 0
	}
	return pass
}

// rowComparer compares two readers row by row, or is nil unless both read T.
func rowComparer[T cmp.Ordered](a, b any) *func(int) signs {
	left, leftOK := a.(func(int) T)
	right, rightOK := b.(func(int) T)
	if !leftOK || !rightOK {
		return nil
	}
	return new(func(i int) signs { return signOf(left(i), right(i)) })
}

func asFloats(reader any) any {
	if read, ok := reader.(func(int) int64); ok {
		return func(i int) float64 { return float64(read(i)) }
	}
	return reader
}

func (c columnPair) Possible(ranges columns.Ranges) bool {
	return !rangeOf(c.left, ranges).AllNull && !rangeOf(c.right, ranges).AllNull
}

type isNull struct {
	path columns.Path
	not  bool
}

func (n isNull) Test(batch arrow.RecordBatch) []bool {
	_, pass := n.path.Values(batch)
	for i, present := range pass {
		pass[i] = present == n.not
	}
	return pass
}

func (n isNull) Possible(ranges columns.Ranges) bool {
	r := rangeOf(n.path, ranges)
	if n.not {
		return !r.AllNull
	}
	return !r.NoNulls || len(n.path) > 1 // some writers leave a null struct out of its fields' counts
}

type isNaN struct {
	path columns.Path
	not  bool
}

func (n isNaN) Test(batch arrow.RecordBatch) []bool {
	return test(n.path, batch, func(value float64) bool { return math.IsNaN(value) != n.not })
}

func (n isNaN) Possible(ranges columns.Ranges) bool { return !rangeOf(n.path, ranges).AllNull }
