package pyimport

import (
	"slices"
	"strings"
)

// maxDepth bounds the nesting of blocks and of expressions.
const maxDepth = 200

type form int

const (
	nameForm    form = iota
	numberForm       // text
	stringForm       // text is the value
	formatForm       // text is a template for str.format, of args
	attrForm         // args[0].text
	callForm         // args[0](args[1:])
	keywordForm      // text=args[0], in a call
	starForm         // text is * or **, before args[0]
	listForm
	tupleForm
	dictForm    // args are "key: value"
	parenForm   // (args[0])
	compareForm // args[0] text args[1]
	powerForm
	// sameForm is written alike in both languages: text has a %s for each of args.
	sameForm
	// loopForm is a comprehension: text is its brackets, args[0] its item, and the rest are forForm or sameForm.
	loopForm
	forForm // for args[0] in args[1]
)

type expr struct {
	form form
	text string
	args []*expr
}

func same(template string, args ...*expr) *expr { return &expr{sameForm, template, args} }

type parser struct {
	tokens []token
	depth  int
}

func (p *parser) peek() token {
	if len(p.tokens) == 0 {
		return token{}
	}
	return p.tokens[0]
}

func (p *parser) next() token {
	t := p.peek()
	if t.kind == endToken {
		reject("a statement that ends too soon")
	}
	p.tokens = p.tokens[1:]
	return t
}

// accept consumes the texts if they all come next.
func (p *parser) accept(texts ...string) bool {
	if len(p.tokens) < len(texts) || !slices.EqualFunc(p.tokens[:len(texts)], texts, token.is) {
		return false
	}
	p.tokens = p.tokens[len(texts):]
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		reject("the syntax at %q", p.next().text)
	}
}

func (p *parser) finish() {
	if len(p.tokens) > 0 {
		reject("the syntax at %q", p.peek().text)
	}
}

func (p *parser) name() string {
	t := p.next()
	if t.kind != nameToken {
		reject("the syntax at %q", t.text)
	}
	return t.text
}

func (p *parser) deeper() {
	if p.depth++; p.depth > maxDepth {
		reject("an expression nested more than %d deep", maxDepth)
	}
}

// expressions reads one expression, or a tuple without brackets.
func (p *parser) expressions(item func() *expr) *expr {
	first := item()
	if !p.peek().is(",") {
		return first
	}
	tuple := &expr{form: tupleForm, args: []*expr{first}}
	for p.accept(",") && len(p.tokens) > 0 && !p.peek().is("=") && !p.peek().is("in") {
		tuple.args = append(tuple.args, item())
	}
	return tuple
}

func (p *parser) expression() *expr {
	e := p.operation()
	if p.accept("if") {
		defer func(depth int) { p.depth = depth }(p.depth)
		p.deeper()
		condition := p.operation()
		p.expect("else")
		return same("%s if %s else %s", e, condition, p.expression())
	}
	return e
}

// operation reads operands and the operators between them. The languages agree on precedence, so they stay in
// their order; only comparisons need to be told apart.
func (p *parser) operation() *expr {
	defer func(depth int) { p.depth = depth }(p.depth)
	p.deeper()
	var e *expr
	if p.accept("not") {
		e = same("not %s", p.operation())
	} else if e = p.arithmetic(); p.peek().kind != endToken {
		for _, operator := range []string{"==", "!=", "<=", ">=", "<", ">", "in", "not in", "is not", "is"} {
			if p.accept(strings.Fields(operator)...) {
				e = &expr{compareForm, operator, []*expr{e, p.arithmetic()}}
				break
			}
		}
	}
	if p.peek().is("and") || p.peek().is("or") {
		return same("%s "+p.next().text+" %s", e, p.operation())
	}
	return e
}

func (p *parser) arithmetic() *expr {
	defer func(depth int) { p.depth = depth }(p.depth)
	p.deeper()
	if slices.ContainsFunc([]string{"-", "+", "~"}, p.peek().is) {
		return same(p.next().text+"%s", p.arithmetic())
	}
	e := p.primary()
	if p.accept("**") {
		e = &expr{form: powerForm, args: []*expr{e, p.primary()}}
	}
	if slices.ContainsFunc([]string{"+", "-", "*", "/", "//", "%", "|", "&", "^", "<<", ">>"}, p.peek().is) {
		return same("%s "+strings.ReplaceAll(p.next().text, "%", "%%")+" %s", e, p.arithmetic())
	}
	return e
}

func (p *parser) primary() *expr {
	defer func(depth int) { p.depth = depth }(p.depth)
	for e := p.atom(); ; p.deeper() {
		switch {
		case p.accept("."):
			e = &expr{attrForm, p.name(), []*expr{e}}
		case p.accept("("):
			e = &expr{form: callForm, args: append([]*expr{e}, p.items(")", p.argument)...)}
		case p.accept("["):
			e = p.subscript(e)
		default:
			return e
		}
	}
}

func (p *parser) subscript(of *expr) *expr {
	e := same("%s[", of)
	for !p.accept("]") {
		if p.accept(":") {
			e.text += ":"
		} else {
			e.text, e.args = e.text+"%s", append(e.args, p.expression())
		}
	}
	e.text += "]"
	return e
}

func (p *parser) items(closer string, item func() *expr) (items []*expr) {
	for !p.accept(closer) {
		if items = append(items, item()); !p.peek().is(closer) {
			p.expect(",")
		}
	}
	return items
}

func (p *parser) argument() *expr {
	switch {
	case p.peek().is("*") || p.peek().is("**"):
		return &expr{starForm, p.next().text, []*expr{p.expression()}}
	case len(p.tokens) > 1 && p.tokens[1].is("="):
		name := p.name()
		p.next()
		return &expr{keywordForm, name, []*expr{p.expression()}}
	}
	return p.loop("[]", p.expression())
}

// loop makes item a comprehension if a for comes next.
func (p *parser) loop(brackets string, item *expr) *expr {
	if !p.peek().is("for") {
		return item
	}
	e := &expr{loopForm, brackets, []*expr{item}}
	for {
		switch {
		case p.accept("for"):
			target := p.expressions(p.primary)
			p.expect("in")
			e.args = append(e.args, &expr{form: forForm, args: []*expr{target, p.operation()}})
		case p.accept("if"):
			e.args = append(e.args, same("if %s", p.operation()))
		default:
			return e
		}
	}
}

func (p *parser) atom() *expr {
	if kind := p.peek().kind; kind == stringToken || kind == formatToken {
		return p.text()
	}
	switch t := p.next(); {
	case t.is("lambda"), t.is("await"), t.is("yield"):
		reject("%s", t.text)
	case t.kind == nameToken, t.is("..."):
		return &expr{form: nameForm, text: t.text}
	case t.kind == numberToken:
		return &expr{form: numberForm, text: t.text}
	case t.is("("):
		if p.accept(")") {
			return &expr{form: tupleForm}
		}
		first := p.loop("[]", p.expression())
		if p.accept(")") {
			return &expr{form: parenForm, args: []*expr{first}}
		}
		p.expect(",")
		return &expr{form: tupleForm, args: append([]*expr{first}, p.items(")", p.expression)...)}
	case t.is("["):
		return p.display(listForm, "]", p.expression)
	case t.is("{"):
		return p.braces()
	default:
		reject("the syntax at %q", t.text)
	}
	return nil
}

// display reads the rest of a list or dict, which may be a comprehension.
func (p *parser) display(form form, closer string, item func() *expr) *expr {
	brackets, looped := map[string]string{"]": "[]", "}": "{}"}[closer], false
	items := p.items(closer, func() *expr {
		e := item()
		looped = p.peek().is("for")
		return p.loop(brackets, e)
	})
	if looped && len(items) == 1 {
		return items[0]
	}
	return &expr{form: form, args: items}
}

func (p *parser) braces() *expr {
	keyed := p.peek().is("}")
	e := p.display(dictForm, "}", func() *expr {
		key := p.expression()
		if keyed = p.accept(":"); keyed {
			return same("%s: %s", key, p.expression())
		}
		return key
	})
	if keyed {
		return e
	}
	if e.form == loopForm {
		e.text = "[]"
	} else {
		e.form = listForm
	}
	return same("set(%s)", e)
}

// text joins neighbouring string literals.
func (p *parser) text() *expr {
	var plain, template strings.Builder
	var args []*expr
	for kind := p.peek().kind; kind == stringToken || kind == formatToken; kind = p.peek().kind {
		for text := p.next().text; text != ""; {
			switch brace := kind == formatToken && (text[0] == '{' || text[0] == '}'); {
			case brace && len(text) > 1 && text[1] == text[0]:
				text = text[1:]
			case brace:
				field, rest, _ := strings.Cut(text[1:], "}")
				field, quoted := strings.CutSuffix(field, "!r")
				template.WriteString(map[bool]string{false: "{}", true: "{!r}"}[quoted])
				args, text = append(args, parseExpression(field, p.depth)), rest
				continue
			}
			plain.WriteByte(text[0])
			if template.WriteByte(text[0]); text[0] == '{' || text[0] == '}' {
				template.WriteByte(text[0])
			}
			text = text[1:]
		}
	}
	if args == nil {
		return &expr{form: stringForm, text: plain.String()}
	}
	return &expr{formatForm, template.String(), args}
}

func parseExpression(source string, depth int) *expr {
	lines := (&lexer{rest: source}).lines()
	if len(lines) != 1 {
		reject("the expression %q", source)
	}
	p := &parser{tokens: lines[0].tokens, depth: depth}
	e := p.expression()
	p.finish()
	return e
}
