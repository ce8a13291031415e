package pqread

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/firn/firn/internal/format/flatbuffer"
)

// writtenField is a field of the Arrow schema that Arrow-based writers leave in the footer, for what Parquet's
// types cannot say. Arrow-go's reader of it trusts its sizes, and fails on extension types that it dislikes.
type writtenField struct{ flatbuffer.Table }

// writtenColumns returns the top-level fields. They are absent if the writer left no schema of that many.
func writtenColumns(footer metadata.KeyValueMetadata, count int) []writtenField {
	const messageHeader, schemaFields = 2, 1
	columns := make([]writtenField, count)
	text := footer.FindValue("ARROW:schema")
	if text == nil {
		return columns
	}
	framed, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(*text, "="))
	if framed = bytes.TrimPrefix(framed, []byte("\xff\xff\xff\xff")); err != nil || len(framed) < 4 {
		return columns
	}
	if schema := (&flatbuffer.Message{Data: framed[4:]}).Root().Table(messageHeader); schema.Len(schemaFields) == count {
		for i := range columns {
			columns[i].Table = schema.Element(schemaFields, i)
		}
	}
	return columns
}

// The field ids of Field in Arrow's Schema.fbs, and two members of its Type union.
const (
	writtenName, writtenKind, writtenType, writtenChildren, writtenMetadata = 0, 2, 3, 5, 6
	timestampKind, durationKind                                             = 10, 18
)

func (f writtenField) child(i int) writtenField { return writtenField{f.Element(writtenChildren, i)} }

func (f writtenField) timeZone() string {
	if f.Scalar(writtenKind, 1, 0) != timestampKind {
		return ""
	}
	return string(f.Table.Table(writtenType).Bytes(1, 1))
}

// duration returns nil if the field is of another type.
func (f writtenField) duration() arrow.DataType {
	unit := arrow.TimeUnit(f.Table.Table(writtenType).Scalar(0, 2, uint64(arrow.Millisecond)))
	if f.Scalar(writtenKind, 1, 0) != durationKind || unit > arrow.Nanosecond {
		return nil
	}
	return &arrow.DurationType{Unit: unit}
}

// Extension returns the name and details of a top-level column's Arrow extension type, if it has one.
func (p *File) Extension(column int) (name, details string) {
	f := p.written[column]
	for i := range f.Len(writtenMetadata) {
		switch pair := f.Element(writtenMetadata, i); string(pair.Bytes(0, 1)) {
		case "ARROW:extension:name":
			name = string(pair.Bytes(1, 1))
		case "ARROW:extension:metadata":
			details = string(pair.Bytes(1, 1))
		}
	}
	return name, details
}

// LeafName returns what the writer called the first primitive field of a top-level column, which
// Parquet renames if it is the element of a list.
func (p *File) LeafName(column int) string {
	f, written := p.fields[column], p.written[column]
	for f.children != nil {
		f, written = f.children[0], written.child(0)
	}
	return cmp.Or(string(written.Bytes(writtenName, 1)), p.Meta.Schema.Column(f.leaf).Name())
}
