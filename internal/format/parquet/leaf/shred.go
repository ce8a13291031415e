package leaf

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// Shredder takes batches of one schema apart. Its memory is reused from one batch to the next.
type Shredder struct {
	fields       []arrow.Field
	stored       *schema.Schema
	dictionaries *Dictionaries

	columns []Column
	// copies holds a column's values where they cannot be used as Arrow has them.
	copies  []copies
	next    int      // the column that the walk comes to
	spare   []levels // by depth
	present []int32
}

type copies struct {
	converted, taken Values
	offsets          []int32
}

// NewShredder takes a schema in Arrow's and Parquet's terms. Batches may have dictionary arrays, with
// 16-bit indexes, in place of primitive ones.
func NewShredder(fields *arrow.Schema, stored *schema.Schema, dictionaries *Dictionaries) *Shredder {
	s := &Shredder{fields: fields.Fields(), stored: stored, dictionaries: dictionaries, columns: NewColumns(stored)}
	s.copies = slices.Grow(s.copies, len(s.columns))[:len(s.columns)]
	return s
}

// Shred returns the columns of a batch. They share its memory, and last until the next call.
func (s *Shredder) Shred(batch arrow.RecordBatch) ([]Column, error) {
	return s.shredBatch(batch, levels{count: int(batch.NumRows())})
}

// ShredRows is [Shredder.Shred] for some of the rows, which are listed in order.
func (s *Shredder) ShredRows(batch arrow.RecordBatch, rows []int32) ([]Column, error) {
	return s.shredBatch(batch, levels{count: len(rows), at: rows})
}

func (s *Shredder) shredBatch(batch arrow.RecordBatch, rows levels) ([]Column, error) {
	s.next = 0
	for i, field := range s.fields {
		if err := s.shred(field, batch.Column(i), rows); err != nil {
			return nil, fmt.Errorf("write column %q: %w", field.Name, err)
		}
	}
	return s.columns, nil
}

// levels says, for each of a column's entries, which slot of an array it stands for.
type levels struct {
	count int
	// at holds the index of a slot, or for an entry with none the complement of its definition
	// level. Nil means that entry i is slot i.
	at []int32
	// repetition is nil while every entry starts a row.
	repetition    []uint8
	maxDefinition int32
	maxRepetition uint8
	depth         int // how many of the shredder's spare levels are in use
}

func (l *levels) index(entry int) int32 {
	if l.at == nil {
		return int32(entry)
	}
	return l.at[entry]
}

// deeper returns memory for the levels below some, with room for so many entries.
func (s *Shredder) deeper(l *levels, room int) ([]int32, []uint8) {
	if l.depth == len(s.spare) {
		s.spare = append(s.spare, levels{})
	}
	spare := &s.spare[l.depth]
	spare.at, spare.repetition = Resized(spare.at, room), Resized(spare.repetition, room)
	l.depth++
	return spare.at, spare.repetition
}

func (s *Shredder) shred(field arrow.Field, values arrow.Array, l levels) error {
	if extension, ok := values.(array.ExtensionArray); ok {
		values = extension.Storage()
	}
	if values.NullN() > 0 {
		if found := s.markNulls(&l, values); found && !field.Nullable {
			return errors.New("it is required, but has nulls")
		}
	}
	if field.Nullable {
		l.maxDefinition++
	}
	switch values := values.(type) {
	case *array.Struct:
		for i, member := range field.Type.(*arrow.StructType).Fields() {
			if err := s.shred(member, values.Field(i), l); err != nil {
				return err
			}
		}
		return nil
	case *array.Map:
		entries := s.elements(l, values.List)
		if err := s.shred(arrow.Field{Type: field.Type.(*arrow.MapType).KeyType()}, values.Keys(), entries); err != nil {
			return err
		}
		return s.shred(field.Type.(*arrow.MapType).ItemField(), values.Items(), entries)
	case *array.List:
		return s.shred(field.Type.(*arrow.ListType).ElemField(), values.ListValues(), s.elements(l, values))
	}
	s.next++
	return s.primitive(s.next-1, values.Data(), l)
}

// markNulls ends the entries whose slots are null, and reports whether there were any. Like the
// other loops over levels, it takes no branch on them, which could not be predicted.
func (s *Shredder) markNulls(l *levels, values arrow.Array) bool {
	at, _ := s.deeper(l, l.count)
	valid, offset, ended, found := values.NullBitmapBytes(), values.Data().Offset(), ^l.maxDefinition, int32(0)
	if len(valid) == 0 { // of the null type
		valid = make([]byte, (offset+values.Len())/8+1)
	}
	for i := range at {
		index := l.index(i)
		bit := offset + int(index&^(index>>31))
		isNull := (int32(valid[bit>>3]>>(bit&7)&1) - 1) &^ (index >> 31) // all ones or none
		at[i], found = index&^isNull|ended&isNull, found|isNull
	}
	l.at = at
	return found != 0
}

// elements gives the levels of a list's elements.
func (s *Shredder) elements(l levels, list *array.List) levels {
	next := levels{maxDefinition: l.maxDefinition + 1, maxRepetition: l.maxRepetition + 1, depth: l.depth}
	if list.Len() == 0 {
		next.count, next.at, next.repetition = l.count, l.at, l.repetition
		return next
	}
	// The first few elements are written whether they exist or not, which takes no branch.
	const few = 4
	offsets := list.Offsets()[list.Data().Offset():][:list.Len()+1]
	at, repetition := s.deeper(&next, l.count+int(offsets[list.Len()]-offsets[0])+few)
	Fill(repetition, next.maxRepetition)
	n := 0
	for i := range l.count {
		first, length := l.index(i), int32(0)
		if first >= 0 {
			if first, length = offsets[first], offsets[first+1]-offsets[first]; length == 0 {
				first = ^l.maxDefinition
			}
		}
		if repetition[n] = 0; l.repetition != nil {
			repetition[n] = l.repetition[i]
		}
		*(*[few]int32)(at[n:]) = [few]int32{first, first + 1, first + 2, first + 3}
		for element := int32(few); element < length; element++ {
			at[n+int(element)] = first + element
		}
		n += int(max(length, 1))
	}
	next.count, next.at, next.repetition = n, at[:n], repetition[:n]
	return next
}

// primitive fills a column from an array at the end of the walk.
func (s *Shredder) primitive(index int, data arrow.ArrayData, l levels) error {
	c, copies := &s.columns[index], &s.copies[index]
	c.Tags, c.Repetition = Resized(c.Tags, l.count), append(c.Repetition[:0], l.repetition...)
	c.Literals = Values{Width: c.Literals.Width}
	present := s.tagLevels(c, l)
	if present == 0 {
		return nil
	}
	coded, isCoded := data, data.DataType().ID() == arrow.DICTIONARY
	if isCoded {
		data = data.Dictionary()
	}
	values, err := valuesOf(data, s.stored.Column(index), &copies.converted)
	if err != nil {
		return err
	}
	switch {
	case isCoded:
		t := s.dictionaries.translate(index, c.Literal, data.(*array.Data), &values)
		s.present = tagCodes(c, l, arrow.GetValues[uint16](coded, 1), t, s.present[:0])
	case l.at == nil:
		c.Literals = values.Slice(0, present)
		return nil
	case int(s.present[present-1]-s.present[0]) == present-1:
		c.Literals = values.Slice(int(s.present[0]), int(s.present[0])+present)
		return nil
	case values.Width == 0 && dropEmpty(&copies.offsets, values.Offsets, s.present):
		c.Literals = Values{Data: values.Data, Offsets: copies.offsets}
		return nil
	}
	copies.taken.ResetTo(values.Width)
	Take(&copies.taken, &values, s.present)
	c.Literals = copies.taken
	return nil
}

// dropEmpty lists the offsets of some byte arrays, and reports whether those between them are empty, as nulls mostly are.
// Their bytes then need no copying.
func dropEmpty(to *[]int32, offsets, present []int32) bool {
	*to = Resized(*to, len(present)+1)
	ends, end, gaps := (*to)[1:], offsets[present[0]], int32(0)
	(*to)[0] = end
	for i, at := range present {
		gaps, end = gaps|(offsets[at]^end), offsets[at+1]
		ends[i] = end
	}
	return gaps == 0
}

// tagLevels tags every value as a literal, and returns how many there are. If some entries have none,
// it lists the slots of the others in s.present.
func (s *Shredder) tagLevels(c *Column, l levels) int {
	if l.at == nil {
		Fill(c.Tags, c.Literal)
		return l.count
	}
	present, n, tags := Resized(s.present, l.count), 0, c.Tags[:len(l.at)]
	for i, at := range l.at {
		tags[i], present[n] = uint16(min(uint32(^at), uint32(c.Literal))), at
		n += int(uint32(^at) >> 31)
	}
	s.present = present[:n]
	return n
}

// tagCodes tags the values by their codes. It appends to literals the codes of those that stay literals.
func tagCodes(c *Column, l levels, codes []uint16, t translation, literals []int32) []int32 {
	if tags := c.Tags; l.at == nil {
		for i, code := range codes[:len(tags)] {
			tags[i] = t.tags[code]
		}
	} else {
		for i, at := range l.at[:len(tags)] {
			ended := at >> 31
			tags[i] = t.tags[codes[at&^ended]]&^uint16(ended) | tags[i]&uint16(ended)
		}
	}
	if t.partial {
		for i, tag := range c.Tags {
			if tag == c.Literal {
				literals = append(literals, int32(codes[l.index(i)]))
			}
		}
	}
	return literals
}
