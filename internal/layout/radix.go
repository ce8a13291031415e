package layout

import (
	"cmp"
	"slices"

	"github.com/firn/firn/internal/geo"
)

// radixSort joins lists of entries in the order of their positions, keeping the order of equal ones.
func radixSort(lists [][]entry) []entry {
	const digitBits, digits, passes = 11, 1 << 11, geo.CurveBits/11 + 1
	count := 0
	for _, list := range lists {
		count += len(list)
	}
	if count < digits {
		all := slices.Concat(lists...)
		slices.SortStableFunc(all, func(a, b entry) int { return cmp.Compare(a.position, b.position) })
		return all
	}
	starts := new([passes][digits]int)
	for _, list := range lists {
		for _, e := range list {
			for pass := range passes {
				starts[pass][e.position>>(pass*digitBits)%digits]++
			}
		}
	}
	sorted, spare := preferHugePages(make([]entry, count)), preferHugePages(make([]entry, count))
	for pass := range passes {
		next, shift, total := &starts[pass], pass*digitBits&63, 0
		for digit, count := range next {
			next[digit], total = total, total+count
		}
		for _, list := range lists {
			for _, e := range list {
				digit := e.position >> shift % digits
				spare[next[digit]] = e
				next[digit]++
			}
		}
		sorted, spare = spare, sorted
		lists = [][]entry{sorted}
	}
	return sorted
}
