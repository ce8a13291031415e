package geojson

import "iter"

// Cursor reads JSON in place, for the pages of web services. After the first fault its loops end, so
// callers check Err once.
type Cursor struct{ c jsonCursor }

// NewCursor starts at the beginning of a text.
func NewCursor(text []byte) *Cursor { return &Cursor{jsonCursor{text: text}} }

// Members yields the names in an object, and none for null. The loop must read each one's value.
func (r *Cursor) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for more := !r.c.isNull() && r.c.enter('{'); more && yield(r.c.key()); {
			more = r.c.next('}')
		}
	}
}

// Elements yields the positions in an array, and none for null. The loop must read each element.
func (r *Cursor) Elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, more := 0, !r.c.isNull() && r.c.enter('['); more && yield(i); i++ {
			more = r.c.next(']')
		}
	}
}

// Null reads a null if one is next.
func (r *Cursor) Null() bool { return r.c.isNull() }

// Float reads a number if one is next.
func (r *Cursor) Float() (float64, bool) {
	if r.c.peek(); !r.c.isNumber() {
		return 0, false
	}
	return r.c.number.Float(), true
}

// Text reads a string, or any other value as it is written. The result lasts until the next read.
func (r *Cursor) Text() []byte {
	if r.c.peek() == '"' {
		return r.c.str()
	}
	return r.c.skip()
}

// Raw checks any value, and returns it as it is written.
func (r *Cursor) Raw() []byte { return r.c.skip() }

// SkipCoordinates passes over a value, without checking it if it is nested arrays of numbers.
func (r *Cursor) SkipCoordinates() { r.c.skipCoordinates() }

// Offset is where the next token starts.
func (r *Cursor) Offset() int {
	r.c.peek()
	return r.c.at
}

// Fail stops the reading with an error, unless it has one already.
func (r *Cursor) Fail(err error) { r.c.fail(err) }

// Err is the first fault.
func (r *Cursor) Err() error { return r.c.err }
