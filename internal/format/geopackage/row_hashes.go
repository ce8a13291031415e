package geopackage

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// storedRow stands for a row of a file.
type storedRow struct {
	hash    xxh3.Uint128
	keyHash uint64
	id      int64
	// kept is 1 if the row is wanted as it is. It lies beside the hash, to cost no cache miss of its own.
	kept uint32
}

// rowSet finds rows by their hash.
type rowSet struct {
	all []storedRow
	// starts has where the rows of each bucket of hashes start, and then their end.
	starts []uint32
}

func newRowSet(parts ...[]storedRow) rowSet {
	const rowsInBucket = 2
	count := 0
	for _, part := range parts {
		count += len(part)
	}
	s := rowSet{make([]storedRow, count), make([]uint32, count/rowsInBucket+2)}
	for _, part := range parts {
		for _, row := range part {
			s.starts[s.bucket(row.hash)]++
		}
	}
	for i := 1; i < len(s.starts); i++ {
		s.starts[i] += s.starts[i-1]
	}
	for _, part := range parts {
		for _, row := range part {
			next := &s.starts[s.bucket(row.hash)]
			*next--
			s.all[*next] = row
		}
	}
	for i, end := range s.starts[1:] {
		slices.SortFunc(s.all[s.starts[i]:end], func(a, b storedRow) int { return compareHashes(a.hash, b.hash) })
	}
	return s
}

func compareHashes(a, b xxh3.Uint128) int {
	if a.Hi != b.Hi {
		return cmp.Compare(a.Hi, b.Hi)
	}
	return cmp.Compare(a.Lo, b.Lo)
}

// bucket divides the hashes evenly, so that a search starts among a few rows and not all.
func (s *rowSet) bucket(hash xxh3.Uint128) int {
	bucket, _ := bits.Mul64(hash.Hi, uint64(len(s.starts)-1))
	return int(bucket)
}

// keep marks one row that has the hash and is not kept yet, and reports whether there was one.
// It is safe for concurrent use.
func (s *rowSet) keep(hash xxh3.Uint128) bool {
	bucket := s.bucket(hash)
	rows := s.all[s.starts[bucket]:s.starts[bucket+1]]
	for {
		// The kept ones come first among equals, so many copies of a row are no slower than one.
		at := sort.Search(len(rows), func(i int) bool {
			order := compareHashes(rows[i].hash, hash)
			return order > 0 || order == 0 && atomic.LoadUint32(&rows[i].kept) == 0
		})
		if at == len(rows) || rows[at].hash != hash {
			return false
		}
		if atomic.CompareAndSwapUint32(&rows[at].kept, 0, 1) {
			return true
		}
	}
}

// hasher hashes what the values in row mean, however another program spelled them.
type hasher struct {
	*comparison
	row   []source.Datum
	bytes []byte
}

func (c *comparison) newHasher() hasher {
	return hasher{comparison: c, row: make([]source.Datum, c.firstAttribute()+len(c.attributes))}
}

func (h *hasher) hash(id int64) xxh3.Uint128 {
	if h.bytes = h.bytes[:0]; h.idField >= 0 {
		h.bytes = source.LE.AppendUint64(h.bytes, uint64(id))
	}
	for i := range h.row {
		h.add(i)
	}
	return xxh3.Hash128(h.bytes)
}

func (h *hasher) keyHash() uint64 {
	h.bytes = h.bytes[:0]
	for _, i := range h.key {
		h.add(i)
	}
	return xxh3.Hash(h.bytes)
}

func (h *hasher) add(column int) {
	v, attribute := h.row[column], column-h.firstAttribute()
	switch {
	case v.Kind == source.RealDatum && v.Real == math.Trunc(v.Real) && math.Abs(v.Real) < 1<<53:
		v = integer(int64(v.Real)) // as SQLite stores it
	case v.Kind == source.RealDatum:
		v.Integer = int64(math.Float64bits(v.Real))
	case v.Kind == source.BlobDatum && attribute == -1 && len(v.Bytes) >= 8:
		var order binary.ByteOrder = source.BE
		if v.Bytes[3]&1 != 0 {
			order = source.LE
		}
		if start := 8 + envelopeBytes(v.Bytes); start < len(v.Bytes) {
			v.Integer, v.Bytes = int64(order.Uint32(v.Bytes[4:])), v.Bytes[start:]
		}
		if geo.IsCurved(v.Bytes) { // a curve stays if it is read as the right line
			v.Bytes, _, _ = geo.Linearize(nil, v.Bytes) // a broken one matches nothing
		}
	case v.Kind == source.TextDatum && attribute >= 0 && h.attributes[attribute].Kind == sink.Binary:
		v.Kind = source.BlobDatum // text that is not UTF-8
	case v.Kind == source.TextDatum && attribute >= 0 && h.attributes[attribute].Kind == sink.Timestamp:
		if m, ok := source.ParseMoment(v.Bytes, source.AsDayFirst); ok && m.Timed && !m.Swappable {
			v = source.Datum{Kind: source.UnsignedDatum, Integer: m.Micros * 2}
			if m.Zoned {
				v.Integer++
			}
		}
	}
	h.bytes = source.LE.AppendUint64(append(h.bytes, byte(v.Kind)), uint64(v.Integer))
	h.bytes = append(source.LE.AppendUint32(h.bytes, uint32(len(v.Bytes))), v.Bytes...)
}
