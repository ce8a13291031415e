package geo

import (
	"fmt"
	"testing"
)

func TestDefinitionsAreReadBackTheSame(t *testing.T) {
	total, inWKT1 := 0, 0
	for code := 2000; code < 33000; code += 23 {
		crs, ok := lookUp(fmt.Sprint("EPSG:", code))
		if !ok {
			continue
		}
		// Without its code and name, only the definition can tell what it is.
		d := crs.definition()
		d.named = named{Name: "own"}
		crs, _ = d.crs()
		if read, err := ParseCRS(crs.WKT2()); err != nil || !read.Equal(crs) {
			t.Errorf("EPSG:%d came back as %s, %v, from %s", code, read.text(), err, crs.WKT2())
		}
		total++
		if _, fits := crs.WKT1(); fits {
			inWKT1++
		}
	}
	if inWKT1*10 < total*8 {
		t.Errorf("WKT 1 described only %d of %d", inWKT1, total)
	}
	for _, code := range []string{"OGC:CRS84", "EPSG:3857", "EPSG:27700", "EPSG:2263", "EPSG:7415", "EPSG:3035", "EPSG:2056", "EPSG:3413"} {
		crs, _ := ParseCRS(code)
		if text, fits := crs.WKT1(); !fits {
			t.Errorf("%s is not %s", code, text)
		}
	}
}
