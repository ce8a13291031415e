package raster

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/firn/firn/internal/geo"
)

// The keys and values of OGC GeoTIFF 1.1.
const (
	keyModelType         = 1024
	keyRasterType        = 1025
	keyCitation          = 1026
	keyGeodeticCRS       = 2048
	keyDatum             = 2050
	keyAngularUnit       = 2054
	keyEllipsoid         = 2056
	keySemiMajor         = 2057
	keySemiMinor         = 2058
	keyInverseFlattening = 2059
	keyPrimeMeridian     = 2061
	keyProjectedCRS      = 3072
	keyProjectedCitation = 3073
	keyProjection        = 3074
	keyMethod            = 3075
	keyLinearUnit        = 3076
	keyLinearUnitSize    = 3077
	keyFirstParallel     = 3078

	modelGeographic = 2
	pixelIsPoint    = 2
	userDefined     = 32767
)

// geoTIFFMethods names the values of keyMethod as WKT 1 does.
var geoTIFFMethods = [...]string{
	1: "Transverse_Mercator", 3: "Hotine_Oblique_Mercator", 7: "Mercator_1SP",
	8: "Lambert_Conformal_Conic_2SP", 9: "Lambert_Conformal_Conic_1SP", 10: "Lambert_Azimuthal_Equal_Area",
	11: "Albers_Conic_Equal_Area", 12: "Azimuthal_Equidistant", 13: "Equidistant_Conic", 14: "Stereographic",
	15: "Polar_Stereographic", 16: "Oblique_Stereographic", 17: "Equirectangular", 18: "Cassini_Soldner",
	19: "Gnomonic", 20: "Miller_Cylindrical", 21: "Orthographic", 22: "Polyconic", 23: "Robinson", 24: "Sinusoidal",
	26: "New_Zealand_Map_Grid", 28: "Cylindrical_Equal_Area",
}

// geoTIFFParameters names the keys from keyFirstParallel on as WKT 1 does.
var geoTIFFParameters = [...]string{
	"standard_parallel_1", "standard_parallel_2",
	"central_meridian", "latitude_of_origin", "false_easting", "false_northing", // of the natural origin
	"central_meridian", "latitude_of_origin", "false_easting", "false_northing", // of the false origin
	"central_meridian", "latitude_of_origin", "false_easting", "false_northing", // of the centre
	"scale_factor", "scale_factor", "azimuth", "central_meridian", "rectified_grid_angle",
}

type geoKeys struct {
	numbers map[int]float64
	texts   map[int]string
}

func readGeoKeys(tags tiffTags) geoKeys {
	keys := geoKeys{map[int]float64{}, map[int]string{}}
	var text []byte
	for _, c := range tags[tagGeoText] {
		text = append(text, byte(c))
	}
	all, doubles, directory := string(text), tags[tagGeoDoubles], tags[tagGeoKeys]
	for entry := range slices.Chunk(directory[min(4, len(directory)):], 4) {
		if len(entry) < 4 {
			break
		}
		key, count, at := int(entry[0]), int(uint16(entry[2])), int(uint16(entry[3]))
		switch {
		case entry[1] == 0:
			keys.numbers[key] = entry[3]
		case entry[1] == tagGeoDoubles && at < len(doubles):
			keys.numbers[key] = doubles[at]
		case entry[1] == tagGeoText && at < len(all):
			keys.texts[key] = strings.TrimRight(all[at:min(at+count, len(all))], "|\x00")
		}
	}
	return keys
}

// code returns the EPSG code under a key, or 0.
func (k geoKeys) code(key int) int {
	if v := k.numbers[key]; v > 0 && v != userDefined && v <= math.MaxUint16 {
		return int(v)
	}
	return 0
}

func epsgCRS(code int) (geo.CRS, error) { return geo.ParseCRS(fmt.Sprint("EPSG:", code)) }

// crs returns the horizontal CRS. An image is versioned even if that cannot be read.
func (k geoKeys) crs() geo.CRS {
	crs, err := k.describedCRS()
	if err != nil {
		return geo.UnknownCRS
	}
	return crs
}

func (k geoKeys) describedCRS() (geo.CRS, error) {
	isGeographic := k.numbers[keyModelType] == modelGeographic
	if code := k.code(keyProjectedCRS); code != 0 && !isGeographic {
		return epsgCRS(code)
	}
	// What the keys cannot say, ArcGIS and GDAL write as WKT in a citation.
	for _, key := range []int{keyProjectedCitation, keyCitation} {
		if _, wkt, found := strings.Cut(k.texts[key], "ESRI PE String = "); found {
			return geo.ParseCRS(wkt)
		}
	}
	base, err := k.geographicCRS()
	if err != nil || isGeographic {
		return base, err
	}
	method, parameters := k.projection()
	metres := k.numbers[keyLinearUnitSize]
	switch k.code(keyLinearUnit) {
	case 9002:
		metres = 0.3048
	case 9003:
		metres = 1200.0 / 3937
	case 0, 9001:
		metres = cmp.Or(metres, 1)
	}
	if method == "" || metres <= 0 {
		return geo.UnknownCRS, nil
	}
	name, _, _ := strings.Cut(cmp.Or(k.texts[keyProjectedCitation], k.texts[keyCitation], "unnamed"), "|")
	return geo.Project(base, strings.TrimPrefix(name, "PCS Name = "), method, parameters, metres)
}

func (k geoKeys) geographicCRS() (geo.CRS, error) {
	if code := k.code(keyGeodeticCRS); code != 0 {
		return epsgCRS(code)
	}
	if unit := k.code(keyAngularUnit); unit != 0 && unit != 9102 && unit != 9122 { // both are the degree
		return geo.UnknownCRS, nil
	}
	// EPSG numbers each of its older geographic CRSs 2000 below its datum.
	if datum := k.code(keyDatum); datum > 6000 && datum < 6900 {
		return epsgCRS(datum - 2000)
	}
	a, inverseFlattening := k.numbers[keySemiMajor], k.numbers[keyInverseFlattening]
	if b := k.numbers[keySemiMinor]; inverseFlattening == 0 && b != 0 && b != a {
		inverseFlattening = a / (a - b)
	}
	if figure := k.code(keyEllipsoid); a == 0 && figure > 7000 && figure < 7037 {
		return epsgCRS(figure - 3000) // "Unknown datum based upon" that ellipsoid
	}
	return geo.ParseCRS(fmt.Sprintf(
		`GEOGCS["unknown",DATUM["unknown",SPHEROID["unknown",%v,%v]],PRIMEM["unknown",%v],UNIT["degree",%v]]`,
		a, inverseFlattening, k.numbers[keyPrimeMeridian], math.Pi/180))
}

func (k geoKeys) projection() (method string, parameters []geo.Parameter) {
	// EPSG numbers the UTM zones from 16001 in the north and 16101 in the south.
	if code := k.code(keyProjection); code/200 == 80 && code%100 >= 1 && code%100 <= 60 {
		return "Transverse_Mercator", []geo.Parameter{
			{Name: "central_meridian", Value: float64(code%100*6 - 183)},
			{Name: "scale_factor", Value: 0.9996},
			{Name: "false_easting", Value: 500_000},
			{Name: "false_northing", Value: float64(code/100%2) * 10_000_000},
		}
	}
	switch code := k.code(keyMethod); {
	case code == 9815:
		method = "Hotine_Oblique_Mercator_Azimuth_Center"
	case code == 7 && k.numbers[keyFirstParallel] != 0:
		method = "Mercator_2SP"
	case code < len(geoTIFFMethods):
		method = geoTIFFMethods[code]
	}
	for i, name := range geoTIFFParameters {
		if value := k.numbers[keyFirstParallel+i]; value != 0 {
			parameters = append(parameters, geo.Parameter{Name: name, Value: value})
		}
	}
	return method, parameters
}
