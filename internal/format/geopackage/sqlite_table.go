package geopackage

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync/atomic"

	"github.com/firn/firn/internal/format/source"
)

// The kinds of page in a table's b-tree, from https://www.sqlite.org/fileformat2.html.
const (
	interiorPage = 5
	leafPage     = 13
)

var errRecord = errors.New("a row runs past its page")

// sqliteTable reads a rowid table from the file's pages, on every core. Going through database/sql is several times slower.
type sqliteTable struct {
	data             *io.SectionReader
	pageSize, usable int
	root             uint32
	// only, unless nil, has sorted row ids. A walk then skips most pages that hold none of them.
	only []int64
}

// tableWalk is one pass over a table.
type tableWalk struct {
	*sqliteTable
	visited []bool
	// ahead has the ids of only that the walk has not passed.
	ahead []int64
	// overflow counts pages, so that rows which share a chain cannot multiply the work.
	overflow atomic.Int64
}

func newSQLiteTable(data *io.SectionReader, header []byte, root uint32) *sqliteTable {
	size := int(source.BE.Uint16(header[16:]))
	if size == 1 {
		size = 1 << 16
	}
	return &sqliteTable{data: data, pageSize: size, usable: size - int(header[20]), root: root}
}

// readPages fills buf with the pages that start at the given one.
func (t *sqliteTable) readPages(buf []byte, first uint32) error {
	if first < 2 {
		return fmt.Errorf("a table points to page %d", first)
	}
	return source.ReadAt(t.data, buf, int64(first-1)*int64(t.pageSize))
}

// split sends the rows as runs, which pass each row's id and record to decode.
func (t *sqliteTable) split(send func(source.FeatureRun) error, decode func(w *source.FeatureSink, rowid int64, record []byte) error) error {
	walk := &tableWalk{sqliteTable: t, ahead: t.only, visited: make([]bool, t.data.Size()/int64(t.pageSize)+1)}
	depth, err := t.depth()
	if err != nil {
		return err
	}
	var leaves []uint32
	flush := func() error {
		pages := leaves
		leaves = nil
		return send(func(w *source.FeatureSink) error { return walk.readLeaves(w, pages, decode) })
	}
	err = walk.descend(t.root, depth, func(leaf uint32) error {
		if leaves = append(leaves, leaf); len(leaves)*t.pageSize < source.BatchBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// depth counts the levels of interior pages. All leaves are equally deep.
func (t *sqliteTable) depth() (int, error) {
	page := make([]byte, t.pageSize)
	for depth, number := 0, t.root; depth < 20; depth++ {
		if err := t.readPages(page, number); err != nil || page[0] != interiorPage {
			return depth, err
		}
		number = source.BE.Uint32(page[8:])
	}
	return 0, errors.New("a table's pages form a loop")
}

func (t *tableWalk) descend(number uint32, depth int, leaf func(uint32) error) error {
	if int(number) >= len(t.visited) || t.visited[number] {
		return fmt.Errorf("page %d is missing or is used twice", number)
	}
	t.visited[number] = true
	if depth == 0 {
		return leaf(number)
	}
	page := make([]byte, t.pageSize)
	if err := t.readPages(page, number); err != nil {
		return err
	}
	err := t.eachCell(page, interiorPage, func(cell []byte) error {
		last, _ := sqliteVarint(cell[4:])
		if t.only != nil && (len(t.ahead) == 0 || t.ahead[0] > int64(last)) {
			return nil
		}
		err := t.descend(source.BE.Uint32(cell), depth-1, leaf)
		for len(t.ahead) > 0 && t.ahead[0] <= int64(last) {
			t.ahead = t.ahead[1:]
		}
		return err
	})
	if err != nil {
		return err
	}
	return t.descend(source.BE.Uint32(page[8:]), depth-1, leaf)
}

// eachCell visits the cells of a page, each with the rest of the page after it.
func (t *sqliteTable) eachCell(page []byte, kind byte, visit func(cell []byte) error) error {
	first := 8
	if kind == interiorPage {
		first = 12
	}
	end := first + 2*int(source.BE.Uint16(page[3:]))
	if page[0] != kind || end > t.usable {
		return errors.New("a page of the table holds something else")
	}
	for i := first; i < end; i += 2 {
		at := int(source.BE.Uint16(page[i:]))
		if at < end || at+4 > t.usable {
			return errRecord
		}
		if err := visit(page[at:t.usable]); err != nil {
			return err
		}
	}
	return nil
}

func (t *tableWalk) readLeaves(w *source.FeatureSink, leaves []uint32, decode func(*source.FeatureSink, int64, []byte) error) error {
	visit := func(cell []byte) error {
		size, cell := sqliteVarint(cell)
		rowid, cell := sqliteVarint(cell)
		record, err := t.payload(w, cell, size)
		if err == nil {
			err = decode(w, int64(rowid), record)
		}
		return err
	}
	for len(leaves) > 0 {
		adjacent := 1
		for adjacent < min(len(leaves), 64) && leaves[adjacent] == leaves[0]+uint32(adjacent) {
			adjacent++
		}
		w.Scratch[0] = source.Resized(w.Scratch[0], adjacent*t.pageSize)
		if err := t.readPages(w.Scratch[0], leaves[0]); err != nil {
			return err
		}
		for page := range slices.Chunk(w.Scratch[0], t.pageSize) {
			if err := t.eachCell(page, leafPage, visit); err != nil {
				return err
			}
		}
		leaves = leaves[adjacent:]
	}
	return nil
}

// payload returns a row's record, joining it to its overflow pages if it has any.
func (t *tableWalk) payload(w *source.FeatureSink, cell []byte, length uint64) ([]byte, error) {
	if length > uint64(t.data.Size()) {
		return nil, errRecord
	} else if length > source.MaxFeatureBytes {
		return nil, source.ErrHugeFeature
	}
	size, most, least := int(length), t.usable-35, (t.usable-12)*32/255-23
	if size <= most {
		if size > len(cell) {
			return nil, errRecord
		}
		return cell[:size], nil
	}
	local := least + (size-least)%(t.usable-4)
	if local > most {
		local = least
	}
	if local+4 > len(cell) || t.overflow.Add(int64((size-local)/t.usable)) > int64(len(t.visited)) {
		return nil, errRecord
	}
	// Each page is read so that its link to the next lands on the last four bytes so far, which are then put back.
	record := source.Resized(w.Scratch[1], size+t.pageSize)
	w.Scratch[1] = record
	next := source.BE.Uint32(cell[local:])
	for filled := copy(record, cell[:local]); filled < size; filled += t.usable - 4 {
		page := record[filled-4:][:t.usable]
		covered := [4]byte(page)
		if err := t.readPages(page, next); err != nil {
			return nil, err
		}
		next = source.BE.Uint32(page)
		copy(page, covered[:])
	}
	return record[:size], nil
}

// sqliteVarint reads a big-endian number of up to nine bytes. One that is cut short reads as the largest.
func sqliteVarint(b []byte) (v uint64, rest []byte) {
	for i, c := range b {
		if i == 8 {
			return v<<8 | uint64(c), b[9:]
		}
		if v = v<<7 | uint64(c&0x7f); c < 0x80 {
			return v, b[i+1:]
		}
	}
	return math.MaxUint64, nil
}

// decodeRecord fills row, and returns how many columns the record has. Those added to the table later are null.
func decodeRecord(row []source.Datum, record []byte) (int, error) {
	headerSize, types := sqliteVarint(record)
	if headerSize > uint64(len(record)) || int(headerSize) < len(record)-len(types) {
		return 0, errRecord
	}
	body := record[headerSize:]
	types = types[:len(types)-len(body)]
	n := 0
	for ; len(types) > 0 && n < len(row); n++ {
		serial, size := uint64(types[0]), uint64(0)
		if serial < 0x80 {
			types = types[1:]
		} else {
			serial, types = sqliteVarint(types)
		}
		if serial >= 12 {
			size = (serial - 12) / 2
		} else {
			size = uint64(numberBytes[serial])
		}
		if size > uint64(len(body)) {
			return 0, errRecord
		}
		v := &row[n]
		switch v.Kind, v.Integer, v.Real, v.Bytes = source.IntegerDatum, 0, 0, nil; {
		case serial >= 12:
			v.Kind, v.Bytes = source.BlobDatum-source.DatumKind(serial&1), body[:size]
		case serial == 8 || serial == 9:
			v.Integer = int64(serial - 8)
		case serial == 7:
			v.Kind, v.Real = source.RealDatum, math.Float64frombits(source.BE.Uint64(body))
		case size == 0:
			v.Kind = source.NullDatum
		default:
			v.Integer = sqliteInteger(body[:size])
		}
		body = body[size:]
	}
	if len(body) > 0 {
		return 0, errors.New("a row is longer than its columns")
	}
	clear(row[n:])
	return n, nil
}

// numberBytes is the size of a value by its serial type, for those that are neither text nor blobs.
var numberBytes = [12]uint8{0, 1, 2, 3, 4, 6, 8, 8}

func sqliteInteger(b []byte) int64 {
	n := int64(int8(b[0]))
	for _, c := range b[1:] {
		n = n<<8 | int64(c)
	}
	return n
}
