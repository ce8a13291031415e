package sink

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSorterIsStableAtAnyMemory(t *testing.T) {
	for _, memory := range []int64{1, 3000, 1 << 30} {
		r, s := rand.New(rand.NewPCG(1, 2)), Sorter{Memory: memory}
		var want [][2][]byte
		for i := range 500 {
			// Keys share their first 16 bytes, or are each other's start.
			key := append(make([]byte, 16*r.IntN(2)), make([]byte, r.IntN(3))...)
			key = append(key, "ab"[:r.IntN(3)]...)
			record := fmt.Append(make([]byte, blockBytes*(i%250/249)), i)
			if err := s.Add(key, record); err != nil {
				t.Fatal(err)
			}
			want = append(want, [2][]byte{key, record})
		}
		slices.SortStableFunc(want, func(a, b [2][]byte) int { return bytes.Compare(a[0], b[0]) })
		for range 2 {
			rest := want
			err := s.Each(t.Context(), func(key, record []byte) error {
				if !bytes.Equal(key, rest[0][0]) || !bytes.Equal(record, rest[0][1]) {
					return fmt.Errorf("the key %q is out of place", key)
				}
				rest = rest[1:]
				return nil
			})
			if err != nil || len(rest) > 0 {
				t.Errorf("memory %d: %v, with %d records left", memory, err, len(rest))
			}
		}
		s.Close()
	}
}
