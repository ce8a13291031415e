package geojson

import (
	"bytes"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/source"
)

const (
	// typeJSON is the type of a [source.Column] whose text is the JSON of its values.
	typeJSON = "json"
	// recordSeparator starts each feature of an RFC 8142 sequence.
	recordSeparator = "\x1e"
)

// dialect describes how the file writes each of the fields that were read from it.
func (s *featureSurvey) dialect(in *source.Input, frame *geoJSONFrame, fields []arrow.Field) *source.Dialect {
	d, start := in.TextDialect()
	if d.Sequence, d.Layer = !frame.inArray, frame.name; bytes.HasPrefix(start, []byte(recordSeparator)) {
		d.Separator = recordSeparator
	}
	if len(s.crs) > 0 {
		d.CRS = string(appendCompactJSON(nil, []byte(slices.Min(slices.Collect(maps.Keys(s.crs))))))
	}
	types := s.properties.members
	if s.id.seen {
		types = append([]*jsonType{&s.id}, types...)
	}
	for i, t := range types {
		column := source.Column{Name: fields[i].Name}
		if t == &s.id {
			column.Role = source.RoleID
		}
		// If some of the values were strings, the stored text no longer shows which ones.
		if t.reading == 0 && t.spelling == (source.Spelling{}) {
			column.Type = typeJSON
		}
		d.Columns = append(d.Columns, column)
	}
	return d
}
