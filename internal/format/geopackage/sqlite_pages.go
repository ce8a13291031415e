package geopackage

import (
	"bufio"
	"io"
	"math"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
)

// A new GeoPackage's rows and index are written as finished pages, which is many times faster than
// inserting them. SQLite then makes the tables, and each gets the root page of its tree.

const (
	pageBytes = 4096
	// lockPage holds the bytes that SQLite locks, and so no data.
	lockPage = 1<<30/pageBytes + 1
	// maxChildren is how many fit an interior page, whatever their ids.
	maxChildren = 256
	// A record of over maxLocal bytes goes on in overflow pages.
	maxLocal, minLocal = pageBytes - 35, (pageBytes-12)*32/255 - 23
)

// pager appends the pages of a database. Its errors come from Flush.
type pager struct {
	*bufio.Writer
	last uint32
	err  error
}

// newPager writes the first page, that of a database with no table. It gives no size, so SQLite goes by the file's.
func newPager(out io.Writer) *pager {
	page := make([]byte, pageBytes)
	copy(page, "SQLite format 3\x00\x10\x00\x01\x01\x00\x40\x20\x20")
	const schemaFormat, utf8Encoding, version120 = 4, 1, 10200
	source.BE.PutUint32(page[44:], schemaFormat)
	source.BE.PutUint32(page[56:], utf8Encoding)
	source.BE.PutUint32(page[60:], version120)
	copy(page[68:], "GPKG")
	page[100] = leafPage
	source.BE.PutUint16(page[105:], pageBytes)
	p := &pager{Writer: bufio.NewWriterSize(out, sink.BufferBytes)}
	p.append(page)
	return p
}

func pageAfter(number uint32) uint32 {
	if number+1 == lockPage {
		return lockPage + 1
	}
	return number + 1
}

func (p *pager) append(page []byte) uint32 {
	if p.last = pageAfter(p.last); p.last == lockPage+1 {
		_, _ = p.Write(make([]byte, pageBytes)) // the next write reports it
	}
	_, p.err = p.Write(page)
	return p.last
}

// appendOverflow writes the rest of a record as a chain of pages, and returns the first.
func (p *pager) appendOverflow(rest []byte) uint32 {
	first := pageAfter(p.last)
	var page [pageBytes]byte
	for len(rest) > 0 {
		n, next := copy(page[4:], rest), pageAfter(pageAfter(p.last))
		if rest = rest[n:]; len(rest) == 0 {
			next = 0
			clear(page[4+n:])
		}
		source.BE.PutUint32(page[:], next)
		p.append(page[:])
	}
	return first
}

// treePage is a page of a table that is being filled: pointers from its start, and cells from its end.
type treePage struct {
	data          [pageBytes]byte
	cells         int
	used, content int
}

func (p *treePage) reset(kind byte) {
	*p = treePage{used: 8, content: pageBytes}
	if p.data[0] = kind; kind == interiorPage {
		p.used = 12
	}
}

// add returns the place of a new cell, or nil if it does not fit.
func (p *treePage) add(size int) []byte {
	if p.used+2+size > p.content {
		return nil
	}
	p.cells, p.used, p.content = p.cells+1, p.used+2, p.content-size
	source.BE.PutUint16(p.data[p.used-2:], uint16(p.content))
	return p.data[p.content : p.content+size]
}

func (p *treePage) finished() []byte {
	source.BE.PutUint16(p.data[3:], uint16(p.cells))
	source.BE.PutUint16(p.data[5:], uint16(p.content))
	return p.data[:]
}

// tableTree builds a table from rows that come in the order of their ids.
type tableTree struct {
	pages  *pager
	leaf   treePage
	lastID int64
	leaves []childPage
}

type childPage struct {
	number uint32
	lastID int64
}

func newTableTree(pages *pager) *tableTree {
	t := &tableTree{pages: pages}
	t.leaf.reset(leafPage)
	return t
}

func (t *tableTree) add(id int64, record []byte) error {
	var room [18]byte
	head, local, link := appendVarint(appendVarint(room[:0], uint64(len(record))), uint64(id)), len(record), 0
	if local > maxLocal {
		if local, link = minLocal+(local-minLocal)%(pageBytes-4), 4; local > maxLocal {
			local = minLocal
		}
	}
	cell := t.leaf.add(len(head) + local + link)
	if cell == nil {
		t.endLeaf()
		cell = t.leaf.add(len(head) + local + link)
	}
	copy(cell[copy(cell, head):], record[:local])
	if t.lastID = id; link > 0 {
		source.BE.PutUint32(cell[len(cell)-link:], t.pages.appendOverflow(record[local:]))
	}
	return t.pages.err
}

func (t *tableTree) endLeaf() {
	t.leaves = append(t.leaves, childPage{t.pages.append(t.leaf.finished()), t.lastID})
	t.leaf.reset(leafPage)
}

// root writes all the pages but the topmost, which it returns.
func (t *tableTree) root() []byte {
	if len(t.leaves) == 0 {
		return t.leaf.finished()
	}
	t.endLeaf()
	level := t.leaves
	for len(level) > maxChildren {
		// Pages share the children evenly, since each needs at least two.
		parents := make([]childPage, (len(level)+maxChildren-1)/maxChildren)
		for i := range parents {
			children := level[i*len(level)/len(parents) : (i+1)*len(level)/len(parents)]
			parents[i] = childPage{t.pages.append(interior(children)), children[len(children)-1].lastID}
		}
		level = parents
	}
	return interior(level)
}

func interior(children []childPage) []byte {
	var page treePage
	page.reset(interiorPage)
	last := len(children) - 1
	for _, child := range children[:last] {
		cell := appendVarint(source.BE.AppendUint32(make([]byte, 0, 13), child.number), uint64(child.lastID))
		copy(page.add(len(cell)), cell)
	}
	source.BE.PutUint32(page.data[8:], children[last].number)
	return page.finished()
}

// appendVarint is the reverse of [sqliteVarint].
func appendVarint(dst []byte, v uint64) []byte {
	if v < 0x80 {
		return append(dst, byte(v))
	}
	if v>>56 != 0 {
		for shift := 57; shift >= 8; shift -= 7 {
			dst = append(dst, byte(v>>shift)|0x80)
		}
		return append(dst, byte(v))
	}
	shift := 7
	for v>>(shift+7) != 0 {
		shift += 7
	}
	for ; shift > 0; shift -= 7 {
		dst = append(dst, byte(v>>shift)|0x80)
	}
	return append(dst, byte(v)&0x7f)
}

// recordEncoder is the reverse of [decodeRecord]. It reuses its memory.
type recordEncoder struct{ types []byte }

func (e *recordEncoder) append(dst []byte, row ...source.Datum) []byte {
	e.types = e.types[:0]
	for i := range row {
		serial, _ := serialType(&row[i])
		e.types = appendVarint(e.types, serial)
	}
	size := len(e.types) + 1
	for size-len(e.types) < len(appendVarint(dst, uint64(size)))-len(dst) { // the size counts its own bytes
		size++
	}
	dst = append(appendVarint(dst, uint64(size)), e.types...)
	for i := range row {
		switch v := &row[i]; v.Kind {
		case source.IntegerDatum:
			_, size := serialType(v)
			dst = source.BE.AppendUint64(dst, uint64(v.Integer)<<(64-8*size))[:len(dst)+size]
		case source.RealDatum:
			dst = source.BE.AppendUint64(dst, math.Float64bits(v.Real))
		case source.TextDatum, source.BlobDatum:
			dst = append(dst, v.Bytes...)
		}
	}
	return dst
}

// serialType also returns the bytes that an integer takes.
func serialType(v *source.Datum) (serial uint64, size int) {
	switch v.Kind {
	case source.IntegerDatum:
		if v.Integer>>1 == 0 {
			return 8 + uint64(v.Integer), 0
		}
		for i, size := range [...]int{1, 2, 3, 4, 6} {
			if rest := v.Integer >> (8*size - 1); rest == 0 || rest == -1 {
				return uint64(i + 1), size
			}
		}
		return 6, 8
	case source.RealDatum:
		return 7, 0
	case source.TextDatum:
		return 13 + 2*uint64(len(v.Bytes)), 0
	case source.BlobDatum:
		return 12 + 2*uint64(len(v.Bytes)), 0
	}
	return 0, 0
}
