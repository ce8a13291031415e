package raster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// tinyGeoTIFF is the header of an image of 4 by 2 pixels, each 10 m wide, in a projected CRS.
func tinyGeoTIFF(epsg uint16) []byte {
	type entry struct {
		Tag, Type    uint16
		Count, Value uint32
	}
	const values = 8 + 2 + 5*12 + 4
	file := []byte("II*\x00\x08\x00\x00\x00\x05\x00")
	for _, part := range []any{
		[]entry{
			{tagImageWidth, 3, 1, 4}, {tagImageLength, 4, 1, 2},
			{tagPixelScale, tiffDouble, 3, values}, {tagTiepoints, tiffDouble, 6, values + 24}, {tagGeoKeys, 3, 8, values + 72},
		},
		uint32(0),
		[]float64{10, 10, 0, 0, 0, 0, 500, 900, 0},
		[]uint16{1, 1, 0, 1, keyProjectedCRS, 0, 1, epsg},
	} {
		file, _ = binary.Append(file, binary.LittleEndian, part)
	}
	return file
}

func rasterOf(t *testing.T, content []byte) (*Info, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "image.tif")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestRasterHeader(t *testing.T) {
	for code, want := range map[uint16]string{32633: "EPSG:32633", 1: "unknown", userDefined: "unknown"} {
		info, err := rasterOf(t, tinyGeoTIFF(code))
		if err != nil || info.CRS.String() != want || info.Box != (geo.Box{XMin: 500, YMin: 880, XMax: 540, YMax: 900}) {
			t.Errorf("code %d: got %+v, %v", code, info, err)
		}
	}
	for _, content := range []string{"", "%PDF-1.7", "II*\x00\x08\x00\x00\x00\x00\x00"} {
		if info, err := rasterOf(t, []byte(content)); info != nil || err != nil {
			t.Errorf("%q: got %+v, %v", content, info, err)
		}
	}
	if _, err := rasterOf(t, tinyGeoTIFF(32633)[:100]); !errors.Is(err, source.ErrDamaged) {
		t.Errorf("a truncated header gives %v", err)
	}
}

func FuzzRaster(f *testing.F) {
	f.Add(tinyGeoTIFF(32633))
	f.Add(tinyGeoTIFF(userDefined))
	f.Fuzz(func(t *testing.T, content []byte) {
		tags, err := readTIFFTags(io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
		if err != nil {
			return
		}
		crs := readGeoKeys(tags).crs()
		if box, placed := rasterBox(tags, false); placed && !box.Intersects(box) {
			t.Errorf("box %v in %s", box, crs)
		}
	})
}
