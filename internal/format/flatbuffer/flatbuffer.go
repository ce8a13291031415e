// Package flatbuffer reads FlatBuffers from untrusted files, checking every offset as generated readers do not.
package flatbuffer

import (
	"encoding/binary"
	"errors"
)

var errOffset = errors.New("an offset is zero, or points outside its message")

// Message is one FlatBuffer. A read outside it returns zero and sets Err, so callers check only once.
type Message struct {
	Data []byte
	Err  error
}

// Table is a table within a Message, with fields known by their ids. All fields of an absent one are absent.
type Table struct {
	m  *Message
	at int
}

func (m *Message) slice(at, size int) []byte {
	if at < 0 || at+size > len(m.Data) {
		m.Err = errOffset
		return nil
	}
	return m.Data[at : at+size]
}

func (m *Message) number(at, size int) (n uint64) {
	if at >= 0 && at+8 <= len(m.Data) {
		return binary.LittleEndian.Uint64(m.Data[at:]) & (1<<uint(8*size) - 1)
	}
	for i, b := range m.slice(at, size) {
		n |= uint64(b) << (8 * i)
	}
	return n
}

func (m *Message) follow(at int) Table {
	offset := int(m.number(at, 4))
	if offset == 0 {
		m.Err = errOffset
	}
	return Table{m, at + offset}
}

// Root returns the outermost table.
func (m *Message) Root() Table { return m.follow(0) }

// IsAbsent reports whether the table was left out of the message.
func (t Table) IsAbsent() bool { return t.at == 0 }

// field returns the position of a field, or 0 if it is absent.
func (t Table) field(id int) int {
	if t.IsAbsent() {
		return 0
	}
	vtable := t.at - int(int32(t.m.number(t.at, 4)))
	if slot, size := 4+2*id, int(t.m.number(vtable, 2)); size < 4 {
		t.m.Err = errOffset
	} else if slot < size {
		if offset := int(t.m.number(vtable+slot, 2)); offset != 0 {
			return t.at + offset
		}
	}
	return 0
}

// Scalar returns an unsigned number of the given size in bytes, or its default.
func (t Table) Scalar(id, size int, byDefault uint64) uint64 {
	if at := t.field(id); at != 0 {
		return t.m.number(at, size)
	}
	return byDefault
}

// Table returns a field that is a table.
func (t Table) Table(id int) Table {
	if at := t.field(id); at != 0 {
		return t.m.follow(at)
	}
	return Table{}
}

// Bytes returns the contents of a string or vector.
func (t Table) Bytes(id, elementSize int) []byte {
	vector := t.Table(id)
	if vector.IsAbsent() {
		return nil
	}
	return t.m.slice(vector.at+4, elementSize*int(t.m.number(vector.at, 4)))
}

// Len returns the length of a vector of tables.
func (t Table) Len(id int) int { return len(t.Bytes(id, 4)) / 4 }

// Element returns one of a vector of tables. Those past its end are absent.
func (t Table) Element(id, i int) Table {
	if i >= t.Len(id) {
		return Table{}
	}
	return t.m.follow(t.Table(id).at + 4 + 4*i)
}
