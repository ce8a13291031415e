// Package geo knows geometries (WKB and its text forms), coordinate reference
// systems, and the GeoParquet metadata that describes both.
package geo

import (
	"encoding/json"
	"fmt"
	"math"
)

// Box is a closed rectangle. Only a longitude-latitude window or extent may
// have XMin > XMax, which means that it crosses the antimeridian.
type Box struct{ XMin, YMin, XMax, YMax float64 }

// EmptyBox returns the box that holds nothing, and that Union leaves out.
func EmptyBox() Box {
	inf := math.Inf(1)
	return Box{inf, inf, -inf, -inf}
}

// IsEmpty reports whether the box holds no point.
func (b Box) IsEmpty() bool { return b.YMin > b.YMax }

// Union returns the smallest box that holds both. Neither may cross the antimeridian.
func (b Box) Union(o Box) Box {
	return Box{min(b.XMin, o.XMin), min(b.YMin, o.YMin), max(b.XMax, o.XMax), max(b.YMax, o.YMax)}
}

// Middle is the centre of a box that is not empty.
func (b Box) Middle() (x, y float64) { return b.XMin/2 + b.XMax/2, b.YMin/2 + b.YMax/2 }

// Contains reports whether the box holds all of another. Neither may cross the antimeridian.
func (b Box) Contains(o Box) bool {
	return b.XMin <= o.XMin && o.XMax <= b.XMax && b.YMin <= o.YMin && o.YMax <= b.YMax
}

// Intersects reports whether the boxes share a point. Neither may cross the antimeridian.
func (b Box) Intersects(o Box) bool {
	return b.XMin <= o.XMax && o.XMin <= b.XMax && b.YMin <= o.YMax && o.YMin <= b.YMax
}

// with grows the box to hold a point. It is faster than min and max, which order NaNs.
func (b Box) with(x, y float64) Box {
	if x < b.XMin {
		b.XMin = x
	}
	if x > b.XMax {
		b.XMax = x
	}
	if y < b.YMin {
		b.YMin = y
	}
	if y > b.YMax {
		b.YMax = y
	}
	return b
}

// MarshalJSON writes [xmin, ymin, xmax, ymax], or null for an empty box.
func (b Box) MarshalJSON() ([]byte, error) {
	if b.IsEmpty() {
		return []byte("null"), nil
	}
	return json.Marshal([4]float64{b.XMin, b.YMin, b.XMax, b.YMax})
}

// UnmarshalJSON reads a bbox of two, three or four dimensions, and keeps the first two.
func (b *Box) UnmarshalJSON(data []byte) error {
	var v []float64
	if err := json.Unmarshal(data, &v); err != nil {
		return err
	}
	switch n := len(v); n {
	case 0:
		*b = EmptyBox()
	case 4, 6, 8:
		*b = Box{v[0], v[1], v[n/2], v[n/2+1]}
	default:
		return fmt.Errorf("a bbox has 4, 6 or 8 numbers, not %d", n)
	}
	return nil
}

// RoundedOut returns a box round b that compresses well: each side moves out by less than a millionth of its coordinate.
func (b Box) RoundedOut() Box {
	return Box{roundDown(b.XMin), roundDown(b.YMin), -roundDown(-b.XMax), -roundDown(-b.YMax)}
}

// RoundedIn returns sides just inside those of b. If [Box.RoundedOut] of another box reaches them all, that box meets b.
func (b Box) RoundedIn() Box {
	below := func(v float64) float64 { return math.Nextafter(roundDown(v), math.Inf(-1)) }
	return Box{-below(-b.XMin), -below(-b.YMin), below(b.XMax), below(b.YMax)}
}

// roundDown keeps the top 32 bits of a number, 21 of which are significant.
func roundDown(v float64) float64 {
	bits := math.Float64bits(v)
	if v < 0 {
		bits += math.MaxUint32
	}
	return math.Float64frombits(bits &^ math.MaxUint32)
}
