package layout

import (
	"maps"
	"slices"

	"github.com/firn/firn/internal/format/parquet/leaf"
	"github.com/firn/firn/internal/geo"
)

// Derived holds the field ids of the columns that are added to a table's rows. Zero is none.
type Derived struct {
	// Asset is the key of the asset that a row came from, and null for other writers' rows.
	Asset int `json:"asset,omitempty"`
	// Box is xmin, ymin, xmax and ymax of the primary geometry, in its own coordinates.
	Box [4]int `json:"bbox,omitzero"`
	// Geohash holds the geohash columns by their length.
	Geohash map[int]int `json:"geohash,omitempty"`
	// From is the geometry column that Box and Geohash were worked out from, if that is known.
	From int `json:"from,omitempty"`
}

// IDs lists all the derived columns.
func (d Derived) IDs() []int {
	var ids []int
	for _, id := range append(d.Box[:], d.Geohash[3], d.Geohash[4], d.Asset) {
		if id != 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

// Equal reports whether both name the same columns.
func (d Derived) Equal(other Derived) bool {
	return d.Asset == other.Asset && d.From == other.From && d.Box == other.Box && maps.Equal(d.Geohash, other.Geohash)
}

// derive adds the fills of the derived columns that the table has and the rows allow, and returns those columns.
func (c *completion) derive(d Derived, at map[int]int) (derived []int) {
	if column, has := at[d.Asset]; has {
		derived = append(derived, column)
		c.fills = append(c.fills, func(made []leaf.Column, rows groupRows) {
			resetTexts(&made[column])
			appendTexts(&made[column], rows.key, len(rows.positions))
		})
	}
	for length, id := range d.Geohash {
		if column, has := at[id]; has && c.located() {
			derived = append(derived, column)
			c.fills = append(c.fills, func(made []leaf.Column, rows groupRows) { fillGeohashes(&made[column], rows.positions, length) })
		}
	}
	if len(c.geometries) == 0 {
		return derived
	}
	primary := c.geometries[0]
	geometry := c.stored.ColumnIndexByNode(c.stored.Root().Field(primary.index))
	var sides [4]int
	for i, id := range d.Box {
		var has bool
		if sides[i], has = at[id]; !has {
			return derived
		}
	}
	c.fills = append(c.fills, func(made []leaf.Column, rows groupRows) {
		fillBoxes([4]*leaf.Column{&made[sides[0]], &made[sides[1]], &made[sides[2]], &made[sides[3]]},
			&rows.held[len(rows.held)-1], &rows.held[geometry], primary.IsSpherical(), c.roundBoxes)
	})
	return append(derived, sides[:]...)
}

func resetTexts(to *leaf.Column) {
	to.Reset()
	to.Dictionary.Reset()
}

// appendTexts adds so many rows of a text, or of nulls if it is empty.
func appendTexts(to *leaf.Column, text string, rows int) {
	tag := uint16(0)
	if text != "" {
		to.Dictionary.Append([]byte(text))
		tag = to.Literal + uint16(to.Dictionary.Len())
	}
	var tags []uint16
	to.Tags, tags = leaf.Extend(to.Tags, rows)
	leaf.Fill(tags, tag)
}

func fillGeohashes(to *leaf.Column, positions []uint64, length int) {
	resetTexts(to)
	for len(positions) > 0 {
		text, rows := geohash(positions[0], length), 0
		for rows < len(positions) && geohash(positions[rows], length) == text {
			rows += inSameCell(positions[rows:])
		}
		appendTexts(to, text, rows)
		positions = positions[rows:]
	}
}

func inSameCell(positions []uint64) int {
	rows, _ := slices.BinarySearch(positions, (positions[0]>>geo.CellShift+1)<<geo.CellShift)
	return rows
}
