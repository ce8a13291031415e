// Package pyimport converts an iceberg-ops migration from Python to Starlark, without running it.
//
// It knows the part of Python that the two languages share, and the PyArrow, PyIceberg and iceberg-ops constructors
// that describe tables. Any other statement becomes a call to fail, followed by the original as a comment.
package pyimport

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/firn/firn/internal/star"
)

// ErrNoMigration means that a file has no class Migration, so iceberg-ops skips it.
var ErrNoMigration = errors.New("it has no class Migration")

// A Problem is a statement that was not converted.
type Problem struct {
	Line   int
	Reason string
}

// A Result is a converted file.
type Result struct {
	Source   []byte
	Version  string // the class's, or empty if it has none
	Problems []Problem
}

// Options give what a file does not hold itself.
type Options struct {
	// Name is the file's, for the messages in the result.
	Name string
	// Contract gives the Starlark for a contract that the file loads from YAML.
	Contract func(path string) (string, error)
	// Compile checks the result. If the Python was never valid, the output is a file that loads, and fails when it is
	// run.
	Compile func(source []byte) error
}

// Convert translates a migration.
func Convert(source []byte, opts Options) (*Result, error) {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(source), "\ufeff"))
	c := &converter{opts: opts, library: constructors(), source: strings.Split(text, "\n"), scope: (*scope)(nil).inner()}
	c.module, c.class = c.scope, c.scope.inner()
	c.class.prefix = "self_"

	var statements []*statement
	lex := &lexer{rest: text, row: 1}
	if reason := attempt(func() {
		if !utf8.ValidString(text) {
			reject("a file that is not UTF-8")
		}
		lines := lex.lines()
		lex.row = 1
		statements = statementsOf(lines)
	}); reason != "" {
		return c.giveUp(lex.row, reason), nil
	}
	if !slices.ContainsFunc(statements, isMigrationClass) {
		if slices.ContainsFunc(statements, mentionsMigration) {
			return c.giveUp(1, "a Migration that is not defined by a plain class statement"), nil
		}
		return nil, ErrNoMigration
	}

	// Functions come after the rest, as in Python they run when the whole file has been read.
	parts := c.declarations(statements)
	for _, finish := range c.postponed {
		finish()
	}
	c.result.Source = []byte(star.Comment("Converted from "+opts.Name+" by `firn import-migrations`.") + "\n")
	apart := false
	for _, part := range parts {
		if apart = apart || part.apart; part.text == "" {
			continue
		}
		if apart {
			c.result.Source = append(c.result.Source, '\n')
		}
		c.result.Source, apart = append(c.result.Source, part.text+"\n"...), false
	}
	if err := opts.Compile(c.result.Source); err != nil {
		return c.giveUp(1, fmt.Sprintf("this file to valid Starlark (%v)", err)), nil
	}
	slices.SortStableFunc(c.result.Problems, func(a, b Problem) int { return a.Line - b.Line })
	return &c.result, nil
}

// giveUp makes the result a migration that fails in both directions.
func (c *converter) giveUp(line int, reason string) *Result {
	c.result.Problems = nil
	c.result.Source = fmt.Appendf(nil, "def upgrade(ctx):\n%s\n\ndef downgrade(ctx):\n%[1]s\n", star.Indent(c.failure(line, reason)))
	return &c.result
}

type converter struct {
	opts    Options
	source  []string
	result  Result
	library map[string]constructor

	scope, module, class *scope
	starred              []string // modules imported with *
	postponed            []func()
	inComment            bool
}

// A part is the Starlark for one statement outside functions.
type part struct {
	text  string
	apart bool // a blank line comes first
}

func isMigrationClass(s *statement) bool {
	return s.startsWith("class") && len(s.tokens) > 1 && s.tokens[1].is("Migration")
}

func mentionsMigration(s *statement) bool {
	return slices.ContainsFunc(s.tokens, func(t token) bool { return t.is("Migration") }) || slices.ContainsFunc(s.body, mentionsMigration)
}

// declarations converts the statements of the module or of its class.
func (c *converter) declarations(statements []*statement) (parts []*part) {
	for i, s := range statements {
		p := &part{apart: s.afterBlank || i == 0 || s.body != nil && statements[i-1].tokens != nil}
		parts = append(parts, p)
		switch {
		case isMigrationClass(s) && c.scope == c.module:
			p.text = c.guarded(s, func() string { return c.classHeader(s) })
			c.scope = c.class
			parts = append(parts, c.declarations(s.body)...)
			c.scope = c.module
		case s.startsWith("def") && len(s.tokens) > 1:
			c.declareFunction(s, p)
		case c.scope == c.class && c.readHeader(s, p):
		case s.startsWith("if") && slices.ContainsFunc(s.tokens, func(t token) bool { return t.is("TYPE_CHECKING") || t.text == "__main__" }) && s.clauses == nil:
		default:
			p.text = c.statement(s)
		}
	}
	return parts
}

func (c *converter) classHeader(s *statement) string {
	p := &parser{tokens: s.tokens[1:]}
	header := p.primary()
	if len(s.decorators) > 0 {
		reject("a decorated class")
	}
	for _, base := range header.args[min(1, len(header.args)):] {
		if name := c.imported(base); !strings.HasPrefix(name, "iceberg_ops.") || !strings.HasSuffix(name, ".BaseMigration") {
			reject("a base class other than BaseMigration")
		}
	}
	c.module.names["Migration"] = binding{self: true}
	return ""
}

// readHeader converts the class's version and description, which must stay plain strings.
func (c *converter) readHeader(s *statement, p *part) bool {
	at := topLevel(s.tokens, "=")
	if !s.startsWith("version", "description") || at < 0 {
		return false
	}
	name := s.tokens[0].text
	p.text = c.guarded(s, func() string {
		parser := &parser{tokens: s.tokens[at+1:]}
		value := c.resolve(parser.expression())
		if parser.finish(); value.form != stringForm {
			reject("a %s that is not a plain string", name)
		}
		if name == "version" {
			c.result.Version = value.text
		}
		c.class.names[name] = binding{name: name, value: value}
		return name + " = " + star.Quote(value.text)
	})
	return true
}

func (c *converter) declareFunction(s *statement, p *part) {
	name, owner := s.tokens[1].text, c.scope
	b := binding{name: variable(owner.prefix + name), function: true}
	if owner == c.class && slices.Contains(entryPoints, name) {
		b.name = name
	}
	owner.names[name] = b
	c.postponed = append(c.postponed, func() {
		c.scope = c.module
		reason := attempt(func() {
			if owner == c.class && strings.HasPrefix(name, "__") && strings.HasSuffix(name, "__") {
				reject("the method %s", name)
			}
			p.text = c.function(s, b.name, owner == c.class)
		})
		switch {
		case reason == "":
		case strings.HasPrefix(name, "__"): // it would have run by itself
			p.text = c.failure(s.first, reason) + "\n" + c.original(s)
		default:
			p.text = fmt.Sprintf("def %s(*args, **kwargs):\n%s", b.name, star.Indent(c.failure(s.first, reason)+"\n"+c.original(s)))
		}
	})
}

// guarded converts a statement, or replaces it with a call to fail. A statement outside functions that only defines
// new names is left out instead, so that only the steps that use those names fail.
func (c *converter) guarded(s *statement, convert func() string) string {
	var text string
	before, known := c.scope, len(c.result.Problems)
	defines := assignedBy(s)
	harmless := (before == c.module || before == c.class) && defines != nil && !isMigrationClass(s) &&
		(s.body == nil || s.startsWith("class")) &&
		!slices.ContainsFunc(defines, func(name string) bool { _, ok := before.names[name]; return ok })
	reason := attempt(func() { text = convert() })
	if reason == "" {
		return text
	}
	c.scope, c.result.Problems = before, c.result.Problems[:known]
	for _, name := range defines {
		if !isMigrationClass(s) {
			c.scope.names[name] = binding{lost: fmt.Sprintf("line %d was not converted", s.first)}
		}
	}
	failure := c.failure(s.first, reason)
	if harmless {
		failure = star.Comment("Not converted: " + reason + ".")
	}
	return failure + "\n" + c.original(s)
}

// failure records a problem and returns the step that stands in for it.
func (c *converter) failure(line int, reason string) string {
	c.result.Problems = append(c.result.Problems, Problem{line, reason})
	return star.Call("fail", star.Quote(fmt.Sprintf("%s:%d: Firn could not convert %s; write this step by hand", c.opts.Name, line, reason)))
}

func (c *converter) original(s *statement) string {
	lines := slices.Clone(c.source[s.first-1 : s.end])
	margin := lines[0][:len(lines[0])-len(strings.TrimLeft(lines[0], " \t"))]
	for i, line := range lines {
		lines[i] = strings.ReplaceAll(strings.TrimPrefix(line, margin), "\t", "    ")
	}
	return star.Comment(strings.Join(lines, "\n"))
}
