package csv

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// minHexWKB is the length of the shortest geometry in hexadecimal: byte order, type and a count.
const minHexWKB = 18

// hasSRID is the flag of extended WKB that says that an SRID follows the type.
const hasSRID = 0x20000000

var (
	shapeNames     = []string{"geometry", "geom", "wkt", "thegeom", "wktgeom", "geomwkt", "geometrywkt", "wktgeometry", "wkbgeometry", "wkb", "shape"}
	longitudeWords = []string{"longitude", "lon", "lng", "long", "longitud", "decimallongitude"}
	latitudeWords  = []string{"latitude", "lat", "latitud", "decimallatitude"}
	eastingNames   = []string{"x", "easting", "pointx", "xcoord", "coordx", "xcoordinate"}
	northingNames  = []string{"y", "northing", "pointy", "ycoord", "coordy", "ycoordinate"}
	wktWords       = []string{
		"POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON", "GEOMETRYCOLLECTION",
		"CIRCULARSTRING", "COMPOUNDCURVE", "CURVEPOLYGON", "MULTICURVE", "MULTISURFACE", "POLYHEDRALSURFACE", "TRIANGLE", "TIN",
	}
)

func nameWords(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func isOneOf(names []string, name string) bool {
	return slices.Contains(names, strings.Join(nameWords(name), ""))
}

// shapeReading tells by its start whether a cell is well-known text, or hexadecimal WKB as PostGIS writes it.
func shapeReading(cell []byte) source.Readings {
	if len(cell) >= minHexWKB && cell[0] == '0' && cell[1]|1 == '1' && len(cell)%2 == 0 {
		if _, err := hex.Decode(make([]byte, minHexWKB/2), cell[:minHexWKB]); err == nil {
			return source.AsHexWKB
		}
	}
	_, cell = cutSRID(cell)
	for _, word := range wktWords {
		if len(cell) > len(word) && cell[0]&^0x20 == word[0] && bytes.EqualFold(cell[:len(word)], []byte(word)) {
			rest := bytes.TrimLeft(cell[len(word):], " ZMzm")
			if bytes.EqualFold(rest, []byte("EMPTY")) || len(rest) > 0 && rest[0] == '(' && (bytes.ContainsAny(rest, "0123456789") || bytes.Contains(rest, []byte("EMPTY"))) {
				return source.AsWKT
			}
		}
	}
	return 0
}

// cutSRID splits off PostGIS's prefix. The SRID is 0 without one.
func cutSRID(wkt []byte) (srid int, rest []byte) {
	if len(wkt) > 5 && wkt[4] == '=' && bytes.EqualFold(wkt[:4], []byte("SRID")) {
		number, rest, _ := bytes.Cut(wkt[5:], []byte{';'})
		srid, _ = strconv.Atoi(string(number))
		return max(srid, 0), rest
	}
	return 0, wkt
}

// sridOf returns the SRID in a cell of either kind of shape, or 0.
func sridOf(cell []byte) int {
	var head [minHexWKB / 2]byte
	if shapeReading(cell) != source.AsHexWKB {
		srid, _ := cutSRID(cell)
		return srid
	}
	_, _ = hex.Decode(head[:], cell[:minHexWKB])
	var order binary.ByteOrder = binary.BigEndian
	if head[0] == 1 {
		order = binary.LittleEndian
	}
	if order.Uint32(head[1:])&hasSRID == 0 {
		return 0
	}
	return int(order.Uint32(head[5:]))
}

// coordinatePair is two columns whose names say that they are a position.
type coordinatePair struct {
	x, y    int
	certain bool // by name alone; others must also hold only numbers
}

// coordinatePairs lists the candidates, the likeliest first. Names such as stop_lon and stop_lat pair up by their other words.
func coordinatePairs(names []string) (pairs []coordinatePair) {
	otherWords := func(name string, axis []string) (string, bool) {
		words := nameWords(name)
		at := slices.IndexFunc(words, func(word string) bool { return slices.Contains(axis, word) })
		if at < 0 {
			return "", false
		}
		return strings.Join(slices.Delete(words, at, at+1), " "), true
	}
	latitudes := map[string]int{}
	for y, name := range slices.Backward(names) {
		if rest, ok := otherWords(name, latitudeWords); ok {
			latitudes[rest] = y
		}
	}
	for x, name := range names {
		rest, ok := otherWords(name, longitudeWords)
		if y, paired := latitudes[rest]; ok && paired && rest == "" {
			return []coordinatePair{{x, y, true}}
		} else if ok && paired {
			pairs = append(pairs, coordinatePair{x, y, false})
		}
	}
	x := slices.IndexFunc(names, func(name string) bool { return isOneOf(eastingNames, name) })
	y := slices.IndexFunc(names, func(name string) bool { return isOneOf(northingNames, name) })
	if x >= 0 && y >= 0 {
		pairs = append(pairs, coordinatePair{x, y, false})
	}
	return pairs
}

func namesGeometry(names []string) bool {
	return len(coordinatePairs(names)) > 0 || slices.ContainsFunc(names, func(name string) bool { return isOneOf(shapeNames, name) })
}

// findShapes returns the column that holds the geometry as text, or -1. A column with a name such as "geometry"
// counts even if some values are invalid, so that they are reported. Any other column must be valid WKT throughout.
func findShapes(columns []csvColumn) int {
	named := slices.IndexFunc(columns, func(c csvColumn) bool { return c.saw&sawShape != 0 && isOneOf(shapeNames, c.name) })
	if named >= 0 {
		return named
	}
	return slices.IndexFunc(columns, func(c csvColumn) bool { return c.saw&sawShape != 0 && c.ruledOut&source.AsWKT == 0 })
}

// findCoordinates returns the columns that hold each row's position.
func findCoordinates(columns []csvColumn) (coordinatePair, bool) {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	numeric := func(i int) bool { return ^columns[i].ruledOut&asNumber != 0 }
	for _, pair := range coordinatePairs(names) {
		if pair.certain || numeric(pair.x) && numeric(pair.y) {
			return pair, true
		}
	}
	return coordinatePair{}, false
}

// csvShapes makes the WKB of one row after another. Its results are nil for no geometry, and last until the next call.
type csvShapes struct{ wkb, decoded []byte }

func (s *csvShapes) parse(cell []byte, srid int) (_ []byte, err error) {
	if len(cell) == 0 || isMarker(cell) {
		return nil, nil
	}
	if own := sridOf(cell); own != srid && own != 0 {
		return nil, fmt.Errorf("its SRID is %d, which differs from the first geometry's; reproject the rows to one CRS", own)
	}
	if shapeReading(cell) != source.AsHexWKB {
		s.wkb, err = geo.ParseCurvedWKT(s.wkb[:0], cell)
	} else if s.decoded, err = hex.AppendDecode(s.decoded[:0], cell); err == nil {
		s.wkb, err = source.AppendISO(s.wkb[:0], s.decoded)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", source.Excerpt(cell), err)
	}
	return s.wkb, nil
}

func (s *csvShapes) point(cells [][]byte, pair coordinatePair, columns []csvColumn) ([]byte, error) {
	var point [2]float64
	missing := false
	for axis, i := range [...]int{pair.x, pair.y} {
		value, ok := parseFloat(cells[i])
		if len(cells[i]) == 0 || isMarker(cells[i]) || math.IsNaN(value) {
			missing = true
		} else if !ok || math.IsInf(value, 0) {
			return nil, fmt.Errorf("%s in column %q is not a coordinate; write a plain number such as -74.006, or leave it empty", source.Excerpt(cells[i]), columns[i].name)
		}
		point[axis] = value
	}
	if missing {
		return nil, nil
	}
	s.wkb = geo.AppendPoint(s.wkb[:0], point[0], point[1])
	return s.wkb, nil
}
