package geo

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/firn/firn/internal/geo/projection"
)

// clause joins a keyword and those of its parts that are not empty.
func clause(keyword string, parts ...string) string {
	return keyword + "[" + strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ",") + "]"
}

func quoted(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func decimal(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// Name is what the definition calls itself.
func (c CRS) Name() string { return cmp.Or(c.name, "WGS 84") }

// WKT2 returns the definition as ISO 19162:2019 spells it, or "" for an unknown CRS.
func (c CRS) WKT2() string {
	if c.IsUnknown() {
		return ""
	}
	return c.definition().wkt2()
}

func (d *definition) wkt2() string {
	name, system := quoted(d.Name), d.System.wkt2()
	switch {
	case d.Source != nil && d.Target != nil:
		return clause("BOUNDCRS", clause("SOURCECRS", d.Source.wkt2()), clause("TARGETCRS", d.Target.wkt2()), d.Transformation.wkt2("ABRIDGEDTRANSFORMATION"))
	case len(d.Components) > 0:
		parts := []string{name}
		for i := range d.Components {
			parts = append(parts, d.Components[i].wkt2())
		}
		return clause("COMPOUNDCRS", append(parts, d.id("ID"))...)
	case d.Base != nil:
		var angle string
		if axes := d.Base.System.Axes; len(axes) > 0 {
			angle = axes[0].Unit.wkt2()
		}
		base := clause("BASEGEOGCRS", quoted(d.Base.Name), d.Base.frame().wkt2("DATUM"), angle, d.Base.id("ID"))
		if d.Type == "ProjectedCRS" {
			return clause("PROJCRS", name, base, d.Conversion.wkt2("CONVERSION"), system, d.id("ID"))
		}
		return clause("GEOGCRS", name, base, d.Conversion.wkt2("DERIVINGCONVERSION"), system, d.id("ID"))
	case d.Type == "VerticalCRS":
		return clause("VERTCRS", name, d.frame().wkt2("VDATUM"), system, d.id("ID"))
	case d.Type == "EngineeringCRS":
		return clause("ENGCRS", name, d.frame().wkt2("EDATUM"), system, d.id("ID"))
	case d.isGeographic():
		return clause("GEOGCRS", name, d.frame().wkt2("DATUM"), system, d.id("ID"))
	}
	return clause("GEODCRS", name, d.frame().wkt2("DATUM"), system, d.id("ID"))
}

// id spells the identifier as the ID of WKT 2, or the AUTHORITY of WKT 1.
func (n named) id(keyword string) string {
	authority, code, found := strings.Cut(n.code(), ":")
	if !found {
		return ""
	}
	if _, err := strconv.Atoi(code); err != nil || keyword != "ID" {
		code = quoted(code)
	}
	return clause(keyword, quoted(authority), code)
}

// wkt2 returns the clauses that go with a datum, side by side.
func (d datum) wkt2(keyword string) string {
	parts, figure := []string{quoted(d.Name)}, ""
	if d.Ellipsoid != (ellipsoid{}) {
		figure = d.Ellipsoid.wkt("ELLIPSOID", metreUnit.wkt2())
	}
	for _, member := range d.Members {
		parts = append(parts, clause("MEMBER", quoted(member.Name)))
	}
	if parts = append(parts, figure); len(d.Members) > 0 {
		keyword, parts = "ENSEMBLE", append(parts, clause("ENSEMBLEACCURACY", cmp.Or(d.Accuracy, "0")))
	}
	text := clause(keyword, parts...)
	if d.Epoch != 0 {
		text = clause("DYNAMIC", clause("FRAMEEPOCH", decimal(d.Epoch))) + "," + text
	}
	if figure != "" {
		longitude := d.Meridian.Longitude
		text += "," + clause("PRIMEM", quoted(cmp.Or(d.Meridian.Name, "Greenwich")), decimal(longitude.Value), cmp.Or(longitude.Unit, degreeUnit).wkt2())
	}
	return text
}

func (e ellipsoid) wkt(keyword, length string) string {
	a, f := e.size()
	inverse := e.InverseFlattening
	if inverse == 0 && f != 0 {
		inverse = 1 / f
	}
	return clause(keyword, quoted(e.Name), decimal(a), decimal(inverse), length)
}

func (u unit) wkt2() string {
	for keyword, kind := range unitTypes {
		if kind == u.Type {
			return u.wkt(keyword)
		}
	}
	return ""
}

func (u unit) wkt(keyword string) string { return clause(keyword, quoted(u.Name), decimal(u.Factor)) }

func (s coordinateSystem) wkt2() string {
	parts := []string{clause("CS", s.Subtype, strconv.Itoa(len(s.Axes)))}
	for _, a := range s.Axes {
		name, along := a.Name, ""
		if a.Abbreviation != "" {
			name += " (" + a.Abbreviation + ")"
		}
		if a.Meridian != nil {
			along = clause("MERIDIAN", decimal(a.Meridian.Longitude.Value), cmp.Or(a.Meridian.Longitude.Unit, degreeUnit).wkt2())
		}
		parts = append(parts, clause("AXIS", quoted(name), a.Direction, along, a.Unit.wkt2()))
	}
	return strings.Join(parts, ",")
}

func (o operation) wkt2(keyword string) string {
	parts := []string{quoted(o.Name), clause("METHOD", quoted(o.Method.Name), o.Method.id("ID"))}
	for _, p := range o.Parameters {
		value, isNumber := p.Value.(float64)
		size := p.Unit.wkt2()
		if keyword == "ABRIDGEDTRANSFORMATION" { // its units are implied, and its scale is the whole factor
			if value, size = p.number()/abridgedUnit(p.Name).Factor, ""; p.is(8611, "Scale difference") {
				value = 1 + p.number()
			}
		}
		if file, _ := p.Value.(string); !isNumber {
			parts = append(parts, clause("PARAMETERFILE", quoted(p.Name), quoted(file)))
		} else {
			parts = append(parts, clause("PARAMETER", quoted(p.Name), decimal(value), size, p.id("ID")))
		}
	}
	return clause(keyword, parts...)
}

// WKT1 returns the definition as OGC 01-009 and GDAL spell it, and false if that cannot say what the CRS means.
func (c CRS) WKT1() (string, bool) {
	if c == (CRS{}) {
		c, _ = lookUp("EPSG:4326")
	}
	if c.IsUnknown() {
		return "", false
	}
	text := c.definition().wkt1("")
	read, err := ParseCRS(text)
	return text, err == nil && read.Equal(c)
}

// wkt1 takes the TOWGS84 clause of the datum, if it has one.
func (d *definition) wkt1(shift string) string {
	name, id, axes := quoted(d.Name), d.id("AUTHORITY"), d.System.Axes
	switch {
	case d.Source != nil:
		return d.Source.wkt1(d.Transformation.toWGS84())
	case len(d.Components) == 2:
		return clause("COMPD_CS", name, d.Components[0].wkt1(shift), d.Components[1].wkt1(""), id)
	case d.Type == "VerticalCRS" && len(axes) == 1:
		return clause("VERT_CS", name, clause("VERT_DATUM", quoted(d.frame().Name), "2005"), axes[0].Unit.wkt("UNIT"), d.System.wkt1(), id)
	case len(axes) != 2:
	case d.Type == "EngineeringCRS":
		return clause("LOCAL_CS", name, clause("LOCAL_DATUM", quoted(d.frame().Name), "32767"), axes[0].Unit.wkt("UNIT"), d.System.wkt1(), id)
	case d.isGeographic():
		frame := d.frame()
		datum := strings.NewReplacer(" ensemble", "", "World Geodetic System", "WGS").Replace(frame.Name)
		datum = strings.Join(strings.FieldsFunc(datum, func(r rune) bool { return strings.ContainsRune(" ()", r) }), "_")
		prime := clause("PRIMEM", quoted(cmp.Or(frame.Meridian.Name, "Greenwich")), decimal(frame.Meridian.Longitude.as(degreeUnit, degreeUnit)))
		return clause("GEOGCS", name, clause("DATUM", quoted(datum), frame.Ellipsoid.wkt("SPHEROID", ""), shift), prime, axes[0].Unit.wkt("UNIT"), id)
	case d.Type == "ProjectedCRS" && d.Base != nil && len(d.Base.System.Axes) == 2:
		method, hint := d.Conversion.wkt1(d.Base.System.Axes[0].Unit, axes[0].Unit)
		return clause("PROJCS", name, d.Base.wkt1(shift), method, axes[0].Unit.wkt("UNIT"), d.System.wkt1(), hint, id)
	}
	return ""
}

// as returns the value in a unit, exactly if that is its own.
func (q quantity) as(wanted, implied unit) float64 {
	if near(cmp.Or(q.Unit, implied).Factor, wanted.Factor) {
		return q.Value
	}
	return q.in(implied) / wanted.Factor
}

func (s coordinateSystem) wkt1() string {
	var parts []string
	for _, a := range s.Axes {
		parts = append(parts, clause("AXIS", quoted(a.Name), strings.ToUpper(a.Direction)))
	}
	return strings.Join(parts, ",")
}

func (o operation) toWGS84() string {
	values := make([]string, len(helmertParameters))
	for i, wanted := range helmertParameters {
		var value float64
		if at := slices.IndexFunc(o.Parameters, func(p parameter) bool { return p.is(wanted.code, wanted.name) }); at >= 0 {
			value, _ = o.Parameters[at].Value.(float64)
			value = quantity{value, o.Parameters[at].Unit}.as(wanted.unit, wanted.unit)
		}
		if wanted.unit == arcSecondUnit && strings.HasPrefix(o.Method.Name, "Coordinate Frame") {
			value = -value
		}
		values[i] = decimal(value)
	}
	return clause("TOWGS84", values...)
}

// wkt1Methods has GDAL's names for the methods that WKT 1 knows, by their EPSG codes. Those that
// are centred call their origin a centre.
var wkt1Methods = map[int]struct {
	name    string
	centred bool
}{
	9807: {name: "Transverse_Mercator"}, 9808: {name: "Transverse_Mercator_South_Orientated"},
	9804: {name: "Mercator_1SP"}, 9805: {name: "Mercator_2SP"}, 1024: {name: "Mercator_1SP"},
	9801: {name: "Lambert_Conformal_Conic_1SP"}, 9802: {name: "Lambert_Conformal_Conic_2SP"},
	9806: {name: "Cassini_Soldner"}, 9818: {name: "Polyconic"}, 9835: {name: "Cylindrical_Equal_Area"},
	1028: {name: "Equirectangular"}, 9840: {name: "Orthographic"}, 9809: {name: "Oblique_Stereographic"},
	9810: {name: "Polar_Stereographic"}, 9829: {name: "Polar_Stereographic"},
	9812: {"Hotine_Oblique_Mercator", true}, 9815: {"Hotine_Oblique_Mercator_Azimuth_Center", true},
	9822: {"Albers_Conic_Equal_Area", true}, 1119: {"Equidistant_Conic", true},
	9820: {"Lambert_Azimuthal_Equal_Area", true}, 1125: {"Azimuthal_Equidistant", true},
}

var wkt1Parameters = map[projection.Role]string{
	projection.Lat0: "latitude_of_origin", projection.Lon0: "central_meridian",
	projection.Lat1: "standard_parallel_1", projection.Lat2: "standard_parallel_2",
	projection.Azimuth: "azimuth", projection.Skew: "rectified_grid_angle", projection.Scale: "scale_factor",
	projection.Easting: "false_easting", projection.Northing: "false_northing",
}

// wkt1 returns the method and its parameters, and the clause by which GDAL tells web Mercator.
// A method that WKT 1 does not know keeps EPSG's names, which PROJ also reads.
func (o operation) wkt1(angle, length unit) (text, hint string) {
	method, _ := o.resolve()
	method = cmp.Or(method, &projection.Method{})
	spelled, known := wkt1Methods[method.Code]
	parts := []string{clause("PROJECTION", quoted(cmp.Or(spelled.name, strings.ReplaceAll(o.Method.Name, " ", "_"))))}
	for _, p := range o.Parameters {
		name := p.Name
		if at := slices.IndexFunc(method.Parameters, func(own projection.Parameter) bool { return p.is(own.Code, own.Name) }); at >= 0 && (known || method.Code == 0) {
			switch role := method.Parameters[at].Role; {
			case spelled.centred && role == projection.Lat0:
				name = "latitude_of_center"
			case spelled.centred && role == projection.Lon0:
				name = "longitude_of_center"
			case method.Code == projection.PolarStereographicB && role == projection.Lat1:
				name = "latitude_of_origin"
			default:
				name = wkt1Parameters[role]
			}
		}
		value, _ := p.Value.(float64)
		in := cmp.Or(map[string]unit{angle.Type: angle, length.Type: length}[p.Unit.Type], unityUnit)
		parts = append(parts, clause("PARAMETER", quoted(name), decimal(quantity{value, p.Unit}.as(in, in))))
	}
	if method.Code == projection.WebMercator {
		hint = `EXTENSION["PROJ4","+proj=merc +a=6378137 +b=6378137 +lat_ts=0 +lon_0=0 +x_0=0 +y_0=0 +k=1 +units=m +nadgrids=@null +wktext +no_defs"]`
	}
	return strings.Join(parts, ","), hint
}
