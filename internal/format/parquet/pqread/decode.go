package pqread

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/firn/firn/internal/format/parquet/leaf"
)

// decoder reads the values of one page.
type decoder interface {
	// few returns how many of the next values to decode at once: at least one, and about stepBytes at most.
	few(count int) int
	// decode appends so many values.
	decode(to *leaf.Values, count int) error
}

// stepBytes bounds what is decoded at once, so that large values cannot make a batch huge.
const stepBytes = 4 << 20

func fewOf(count, bytesEach int) int { return min(count, max(stepBytes/max(bytesEach, 1), 1)) }

// newDecoder takes a page's values, in any encoding but a dictionary's. They are at most so many.
func newDecoder(column *schema.Column, encoding parquet.Encoding, data []byte, most int) (decoder, error) {
	width := leaf.Width(column)
	switch isBoolean := column.PhysicalType() == parquet.Types.Boolean; {
	case encoding == parquet.Encodings.Plain && isBoolean:
		return &booleans{bitPacked(data, 1)}, nil
	case encoding == parquet.Encodings.RLE && isBoolean:
		return &booleans{hybrid{rest: data[min(4, len(data)):], width: 1}}, nil
	case encoding == parquet.Encodings.Plain && width == 0:
		return &plainArrays{data}, nil
	case encoding == parquet.Encodings.Plain:
		return &plainFixed{data, width}, nil
	case encoding == parquet.Encodings.ByteStreamSplit && width > 0 && len(data)%width == 0:
		return &plainFixed{joinStreams(data, width), width}, nil
	}
	return newDeltas(column, encoding, data, most)
}

type booleans struct{ hybrid }

func (*booleans) few(count int) int { return count }

func (b *booleans) decode(to *leaf.Values, count int) error {
	var added []byte
	to.Data, added = leaf.Extend(to.Data, count)
	return readHybrid(&b.hybrid, added)
}

type plainFixed struct {
	rest  []byte
	width int
}

func (p *plainFixed) few(count int) int { return fewOf(count, p.width) }

func (p *plainFixed) decode(to *leaf.Values, count int) error {
	size := count * p.width
	if size > len(p.rest) {
		return io.ErrUnexpectedEOF
	}
	to.Data, p.rest = append(to.Data, p.rest[:size]...), p.rest[size:]
	return nil
}

// joinStreams undoes the encoding that stores the first bytes of all values, then the second, and so on.
func joinStreams(streams []byte, width int) []byte {
	values, count := make([]byte, len(streams)), len(streams)/width
	for stream := range width {
		for i, b := range streams[stream*count:][:count] {
			values[i*width+stream] = b
		}
	}
	return values
}

// plainArrays reads byte arrays that each follow their length.
type plainArrays struct{ rest []byte }

func (p *plainArrays) few(count int) int {
	if len(p.rest) <= stepBytes {
		return count
	}
	found := 0
	for at := 0; found < count && at < stepBytes && at+4 <= len(p.rest); found++ {
		at += 4 + int(binary.LittleEndian.Uint32(p.rest[at:]))
	}
	return found
}

func (p *plainArrays) decode(to *leaf.Values, count int) error {
	if 4*count > len(p.rest) {
		return io.ErrUnexpectedEOF
	}
	var ends []int32
	to.Offsets, ends = leaf.Extend(to.Offsets, count)
	rest, data, end := p.rest, to.Data[:cap(to.Data)], len(to.Data)
	for i := range ends {
		if len(rest) < 4 {
			return io.ErrUnexpectedEOF
		}
		size := int(binary.LittleEndian.Uint32(rest))
		if rest = rest[4:]; size > len(rest) || end+size > math.MaxInt32 {
			return io.ErrUnexpectedEOF
		}
		if end+size > len(data) {
			data, _ = leaf.Extend(data[:end], size)
			data = data[:cap(data)]
		}
		leaf.Move(data[end:], rest, size)
		rest, end = rest[size:], end+size
		ends[i] = int32(end)
	}
	p.rest, to.Data = rest, data[:end]
	return nil
}

// checkExhausted finds zeroed byte arrays, which read as many empty ones and leave the rest of the page unread.
func checkExhausted(d decoder) error {
	const padding = 8 // as fastparquet adds
	if plain, ok := d.(*plainArrays); ok && len(plain.rest) > padding {
		return errors.New("a page is longer than its values")
	}
	return nil
}

// dictionary is a chunk's dictionary page, decoded.
type dictionary struct {
	leaf.Values
	longest int
}

func (d *dictionary) read(column *schema.Column, h *pageHeader, page []byte) error {
	if encoding := h.encoding(); encoding != parquet.Encodings.Plain && encoding != parquet.Encodings.PlainDict {
		return unknownEncoding(encoding)
	}
	d.ResetTo(leaf.Width(column))
	d.longest = d.Width
	plain, err := newDecoder(column, parquet.Encodings.Plain, page, int(h.values()))
	if err == nil {
		err = cmp.Or(plain.decode(&d.Values, int(h.values())), checkExhausted(plain))
	}
	for i := 1; err == nil && i < len(d.Offsets); i++ {
		d.longest = max(d.longest, int(d.Offsets[i]-d.Offsets[i-1]))
	}
	return err
}

func unknownEncoding(encoding parquet.Encoding) error {
	return UnsupportedError(fmt.Sprintf("it has a page in the encoding %s, which cannot be read there; save it again with a current Parquet writer", encoding))
}

var errCode = errors.New("a code is beyond its dictionary")

// coded reads a page of codes.
type coded struct {
	hybrid
	*dictionary
	codes []uint32
}

func (c *coded) start(page []byte) error {
	if c.hybrid = (hybrid{}); len(page) > 0 {
		c.width, c.rest = int(page[0]), page[1:]
	}
	if c.width > 32 {
		return errCode
	}
	return nil
}

func (c *coded) few(count int) int { return fewOf(count, c.longest) }

func (c *coded) decode(to *leaf.Values, count int) error {
	c.codes = leaf.Resized(c.codes, count)
	if err := readCodes(c, c.codes); err != nil {
		return err
	}
	leaf.Take(to, &c.Values, c.codes)
	return nil
}

func readCodes[T uint16 | uint32](c *coded, codes []T) error {
	if err := readHybrid(&c.hybrid, codes); err != nil {
		return err
	}
	if distinct := c.Len(); slices.ContainsFunc(codes, func(code T) bool { return int(code) >= distinct }) {
		return errCode
	}
	return nil
}
