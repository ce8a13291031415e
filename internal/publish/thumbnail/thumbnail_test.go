package thumbnail

import (
	"bytes"
	"image/jpeg"
	"testing"

	"github.com/firn/firn/internal/geo"
)

func TestShapesAreWhereTheyBelong(t *testing.T) {
	m := New(geo.Box{XMax: 100, YMax: 100}, false)
	for _, text := range []string{
		"POLYGON ((0 0, 60 0, 60 60, 0 60, 0 0), (20 20, 40 20, 40 40, 20 40, 20 20))", "LINESTRING (0 80, 60 80)", "POINT (90 90)",
		"POINT EMPTY", "LINESTRING (1e300 -1e300, 1e301 -1e300)",
	} {
		wkb, err := geo.ParseWKT(nil, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		m.Add(wkb)
	}
	picture, err := jpeg.Decode(bytes.NewReader(m.JPEG()))
	if err != nil {
		t.Fatal(err)
	}
	for at, want := range map[[2]float64]bool{{10, 10}: true, {30, 30}: false, {30, 80}: true, {30, 70}: false, {90, 90}: true, {90, 10}: false} {
		const scale = Height * (1 - 2*margin) / 100
		red, _, _, _ := picture.At(int(Width/2+(at[0]-50)*scale), int(Height/2-(at[1]-50)*scale)).RGBA()
		if inked := red>>8 < 220; inked != want {
			t.Errorf("at %v the red is %d", at, red>>8)
		}
	}
}
