package source

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/google/uuid"
)

// Spelling says whether some texts could all be UUIDs, or times of day. They stay text unless a
// contract or the table asks for that type.
type Spelling struct{ notUUID, notTime bool }

func (s *Spelling) IsOpen() bool { return !s.notUUID || !s.notTime }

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

func (s *Spelling) Merge(other Spelling) {
	*s = Spelling{s.notUUID || other.notUUID, s.notTime || other.notTime}
}

func parseTime(text []byte) (arrow.Time64, bool) {
	var m Moment
	rest := dateText(text)
	ok := m.addTime(&rest) && len(rest) == 0
	return arrow.Time64(m.Micros), ok
}

// AppendSpelled adds a UUID or a time of day, and reports whether the text is one.
func AppendSpelled(builder array.Builder, text []byte) bool {
	if b, ok := builder.(*extensions.UUIDBuilder); ok {
		value, err := uuid.ParseBytes(text)
		b.Append(value)
		return err == nil
	}
	value, ok := parseTime(text)
	builder.(*array.Time64Builder).Append(value)
	return ok
}
