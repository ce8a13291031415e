package pyimport

import "slices"

// A statement is a logical line with the block below it. For a compound statement, tokens stop before the colon.
type statement struct {
	line
	decorators []line
	body       []*statement
	clauses    []*statement // elif, else, except and finally
	end        int          // the last line in the file of all of it
}

func (s *statement) startsWith(keywords ...string) bool {
	return len(s.tokens) > 0 && slices.ContainsFunc(keywords, s.tokens[0].is)
}

// blockReader groups lines by their indentation.
type blockReader struct{ lines []line }

func statementsOf(lines []line) []*statement {
	following := 0
	for i := len(lines) - 1; i >= 0; i-- { // a comment belongs at least as deep as the code after it
		if lines[i].tokens != nil {
			following = lines[i].indent
		}
		lines[i].indent = max(lines[i].indent, following)
	}
	return (&blockReader{lines}).block(0, 0)
}

func (r *blockReader) block(indent, depth int) (block []*statement) {
	if depth > maxDepth {
		reject("blocks nested more than %d deep", maxDepth)
	}
	var decorators []line
	var last *statement // that is not a comment
	for len(r.lines) > 0 && r.lines[0].indent >= indent {
		s := &statement{line: r.lines[0], end: r.lines[0].last}
		r.lines = r.lines[1:]
		switch {
		case s.tokens == nil:
			block = append(block, s)
			continue
		case s.indent != indent:
			reject("the indentation of line %d", s.first)
		case s.startsWith("@"):
			decorators = append(decorators, s.line)
			continue
		}
		s.decorators, decorators = decorators, nil
		if !r.readBody(s, depth) {
			block, last = append(block, splitSimple(s)...), nil
		} else if s.startsWith("elif", "else", "except", "finally") && last != nil {
			last.clauses, last.end = append(last.clauses, s), s.end
		} else {
			block, last = append(block, s), s
		}
	}
	return block
}

// readBody reports whether s is a compound statement.
func (r *blockReader) readBody(s *statement, depth int) bool {
	colon := len(s.tokens) - 1
	if s.startsWith("if", "elif", "else", "for", "while", "def", "class", "with", "try", "except", "finally", "async") {
		colon = topLevel(s.tokens, ":")
	}
	if colon < 0 || !s.tokens[colon].is(":") {
		return false
	}
	inline := s.tokens[colon+1:]
	if s.tokens = s.tokens[:colon]; len(inline) > 0 {
		s.body = splitSimple(&statement{line: line{tokens: inline, first: s.first, last: s.last}, end: s.end})
		return true
	}
	at := slices.IndexFunc(r.lines, func(l line) bool { return l.tokens != nil })
	if at < 0 || r.lines[at].indent <= s.indent || colon == 0 {
		reject("the empty block after line %d", s.first)
	}
	s.body = r.block(r.lines[at].indent, depth+1)
	for _, inner := range s.body {
		s.end = max(s.end, inner.end)
	}
	return true
}

// splitSimple parts statements joined by semicolons.
func splitSimple(s *statement) (parts []*statement) {
	for len(s.tokens) > 0 {
		part := *s
		s.tokens, s.comments, s.afterBlank = nil, nil, false
		if at := topLevel(part.tokens, ";"); at >= 0 {
			part.tokens, s.tokens = part.tokens[:at], part.tokens[at+1:]
		}
		parts = append(parts, &part)
	}
	return parts
}

// topLevel finds a mark outside all brackets, or returns -1.
func topLevel(tokens []token, mark string) int {
	depth := 0
	for i, t := range tokens {
		if depth += nesting(t); depth == 0 && t.is(mark) {
			return i
		}
	}
	return -1
}
