package pqread

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/firn/firn/internal/format/parquet/leaf"
)

const (
	// maxDeltaBlock limits the values in a block of deltas. Writers use 128 to 2,048.
	maxDeltaBlock = 1 << 16
	// prefixedBytes bounds what one call decodes from a page of byte arrays, each of which may be as large as the page.
	prefixedBytes = 16 << 20
)

// newDeltas has arrow-go decode a page's values, as if they were all of a required column.
func newDeltas(column *schema.Column, encoding parquet.Encoding, data []byte, most int) (decoder, error) {
	if err := checkDeltas(encoding, data); err != nil {
		return nil, err
	}
	required := parquet.Repetitions.Required
	page := file.NewDataPageV1(memory.NewBufferBytes(data), int32(most), encoding, parquet.Encodings.RLE, parquet.Encodings.RLE, int32(len(data)))
	switch physical, ofNumbers := column.PhysicalType(), encoding == parquet.Encodings.DeltaBinaryPacked; {
	case ofNumbers && physical == parquet.Types.Int32:
		return deltaNumbers[int32]{newArrowReader[int32](schema.NewInt32Node("", required, -1), page)}, nil
	case ofNumbers && physical == parquet.Types.Int64:
		return deltaNumbers[int64]{newArrowReader[int64](schema.NewInt64Node("", required, -1), page)}, nil
	case !ofNumbers && (physical == parquet.Types.ByteArray || physical == parquet.Types.FixedLenByteArray):
		// Java writes decimals and UUIDs so, and arrow-go decodes the encoding only for strings.
		reader := newArrowReader[parquet.ByteArray](schema.NewByteArrayNode("", required, -1), page)
		return &deltaArrays{arrowReader: reader, atOnce: max(prefixedBytes/(len(data)+leaf.Width(column)+1), 1)}, nil
	}
	return nil, unknownEncoding(encoding)
}

// checkDeltas verifies the counts in a delta-encoded page, by which arrow-go allocates.
func checkDeltas(encoding parquet.Encoding, data []byte) error {
	runs := 1
	switch encoding {
	case parquet.Encodings.DeltaBinaryPacked, parquet.Encodings.DeltaLengthByteArray:
	case parquet.Encodings.DeltaByteArray:
		runs = 2 // the lengths of prefixes, then of suffixes
	default:
		return unknownEncoding(encoding)
	}
	for values := bytes.NewBuffer(data); runs > 0 && values.Len() > 0; runs-- {
		if !skipDeltas(values) {
			return errors.New("a page has an impossible count of deltas")
		}
	}
	return nil
}

// onePage is all that arrow-go's column reader needs of a page reader.
type onePage struct {
	file.PageReader
	page file.Page
	read bool
}

func (p *onePage) Page() file.Page { return p.page }
func (p *onePage) Err() error      { return nil }
func (p *onePage) Next() bool {
	first := !p.read
	p.read = true
	return first
}

type arrowReader[T any] interface {
	Err() error
	ReadBatchInPage(n int64, values []T, defs, reps []int16) (int64, int, error)
}

func newArrowReader[T any](node *schema.PrimitiveNode, page file.Page) arrowReader[T] {
	//nolint:staticcheck // The only way to give arrow-go's decoders a page.
	return file.NewColumnReader(schema.NewColumn(node, 0, 0), &onePage{page: page}, memory.DefaultAllocator, nil).(arrowReader[T])
}

func readAll[T any](r arrowReader[T], values []T) error {
	if len(values) == 0 {
		return nil
	}
	if _, read, err := r.ReadBatchInPage(int64(len(values)), values, nil, nil); err != nil || read < len(values) {
		return cmp.Or(err, r.Err(), io.ErrUnexpectedEOF)
	}
	return nil
}

type deltaNumbers[T int32 | int64] struct{ arrowReader[T] }

func (deltaNumbers[T]) few(count int) int { return count }

func (d deltaNumbers[T]) decode(to *leaf.Values, count int) error {
	var added []byte
	to.Data, added = leaf.Extend(to.Data, count*int(unsafe.Sizeof(T(0))))
	return readAll(d.arrowReader, arrow.GetData[T](added))
}

type deltaArrays struct {
	arrowReader[parquet.ByteArray]
	atOnce int
	values []parquet.ByteArray
}

func (d *deltaArrays) few(count int) int { return min(count, d.atOnce) }

func (d *deltaArrays) decode(to *leaf.Values, count int) error {
	d.values = leaf.Resized(d.values, count)
	if err := readAll(d.arrowReader, d.values); err != nil {
		return err
	}
	for _, value := range d.values {
		if to.Width > 0 && len(value) != to.Width {
			return errors.New("a value has the wrong length")
		}
		to.Append(value)
	}
	return nil
}

// deltaHeader reads what precedes a run of deltas. All are zero if it is cut short.
func deltaHeader(page *bytes.Buffer) (block, miniblocks, count uint64) {
	var numbers [4]uint64 // the last is the first value
	for i := range numbers {
		var err error
		if numbers[i], err = binary.ReadUvarint(page); err != nil {
			return 0, 0, 0
		}
	}
	return numbers[0], numbers[1], numbers[2]
}

// skipDeltas passes over one run of deltas, and reports whether the page holds all of its blocks.
func skipDeltas(page *bytes.Buffer) bool {
	block, miniblocks, count := deltaHeader(page)
	if block > maxDeltaBlock || miniblocks == 0 || miniblocks > block || count > maxPageBytes/8 {
		return false
	}
	each := int(block / miniblocks)
	for left := int(count) - 1; left > 0; {
		if _, err := binary.ReadUvarint(page); err != nil { // the block's least delta
			return false
		}
		for _, width := range page.Next(int(miniblocks)) {
			if left > 0 {
				page.Next(each * int(width) / 8)
				left -= each
			}
		}
	}
	return true
}
