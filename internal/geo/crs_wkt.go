package geo

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/firn/firn/internal/geo/registry"
)

func parseWKTCRS(text string) (CRS, error) {
	root, err := parseTree(text)
	if err != nil {
		return CRS{}, err
	}
	var r wktReader
	var d definition
	switch len(root.children) {
	case 1:
		d = r.crs(root.children[0])
	case 2: // ESRI writes a compound CRS as its parts
		d = compound("", r.identified(root.children[0]), r.identified(root.children[1]))
	default:
		return CRS{}, errors.New("invalid WKT: it is not one CRS")
	}
	if r.err != nil {
		return CRS{}, r.err
	}
	return identify(d, r.hasAxes)
}

// identified reads a part under its official name, if it has one.
func (r *wktReader) identified(n *node) definition {
	d := r.crs(n)
	if r.err != nil {
		return d
	}
	crs, err := identify(d, r.hasAxes)
	r.err = err
	return *crs.definition()
}

func (r *wktReader) crs(n *node) definition {
	switch n.keyword {
	case "GEOGCS", "GEOCCS":
		return r.bound(r.geodetic(n), n)
	case "PROJCS":
		return r.bound(r.projected1(n), n.child("GEOGCS"))
	case "GEOGCRS", "GEOGRAPHICCRS", "GEODCRS", "GEODETICCRS":
		if base := n.child("BASEGEOGCRS", "BASEGEODCRS"); base != nil {
			return r.derived("DerivedGeographicCRS", n, base, r.need(n, "DERIVINGCONVERSION"))
		}
		return r.geodetic(n)
	case "PROJCRS", "PROJECTEDCRS":
		return r.derived("ProjectedCRS", n, r.need(n, "BASEGEOGCRS", "BASEGEODCRS"), r.need(n, "CONVERSION"))
	case "VERT_CS", "VERTCS", "VERTCRS", "VERTICALCRS":
		return r.vertical(n)
	case "LOCAL_CS", "ENGCRS", "ENGINEERINGCRS":
		name := cmp.Or(n.child("LOCAL_DATUM", "EDATUM", "ENGINEERINGDATUM").text(0), "Unknown engineering datum")
		return definition{
			Type: "EngineeringCRS", named: nameOf(n), Datum: datum{named: named{Name: name}},
			System: r.system(n, "Cartesian", planeAxes(r.unit(n, metreUnit))),
		}
	case "COMPD_CS", "COMPOUNDCRS":
		return r.compound(n)
	case "BOUNDCRS":
		source, target := r.only(r.need(n, "SOURCECRS")), r.only(r.need(n, "TARGETCRS"))
		transformation := r.operation(r.need(n, "ABRIDGEDTRANSFORMATION"), abridgedUnit)
		return definition{Type: "BoundCRS", Source: &source, Target: &target, Transformation: transformation}
	}
	r.fail("%.20q is not a kind of CRS that can be stored", n.keyword)
	return definition{}
}

func (r *wktReader) only(n *node) definition {
	if len(n.children) != 1 {
		r.fail("%s must hold one CRS", n.keyword)
		return definition{}
	}
	return r.crs(n.children[0])
}

func (r *wktReader) compound(n *node) definition {
	var parts []definition
	for _, child := range n.children {
		if strings.HasSuffix(child.keyword, "CS") || strings.HasSuffix(child.keyword, "CRS") {
			parts = append(parts, r.crs(child))
		}
	}
	if len(parts) < 2 {
		r.fail("%s must hold two CRSs", n.keyword)
	}
	d := compound(n.text(0), parts...)
	d.ID = nameOf(n).ID
	return d
}

func nameOf(n *node) named {
	id := n.child("ID", "AUTHORITY")
	return named{Name: cmp.Or(n.text(0), "unnamed"), ID: identifier{id.text(0), localCode(id.text(1))}}
}

var unitTypes = map[string]string{
	"LENGTHUNIT": metreUnit.Type, "ANGLEUNIT": degreeUnit.Type, "SCALEUNIT": unityUnit.Type, "TIMEUNIT": "TimeUnit",
}

// unit returns the unit that n gives, or else the implied one, whose type a plain UNIT takes.
func (r *wktReader) unit(n *node, implied unit) unit {
	given := n.child("UNIT", "LENGTHUNIT", "ANGLEUNIT", "SCALEUNIT", "TIMEUNIT")
	if given == nil {
		return implied
	}
	u := unit{cmp.Or(unitTypes[given.keyword], implied.Type), given.text(0), r.number(given, 1)}
	if u.Factor <= 0 {
		r.fail("the unit %.20q has no size", u.Name)
	}
	return u.usual()
}

// usual returns the unit under EPSG's name and with all its digits, if it is a well-known one.
func (u unit) usual() unit {
	for _, known := range append([]unit{gradUnit, {metreUnit.Type, "foot", 0.3048}, {metreUnit.Type, "US survey foot", 1200.0 / 3937}}, commonUnits...) {
		if known.Type == u.Type && math.Abs(u.Factor/known.Factor-1) < 2e-7 {
			return known
		}
	}
	return u
}

var gradUnit = unit{degreeUnit.Type, "grad", math.Pi / 200}

func (r *wktReader) geodetic(n *node) definition {
	d := definition{Type: "GeographicCRS", named: nameOf(n)}
	angle := r.unit(n, r.unit(n.child("PRIMEM", "PRIMEMERIDIAN"), degreeUnit))
	if n.keyword == "GEOCCS" || strings.EqualFold(n.child("CS").text(0), "Cartesian") {
		length := r.unit(n, metreUnit)
		d.Type, angle = "GeodeticCRS", degreeUnit
		d.System = coordinateSystem{"Cartesian", []axis{
			{"Geocentric X", "X", "geocentricX", nil, length},
			{"Geocentric Y", "Y", "geocentricY", nil, length},
			{"Geocentric Z", "Z", "geocentricZ", nil, length},
		}}
	} else {
		d.System = r.system(n, "ellipsoidal", lonLatAxes(n, angle))
		if height := n.child("LINUNIT"); height != nil { // ESRI's three-dimensional form
			length := unit{metreUnit.Type, height.text(0), r.number(height, 1)}.usual()
			d.System.Axes = append(d.System.Axes, axis{"Ellipsoidal height", "h", "up", nil, length})
		}
	}

	frame := r.need(n, "DATUM", "GEODETICDATUM", "TRF", "ENSEMBLE")
	d.setFrame(r.datum(n, frame, "GeodeticReferenceFrame", r.ellipsoid(r.need(frame, "ELLIPSOID", "SPHEROID"))))
	prime := n.child("PRIMEM", "PRIMEMERIDIAN")
	if prime != nil && frame.keyword != "ENSEMBLE" && (r.number(prime, 1) != 0 || prime.text(0) != "Greenwich" && !isEarth(d.Datum.Ellipsoid)) {
		longitude := quantity{r.number(prime, 1), r.unit(prime, angle)}
		// WKT 1 gives it in degrees whatever the unit, except that some writers give the Paris meridian in grads.
		if n.keyword == "GEOGCS" && math.Abs(longitude.Value-2.5969213) > 1e-7 {
			longitude.Unit = degreeUnit
		}
		d.Datum.Meridian = meridian{prime.text(0), longitude}
		// EPSG has a datum for each prime meridian, where ESRI has one for all.
		if known, ok := registry.GeodeticDatum(d.Datum.Name + prime.text(0)); ok && n.keyword == "GEOGCS" {
			d.Datum.Name = known.Name
		}
	}
	return d
}

func (d *definition) setFrame(frame datum) {
	if len(frame.Members) > 0 {
		frame.Type = ""
		d.Ensemble = frame
	} else {
		d.Datum = frame
	}
}

func (r *wktReader) datum(crs, n *node, kind string, figure ellipsoid) datum {
	d := datum{Type: kind, named: named{Name: nameOf(n).Name}, Ellipsoid: figure, Accuracy: n.child("ENSEMBLEACCURACY").text(0)}
	for _, member := range n.all("MEMBER") {
		d.Members = append(d.Members, nameOf(member))
	}
	if epoch := crs.child("DYNAMIC").child("FRAMEEPOCH"); epoch != nil {
		d.Type, d.Epoch = "Dynamic"+kind, r.number(epoch, 0)
	}
	// WKT 1 squeezes the spaces out of most names.
	if strings.HasSuffix(crs.keyword, "CS") && !strings.Contains(d.Name, " ") {
		if known, ok := d.official(); ok {
			d.Name = known.Name
		}
	}
	return d
}

func (r *wktReader) ellipsoid(n *node) ellipsoid {
	e := ellipsoid{Name: nameOf(n).Name, InverseFlattening: r.number(n, 2)}
	size := quantity{r.number(n, 1), r.unit(n, metreUnit)}
	if size.Value <= 0 {
		r.fail("the ellipsoid has no size")
	}
	if e.InverseFlattening == 0 {
		e.Radius = size
	} else {
		e.SemiMajor = size
	}
	return e
}

func (r *wktReader) vertical(n *node) definition {
	height := axis{"Gravity-related height", "H", "up", nil, r.unit(n, metreUnit)}
	for _, p := range n.all("PARAMETER") {
		if strings.EqualFold(p.text(0), "Direction") && r.number(p, 1) < 0 {
			height = axis{"Depth", "D", "down", nil, height.Unit}
		}
	}
	d := definition{Type: "VerticalCRS", named: nameOf(n), System: r.system(n, "vertical", []axis{height})}
	frame := r.need(n, "VDATUM", "VERT_DATUM", "VERTICALDATUM", "VRF", "ENSEMBLE", "DATUM")
	d.setFrame(r.datum(n, frame, "VerticalReferenceFrame", ellipsoid{}))
	return d
}

// derived reads a WKT 2 CRS that is a conversion of a geographic one.
func (r *wktReader) derived(kind string, n, base, conversion *node) definition {
	geographic := r.geodetic(base)
	// WKT 2 leaves out a base's axes, so only its code can tell their unit.
	if known, ok := lookUp(geographic.code()); ok && base.child("UNIT", "ANGLEUNIT") == nil {
		if axes := known.definition().System.Axes; len(axes) == 2 && axes[0].Unit.Type == degreeUnit.Type {
			geographic.System.Axes = axes
		}
	}
	d := definition{Type: kind, named: nameOf(n), Base: &geographic}
	if kind == "ProjectedCRS" {
		d.System = r.system(n, "Cartesian", planeAxes(r.unit(n, metreUnit)))
	} else {
		d.System = r.system(n, "ellipsoidal", lonLatAxes(n, r.unit(n, degreeUnit)))
	}
	if len(d.System.Axes) == 3 {
		geographic.System.Axes = append(geographic.System.Axes, axis{"Ellipsoidal height", "h", "up", nil, metreUnit})
	}
	d.Conversion = r.operation(conversion, func(name string) unit {
		return impliedUnit(name, geographic.System.Axes[0].Unit, d.System.Axes[0].Unit)
	})
	return d
}

// impliedUnit guesses from its name what a parameter measures.
func impliedUnit(name string, angle, length unit) unit {
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(name), word) })
	}
	switch {
	case mentions("scal"):
		return unityUnit
	case mentions("easting", "northing", "height", "translation"):
		return length
	case mentions("latitude", "longitude", "meridian", "parallel", "azimuth", "angle", "rotation"):
		return angle
	}
	return unityUnit
}

var (
	arcSecondUnit = unit{degreeUnit.Type, "arc-second", degree / 3600}
	ppmUnit       = unit{unityUnit.Type, "parts per million", 1e-6}
)

func abridgedUnit(name string) unit { return impliedUnit(name, arcSecondUnit, metreUnit) }

func (r *wktReader) operation(n *node, implied func(name string) unit) operation {
	o := operation{Name: n.text(0), Method: nameOf(r.need(n, "METHOD", "PROJECTION"))}
	for _, p := range n.all("PARAMETER") {
		value, u := r.number(p, 1), r.unit(p, implied(p.text(0)))
		if nameOf(p).is(8611, "Scale difference") && len(p.all("UNIT", "SCALEUNIT")) == 0 {
			value, u = (value-1)/ppmUnit.Factor, ppmUnit // an abridged transformation gives the factor itself
		}
		o.Parameters = append(o.Parameters, parameter{nameOf(p), value, u})
	}
	for _, p := range n.all("PARAMETERFILE") {
		o.Parameters = append(o.Parameters, parameter{named: nameOf(p), Value: p.text(1)})
	}
	return o
}

func planeAxes(u unit) []axis {
	return []axis{{"Easting", "E", "east", nil, u}, {"Northing", "N", "north", nil, u}}
}

// lonLatAxes returns the axes that a geographic CRS has when it lists none.
func lonLatAxes(n *node, u unit) []axis {
	lon, lat := axis{"Longitude", "lon", "east", nil, u}, axis{"Latitude", "lat", "north", nil, u}
	if n.keyword == "GEOGCS" && n.child("AUTHORITY") == nil {
		return []axis{lon, lat}
	}
	return []axis{lat, lon}
}

// system reads the axes of n, which are the implied ones if it lists none.
func (r *wktReader) system(n *node, subtype string, implied []axis) coordinateSystem {
	listed := n.all("AXIS")
	if len(listed) == 0 {
		return coordinateSystem{subtype, implied}
	}
	r.hasAxes = r.hasAxes || subtype != "vertical"
	s := coordinateSystem{Subtype: subtype}
	for _, a := range listed {
		name, abbreviation, _ := strings.Cut(strings.TrimSuffix(a.text(0), ")"), "(")
		read := axis{Name: strings.TrimSpace(name), Abbreviation: abbreviation, Direction: a.text(1), Unit: r.unit(a, implied[0].Unit)}
		if read.Direction == strings.ToUpper(read.Direction) || len(read.Direction) <= len("north") {
			read.Direction = strings.Replace(strings.ToLower(read.Direction), "other", "unspecified", 1)
		}
		if read.Direction == "up" && read.Unit.Type == degreeUnit.Type {
			read.Unit = metreUnit
		}
		if read.Name == "" {
			read.Name = cmp.Or(map[string]string{"E": "Easting", "N": "Northing"}[abbreviation], abbreviation)
		}
		if m := a.child("MERIDIAN"); m != nil {
			read.Meridian = &meridian{Longitude: quantity{r.number(m, 0), r.unit(m, degreeUnit)}}
		}
		s.Axes = append(s.Axes, read)
	}
	return s
}
