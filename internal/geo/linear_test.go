package geo

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func linearizedXY(t *rapid.T, a, b, c [2]float64) (line [][2]float64) {
	wkb, err := ParseCurvedWKT(nil, fmt.Appendf(nil, "CIRCULARSTRING (%v %v, %v %v, %v %v)", a[0], a[1], b[0], b[1], c[0], c[1]))
	if err != nil || !IsCurved(wkb) {
		t.Fatal(err)
	}
	wkb, hasArcs, err := Linearize(nil, wkb)
	if err != nil || !hasArcs || IsCurved(wkb) {
		t.Fatal(hasArcs, err)
	}
	line = make([][2]float64, binary.LittleEndian.Uint32(wkb[5:]))
	if _, err := binary.Decode(wkb[9:], binary.LittleEndian, line); err != nil {
		t.Fatal(err)
	}
	return line
}

func TestAnArcIsFollowedCloselyInEitherDirection(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const x, y, radius = 500_000, 5_400_000, 30
		at := func(degrees int) [2]float64 {
			sin, cos := math.Sincos(float64(degrees%360) * math.Pi / 180)
			return [2]float64{x + radius*cos, y + radius*sin}
		}
		start, sweep := rapid.IntRange(0, 359).Draw(t, "start"), rapid.IntRange(2, 360).Draw(t, "sweep")
		middle := 180 // of a whole circle
		if sweep < 360 {
			middle = rapid.IntRange(1, sweep-1).Draw(t, "middle")
		}
		a, b, c := at(start), at(start+middle), at(start+sweep)
		line, length := linearizedXY(t, a, b, c), 0.0
		for i, v := range line[1:] {
			length += math.Hypot(v[0]-line[i][0], v[1]-line[i][1])
			if math.Abs(math.Hypot(v[0]-x, v[1]-y)-radius) > 1e-4 {
				t.Fatalf("%v is off the circle", v)
			}
		}
		if want := radius * float64(sweep) * math.Pi / 180; line[0] != a || line[len(line)-1] != c || math.Abs(length/want-1) > 3e-4 {
			t.Fatalf("the line is %g long, not %g: %v", length, want, line)
		}
		back := linearizedXY(t, c, b, a)
		if slices.Reverse(back); sweep < 360 && !slices.Equal(back, line) {
			t.Fatalf("backwards it is %v, not %v", back, line)
		}
	})
}
