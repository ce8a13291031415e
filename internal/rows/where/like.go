package where

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/iceberg/columns"
)

type like struct {
	path    columns.Path
	matches func(string) bool
	// Every match starts with prefix and has needle in it. Either may be empty.
	prefix string
	needle []byte
	not    bool
}

// newLike reads a pattern in which % is any text, _ any character, and \ makes the next one plain.
func newLike(column operand, pattern string, anyCase, not bool) (Condition, error) {
	field := column.path.Leaf()
	if t := comparedType(field); t.ID() != arrow.STRING && t.ID() != arrow.NULL {
		return nil, column.errorf("LIKE needs text, and column %s holds %s", field.Name, t)
	}
	pieces, wildcards := splitPattern(pattern)
	l := like{path: column.path, not: not, matches: func(value string) bool { return hasPieces(value, pieces) }}
	if !anyCase {
		l.prefix = pieces[0]
	}
	if !anyCase && l.prefix == "" {
		l.needle = []byte(slices.MaxFunc(pieces, func(a, b string) int { return len(a) - len(b) }))
	}
	if !anyCase && !slices.Contains(wildcards, '_') {
		return l, nil
	}
	expression := map[bool]string{false: "(?s)^", true: "(?is)^"}[anyCase] + regexp.QuoteMeta(pieces[0])
	for i, wildcard := range wildcards {
		expression += map[rune]string{'%': ".*", '_': "."}[wildcard] + regexp.QuoteMeta(pieces[i+1])
	}
	compiled, err := regexp.Compile(expression + "$")
	if err != nil {
		return nil, column.errorf("the pattern is too long")
	}
	l.matches = compiled.MatchString
	return l, nil
}

// splitPattern returns the wildcards, and the plain text before, between and after them.
func splitPattern(pattern string) (pieces []string, wildcards []rune) {
	var piece strings.Builder
	escaped := false
	for i, c := range pattern {
		switch {
		case !escaped && c == '\\' && i+1 < len(pattern):
			escaped = true
		case !escaped && (c == '%' || c == '_'):
			pieces, wildcards = append(pieces, piece.String()), append(wildcards, c)
			piece.Reset()
		default:
			piece.WriteRune(c)
			escaped = false
		}
	}
	return append(pieces, piece.String()), wildcards
}

// hasPieces reports whether the value is the pieces in order, with any text between them.
func hasPieces(value string, pieces []string) bool {
	last := len(pieces) - 1
	if last == 0 {
		return value == pieces[0]
	}
	value, found := strings.CutPrefix(value, pieces[0])
	for i := 1; found && i < last; i++ {
		_, value, found = strings.Cut(value, pieces[i])
	}
	return found && strings.HasSuffix(value, pieces[last])
}

func (l like) Test(batch arrow.RecordBatch) []bool {
	values, pass := l.path.Values(batch)
	texts, ok := values.(*array.String)
	if !ok || len(l.needle) == 0 || len(pass) == 0 {
		return test(l.path, batch, func(value string) bool { return l.matches(value) != l.not })
	}
	// One search runs through the text of all rows, and only those that it stops in are matched.
	offsets, data := texts.ValueOffsets(), texts.ValueBytes()
	for row := 0; row < len(pass); row++ {
		found := index(data[offsets[row]-offsets[0]:], l.needle)
		at, first := offsets[row]+int32(found), row
		for row < len(pass) && (found < 0 || offsets[row+1] <= at) {
			row++
		}
		if !l.not {
			clear(pass[first:row])
		}
		if row < len(pass) {
			pass[row] = pass[row] && l.matches(texts.Value(row)) != l.not
		}
	}
	return pass
}

// index is [bytes.Index], which is slow where the needle's first byte is common. This one tests eight
// places at a time for both the first and the last byte.
func index(text, needle []byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	last := len(needle) - 1
	if last == 0 {
		return bytes.IndexByte(text, needle[0])
	}
	firsts, lasts := ones*uint64(needle[0]), ones*uint64(needle[last])
	at := 0
	for ; at+last+8 <= len(text); at += 8 {
		window := text[at : at+last+8]
		differences := (binary.LittleEndian.Uint64(window) ^ firsts) | (binary.LittleEndian.Uint64(window[last:]) ^ lasts)
		for zeros := (differences - ones) &^ differences & highs; zeros != 0; zeros &= zeros - 1 {
			if start := at + bits.TrailingZeros64(zeros)/8; bytes.HasPrefix(text[start:], needle) {
				return start
			}
		}
	}
	if found := bytes.Index(text[at:], needle); found >= 0 {
		return at + found
	}
	return -1
}

func (l like) Possible(ranges columns.Ranges) bool {
	r := rangeOf(l.path, ranges)
	if l.not {
		return !r.AllNull
	}
	if least, ok := r.Min.(string); ok && least > l.prefix && !strings.HasPrefix(least, l.prefix) {
		return false
	}
	return mayHold(r, above|equal, l.prefix)
}
