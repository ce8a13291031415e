package source

import (
	"math"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func TestNumeralRoundsAsTheStandardLibrary(t *testing.T) {
	check := func(t interface{ Fatalf(string, ...any) }, text string) {
		var n Numeral
		want, _ := strconv.ParseFloat(text, 64)
		if !n.Scan([]byte(text), '.') || len(n.Text) != len(text) || math.Float64bits(n.Float()) != math.Float64bits(want) {
			t.Fatalf("%s = %v, want %v", text, n.Float(), want)
		}
	}
	for _, halfway := range []string{"9007199254740993", "9007199254740995", "9007199254740993.001", "4503599627370496.5", "4503599627370497.5", "-0.0", "9999999999999999999"} {
		check(t, halfway)
	}
	rapid.Check(t, func(t *rapid.T) {
		check(t, rapid.StringMatching(`-?[0-9]{1,21}(\.[0-9]{1,21})?([eE][-+]?[0-9]{1,3})?`).Draw(t, "text"))
		for i, state := 0, rapid.Uint64().Draw(t, "seed"); i < 2000; i++ {
			state = state*6364136223846793005 + 1442695040888963407
			digits := strconv.FormatUint(state>>(i%12)|1<<52, 10)
			point := 1 + i%(len(digits)-1)
			check(t, digits[:point]+"."+digits[point:])
		}
	})
}
