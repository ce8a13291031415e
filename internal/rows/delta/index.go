package delta

import (
	"math/big"
	"slices"

	"github.com/firn/firn/internal/hugepage"
)

// fate is what has become of a stored row.
type fate uint8

const (
	unmatched fate = iota
	unchanged
	changed
)

// storedRow is all that matching needs of a row, together so that a look-up is one cache miss.
type storedRow struct {
	hash Hash
	// id is the row's number in its file, or else a hash of its identity.
	id   uint64
	next uint32 // in its chain of the index
	fate fate
}

// index is a hash table of an asset's stored rows. A link is one more than a row's position, and zero ends a chain.
// A key's chain is its remainder by a prime, so rows numbered in sequence each have their own, side by side.
type index struct {
	rows  []storedRow
	heads []uint32
}

// indexAll puts every row under its key.
func (x *index) indexAll(keyOf func(*storedRow) uint64) {
	x.empty(len(x.rows))
	for at := len(x.rows) - 1; at >= 0; at-- {
		x.link(uint32(at), keyOf(&x.rows[at]))
	}
}

// indexSome is [index.indexAll] for the rows at some positions, which are in order.
func (x *index) indexSome(rows []uint32, keyOf func(*storedRow) uint64) {
	x.empty(len(rows))
	for _, at := range slices.Backward(rows) {
		x.link(at, keyOf(&x.rows[at]))
	}
}

// empty leaves no row in the index, and room for so many.
func (x *index) empty(room int) {
	chains := int64(room) + 1
	for !big.NewInt(chains).ProbablyPrime(0) {
		chains++
	}
	x.heads = hugepage.Make[uint32](int(chains))
	clear(x.heads) // reading fresh memory before writing it would fault each page in twice
}

func (x *index) link(at uint32, key uint64) {
	head := x.head(key)
	x.rows[at].next, *head = *head, at+1
}

// keyBy finds rows by their ids, or else by their content.
func keyBy(id bool) func(*storedRow) uint64 {
	if id {
		return byID
	}
	return byContent
}

func byID(row *storedRow) uint64      { return row.id }
func byContent(row *storedRow) uint64 { return row.hash[0] }

func (x *index) head(key uint64) *uint32 { return &x.heads[key%uint64(len(x.heads))] }

// find returns the link to the first row under a key that matches, or nil.
func (x *index) find(key uint64, matches func(row int) bool) *uint32 {
	for link := x.head(key); *link != 0; link = &x.rows[*link-1].next {
		if matches(int(*link - 1)) {
			return link
		}
	}
	return nil
}

// take gives the first row under a key that matches a fate, and unlinks it. It returns the row's position, or -1.
func (x *index) take(key uint64, as fate, matches func(row int) bool) int {
	link := x.find(key, matches)
	if link == nil {
		return -1
	}
	at := int(*link - 1)
	*link, x.rows[at].fate = x.rows[at].next, as
	return at
}

const prefetchKeys = 128

// prefetch reads what looking up some keys will, in loops without unpredictable branches, so that the cache
// misses overlap. It is not inlined, so that the compiler keeps the reads.
//
//go:noinline
func (x *index) prefetch(keys []uint64) (last uint32) {
	var links [prefetchKeys]uint32
	for i, key := range keys {
		links[i] = *x.head(key)
	}
	for depth := 0; depth < 2 && len(x.rows) > 0; depth++ { // few chains are longer
		for i, link := range links[:len(keys)] {
			links[i] = x.rows[max(link, 1)-1].next
		}
	}
	return links[0]
}
