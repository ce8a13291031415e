package delta

import "math/bits"

// index finds stored rows by a hash of something about them. It chains the rows' numbers, and so
// takes eight bytes a row however many are alike.
type index struct {
	heads, next []uint32 // one more than a row's number; zero ends a chain
}

// fill makes the index hold the rows for which hash gives one.
func (x *index) fill(rows int, hash func(row int) (uint64, bool)) {
	if x.heads == nil {
		x.heads, x.next = make([]uint32, rows+1), make([]uint32, rows)
	}
	clear(x.heads)
	for row := rows - 1; row >= 0; row-- {
		if sum, wanted := hash(row); wanted {
			head := x.head(sum)
			x.next[row], *head = *head, uint32(row+1)
		}
	}
}

func (x *index) head(sum uint64) *uint32 {
	at, _ := bits.Mul64(sum, uint64(len(x.heads)))
	return &x.heads[at]
}

// find returns the link to the first row under a hash that matches, or nil.
func (x *index) find(sum uint64, matches func(row int) bool) *uint32 {
	for link := x.head(sum); *link != 0; link = &x.next[*link-1] {
		if matches(int(*link - 1)) {
			return link
		}
	}
	return nil
}

// take removes the first row under a hash that matches, and returns its number, or -1.
func (x *index) take(sum uint64, matches func(row int) bool) int {
	link := x.find(sum, matches)
	if link == nil {
		return -1
	}
	row := int(*link - 1)
	*link = x.next[row]
	return row
}
