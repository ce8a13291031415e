package pyimport

import (
	"slices"
	"strings"
)

// A binding is what the converter knows about a name.
type binding struct {
	name     string // in Starlark; empty if it has no variable there
	imported string // the dotted name that it was imported from
	value    *expr  // its value, where that is certain
	function bool
	self     bool
	lost     string // why it cannot be used
}

type scope struct {
	outer  *scope
	names  map[string]binding
	prefix string // for its variables in Starlark
}

func (s *scope) inner() *scope { return &scope{outer: s, names: map[string]binding{}} }

func (s *scope) lookup(name string) (binding, bool) {
	for ; s != nil; s = s.outer {
		if b, ok := s.names[name]; ok {
			return b, true
		}
	}
	return binding{}, false
}

var entryPoints = []string{"upgrade", "downgrade", "pre_upgrade", "post_upgrade", "pre_downgrade", "post_downgrade"}

// reserved are the names that a Python variable must not take from a migration file.
var reserved = []string{
	"version", "description", "column", "contract", "struct_of", "list_of", "map_of", "sort_field", "fail", "load", "type", "set",
}

func variable(name string) string {
	if slices.Contains(reserved, name) || slices.Contains(entryPoints, name) {
		return name + "_"
	}
	return name
}

func (s *scope) define(name string, value *expr) string {
	s.names[name] = binding{name: variable(s.prefix + name), value: value}
	return s.names[name].name
}

// forget drops the values of the names that a statement's blocks may assign, since they may or may not have run.
func (s *scope) forget(st *statement) {
	for _, name := range assignedBy(st) {
		if b, ok := s.names[name]; ok && b.name != "" {
			b.value = nil
			s.names[name] = b
		} else if ok && b.value != nil {
			s.names[name] = binding{lost: "its value depends on a condition or loop"}
		}
	}
}

// assignedBy lists at least the names that a statement binds.
func assignedBy(st *statement) (names []string) {
	var targets []token
	switch {
	case st.startsWith("def", "class"):
		targets = st.tokens[1:min(2, len(st.tokens))]
	case st.startsWith("for"):
		targets = st.tokens[1:max(1, topLevel(st.tokens, "in"))]
	case st.body == nil:
		for _, mark := range append([]string{"=", ":"}, updates...) {
			if at := topLevel(st.tokens, mark); at >= 0 && (targets == nil || at < len(targets)) {
				targets = st.tokens[:at]
			}
		}
	}
	if !slices.ContainsFunc(targets, func(t token) bool { return t.is(".") || t.is("[") }) {
		for _, t := range targets {
			if t.kind == nameToken {
				names = append(names, t.text)
			}
		}
	}
	if !st.startsWith("def", "class") {
		for _, inner := range slices.Concat(st.body, st.clauses) {
			names = append(names, assignedBy(inner)...)
		}
	}
	return names
}

// binding finds what a name, or an attribute of self, stands for.
func (c *converter) binding(e *expr) (binding, bool) {
	if e.form == nameForm {
		return c.scope.lookup(e.text)
	}
	if e.form == attrForm {
		if owner, _ := c.binding(e.args[0]); owner.self {
			b, ok := c.class.names[e.text]
			return b, ok
		}
	}
	return binding{}, false
}

// resolve looks through brackets and variables of known value.
func (c *converter) resolve(e *expr) *expr {
	for e != nil && e.form == parenForm {
		e = e.args[0]
	}
	if e == nil {
		return nil
	}
	if b, _ := c.binding(e); b.value != nil {
		return b.value
	}
	return e
}

// imported gives the full dotted name of something from another module, or "".
func (c *converter) imported(e *expr) string {
	b, bound := c.binding(e)
	switch {
	case bound:
		return b.imported
	case e.form == attrForm:
		if module := c.imported(e.args[0]); module != "" {
			return module + "." + e.text
		}
	case e.form == nameForm:
		for _, module := range c.starred {
			if name := module + "." + e.text; c.inLibrary(name) {
				return name
			}
		}
	}
	return ""
}

// callee names the imported function or class that e calls, or is "".
func (c *converter) callee(e *expr) string {
	if e == nil || e.form != callForm {
		return ""
	}
	return c.imported(e.args[0])
}

func (c *converter) importNames(p *parser) {
	dotted := func() (name string) {
		for t := p.peek(); t.is(".") || t.is("...") || t.kind == nameToken && !t.is("import") && (name == "" || strings.HasSuffix(name, ".")); t = p.peek() {
			name += p.next().text
		}
		return name
	}
	var from string
	if p.accept("from") {
		from = dotted()
	}
	p.expect("import")
	if p.accept("*") {
		c.starred = append(c.starred, from)
		return
	}
	bracketed := p.accept("(")
	for more := true; more && !p.peek().is(")"); more = p.accept(",") {
		full := dotted()
		name, _, _ := strings.Cut(full, ".")
		if p.accept("as") {
			name = p.name()
		} else {
			full = name
		}
		if from != "" {
			full = from + "." + full
		}
		if strings.HasPrefix(from, "iceberg_ops") && c.inLibrary(contracts+full[len(from)+1:]) { // exported from above too
			full = contracts + full[len(from)+1:]
		}
		c.scope.names[name] = binding{imported: full}
	}
	if bracketed {
		p.expect(")")
	}
	p.finish()
}
