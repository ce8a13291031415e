package pq

import (
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"

	"github.com/firn/firn/internal/format/parquet/leaf"
)

// code chooses between dictionary and plain encoding for the values of some tags. It returns a dictionary and a code
// for each tag, or else the values themselves and no codes.
func (e *encoder) code(c *leaf.Column, tags []uint16) (values *leaf.Values, codes []uint16) {
	switch c.Literals.Len() {
	case len(tags):
		return e.hash(&c.Literals)
	case 0:
		return e.renumber(c, tags)
	}
	literal := 0
	e.values.ResetTo(c.Literals.Width)
	for _, tag := range tags {
		if tag == c.Literal {
			e.values.Append(c.Literals.At(literal))
			literal++
		} else {
			e.values.Append(c.Dictionary.At(int(tag - c.Literal - 1)))
		}
	}
	return e.hash(&e.values)
}

// hash makes a dictionary of values, if at most half of them are distinct.
func (e *encoder) hash(values *leaf.Values) (*leaf.Values, []uint16) {
	const sample, fewestNumbers = 512, 64
	count := values.Len()
	if values.Width == 1 || values.Width > 0 && count < fewestNumbers { // booleans have no dictionaries
		return values, nil
	}
	if step := count / sample; step > 1 {
		e.indexes = leaf.Resized(e.indexes, sample)
		for i := range e.indexes {
			e.indexes[i] = int32(i * step)
		}
		e.sample.ResetTo(values.Width)
		leaf.Take(&e.sample, values, e.indexes)
		e.dictionary.Reset(values.Width)
		e.codes = leaf.Resized(e.codes, sample)
		e.dictionary.Intern(&e.sample, e.codes, sample)
		// With half of n values distinct, a sample of s has about s*s/2n repeats.
		if repeats := sample - e.dictionary.Len(); repeats*2*count < sample*sample {
			return values, nil
		}
	}
	e.dictionary.Reset(values.Width)
	if e.codes = leaf.Resized(e.codes, count); e.dictionary.Intern(values, e.codes, count/2) < count {
		return values, nil
	}
	return &e.dictionary.Values, e.codes
}

// renumber cuts the column's dictionary down to the values that are used, in the order of their
// first use. So the pages depend on nothing but these rows, and hold no value of any other.
func (e *encoder) renumber(c *leaf.Column, tags []uint16) (*leaf.Values, []uint16) {
	if e.codeOf == nil {
		e.codeOf, e.used = new([1 << 16]uint16), new([1 << 16]uint16)
	}
	e.codes = leaf.Resized(e.codes, len(tags))
	codes, codeOf, used, distinct := e.codes[:len(tags)], e.codeOf, e.used, uint16(0)
	for i, tag := range tags { // written to compile without a branch, which could not be predicted
		code, next := codeOf[tag], distinct+1
		used[distinct] = tag
		if code == 0 {
			code = next
		}
		codeOf[tag], codes[i], distinct = code, code-1, distinct+uint16((uint32(code^next)-1)>>31)
	}
	for i, tag := range used[:distinct] {
		codeOf[tag], used[i] = 0, tag-c.Literal-1
	}
	e.values.ResetTo(c.Dictionary.Width)
	leaf.Take(&e.values, &c.Dictionary, used[:distinct])
	if int(distinct) == len(tags) {
		return &e.values, nil
	}
	return &e.values, codes
}

// sortNumbers puts a dictionary of longs or doubles in about their order, in which it compresses two fifths smaller. It changes the codes to match.
func (e *encoder) sortNumbers(values *leaf.Values, codes []uint16, physical parquet.Type) *leaf.Values {
	// A key is the 48 bits that order a number best, and then its code.
	e.keys = append(e.keys[:0], arrow.GetData[uint64](values.Data)...)
	for code, key := range e.keys {
		if physical == parquet.Types.Double {
			key >>= 16
		}
		e.keys[code] = key<<16 | uint64(code)
	}
	slices.Sort(e.keys)
	e.indexes, e.places = leaf.Resized(e.indexes, len(e.keys)), leaf.Resized(e.places, len(e.keys))
	for place, key := range e.keys {
		e.indexes[place], e.places[uint16(key)] = int32(uint16(key)), uint16(place)
	}
	for i, code := range codes {
		codes[i] = e.places[code]
	}
	e.sample.ResetTo(values.Width)
	leaf.Take(&e.sample, values, e.indexes)
	return &e.sample
}

func appendCodes(page []byte, codes []uint16, distinct int) []byte {
	width := max(bits.Len(uint(distinct-1)), 1)
	return appendHybrid(append(page, byte(width)), codes, width)
}
