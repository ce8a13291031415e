package leaf

import (
	"encoding/binary"
	"sync"
)

// slack is room after the last of some bytes, which lets [Move] take its short cut to the end.
const slack = 48

var stretches = sync.Pool{New: func() any { return new([stretchBytes + slack]byte) }}

// Unpack fills the columns that records were packed from with the rows of some of them.
func Unpack(records [][]byte, columns []Column) {
	for i := range columns {
		if cap(columns[i].Tags) < len(records) { // with room for a later, larger group
			columns[i].Tags = make([]uint16, 0, 2*len(records))
		}
		columns[i].Reset()
	}
	stretch := stretches.Get().(*[stretchBytes + slack]byte)
	defer stretches.Put(stretch)
	var cursors [stretchRows]uint32
	for len(records) > 0 {
		rows, size := 0, 0
		for ; rows < min(stretchRows, len(records)) && size+len(records[rows]) <= stretchBytes; rows++ {
			cursors[rows], size = uint32(size), size+len(records[rows])
		}
		in := stretch[:]
		if rows == 0 { // a large one is read where it lies
			in, cursors[0], rows = records[0], 0, 1
		} else {
			Join(in, records[:rows])
		}
		for i := range columns {
			columns[i].unpack(in, cursors[:rows])
		}
		records = records[rows:]
	}
}

// Join copies records one after another.
func Join(to []byte, records [][]byte) {
	for _, record := range records {
		to = to[copy(to, record):]
	}
}

// unpack appends the entries at the cursors, and advances those.
func (c *Column) unpack(in []byte, at []uint32) {
	if c.Repeated {
		c.unpackAny(in, at)
		return
	}
	var tags []uint16
	c.Tags, tags = Extend(c.Tags, len(at))
	done := unpackTags(tags, c.Literal, in, at)
	switch width := c.Literals.Width; {
	case done == len(at):
	case width == 4 || width == 8:
		var words []byte
		c.Literals.Data, words = Extend(c.Literals.Data, (len(at)-done)*width)
		unused := unpackWords(tags[done:], c.Literal, words, uint32(width), in, at[done:])
		c.Literals.Data = c.Literals.Data[:len(c.Literals.Data)-unused]
	default:
		c.Tags = c.Tags[:len(c.Tags)-len(at)+done]
		c.unpackAny(in, at[done:])
	}
}

// unpackTags goes as far as the first literal.
func unpackTags(tags []uint16, literal uint16, in []byte, at []uint32) (done int) {
	tags = tags[:len(at)]
	for row := range at {
		from := int(at[row])
		tag := binary.LittleEndian.Uint16(in[from : from+tagBytes])
		if tag == literal {
			return row
		}
		tags[row], at[row] = tag, uint32(from+tagBytes)
	}
	return len(at)
}

func unpackWords(tags []uint16, literal uint16, words []byte, width uint32, in []byte, at []uint32) (unused int) {
	tags, used := tags[:len(at)], uint32(0)
	for row, from := range at {
		tag := binary.LittleEndian.Uint16(in[from:])
		if from += tagBytes; tag == literal {
			if width == 8 {
				*(*[8]byte)(words[used:]) = [8]byte(in[from:])
			} else {
				*(*[4]byte)(words[used:]) = [4]byte(in[from:])
			}
			from, used = from+width, used+width
		}
		tags[row], at[row] = tag, from
	}
	return len(words) - int(used)
}

func (c *Column) unpackAny(in []byte, at []uint32) {
	data, end, width, repetition := c.Literals.Data[:cap(c.Literals.Data)], len(c.Literals.Data), c.Literals.Width, uint8(0)
	for row := 0; row < len(at); {
		from := int(at[row])
		tag := binary.LittleEndian.Uint16(in[from:])
		if c.Tags, from = append(c.Tags, tag), from+tagBytes; c.Repeated {
			c.Repetition, repetition, from = append(c.Repetition, repetition), in[from], from+1
		}
		if tag == c.Literal {
			size := width
			if width == 0 {
				size, from = int(binary.LittleEndian.Uint32(in[from:])), from+lengthBytes
				c.Literals.Offsets = append(c.Literals.Offsets, int32(end+size))
			}
			if end+size > len(data) {
				data, _ = Extend(data[:end], size+slack)
				data = data[:cap(data)]
			}
			Move(data[end:], in[from:], size)
			end, from = end+size, from+size
		}
		at[row] = uint32(from)
		row += oneIf(repetition == 0)
	}
	c.Literals.Data = data[:end]
}
