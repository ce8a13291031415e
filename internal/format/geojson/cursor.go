package geojson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/firn/firn/internal/format/source"
)

var errJSONEnds = source.Damaged("the JSON stops in the middle of a value")

// jsonCursor reads JSON in place. After the first fault it stays at the end of its text, so that
// callers' loops stop and they check err once.
type jsonCursor struct {
	text  []byte
	at    int
	depth int
	err   error
	errAt int

	number    source.Numeral
	unescaped []byte
}

func (c *jsonCursor) fail(err error) {
	if c.err == nil {
		c.err, c.errAt = err, c.at
	}
	c.at = len(c.text)
}

func (c *jsonCursor) unexpected(wanted string) {
	if c.peek(); c.at >= len(c.text) {
		c.fail(errJSONEnds)
		return
	}
	found, _, _ := bytes.Cut(c.text[c.at:min(c.at+200, len(c.text))], []byte{'\n'})
	c.fail(fmt.Errorf("expected %s but found %s; correct the JSON", wanted, source.Excerpt(found)))
}

// peek skips white space and returns the next byte, or 0 at the end.
func (c *jsonCursor) peek() byte {
	for ; c.at < len(c.text); c.at++ {
		if b := c.text[c.at]; b > ' ' || b != ' ' && b != '\n' && b != '\t' && b != '\r' {
			return b
		}
	}
	return 0
}

// enter starts an object or an array, and reports whether it holds anything. A loop over either is
//
//	for more := c.enter('{'); more; more = c.next('}') { ... }
func (c *jsonCursor) enter(opener byte) bool {
	if c.peek() != opener {
		c.unexpected(strconv.QuoteRune(rune(opener)))
		return false
	}
	if c.depth++; c.depth > source.MaxNesting {
		c.fail(fmt.Errorf("the JSON nests more than %d deep; flatten it", source.MaxNesting))
		return false
	}
	c.at++
	return !c.leave(opener + 2) // in ASCII, each closing bracket is two after its opening one
}

func (c *jsonCursor) leave(closer byte) bool {
	if c.peek() != closer {
		return false
	}
	c.at++
	c.depth--
	return true
}

// next moves on after a member or an element, and reports whether there is another. A trailing comma is harmless.
func (c *jsonCursor) next(closer byte) bool {
	if c.peek() == ',' {
		c.at++
		return !c.leave(closer)
	}
	if !c.leave(closer) {
		c.unexpected(fmt.Sprintf("',' or %q", closer))
	}
	return false
}

// key reads a member's name and its colon. Like str, its result lasts until the next string is read.
func (c *jsonCursor) key() []byte {
	name := c.str()
	if c.peek() != ':' {
		c.unexpected("':'")
		return nil
	}
	c.at++
	return name
}

// accept reads literal if it is next.
func (c *jsonCursor) accept(literal string) bool {
	if end := c.at + len(literal); end <= len(c.text) && string(c.text[c.at:end]) == literal {
		c.at = end
		return true
	}
	return false
}

const lowBits, highBits = 0x0101010101010101, 0x8080808080808080

// matchByte sets the high bit of the first byte of word that equals b, and perhaps of later ones.
func matchByte(word uint64, b byte) uint64 {
	word ^= lowBits * uint64(b)
	return (word - lowBits) &^ word & highBits
}

// quoteOrEscape returns the index of the next quote or backslash, or the length of text.
func quoteOrEscape(text []byte, i int) int {
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[i:])
		if found := matchByte(word, '"') | matchByte(word, '\\'); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] != '"' && text[i] != '\\' {
		i++
	}
	return min(i, len(text))
}

func (c *jsonCursor) str() []byte {
	if c.peek() != '"' {
		c.unexpected("text in double quotes")
		return nil
	}
	start := c.at + 1
	end := quoteOrEscape(c.text, start)
	if end < len(c.text) && c.text[end] == '"' {
		c.at = end + 1
		return c.text[start:end]
	}
	c.unescaped = c.unescaped[:0]
	for end < len(c.text) {
		c.unescaped = append(c.unescaped, c.text[start:end]...)
		if c.at = end + 1; c.text[end] == '"' {
			return c.unescaped
		}
		c.unescaped = utf8.AppendRune(c.unescaped, c.escape())
		start, end = c.at, quoteOrEscape(c.text, c.at)
	}
	c.fail(errJSONEnds)
	return nil
}

// escape reads what follows a backslash.
func (c *jsonCursor) escape() rune {
	const letters, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	if c.at < len(c.text) {
		if i := bytes.IndexByte([]byte(letters), c.text[c.at]); i >= 0 {
			c.at++
			return rune(meanings[i])
		}
	}
	r := c.codeUnit()
	if !utf16.IsSurrogate(r) {
		return r
	}
	if c.at+len(`\u0000`) > len(c.text) {
		c.fail(errJSONEnds)
	} else if c.accept(`\`) {
		if pair := utf16.DecodeRune(r, c.codeUnit()); pair != utf8.RuneError {
			return pair
		}
	}
	c.fail(fmt.Errorf(`\u%04x is half of a character, which no text can hold; complete or remove it`, r))
	return 0
}

func (c *jsonCursor) codeUnit() rune {
	end := c.at + len("u0000")
	if end > len(c.text) {
		c.fail(errJSONEnds)
		return 0
	}
	unit, err := strconv.ParseUint(string(c.text[c.at+1:end]), 16, 16)
	if c.text[c.at] != 'u' || err != nil {
		c.fail(errors.New(`a backslash starts no escape; write it as \\`))
		return 0
	}
	c.at = end
	return rune(unit)
}

// isNumber reads a number into c.number if one is next. It follows peek.
func (c *jsonCursor) isNumber() bool {
	if !c.number.Scan(c.text[c.at:], '.') {
		return false
	}
	c.at += len(c.number.Text)
	return true
}

// isNull reads a null if one is next.
func (c *jsonCursor) isNull() bool { return c.peek() == 'n' && c.accept("null") }

// word reads true, false, null, or the NaN and Infinity that Python and GDAL write. It follows peek.
func (c *jsonCursor) word() string {
	for _, word := range [...]string{"true", "false", "null", "NaN", "Infinity", "-Infinity"} {
		if c.accept(word) {
			return word
		}
		if rest := c.text[c.at:]; len(rest) < len(word) && string(rest) == word[:len(rest)] {
			c.fail(errJSONEnds)
		}
	}
	c.unexpected("a value")
	return ""
}

// skip checks any value, and returns it as written.
func (c *jsonCursor) skip() []byte {
	first := c.peek()
	start := c.at
	switch first {
	case '"':
		c.str()
	case '{':
		for more := c.enter('{'); more; more = c.next('}') {
			c.key()
			c.skip()
		}
	case '[':
		for more := c.enter('['); more; more = c.next(']') {
			c.skip()
		}
	default:
		if !c.isNumber() {
			c.word()
		}
	}
	return c.text[start:c.at]
}

// skipCoordinates passes over nested arrays of numbers without checking them.
func (c *jsonCursor) skipCoordinates() []byte {
	if c.peek() == '[' {
		rest := c.text[c.at:]
		if end := bytes.IndexByte(rest, '}'); end > 0 {
			if quote := bytes.IndexByte(rest[:end], '"'); quote > 0 {
				end = quote
			}
			if arrays := rest[:bytes.LastIndexByte(rest[:end], ']')+1]; len(arrays) > 0 &&
				bytes.Count(arrays, []byte{'['}) == bytes.Count(arrays, []byte{']'}) {
				c.at += len(arrays)
				return arrays
			}
		}
	}
	return c.skip()
}

// nextRecord skips what may lie between features, and reports whether anything follows.
func (c *jsonCursor) nextRecord() bool {
	const recordSeparator = 0x1e // RFC 8142
	for b := c.peek(); b == ',' || b == recordSeparator; b = c.peek() {
		c.at++
	}
	return c.at < len(c.text)
}

// appendCompactJSON appends a checked value without the white space between its tokens.
func appendCompactJSON(dst, value []byte) []byte {
	for c := (jsonCursor{text: value}); c.peek() != 0; {
		start := c.at
		if value[start] == '"' {
			c.str()
		} else {
			c.at++
		}
		dst = append(dst, value[start:c.at]...)
	}
	return dst
}
