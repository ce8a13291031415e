package leaf

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
)

// Records holds rows as one record each. A record has the row's entries, column by column. An entry
// is its tag; in a repeated column, the repetition level of the next entry, which is zero at the end
// of the row; and then, if it is a literal, its value, after its length if that varies.
type Records struct {
	Data    []byte
	Offsets []uint32 // where each record starts, and the last one ends
}

// At returns one record.
func (r *Records) At(row uint32) []byte { return r.Data[r.Offsets[row]:r.Offsets[row+1]] }

const (
	tagBytes, lengthBytes = 2, 4
	// Records are packed and unpacked a few at a time, so that they stay in the cache while each column visits them.
	stretchRows, stretchBytes = 256, 128 << 10
)

var errTooLarge = errors.New("a row is larger than 2 GB; split or simplify it")

// Pack makes records of so many rows, in memory that it gets from allocate.
func Pack(columns []Column, rows int, allocate func(size int) []byte) (Records, error) {
	offsets, common, total := arrow.GetData[uint32](allocate(4*(rows+1))), 0, 0
	clear(offsets)
	for i := range columns {
		c := &columns[i]
		common += c.measure(offsets[1:])
		total += len(c.Tags)*c.entryBytes() + c.Literals.Size() + len(c.Literals.Offsets)*lengthBytes
	}
	if total > math.MaxInt32 {
		return Records{}, errTooLarge
	}
	for row := range rows {
		offsets[row+1] += offsets[row] + uint32(common)
	}
	records, packers := Records{allocate(int(offsets[rows])), offsets}, make([]packer, len(columns))
	var cursors [stretchRows]uint32
	for first, last := 0, 0; first < rows; first = last {
		for last++; last < min(first+stretchRows, rows) && offsets[last]-offsets[first] < stretchBytes; {
			last++
		}
		at := cursors[:copy(cursors[:], offsets[first:last])]
		for i := range columns {
			packers[i].pack(&columns[i], records.Data, at, offsets[first+1:][:len(at)])
		}
	}
	return records, nil
}

func (c *Column) entryBytes() int {
	if c.Repeated {
		return tagBytes + 1
	}
	return tagBytes
}

// measure returns the bytes that the column takes in every record, and adds to sizes what it takes beyond that.
func (c *Column) measure(sizes []uint32) (common int) {
	literals, offsets := c.Literals.Len(), c.Literals.Offsets
	switch {
	case c.Repeated:
	case literals == 0:
		return tagBytes
	case literals == len(sizes) && c.Literals.Width > 0:
		return tagBytes + c.Literals.Width
	case literals == len(sizes):
		for row := range sizes {
			sizes[row] += uint32(offsets[row+1] - offsets[row])
		}
		return tagBytes + lengthBytes
	}
	// Whether an entry starts a row or is a literal cannot be predicted, so both are counted, not tested.
	row, next, entryBytes := -1, 0, uint32(c.entryBytes())
	for i, tag := range c.Tags {
		row += oneIf(!c.Repeated || c.Repetition[i] == 0)
		size, isLiteral := uint32(c.Literals.Width), oneIf(tag == c.Literal)
		if next+1 < len(offsets) {
			size = lengthBytes + uint32(offsets[next+1]-offsets[next])
		}
		sizes[row] += entryBytes + size*uint32(isLiteral)
		next += isLiteral
	}
	return 0
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// packer is how far a column has been packed.
type packer struct{ entry, literal int }

// pack writes the column's next rows at their cursors, and advances those. Ends has the end of each record.
func (p *packer) pack(c *Column, out []byte, at, ends []uint32) {
	switch {
	case !c.Repeated && c.Literals.Len() == 0:
		packTags(c.Tags[p.entry:], out, at)
		p.entry += len(at)
	case !c.Repeated && (c.Literals.Width == 4 || c.Literals.Width == 8):
		p.literal += packWords(c.Tags[p.entry:], c.Literal, c.Literals.Data[p.literal*c.Literals.Width:], uint32(c.Literals.Width), out, at)
		p.entry += len(at)
	default:
		p.packAny(c, out, at, ends)
	}
}

func packTags(tags []uint16, out []byte, at []uint32) {
	for row, tag := range tags[:len(at)] {
		to := int(at[row])
		binary.LittleEndian.PutUint16(out[to:to+tagBytes], tag)
		at[row] = uint32(to + tagBytes)
	}
}

func packWords(tags []uint16, literal uint16, words []byte, width uint32, out []byte, at []uint32) (literals int) {
	for row, tag := range tags[:len(at)] {
		to := at[row]
		binary.LittleEndian.PutUint16(out[to:], tag)
		if to += tagBytes; tag == literal {
			if width == 8 {
				*(*[8]byte)(out[to:]) = [8]byte(words[8*literals:])
			} else {
				*(*[4]byte)(out[to:]) = [4]byte(words[4*literals:])
			}
			to, literals = to+width, literals+1
		}
		at[row] = to
	}
	return literals
}

func (p *packer) packAny(c *Column, out []byte, at, ends []uint32) {
	entry, literal, width, offsets := p.entry, p.literal, c.Literals.Width, c.Literals.Offsets
	for row := 0; row < len(at); {
		record, tag, next := out[at[row]:ends[row]], c.Tags[entry], uint8(0)
		binary.LittleEndian.PutUint16(record, tag)
		used := tagBytes
		if entry++; c.Repeated {
			if entry < len(c.Repetition) {
				next = c.Repetition[entry]
			}
			record[used] = next
			used++
		}
		if tag == c.Literal {
			start, size := literal*width, width
			if width == 0 {
				start, size = int(offsets[literal]), int(offsets[literal+1]-offsets[literal])
				binary.LittleEndian.PutUint32(record[used:], uint32(size))
				used += lengthBytes
			}
			Move(record[used:], c.Literals.Data[start:], size)
			used, literal = used+size, literal+1
		}
		at[row] += uint32(used)
		row += oneIf(next == 0)
	}
	p.entry, p.literal = entry, literal
}
