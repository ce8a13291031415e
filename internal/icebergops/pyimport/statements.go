package pyimport

import (
	"slices"
	"strings"

	"github.com/firn/firn/internal/star"
)

var updates = []string{"+=", "-=", "*=", "/=", "//=", "%=", "|=", "&="}

// block converts the body of a function or other compound statement, indented.
func (c *converter) block(statements []*statement) string {
	var lines []string
	hasCode := false
	for i := 0; i < len(statements); i++ {
		s := statements[i]
		text, used := c.commentedStep(statements[i:])
		if used > 0 {
			i += used - 1
		} else {
			text = c.statement(s)
		}
		if text == "" {
			continue
		}
		if s.afterBlank && lines != nil {
			lines = append(lines, "")
		}
		lines = append(lines, text)
		for line := range strings.Lines(text) {
			hasCode = hasCode || !strings.HasPrefix(line, "#")
		}
	}
	if !hasCode {
		lines = append(lines, "pass")
	}
	return star.Indent(strings.Join(lines, "\n"))
}

// commentedStep converts a ctx call in the comments that start statements, which is how a generated function that
// is blocked keeps its steps. It returns how many lines the call took.
func (c *converter) commentedStep(statements []*statement) (text string, used int) {
	const longest = 20
	var source string
	for _, s := range statements[:min(longest, len(statements))] {
		if s.tokens != nil || s.comments == nil {
			break
		}
		if source += s.comments[0] + "\n"; !strings.HasPrefix(strings.TrimSpace(source), "ctx.") {
			break
		}
		used++
		c.inComment = true
		reason := attempt(func() { text = c.expression(parseExpression(source, 0)) })
		if c.inComment = false; reason == "" {
			return star.Comment(text), used
		}
	}
	return "", 0
}

// statement converts one statement, with its comments before it.
func (c *converter) statement(s *statement) string {
	var lines []string
	for _, comment := range s.comments {
		lines = append(lines, star.Comment(comment))
	}
	if len(s.tokens) > 0 {
		lines = append(lines, c.guarded(s, func() string {
			if s.body != nil {
				return c.compound(s)
			}
			p := &parser{tokens: s.tokens}
			text := c.simple(p)
			p.finish()
			return text
		}))
	}
	return strings.TrimSuffix(strings.Join(lines, "\n"), "\n")
}

func (c *converter) simple(p *parser) string {
	switch first := p.peek(); {
	case first.is("import"), first.is("from"):
		c.importNames(p)
		return ""
	case first.is("pass"), first.is("break"), first.is("continue"), first.is("return") && len(p.tokens) == 1:
		return p.next().text
	case first.is("del"), first.is("global"), first.is("nonlocal"):
		reject("a %s statement", first.text)
	case p.accept("return"):
		return "return " + c.expression(p.expressions(p.expression))
	case p.accept("raise"):
		return c.raise(p)
	case p.accept("assert"):
		condition, message := c.expression(p.expression()), `"assertion failed"`
		if p.accept(",") {
			message = c.expression(p.expression())
		}
		return "if not (" + condition + "):\n" + star.Indent(star.Call("fail", message))
	}
	e := p.expressions(p.expression)
	if p.accept(":") { // an annotation
		at := topLevel(p.tokens, "=")
		if at < 0 {
			p.tokens = nil
			return ""
		}
		p.tokens = p.tokens[at:]
	}
	switch {
	case p.accept("="):
		return c.assign(e, p.expressions(p.expression))
	case slices.ContainsFunc(updates, p.peek().is):
		text := c.expression(e) + " " + p.next().text + " " + c.expression(p.expressions(p.expression))
		c.target(e)
		return text
	case e.form == stringForm: // a docstring
		return star.Comment(strings.TrimSpace(dedent(e.text)))
	case e.form == nameForm && e.text == "...":
		return "pass"
	}
	return c.expression(e)
}

func dedent(text string) string {
	lines := strings.Split(text, "\n")
	margin := lines[len(lines)-1]
	if len(lines) > 1 && strings.TrimSpace(margin) == "" {
		return strings.ReplaceAll(text, "\n"+margin, "\n")
	}
	return text
}

func (c *converter) raise(p *parser) string {
	e := p.expression()
	if e.form == callForm && len(e.args) > 1 {
		return star.Call("fail", c.expressions(e.args[1:])...)
	}
	if e.form == callForm {
		e = e.args[0]
	}
	return star.Call("fail", star.Quote(e.text))
}

func (c *converter) assign(target, value *expr) string {
	if target.form != nameForm {
		text := c.expression(value)
		return c.target(target) + " = " + text
	}
	known := c.resolve(value)
	if c.needsTable(known) {
		c.scope.names[target.text] = binding{value: known}
		return ""
	}
	if name := c.imported(value); name != "" && libraryValue(name) == "" {
		c.scope.names[target.text] = binding{imported: name}
		return ""
	}
	text := c.expression(value)
	if known.form == nameForm || known.form == attrForm {
		known = nil
	}
	return c.scope.define(target.text, known) + " = " + text
}

// target converts what is assigned to, defining its names with no known value.
func (c *converter) target(e *expr) string {
	switch {
	case e.form == nameForm:
		return c.scope.define(e.text, nil)
	case e.form == parenForm:
		return c.target(e.args[0])
	case e.form == tupleForm || e.form == listForm:
		names := make([]string, len(e.args))
		for i, arg := range e.args {
			names[i] = c.target(arg)
		}
		return star.Tuple(names...)
	case e.form == sameForm && e.text == "%s[%s]":
		return c.expression(e)
	}
	reject("an assignment to an attribute")
	return ""
}

func (c *converter) compound(s *statement) string {
	if s.startsWith("def") && len(s.tokens) > 1 {
		name := variable(s.tokens[1].text)
		c.scope.names[s.tokens[1].text] = binding{name: name, function: true}
		return c.function(s, name, false)
	}
	if !s.startsWith("if", "for", "while") {
		reject("a %s statement", s.tokens[0].text)
	}
	var lines []string
	for _, clause := range append([]*statement{s}, s.clauses...) {
		if clause != s && (!s.startsWith("if") || !clause.startsWith("elif", "else")) {
			reject("%s after %s", clause.tokens[0].text, s.tokens[0].text)
		}
		c.scope.forget(s)
		p := &parser{tokens: clause.tokens}
		header := p.next().text
		if header == "for" {
			target := p.expressions(p.primary)
			p.expect("in")
			items := c.expression(p.expressions(p.expression))
			header += " " + c.target(target) + " in " + items
		} else if header != "else" {
			header += " " + c.expression(p.expression())
		}
		p.finish()
		lines = append(lines, header+":", c.block(clause.body))
	}
	c.scope.forget(s)
	return strings.Join(lines, "\n")
}

// function converts a def under a new name. A method loses its self.
func (c *converter) function(s *statement, name string, method bool) string {
	for _, decorator := range s.decorators {
		switch last := decorator.tokens[len(decorator.tokens)-1]; {
		case last.is("staticmethod"):
			method = false
		case !last.is("override") && !last.is("classmethod"):
			reject("the decorator on line %d", decorator.first)
		}
	}
	outer, local := c.scope, c.scope.inner()
	p := &parser{tokens: s.tokens[2:]}
	p.expect("(")
	var parameters []string
	p.items(")", func() *expr {
		var text string
		if p.peek().is("*") || p.peek().is("**") {
			text = p.next().text
		}
		if method {
			local.names[p.name()], method = binding{self: true}, false
		} else if text != "*" || !p.peek().is(",") {
			text += local.define(p.name(), nil)
		}
		if p.accept(":") {
			for depth := 0; depth > 0 || !p.peek().is(",") && !p.peek().is("=") && !p.peek().is(")"); {
				depth += nesting(p.next())
			}
		}
		if p.accept("=") {
			text += " = " + c.expression(p.expression())
		}
		if text != "" {
			parameters = append(parameters, text)
		}
		return nil
	})
	c.scope = local
	defer func() { c.scope = outer }()
	return star.Call("def "+name, parameters...) + ":\n" + c.block(s.body)
}
