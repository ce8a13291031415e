package geo

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
)

// ParseWKT appends a geometry in well-known text to dst as little-endian ISO WKB.
// It takes any letter case, PostGIS's SRID prefix (which it drops), and heights without a Z tag.
func ParseWKT(dst, text []byte) ([]byte, error) { return parseWKT(dst, text, false) }

func parseWKT(dst, text []byte, curves bool) ([]byte, error) {
	p := wktParser{text: text, out: dst, curves: curves}
	if prefix, _, found := bytes.Cut(text, []byte(";")); found && hasPrefixFold(p.peek(), "SRID=") {
		p.at = len(prefix) + 1
	}
	p.geometry(0, 0)
	if p.skipSpace(); p.at < len(text) {
		p.expected("the end")
	}
	if p.err != nil {
		return dst, p.err
	}
	return p.out, nil
}

// wktParser jumps to the end of its text after a fault, so that every loop stops.
type wktParser struct {
	text []byte
	at   int
	out  []byte
	err  error

	curves bool // are read, and not refused
}

func (p *wktParser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.at = len(p.text)
}

func (p *wktParser) expected(what string) {
	p.fail(fmt.Errorf("invalid WKT: expected %s at character %d", what, p.at+1))
}

func (p *wktParser) skipSpace() {
	for p.at < len(p.text) && p.text[p.at] <= ' ' {
		p.at++
	}
}

// peek returns the next word or number, which is empty before a bracket or comma.
func (p *wktParser) peek() []byte {
	p.skipSpace()
	rest := p.text[p.at:]
	for i, c := range rest {
		if c <= ' ' || c == ',' || c == '(' || c == ')' {
			return rest[:i]
		}
	}
	return rest
}

func (p *wktParser) takeWord(want string) bool {
	word := p.peek()
	if len(word) != len(want) || !hasPrefixFold(word, want) {
		return false
	}
	p.at += len(word)
	return true
}

func (p *wktParser) take(want byte) bool {
	if p.skipSpace(); p.at == len(p.text) || p.text[p.at] != want {
		return false
	}
	p.at++
	return true
}

func (p *wktParser) need(want byte) {
	if !p.take(want) {
		p.expected(strconv.Quote(string(want)))
	}
}

func hasPrefixFold(word []byte, prefix string) bool {
	return len(word) >= len(prefix) && bytes.EqualFold(word[:len(prefix)], []byte(prefix))
}

// tag reads a type's name and its dimensions, which may be joined to it, as in POINTM.
func (p *wktParser) tag(parent Type) Type {
	word, kind := p.peek(), Type(0)
	for k := Point; int(k) < len(kindNames); k++ {
		if hasPrefixFold(word, kindNames[k]) && (kind == 0 || len(kindNames[k]) > len(kindNames[kind])) {
			kind = k
		}
	}
	if kind == 0 {
		p.expected("a geometry type")
		return Point
	}
	p.at += len(kindNames[kind])
	switch {
	case p.takeWord("Z"):
		return kind + Z
	case p.takeWord("M"):
		return kind + M
	case p.takeWord("ZM"):
		return kind + Z + M
	case parent != parent.Kind():
		return kind + parent - parent.Kind()
	}
	return kind + p.impliedDimensions()
}

// impliedDimensions counts the numbers in the next position.
func (p *wktParser) impliedDimensions() Type {
	ahead := wktParser{text: p.text, at: p.at}
	for range 3 * MaxDepth {
		if ahead.take('(') {
			continue
		}
		word := ahead.peek()
		if len(word) == 0 || word[0] < 'A' || hasPrefixFold(word, "NaN") {
			break
		}
		if ahead.at += len(word); word[len(word)-1]|' ' == 'm' {
			return 0 // a member tagged M says what its own third number is
		}
	}
	n := 0
	for word := ahead.peek(); len(word) > 0 && n < 4; word = ahead.peek() {
		ahead.at += len(word)
		n++
	}
	return [...]Type{3: Z, 4: Z + M}[n]
}

func (p *wktParser) geometry(parent Type, depth int) {
	switch t := p.tag(parent); {
	case depth > MaxDepth:
		p.fail(errTooDeep)
	case t.Kind() > GeometryCollection && !p.curves:
		p.fail(&UnsupportedError{t})
	default:
		p.body(t, depth)
	}
}

func (p *wktParser) body(t Type, depth int) {
	if depth > MaxDepth {
		p.fail(errTooDeep)
	}
	p.out = AppendHeader(p.out, t)
	switch t.Kind() {
	case Point:
		p.point(t, false)
	case LineString:
		p.line(t)
	case Polygon:
		p.list(func() { p.line(t) })
	case GeometryCollection:
		p.list(func() { p.geometry(t, depth+1) })
	case MultiPoint:
		p.list(func() {
			p.out = AppendHeader(p.out, t-3)
			p.point(t, true)
		})
	case MultiLineString, MultiPolygon:
		p.list(func() { p.body(t-3, depth+1) })
	default:
		p.curvedBody(t, depth)
	}
}

// list reads EMPTY or bracketed items, and writes their count before them.
func (p *wktParser) list(item func()) {
	countAt := len(p.out)
	p.out = append(p.out, 0, 0, 0, 0)
	if p.takeWord("EMPTY") {
		return
	}
	p.need('(')
	var n uint32
	for more := p.err == nil; more; more = p.take(',') {
		item()
		n++
	}
	p.need(')')
	binary.LittleEndian.PutUint32(p.out[countAt:], n)
}

func (p *wktParser) line(t Type) { p.list(func() { p.position(t) }) }

func (p *wktParser) point(t Type, mayBeBare bool) {
	switch {
	case p.takeWord("EMPTY"):
		for range t.dimensions() {
			p.out = binary.LittleEndian.AppendUint64(p.out, quietNaN)
		}
	case mayBeBare && len(p.peek()) > 0:
		p.position(t)
	default:
		p.need('(')
		p.position(t)
		p.need(')')
	}
}

// quietNaN has the bits that other writers give an empty point; math.NaN has others.
const quietNaN = 0x7FF8 << 48

func (p *wktParser) position(t Type) {
	for range t.dimensions() {
		word := p.peek()
		v, err := strconv.ParseFloat(string(word), 64)
		if err != nil {
			p.expected("a number")
			return
		}
		if math.IsNaN(v) {
			v = math.Float64frombits(quietNaN)
		}
		p.at += len(word)
		p.out = appendNumber(p.out, v)
	}
}
