package geojson

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
)

// maxNestedFields limits the fields inside one property. An object with more is a lookup table rather than a record.
const maxNestedFields = 256

// jsonType is what the values at one place in the features have in common.
type jsonType struct {
	name     string
	quoted   string // the key as it is usually written, or ""
	first    int64  // offset in the file
	seen     bool   // a value other than null
	ruledOut source.Readings
	numbers  source.NumberRange
	spelling source.Spelling
	moments  source.Moments
	element  *jsonType
	members  []*jsonType
	index    map[string]int
	// lastObject is the offset of the last object that had this member.
	lastObject int
	reading    source.Readings // set by resolveTypes; 0 is text
}

func (t *jsonType) add(m *jsonType) int {
	if t.index == nil {
		t.index = map[string]int{}
	}
	t.index[m.name] = len(t.members)
	t.members = append(t.members, m)
	return len(t.members) - 1
}

// find reads a key, and returns the index of its member or -1. Most files repeat one order, so guess is tried first.
func (t *jsonType) find(c *jsonCursor, guess int) (int, []byte) {
	if c.peek(); guess < len(t.members) && t.members[guess].quoted != "" && c.accept(t.members[guess].quoted) {
		return guess, nil
	}
	name := c.key()
	if i, ok := t.index[string(name)]; ok {
		return i, nil
	}
	return -1, name
}

// observe narrows t by the value at the cursor, whose text starts at base in the file.
func (t *jsonType) observe(c *jsonCursor, base int64) {
	var fits source.Readings
	switch first := c.peek(); {
	case first == '"':
		text := c.str()
		t.spelling.Note(text)
		t.moments.Note(text)
		fits = source.AsString
	case first == '{' && t.ruledOut&source.AsStruct == 0:
		if t.observeMembers(c, base, maxNestedFields) {
			fits = source.AsStruct
		}
	case first == '[' && t.ruledOut&source.AsList == 0:
		if t.element == nil {
			t.element = &jsonType{}
		}
		for more := c.enter('['); more; more = c.next(']') {
			t.element.observe(c, base)
		}
		fits = source.AsList
	case first == '{' || first == '[':
		c.skip()
	case c.isNumber():
		fits = c.number.Fits(^t.ruledOut)
		t.numbers.Note(&c.number)
	default:
		switch c.word() {
		case "null":
			return
		case "true", "false":
			fits = source.AsBool
		default:
			fits = source.AsFloat
			t.numbers.NoteNonFinite()
		}
	}
	t.seen = true
	t.ruledOut |= ^fits
}

// observeMembers reads an object, and reports whether t still has at most the given number of members.
func (t *jsonType) observeMembers(c *jsonCursor, base int64, most int) bool {
	object, i, within := c.at+1, -1, true
	for more := c.enter('{'); more; more = c.next('}') {
		var name []byte
		if i, name = t.find(c, i+1); i < 0 {
			if len(t.members) >= most {
				within = false
				c.skip()
				continue
			}
			m := &jsonType{name: string(name), first: base + int64(c.at)}
			if !strings.ContainsAny(m.name, `"\`) {
				m.quoted = `"` + m.name + `":`
			}
			i = t.add(m)
		}
		m := t.members[i]
		if m.lastObject == object {
			c.fail(fmt.Errorf("an object has the key %q twice; remove or rename one", m.name))
		}
		m.lastObject = object
		m.observe(c, base)
	}
	return within
}

// merge adds what another chunk showed, and reports whether t still has at most the given number of members.
func (t *jsonType) merge(other *jsonType, most int) bool {
	t.first = min(t.first, other.first)
	t.seen = t.seen || other.seen
	t.ruledOut |= other.ruledOut
	t.numbers.Merge(other.numbers)
	t.spelling.Merge(other.spelling)
	t.moments.Merge(other.moments)
	if t.element == nil {
		t.element = other.element
	} else if other.element != nil {
		t.element.mergeNested(other.element)
	}
	for _, m := range other.members {
		if i, ok := t.index[m.name]; ok {
			t.members[i].mergeNested(m)
		} else {
			t.add(m)
		}
	}
	return len(t.members) <= most
}

func (t *jsonType) mergeNested(other *jsonType) {
	if !t.merge(other, maxNestedFields) || t.ruledOut&source.AsStruct != 0 {
		t.ruledOut |= source.AsStruct
		t.members, t.index = nil, nil
	}
}

// sortMembers puts the members in the order in which the file first has them.
func (t *jsonType) sortMembers() {
	slices.SortFunc(t.members, func(a, b *jsonType) int { return cmp.Compare(a.first, b.first) })
	for i, m := range t.members {
		t.index[m.name] = i
	}
}

// resolveTypes chooses how to read t. It returns its type, and the paths of the values that are read as JSON text.
func (t *jsonType) resolveTypes(path string) (_ arrow.DataType, asText []string) {
	if !t.seen {
		t.reading = source.AsString
		return arrow.BinaryTypes.String, nil
	}
	t.reading = (^t.ruledOut).First()
	var nested arrow.NestedType
	switch t.reading {
	case source.AsList:
		var element arrow.DataType
		element, asText = t.element.resolveTypes(path + "[]")
		nested = arrow.ListOf(element)
	case source.AsStruct:
		t.sortMembers()
		fields := make([]arrow.Field, len(t.members))
		for i, m := range t.members {
			member, inner := m.resolveTypes(path + "." + m.name)
			fields[i], asText = arrow.Field{Name: m.name, Type: member, Nullable: true}, append(asText, inner...)
		}
		if _, nameless := t.index[""]; len(fields) > 0 && !nameless {
			nested = arrow.StructOf(fields...)
		}
	case source.AsBool, source.AsInt, source.AsDecimal, source.AsFloat, source.AsString:
		return t.reading.ScalarType(), nil
	}
	if nested != nil && source.CountFields(nested.Fields()) <= maxNestedFields {
		return nested, asText
	}
	t.reading = 0
	return arrow.BinaryTypes.String, []string{path}
}

// noteGuesses records what is known about each leaf of the field that was chosen for t.
func (t *jsonType) noteGuesses(guesses map[string]*source.Guess, parent []string, field arrow.Field) {
	path, members := append(slices.Clip(parent), field.Name), columns.Children(field.Type)
	switch t.reading {
	case source.AsList:
		t.element.noteGuesses(guesses, path, members[0])
	case source.AsStruct:
		for i, m := range t.members {
			m.noteGuesses(guesses, path, members[i])
		}
	default:
		guesses[source.GuessKey(path)] = &source.Guess{First: field.Type, Fits: ^t.ruledOut, Numbers: t.numbers, Spelling: t.spelling, Moments: t.moments, Unseen: !t.seen}
	}
}
