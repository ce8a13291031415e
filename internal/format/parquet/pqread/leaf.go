package pqread

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/firn/firn/internal/format/parquet/buffers"
	"github.com/firn/firn/internal/format/parquet/leaf"
)

// leafReader decodes one primitive column of a row group, a batch of rows at a time.
type leafReader struct {
	column         *schema.Column
	t              leafType
	maxDef, maxRep uint8
	// transient means that each batch takes the memory of the last.
	transient bool

	pages pager
	// The current page: how many entries are left in it, and where their parts come from.
	left               int
	pageDefs, pageReps hybrid
	decoder            decoder
	coded              coded
	ownDictionary      dictionary
	// kept is the chunk's dictionary if batches refer to it. Values are then codes, of two bytes each.
	kept *array.Data

	// What is decoded and not yet discarded, and how much of it the last fill took.
	defs, reps []uint8
	values     leaf.Values
	started    int // rows
	filled     struct{ rows, entries, values int }
	// Memory for the arrays of transient batches.
	spread []byte
	lists  [][]int32
}

// open starts reading a chunk at one of its pages. With keepCodes, arrays have a dictionary if that pays.
func (l *leafReader) open(data *io.SectionReader, chunk *columnChunk, page int, keepCodes bool) (err error) {
	l.maxDef, l.maxRep = uint8(l.column.MaxDefinitionLevel()), uint8(l.column.MaxRepetitionLevel())
	l.pages, l.left, l.started = pager{data: data, chunk: chunk, next: page}, 0, 0
	l.coded.dictionary, l.kept, l.values.Width = nil, nil, leaf.Width(l.column)
	if keepCodes && l.t.keepsCodes && chunk.isWellCoded() {
		chunk.decodeOnce.Do(func() { chunk.keptErr = l.keepDictionary(chunk) })
		if l.coded.dictionary, l.kept, err = &chunk.decoded, chunk.kept, chunk.keptErr; l.kept != nil {
			l.values.Width = 2
		}
	}
	l.defs, l.reps = l.defs[:0], l.reps[:0]
	l.values.Reset()
	return err
}

// longestKept limits the value that a kept code stands for. Batches and row groups are sized by
// their codes, and must still fit in memory when something has to expand them.
const longestKept = 256

// keepDictionary decodes the dictionary into the chunk, for all that read parts of it.
func (l *leafReader) keepDictionary(chunk *columnChunk) error {
	if err := l.readDictionary(&chunk.decoded); err != nil || chunk.decoded.longest > longestKept {
		return err
	}
	s := slots{count: chunk.decoded.Len()}
	buffers, err := l.t.buffers(chunk.decoded.Values, s)
	chunk.kept = s.array(l.t.stored, nil, buffers...)
	return err
}

func (l *leafReader) readDictionary(into *dictionary) error {
	h := l.pages.chunk.dictionary
	if h == nil {
		return errors.New("its dictionary is missing")
	}
	page := buffers.Take(l.pages.loadedSize(h))
	defer buffers.Return(page)
	if err := l.pages.load(h, *page); err != nil {
		return err
	}
	return into.read(l.column, h, *page)
}

var errRowTooLarge = UnsupportedError(fmt.Sprintf("one row is larger than %d MB; split or simplify it", MaxRowBytes>>20))

// fill decodes up to so many rows, and returns how many of them fit in a batch.
func (l *leafReader) fill(want int) (int, error) {
	const fewestEntries = 512
	for l.wholeRows() < want && !l.ended() && (l.wholeRows() == 0 || l.size() < stepBytes) {
		entries := want - l.started
		if l.maxRep > 0 {
			entries = max(entries, fewestEntries)
		}
		if err := l.decode(entries); err != nil {
			return 0, err
		}
		if l.size() > MaxRowBytes+3*stepBytes {
			return 0, errRowTooLarge
		}
	}
	rows := min(want, l.wholeRows())
	entries := rows
	if l.maxRep > 0 {
		entries = len(l.reps)
		for range l.started - rows {
			entries = bytes.LastIndexByte(l.reps[:entries], 0)
		}
	}
	l.filled.rows, l.filled.entries, l.filled.values = rows, entries, l.values.Len()-countLevel(l.defs[entries:], l.maxDef)
	return rows, nil
}

func countLevel(levels []uint8, level uint8) int { return bytes.Count(levels, []byte{level}) }

func (l *leafReader) ended() bool { return l.left == 0 && l.pages.ended() }

// wholeRows leaves out a row whose lists may go on.
func (l *leafReader) wholeRows() int {
	if l.maxRep > 0 && !l.ended() {
		return max(l.started-1, 0)
	}
	return l.started
}

// size is about what the entries take as an array, in which nulls have slots too.
func (l *leafReader) size() int {
	if l.values.Width == 0 {
		return len(l.values.Data) + 4*len(l.defs)
	}
	return len(l.defs) * max(l.values.Width, 8)
}

// decode appends up to so many entries from one page.
func (l *leafReader) decode(entries int) error {
	if l.left == 0 {
		if err := l.nextPage(); err != nil {
			return err
		}
	}
	entries = l.decoder.few(min(entries, l.left))
	l.left -= entries
	var defs, reps []uint8
	l.defs, defs = leaf.Extend(l.defs, entries)
	if err := readLevels(&l.pageDefs, defs); err != nil {
		return err
	}
	if l.maxRep == 0 {
		l.started += entries
	} else {
		l.reps, reps = leaf.Extend(l.reps, entries)
		if err := readLevels(&l.pageReps, reps); err != nil {
			return err
		}
		if l.started += countLevel(reps, 0); l.reps[0] != 0 {
			return errLevels
		}
	}
	present := countLevel(defs, l.maxDef)
	if l.kept == nil {
		if err := l.decoder.decode(&l.values, present); err != nil || l.left > 0 {
			return err
		}
		return checkExhausted(l.decoder)
	}
	var codes []byte
	l.values.Data, codes = leaf.Extend(l.values.Data, 2*present)
	return readCodes(&l.coded, arrow.GetData[uint16](codes))
}

func readLevels(from *hybrid, levels []uint8) error {
	if from.width == 0 {
		clear(levels)
		return nil
	}
	return readHybrid(from, levels)
}

func (l *leafReader) nextPage() error {
	h, page, err := l.pages.nextPage()
	if err != nil {
		return err
	}
	if l.pageReps, page, err = cutLevels(h, page, repetitionLevels, l.maxRep); err != nil {
		return err
	}
	if l.pageDefs, page, err = cutLevels(h, page, definitionLevels, l.maxDef); err != nil {
		return err
	}
	if l.left = int(h.values()); !h.isCoded() {
		l.decoder, err = newDecoder(l.column, h.encoding(), page, l.left)
		return err
	}
	if l.coded.dictionary == nil {
		if err := l.readDictionary(&l.ownDictionary); err != nil {
			return err
		}
		l.coded.dictionary = &l.ownDictionary
	}
	l.decoder = &l.coded
	return l.coded.start(page)
}

// levelsField is where a page's header describes its levels of one kind: their encoding in version 1, and their size in 2.
type levelsField struct{ encoding, size int }

var repetitionLevels, definitionLevels = levelsField{4, 6}, levelsField{3, 5}

// cutLevels takes one kind of levels off the start of a page.
func cutLevels(h *pageHeader, page []byte, field levelsField, most uint8) (levels hybrid, rest []byte, err error) {
	size := 0
	switch encoding := parquet.Encoding(h.details[field.encoding]); {
	case h.kind == file.PageTypeDataPageV2:
		size = int(h.details[field.size])
	case most == 0:
	case encoding != parquet.Encodings.RLE:
		return levels, nil, unknownEncoding(encoding)
	case len(page) >= 4:
		size, page = int(binary.LittleEndian.Uint32(page)), page[4:]
	}
	if size < 0 || size > len(page) {
		return levels, nil, fmt.Errorf("the page at byte %d is smaller than its levels", h.offset)
	}
	return hybrid{rest: page[:size], width: bits.Len8(most)}, page[size:], nil
}

// levels returns the definition and repetition levels of the filled rows.
func (l *leafReader) levels() (defs, reps []uint8) {
	if l.maxRep > 0 {
		reps = l.reps[:l.filled.entries]
	}
	return l.defs[:l.filled.entries], reps
}

// build puts the filled rows' values in the valid ones among the slots.
func (l *leafReader) build(s slots) (*array.Data, error) {
	if l.t.stored.ID() == arrow.NULL {
		return array.NewNull(s.count).Data().(*array.Data), nil
	}
	if s.count-s.nulls != l.filled.values {
		return nil, errLevels
	}
	values := l.values.Slice(0, l.filled.values)
	if l.transient {
		s.spare = &l.spread
	}
	if l.kept != nil {
		codes := s.array(&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint16, ValueType: l.t.stored}, nil, s.spread(values))
		codes.SetDictionary(l.kept)
		return codes, nil
	}
	buffers, err := l.t.buffers(values, s)
	return s.array(l.t.stored, nil, buffers...), err
}

// discard moves past the filled rows.
func (l *leafReader) discard() {
	l.started -= l.filled.rows
	l.defs = slices.Delete(l.defs, 0, l.filled.entries)
	if l.maxRep > 0 {
		l.reps = slices.Delete(l.reps, 0, l.filled.entries)
	}
	rest := l.values.Slice(l.filled.values, l.values.Len())
	if !l.transient {
		last := l.values
		if l.values.Data, l.values.Offsets = nil, nil; !l.ended() {
			l.values.Data, l.values.Offsets = make([]byte, 0, len(last.Data)*17/16), make([]int32, 0, len(last.Offsets))
		}
	}
	l.values.Become(rest)
}
