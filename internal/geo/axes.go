package geo

import "strings"

// IsNorthingFirst reports whether the CRS's authority puts latitude or northing before longitude or
// easting. Only web services keep to that order.
func (c CRS) IsNorthingFirst() bool {
	if c.IsUnknown() {
		return false
	}
	horizontal, _ := c.definition().horizontal()
	axes := horizontal.System.Axes
	if len(axes) < 2 {
		return false
	}
	if axes[0].Direction == axes[1].Direction { // round a pole
		return strings.EqualFold(axes[0].Name, "northing")
	}
	return axes[0].Direction == "north" && axes[1].Direction == "east"
}

// SwapAxes exchanges the first two numbers of each position in a valid geometry, in place.
func SwapAxes(wkb []byte) {
	(&cursor{rest: wkb}).eachPath(func(r run, _ Type, _ bool) {
		for i := 0; i < len(r.data); i += r.stride() {
			first, second := (*[8]byte)(r.data[i:]), (*[8]byte)(r.data[i+8:])
			*first, *second = *second, *first
		}
	})
}
