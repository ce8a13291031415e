package geopackage

import (
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/firn/firn/internal/format/source"
)

func TestVarintsAndRecordsAreReadBack(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var records recordEncoder
	for columns := 1; columns < 300; columns++ {
		row := make([]source.Datum, columns)
		for i := range row {
			n := r.Uint64() >> r.IntN(64)
			if got, rest := sqliteVarint(appendVarint(nil, n)); got != n || len(rest) > 0 {
				t.Fatalf("%d came back as %d", n, got)
			}
			row[i] = []source.Datum{{}, integer(int64(n)), integer(-int64(n)), {Kind: source.RealDatum, Real: math.Sqrt(float64(n))}, {Kind: source.TextDatum, Bytes: []byte("text")}}[r.IntN(5)]
		}
		got := make([]source.Datum, columns)
		if _, err := decodeRecord(got, records.append([]byte{9}, row...)[1:]); err != nil || !reflect.DeepEqual(got, row) {
			t.Fatalf("%d columns came back as %v, %v", columns, got, err)
		}
	}
}
