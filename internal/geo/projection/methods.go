package projection

// Parameter is a projection parameter as EPSG knows it.
type Parameter struct {
	Code int
	Name string
	Role Role
}

var (
	naturalLat    = Parameter{8801, "Latitude of natural origin", Lat0}
	naturalLon    = Parameter{8802, "Longitude of natural origin", Lon0}
	naturalScale  = Parameter{8805, "Scale factor at natural origin", Scale}
	falseEasting  = Parameter{8806, "False easting", Easting}
	falseNorthing = Parameter{8807, "False northing", Northing}
	centreLat     = Parameter{8811, "Latitude of projection centre", Lat0}
	centreLon     = Parameter{8812, "Longitude of projection centre", Lon0}
	centreAzimuth = Parameter{8813, "Azimuth at projection centre", Azimuth}
	skewAngle     = Parameter{8814, "Angle from Rectified to Skew Grid", Skew}
	centreScale   = Parameter{8815, "Scale factor at projection centre", Scale}
	falseLat      = Parameter{8821, "Latitude of false origin", Lat0}
	falseLon      = Parameter{8822, "Longitude of false origin", Lon0}
	firstParallel = Parameter{8823, "Latitude of 1st standard parallel", Lat1}
	otherParallel = Parameter{8824, "Latitude of 2nd standard parallel", Lat2}
	originEasting = Parameter{8826, "Easting at false origin", Easting}
	originNorth   = Parameter{8827, "Northing at false origin", Northing}
	originLon     = Parameter{8833, "Longitude of origin", Lon0}

	worldSet    = []Parameter{naturalLon, falseEasting, falseNorthing}
	naturalSet  = []Parameter{naturalLat, naturalLon, falseEasting, falseNorthing}
	scaledSet   = []Parameter{naturalLat, naturalLon, naturalScale, falseEasting, falseNorthing}
	parallelSet = []Parameter{firstParallel, naturalLon, falseEasting, falseNorthing}
	plateSet    = []Parameter{firstParallel, naturalLat, naturalLon, falseEasting, falseNorthing}
	conicSet    = []Parameter{falseLat, falseLon, firstParallel, otherParallel, originEasting, originNorth}
	michiganSet = []Parameter{
		falseLat, falseLon, firstParallel, otherParallel, originEasting, originNorth,
		{1038, "Ellipsoid scaling factor", Scale},
	}
	tangentSet = []Parameter{
		{naturalLat.Code, naturalLat.Name, Lat1}, naturalScale, falseLat, falseLon, originEasting, originNorth,
	}
	polarSet   = []Parameter{{8832, "Latitude of standard parallel", Lat1}, originLon, falseEasting, falseNorthing}
	hotineASet = []Parameter{centreLat, centreLon, centreAzimuth, skewAngle, centreScale, falseEasting, falseNorthing}
	hotineBSet = []Parameter{
		centreLat, centreLon, centreAzimuth, skewAngle, centreScale,
		{8816, "Easting at projection centre", Easting}, {8817, "Northing at projection centre", Northing},
	}
	krovakSet = []Parameter{
		centreLat, originLon, {1036, "Co-latitude of cone axis", Azimuth},
		{8818, "Latitude of pseudo standard parallel", Lat1}, {8819, "Scale factor on pseudo standard parallel", Scale},
		falseEasting, falseNorthing,
	}
	urbanSet = []Parameter{
		naturalLat, naturalLon, falseEasting, falseNorthing, {1039, "Projection plane origin height", Height},
	}
)

// CommonParameter returns the parameter that most methods have for a role.
func CommonParameter(role Role) (Parameter, bool) {
	for _, p := range []Parameter{naturalLat, naturalLon, naturalScale, falseEasting, falseNorthing, firstParallel, otherParallel} {
		if p.Role == role {
			return p, true
		}
	}
	return Parameter{}, false
}

// Method is a way of projecting.
type Method struct {
	Code       int // EPSG's, or 0 where PROJ has only a name
	Name       string
	Parameters []Parameter
	// Aliases are its names in WKT 1, whether GDAL's or ESRI's.
	Aliases []string

	build    builder
	reversed bool // its false origin counts westward and southward
}

// The EPSG codes of methods that WKT 1 tells apart only by their parameters.
const (
	TransverseMercator      = 9807
	TransverseMercatorSouth = 9808
	MercatorA               = 9804
	WebMercator             = 1024
	LambertConic1SP         = 9801
	LambertConic1SPB        = 1102
	LambertConic2SP         = 9802
	LambertConicMichigan    = 1051
	PolarStereographicA     = 9810
	PolarStereographicB     = 9829
	LambertAzimuthal        = 9820
	LambertAzimuthalSphere  = 1027
	Krovak                  = 9819
	KrovakNorth             = 1041
)

// Methods lists the methods that are implemented.
var Methods = []Method{
	{TransverseMercator, "Transverse Mercator", scaledSet, []string{"Gauss_Kruger", "Transverse_Mercator_Complex"}, transverseMercator, false},
	{TransverseMercatorSouth, "Transverse Mercator (South Orientated)", scaledSet, []string{"Transverse_Mercator_South_Oriented"}, transverseMercator, true},
	{MercatorA, "Mercator (variant A)", scaledSet, []string{"Mercator_1SP"}, mercator, false},
	{9805, "Mercator (variant B)", parallelSet, []string{"Mercator_2SP", "Mercator"}, mercator, false},
	{WebMercator, "Popular Visualisation Pseudo Mercator", naturalSet, []string{"Mercator_Auxiliary_Sphere"}, onSphere(mercator), false},
	{9812, "Hotine Oblique Mercator (variant A)", hotineASet, []string{
		"Hotine_Oblique_Mercator", "Hotine_Oblique_Mercator_Azimuth_Natural_Origin", "Rectified_Skew_Orthomorphic_Natural_Origin",
	}, obliqueMercator(false), false},
	{9815, "Hotine Oblique Mercator (variant B)", hotineBSet, []string{
		"Oblique_Mercator", "Hotine_Oblique_Mercator_Azimuth_Center", "Rectified_Skew_Orthomorphic_Center",
	}, obliqueMercator(true), false},
	{9806, "Cassini-Soldner", naturalSet, []string{"Cassini"}, cassini, false},
	{1052, "Colombia Urban", urbanSet, []string{"IGAC_Plano_Cartesiano"}, colombiaUrban, false},
	{9835, "Lambert Cylindrical Equal Area", parallelSet, []string{"Cylindrical_Equal_Area", "Behrmann"}, cylindricalEqualArea, false},
	{9834, "Lambert Cylindrical Equal Area (Spherical)", parallelSet, nil, onAuthalicSphere(cylindricalEqualArea), false},
	{1028, "Equidistant Cylindrical", plateSet, []string{"Equirectangular"}, equidistantCylindrical, false},
	{1029, "Equidistant Cylindrical (Spherical)", plateSet, []string{"Plate_Carree"}, equidistantCylindrical, false},
	{9823, "Equidistant Cylindrical (Spherical)", naturalSet, nil, equidistantCylindrical, false},
	{9841, "Mercator (1SP) (Spherical)", scaledSet, nil, onSphere(mercator), false},
	{1078, "Equal Earth", worldSet, nil, equalEarth, false},
	{0, "Mollweide", worldSet, nil, mollweide, false},
	{0, "Sinusoidal", worldSet, nil, sinusoidal, false},

	{LambertConic1SP, "Lambert Conic Conformal (1SP)", scaledSet, []string{"Lambert_Conformal_Conic_1SP"}, lambertConicAt(Lat0), false},
	{LambertConic1SPB, "Lambert Conic Conformal (1SP variant B)", tangentSet, nil, lambertConicAt(Lat1), false},
	{LambertConic2SP, "Lambert Conic Conformal (2SP)", conicSet, []string{"Lambert_Conformal_Conic_2SP", "Lambert_Conformal_Conic"}, lambertConic, false},
	{LambertConicMichigan, "Lambert Conic Conformal (2SP Michigan)", michiganSet, nil, lambertConic, false},
	{9822, "Albers Equal Area", conicSet, []string{"Albers_Conic_Equal_Area", "Albers"}, albers, false},
	{1119, "Equidistant Conic", conicSet, nil, equidistantConic, false},
	{9818, "American Polyconic", naturalSet, []string{"Polyconic"}, polyconic, false},
	{Krovak, "Krovak", krovakSet, nil, krovak, true},
	{KrovakNorth, "Krovak (North Orientated)", krovakSet, nil, krovak, true},
	{1042, "Krovak Modified", krovakSet, nil, modifiedKrovak, true},
	{1043, "Krovak Modified (North Orientated)", krovakSet, nil, modifiedKrovak, true},

	{0, "Stereographic", scaledSet, nil, stereographic, false},
	{PolarStereographicA, "Polar Stereographic (variant A)", scaledSet, []string{"Polar_Stereographic"}, stereographic, false},
	{PolarStereographicB, "Polar Stereographic (variant B)", polarSet, []string{"Stereographic_North_Pole", "Stereographic_South_Pole"}, polarStereographic, false},
	{9809, "Oblique Stereographic", scaledSet, []string{"Double_Stereographic"}, obliqueStereographic, false},
	{LambertAzimuthal, "Lambert Azimuthal Equal Area", naturalSet, nil, lambertAzimuthal, false},
	{LambertAzimuthalSphere, "Lambert Azimuthal Equal Area (Spherical)", naturalSet, nil, onAuthalicSphere(lambertAzimuthal), false},
	{1125, "Azimuthal Equidistant", naturalSet, nil, azimuthalEquidistant, false},
	// This one approximates the geodesic, for small islands.
	{9832, "Modified Azimuthal Equidistant", naturalSet, nil, azimuthalEquidistant, false},
	{9831, "Guam Projection", naturalSet, nil, guam, false},
	{9840, "Orthographic", naturalSet, nil, orthographic, false},
}
