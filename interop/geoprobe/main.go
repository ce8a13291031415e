// Command geoprobe lets test_geo.py ask about thousands of coordinate reference systems,
// geometries and images at once. It answers each line of JSON on its input with one on its output.
package main

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"log"
	"math"
	"os"

	"github.com/firn/firn/internal/format/raster"
	"github.com/firn/firn/internal/geo"
)

type question struct {
	Raster string
	WKT    string
	CRS    string
	SameAs string
	Points [][2]float64
	// Expected has a longitude and latitude for each point, to use as a window.
	Expected [][2]float64
}

type answer struct {
	PROJJSON geo.CRS `json:"projjson"`
	Code     string  `json:"code"`
	Same     bool    `json:"same"`
	// LonLat is null without a transform, and has null for a point that is nowhere.
	LonLat [][]float64 `json:"lonlat"`
	// Exported has each point as GeoJSON gets it, and null for one that stops the export.
	Exported []json.RawMessage `json:"exported"`
	// Found says whether each point passes the filter for its expected place.
	Found []bool `json:"found"`
}

func ask(q question) (any, error) {
	switch {
	case q.Raster != "":
		return raster.Read(q.Raster)
	case q.WKT != "":
		return aboutGeometry(q.WKT)
	}
	return aboutCRS(q)
}

func aboutGeometry(wkt string) (any, error) {
	wkb, err := geo.ParseWKT(nil, []byte(wkt))
	if err != nil {
		return nil, err
	}
	shape, err := geo.Measure(wkb, false)
	x, y := shape.Centroid(wkb, false)
	return map[string]any{"wkb": wkb, "shape": shape, "centroid": []float64{x, y}}, err
}

func aboutCRS(q question) (a answer, err error) {
	crs, err := geo.ParseCRS(q.CRS)
	if err != nil {
		return a, err
	}
	a.PROJJSON, a.Code = crs, crs.Code()
	if other, err := geo.ParseCRS(q.SameAs); err == nil {
		a.Same = crs.Equal(other) && other.Equal(crs)
	}
	if transform, ok := crs.ToLonLat(); ok {
		a.Exported = exported(crs, q.Points)
		a.LonLat = make([][]float64, len(q.Points))
		for i, p := range q.Points {
			if lon, lat := transform(p[0], p[1]); !math.IsNaN(lon) {
				a.LonLat[i] = []float64{lon, lat}
			}
			a.Found = append(a.Found, isFound(crs, p, q.Expected[i]))
		}
	}
	return a, nil
}

func wkbOf(point [2]float64) []byte {
	wkb, _ := binary.Append(geo.AppendHeader(nil, geo.Point), binary.LittleEndian, point)
	return wkb
}

func exported(crs geo.CRS, points [][2]float64) []json.RawMessage {
	all := make([]json.RawMessage, len(points))
	if standard, err := geo.NewRFC7946(crs); err == nil {
		for i, point := range points {
			if text, err := standard.Append(nil, wkbOf(point)); err == nil {
				all[i] = text
			}
		}
	}
	return all
}

func isFound(crs geo.CRS, point, place [2]float64) bool {
	const slack = 9e-5 // degrees: datums within ten metres of WGS 84 are taken as it
	across := slack / math.Cos(place[1]*math.Pi/180)
	column := geo.Column{CRS: crs}
	filter, _ := column.Filter(geo.Box{
		XMin: place[0] - across, YMin: place[1] - slack, XMax: place[0] + across, YMax: place[1] + slack,
	})
	found, err := filter.Matches(wkbOf(point))
	return found && err == nil
}

func main() {
	out := bufio.NewWriter(os.Stdout)
	for in := json.NewDecoder(os.Stdin); in.More(); {
		var q question
		if err := in.Decode(&q); err != nil {
			log.Fatal(err)
		}
		reply, err := ask(q)
		if err != nil {
			log.Fatal(err)
		}
		if err := json.NewEncoder(out).Encode(reply); err != nil {
			log.Fatal(err)
		}
	}
	if err := out.Flush(); err != nil {
		log.Fatal(err)
	}
}
