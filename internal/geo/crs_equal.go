package geo

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/firn/firn/internal/geo/registry"
)

// Equal reports whether stored coordinates mean the same in both. Names, codes, dialects
// and the declared order of axes do not count, so OGC:CRS84 equals EPSG:4326.
func (c CRS) Equal(o CRS) bool {
	if c == o || c.IsUnknown() || o.IsUnknown() {
		return c == o
	}
	return c.definition().equal(o.definition())
}

// near compares numbers with a tolerance for the digits that WKT dialects round away.
func near(a, b float64) bool { return math.Abs(a-b) <= 1e-10*max(math.Abs(a), math.Abs(b)) }

func (d *definition) equal(o *definition) bool {
	if d.Source != nil || o.Source != nil {
		// An attached transformation is ignored, unless it is the only thing that distinguishes two unnamed datums.
		crs, _ := d.horizontal()
		if crs.Base != nil {
			crs = crs.Base
		}
		_, known := crs.frame().official()
		return d.unbound().equal(o.unbound()) && (known || d.Transformation.sameParameters(o.Transformation))
	}
	if len(d.Components)+len(o.Components) > 0 {
		return slices.EqualFunc(d.Components, o.Components, func(a, b definition) bool { return a.equal(&b) })
	}
	if !d.isComplete() || !o.isComplete() {
		return d.Type == o.Type && d.Name == o.Name && d.code() == o.code()
	}
	if (d.Base == nil) != (o.Base == nil) || len(d.System.Axes) != len(o.System.Axes) {
		return false
	}
	// EPSG renames datums between releases, and keeps the code.
	sameCode := d.code() != "" && d.code() == o.code()
	if d.Base != nil {
		return d.Base.frame().equal(o.Base.frame(), sameCode) && d.projectsLike(o)
	}
	if !sameAxes(d.System.xy(), o.System.xy()) {
		return false
	}
	if d.Type == "EngineeringCRS" && d.Name != o.Name {
		return false
	}
	return d.frame().equal(o.frame(), sameCode)
}

func sameAxes(a, b []axis) bool {
	return slices.EqualFunc(a, b, func(a, b axis) bool { return a.Direction == b.Direction && near(a.Unit.Factor, b.Unit.Factor) })
}

// projectsLike compares two projections by their results, because the same map can be defined with different methods.
func (d *definition) projectsLike(o *definition) bool {
	const tolerance = 0.01 // metres, for the digits that dialects round away
	if sameAxes(d.System.xy(), o.System.xy()) && d.Conversion.sameParameters(o.Conversion) &&
		registry.Fold(d.Conversion.Method.Name) == registry.Fold(o.Conversion.Method.Name) {
		return true
	}
	a, aWorks := d.placement()
	b, bWorks := o.placement()
	if !aWorks || !bWorks {
		return false
	}
	centre, apart := (a.latitude+b.latitude)/2, math.Remainder(a.meridian-b.meridian, 360)
	for _, step := range [][2]float64{{0, 0}, {-5, -5}, {5, 5}, {-3, 4}} {
		ax, ay := a.forward(step[0]-apart/2, centre+step[1])
		bx, by := b.forward(step[0]+apart/2, centre+step[1])
		if !(math.Hypot(ax-bx, ay-by)*d.System.Axes[0].Unit.Factor < tolerance) {
			return false
		}
	}
	return sameAxes(d.System.Axes[2:], o.System.Axes[2:])
}

func sameAxisOrder(a, b *definition) bool {
	a, _ = a.horizontal()
	b, _ = b.horizontal()
	return slices.EqualFunc(a.System.Axes, b.System.Axes, func(a, b axis) bool { return a.Direction == b.Direction })
}

func (d datum) equal(o datum, anyName bool) bool {
	a1, f1 := d.Ellipsoid.size()
	a2, f2 := o.Ellipsoid.size()
	// The flattenings of GRS 1980 and WGS 84 differ by 1.6e-11.
	return math.Abs(a1-a2) < 1e-3 && math.Abs(f1-f2) < 1e-11 &&
		math.Abs(d.Meridian.Longitude.in(degreeUnit)-o.Meridian.Longitude.in(degreeUnit)) < 1e-9 &&
		(anyName || d.Name == o.Name || d.key() == o.key())
}

// official returns the registry's entry for a datum, under any of its names.
func (d datum) official() (registry.Datum, bool) {
	find := registry.GeodeticDatum
	if d.Ellipsoid == (ellipsoid{}) {
		find = registry.VerticalDatum
	}
	for _, name := range []string{d.Name, strings.TrimPrefix(d.Name, "D_"), "D_" + d.Name} {
		if known, ok := find(name); ok {
			return known, true
		}
	}
	return registry.Datum{}, false
}

func (d datum) key() string {
	if known, ok := d.official(); ok {
		return known.Name
	}
	key := registry.Fold(strings.TrimPrefix(d.Name, "D_"))
	if strings.HasPrefix(key, "unknown") { // writers go on to name the ellipsoid, each in its own way
		return "unknown"
	}
	return key
}

// settings returns the parameters that have an effect, in order.
func (o operation) settings(order func(a, b parameter) int) []parameter {
	all := slices.DeleteFunc(slices.Clone(o.Parameters), func(p parameter) bool {
		return p.number() == 0 || p.Unit == unityUnit && p.number() == 1
	})
	slices.SortFunc(all, order)
	return all
}

func (o operation) sameParameters(other operation) bool {
	byName := func(a, b parameter) int { return cmp.Compare(registry.Fold(a.Name), registry.Fold(b.Name)) }
	return slices.EqualFunc(o.settings(byName), other.settings(byName), func(a, b parameter) bool {
		return byName(a, b) == 0 && a.sameValue(b)
	})
}

// sameValues compares parameters whose names come from different dialects.
func (o operation) sameValues(other operation) bool {
	byValue := func(a, b parameter) int { return cmp.Compare(a.number(), b.number()) }
	return slices.EqualFunc(o.settings(byValue), other.settings(byValue), parameter.sameValue)
}

func (p parameter) sameValue(o parameter) bool {
	if _, isNumber := p.Value.(float64); isNumber {
		return near(p.number(), o.number())
	}
	return reflect.DeepEqual(p.Value, o.Value)
}

// identify returns the registry's CRS if d has its code or name and means the same, and else d itself.
// A definition that spells out its axes must also have them in the registry's order.
func identify(d definition, hasAxes bool) (CRS, error) {
	own := d.unbound()
	claimed, isClaimed := lookUp(own.code())
	if isClaimed && d.describes(claimed.definition(), !hasAxes) {
		if !hasAxes || sameAxisOrder(own, claimed.definition()) {
			return claimed, nil
		}
	} else if isClaimed {
		own.ID = identifier{} // readers that trust the code would misplace the data
	}
	for _, code := range slices.Concat(registry.Named(own.Name), registry.Named(strings.TrimPrefix(own.Name, "GCS_"))) {
		known, _ := lookUp(code)
		if d.describes(known.definition(), false) && (!hasAxes || sameAxisOrder(own, known.definition())) {
			return known, nil
		}
	}
	return d.crs()
}

// describes is like equal, but tolerates what WKT 1 cannot express: EPSG's names for a method that is not implemented
// and, if anyAxes is set, the directions of axes.
func (d definition) describes(known *definition, anyAxes bool) bool {
	if d.Source != nil && d.Source.Base != nil {
		d = *d.Source
	}
	if d.Base != nil && known.Base != nil {
		if method, _ := d.Conversion.resolve(); method == nil && d.Conversion.sameValues(known.Conversion) {
			d.Conversion = known.Conversion
		}
		if anyAxes && near(d.System.Axes[0].Unit.Factor, known.System.Axes[0].Unit.Factor) {
			d.System = known.System
		}
	}
	return d.equal(known)
}
