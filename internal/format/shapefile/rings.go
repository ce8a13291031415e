package shapefile

import "github.com/firn/firn/internal/format/source"

// AppendRings appends the polygon, or the several, that some rings make by Esri's rules. There must be
// at least one ring, and none may be empty.
func AppendRings(dst []byte, positions source.Positions, rings []source.Span) ([]byte, error) {
	if len(rings) == 1 {
		return positions.AppendPolygon(dst, rings), nil
	}
	return (&shpDecoder{Positions: positions, parts: rings}).appendRings(dst)
}
