package source

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/google/uuid"
)

// Spelling tracks whether all the strings of a column could be UUIDs, or times of day. They stay text unless a
// contract or the table asks for that type.
type Spelling struct{ notUUID, notTime bool }

// IsOpen reports whether either type is still possible.
func (s *Spelling) IsOpen() bool { return !s.notUUID || !s.notTime }

// Note narrows the types by one more text.
func (s *Spelling) Note(text []byte) {
	if !s.notUUID {
		_, err := uuid.ParseBytes(text)
		s.notUUID = err != nil
	}
	if !s.notTime {
		_, ok := parseTime(text)
		s.notTime = !ok
	}
}

// Merge adds what other texts showed.
func (s *Spelling) Merge(other Spelling) {
	*s = Spelling{s.notUUID || other.notUUID, s.notTime || other.notTime}
}

func parseTime(text []byte) (arrow.Time64, bool) {
	var m Moment
	rest := dateText(text)
	ok := m.addTime(&rest) && len(rest) == 0
	return arrow.Time64(m.Micros), ok
}

// Moments says which of the types of date and timestamp hold all of some JSON strings. Like those
// of a [Spelling], they stay text unless a contract or the table asks.
type Moments struct{ ruledOut Storage }

const inAnyMoment = inDate | inInstant | inLocalTime

// Note narrows the types by one more string.
func (m *Moments) Note(text []byte) {
	if open := inAnyMoment &^ m.ruledOut; open != 0 {
		m.ruledOut |= open &^ open.keep(&Datum{Kind: TextDatum, Bytes: text})
	}
}

// Merge adds what other strings showed.
func (m *Moments) Merge(other Moments) { m.ruledOut |= other.ruledOut }

func (m Moments) allow(in Storage) bool { return m.ruledOut&in == 0 }

// AppendSpelled adds a UUID, a time of day, a date or a timestamp, and reports whether the text is one.
func AppendSpelled(builder array.Builder, text []byte) bool {
	switch b := builder.(type) {
	case *extensions.UUIDBuilder:
		value, err := uuid.ParseBytes(text)
		b.Append(value)
		return err == nil
	case *array.Time64Builder:
		value, ok := parseTime(text)
		b.Append(value)
		return ok
	}
	m, ok := ParseMoment(text, AsDayFirst)
	if dates, isDate := builder.(*array.Date32Builder); isDate {
		dates.Append(arrow.Date32(m.Micros / 86400e6))
	} else {
		builder.(*array.TimestampBuilder).Append(arrow.Timestamp(m.Micros))
	}
	return ok
}
