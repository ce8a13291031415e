package main

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/firn/firn/internal/disk"
)

// parcel is a plot of land in an invented town. Its outline is a rectangle, in metres along and across the streets.
type parcel struct {
	id                       int
	owner, use               string
	west, south, east, north float64
}

const blockWidth, blockDepth, street = 110.0, 64.0, 14.0

// firstSurvey lays out blocks of two rows of parcels each. It gives the same town every time.
func firstSurvey() (parcels []parcel) {
	random := rand.New(rand.NewPCG(1, 1))
	owners := []string{"Ames", "Brun", "Cole", "Diaz", "Endo", "Faro", "Gill", "Haas"}
	for block := range 20 {
		west, south := float64(block%5)*(blockWidth+street), float64(block/5)*(blockDepth+street)
		for _, south := range []float64{south, south + blockDepth/2} {
			for x := 0.0; x < blockWidth; {
				next := x + 15 + 12*random.Float64()
				if next > blockWidth-12 {
					next = blockWidth
				}
				parcels = append(parcels, parcel{
					len(parcels) + 1, owners[random.IntN(len(owners))], "housing", west + x, south, west + next, south + blockDepth/2,
				})
				x = next
			}
		}
	}
	return parcels
}

// resurvey sells some parcels, moves one boundary, clears some for a road, and lays out new ones.
func resurvey(old []parcel) []parcel {
	parcels := slices.Clone(old)
	for _, i := range []int{3, 27, 61, 88, 122, 139, 171} {
		parcels[i].owner, parcels[i].use = "Ito", "shop"
	}
	parcels[70].east += 8
	parcels[71].west += 8
	for i := range 5 {
		west, south := float64(i)*22+3*(blockWidth+street), 4*(blockDepth+street)
		parcels = append(parcels, parcel{len(parcels) + 1, "City", "housing", west, south, west + 22, south + blockDepth/2})
	}
	return slices.DeleteFunc(parcels, func(p parcel) bool { return p.west == 2*(blockWidth+street) && p.south < 2*blockDepth })
}

// writeParcels writes the parcels as GeoJSON, with the streets at an angle to the meridian.
func writeParcels(path string, parcels []parcel) error {
	const lon, lat, metresPerDegree = 5.0, 52.0, 111_320
	sin, cos := math.Sincos(0.2)
	position := func(x, y float64) [2]float64 {
		east, north := (x*cos-y*sin)/math.Cos(lat*math.Pi/180), x*sin+y*cos
		return [2]float64{math.Round((lon+east/metresPerDegree)*1e7) / 1e7, math.Round((lat+north/metresPerDegree)*1e7) / 1e7}
	}
	type object = map[string]any
	var features []object
	for _, p := range parcels {
		ring := [][2]float64{position(p.west, p.south), position(p.east, p.south), position(p.east, p.north), position(p.west, p.north)}
		features = append(features, object{
			"type":       "Feature",
			"properties": object{"id": p.id, "owner": p.owner, "use": p.use, "area": math.Round((p.east - p.west) * (p.north - p.south))},
			"geometry":   object{"type": "Polygon", "coordinates": []any{append(ring, ring[0])}},
		})
	}
	text, err := json.Marshal(object{"type": "FeatureCollection", "features": features})
	if err != nil {
		return err
	}
	return disk.WriteFile(path, text)
}
