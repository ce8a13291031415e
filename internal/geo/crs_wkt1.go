package geo

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/firn/firn/internal/geo/projection"
	"github.com/firn/firn/internal/geo/registry"
)

// wkt1Roles gives the roles of parameters by their folded names in GDAL's and ESRI's WKT 1.
var wkt1Roles = [...][]string{
	projection.Lat0:     {"latitudeoforigin", "latitudeofcenter", "centralparallel", "latitudeofnaturalorigin"},
	projection.Lon0:     {"centralmeridian", "longitudeofcenter", "longitudeoforigin", "longitudeofnaturalorigin"},
	projection.Lat1:     {"standardparallel1", "pseudostandardparallel1", "latitudeof1ststandardparallel"},
	projection.Lat2:     {"standardparallel2", "latitudeof2ndstandardparallel"},
	projection.Azimuth:  {"azimuth"},
	projection.Skew:     {"rectifiedgridangle", "xyplanerotation"},
	projection.Scale:    {"scalefactor"},
	projection.Easting:  {"falseeasting"},
	projection.Northing: {"falsenorthing"},
	projection.Height:   {"height", "projectionplaneoriginheight"},
}

// wkt1Role returns -1 for a name that it does not know.
func wkt1Role(name string) projection.Role {
	name = registry.Fold(name)
	return projection.Role(slices.IndexFunc(wkt1Roles[:], func(names []string) bool { return slices.Contains(names, name) }))
}

// Project returns the CRS that projects a geographic base with a method and parameters
// named as in WKT 1. Angles are in the base's unit, and lengths in a unit of so many metres.
func Project(base CRS, name, method string, parameters []Parameter, metres float64) (CRS, error) {
	geographic := base.definition()
	if !geographic.isGeographic() || !geographic.isComplete() {
		return UnknownCRS, fmt.Errorf("%s cannot be projected: it is not geographic", base)
	}
	geographic.Schema = ""
	d := definition{Type: "ProjectedCRS", named: named{Name: name}, Base: geographic}
	d.System = coordinateSystem{"Cartesian", planeAxes(unit{metreUnit.Type, "unknown", metres}.usual())}
	d.convert(method, parameters, false)
	return identify(d, false)
}

// Parameter is a projection parameter as WKT 1 names it.
type Parameter struct {
	Name  string
	Value float64
}

func (r *wktReader) projected1(n *node) definition {
	hadAxes := r.hasAxes
	base := r.geodetic(r.need(n, "GEOGCS"))
	r.hasAxes = hadAxes
	d := definition{Type: "ProjectedCRS", named: nameOf(n), Base: &base}
	d.System = r.system(n, "Cartesian", planeAxes(r.unit(n, metreUnit)))
	if len(d.System.Axes) < 2 {
		r.fail("PROJCS needs two axes")
		return d
	}
	var parameters []Parameter
	for _, p := range n.all("PARAMETER") {
		parameters = append(parameters, Parameter{p.text(0), r.number(p, 1)})
	}
	method := r.need(n, "PROJECTION").text(0)
	// WKT 1 cannot express web Mercator, so GDAL calls it Mercator and adds the real definition as a PROJ string.
	hint := n.child("EXTENSION").text(1)
	if strings.Contains(hint, "+proj=merc") && strings.Contains(hint, "+b=6378137") ||
		method == "Mercator_1SP" && strings.Contains(registry.Fold(d.Name), "pseudomercator") {
		method = "Mercator_Auxiliary_Sphere"
	}
	d.convert(method, parameters, len(n.all("AXIS")) > 0)
	return d
}

// wkt1Projection is a WKT 1 method with its parameters sorted into roles, in the units of the text.
type wkt1Projection struct {
	method *projection.Method
	values map[projection.Role]float64
	others map[string]float64
	// axes holds the directions that the method implies, unless they are east and north.
	axes [2]string
}

// convert sets a projected CRS's conversion from its WKT 1 spelling.
// What it cannot put in EPSG's terms, it keeps as written.
func (d *definition) convert(method string, parameters []Parameter, hasAxes bool) {
	angle, length := d.Base.System.Axes[0].Unit, d.System.Axes[0].Unit
	p := newWKT1Projection(method, parameters)
	p.chooseVariant(registry.Fold(method), angle, hasAxes, d.System.Axes[0].Direction)
	if _, f := d.Base.frame().Ellipsoid.size(); f == 0 && p.method != nil && p.method.Code == projection.LambertAzimuthal {
		p.become(projection.LambertAzimuthalSphere)
	}
	if !p.isUnderstood() {
		d.Conversion = operation{Name: "unnamed", Method: named{Name: strings.ReplaceAll(method, "_", " ")}}
		for _, given := range parameters {
			name := named{Name: given.Name}
			if common, ok := projection.CommonParameter(wkt1Role(given.Name)); ok {
				name = epsgNamed(common.Code, common.Name)
			}
			d.Conversion.Parameters = append(d.Conversion.Parameters, parameter{name, given.Value, impliedUnit(given.Name, angle, length)})
		}
		return
	}
	d.Conversion = operation{Name: "unnamed", Method: epsgNamed(p.method.Code, p.method.Name)}
	for _, wanted := range p.method.Parameters {
		value, given := p.values[wanted.Role]
		if !given {
			value = projection.Defaults()[wanted.Role]
		}
		u := length
		if wanted.Role.IsAngle() {
			u = angle
		} else if wanted.Role == projection.Scale {
			u = unityUnit
		}
		d.Conversion.Parameters = append(d.Conversion.Parameters, parameter{epsgNamed(wanted.Code, wanted.Name), value, u})
	}
	if !hasAxes {
		p.orient(d.System.Axes, angle)
	}
}

// orient turns east and north axes as the method implies.
func (p *wkt1Projection) orient(axes []axis, angle unit) {
	if p.axes[0] != "" {
		for i, direction := range p.axes {
			name := strings.ToUpper(direction[:1]) + direction[1:] + "ing"
			axes[i].Name, axes[i].Abbreviation, axes[i].Direction = name, name[:1], direction
		}
	}
	pole := p.values[projection.Lat0]
	switch p.method.Code {
	case projection.PolarStereographicB:
		pole = p.values[projection.Lat1]
	case projection.PolarStereographicA, projection.LambertAzimuthal:
		if !isPole(pole, angle) {
			return
		}
	default:
		return
	}
	direction, along := "north", [2]float64{90, 0}
	if pole > 0 {
		direction, along = "south", [2]float64{90, 180}
	}
	for i, lon := range along {
		axes[i].Direction, axes[i].Meridian = direction, &meridian{Longitude: quantity{Value: lon}}
	}
}

func isPole(lat float64, angle unit) bool { return near(math.Abs(lat)*angle.Factor, math.Pi/2) }

func newWKT1Projection(method string, parameters []Parameter) wkt1Projection {
	p := wkt1Projection{values: map[projection.Role]float64{}, others: map[string]float64{}}
	spelled := func(name string) bool { return registry.Fold(name) == registry.Fold(method) }
	for i, m := range projection.Methods {
		if spelled(m.Name) || slices.ContainsFunc(m.Aliases, spelled) {
			p.method = &projection.Methods[i]
			break
		}
	}
	for _, given := range parameters {
		if role := wkt1Role(given.Name); role >= 0 {
			p.values[role] = given.Value
		} else if given.Value != 0 {
			p.others[registry.Fold(given.Name)] = given.Value
		}
	}
	return p
}

func (p *wkt1Projection) become(code int) {
	p.method = &projection.Methods[slices.IndexFunc(projection.Methods, func(m projection.Method) bool { return m.Code == code })]
}

// chooseVariant picks between methods that share a name in WKT 1, and fills in the parameters that WKT 1 leaves
// implied.
func (p *wkt1Projection) chooseVariant(name string, angle unit, hasAxes bool, firstAxis string) {
	v := p.values
	lat0, hasLat0 := v[projection.Lat0]
	lat1, hasLat1 := v[projection.Lat1]
	lat2, hasLat2 := v[projection.Lat2]
	scale, hasScale := v[projection.Scale]
	isScaled, atPole := hasScale && scale != 1, isPole(lat0, angle)
	switch name {
	case "lambertconformalconic":
		switch isSecant := hasLat2 && lat2 != lat1; {
		case isSecant && isScaled:
			p.become(projection.LambertConicMichigan)
		case isSecant || hasLat2 && !isScaled:
		case !hasLat1 || !hasLat0 || lat0 == lat1:
			p.become(projection.LambertConic1SP)
			if hasLat1 {
				v[projection.Lat0] = lat1
			}
			delete(v, projection.Lat1)
			delete(v, projection.Lat2)
		default:
			p.become(projection.LambertConic1SPB)
			delete(v, projection.Lat2)
		}
	case "mercator":
		if isScaled && lat1 == 0 {
			p.become(projection.MercatorA)
		}
	case "stereographic":
		if atPole {
			p.become(projection.PolarStereographicA)
		}
	case "polarstereographic":
		if !atPole {
			p.become(projection.PolarStereographicB)
			v[projection.Lat1], v[projection.Lat0] = lat0, 0
		}
	case "transversemercator":
		if scale < 0 && !hasAxes && v[projection.Easting] == 0 && v[projection.Northing] == 0 {
			p.become(projection.TransverseMercatorSouth)
			v[projection.Scale] = -scale
		}
	case "behrmann":
		v[projection.Lat1] = 30 * degree / angle.Factor
	case "krovak":
		p.chooseKrovak(firstAxis)
	}
	if _, given := v[projection.Skew]; !given && strings.Contains(name, "obliquemercator") {
		v[projection.Skew] = v[projection.Azimuth]
	}
	if p.method != nil && p.method.Code == projection.TransverseMercatorSouth {
		p.axes = [2]string{"west", "south"}
	}
}

// chooseKrovak reads ESRI's way to turn the axes, and else goes by the axes themselves, as GDAL does.
func (p *wkt1Projection) chooseKrovak(firstAxis string) {
	turn := [3]float64{p.others["xscale"], p.others["yscale"], p.values[projection.Skew]}
	switch {
	case turn == [3]float64{1, 1, 0}, turn == [3]float64{} && firstAxis == "south":
		p.axes = [2]string{"south", "west"}
	case turn == [3]float64{-1, 1, 90}, turn == [3]float64{}:
		p.become(projection.KrovakNorth)
	default:
		return
	}
	delete(p.others, "xscale")
	delete(p.others, "yscale")
	delete(p.values, projection.Skew)
}

// isUnderstood reports whether the method has a place for every parameter that does anything.
func (p *wkt1Projection) isUnderstood() bool {
	if p.method == nil || len(p.others) > 0 {
		return false
	}
	for role, value := range p.values {
		hasRole := func(wanted projection.Parameter) bool { return wanted.Role == role }
		if value != projection.Defaults()[role] && !slices.ContainsFunc(p.method.Parameters, hasRole) {
			return false
		}
	}
	return true
}

// helmertParameters are the parts of a TOWGS84 clause, in order.
var helmertParameters = [7]helmertParameter{
	{8605, "X-axis translation", metreUnit}, {8606, "Y-axis translation", metreUnit}, {8607, "Z-axis translation", metreUnit},
	{8608, "X-axis rotation", arcSecondUnit}, {8609, "Y-axis rotation", arcSecondUnit}, {8610, "Z-axis rotation", arcSecondUnit},
	{8611, "Scale difference", ppmUnit},
}

type helmertParameter struct {
	code int
	name string
	unit unit
}

// bound attaches the TOWGS84 clause of a GEOGCS, if it has one.
func (r *wktReader) bound(d definition, geographic *node) definition {
	clause := geographic.child("DATUM").child("TOWGS84")
	if clause == nil {
		return d
	}
	shift := operation{Name: "Transformation to WGS 84", Method: epsgNamed(9606, "Position Vector transformation (geog2D domain)")}
	count := len(helmertParameters)
	if len(clause.values) == 3 {
		count, shift.Method = 3, epsgNamed(9603, "Geocentric translations (geog2D domain)")
	}
	for i, p := range helmertParameters[:count] {
		shift.Parameters = append(shift.Parameters, parameter{epsgNamed(p.code, p.name), r.number(clause, i), p.unit})
	}
	wgs84, _ := lookUp("EPSG:4326")
	target := wgs84.definition()
	target.Schema = ""
	return definition{Type: "BoundCRS", Source: &d, Target: target, Transformation: shift}
}
