package source

import (
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/firn/firn/internal/iceberg/columns"
)

// Leaf is a column, or a part of a nested one, that has no parts itself.
type Leaf struct {
	Path []string
	Type arrow.DataType

	guess *Guess // nil where the file declares the type
}

// Leaves lists the leaves of the schema in order.
func (s *Source) Leaves() (leaves []*Leaf) {
	var visit func(parent []string, fields []arrow.Field)
	visit = func(parent []string, fields []arrow.Field) {
		for _, field := range fields {
			path, members := append(slices.Clip(parent), field.Name), columns.Children(field.Type)
			if len(members) == 0 {
				leaves = append(leaves, &Leaf{path, field.Type, s.Guesses[GuessKey(path)]})
			}
			visit(path, members)
		}
	}
	visit(nil, s.Schema.Fields())
	return leaves
}

// GuessesTypes reports whether a format declares no types, so that they are guessed from the values.
func GuessesTypes(format string) bool {
	inner := format[strings.LastIndexByte(format, ' ')+1:] // of "zipped CSV"
	return inner == "CSV" || inner == "GeoJSON" || inner == "XLSX"
}

// Allows reports whether the leaf can be read as a type without changing any value.
func (l *Leaf) Allows(t arrow.DataType) bool {
	return arrow.TypeEqual(l.Type, t) || l.guess != nil && l.guess.allows(t)
}

// ReadAs takes the result of [Source.Leaves], in which some have been given a type that they allow.
func (s *Source) ReadAs(leaves []*Leaf) {
	s.Schema = arrow.NewSchema(columns.MapFields(s.Schema.Fields(), func(field arrow.Field) arrow.Field {
		if len(columns.Children(field.Type)) == 0 {
			field.Type, leaves = leaves[0].Type, leaves[1:]
		}
		return field
	}), nil)
}

// ReadAsText has a top-level column whose type was guessed give its values as the file spells them.
func (s *Source) ReadAsText(name string) {
	if s.Guesses[name] == nil {
		return
	}
	fields := s.Schema.Fields()
	fields[s.Schema.FieldIndices(name)[0]].Type = arrow.BinaryTypes.String
	s.Schema = arrow.NewSchema(fields, nil)
}

// GuessKey is the key of a leaf in [Source.Guesses].
func GuessKey(path []string) string { return strings.Join(path, "\x00") }

// Guess is what the survey of a text file learned about a leaf. The values alone do not decide its type: 2 may be a
// double, and 28001 a postcode.
type Guess struct {
	First    arrow.DataType
	Fits     Readings
	Numbers  NumberRange
	Spelling Spelling
	Moments  Moments
	// Unseen is a leaf with only nulls, and Unquoted one whose numbers and text are written alike.
	Unseen, Unquoted bool
}

func (g *Guess) allows(t arrow.DataType) bool {
	if arrow.TypeEqual(g.First, t) || g.Unseen && len(columns.Children(t)) == 0 {
		return true
	}
	numeric := columns.IsNumber(g.First)
	whole := numeric && g.Numbers.fraction == 0
	text := g.First.ID() == arrow.STRING && (g.Unquoted || g.Fits&AsString != 0)
	quoted := text && !g.Unquoted
	switch t := t.(type) {
	case *extensions.UUIDType:
		return text && !g.Spelling.notUUID
	case *arrow.Time64Type:
		return text && !g.Spelling.notTime && t.Unit == arrow.Microsecond
	case *arrow.StringType:
		return g.Unquoted
	case *arrow.Int32Type:
		return whole && (g.Numbers.whole <= 9 || g.Fits&AsInt != 0 && g.Numbers.largest <= math.MaxInt32)
	case *arrow.Int64Type:
		return whole && g.Numbers.whole <= longDigits
	case *arrow.Float64Type:
		return numeric && g.Fits&AsFloat != 0
	case *arrow.Decimal128Type:
		return numeric && g.Numbers.whole <= int(t.Precision-t.Scale) && g.Numbers.fraction <= int(t.Scale)
	case *arrow.Date32Type:
		return quoted && g.Moments.allow(inDate)
	case *arrow.TimestampType:
		if t.TimeZone != "" {
			return t.Unit == arrow.Microsecond && quoted && g.Moments.allow(inInstant)
		}
		return t.Unit == arrow.Microsecond && (g.First.ID() == arrow.DATE32 || quoted && g.Moments.allow(inLocalTime))
	}
	return false
}

// NumberRange is the most digits that some numbers have before and after the point, and their largest mantissa.
type NumberRange struct {
	whole, fraction int
	largest         uint64
}

// Note widens the range to hold a number.
func (r *NumberRange) Note(n *Numeral) {
	mantissa, digits, scale := n.reduced()
	r.Merge(NumberRange{digits + scale, -scale, mantissa})
}

// NoteNonFinite widens the range to hold NaN and infinity.
func (r *NumberRange) NoteNonFinite() { r.whole = math.MaxInt }

// Merge widens the range to hold another.
func (r *NumberRange) Merge(other NumberRange) {
	*r = NumberRange{max(r.whole, other.whole), max(r.fraction, other.fraction), max(r.largest, other.largest)}
}
