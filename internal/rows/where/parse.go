// Package where reads SQL-like conditions, and tests rows and statistics against them.
//
// As in SQL, a comparison with null is never true, with or without NOT. The same goes for NaN.
package where

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/iceberg/columns"
)

const maxNesting = 200

// Condition is a test of rows.
type Condition interface {
	// Test reports which rows pass. The batch must have the columns that [Parse] returned.
	Test(batch arrow.RecordBatch) []bool
	// Possible is false only if no row with these statistics can pass.
	Possible(ranges columns.Ranges) bool
}

// Parse reads a condition on rows of the schema, and lists the top-level columns that it uses.
// Its error is an [*Error].
func Parse(input string, schema *arrow.Schema) (Condition, []string, error) {
	tokens, err := lex(input)
	if err != nil {
		return nil, nil, err
	}
	p := &parser{tokens: tokens, schema: schema}
	condition, err := p.disjunction(false)
	if err == nil && p.peek().kind != end {
		err = p.expected("AND, OR or the end")
	}
	return condition, p.used, err
}

// A parser carries each NOT down to the comparisons, so that a condition only ever asks whether a
// row is true, and never has to tell false from unknown.
type parser struct {
	tokens []token
	schema *arrow.Schema
	used   []string
	depth  int
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.peek()
	if t.kind != end {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (p *parser) accept(values ...string) bool {
	found := slices.ContainsFunc(values, p.peek().is)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(value string) error {
	if p.accept(value) {
		return nil
	}
	return p.expected(value)
}

func (p *parser) expected(what string) error {
	return p.peek().errorf("expected %s, found %s", what, p.peek())
}

func (p *parser) disjunction(not bool) (Condition, error) {
	return p.series(p.conjunction, not, not, "OR", "||")
}

func (p *parser) conjunction(not bool) (Condition, error) {
	return p.series(p.negation, not, !not, "AND", "&&")
}

func (p *parser) series(part func(bool) (Condition, error), not, all bool, separators ...string) (Condition, error) {
	joined := junction{all: all}
	for more := true; more; more = p.accept(separators...) {
		condition, err := part(not)
		if err != nil {
			return nil, err
		}
		joined.parts = append(joined.parts, condition)
	}
	if len(joined.parts) == 1 {
		return joined.parts[0], nil
	}
	return joined, nil
}

func (p *parser) negation(not bool) (Condition, error) {
	for p.accept("NOT") {
		not = !not
	}
	if !p.accept("(") {
		return p.predicate(not)
	}
	if p.depth++; p.depth > maxNesting {
		return nil, p.peek().errorf("brackets nest more than %d deep", maxNesting)
	}
	condition, err := p.disjunction(not)
	if err != nil {
		return nil, err
	}
	p.depth--
	return condition, p.expect(")")
}

// operand is a column, or else the literal in its token.
type operand struct {
	token
	path columns.Path
}

func (p *parser) predicate(not bool) (Condition, error) {
	left, err := p.operand()
	if err != nil {
		return nil, err
	}
	if allowed, ok := operators[p.peek().value]; ok && p.peek().kind == symbol {
		p.next()
		return p.comparison(left, allowed.negated(not))
	}
	if left.path == nil {
		return nil, left.errorf("expected a column, found %s; put a name in double quotes, not single ones", left.token)
	}
	if p.accept("IS") {
		return p.is(left, not != p.accept("NOT"))
	}
	negated := p.accept("NOT")
	switch keyword := p.peek(); {
	case p.accept("IN"):
		return p.in(left, not != negated)
	case p.accept("BETWEEN"):
		return p.between(left, not != negated)
	case p.accept("LIKE", "ILIKE"):
		if p.peek().kind != text {
			return nil, p.expected("a pattern in single quotes")
		}
		return newLike(left, p.next().value, keyword.is("ILIKE"), not != negated)
	case !negated && left.path.Leaf().Type.ID() == arrow.BOOL:
		return compareTo(left.path, equal.negated(not), int64(1)), nil
	default:
		return nil, p.expected("=, !=, <, <=, >, >=, IN, BETWEEN, LIKE or IS")
	}
}

func (p *parser) comparison(left operand, allowed signs) (Condition, error) {
	right, err := p.operand()
	switch {
	case err != nil:
		return nil, withQuotingHint(err, right.token)
	case left.path != nil && right.path != nil:
		return compareColumns(left, right, allowed)
	case right.path != nil:
		left, right, allowed = right, left, allowed.mirrored()
	case left.path == nil:
		return nil, left.errorf("%s and %s are both values; put a column name in double quotes, or in none", left.token, right.token)
	}
	value, offset, err := literal(left.path, right.token)
	if err != nil {
		return nil, err
	}
	return compareTo(left.path, allowed.around(offset), value), nil
}

func (p *parser) is(column operand, not bool) (Condition, error) {
	t := column.path.Leaf().Type
	switch value := p.peek(); {
	case p.accept("NULL"):
		return isNull{column.path, not}, nil
	case arrow.IsFloating(t.ID()) && p.accept("NAN"):
		return isNaN{column.path, not}, nil
	case t.ID() == arrow.BOOL && p.accept("TRUE", "FALSE"):
		condition := compareTo(column.path, equal.negated(not != value.is("FALSE")), int64(1))
		if not {
			condition = Any(condition, isNull{path: column.path})
		}
		return condition, nil
	default:
		return nil, p.expected("NULL")
	}
}

func (p *parser) in(column operand, not bool) (Condition, error) {
	if err := p.expect("("); err != nil {
		return nil, err
	}
	var values []any
	for more := true; more; more = p.accept(",") {
		item, err := p.operand()
		if err != nil {
			return nil, withQuotingHint(err, item.token)
		}
		if item.path != nil {
			return nil, item.errorf("IN takes values, and %s is a column; put text in single quotes", item.token)
		}
		value, offset, err := literal(column.path, item.token)
		if err != nil {
			return nil, err
		}
		if offset == 0 {
			values = append(values, value)
		}
	}
	return oneOf(column.path, values, not), p.expect(")")
}

func (p *parser) between(column operand, not bool) (Condition, error) {
	low, err := p.comparison(column, (above | equal).negated(not))
	if err != nil {
		return nil, err
	}
	if err := p.expect("AND"); err != nil {
		return nil, err
	}
	high, err := p.comparison(column, (below | equal).negated(not))
	return junction{all: !not, parts: []Condition{low, high}}, err
}

func (p *parser) operand() (operand, error) {
	first := p.peek()
	if first.kind == end || first.kind == symbol {
		return operand{}, p.expected("a column or a value")
	}
	p.next()
	switch {
	case first.kind == text || first.kind == number || slices.ContainsFunc([]string{"TRUE", "FALSE", "NULL"}, first.is):
		return operand{token: first}, nil
	case p.peek().kind == text && slices.ContainsFunc([]string{"DATE", "TIME", "TIMESTAMP"}, first.is):
		return operand{token: p.next()}, nil
	case p.peek().is("("):
		return operand{}, first.errorf("%s(...) is a function, and conditions have none", first)
	}
	names := []string{first.value}
	for p.accept(".") {
		if kind := p.peek().kind; kind != word && kind != quotedName {
			return operand{}, p.expected("a field name")
		}
		names = append(names, p.next().value)
	}
	path, err := resolve(p.schema.Fields(), names)
	if err != nil {
		return operand{token: first}, first.errorf("%s", err)
	}
	if !slices.Contains(p.used, path[0].Name) {
		p.used = append(p.used, path[0].Name)
	}
	return operand{first, path}, nil
}

func resolve(fields []arrow.Field, names []string) (columns.Path, error) {
	if field, err := columns.Find(fields, strings.Join(names, ".")); err == nil {
		return columns.Path{field}, nil
	}
	var path columns.Path
	for _, name := range names {
		field, err := columns.Find(fields, name)
		if err != nil {
			return nil, err
		}
		path, fields = append(path, field), nil
		if inner, ok := field.Type.(*arrow.StructType); ok {
			fields = inner.Fields()
		}
	}
	return path, nil
}

// withQuotingHint explains the usual reason for an unknown column where a value would do.
func withQuotingHint(err error, name token) error {
	if name.kind == end {
		return err
	}
	return name.errorf("no column is named %q; if it is text, put it in single quotes: '%s'", name.value, name.value)
}
