package thumbnail

import (
	"bytes"
	"image"
	"image/jpeg"
	"math"
	"slices"
)

type colour [3]float32

var (
	paper = colour{247, 249, 251}
	pale  = colour{176, 211, 232}
	blue  = colour{44, 127, 184}
	navy  = colour{12, 40, 92}
)

func (c colour) towards(other colour, share float32) colour {
	for i := range c {
		c[i] += (other[i] - c[i]) * share
	}
	return c
}

// JPEG paints the map. Marks are larger where there are few, and darker where many fall together.
func (m *Map) JPEG() []byte {
	marks := used(m.point) + used(m.line) + used(m.outline) // or tiny polygons would become dots that hide the others
	points := spread(m.point, min(max(260/math.Sqrt(float64(marks)+1), 1), 11))
	lines := spread(m.line, min(max(60_000/float64(used(m.line)+1), 0.5), 2))
	outlines := spread(m.outline, min(60_000/float64(used(m.outline)+1), 1))
	pointShade := shades(points)

	picture := image.NewRGBA(image.Rect(0, 0, Width, Height))
	for pixel := range Width * Height {
		var sum colour
		for part := range fine * fine {
			cell, c := (pixel/Width*fine+part/fine)*gridWidth+pixel%Width*fine+part%fine, paper
			if m.fill[cell] > 0 {
				c = pale
			}
			if outlines[cell] > 0 {
				c = blue
			}
			if lines[cell] > 0 {
				c = blue.towards(navy, 0.35)
			}
			if points[cell] > 0 {
				c = pointShade(points[cell])
			}
			sum = sum.towards(c, 1/float32(part+1))
		}
		copy(picture.Pix[4*pixel:], []byte{byte(sum[0]), byte(sum[1]), byte(sum[2]), 255})
	}
	var out bytes.Buffer
	_ = jpeg.Encode(&out, picture, &jpeg.Options{Quality: 90}) // only the writer could fail
	return out.Bytes()
}

func used(plane []uint16) (cells int) {
	for _, n := range plane {
		if n > 0 {
			cells++
		}
	}
	return cells
}

// spread widens each counted cell to a disc.
func spread(plane []uint16, radius float64) []uint32 {
	wide, reach := make([]uint32, len(plane)), int(radius)
	for cell, n := range plane {
		for dy := -reach; n > 0 && dy <= reach; dy++ {
			half := int(math.Sqrt(radius*radius - float64(dy*dy)))
			for at := cell + dy*gridWidth - half; at <= cell+dy*gridWidth+half; at++ {
				if at >= 0 && at < len(wide) {
					wide[at] += uint32(n)
				}
			}
		}
	}
	return wide
}

// shades spans the counts that occur, on a logarithmic scale. The more crowded the map, the paler a lone point.
func shades(counts []uint32) func(uint32) colour {
	var sample []uint32
	for i := 0; i < len(counts); i += 7 {
		if counts[i] > 0 {
			sample = append(sample, counts[i])
		}
	}
	slices.Sort(sample)
	most := 4.0
	if len(sample) > 0 {
		most = max(most, float64(sample[len(sample)*995/1000]))
	}
	lone := max(0.5-0.5*float64(len(sample)*7)/float64(len(counts))*4, 0.1)
	return func(n uint32) colour {
		share := float32(min(lone+(1-lone)*math.Log(float64(n))/math.Log(most), 1))
		if share < 0.5 {
			return pale.towards(blue, 2*share)
		}
		return blue.towards(navy, 2*share-1)
	}
}
