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

	guess *guess // nil where the file declares the type
}

// Leaves lists the leaves of the schema in order.
func (s *Source) Leaves() (leaves []*Leaf) {
	var visit func(parent []string, fields []arrow.Field)
	visit = func(parent []string, fields []arrow.Field) {
		for _, field := range fields {
			path, members := append(slices.Clip(parent), field.Name), columns.Children(field.Type)
			if len(members) == 0 {
				leaves = append(leaves, &Leaf{path, field.Type, s.guesses[guessKey(path)]})
			}
			visit(path, members)
		}
	}
	visit(nil, s.Schema.Fields())
	return leaves
}

// GuessesTypes reports whether a format declares no types, so that they are guessed from the values.
func GuessesTypes(format string) bool { return format == "CSV" || format == "GeoJSON" }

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

func guessKey(path []string) string { return strings.Join(path, "\x00") }

// guess is what the survey of a text file found out about a leaf. Its values alone do not settle
// the type: 2 may be a double, and 28001 a postcode.
type guess struct {
	first    arrow.DataType
	fits     readings
	numbers  numberRange
	spelling spelling
	// unseen is a leaf with only nulls, and unquoted one whose numbers and text are written alike.
	unseen, unquoted bool
}

func (g *guess) allows(t arrow.DataType) bool {
	if arrow.TypeEqual(g.first, t) || g.unseen && len(columns.Children(t)) == 0 {
		return true
	}
	numeric := columns.IsNumber(g.first)
	whole := numeric && g.numbers.fraction == 0
	text := g.first.ID() == arrow.STRING && (g.unquoted || g.fits&asString != 0)
	switch t := t.(type) {
	case *extensions.UUIDType:
		return text && !g.spelling.notUUID
	case *arrow.Time64Type:
		return text && !g.spelling.notTime && t.Unit == arrow.Microsecond
	case *arrow.StringType:
		return g.unquoted
	case *arrow.Int32Type:
		return whole && (g.numbers.whole <= 9 || g.fits&asInt != 0 && g.numbers.largest <= math.MaxInt32)
	case *arrow.Int64Type:
		return whole && g.numbers.whole <= longDigits
	case *arrow.Float64Type:
		return numeric && g.fits&asFloat != 0
	case *arrow.Decimal128Type:
		return numeric && g.numbers.whole <= int(t.Precision-t.Scale) && g.numbers.fraction <= int(t.Scale)
	case *arrow.TimestampType:
		return g.first.ID() == arrow.DATE32 && t.Unit == arrow.Microsecond && t.TimeZone == ""
	}
	return false
}

// numberRange is the most digits that some numbers have before and after the point, and their largest mantissa.
type numberRange struct {
	whole, fraction int
	largest         uint64
}

func (r *numberRange) note(n *numeral) {
	mantissa, digits, scale := n.reduced()
	r.merge(numberRange{digits + scale, -scale, mantissa})
}

func (r *numberRange) noteNonFinite() { r.whole = math.MaxInt }

func (r *numberRange) merge(other numberRange) {
	*r = numberRange{max(r.whole, other.whole), max(r.fraction, other.fraction), max(r.largest, other.largest)}
}
