package source

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/google/uuid"
)

// spelling says whether some texts could all be UUIDs, or times of day. They stay text unless a
// contract or the table asks for that type.
type spelling struct{ notUUID, notTime bool }

func (s *spelling) isOpen() bool { return !s.notUUID || !s.notTime }

func (s *spelling) note(text []byte) {
	if !s.notUUID {
		_, err := uuid.ParseBytes(text)
		s.notUUID = err != nil
	}
	if !s.notTime {
		_, ok := parseTime(text)
		s.notTime = !ok
	}
}

func (s *spelling) merge(other spelling) {
	*s = spelling{s.notUUID || other.notUUID, s.notTime || other.notTime}
}

func parseTime(text []byte) (arrow.Time64, bool) {
	var m moment
	rest := dateText(text)
	ok := m.addTime(&rest) && len(rest) == 0
	return arrow.Time64(m.micros), ok
}

// appendSpelled adds a UUID or a time of day, and reports whether the text is one.
func appendSpelled(builder array.Builder, text []byte) bool {
	if b, ok := builder.(*extensions.UUIDBuilder); ok {
		value, err := uuid.ParseBytes(text)
		b.Append(value)
		return err == nil
	}
	value, ok := parseTime(text)
	builder.(*array.Time64Builder).Append(value)
	return ok
}
