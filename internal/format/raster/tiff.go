package raster

import (
	"encoding/binary"
	"io"
	"math"
	"slices"

	"github.com/firn/firn/internal/format/source"
)

const (
	maxTIFFTags = 1 << 16
	// maxTIFFValues limits what is read of one tag. GeoKeys cannot point further.
	maxTIFFValues = 1 << 17
)

// tiffTags holds the values of the tags that place an image. Text is one byte to a value.
type tiffTags map[int][]float64

var placingTags = []int{
	tagImageWidth, tagImageLength, tagPixelScale, tagTiepoints, tagTransformation, tagGeoKeys, tagGeoDoubles, tagGeoText,
}

const tiffDouble = 12

// tiffTypeSizes has the bytes in a value of type BYTE, ASCII, SHORT, LONG, DOUBLE and LONG8.
var tiffTypeSizes = [...]uint64{1: 1, 2: 1, 3: 2, 4: 4, tiffDouble: 8, 16: 8}

type tiffFile struct {
	data  *io.SectionReader
	order binary.ByteOrder
	// word is the size of a count or an offset: 4, or 8 in a BigTIFF.
	word uint64
}

// readTIFFTags reads the first image's directory. A file that is not a TIFF has no tags.
func readTIFFTags(data *io.SectionReader) (tiffTags, error) {
	var magic [4]byte
	if _, err := data.ReadAt(magic[:], 0); err != nil && err != io.EOF {
		return nil, err
	}
	f := tiffFile{data, binary.LittleEndian, 4}
	if magic[0] == 'M' {
		f.order = binary.BigEndian
	}
	countSize := uint64(2)
	switch string(magic[:]) {
	case "II*\x00", "MM\x00*":
	case "II+\x00", "MM\x00+":
		f.word, countSize = 8, 8
	default:
		return tiffTags{}, nil
	}
	offset, err := f.read(f.word, f.word)
	if err != nil {
		return nil, err
	}
	count, err := f.read(f.unsigned(offset), countSize)
	if err != nil {
		return nil, err
	}
	entrySize := 4 + 2*f.word
	directory, err := f.read(f.unsigned(offset)+countSize, min(f.unsigned(count), maxTIFFTags)*entrySize)
	if err != nil {
		return nil, err
	}
	tags := tiffTags{}
	for entry := range slices.Chunk(directory, int(entrySize)) {
		tag := int(f.order.Uint16(entry))
		if _, seen := tags[tag]; !seen && slices.Contains(placingTags, tag) {
			if tags[tag], err = f.values(entry); err != nil {
				return nil, err
			}
		}
	}
	return tags, nil
}

func (f tiffFile) read(offset, size uint64) ([]byte, error) {
	if length := uint64(f.data.Size()); offset > length || size > length-offset {
		return nil, source.Damaged("its TIFF header points past the end")
	}
	b := make([]byte, size)
	_, err := io.ReadFull(io.NewSectionReader(f.data, int64(offset), int64(size)), b)
	return b, err
}

func (f tiffFile) unsigned(b []byte) uint64 {
	switch len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(f.order.Uint16(b))
	case 4:
		return uint64(f.order.Uint32(b))
	}
	return f.order.Uint64(b)
}

// values reads a directory entry, whose last word holds the values if they fit, and else their offset.
func (f tiffFile) values(entry []byte) (values []float64, err error) {
	kind, count, raw := int(f.order.Uint16(entry[2:])), f.unsigned(entry[4:4+f.word]), entry[4+f.word:]
	if kind >= len(tiffTypeSizes) || tiffTypeSizes[kind] == 0 {
		return nil, nil
	}
	size := tiffTypeSizes[kind]
	length := min(count, maxTIFFValues) * size
	if length > f.word {
		if raw, err = f.read(f.unsigned(raw), length); err != nil {
			return nil, err
		}
	}
	for value := range slices.Chunk(raw[:length], int(size)) {
		if bits := f.unsigned(value); kind == tiffDouble {
			values = append(values, math.Float64frombits(bits))
		} else {
			values = append(values, float64(bits))
		}
	}
	return values, nil
}
