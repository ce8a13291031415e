package geo

import (
	"math"
	"sync"
)

// CurveBits is how many bits a position on the curve has. A step is under half a metre on earth.
const CurveBits = 2 * axisBits

const (
	axisBits = 27
	// cellAxisBits is the number of bits on each axis of a four-character geohash.
	cellAxisBits = 10
)

// CurveLonLat returns a point's position along a Hilbert curve over the world. The curve's
// squares are geohash cells, so [CellOf] can tell the geohash from the position.
func CurveLonLat(lon, lat float64) uint64 {
	if lon > 180 {
		lon -= 360
	} else if lon < -180 {
		lon += 360
	}
	return hilbert(gridStep(lon/360), gridStep(lat/180))
}

// CurvePlane is like [CurveLonLat], for coordinates that cannot be converted to longitude and latitude. Its step is
// one unit.
func CurvePlane(x, y float64) uint64 {
	return hilbert(gridStep(x/(1<<axisBits)), gridStep(y/(1<<axisBits)))
}

// gridStep spreads -0.5 to 0.5 over the grid.
func gridStep(share float64) uint32 {
	switch step := math.Floor(share*(1<<axisBits)) + 1<<(axisBits-1); { // faster than min and max, which order NaNs
	case step < 0:
		return 0
	case step < 1<<axisBits:
		return uint32(step)
	}
	return 1<<axisBits - 1
}

// The curve turns as it descends: a square is visited as is, or with its axes swapped, flipped or both.
const swapped, flipped = 1, 2

func hilbertStep(turn, x, y uint8) (quadrant, next uint8) {
	if turn&flipped != 0 {
		x, y = x^1, y^1
	}
	if turn&swapped != 0 {
		x, y = y, x
	}
	quadrant = 3*x ^ y
	return quadrant, turn ^ [4]uint8{swapped, 0, 0, swapped | flipped}[quadrant]
}

// hilbertTable takes three steps at once: from turn, x and y to the next turn and three quadrants.
var hilbertTable = sync.OnceValue(func() *[256]uint8 {
	var steps [256]uint8
	for i := range steps {
		turn, quadrants := uint8(i>>6), uint8(0)
		for bit := 2; bit >= 0; bit-- {
			var quadrant uint8
			quadrant, turn = hilbertStep(turn, uint8(i>>(3+bit)&1), uint8(i>>bit&1))
			quadrants = quadrants<<2 | quadrant
		}
		steps[i] = turn<<6 | quadrants
	}
	return &steps
})

func hilbert(x, y uint32) (position uint64) {
	steps, step := hilbertTable(), uint8(0)
	for shift := axisBits - 3; shift >= 0; shift -= 3 {
		step = steps[step&0xC0|uint8(x>>shift&7<<3|y>>shift&7)]
		position = position<<6 | uint64(step&0x3F)
	}
	return position
}

// CellShift is how many low bits of a position lie within one [Cell].
const CellShift = CurveBits - 2*cellAxisBits

// Cell is a geohash of four characters, five bits each.
type Cell uint32

// InOneCell reports whether all of a box of longitudes and latitudes has one geohash of four characters.
func InOneCell(b Box) bool {
	const cells = 1 << cellAxisBits
	return math.Floor(b.XMin/360*cells) == math.Floor(b.XMax/360*cells) && math.Floor(b.YMin/180*cells) == math.Floor(b.YMax/180*cells)
}

// CellOf returns the cell that holds a position from [CurveLonLat].
func CellOf(position uint64) (cell Cell) {
	turn := uint8(0)
	for shift := CurveBits - 2; shift >= CellShift; shift -= 2 {
		for xy := range uint8(4) {
			if quadrant, next := hilbertStep(turn, xy>>1, xy&1); quadrant == uint8(position>>shift&3) {
				cell, turn = cell<<2|Cell(xy), next
				break
			}
		}
	}
	return cell
}

// Geohash returns the cell's first characters, up to four.
func (c Cell) Geohash(length int) string {
	const digits = "0123456789bcdefghjkmnpqrstuvwxyz"
	return string([]byte{digits[c>>15&31], digits[c>>10&31], digits[c>>5&31], digits[c&31]}[:length])
}
