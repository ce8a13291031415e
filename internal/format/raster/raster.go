// Package raster reads the CRS and extent of a GeoTIFF.
package raster

import (
	"errors"
	"math"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// Info says where an image lies.
type Info struct {
	CRS geo.CRS // unknown if the image names none, or one that cannot be read
	Box geo.Box // the outer edges of its pixels, in the CRS
}

// The TIFF tags that place an image.
const (
	tagImageWidth     = 256
	tagImageLength    = 257
	tagPixelScale     = 33550
	tagTiepoints      = 33922
	tagTransformation = 34264
	tagGeoKeys        = 34735
	tagGeoDoubles     = 34736
	tagGeoText        = 34737
)

// Read reads the CRS and extent from the header of a GeoTIFF or BigTIFF.
// It returns nil for any other file, and for a TIFF that is not georeferenced.
func Read(path string) (*Info, error) { return ReadWith(path, source.Options{}) }

// ReadWith is like [Read], for a file that opts.Open opens.
func ReadWith(path string, opts source.Options) (*Info, error) {
	in := &source.Input{Options: opts, Path: path}
	info, err := readRaster(in)
	if err = errors.Join(err, in.Close()); err != nil {
		return nil, &source.Error{Path: path, Err: err}
	}
	return info, nil
}

func readRaster(in *source.Input) (*Info, error) {
	data, err := in.OpenPart(in.Path)
	if err != nil {
		return nil, err
	}
	tags, err := readTIFFTags(data)
	if err != nil {
		return nil, err
	}
	keys := readGeoKeys(tags)
	box, placed := rasterBox(tags, keys.numbers[keyRasterType] == pixelIsPoint)
	if !placed {
		return nil, nil
	}
	return &Info{CRS: keys.crs(), Box: box}, nil
}

func rasterBox(tags tiffTags, pixelsArePoints bool) (geo.Box, bool) {
	width, height := tags[tagImageWidth], tags[tagImageLength]
	scale, ties, matrix := tags[tagPixelScale], tags[tagTiepoints], tags[tagTransformation]
	var toModel func(column, row float64) (x, y float64)
	switch {
	case len(width) == 0 || len(height) == 0:
		return geo.Box{}, false
	case len(scale) >= 2 && len(ties) >= 6 && scale[0] != 0 && scale[1] != 0:
		toModel = func(column, row float64) (x, y float64) {
			// GDAL takes rows to run south whatever the sign.
			return ties[3] + (column-ties[0])*scale[0], ties[4] - (row-ties[1])*math.Abs(scale[1])
		}
	case len(matrix) == 16:
		toModel = func(column, row float64) (x, y float64) {
			return matrix[0]*column + matrix[1]*row + matrix[3], matrix[4]*column + matrix[5]*row + matrix[7]
		}
	default:
		return geo.Box{}, false
	}
	var edge float64
	if pixelsArePoints {
		edge = -0.5
	}
	box := geo.EmptyBox()
	for _, corner := range [][2]float64{{0, 0}, {width[0], 0}, {0, height[0]}, {width[0], height[0]}} {
		x, y := toModel(corner[0]+edge, corner[1]+edge)
		box = box.Union(geo.Box{XMin: x, YMin: y, XMax: x, YMax: y})
	}
	size := box.XMax - box.XMin + box.YMax - box.YMin
	return box, size > 0 && !math.IsInf(size, 0)
}
