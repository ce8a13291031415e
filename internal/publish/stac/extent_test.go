package stac

import "testing"

func TestOnlyANearOrUnknownExtentIsMerelyRougher(t *testing.T) {
	document := func(box ...float64) *Object {
		doc := &Object{}
		doc.Set("extent", map[string]any{"spatial": map[string]any{"bbox": [][]float64{box}}})
		return doc
	}
	newer := document(1, 50, 2, 51)
	for older, want := range map[*Object]bool{
		document(1.0001, 50, 2, 51): true, document(-180, -90, 180, 90): true,
		document(1, 50, 2, 50.5): false, newer: false, {}: false,
	} {
		if IsRougherExtent(older, newer) != want {
			t.Errorf("%v: want %v", Box(older), want)
		}
	}
}
