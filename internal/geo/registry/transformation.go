package registry

import (
	"encoding/json"
	"slices"
	"strings"
)

// Transformation is one of the ways from a geodetic datum to WGS 84 that need no grid.
// A chain of several is given as one.
type Transformation struct {
	// Area is where it may be used: west, south, east and north, in degrees.
	Area [4]float64 `json:"area"`
	// Accuracy is in metres, or -1 if none is stated.
	Accuracy float64 `json:"accuracy"`

	// Offset is added to the longitude and latitude first, in degrees.
	Offset [2]float64 `json:"offset"`
	// Matrix, times a geocentric position and 1, gives what to add to that position. It may be nil.
	Matrix *[3][4]float64 `json:"matrix"`
	// SemiMajor and Flattening give the ellipsoid that Matrix starts from.
	SemiMajor  float64 `json:"a"`
	Flattening float64 `json:"f"`

	// IsBallpark marks PROJ's last resort, which treats the datum as WGS 84 however far apart they are.
	IsBallpark bool `json:"ballpark"`
	// IsOffshore marks a transformation for use at sea, whose bounding box also includes land.
	IsOffshore bool `json:"offshore"`
	// WinsTies marks one that PROJ keeps when another is as accurate over a smaller area.
	WinsTies bool `json:"wins_ties"`
}

// Transformations returns those that PROJ chooses among for a CRS on a geodetic datum, in PROJ's order.
// A CRS with an unknown code, or none, gets those of the whole datum. It returns false for a CRS that
// must not be placed, because its name and its definition give different prime meridians.
func (d Datum) Transformations(code string) (chosen []Transformation, ok bool) {
	// The key sorts beside the datum's own, so both are nearly always in one block.
	value, found := lookup("geodetic_datum " + Fold(d.Name) + " transformations")
	if !found {
		return nil, true
	}
	var entry struct {
		All      []json.RawMessage `json:"all"`
		Unplaced []string          `json:"unplaced"`
		// The first list is the whole datum's.
		Lists []struct {
			Codes   string `json:"codes"`
			Indexes []int  `json:"indexes"`
		} `json:"lists"`
	}
	must(0, json.Unmarshal([]byte(value), &entry))
	indexes := entry.Lists[0].Indexes
	for _, list := range entry.Lists {
		if slices.Contains(strings.Fields(list.Codes), code) {
			indexes = list.Indexes
		}
	}
	chosen = make([]Transformation, len(indexes))
	for i, index := range indexes {
		must(0, json.Unmarshal(entry.All[index], &chosen[i]))
	}
	return chosen, !slices.Contains(entry.Unplaced, code)
}
