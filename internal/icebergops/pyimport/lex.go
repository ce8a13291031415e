package pyimport

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	endToken tokenKind = iota
	nameToken
	numberToken
	stringToken // text is its value
	formatToken // an f-string; text is its template
	markToken
)

type token struct {
	kind tokenKind
	text string
}

func (t token) is(text string) bool {
	return t.text == text && (t.kind == markToken || t.kind == nameToken)
}

// A line is one of Python's logical lines. One without tokens is only a comment.
type line struct {
	tokens      []token
	comments    []string
	indent      int
	first, last int // in the file
	afterBlank  bool
}

// unsupported is what the parser and converter panic with, to be caught by attempt.
type unsupported string

func reject(format string, args ...any) { panic(unsupported(fmt.Sprintf(format, args...))) }

// attempt returns why work gave up, or "".
func attempt(work func()) (reason string) {
	defer func() {
		if cause := recover(); cause != nil {
			text, ok := cause.(unsupported)
			if !ok {
				panic(cause)
			}
			reason = string(text)
		}
	}()
	work()
	return ""
}

type lexer struct {
	rest string
	row  int
}

func (l *lexer) take(n int) string {
	text := l.rest[:n]
	l.rest, l.row = l.rest[n:], l.row+strings.Count(text, "\n")
	return text
}

func (l *lexer) takeWhile(wanted func(rune) bool) string {
	return l.take(len(l.rest) - len(strings.TrimLeftFunc(l.rest, wanted)))
}

func isSpace(r rune) bool    { return r == ' ' || r == '\t' || r == '\f' }
func isNameRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

func (l *lexer) lines() (lines []line) {
	for blank := false; l.rest != ""; {
		next := line{first: l.row, afterBlank: blank}
		next.indent = len(strings.ReplaceAll(l.takeWhile(isSpace), "\t", "        "))
		l.fill(&next)
		if blank = next.tokens == nil && next.comments == nil; !blank {
			lines = append(lines, next)
		}
	}
	return lines
}

func (l *lexer) fill(line *line) {
	for depth := 0; ; {
		l.takeWhile(isSpace)
		line.last = l.row
		switch {
		case l.rest == "" && depth > 0:
			l.row = line.first
			reject("a bracket that is never closed")
		case l.rest == "":
			return
		case l.rest[0] == '\n':
			if l.take(1); depth <= 0 {
				return
			}
		case strings.HasPrefix(l.rest, "\\\n"):
			l.take(2)
		case l.rest[0] == '#':
			comment := l.takeWhile(func(r rune) bool { return r != '\n' })
			line.comments = append(line.comments, strings.TrimPrefix(comment[1:], " "))
		default:
			next := l.token()
			line.tokens, depth = append(line.tokens, next), depth+nesting(next)
		}
	}
}

func nesting(t token) int {
	switch {
	case t.is("("), t.is("["), t.is("{"):
		return 1
	case t.is(")"), t.is("]"), t.is("}"):
		return -1
	}
	return 0
}

func (l *lexer) token() token {
	if first := l.rest[0]; first >= '0' && first <= '9' {
		return token{numberToken, l.takeWhile(func(r rune) bool { return r == '.' || isNameRune(r) })}
	}
	word := l.takeWhile(isNameRune)
	prefix := strings.ToLower(word)
	if len(word) <= 2 && strings.Trim(prefix, "rbuf") == "" && l.rest != "" && (l.rest[0] == '"' || l.rest[0] == '\'') {
		text := l.quoted()
		if !strings.Contains(prefix, "r") {
			text = unescape(text, strings.Contains(prefix, "b"))
		}
		if strings.Contains(prefix, "f") {
			return token{formatToken, text}
		}
		return token{stringToken, text}
	}
	if word != "" {
		return token{nameToken, word}
	}
	for _, mark := range []string{"...", "//=", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "->", ":=", "+=", "-=", "*=", "/=", "%=", "|=", "&="} {
		if strings.HasPrefix(l.rest, mark) {
			return token{markToken, l.take(len(mark))}
		}
	}
	_, size := utf8.DecodeRuneInString(l.rest)
	return token{markToken, l.take(size)}
}

// quoted returns what is between a literal's quotes, as it is written.
func (l *lexer) quoted() string {
	quote := l.rest[:1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(l.rest, triple) {
		quote = triple
	}
	for i := len(quote); i < len(l.rest) && (len(quote) == 3 || l.rest[i] != '\n'); i++ {
		if strings.HasPrefix(l.rest[i:], quote) {
			return l.take(i + len(quote))[len(quote):i]
		}
		if l.rest[i] == '\\' {
			i++
		}
	}
	reject("a string that is never closed")
	return ""
}

func unescape(text string, bytes bool) string {
	var out strings.Builder
	for {
		plain, rest, escaped := strings.Cut(text, `\`)
		if out.WriteString(plain); !escaped {
			return out.String()
		}
		number := func(digits string, base int) {
			code, err := strconv.ParseUint(digits, base, 32)
			switch {
			case err != nil || !utf8.ValidRune(rune(code)):
				reject(`the escape \%.9s`, rest)
			case bytes:
				out.WriteByte(byte(code))
			default:
				out.WriteRune(rune(code))
			}
		}
		used := 1
		if at := strings.IndexByte(`abfnrtv\'"`, rest[0]); at >= 0 {
			out.WriteByte("\a\b\f\n\r\t\v\\'\""[at])
		} else if at := strings.IndexByte("xuU", rest[0]); at >= 0 {
			used = min(1+2<<at, len(rest))
			number(rest[1:used], 16)
		} else if start := rest[:min(3, len(rest))]; strings.TrimLeft(start, "01234567") != start {
			used = len(start) - len(strings.TrimLeft(start, "01234567"))
			number(rest[:used], 8)
		} else if rest[0] == 'N' {
			reject(`the escape \N`)
		} else if rest[0] != '\n' { // Python keeps an escape that it does not know
			out.WriteString(`\` + rest[:1])
		}
		text = rest[used:]
	}
}
