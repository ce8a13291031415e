package csv

import (
	"bytes"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/source"
)

// The types of a [source.Column].
const (
	typeHex   = "hex"   // geometry in hexadecimal WKB
	typePoint = "point" // numbers with a decimal point, in a file that also has decimal commas
)

// dateOrders holds the values of [source.Column.DateOrder].
var dateOrders = map[source.Readings]string{source.AsDayFirst: "dmy", source.AsMonthFirst: "mdy"}

// dialect describes how the file writes each of the fields that were read from it.
func (t *csvTable) dialect(in *source.Input, fields []arrow.Field) *source.Dialect {
	d, start := in.TextDialect()
	d.Separator, d.SeparatorLine = string([]byte{t.separator}), bytes.HasPrefix(bytes.ToLower(start), []byte{'s', 'e', 'p', '=', t.separator})
	if t.srid != 0 {
		d.CRS = strconv.Itoa(t.srid)
	}
	for _, i := range t.kept {
		d.DecimalComma = d.DecimalComma || t.columns[i].reading == source.AsCommaFloat
	}
	for field, i := range t.kept {
		c, spelled := &t.columns[i], source.Column{Name: fields[field].Name}
		if c.reading != 0 && c.saw&sawMarker != 0 {
			spelled.Null = "NA"
		}
		if c.saw&sawSwappable != 0 {
			spelled.DateOrder = dateOrders[c.reading]
		}
		if c.name != spelled.Name {
			spelled.Title = c.name
		}
		switch {
		case i == t.shapes:
			spelled.Role = source.RoleGeometry
		case t.position != nil && i == t.position.x:
			spelled.Role = source.RoleX
		case t.position != nil && i == t.position.y:
			spelled.Role = source.RoleY
		}
		if i == t.shapes && shapeReading(c.firstShape.start) == source.AsHexWKB {
			spelled.Type = typeHex
		} else if d.DecimalComma && c.reading == source.AsFloat {
			spelled.Type = typePoint
		}
		d.Columns = append(d.Columns, spelled)
	}
	return d
}
