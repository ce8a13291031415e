package layout

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/geo"
)

// barelyFilled is the mean number of rows in a cell below which an asset is better off as one file.
const barelyFilled = 2048

// CanLocate reports whether rows in a CRS can be given a geohash.
func CanLocate(crs geo.CRS) bool {
	_, ok := crs.ToLonLat()
	return ok
}

func (s *Sorter) located() bool { return len(s.geometries) > 0 && s.geometries[0].toLonLat != nil }

// Survey notes the cells of some rows for [Sorter.Width], and keeps nothing else of them.
func (s *Sorter) Survey(batch arrow.RecordBatch) error {
	found, entries := s.NewSummary(), everyRow(nil, batch)
	err := s.locate(batch, entries, make([]geo.Box, len(entries)), &found)
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.asset("")
	for _, e := range entries {
		a.cells[e.position>>geo.CellShift]++
	}
	return err
}

// Width returns how many characters of a geohash, up to longest, make partitions that so many
// rows, spread as those seen are, fill with half a row group on average.
func (s *Sorter) Width(longest int, rows int64) int {
	s.sortHeld(0)
	for width := longest; width > 1; width-- {
		all := map[string]bool{}
		for _, a := range s.assets {
			for cell := range a.partitions(width) {
				all[cell] = true
			}
		}
		if int64(len(all))*int64(s.groupRows/2) <= rows {
			return width
		}
	}
	return 1
}

// partitions counts the asset's rows by the start of their geohash, which is "" where they have none.
func (a *asset) partitions(width int) map[string]int64 {
	counts := map[string]int64{}
	for cell, rows := range a.cells {
		counts[geohash(cell<<geo.CellShift, width)] += rows
	}
	return counts
}

func geohash(position uint64, length int) string {
	if position == nowhere || length == 0 {
		return ""
	}
	return geo.CellOf(position).Geohash(length)
}
