package where

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"
)

// Error is a mistake in a condition.
type Error struct {
	Position int // counted in characters, from 1
	Problem  string
}

func (e *Error) Error() string { return fmt.Sprintf("at character %d: %s", e.Position, e.Problem) }

type tokenKind int

const (
	end tokenKind = iota
	text
	quotedName
	number
	word
	symbol
)

type token struct {
	kind     tokenKind
	value    string
	position int
}

func (t token) errorf(format string, args ...any) error {
	return &Error{t.position, fmt.Sprintf(format, args...)}
}

func (t token) String() string {
	switch t.kind {
	case end:
		return "the end"
	case text:
		return "'" + t.value + "'"
	case quotedName:
		return `"` + t.value + `"`
	default:
		return t.value
	}
}

// is reports whether the token is a symbol, or a keyword in any letter case.
func (t token) is(value string) bool {
	return (t.kind == word || t.kind == symbol) && strings.EqualFold(t.value, value)
}

const numberPattern = `[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?`

// tokenPattern has one group for each kind of token, in their order.
var tokenPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:[\s\p{Z}]+|('(?:[^']|'')*')|("(?:[^"]|"")*"|` + "`[^`]*`" + `)|(` + numberPattern +
		`)|([\pL_][\pL\pM\pN_:]*)|(<=|>=|<>|!=|==|&&|\|\||[=<>(),.]))`)
})

func lex(input string) ([]token, error) {
	var tokens []token
	position := 1
	for input != "" {
		groups := tokenPattern().FindStringSubmatch(input)
		if groups == nil {
			return nil, strayError(input, position)
		}
		for kind := text; kind <= symbol; kind++ {
			value := groups[kind]
			if value == "" {
				continue
			}
			if kind == text || kind == quotedName {
				quote := value[:1]
				value = strings.ReplaceAll(value[1:len(value)-1], quote+quote, quote)
			}
			tokens = append(tokens, token{kind, value, position})
		}
		position += utf8.RuneCountInString(groups[0])
		input = input[len(groups[0]):]
	}
	return append(tokens, token{kind: end, position: position}), nil
}

func strayError(rest string, position int) error {
	switch c, _ := utf8.DecodeRuneInString(rest); {
	case strings.ContainsRune("'\"`", c):
		return &Error{position, fmt.Sprintf("this %c is never closed; inside quotes, write a quote twice", c)}
	case strings.ContainsRune("‘’“”", c):
		return &Error{position, fmt.Sprintf("%c is a curly quote; put text in straight ones, as in name = 'Oslo'", c)}
	default:
		return &Error{position, fmt.Sprintf("%q has no meaning here; put a column name that has it in double quotes", c)}
	}
}
