package layout

import (
	"cmp"
	"runtime"
	"slices"
	"sync"

	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/hugepage"
)

// radixSort joins lists of entries in the order of their positions, keeping the order of equal ones.
// Each pass sorts by one digit of the position, the lowest first, with a share of the entries on each core.
func radixSort(lists [][]entry) []entry {
	count := 0
	for _, list := range lists {
		count += len(list)
	}
	if count < digits {
		all := slices.Concat(lists...)
		slices.SortStableFunc(all, func(a, b entry) int { return cmp.Compare(a.position, b.position) })
		return all
	}
	sorted, spare := hugepage.Make[entry](count)[:0], hugepage.Make[entry](count)
	for _, list := range lists {
		sorted = append(sorted, list...)
	}
	share := max(count/runtime.GOMAXPROCS(0)+1, 16*digits)
	for shift := 0; shift <= geo.CurveBits; shift += digitBits {
		distribute(spare, slices.Collect(slices.Chunk(sorted, share)), shift)
		sorted, spare = spare, sorted
	}
	return sorted
}

const digitBits, digits = 11, 1 << 11

// distribute copies the entries of all shares in the order of one digit.
func distribute(to []entry, shares [][]entry, shift int) {
	places := make([][digits]int, len(shares))
	eachShare := func(work func(share []entry, places *[digits]int, shift int)) {
		var all sync.WaitGroup
		for i, share := range shares {
			all.Go(func() { work(share, &places[i], shift) })
		}
		all.Wait()
	}
	eachShare(func(share []entry, counts *[digits]int, shift int) {
		for _, e := range share {
			counts[e.position>>(shift&63)%digits]++
		}
	})
	total := 0
	for digit := range digits {
		for i := range places {
			places[i][digit], total = total, total+places[i][digit]
		}
	}
	eachShare(func(share []entry, next *[digits]int, shift int) {
		for _, e := range share {
			digit := e.position >> (shift & 63) % digits
			to[next[digit]] = e
			next[digit]++
		}
	})
}
